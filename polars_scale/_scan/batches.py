"""One pass as a worker runs it.

A batch, a part and the whole data all have the same kind of summary, so merging is the
only thing that differs between a frame in memory, a large file and a cluster.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_scale._fit.parts import AnyFrame
from polars_scale._fit.query import Query
from polars_scale._stats.base import Probe, Rows
from polars_scale._stats.ranks import CHANGED_SOURCE


@dataclass(frozen=True)
class Summary:
    rows: int
    answers: list[Any]


@dataclass(frozen=True)
class Pass:
    """All that a worker needs to summarise a part."""

    query: Query
    jobs: list[tuple[Probe, Rows]]
    batch_rows: int
    starts: list[int] | None = None
    """The position of each part's first row, if a probe needs it."""

    def of_part(
        self, index: int, part: AnyFrame, advance: Callable[[int], object] | None = None
    ) -> Summary:
        def summaries() -> Iterator[Summary]:
            start = self.starts[index] if self.starts else 0
            for batch in self._batches(part):
                yield self.of_batch(batch, start)
                start += batch.height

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
        pairs = zip(self.jobs, first.answers, second.answers, strict=True)
        return Summary(first.rows + second.rows, [probe.merge(a, b) for (probe, _), a, b in pairs])

    def _batches(self, part: AnyFrame) -> Iterator[pl.DataFrame]:
        query = self.query.select(part.lazy())
        batch = None
        for batch in query.collect_batches(chunk_size=self.batch_rows):
            yield batch
        if batch is None:
            yield pl.DataFrame(schema=query.collect_schema())

    def of_batch(self, batch: pl.DataFrame, start: int) -> Summary:
        alike: dict[tuple[type[Probe], int | None], list[int]] = defaultdict(list)
        for i, (probe, rows) in enumerate(self.jobs):
            alike[type(probe), rows.group].append(i)
        answers: dict[int, Any] = {}
        for (kind, group), members in alike.items():
            jobs = [(self.jobs[i][0], self.jobs[i][1].of(batch, start)) for i in members]
            if group is not None and batch.height and batch[:, group].max() == jobs[0][1].groups:
                raise ValueError(CHANGED_SOURCE)
            answers.update(zip(members, kind.summarise_all(jobs), strict=True))
        return Summary(batch.height, [answers[i] for i in range(len(self.jobs))])
