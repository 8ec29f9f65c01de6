"""The modules of the Python package."""

import ast
import graphlib

from command import ROOT


def test_the_modules_of_the_python_package_import_each_other_in_no_circle():
    modules = {path.stem: path for path in (ROOT / "python/tenslate").glob("*.py")}
    needs = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for parts in ((prefix + alias.name).split(".") for alias in node.names):
                    if parts[0] == "tenslate":
                        is_module = parts[1:] and parts[1] in {*modules, "_core"}
                        needs[name].add(parts[1] if is_module else "__init__")
    assert "_tensor" in needs["_file"]
    graphlib.TopologicalSorter(needs).prepare()
