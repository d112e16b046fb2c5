"""The saved format: JSON of names and numbers, described in docs/format.md."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core import arguments
from polars_scale._core.column import Field
from polars_scale._core.ladder import Ragged, enumerate_ragged
from polars_scale._fit import json_values as values
from polars_scale._fit.files import whole_file
from polars_scale._fit.graph import Column, Groups, Step, inputs_behind, steps_behind
from polars_scale._fit.json_values import expect
from polars_scale._stats.base import Stats
from polars_scale._transforms.base import TRANSFORMS, check_names

FORMAT, VERSION = "polars_scale", 1
UNSEEN = ("raise", "null", "global")

_ASCENDING = (("min", "max"), ("lower", "upper"))


def write(path: Path, outputs: Mapping[str, Column], unseen: str) -> None:
    text = json.dumps(encode(outputs, unseen), indent=1, ensure_ascii=False, allow_nan=False)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {path.parent}")
    with whole_file(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read(path: Path) -> tuple[dict[str, Column], str]:
    content = path.read_bytes()
    try:
        return decode(json.loads(content, object_pairs_hook=_without_repeats))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(
            f"cannot load {path}: it is truncated, or not valid JSON ({error})"
        ) from error
    except KeyError as error:
        raise ValueError(f"cannot load {path}: the entry {error} is missing") from error
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        pl.exceptions.PolarsError,
    ) as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise ValueError(f"an entry is repeated among {[key for key, _ in pairs]}")
    return entries


def encode(outputs: Mapping[str, Column], unseen: str) -> dict[str, Any]:
    steps = {step: i for i, step in enumerate(steps_behind(outputs.values()))}
    groups = {g: i for i, g in enumerate(dict.fromkeys(s.groups for s in steps if s.groups))}

    def column(of: Column) -> dict[str, Any]:
        if isinstance(of.origin, str):
            return {"name": of.field.name, "input": of.origin}
        return {"name": of.field.name, "step": steps[of.origin[0]], "output": of.origin[1]}

    def statistics(stats: Stats, *, by_group: bool) -> dict[str, Any]:
        encoded = {name: values.encode_statistic(found) for name, found in stats.items()}
        return encoded if by_group else {name: only for name, (only,) in encoded.items()}

    def step(of: Step) -> dict[str, Any]:
        return {
            "transform": of.transform.name,
            "options": {k: values.encode_value(v) for k, v in of.transform.options.items()},
            "columns": [column(read) for read in of.inputs],
            "groups": groups[of.groups] if of.groups else None,
            "statistics": statistics(of.stats, by_group=of.groups is not None),
            "global": statistics(of.pooled, by_group=False) if of.pooled else None,
        }

    inputs = inputs_behind(outputs.values())
    return {
        "format": FORMAT,
        "version": VERSION,
        "unseen": unseen,
        "inputs": {name: values.encode_dtype(dtype) for name, dtype in inputs.items()},
        "outputs": [column(output) for output in outputs.values()],
        "steps": [step(each) for each in steps],
        "groups": [
            [
                {**column(k), "values": values.encode_labels(v)}
                for k, v in zip(g.keys, g.table, strict=True)
            ]
            for g in groups
        ],
    }


def decode(document: Any) -> tuple[dict[str, Column], str]:
    expect(
        isinstance(document, dict) and document.get("format") == FORMAT,
        "it is not a polars_scale fit",
    )
    version = document["version"]
    expect(type(version) is int and version >= 1, f"the format version {version!r} is not valid")
    expect(
        version <= VERSION,
        f"its format version {version} is newer than this release reads ({VERSION}); "
        "upgrade polars_scale",
    )
    unseen = arguments.choice("unseen", document["unseen"], UNSEEN)
    reader = _Decoder(document, unseen)
    for number, step in enumerate(document["steps"]):
        try:
            reader.add_step(step)
        except (ValueError, TypeError) as error:
            raise ValueError(f"step {number} is inconsistent: {error}") from error
    outputs = [reader.column(output) for output in document["outputs"]]
    check_names(column.field.name for column in outputs)
    expect(all(column.step for column in outputs), "an output is not made by a step")
    expect(len(steps_behind(outputs)) == len(document["steps"]), "a step leads to no output")
    return {column.field.name: column for column in outputs}, unseen


class _Decoder:
    def __init__(self, document: dict[str, Any], unseen: str) -> None:
        self._document, self._unseen = document, unseen
        self._inputs = {name: values.decode_dtype(d) for name, d in document["inputs"].items()}
        self._steps: list[Step] = []
        self._groups: dict[int, Groups] = {}

    def column(self, data: dict[str, Any]) -> Column:
        expect(isinstance(data["name"], str), "a column's name is not a string")
        if "input" in data:
            return Column(Field(data["name"], self._inputs[data["input"]]), data["input"])
        outputs = _item(self._steps, data["step"], "step").outputs
        found: Column = _item(outputs, data["output"], "output")
        return found.renamed(data["name"])

    def add_step(self, data: dict[str, Any]) -> None:
        expect(data["transform"] in TRANSFORMS, f"unknown transform {data['transform']!r}")
        options = {name: values.decode_value(value) for name, value in data["options"].items()}
        transform = TRANSFORMS[data["transform"]](**options)
        inputs = tuple(map(self.column, data["columns"]))
        expect(
            len(inputs) == 1 or (inputs and transform.reads_across),
            f"it reads {len(inputs)} columns",
        )
        for column in inputs:
            transform.check(column.field)
        groups = None if data["groups"] is None else self._groups_at(data["groups"])
        blank = Step(transform, inputs, {})
        stats = _statistics(blank, data["statistics"], groups)
        wants_global = groups is not None and self._unseen == "global"
        expect(wants_global == (data["global"] is not None), "`global` does not match `unseen`")
        step = Step(
            transform,
            inputs,
            stats,
            groups,
            _statistics(blank, data["global"]) if wants_global else None,
        )
        _ = step.parameters
        self._steps.append(step)

    def _groups_at(self, number: int) -> Groups:
        if number not in self._groups:
            entries = _item(self._document["groups"], number, "list of groups")
            keys = tuple(map(self.column, entries))
            table = pl.DataFrame(
                values.decode_labels(entry["values"], key.field.dtype).alias(str(i))
                for i, (entry, key) in enumerate(zip(entries, keys, strict=True))
            )
            expect(table.is_unique().all(), "a group is listed twice")
            self._groups[number] = Groups(keys, table)
        return self._groups[number]


def _item(items: list[Any], index: Any, what: str) -> Any:
    expect(
        type(index) is int and 0 <= index < len(items), f"there is no {what} {index!r} to refer to"
    )
    return items[index]


@np.errstate(over="ignore")
def _statistics(step: Step, data: dict[str, Any], groups: Groups | None = None) -> Stats:
    statistic = step.statistic
    layout = statistic.layout if statistic else {}
    expect(data.keys() == layout.keys(), f"its statistics are {list(data)}, not {list(layout)}")
    stats: Stats = {}
    for name, kind in layout.items():
        entries = data[name] if groups else [data[name]]
        expect(
            len(entries) == (groups.table.height if groups else 1),
            f"{name!r} does not match the groups",
        )
        stats[name] = found = values.decode_statistic(entries, kind, step.field)
        if statistic and isinstance(found, Ragged):
            expect(
                np.array_equal(found.sizes, statistic.sizes(stats)),
                f"{name!r} has the wrong length",
            )
            later = np.flatnonzero(enumerate_ragged(found.sizes)[1])
            expect(
                np.all(found.points[later] - found.points[later - 1] >= 0),
                f"{name!r} is out of order",
            )
    for low, high in _ASCENDING:
        if low in stats:
            expect(np.all(stats[high] - stats[low] >= 0), f"{low!r} is above {high!r}")
    expect(np.all(stats.get("deviation", 0) >= 0), "'deviation' is negative")
    return stats
