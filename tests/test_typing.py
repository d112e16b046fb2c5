import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
from typing import assert_type

import polars as pl
import polars.selectors as cs

import polars_scale as ps

chain = ps.col("x").scale.log1p().scale.zscore().over("g").alias("z").scale.bin(3).scale.onehot()
named = ps.wrap(cs.numeric()).scale.minmax().name.suffix("_01").scale.robust()
assert_type(chain, ps.ScaleExpr)
assert_type(named, ps.ScaleExpr)
fitted = ps.fit(pl.DataFrame(), chain, [named], p=ps.polynomial(["a", "b"]).scale.center())
assert_type(fitted.transform(pl.LazyFrame()), pl.LazyFrame)
assert_type(ps.fit_transform(pl.DataFrame(), chain), pl.DataFrame)
assert_type(ps.select_stepwise(pl.DataFrame(), "y").columns, list[str])
ps.col("x").scale.zscore().scale.bin(method="equal")
"""


@pytest.mark.parametrize(
    "checker",
    [["mypy", "--strict", "--no-error-summary"], ["pyright", "--pythonpath", sys.executable]],
    ids=["mypy", "pyright"],
)
def test_checkers_follow_a_chain_and_catch_only_the_mistake(checker, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    result = subprocess.run(
        [sys.executable, "-m", *checker, str(program)],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        check=False,
    )
    errors = [line for line in result.stdout.splitlines() if "error:" in line]
    assert len(errors) == 1, result.stdout + result.stderr
    assert f"program.py:{PROGRAM.count(chr(10))}:" in errors[0]
