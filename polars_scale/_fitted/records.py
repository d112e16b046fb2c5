"""Transforming one record, with no frame."""

import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._engines.python.calls import Tables
from polars_scale._engines.python.function import Function, compiled
from polars_scale._engines.python.values import MisfitError, reader
from polars_scale._plan.formulas import Formulas
from polars_scale._plan.graph import Column, Step, inputs_behind, steps_behind

if TYPE_CHECKING:
    from polars_scale._fitted.fitted import Fitted

type Changes = tuple[tuple[str, pl.DataType], ...]
"""The fields that a record has in other dtypes than training did, and the folds that it has."""

# Up to this many inputs, each mix of integers and fractions among them gets its own function.
_FEW_INPUTS = 4


class _Compiler:
    """Makes the functions of one fit, which share their formulas and tables."""

    def __init__(self, inputs: Mapping[str, pl.DataType], unseen: str) -> None:
        self._inputs, self._unseen = inputs, unseen
        self._lock = threading.Lock()
        self._formulas = lru_cache(maxsize=16)(self._new_formulas)

    def function(self, unit: _Unit, changes: Changes) -> Function:
        with self._lock:
            formulas, tables = self._formulas(changes)
            results = {name: formulas.of(column) for name, column in unit.outputs.items()}
            return compiled(unit.inputs | dict(changes), results, tables)

    def _new_formulas(self, changes: Changes) -> tuple[Formulas, Tables]:
        return Formulas({**self._inputs, **dict(changes)}, self._unseen), {}


class _Unit:
    """The outputs that read the same inputs.

    A value such as 2.5 in a field of integers needs other formulas. As each unit has its own,
    their number grows with the fields, and not with the combinations of those.
    """

    def __init__(self, outputs: dict[str, Column], compiler: _Compiler) -> None:
        self.outputs, self.inputs = outputs, inputs_behind(outputs.values())
        folds = [s.guides["fold"] for s in steps_behind(outputs.values()) if "fold" in s.guides]
        self._folds = {n: d for n, d in inputs_behind(folds).items() if n not in self.inputs}
        self._function = lru_cache(maxsize=64)(lambda changes: compiler.function(self, changes))
        self._reader = lru_cache(maxsize=None)(reader)
        self._usual = self._function(())
        self.run: Function = self._with_folds if self._folds else self._usual
        """Raises `MisfitError` where a record needs `run_widened`."""

    def run_widened(self, record: Mapping[str, object], out: dict[str, object]) -> None:
        fields = self.inputs | dict(self._present_folds(record))
        changes = {name: self._holding(name, dtype, record) for name, dtype in fields.items()}
        if len(fields) > _FEW_INPUTS:
            changes |= {
                name: dtypes.FLOAT64
                for name, dtype in self.inputs.items()
                if dtype.is_integer() and not _is_long(record.get(name))
            }
        changed = tuple((n, d) for n, d in changes.items() if d is not self.inputs.get(n))
        self._function(changed)(record, out)

    def _with_folds(self, record: Mapping[str, object], out: dict[str, object]) -> None:
        folds = self._present_folds(record)
        (self._function(folds) if folds else self._usual)(record, out)

    def _present_folds(self, record: Mapping[str, object]) -> Changes:
        return tuple([fold for fold in self._folds.items() if fold[0] in record])

    def _holding(self, name: str, dtype: pl.DataType, record: Mapping[str, object]) -> pl.DataType:
        """Return the dtype, or else a wider one that holds the record's value."""
        while True:
            try:
                self._reader(name, dtype)(record.get(name))
            except MisfitError as misfit:
                dtype = misfit.wider
            else:
                return dtype


def _is_long(value: object) -> bool:
    """Tell whether a value may be an integer whose digits Float64 would lose."""
    return isinstance(value, int | np.integer) and abs(int(value)) > 2**53


class _Plan(NamedTuple):
    units: list[_Unit]
    blank: dict[str, object]
    """Has the outputs in their order."""


class RecordTransformer:
    """Runs a fit on records. Calls share only what never changes, so threads need no lock."""

    def __init__(self, fitted: Fitted) -> None:
        self._wanted = fitted._wanted
        by_origin: dict[Step | str, frozenset[str]] = {}
        alike: dict[frozenset[str], dict[str, Column]] = {}
        for name, column in fitted._outputs.items():
            if (origin := column.step or name) not in by_origin:
                by_origin[origin] = frozenset(inputs_behind([column]))
            alike.setdefault(by_origin[origin], {})[name] = column
        compiler = _Compiler(fitted._inputs, fitted._unseen)
        units = [_Unit(outputs, compiler) for outputs in alike.values()]
        self._whole = _Plan(units, dict.fromkeys(fitted._outputs))
        self._without = lru_cache(maxsize=64)(self._plan_without)

    def __call__(
        self, record: Mapping[str, object], skip: str | Iterable[str]
    ) -> dict[str, object]:
        if type(record) is not dict and not isinstance(record, Mapping):
            raise TypeError(
                f"expected a mapping of fields to values, got {type(record).__name__}; "
                "use transform for a frame"
            )
        units, blank = self._whole
        if isinstance(skip, str) or skip:
            units, blank = self._without(frozenset([skip] if isinstance(skip, str) else skip))
        out = blank.copy()
        for unit in units:
            try:
                unit.run(record, out)
                continue
            except MisfitError:
                # Outside this handler, an error in the values has no misfit in its traceback.
                pass
            unit.run_widened(record, out)
        return out

    def _plan_without(self, skipped: frozenset[str]) -> _Plan:
        blank: dict[str, object] = dict.fromkeys(self._wanted(skipped))
        return _Plan([unit for unit in self._whole.units if skipped.isdisjoint(unit.inputs)], blank)
