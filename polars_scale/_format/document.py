"""A fit as JSON of names and numbers, and back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

import polars_scale._from_sklearn.steps  # noqa: F401  # This registers the steps of conversions.
from polars_scale._core.files import whole_file
from polars_scale._format import formulas, migrations, values
from polars_scale._format.layout import (
    FORMAT,
    VERSION,
    Document,
    Remainder,
    SavedColumn,
    SavedStep,
    Statistics,
    Unseen,
)
from polars_scale._format.values import SavedDtype, expect, reading
from polars_scale._formula.records import Record
from polars_scale._plan.graph import (
    Column,
    Groups,
    Learned,
    Pool,
    Step,
    inputs_behind,
    statistic_of,
    steps_behind,
)
from polars_scale._plan.parameters import frozen
from polars_scale._transforms.base import TRANSFORMS, AnyTransform, check_names
from polars_scale._transforms.rowwise import RowWise


class Contents(NamedTuple):
    """All that a `Fitted` is made of."""

    outputs: Mapping[str, Column]
    unseen: Unseen
    remainder: Remainder
    columns: list[str] | None


def write(path: Path, contents: Contents) -> None:
    text = json.dumps(encode(contents), indent=1, ensure_ascii=False, allow_nan=False)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {path.parent}")
    with whole_file(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read(path: Path) -> Contents:
    content = path.read_bytes()
    try:
        return decode(json.loads(content, object_pairs_hook=_without_repeats))
    except UnicodeDecodeError as error:
        problem = f"it is truncated, or was not saved as UTF-8 ({error})"
        raise ValueError(f"cannot load {path}: {problem}") from error
    except (json.JSONDecodeError, RecursionError) as error:
        problem = f"it is truncated, or not valid JSON ({error})"
        raise ValueError(f"cannot load {path}: {problem}") from error
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise ValueError(f"an entry is repeated among {[key for key, _ in pairs][:20]}")
    return entries


def encode(contents: Contents) -> object:
    outputs = list(contents.outputs.values())
    steps = {step: i for i, step in enumerate(steps_behind(outputs, to_learn=True))}
    groups = {g: i for i, g in enumerate(dict.fromkeys(s.groups for s in steps if s.groups))}
    pools = {p: i for i, p in enumerate(dict.fromkeys(s.pool for s in steps if s.pool))}
    inputs = inputs_behind(outputs, to_learn=True)

    def column(of: Column, labels: pl.Series | None = None) -> SavedColumn:
        saved = SavedColumn(
            of.name, values=None if labels is None else values.encode_labels(labels)
        )
        if isinstance(of.origin, str):
            saved.input, own = of.origin, inputs[of.origin]
        else:
            step, saved.output = of.origin
            saved.step, own = steps[step], step.outputs[saved.output].dtype
        saved.dtype = None if own == of.dtype else values.encode_dtype(of.dtype)
        return saved

    def statistics(of: Step) -> Statistics:
        kinds = {field.name: field.type for field in fields(of.stats)}
        encoded = {name: values.encode_statistic(entry) for name, entry in of.stats.items()}
        return {
            n: e if of.groups and values.is_by_group(kinds[n]) else e[0] for n, e in encoded.items()
        }

    def step(of: Step) -> SavedStep:
        return SavedStep(
            transform=of.transform.name,
            options=_encode_options(of.transform),
            columns=list(map(column, of.inputs)),
            groups=groups[of.groups] if of.groups else None,
            statistics=statistics(of),
            ungrouped=statistics(of.ungrouped) if of.ungrouped else None,
            guides={role: column(guide) for role, guide in of.guides.items()},
            pool=pools[of.pool] if of.pool else None,
            rows=of.learned.rows if of.learned else None,
            verbatim=of.learned is not None and of.learned.is_verbatim,
        )

    document = Document(
        format=FORMAT,
        version=VERSION,
        unseen=contents.unseen,
        inputs={name: values.encode_dtype(dtype) for name, dtype in inputs.items()},
        outputs=list(map(column, outputs)),
        steps=list(map(step, steps)),
        groups=[[column(*pair) for pair in zip(g.keys, g.table, strict=True)] for g in groups],
        pools=[list(map(column, pool.columns)) for pool in pools],
        remainder=contents.remainder,
        columns=contents.columns,
    )
    return msgspec.to_builtins(document)


def _encode_options(transform: AnyTransform) -> dict[str, object]:
    if isinstance(transform, RowWise):
        return formulas.encode_options(transform)
    return {name: values.encode_value(value) for name, value in transform.options.items()}


def _decode_transform(saved: SavedStep) -> AnyTransform:
    expect(saved.transform in TRANSFORMS, f"unknown transform {saved.transform!r}")
    if issubclass(kind := TRANSFORMS[saved.transform], RowWise):
        return formulas.decode_transform(kind, saved.options)
    options = {name: values.decode_value(value) for name, value in saved.options.items()}
    return kind(**options)


def decode(data: object) -> Contents:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ValueError("it is not a polars_scale fit")
    version = data.get("version")
    if not isinstance(version, int | float) or version is True or version < 1 or version % 1:
        raise ValueError(f"the format version {version!r} is not valid")
    expect(
        version <= VERSION,
        f"its format version {version} is newer than this release reads ({VERSION}); "
        "upgrade polars_scale",
    )
    document = msgspec.convert({**data, "version": VERSION}, Document)
    if version == 1:
        migrations.from_version_1(document)
    decoder = _Decoder(document)
    for number, step in enumerate(document.steps):
        with reading(f"step {number}"):
            decoder.add_step(step)
    with reading("`outputs`"):
        outputs = list(map(decoder.column, document.outputs))
        check_names(column.name for column in outputs)
    is_used = len(steps_behind(outputs, to_learn=True)) == len(document.steps)
    expect(is_used, "a step leads to no output")
    by_name = {column.name: column for column in outputs}
    return Contents(by_name, document.unseen, document.remainder, document.columns)


class _Decoder:
    """Rebuilds the steps in order, each from those before it."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._inputs: dict[str, pl.DataType] = {}
        for name, saved in document.inputs.items():
            with reading(f"the dtype of input {name!r}"):
                self._inputs[name] = values.decode_dtype(msgspec.convert(saved, SavedDtype))
        self._steps: list[Step] = []
        self._groups: dict[int, Groups] = {}
        self._pools: dict[int, Pool] = {}
        self._transforms: dict[str, AnyTransform] = {}

    def column(self, saved: SavedColumn) -> Column:
        if saved.input is not None:
            expect(saved.input in self._inputs, f"there is no input {saved.input!r} to refer to")
            column = Column(saved.name, self._inputs[saved.input], saved.input)
        else:
            outputs = _item(self._steps, saved.step, "step").outputs
            column = _item(outputs, saved.output, "output").renamed(saved.name)
        if saved.dtype is None:
            return column
        return column._replace(dtype=values.decode_dtype(saved.dtype))

    def add_step(self, saved: SavedStep) -> None:
        # Alike steps share one object, by which the NumPy engine runs them together.
        if (text := repr((saved.transform, saved.options))) not in self._transforms:
            self._transforms[text] = _decode_transform(saved)
        transform, inputs = self._transforms[text], tuple(map(self.column, saved.columns))
        takes_these = isinstance(transform, RowWise) or (inputs and transform.reads_across)
        expect(len(inputs) == 1 or takes_these, f"it reads {len(inputs)} columns")
        for column in inputs:
            transform.check(column.field)
        guides = {role: self.column(guide) for role, guide in saved.guides.items()}
        step = Step(transform, inputs, statistic_of(transform, inputs, guides))
        step.guides = guides
        transform.check_guides({role: guide.field for role, guide in step.guides.items()})
        step.groups = None if saved.groups is None else self._groups_at(saved.groups)
        step.pool = None if saved.pool is None else self._pool_at(saved.pool)
        if step.pool is not None:
            pooled = {column.dtype for column in (*inputs, *step.pool.columns)}
            expect(len(pooled) == 1, "the columns of its pool differ in dtype")
        wants_global = step.groups is not None and self._document.unseen == "global"
        expect(wants_global == (saved.ungrouped is not None), "`global` does not match `unseen`")
        if step.statistic is None:
            expect(not saved.statistics, f"its statistics are {list(saved.statistics)}, not []")
            expect(
                not (step.groups or step.pool or step.guides),
                "it learns nothing from its groups or guides",
            )
        else:
            expect(step.statistic.by_group or not step.groups, "it does not learn by group")
            expect(saved.rows is None or 0 <= saved.rows < 2**63, "`rows` is not a count")
            stats = _statistics(step, saved.statistics)
            step.learned = Learned(stats, rows=saved.rows, is_verbatim=saved.verbatim)
        if saved.ungrouped is not None:
            step.ungrouped = Step(transform, inputs, step.statistic)
            stats = _statistics(step.ungrouped, saved.ungrouped)
            step.ungrouped.learned = Learned(stats, is_verbatim=saved.verbatim)
        step.name_outputs()
        frozen([step])
        self._steps.append(step)

    def _groups_at(self, number: int) -> Groups:
        if number not in self._groups:
            entries = _item(self._document.groups, number, "list of groups")
            keys = tuple(map(self.column, entries))
            table = pl.DataFrame(
                values.decode_labels(entry.values, key.dtype).alias(str(i))
                for i, (entry, key) in enumerate(zip(entries, keys, strict=True))
            )
            expect(keys, "its groups have no key")
            expect(table.is_unique().all(), "a group is listed twice")
            self._groups[number] = Groups(keys, table)
        return self._groups[number]

    def _pool_at(self, number: int) -> Pool:
        if number not in self._pools:
            entries = _item(self._document.pools, number, "pool")
            expect(entries, "its pool is empty")
            self._pools[number] = Pool(tuple(map(self.column, entries)))
        return self._pools[number]


def _item[T](items: Sequence[T], index: int | None, what: str) -> T:
    if index is None or not 0 <= index < len(items):
        raise ValueError(f"there is no {what} {index!r} to refer to")
    return items[index]


def _statistics(step: Step, data: Statistics) -> Record:
    assert step.statistic is not None
    kinds = {field.name: field.type for field in fields(step.statistic.record)}
    expect(data.keys() == kinds.keys(), f"its statistics are {list(data)}, not {list(kinds)}")
    entries = {}
    for name, kind in kinds.items():
        items = [data[name]]
        if step.groups and values.is_by_group(kind):
            found = data[name]
            if not isinstance(found, list) or len(found) != step.groups.table.height:
                raise ValueError(f"{name!r} does not match the groups")
            items = found
        with reading(repr(name)):
            entries[name] = values.decode_statistic(items, kind, step.inputs[0].dtype)
    stats: Record = step.statistic.record(**entries)
    step.statistic.validate(stats)
    return stats
