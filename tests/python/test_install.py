"""Installing for C and for Python, and using the result from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from command import BUILD, ROOT, run
from package_inputs import assert_same, save_model

WEIGHT = np.float32([[1, 2], [3, 4]])


def output(*arguments, **options):
    done = subprocess.run([*map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def libraries(prefix):
    (library,) = prefix.rglob("libtenslate.so")
    return library.parent


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model.onnx", {"w": WEIGHT})


@pytest.mark.parametrize("static", [False, True])
def test_a_program_builds_through_pkg_config(libraries, model, tmp_path, static):
    flags = output(
        *("pkg-config", "--cflags", "--libs", *["--static"] * static, "tenslate"),
        env=os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")},
    ).split()
    flags = ["-l:libtenslate.a" if static and flag == "-ltenslate" else flag for flag in flags]
    shutil.copy(ROOT / "examples" / "read_weights.c", tmp_path)
    output("cc", "read_weights.c", *flags, cwd=tmp_path)
    environment = {} if static else {"LD_LIBRARY_PATH": libraries}
    assert output(tmp_path / "a.out", model, env=environment) == "w float32 10\n"


def test_a_program_builds_through_find_package(prefix, model, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "project")
    with open(tmp_path / "project" / "CMakeLists.txt", "a") as project:
        project.write("add_executable(whole read_weights.c)\n")
        project.write("target_link_libraries(whole tenslate::tenslate_static)\n")
    output(
        "cmake", "-GNinja", "-Sproject", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path
    )
    output("cmake", "--build", "build", "--target", "read_weights", "whole", cwd=tmp_path)
    for program in ("read_weights", "whole"):
        assert output(tmp_path / "build" / program, model) == "w float32 10\n"


def test_the_shared_library_exports_only_its_own_names(libraries):
    names = output("nm", "-D", "--defined-only", "-j", libraries / "libtenslate.so").split()
    assert {"tslt_file_open@@TENSLATE_0.1", "tslt_graph_node_at@@TENSLATE_0.2"} <= {*names}
    assert [name for name in names if not name.startswith(("tslt_", "TENSLATE_"))] == []
    released = re.findall(r"(tslt_\w+);", (ROOT / "cmake" / "exports.map").read_text())
    assert {*released} <= {name.split("@")[0] for name in names}


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++17")])
def test_each_header_compiles_alone(prefix, language, standard):
    headers = sorted((prefix / "include").rglob("*.h"))
    assert len(headers) == len(list((ROOT / "include").rglob("*.h")))
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    options = ["-fsyntax-only", f"-std={standard}", f"-I{prefix / 'include'}", *warnings]
    assert output("cc", *options, "-x", language, *headers) == ""


def test_the_man_page_has_every_command_and_option(prefix):
    page = prefix / "share" / "man" / "man1" / "tenslate.1"
    assert subprocess.run(["groff", "-man", "-ww", "-z", page], capture_output=True).stderr == b""
    text = output("groff", "-man", "-Tascii", "-P-cbou", page)
    commands = re.findall(r"^  (\w+) ", run("--help").out, re.MULTILINE)
    assert "convert" in commands
    for command in commands:
        section = text.split(f"   tenslate {command} [OPTION]")[1].split("[OPTION]")[0]
        for option in re.findall(r"^  (--\S+)", run(command, "--help").out, re.MULTILINE):
            assert option in section


COMPLETIONS = {
    "tenslate conv": "convert",
    "tenslate convert a b --sat": "--saturate",
    "tenslate convert --dtype bf": "bfloat16",
    "tenslate ls --from safe": "safetensors",
}


@pytest.mark.parametrize(("line", "expected"), COMPLETIONS.items())
def test_bash_and_fish_complete(prefix, line, expected):
    script = """source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _tenslate tenslate "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    bash = prefix / "share" / "bash-completion" / "completions" / "tenslate"
    assert output("bash", "-c", script, bash, line).split() == [expected]
    fish = prefix / "share" / "fish" / "vendor_completions.d" / "tenslate.fish"
    offered = output("fish", "--no-config", "-c", f"source {fish}; complete -C '{line}'")
    assert offered.split()[0] == expected


def test_zsh_completes(prefix, tmp_path):
    """zsh completes only on a terminal, so this types each line and a tab into one."""
    (tmp_path / ".zshrc").write_text(
        f"fpath+={prefix}/share/zsh/site-functions; autoload compinit; compinit -u -D\n"
        'tenslate() { echo "$argv[-1]" >> completed }\n'
    )
    typed = [f"{line}\t" for line in COMPLETIONS]
    script = 'zmodload zsh/zpty; zpty z zsh -d -i; for k; do zpty -w z "$k"; done; zpty -r z'
    environment = os.environ | {"ZDOTDIR": str(tmp_path), "TERM": "dumb"}
    output(
        "zsh",
        "-fc",
        f"{script}; true",
        "zsh",
        *typed,
        "exit",
        cwd=tmp_path,
        env=environment,
        timeout=60,
    )
    assert (tmp_path / "completed").read_text().split() == list(COMPLETIONS.values())


def test_a_missing_library_names_the_line_that_installs_it(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True, text=True
    )
    assert done.returncode
    (line,) = [line for line in done.stderr.splitlines() if "sudo apt-get install" in line]
    assert {"libjansson-dev", "zlib1g-dev"} <= set(line.split())


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output(sys.executable, ROOT / "tools" / "build-wheel", folder)
    return folder


@pytest.mark.install
@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_pip_gives_the_package_and_a_native_command(request, model, tmp_path, source):
    if source == "git":
        requirement = f"git+file://{ROOT}"
    else:
        (requirement,) = request.getfixturevalue("dist").glob(source)
    venv = tmp_path / "venv"
    output(sys.executable, "-m", "venv", venv)
    # The wheel is an optimised build. The others test the packaging, and save minutes without.
    quick = os.environ | {"CMAKE_ARGS": "-DCMAKE_C_FLAGS_RELEASE=-O0"}
    output(venv / "bin" / "pip", "install", requirement, cwd=tmp_path, env=quick)

    alone = {"cwd": tmp_path, "env": {"PATH": str(venv / "bin")}}
    output("tenslate", "convert", model, "command.safetensors", **alone)
    program = "import tenslate; tenslate.convert('model.onnx', 'python.safetensors')"
    output("python", "-c", program, **alone)
    for name in ("command", "python"):
        assert_same(safetensors.numpy.load_file(tmp_path / f"{name}.safetensors")["w"], WEIGHT)
    assert (venv / "bin" / "tenslate").read_bytes().startswith(b"\x7fELF")
    (extension,) = venv.glob("lib/*/site-packages/tenslate/_core.abi3.so")
    assert (extension.parent / "py.typed").exists() and (extension.parent / "_core.pyi").exists()

    if source == "*.whl":
        for binary in (venv / "bin" / "tenslate", extension):
            needed = [line.split() for line in output("ldd", binary).splitlines() if "=>" in line]
            outside = {name for name, _, path, _ in needed if not path.startswith(str(venv))}
            assert outside <= {"libc.so.6", "libm.so.6", "libz.so.1"}


@pytest.mark.install
def test_the_wheel_runs_the_readme_and_the_worked_tasks(dist, tmp_path):
    venv, build = tmp_path / "venv", tmp_path / "build"
    output(sys.executable, "-m", "venv", venv)
    output(venv / "bin" / "pip", "install", "--no-deps", *dist.glob("*.whl"), cwd=tmp_path)
    build.mkdir()
    (build / "tenslate").symlink_to(venv / "bin" / "tenslate")
    (build / "python").symlink_to(*venv.glob("lib/*/site-packages"))
    tasks = ROOT / "tests" / "python" / "heavy" / "test_tasks.py"
    environment = os.environ | {"TENSLATE_BUILD": str(build)}
    output(sys.executable, "-m", "pytest", tasks, cwd=tmp_path, env=environment)
