"""Passes over the rows. Each reads the data once, for every probe that is waiting.

A batch, a part and the whole data all have the same kind of summary, so merging is the
only thing that differs between a frame in memory, a large file and a cluster.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias, TypeVar

import polars as pl

from polars_scale._core.engine import collect
from polars_scale._fit.evaluate import Query, staged
from polars_scale._fit.graph import Column, Groups, inputs_behind
from polars_scale._fit.parts import AnyFrame, Parts
from polars_scale._fit.progress import progress_bar
from polars_scale._stats.base import Learning, Probe, Rows, Source
from polars_scale._stats.ranks import CHANGED_SOURCE

T = TypeVar("T")

BATCH_VALUES = 2_000_000
"""About how many values are read at a time."""
KEPT_VALUES = 4_000_000
"""How many values the summaries of one pass may keep, over all columns and parts."""

_POSTPONED = object()


@dataclass(frozen=True)
class Ask:
    probe: Probe
    columns: tuple[Column, ...]
    groups: Groups | None = None


Asking: TypeAlias = Generator[list[Ask], list[Any], T]
"""Yields the questions for each pass that it needs, and is sent their answers."""


def ask(probe: Probe, columns: Sequence[Column], groups: Groups | None = None) -> Asking[Any]:
    answer = _POSTPONED
    while answer is _POSTPONED:
        (answer,) = yield [Ask(probe, tuple(columns), groups)]
    return answer


def about(learning: Learning[T], column: Column, groups: Groups | None = None) -> Asking[T]:
    """Put a statistic's probes to one column."""
    try:
        probe = next(learning)
        while True:
            probe = learning.send((yield from ask(probe, [column], groups)))
    except StopIteration as done:
        return done.value


def together(tasks: Iterable[Asking[T]]) -> Asking[list[T]]:
    """Run tasks side by side, so that they share their passes."""
    running = dict(enumerate(tasks))
    results: list[Any] = [None] * len(running)
    answers: dict[int, Any] = dict.fromkeys(running)
    while True:
        questions = {}
        for i in list(answers):
            try:
                questions[i] = running[i].send(answers.pop(i))
            except StopIteration as done:
                results[i] = done.value
        if not questions:
            return results
        replies = iter((yield [question for asks in questions.values() for question in asks]))
        answers = {i: [next(replies) for _ in asks] for i, asks in questions.items()}


class Reader:
    """Answers questions about one data set."""

    def __init__(self, parts: Parts, *, unseen: str = "raise", progress: bool = True) -> None:
        self.parts = parts
        self._unseen, self._progress = unseen, progress
        self._passes = 0
        self._rows: int | None = None
        self._in_memory = (
            parts.executor is None
            and len(parts.frames) == 1
            and isinstance(parts.frames[0], pl.DataFrame)
        )

    def source(self, groups: Groups | None = None) -> Source:
        return Source(self._in_memory, groups.table.height if groups else None)

    def run(self, task: Asking[T]) -> T:
        try:
            asks = next(task)
            while True:
                asks = task.send(self._answer(asks))
        except StopIteration as done:
            return done.value

    def _answer(self, asks: list[Ask]) -> list[Any]:
        greedy = [i for i, question in enumerate(asks) if question.probe.keeps_rows]
        waiting = set(greedy[1:])
        answers = iter(self._read([a for i, a in enumerate(asks) if i not in waiting]))
        return [_POSTPONED if i in waiting else next(answers) for i in range(len(asks))]

    def _read(self, asks: list[Ask]) -> list[Any]:
        plan = self._plan(asks)
        self._passes += 1
        with progress_bar(self._progress, f"pass {self._passes}", "rows", self._rows) as advance:
            if self.parts.executor is None:
                summary = plan.merged(self.parts.map(partial(plan.of_part, advance=advance)))
            else:
                summary = plan.merged(self.parts.map(plan.of_part), advance)
        if self._rows not in (None, summary.rows):
            raise ValueError(CHANGED_SOURCE)
        self._rows = summary.rows
        return summary.answers

    def _plan(self, asks: list[Ask]) -> "_Pass":
        read = [c for a in asks for c in a.columns + (a.groups.keys if a.groups else ())]
        evaluator, scope = staged(
            {n: self.parts.schema[n] for n in inputs_behind(read)}, self._unseen
        )
        exprs: list[pl.Expr] = []
        positions: dict[object, int] = {}

        def position(key: object, build: Callable[[], pl.Expr]) -> int:
            if key not in positions:
                positions[key] = len(exprs)
                exprs.append(build().alias(str(len(exprs))))
            return positions[key]

        capacity, blank = KEPT_VALUES // len(asks), pl.DataFrame()
        jobs = []
        for question in asks:
            groups = question.groups
            raws = map(question.probe.wants_raw, range(len(question.columns)))
            columns = tuple(
                position((c.origin, raw), partial(evaluator.for_learning, c, raw=raw))
                for c, raw in zip(question.columns, raws, strict=True)
            )
            rows = Rows(blank, columns, capacity=capacity, parts=len(self.parts.frames))
            if groups is not None:
                group = position(groups, partial(evaluator.group_number, groups))
                rows = replace(rows, group=group, groups=groups.table.height)
            jobs.append((question.probe, rows))
        starts = None
        if len(self.parts.frames) > 1 and any(a.probe.needs_positions for a in asks):
            starts = [0, *accumulate(self.parts.map(_height))]
        return _Pass(Query(scope, exprs), jobs, self._in_memory, starts)


def _height(_: int, part: AnyFrame) -> int:
    return part.lazy().select(pl.len()).collect().item()


@dataclass(frozen=True)
class _Summary:
    rows: int
    answers: list[Any]


@dataclass(frozen=True)
class _Pass:
    """All that a worker needs to summarise a part."""

    query: Query
    jobs: list[tuple[Probe, Rows]]
    in_one_batch: bool
    starts: list[int] | None

    def of_part(
        self, index: int, part: AnyFrame, advance: Callable[[int], object] | None = None
    ) -> _Summary:
        def summaries() -> Iterator[_Summary]:
            start = self.starts[index] if self.starts else 0
            for batch in self._batches(part):
                yield self._of_batch(batch, start)
                start += batch.height

        return self.merged(summaries(), advance)

    def merged(
        self, summaries: Iterable[_Summary], advance: Callable[[int], object] | None = None
    ) -> _Summary:
        total = None
        for summary in summaries:
            if advance is not None:
                advance(summary.rows)
            total = summary if total is None else self._merge(total, summary)
        assert total is not None
        return total

    def _merge(self, first: _Summary, second: _Summary) -> _Summary:
        pairs = zip(self.jobs, first.answers, second.answers, strict=True)
        return _Summary(first.rows + second.rows, [probe.merge(a, b) for (probe, _), a, b in pairs])

    def _batches(self, part: AnyFrame) -> Iterator[pl.DataFrame]:
        query = self.query.select(part.lazy())
        if self.in_one_batch:
            assert isinstance(part, pl.DataFrame)
            yield collect(query, part.height if self.query.scope.stages else 0)
            return
        size = max(BATCH_VALUES // len(self.query.exprs), min(BATCH_VALUES, 5_000))
        batch = None
        for batch in query.collect_batches(chunk_size=size):
            yield batch
        if batch is None:
            yield pl.DataFrame(schema=query.collect_schema())

    def _of_batch(self, batch: pl.DataFrame, start: int) -> _Summary:
        alike: dict[tuple[type[Probe], int | None], list[int]] = defaultdict(list)
        for i, (probe, rows) in enumerate(self.jobs):
            alike[type(probe), rows.group].append(i)
        answers: dict[int, Any] = {}
        for (kind, group), members in alike.items():
            jobs = [(self.jobs[i][0], self.jobs[i][1].of(batch, start)) for i in members]
            if group is not None and batch.height and batch[:, group].max() == jobs[0][1].groups:
                raise ValueError(CHANGED_SOURCE)
            answers.update(zip(members, kind.summarise_all(jobs), strict=True))
        return _Summary(batch.height, [answers[i] for i in range(len(self.jobs))])
