"""The least and greatest usable values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polars_scale._core.column import Field, Operand
from polars_scale._core.point import Point
from polars_scale._stats.aggregate import AggregateProbe, Block, redo
from polars_scale._stats.base import Kind, Learning, Mergeable, Source, Stats, take


class ExtentProbe(AggregateProbe):
    @classmethod
    def summarise_block(cls, block: Block) -> list[Stats]:
        def extent(of: Block) -> Stats:
            return of.aggregate(count=of.values.count(), min=of.values.min(), max=of.values.max())

        found = extent(block)
        dirty = ~(np.isfinite(found["min"]) & np.isfinite(found["max"])).all(axis=1)
        if dirty.any():
            redo(found, dirty, extent(block.only(dirty).finite()))
        stats = {
            "known": found["count"] > 0,
            "min": Point.of(found["min"]),
            "max": Point.of(found["max"]),
        }
        return [take(stats, i) for i in range(len(dirty))]

    def merge(self, first: Stats, second: Stats) -> Stats:
        def extreme(name: str, pick: np.ufunc) -> Point:
            a = np.where(first["known"], first[name].base, second[name].base)
            b = np.where(second["known"], second[name].base, a)
            return Point(pick(a, b), whole=first[name].whole)

        return {
            "known": first["known"] | second["known"],
            "min": extreme("min", np.minimum),
            "max": extreme("max", np.maximum),
        }


@dataclass(frozen=True)
class Extent(Mergeable):
    @property
    def layout(self) -> dict[str, Kind]:
        return {"known": "flag", "min": "point", "max": "point"}

    def inline(self, x: Operand) -> Stats:
        return {
            "known": x.is_usable.any(),
            "min": Point(x.usable.min().fill_null(0), whole=x.point.whole),
            "max": Point(x.usable.max().fill_null(0), whole=x.point.whole),
        }

    def learn(self, field: Field, source: Source) -> Learning[Stats]:
        stats: Stats = yield ExtentProbe()
        return stats

    def known(self, stats: Stats) -> Any:
        return stats["known"]

    def combine(self, field: Field, old: Stats, new: Stats) -> Stats:
        return ExtentProbe().merge(old, new)
