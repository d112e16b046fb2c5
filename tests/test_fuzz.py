"""A damaged file gives a working fit or a ValueError that names the entry, and nothing else."""

import copy
import json
import random
import re
from pathlib import Path

import polars as pl
import pytest
from saved_fits import WIDE

import polars_scale as ps
from polars_scale._rowwise.values import RULES
from polars_scale._transforms.base import TRANSFORMS

FILES = sorted((Path(__file__).parent / "saved").glob("*/*.json"))
MUTATIONS = 25
STRAYS = [
    *(None, True, False, 0, 1, -1, 2, 0.5, -0.0, 1e308, -1e308, 5e-324, 2**63, 10**30, 10**400),
    *("", "x", "g", "Float64", "String", "Date", "Null", "zscore", "bin", "onehot", "^x$", "\0"),
    *([], [[]], [None], [1, 2], ["a", "a"], {}, {"base": 1}, {"base": 1, "rest": 1e308}),
    *({"float": "nan"}, {"float": "inf"}, {"integer": "1" * 40}, {"decimal": "1e999"}),
    *({"date": "never"}, {"microseconds": "9" * 30}, {"type": "Enum", "categories": []}),
]
# A stray of another type is refused at once. These get past the layout, to the deeper checks.
NUMBERS = [0, 1, 2, 3, -1, 0.5, 1e-300, 1e300, -1e308, 10**6, 2**31, 2**53, 2**63, 2**64, -(2**63)]
DTYPES = ["Float64", "Float32", "Int8", "Int64", "UInt64", "Boolean", "String", "Date", "Null"]
WORDS = [DTYPES, sorted(TRANSFORMS), sorted(RULES), WIDE.columns]
ENTRY = re.compile(r"step|input|output|version|`\$|field `|not a polars_scale fit")


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def alike(value, chance):
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return chance.choice(next((words for words in WORDS if value in words), STRAYS))
    return chance.choice(NUMBERS)


def mutated(document, chance):
    document = copy.deepcopy(document)
    everywhere = list(places(document))
    owner, key = chance.choice(everywhere)
    other, other_key = chance.choice(everywhere)
    kind = chance.randrange(10)
    if kind == 0:
        del owner[key]
    elif kind == 1 and isinstance(owner, list):
        owner.insert(key, copy.deepcopy(owner[key]))
    elif kind == 2:
        owner[key] = copy.deepcopy(other[other_key])
    elif kind < 5:
        owner[key] = copy.deepcopy(chance.choice(STRAYS))
    else:
        owner[key] = alike(owner[key], chance)
    return document


def loaded(path):
    try:
        return ps.load(path)
    except ValueError as error:
        return str(error).partition(".json: ")[2]


@pytest.mark.parametrize("source", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_mutated_file(source, tmp_path):
    original, path = json.loads(source.read_bytes()), tmp_path / "fit.json"
    chance = random.Random(f"{source.parent.name}{source.name}")
    for _ in range(MUTATIONS):
        path.write_text(json.dumps(mutated(original, chance)))
        fitted = loaded(path)
        if isinstance(fitted, str):
            assert ENTRY.search(fitted), fitted
            continue
        assert fitted.stats.width == 9
        assert repr(fitted).startswith("Fitted")
        fitted.save(path)
        assert ps.load(path).outputs == fitted.outputs
        # The mutation may have given an input another dtype, so these rows have the fit's own.
        rows = pl.DataFrame(
            WIDE[name].alias(name)
            if WIDE.schema.get(name) == dtype
            else pl.Series(name, [None] * 8, dtype)
            for name, dtype in fitted._inputs.items()
        )
        assert fitted.check(rows).height == len(fitted.outputs)
        try:
            assert set(fitted.outputs) <= set(fitted.transform(rows).columns)
        except ps.DataError:
            continue
