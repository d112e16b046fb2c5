"""Passes over the rows. Each reads the data once, for every probe that is waiting."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import polars as pl

from polars_scale._core import dtypes
from polars_scale._fit.batches import Pass, Summary
from polars_scale._fit.evaluate import Computed, staged
from polars_scale._fit.graph import Groups, inputs_behind
from polars_scale._fit.parts import AnyFrame, Parts
from polars_scale._fit.progress import progress_bar
from polars_scale._fit.tasks import POSTPONED, Ask, Asking
from polars_scale._stats.base import Rows, Source
from polars_scale._stats.ranks import CHANGED_SOURCE

T = TypeVar("T")

BATCH_VALUES = 2_000_000
"""About how many values are read at a time."""
KEPT_VALUES = 4_000_000
"""How many values the summaries of one pass may keep, over all columns and parts."""


class Reader:
    """Answers questions about one data set."""

    def __init__(self, parts: Parts, *, unseen: str = "raise", progress: bool = True) -> None:
        self.parts = parts
        self.computed: Computed = {}
        """For a frame in memory, what the latest pass computed, so that the next need not."""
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
        plan, reusable = self._plan([a for i, a in enumerate(asks) if i not in waiting])
        summary = self._at_once(plan, reusable) if self._in_memory else self._streamed(plan)
        answers = iter(summary.answers)
        return [POSTPONED if i in waiting else next(answers) for i in range(len(asks))]

    def _at_once(self, plan: Pass, reusable: dict[Any, int]) -> Summary:
        batch = plan.query.select_in_memory(self.parts.frames[0])
        self.computed = {key: batch.to_series(position) for key, position in reusable.items()}
        return plan.of_batch(batch, 0)

    def _streamed(self, plan: Pass) -> Summary:
        if len(self.parts.frames) > 1 and any(probe.needs_positions for probe, _ in plan.jobs):
            plan = replace(plan, starts=[0, *accumulate(self.parts.map(_height))])
        self._passes += 1
        with progress_bar(self._progress, f"pass {self._passes}", "rows", self._rows) as advance:
            if self.parts.executor is None:
                summary = plan.merged(self.parts.map(partial(plan.of_part, advance=advance)))
            else:
                summary = plan.merged(self.parts.map(plan.of_part), advance)
        if self._rows not in (None, summary.rows):
            raise ValueError(CHANGED_SOURCE)
        self._rows = summary.rows
        return summary

    def _plan(self, asks: list[Ask]) -> tuple[Pass, dict[Any, int]]:
        """Return the pass, and which of its columns later work could start from."""
        read = [c for a in asks for c in a.columns + (a.groups.keys if a.groups else ())]
        schema = {name: self.parts.schema[name] for name in inputs_behind(read)}
        evaluator, query = staged(schema, self._unseen, self.computed)
        positions: dict[object, int] = {}
        reusable: dict[Any, int] = {}

        def position(key: object, build: Callable[[], pl.Expr]) -> int:
            if key not in positions:
                positions[key] = len(query.exprs)
                query.exprs.append(build().alias(str(len(query.exprs))))
            return positions[key]

        capacity, blank, jobs = KEPT_VALUES // len(asks), pl.DataFrame(), []
        for question in asks:
            columns = []
            for i, column in enumerate(question.columns):
                raw = evaluator.gives_raw(question.probe, i, column)
                build = partial(evaluator.for_learning, column, raw=raw)
                columns.append(position((column.origin, raw), build))
                if column.step and column.field.dtype == dtypes.FLOAT64:
                    reusable[column.origin] = columns[-1]
            rows = Rows(blank, tuple(columns), capacity=capacity, parts=len(self.parts.frames))
            if (groups := question.groups) is not None:
                reusable[groups] = position(groups, partial(evaluator.group_number, groups))
                rows = replace(rows, group=reusable[groups], groups=groups.table.height)
            jobs.append((question.probe, rows))
        batch_rows = max(BATCH_VALUES // len(query.exprs), min(BATCH_VALUES, 5_000))
        return Pass(query, jobs, batch_rows), reusable


def _height(_: int, part: AnyFrame) -> int:
    return part.lazy().select(pl.len()).collect().item()
