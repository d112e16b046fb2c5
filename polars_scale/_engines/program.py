"""Computing a fit's columns on a frame, each on the engine that suits it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, get_args

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.errors import DataError
from polars_scale._engines.numpy import kernel
from polars_scale._engines.numpy.kernel import BadValuesError, Kernel
from polars_scale._engines.numpy.run import run
from polars_scale._engines.polars.collect import collect
from polars_scale._engines.polars.query import Query
from polars_scale._formula.nodes import Call, Input, Node, Rank
from polars_scale._formula.operations import Transcendental
from polars_scale._plan.arrays import layers_behind
from polars_scale._plan.formulas import Formulas, finished
from polars_scale._plan.graph import Column, Groups, Step, steps_behind
from polars_scale._plan.inverse import inverted, invertible_steps, key_names, taken_as
from polars_scale._transforms.arrays import Pack

# Up to these heights, NumPy's lower cost for each column beats Polars' for each value.
MOST_ROWS_FOR_ARITHMETIC, MOST_ROWS_FOR_SEARCHES = 100_000, 5_000
_TRANSCENDENTAL = set(get_args(Transcendental))


def most_rows_on_numpy(formula: Kernel, *, feeds_an_edge: bool) -> float:
    """Return the greatest height of a DataFrame on which NumPy should run a formula.

    Arithmetic has the same bits on both engines. Logs and the like may differ in the last, so
    they never change engine with the height. Before a bin's edge, where that bit could decide,
    they stay on Polars, like those of lazy frames.
    """
    if not all(kernel.supports(node, across=formula.across) for node in formula.nodes):
        return -1
    if any(isinstance(node, Call) and node.operation in _TRANSCENDENTAL for node in formula.nodes):
        return -1 if feeds_an_edge else math.inf
    searches = any(isinstance(node, Rank) for node in formula.nodes)
    return MOST_ROWS_FOR_SEARCHES if searches else MOST_ROWS_FOR_ARITHMETIC


def steps_before_edges(steps: Iterable[Step]) -> set[Step]:
    """Return the steps among and behind these whose results are compared with something."""
    compared: list[Column] = []
    found = set()
    for step in steps:
        if not step.transform.is_continuous:
            compared += step.learns_from
            found.add(step)
        elif step.groups:
            compared += step.groups.keys
    return found.union(steps_behind(compared))


class _Bundle(NamedTuple):
    """Results that take the same steps from columns of one dtype."""

    kernel: Kernel
    most_rows: float
    sources: list[str]
    names: list[str]


class Program(ABC):
    """Computes named results on frames of one schema."""

    def __init__(
        self, names: Iterable[str], schema: Mapping[str, pl.DataType], unseen: str
    ) -> None:
        self.names, self._schema, self._unseen = list(names), schema, unseen
        self._queries: dict[tuple[bool, ...], Query] = {}

    @abstractmethod
    def _formula(self, formulas: Formulas, name: str) -> Node: ...

    @abstractmethod
    def _chain(self, name: str) -> tuple[str, list[Step]] | None:
        """Return the column that a result comes from and the steps on the way, if it is one."""

    @abstractmethod
    def _stages(self, formulas: Formulas, name: str, steps: list[Step]) -> list[Node]:
        """Return formulas along a chain, which end with the result's."""

    @abstractmethod
    def _array_kernel(self, name: str) -> tuple[str, Kernel] | None:
        """Return the Array that a result comes from, and one formula for all its positions."""

    @cached_property
    def _given(self) -> dict[Hashable, Node]:
        return {}

    @property
    def _before_edges(self) -> Collection[Step]:
        return ()

    @cached_property
    def query(self) -> Query:
        """All the results, on Polars."""
        return self._query(self.names)

    def columns(self, frame: pl.DataFrame, given: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
        """Return the results on a DataFrame, whose columns are `given`."""
        on_numpy = tuple(frame.height <= bundle.most_rows for bundle in self._bundles)
        made: dict[str, pl.Series] = {}
        try:
            for (formula, _, sources, names), is_chosen in zip(
                self._bundles, on_numpy, strict=True
            ):
                if is_chosen:
                    found = run(formula, [given[source] for source in sources], names)
                    made.update(zip(names, found, strict=True))
        except BadValuesError as bad:
            raise self.query.account(frame.lazy()) or DataError(bad.problem.sentence()) from None
        if len(made) == len(self.names):
            return made
        if on_numpy not in self._queries:
            rest = [name for name in self.names if name not in made]
            self._queries[on_numpy] = self._query(rest) if made else self.query
        query = self._queries[on_numpy]
        with query.explaining(frame.lazy()):
            table = collect(query.select(frame.lazy()), frame.height)
        return made | dict(zip(table.columns, table.get_columns(), strict=True))

    def _query(self, names: Iterable[str]) -> Query:
        formulas = Formulas(self._schema, self._unseen, self._given)
        return Query({name: self._formula(formulas, name) for name in names})

    @cached_property
    def _bundles(self) -> list[_Bundle]:
        alike: dict[tuple[object, ...], list[tuple[str, str, list[Step]]]] = {}
        schema, before_edges, bundles = self._schema, self._before_edges, []
        for name in self.names:
            if (chain := self._chain(name)) is None:
                if found := self._array_kernel(name):
                    # Polars would copy out each position, so NumPy wins at any height.
                    most_rows = math.inf * most_rows_on_numpy(found[1], feeds_an_edge=False)
                    bundles.append(_Bundle(found[1], most_rows, [found[0]], [name]))
            else:
                source, steps = chain
                kinds: list[object] = [
                    type(schema[source]),
                    not set(steps).isdisjoint(before_edges) if before_edges else False,
                ]
                for step in steps:
                    is_verbatim = step.learned is not None and step.learned.is_verbatim
                    kinds += id(step.transform), type(step.inputs[0].dtype), is_verbatim
                if kinds[0] in kernel.DTYPES:
                    alike.setdefault(tuple(kinds), []).append((name, source, steps))
        for (_, feeds_an_edge, *_), members in alike.items():
            names, sources, chains = zip(*members, strict=True)
            lanes = {steps[0]: steps for steps in zip(*chains, strict=True)}
            formulas = Formulas(schema, self._unseen, self._given, lanes)
            formula = Kernel(self._stages(formulas, names[0], chains[0]))
            most_rows = most_rows_on_numpy(formula, feeds_an_edge=bool(feeds_an_edge))
            bundles.append(_Bundle(formula, most_rows, list(sources), list(names)))
        return bundles


class Forward(Program):
    """Computes columns of a fit, and the numbers of the rows' groups.

    `computed` names the columns of the frame that already hold some of those. `before_edges`
    is for results that later steps will read, which the results alone do not show.
    """

    def __init__(
        self,
        results: Mapping[str, Column | Groups],
        schema: Mapping[str, pl.DataType],
        unseen: str,
        computed: Mapping[Hashable, str] | None = None,
        before_edges: Collection[Step] | None = None,
    ) -> None:
        super().__init__(results, schema, unseen)
        self._results, self._computed, self._known_before_edges = (
            results,
            computed or {},
            before_edges,
        )

    def _formula(self, formulas: Formulas, name: str) -> Node:
        result = self._results[name]
        return formulas.group_number(result) if isinstance(result, Groups) else formulas.of(result)

    def _chain(self, name: str) -> tuple[str, list[Step]] | None:
        if isinstance(result := self._results[name], Groups):
            return None
        origin, steps, computed = result.origin, [], self._computed
        while not isinstance(origin, str) and origin not in computed:
            step = origin[0]
            if (
                step.groups
                or len(step.inputs) != 1
                or len(step.outputs) != 1
                or "fold" in step.guides
                or step.transform.learns_outputs
            ):
                return None
            steps.append(step)
            origin = step.inputs[0].origin
        return (origin if isinstance(origin, str) else computed[origin], steps) if steps else None

    def _stages(self, formulas: Formulas, name: str, steps: list[Step]) -> list[Node]:
        return [formulas.of(step.outputs[0]) for step in reversed(steps)]

    def _array_kernel(self, name: str) -> tuple[str, Kernel] | None:
        result = self._results[name]
        if isinstance(result, Groups) or (found := layers_behind(result)) is None:
            return None
        (_, fitted, source), layers = found
        if not isinstance(source, str) or result.step in self._before_edges:
            return None
        dtype = self._schema[source]
        if dtypes.family(dtype) != dtypes.family(fitted):
            return None
        formulas = Formulas(self._schema, self._unseen, lanes={steps[0]: steps for steps in layers})
        stages: list[Node] = [Input(source, dtypes.item_dtype(dtype))]
        is_widened = not dtypes.is_narrow_float(stages[0].dtype)
        for step, *_ in layers:
            node = formulas.applied(step, stages[-1:])[0]
            stages.append(node if is_widened else finished(node, step, step.outputs[0]))
        return source, Kernel(stages, across=any(s[0].transform.reads_across for s in layers))

    @cached_property
    def _given(self) -> dict[Hashable, Node]:
        return {key: Input(name, self._schema[name]) for key, name in self._computed.items()}

    @cached_property
    def _before_edges(self) -> Collection[Step]:
        if self._known_before_edges is not None:
            return self._known_before_edges
        results = self._results.values()
        return steps_before_edges(steps_behind(r for r in results if isinstance(r, Column)))


class Backward(Program):
    """Undoes those outputs of a fit that a frame has, and that can be undone."""

    def __init__(
        self,
        outputs: Mapping[str, Column],
        schema: Mapping[str, pl.DataType],
        unseen: str,
        strict: bool,
    ) -> None:
        chains = ((name, invertible_steps(c)) for name, c in outputs.items() if name in schema)
        self._chains, self._strict = {name: steps for name, steps in chains if steps}, strict
        super().__init__(self._chains, schema, unseen)
        self._keys = key_names([s for steps in self._chains.values() for s in steps], outputs)
        self._outputs = outputs
        self.needs = {name: taken_as(outputs[name]) for name in self._chains}
        self.needs |= {key.name: key.dtype for key in self._keys.values()}
        """The columns that it reads, and their fitted dtypes."""

    def _formula(self, formulas: Formulas, name: str) -> Node:
        values = formulas.source(name, self.needs[name])
        return inverted(formulas, self._chains[name], values, name, strict=self._strict)

    def _chain(self, name: str) -> tuple[str, list[Step]] | None:
        steps = self._chains[name]
        # NumPy evaluates an inverse in one recursion, which a very long chain would exhaust.
        is_plain = not any(step.groups or isinstance(step.transform, Pack) for step in steps)
        return (name, steps) if is_plain and len(steps) <= 20 else None

    def _stages(self, formulas: Formulas, name: str, steps: Sequence[Step]) -> list[Node]:
        return [self._formula(formulas, name)]

    def _array_kernel(self, name: str) -> tuple[str, Kernel] | None:
        found, dtype = layers_behind(self._outputs[name]), self._schema[name]
        if found is None or dtypes.family(dtype) != dtypes.family(self.needs[name]):
            return None
        lanes = {steps[0]: steps for steps in found[1]}
        formulas, values = (
            Formulas({}, self._unseen, lanes=lanes),
            Input(name, dtypes.item_dtype(dtype)),
        )
        steps = self._chains[name][1:]
        return name, Kernel([inverted(formulas, steps, values, name, strict=self._strict)])

    @cached_property
    def _given(self) -> dict[Hashable, Node]:
        formulas = Formulas(self._schema, self._unseen)
        return {origin: formulas.source(k.name, k.dtype) for origin, k in self._keys.items()}
