"""Every docstring example, Python block and example script runs."""

import doctest
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import polars as pl
import pytest

import polars_scale as ps
from polars_scale._transforms.base import TRANSFORMS

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(p.read_text("utf-8"))
]
MODULES = [found.name for found in pkgutil.walk_packages(ps.__path__, "polars_scale.")]


def assert_passes(test):
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)


def test_docstrings():
    finder, names = doctest.DocTestFinder(), {"pl": pl, "ps": ps}
    tests = [t for name in MODULES for t in finder.find(import_module(name), globs=names)]
    assert sum(bool(test.examples) for test in tests) > 30
    for test in tests:
        assert_passes(test)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The architecture page registers a transform of its own.
    monkeypatch.setitem(TRANSFORMS, "above_min", None)
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        else:
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            assert_passes(test)
            names.update(test.globs)


@pytest.mark.parametrize("script", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda p: p.name)
def test_example_prints_what_the_manual_says(script, tmp_path):
    manual = (ROOT / "docs/examples.md").read_text("utf-8")
    (shown,) = re.findall(rf"examples/{script.name}\).*?```text\n(.*?)```", manual, re.DOTALL)
    command = [sys.executable, "-X", "utf8", script]
    printed = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
    assert printed.endswith(shown)
