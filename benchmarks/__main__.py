"""Time polars_scale beside its peers, after checking that their outputs agree."""

import argparse
import os
import platform
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import altair as alt
import sklearn

from benchmarks import (
    cluster,
    files,
    growth,
    memory,
    scorecard,
    selection,
    series,
    serving,
    steps,
    timing,
)

SECTIONS = {
    "steps": steps,
    "series": series,
    "serving": serving,
    "scorecard": scorecard,
    "selection": selection,
    "growth": growth,
    "files": files,
    "cluster": cluster,
}


def draw(ratios: list[dict[str, Any]], path: Path) -> None:
    rows = [r for r in ratios if r["ratio"] and r["input"] == "5M x 8"]
    best = sorted(rows, key=lambda r: (r["way"] != "fit_transform", -r["ratio"]))
    order = list(dict.fromkeys(r["transform"] for r in best))
    ways = alt.Scale(domain=["fit_transform", "inline lazy"], range=["#2f6fb3", "#e09f3e"])
    base = alt.Chart(alt.Data(values=rows), title="5M x 8, against scikit-learn", width=420).encode(
        alt.Y("transform:N", sort=order, title=None, axis=alt.Axis(grid=True)),
        alt.X(
            "ratio:Q",
            scale=alt.Scale(type="log"),
            title="times as fast",
            axis=alt.Axis(values=[0.1, 0.3, 1, 3, 10, 30, 100]),
        ),
    )
    level = alt.Chart().mark_rule(color="#d1495b").encode(x=alt.datum(1))
    color = alt.Color("way:N", scale=ways, title=None, legend=alt.Legend(orient="bottom"))
    (base.mark_circle(size=70, opacity=0.9).encode(color) + level).save(path, scale_factor=1.5)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--full", action="store_true", help="every input, and files of 2.4 GB")
    parser.add_argument(
        "--section", choices=["memory", *SECTIONS], action="append", help="run only these"
    )
    parser.add_argument(
        "--only", default="", help='only the memory rows with this text, as in "5M x 8: log"'
    )
    parser.add_argument("--chart", type=Path, help="draw the ratios to this file")
    options = parser.parse_args()
    sections = options.section or (["memory"] if options.only else ["memory", *SECTIONS])
    if not options.full:
        timing.seconds_each = 0.05
    # The peer's fastest setting. Its warnings are about ties in small inputs.
    sklearn.set_config(assume_finite=True)
    warnings.filterwarnings("ignore", module="sklearn")
    packages = ", ".join(
        f"{p} {version(p)}" for p in ("polars", "numpy", "scikit-learn", "polars-ds", "duckdb")
    )
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"{packages}."
    )
    if "memory" in sections:
        ratios = memory.run(full=options.full, only=options.only)
        if options.chart:
            draw(ratios, options.chart)
    for name, section in SECTIONS.items():
        if name in sections:
            section.run(full=options.full)


main()
