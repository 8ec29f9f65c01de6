# Each target installs what it needs. CMake does the building: see CMakePresets.json.
VENV := .venv
PYTHON := $(VENV)/bin/python
PYTEST := $(PYTHON) -m pytest -n auto --dist loadfile
PREFIX ?= /usr/local
C_SOURCES = $(shell git ls-files '*.c' '*.h' '*.cc' | xargs grep -L -m1 -E '^(/\*|//) Generated')

build_preset = cmake --preset $(1) --log-level=WARNING && cmake --build build/$(1)
test_preset = ctest --test-dir build/$(1) --output-on-failure -j $$(nproc)

.PHONY: all demo install wheel dev oracles test test-all test-arm test-posix test-llama test-install test-scale sanitize fuzz coverage lint format bench clean

all:
	@tools/install-packages build
	$(call build_preset,release)

demo: all
	@examples/demo.sh build/release/tenslate build/demo

install: all
	cmake --install build/release --prefix $(PREFIX)

wheel: dev
	@tools/install-packages install
	PATH="$(abspath $(VENV))/bin:$$PATH" tools/build-wheel

# A copy of each list of Python packages records that it has been installed.
$(VENV)/%.txt: %.txt
	@tools/install-packages build test
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --no-compile --constraint tests/requirements.txt --requirement $<
	mkdir -p $(@D) && cp $< $@

dev: $(VENV)/tests/requirements.txt
	@tools/install-packages build test
	$(call build_preset,dev)

# PyTorch, a JDK and a browser: about 8 GB.
oracles: dev $(VENV)/tests/requirements-all.txt
	@tools/install-packages heavy

test: dev
	$(call test_preset,dev)
	$(PYTEST) --ignore tests/python/heavy -m "not (heavy or arm or posix or llama or install or scale)"

test-all: test oracles
	$(PYTEST) -m "heavy and not scale"

build/arm-libraries: tools/packages.txt
	tools/fetch-arm-libraries $@

test-arm: dev
	@tools/install-packages arm
	@$(MAKE) --no-print-directory build/arm-libraries
	$(call build_preset,arm) && $(call test_preset,arm) -R native
	$(PYTEST) --dist load tests/python/test_other_builds.py -m arm

test-posix: dev
	$(call build_preset,posix) && $(call test_preset,posix) -R native
	$(PYTEST) --dist load tests/python/test_other_builds.py -m posix

# To use another llama.cpp, link its installation here.
build/llama:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge 'llama.cpp=9222=cpu*'

test-llama: dev build/llama
	$(PYTHON) -m pytest tests/python/test_llama_cpp.py -m llama -s

# These build the package several times over.
test-install: oracles
	@tools/install-packages install
	$(PYTHON) -m pytest tests/python/test_install.py -m install

# These need 30 GiB of disk and 12 GiB of memory.
test-scale: dev
	$(PYTHON) -m pytest tests/python/test_scale.py -m scale --durations=0

sanitize: oracles
	@tools/install-packages check
	$(call build_preset,asan) && $(call test_preset,asan)
	TENSLATE_BUILD=$(CURDIR)/build/asan $(PYTEST) --dist load tests/python/test_sweeps.py
	$(call build_preset,tsan) && $(call test_preset,tsan) -R native

# `make fuzz FUZZ="onnx --seconds 60"` chooses targets and time.
fuzz: oracles
	@tools/install-packages check
	$(call build_preset,fuzz) --target fuzzer
	$(PYTHON) fuzz/run.py $(FUZZ)

coverage: oracles
	@tools/install-packages check
	$(call build_preset,coverage) --target all fuzzer
	PATH="$(abspath $(VENV))/bin:$$PATH" tools/coverage

lint: dev
	@tools/install-packages check
	clang-format --dry-run --Werror $(C_SOURCES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict python/tenslate tools tools/build-wheel
	$(PYTHON) tools/generate_protobuf.py --check
	$(PYTHON) tools/generate_operators.py --check
	$(PYTHON) tools/generate_flatbuffers.py --check
	$(PYTHON) tools/generate_code_books.py --check
	run-clang-tidy -quiet -p build/dev

format: dev
	@tools/install-packages check
	clang-format -i $(C_SOURCES)
	$(VENV)/bin/ruff format

bench: oracles $(VENV)/bench/requirements.txt
	-@$(MAKE) --no-print-directory build/llama
	$(PYTHON) bench/run.py $(CASES)

clean:
	rm -rf build dist
