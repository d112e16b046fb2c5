"""A type checker knows the entries of a transform's statistics and parameters."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

HEADER = """
from polars_scale._formula.nodes import ONE, ZERO, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._statistics.moments import Moments
from polars_scale._transforms.base import OneToOne
from polars_scale._transforms.linear import Scale
"""
TRANSFORM = """
class {name}(OneToOne[Moments, Scale]):
    def parameters(self, stats: Moments, overall: Moments, field: Field) -> Scale:
        return Scale(centre=stats.{statistic}, blur=ZERO, spread=ONE)

    def formula(self, x: Operand, p: Scale) -> Node:
        return x.distance(p.{parameter}, p.blur)
"""


def test_mypy_rejects_a_misspelt_statistic_or_parameter_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    right = TRANSFORM.format(name="Right", statistic="mean", parameter="centre")
    wrong = TRANSFORM.format(name="Wrong", statistic="maen", parameter="cnetre")
    program = tmp_path / "program.py"
    program.write_text(HEADER + right + wrong)
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", str(program)],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        check=False,
    )
    errors = re.findall(r"program\.py:\d+: error: (.*?)(?:;|  \[)", result.stdout)
    assert errors == [
        '"Moments" has no attribute "maen"',
        '"Scale" has no attribute "cnetre"',
    ], result.stdout + result.stderr
