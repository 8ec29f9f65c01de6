# Each target installs what it needs. CMake does the building: see CMakePresets.json.
VENV := .venv
PYTHON := $(VENV)/bin/python
PREFIX ?= /usr/local
C_SOURCES = $(shell git ls-files '*.c' '*.h' '*.cc' | xargs grep -L -m1 -E '^(/\*|//) Generated')

build_preset = cmake --preset $(1) --log-level=WARNING && cmake --build build/$(1)
test_preset = ctest --test-dir build/$(1) --output-on-failure -j $$(nproc)

.PHONY: all demo install wheel dev test test-install sanitize lint format bench clean

all:
	@tools/install-packages build
	$(call build_preset,release)

demo: all
	@examples/demo.sh build/release/tenslate build/demo

install: all
	cmake --install build/release --prefix $(PREFIX)

wheel: dev
	PATH="$(abspath $(VENV))/bin:$$PATH" tools/build-wheel

$(VENV)/requirements.txt: tests/requirements.txt
	@tools/install-packages build test
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --requirement $<
	cp $< $@

dev: $(VENV)/requirements.txt
	@tools/install-packages build test
	$(call build_preset,dev)

test: dev
	$(call test_preset,dev)
	$(PYTHON) -m pytest -n auto --dist loadfile -m "not install"

# These build the package several times over.
test-install: dev
	$(PYTHON) -m pytest -m install

sanitize:
	@tools/install-packages build test check
	$(call build_preset,asan) && $(call test_preset,asan)

lint: dev
	@tools/install-packages check
	clang-format --dry-run --Werror $(C_SOURCES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict python/tenslate tools
	$(PYTHON) tools/generate_protobuf.py --check
	$(PYTHON) tools/generate_flatbuffers.py --check
	run-clang-tidy -quiet -p build/dev

format: dev
	@tools/install-packages check
	clang-format -i $(C_SOURCES)
	$(VENV)/bin/ruff format

bench: dev
	$(PYTHON) bench/run.py $(CASES)

clean:
	rm -rf build dist
