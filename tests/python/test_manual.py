"""The examples in the README and the docs run as written, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tenslate
from command import BUILD, ROOT, run

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


@pytest.fixture
def shell(tmp_path):
    """Runs a program in a folder that has the demo's model.onnx."""
    run("pack", ROOT / "examples/sample.json", tmp_path / "model.onnx")
    paths = {
        "PATH": f"{BUILD}:{os.environ['PATH']}",
        "PYTHONPATH": str(Path(tenslate.__file__).parents[1]),
    }

    def execute(*arguments):
        done = subprocess.run(
            arguments, cwd=tmp_path, env=os.environ | paths, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return execute


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / page).read_text()):
        assert ((ROOT / page).parent / link).exists(), link


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/command.md",
        "docs/folders.md",
        "docs/graphs.md",
        "docs/match.md",
        "docs/torch.md",
        "docs/sparse.md",
        "docs/arrow.md",
        "docs/tables.md",
    ],
)
def test_commands_and_python(shell, tmp_path, page):
    for name in "counts.mtx.gz", "weights.npy", "old.tensor":
        run("convert", tmp_path / "model.onnx", tmp_path / name, "--only", "weight")
    assert blocks(page, "sh")
    for language, block in re.findall(
        r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M
    ):
        shell(*(["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]), block)


def test_the_c_program(shell, tmp_path):
    (tmp_path / "program.c").write_text(*blocks("docs/c-api.md", "c"))
    library = f"-L{BUILD}", "-ltenslate", f"-Wl,-rpath,{BUILD}"
    shell("cc", "-std=c11", "-Wall", "-Werror", f"-I{ROOT}/include", "program.c", *library)
    assert shell("./a.out") == "bias[0] = 0.3\n"
    assert "float16" in shell("tenslate", "ls", "half.safetensors")


def test_the_demo(shell):
    output = shell(ROOT / "examples/demo.sh", BUILD / "tenslate", "demo")
    assert "model.onnx: ok" in output
    assert "Gemm linear" in output


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page for page in PAGES[1:] if f"]({page})" not in readme] == []
