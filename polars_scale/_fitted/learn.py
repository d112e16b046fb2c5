"""Learning a plan's steps from the rows."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from functools import partial
from inspect import ismethod
from itertools import starmap

import polars as pl

from polars_scale._core.errors import StatisticError
from polars_scale._engines.polars import unstable
from polars_scale._engines.program import steps_before_edges
from polars_scale._fitted.deferred import fitting_once
from polars_scale._plan.graph import Column, Groups, Learned, Step
from polars_scale._plan.parameters import frozen
from polars_scale._plan.planner import Planner
from polars_scale._plan.recipe import as_exprs
from polars_scale._plan.schema import check_overwrites, is_blank
from polars_scale._scan.parts import Data, Parts
from polars_scale._scan.passes import Reader
from polars_scale._scan.tasks import Asking, Subject, ask, together
from polars_scale._statistics.categories import Distinct, distinct_rows

type Exprs = pl.Expr | Iterable[pl.Expr]

# As keywords of a fit, these would only add a column, and leave the statistics as they were.
_OF_STEPS = {
    **dict.fromkeys(("weights", "sample_weight"), '.scale.zscore(weights="w")'),
    **dict.fromkeys(("over", "group_by"), '.scale.zscore().over("g")'),
}


def checked_exprs(exprs: Sequence[Exprs], named: Mapping[str, object]) -> list[pl.Expr]:
    """Read arguments as `with_columns` takes them."""
    for item in exprs:
        if isinstance(item, Mapping):
            raise TypeError("give named expressions as keywords, or unpack the dict with **")
        if isinstance(item, pl.DataFrame | pl.LazyFrame):
            raise TypeError("give the frame first and only once, as in ps.fit(frame, expr)")
        if ismethod(item):
            raise TypeError(f"`{item.__name__}` is not called; write {item.__name__}()")
    given = [*as_exprs(exprs), *starmap(aliased, named.items())]
    if not given:
        raise ValueError("there is no expression to fit; give some, as in pl.all().scale.zscore()")
    return given


def aliased(name: str, value: object) -> pl.Expr:
    """Return the output that a keyword asks for, unless it was meant as an option."""
    if name in _OF_STEPS and not (isinstance(value, pl.Expr) and unstable.has_hook(value)):
        raise TypeError(
            f"`{name}` belongs to each step, as in {_OF_STEPS[name]}; for an output of that "
            f"name, use .alias({name!r})"
        )
    if not isinstance(value, pl.Expr):
        raise TypeError(
            f"`{name}` is neither an option here nor an expression, got {value!r}; for a "
            "new column, give pl.col(...) or pl.lit(...)"
        )
    return value.alias(name)


@contextmanager
def reading(
    frame: Data, executor: Executor | None, unseen: str, progress: bool
) -> Iterator[Reader]:
    """Give a reader, all of whose passes share any lazy fits that the rows come from."""
    parts = Parts(frame, executor)
    with ExitStack() as stack:
        for i, part in enumerate(parts.frames):
            if isinstance(part, pl.LazyFrame) and executor is None:
                parts.frames[i] = stack.enter_context(fitting_once(part))
        yield Reader(parts, unseen=unseen, progress=progress)


def plan_on(
    parts: Parts, earlier: Mapping[str, Column] | None = None, unseen: str = "raise"
) -> Planner:
    first, *others = parts.frames
    frame = first.lazy() if isinstance(first, pl.DataFrame) and not others else None
    return Planner(
        parts.schema,
        earlier,
        unseen_global=unseen == "global",
        is_blank=partial(_is_blank, parts),
        frame=frame,
    )


def _is_blank(parts: Parts, name: str) -> bool:
    return all(isinstance(part, pl.DataFrame) and is_blank(part, name) for part in parts.frames)


def learn(
    planner: Planner, exprs: Sequence[pl.Expr], reader: Reader, remainder: str
) -> dict[str, Column]:
    """Return the fitted outputs. Learned categories add columns, and so need another plan."""
    while True:
        outputs, steps = planner.plan(exprs), planner.steps
        check_overwrites(outputs, partial(_is_taken, planner, remainder))
        reader.before_edges = steps_before_edges(steps)
        for level in _levels(steps):
            unlearned = {
                step.groups for step in level if step.groups and not step.groups.table.width
            }
            reader.run(together(map(_learn_groups, unlearned)))
            batches = _alike(level, in_memory=reader.in_memory)
            reader.run(together(_learn_alike(batch, reader) for batch in batches))
            for batch in batches:
                derive_parameters(batch)
        if not planner.waiting:
            return outputs


def _is_taken(planner: Planner, remainder: str, name: str) -> bool:
    """Tell whether the result has a column of this name, from the frame or an earlier stage."""
    return name in planner.available and (remainder == "keep" or name in planner.earlier)


def _levels(steps: Sequence[Step]) -> list[list[Step]]:
    """Sort the steps that have yet to learn by how many such steps come before them."""
    levels: list[list[Step]] = []
    depths: dict[Step, int] = {}
    for step in steps:
        depth = 0
        for _, _, origin in step.learns_from:
            if not isinstance(origin, str):
                depth = max(depth, depths.get(origin[0], 0))
        if step.statistic is not None and step.learned is None:
            levels += [[] for _ in range(len(levels), depth + 1)]
            levels[depth].append(step)
            depth += 1
        depths[step] = depth
    return levels


def _alike(steps: Sequence[Step], *, in_memory: bool) -> list[list[Step]]:
    """Gather the steps that can learn together, which takes far less Python than one by one."""
    batches: dict[Hashable, list[Step]] = {}
    for step in steps:
        assert step.statistic is not None
        dtype = step.inputs[0].dtype
        key: Hashable = step.pool or step
        if step.pool is None and step.statistic.takes_lanes(in_memory=in_memory):
            # Most dtypes have no parameters, and a class is quicker to compare.
            key = dtype if vars(dtype) else type(dtype)
        guides = tuple(step.guides.items()) if step.guides else None
        batches.setdefault((id(step.transform), key, step.groups, guides), []).append(step)
    return list(batches.values())


def distinct_keys(keys: Sequence[Column]) -> Asking[pl.DataFrame]:
    return distinct_rows((yield from ask(Distinct(), keys)))


def _learn_groups(groups: Groups) -> Asking[None]:
    groups.table = yield from distinct_keys(groups.keys)


def subject_of(steps: Sequence[Step]) -> Subject:
    first = steps[0]
    columns = first.pool.columns if first.pool else [step.inputs[0] for step in steps]
    return Subject(columns, first.groups, first.guides, first.pool is not None)


def _learn_alike(steps: Sequence[Step], reader: Reader) -> Asking[None]:
    first = steps[0]
    assert first.statistic is not None
    size = first.groups.table.height if first.groups else 1
    stats = yield from reader.learn(first.statistic, subject_of(steps))
    shared = Learned(stats, 1 if first.pool else len(steps), reader.rows)
    for lane, step in enumerate(steps):
        if first.pool:
            step.learned = shared
        elif first.groups:
            step.learned = Learned(stats[lane * size : (lane + 1) * size], rows=reader.rows)
        else:
            step.learned, step.lane = shared, lane


def derive_parameters(steps: Sequence[Step]) -> None:
    """Raise now, for steps that learned together, what would otherwise wait for `transform`."""
    for batch in [[step] for step in steps] if steps[0].groups or steps[0].pool else [steps]:
        try:
            frozen(batch)
        except StatisticError:
            # The error names the first column, so each is tried alone to find the right one.
            for step in batch if len(batch) > 1 else ():
                stats = step.stats
                step.transform.parameters(stats, stats, step.field)
            raise
