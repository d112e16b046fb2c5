"""Passes over the rows. Each reads the data once, for every question that is waiting."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import keep_freed_memory
from polars_scale._engines.polars import unstable
from polars_scale._engines.program import Forward
from polars_scale._formula.records import Record
from polars_scale._plan.arrays import array_behind
from polars_scale._plan.graph import Column, Groups, Step
from polars_scale._scan.batches import Job, Pass, Slot, Summary, summarised
from polars_scale._scan.parts import AnyFrame, Parts
from polars_scale._scan.progress import progress_bar
from polars_scale._scan.tasks import POSTPONED, Asking, Question, Subject, about
from polars_scale._statistics.base import AnyAggregator, Shape, Statistic
from polars_scale._statistics.ranks import CHANGED_SOURCE

BATCH_VALUES = 2_000_000
"""About how many values are read at a time."""
KEPT_VALUES = 4_000_000
"""How many values the summaries of one pass may keep in full, over all columns and parts."""
MOST_FOOTPRINT = 16_000_000
"""Questions whose summaries would together keep more values than this wait their turn."""


class Reader:
    """Answers questions about one data set."""

    def __init__(self, parts: Parts, *, unseen: str = "raise", progress: bool = True) -> None:
        self.parts, self._unseen, self._progress = parts, unseen, progress
        self.before_edges: Collection[Step] | None = None
        """The steps whose results later ones compare, if the questions do not show them all."""
        self._passes = 0
        first = parts.frames[0]
        is_alone = parts.executor is None and len(parts.frames) == 1
        self._frame = first if is_alone and isinstance(first, pl.DataFrame) else None
        self.rows = None if self._frame is None else self._frame.height
        """How many rows there are, once a pass has counted them."""
        self.sources = {} if self._frame is None else columns_of(self._frame)
        self._computed: dict[Hashable, pl.Series] = {}
        """For a frame in memory, what the latest pass computed, so that the next need not."""

    @property
    def in_memory(self) -> bool:
        return self._frame is not None

    def learn[Stats: Record](self, statistic: Statistic[Stats], subject: Subject) -> Asking[Stats]:
        """Learn a statistic of each of the subject's columns, which must be alike."""
        field, groups = subject.columns[0].field, subject.groups
        if groups is not None and groups.table.is_empty():
            return statistic.neutral(field)[:0]
        lanes = 1 if subject.is_pooled else len(subject.columns)
        shape = Shape(self.in_memory, lanes, groups.table.height if groups else None)
        return (yield from about(statistic.learn(field, shape), subject))

    def run[T](self, task: Asking[T]) -> T:
        try:
            questions = next(task)
            while True:
                questions = task.send(self._answer(questions))
        except StopIteration as done:
            result: T = done.value
            return result

    def computed(self, results: Mapping[str, Column | Groups]) -> dict[str, pl.Series]:
        """Compute results on the frame in memory, starting from what the last pass left."""
        assert self._frame is not None
        frame, given = self._frame, self.sources
        schema: Mapping[str, pl.DataType] = self.parts.schema
        names = {key: series.name for key, series in self._computed.items()}
        if names:
            given = given | {series.name: series for series in self._computed.values()}
            schema = {**schema, **{series.name: series.dtype for series in self._computed.values()}}
            frame = unstable.frame_of(list(given.values()))
        return Forward(results, schema, self._unseen, names, self.before_edges).columns(
            frame, given
        )

    def _answer(self, questions: list[Question]) -> list[object]:
        admitted = range(len(questions)) if self.in_memory else _admitted(questions)
        jobs, results = self._plan([questions[i] for i in admitted])
        found = (
            self._at_once(jobs, results)
            if self.in_memory
            else self._streamed(jobs, results).answers
        )
        answers = dict(zip(admitted, found, strict=True))
        return [answers.get(i, POSTPONED) for i in range(len(questions))]

    def _plan(self, questions: list[Question]) -> tuple[list[Job], dict[str, Column | Groups]]:
        """Return the jobs, and what they read that is not simply at hand, by its key."""
        self._passes += 1
        keys: dict[Hashable, str] = {}
        results: dict[str, Column | Groups] = {}
        sources, schema = self.sources, self.parts.schema

        def key(identity: Hashable, result: Column | Groups) -> str:
            if identity not in keys:
                keys[identity] = f"__polars_scale_pass{self._passes}_{len(keys)}"
                results[keys[identity]] = result
            return keys[identity]

        def slot(column: Column) -> Slot:
            name, dtype, origin = column
            if isinstance(origin, str) and origin in sources and schema[origin] is dtype:
                return Slot(origin, name, dtype)
            return Slot(key(origin, column), name, dtype)

        capacity, parts = KEPT_VALUES // len(questions), len(self.parts.frames)
        jobs = [
            Job(
                aggregator,
                list(map(slot, columns if groups or is_pooled else _fewest(aggregator, columns))),
                key(groups, groups) if groups else None,
                groups.table.height if groups else 1,
                {role: slot(column) for role, column in guides.items()},
                is_pooled,
                capacity,
                parts,
            )
            for aggregator, (columns, groups, guides, is_pooled) in questions
        ]
        return jobs, results

    def _at_once(self, jobs: list[Job], results: dict[str, Column | Groups]) -> list[object]:
        keep_freed_memory()
        if not results:
            return summarised(jobs, self.sources, 0)
        made = self.computed(results)
        self._computed = {
            result if isinstance(result, Groups) else result.origin: made[key]
            for key, result in results.items()
            if isinstance(result, Groups) or result.step
        }
        return summarised(jobs, self.sources | made, 0)

    def _streamed(self, jobs: list[Job], results: dict[str, Column | Groups]) -> Summary:
        query = Forward(results, self.parts.schema, self._unseen).query
        width = sum(dtypes.width(r.dtype) or 1 for r in results.values() if isinstance(r, Column))
        plan = Pass(query, jobs, max(BATCH_VALUES // width, min(BATCH_VALUES, 5_000)))
        if len(self.parts.frames) > 1 and any(job.aggregator.needs_positions for job in jobs):
            plan = replace(plan, starts=[0, *accumulate(self.parts.map(_height))])
        with progress_bar(self._progress, f"pass {self._passes}", "rows", self.rows) as advance:
            if self.parts.executor is None:
                summary = plan.merged(self.parts.map(partial(plan.of_part, advance=advance)))
            else:
                summary = plan.merged(self.parts.map(plan.of_part), advance)
        if self.rows not in (None, summary.rows):
            raise ValueError(CHANGED_SOURCE)
        self.rows = summary.rows
        return summary


def columns_of(frame: pl.DataFrame) -> dict[str, pl.Series]:
    return dict(zip(frame.columns, frame.get_columns(), strict=True))


def _fewest(aggregator: AnyAggregator, columns: Sequence[Column]) -> Sequence[Column]:
    """Return an Array in place of its positions where that will do, which saves copying it."""
    array = array_behind(columns) if aggregator.takes_arrays else None
    is_plain = dtypes.is_short(columns[0].dtype) or columns[0].dtype == dtypes.FLOAT64
    return [array] if array and is_plain else columns


def _admitted(questions: list[Question]) -> list[int]:
    """Choose the questions of one pass. The earliest go first, so few are half done at once."""
    admitted, footprint, keeps_rows = [], 0, False
    for i, (aggregator, _) in enumerate(questions):
        is_full = aggregator.footprint and footprint > MOST_FOOTPRINT
        if not is_full and not (keeps_rows and aggregator.keeps_rows):
            admitted.append(i)
            footprint += aggregator.footprint
            keeps_rows |= aggregator.keeps_rows
    return admitted


def _height(_: int, part: AnyFrame) -> int:
    height: int = part.lazy().select(pl.len()).collect().item()
    return height
