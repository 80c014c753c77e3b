import ast
import re

from helpers import ROOT


def test_each_package_imports_only_from_those_below_it_in_the_manuals_table():
    table = (ROOT / "docs" / "architecture.md").read_text().partition("## Packages")[2].partition("\n## ")[0]
    order = re.findall(r"^\| `(\w+)`", table, re.MULTILINE)
    assert sorted(order) == sorted(path.parent.name for path in ROOT.glob("mmicl/*/__init__.py"))
    for file in ROOT.glob("mmicl/**/*.py"):
        package = file.relative_to(ROOT).parts[1]
        forbidden = order[: order.index(package)] if package in order else order * (package != "__main__.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{each.name}".strip(".") for each in node.names]
                assert getattr(node, "level", 0) < 2, f"{file} reaches up by a relative import"
                assert not any(name.startswith(f"mmicl.{each}.") for name in names for each in forbidden), (file, names)
