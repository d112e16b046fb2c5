"""Counting the thresholds at or below a value, by a search through a shallow tree.

A binary search would take ten joins for 1,000 thresholds, and one CASE of them all takes
seconds to plan. Here each join brings a row of thresholds, which gives one digit of the count.
"""

from itertools import count

import numpy as np
import polars as pl

from polars_scale._core.arrays import Integers, enumerate_ragged
from polars_scale._core.dtypes import INT64, UINT32
from polars_scale._engines.sql.dialects import POSTGRES
from polars_scale._engines.sql.fragments import Fragment, Size, Writer, choice
from polars_scale._engines.sql.tables import Tables
from polars_scale._formula.nodes import Rank

# Groups get a smaller base, as a short list still fills a whole row.
_BASE, _BASE_BY_GROUP = 32, 16


def rank(
    writer: Writer, tables: Tables, node: Rank, x: Fragment, group: Fragment | None = None
) -> Fragment:
    thresholds, sizes = pl.Series(node.thresholds), np.diff(node.offsets)
    longest = int(sizes.max())
    size = Size(1.0, longest)
    if not longest:
        return writer.constant(0, UINT32)
    if writer.dialect is POSTGRES and group is None:
        items = writer.text("{" + ",".join(map(repr, thresholds.to_list())) + "}")
        template = f"WIDTH_BUCKET({{0}}, {{1}}::{writer.dialect.working_type(thresholds.dtype)}[])"
        x = writer.cast(x, thresholds.dtype)
        return writer.write(template, x, items, dtype=UINT32, size=size)
    # The fewest digits that can count the longest list, and then the least base that will do.
    greatest_base = _BASE if group is None else _BASE_BY_GROUP
    digits = next(n for n in count(1) if greatest_base**n > longest)
    base = next(n for n in count(2) if n**digits > longest)
    found: Fragment | None = None
    for stride in (base**power for power in reversed(range(digits))):
        # Row r of a list holds every stride-th threshold after its first r * base * stride.
        heights = (sizes - stride) // (base * stride) + 1
        owner, row = enumerate_ragged(heights)
        index = found if group is None else _row(writer, tables, heights, group, found)
        bounds = []
        for digit in range(1, base):
            place = (row * base + digit) * stride - 1
            places = pl.Series(node.offsets[owner] + place).scatter(
                np.flatnonzero(place >= sizes[owner]), None
            )
            column = thresholds.gather(places)
            if index is None:
                bounds.append(writer.constant(column.item(), column.dtype))
            else:
                bounds.append(tables.entry(column, index))
        cases = [(f"{{0}} >= {{{digit}}}", str(digit)) for digit in range(base - 1, 0, -1)]
        last = writer.write(choice(cases, "0"), x, *bounds, dtype=UINT32, size=size)
        if found is not None:
            last = writer.write(f"({{0}} * {base} + {{1}})", found, last, dtype=UINT32, size=size)
        found = last
    assert found is not None
    return found


def _row(
    writer: Writer, tables: Tables, heights: Integers, group: Fragment, row: Fragment | None
) -> Fragment:
    """Find a row of each group's list among those of all groups. One past its last is null."""
    if row is None and (heights == 1).all():
        return group
    height = tables.entry(pl.Series(heights), group)
    start = tables.entry(pl.Series(np.cumsum(heights) - heights), group)
    row = writer.constant(0, INT64) if row is None else row
    return writer.write("CASE WHEN {0} < {1} THEN {0} + {2} END", row, height, start, dtype=INT64)
