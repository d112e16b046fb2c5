"""One pass as a worker runs it.

A batch, a part and the whole data all have the same kind of summary, so merging is the
only thing that differs between a frame in memory, a large file and a cluster.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.errors import DataError, Problem
from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.query import Query
from polars_scale._formula.functions import converted
from polars_scale._scan.parts import AnyFrame
from polars_scale._statistics.base import AnyAggregator, Role, Rows
from polars_scale._statistics.ranks import CHANGED_SOURCE


class Slot(NamedTuple):
    """A column of a batch, and the name and dtype that it has in the fit."""

    key: str
    name: str
    dtype: pl.DataType


class Job(NamedTuple):
    """An aggregator, and where in each batch it finds its rows."""

    aggregator: AnyAggregator
    columns: Sequence[Slot]
    group: str | None
    groups: int
    guides: Mapping[Role, Slot]
    is_pooled: bool
    capacity: int
    parts: int

    def rows(self, batch: Mapping[str, pl.Series], start: int) -> Rows:
        aggregator = self.aggregator
        columns = [
            _conformed(batch[slot.key], slot, aggregator.wants_raw(i), aggregator.takes_short)
            for i, slot in enumerate(self.columns)
        ]
        group = None if self.group is None else batch[self.group]
        if group is not None and len(group) and group.max() == self.groups:
            raise ValueError(CHANGED_SOURCE)
        # A guide keeps its name, for errors about its values.
        guides = {
            role: _plainly_named(batch[slot.key].alias(slot.name), slot.name)
            for role, slot in self.guides.items()
        }
        if self.is_pooled:
            copies, columns = len(columns), [pl.concat(columns)]
            group = None if group is None else pl.concat([group] * copies)
            guides = {role: pl.concat([guide] * copies) for role, guide in guides.items()}
        names = [slot.name for slot in self.columns]
        return Rows(columns, group, self.groups, guides, self.capacity, self.parts, start, names)


def _plainly_named(values: pl.Series, name: str) -> pl.Series:
    """Rename a Series whose own methods would take its name for a pattern."""
    return values.alias(f" {name}") if name.startswith(("^", "*")) else values


def _conformed(values: pl.Series, slot: Slot, is_raw: bool, takes_short: bool) -> pl.Series:
    """Return the values in the fitted dtype or its working form, refusing any loss."""
    have, want = values.dtype, slot.dtype
    values = _plainly_named(values, slot.key)
    if type(have) is type(want) is pl.Float64 or (type(have) is pl.Array and have == want):
        return values
    if type(want) is pl.Array:
        return values.cast(pl.Array(pl.Float64, want.size))
    if have != want and (is_raw or dtypes.is_whole(want)):
        present = values.fill_nan(None) if have.is_float() else values
        if have.is_float() and not is_raw:
            present = present.set(present.is_infinite(), None)
        values, is_kept = converted(present, want)
        if not is_kept.all():
            finding = f"is {have}, with values that its fitted dtype {want} cannot hold"
            raise DataError(Problem(slot.name, finding, "fit again on all the rows").sentence())
    if is_raw or (takes_short and values.dtype == want and dtypes.is_short(want)):
        return values
    return (values.to_physical() if want.is_temporal() else values).cast(dtypes.working_dtype(want))


@dataclass(frozen=True)
class Summary:
    """Each job's summary of so many rows."""

    rows: int
    answers: list[object]


def summarised(jobs: Sequence[Job], batch: Mapping[str, pl.Series], start: int) -> list[object]:
    alike: dict[type[AnyAggregator], list[int]] = defaultdict(list)
    for i, job in enumerate(jobs):
        alike[type(job.aggregator)].append(i)
    answers: dict[int, object] = {}
    for kind, members in alike.items():
        pairs = [(jobs[i].aggregator, jobs[i].rows(batch, start)) for i in members]
        answers.update(zip(members, kind.summarise_all(pairs), strict=True))
    return [answers[i] for i in range(len(jobs))]


@dataclass(frozen=True)
class Pass:
    """All that a worker needs to summarise a part."""

    query: Query
    jobs: list[Job]
    batch_rows: int
    starts: list[int] | None = None
    """The position of each part's first row, if an aggregator needs it."""

    def of_part(
        self, index: int, part: AnyFrame, advance: Callable[[int], object] | None = None
    ) -> Summary:
        def summaries() -> Iterator[Summary]:
            start = self.starts[index] if self.starts else 0
            for batch in self._batches(part):
                yield Summary(batch.height, summarised(self.jobs, batch.to_dict(), start))
                start += batch.height

        with self.query.explaining(part.lazy()):
            return self.merged(summaries(), advance)

    def merged(
        self, summaries: Iterable[Summary], advance: Callable[[int], object] | None = None
    ) -> Summary:
        total = None
        for summary in summaries:
            if advance is not None:
                advance(summary.rows)
            total = summary if total is None else self._merge(total, summary)
        assert total is not None
        return total

    def _merge(self, first: Summary, second: Summary) -> Summary:
        triples = zip(self.jobs, first.answers, second.answers, strict=True)
        return Summary(
            first.rows + second.rows, [job.aggregator.merge(a, b) for job, a, b in triples]
        )

    def _batches(self, part: AnyFrame) -> Iterator[pl.DataFrame]:
        query = self.query.select(part.lazy())
        batch = None
        for batch in unstable.batches(query, self.batch_rows):
            yield batch
        if batch is None:
            yield pl.DataFrame(schema=query.collect_schema())
