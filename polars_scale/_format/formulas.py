"""The terms of a row-wise expression as JSON, and back. Reading checks as it goes."""

import inspect
from collections.abc import Mapping

import msgspec
import polars as pl

from polars_scale._format import values
from polars_scale._format.values import SavedDtype, expect
from polars_scale._rowwise.terms import Constant, Form, Read, Setting, Term, Use
from polars_scale._rowwise.values import RULES
from polars_scale._transforms.rowwise import RowWise

_DTYPE_OPTIONS = ("dtype", "return_dtype")
_OPTION_TYPES: dict[str, type] = {
    **dict.fromkeys(("strict", "ignore_nulls", "nulls_equal", "fractional"), bool),
    **dict.fromkeys(("closed", "mode", "time_zone"), str),
    "decimals": int,
}


class _Term(msgspec.Struct, tag_field="term", forbid_unknown_fields=True, omit_defaults=True):
    """One entry of `terms`."""


class _Read(_Term, tag="column"):
    position: int
    fields: tuple[str, ...] = ()


class _Constant(_Term, tag="constant"):
    form: Form
    dtype: SavedDtype
    values: list[object]


class _Use(_Term, tag="method"):
    name: str
    operands: tuple[int, ...]
    options: dict[str, object] = {}


class _Options(msgspec.Struct, forbid_unknown_fields=True):
    terms: list[object]
    dtypes: list[SavedDtype]


def encode_options(transform: RowWise) -> dict[str, object]:
    return {
        "terms": list(map(_encoded, transform.terms)),
        "dtypes": list(map(values.encode_dtype, transform.dtypes)),
    }


def decode_transform(kind: type[RowWise], options: Mapping[str, object]) -> RowWise:
    saved = msgspec.convert(options, _Options)
    expect(saved.terms, "it has no terms")
    terms = []
    for index, entry in enumerate(saved.terms):
        try:
            term = msgspec.convert(entry, _Read | _Constant | _Use)
            terms.append(_decoded(term, index, len(saved.dtypes)))
        except (ValueError, TypeError, ArithmeticError, pl.exceptions.PolarsError) as error:
            raise ValueError(f"term {index}: {error}") from error
    return kind(tuple(terms), tuple(map(values.decode_dtype, saved.dtypes)))


def _encoded(term: Term) -> _Term:
    if isinstance(term, Read):
        return _Read(term.position, term.fields)
    if isinstance(term, Constant):
        dtype = values.encode_dtype(term.values.dtype)
        return _Constant(term.form, dtype, values.encode_labels(term.values))
    options: dict[str, object] = {
        name: values.encode_dtype(value) if isinstance(value, pl.DataType) else value
        for name, value in term.options
    }
    return _Use(term.method, term.operands, options)


def _decoded(saved: _Read | _Constant | _Use, index: int, inputs: int) -> Term:
    if isinstance(saved, _Read):
        expect(0 <= saved.position < inputs, f"there is no column {saved.position} to refer to")
        return Read(saved.position, saved.fields)
    if isinstance(saved, _Constant):
        expect(saved.form == "list" or len(saved.values) == 1, "it must have one value")
        dtype = values.decode_dtype(saved.dtype)
        return Constant(values.decode_labels(saved.values, dtype).cast(dtype), saved.form)
    # Only a listed method is ever called, and only with its own options.
    expect(saved.name in RULES, f"unknown method {saved.name!r}")
    expect(all(0 <= i < index for i in saved.operands), "an operand is not an earlier term")
    expect(saved.options.keys() <= {*_OPTION_TYPES, *_DTYPE_OPTIONS}, "an option is unknown")
    inspect.signature(RULES[saved.name]).bind(None, *saved.operands, **saved.options)
    options = tuple((name, _setting(name, value)) for name, value in saved.options.items())
    return Use(saved.name, saved.operands, options)


def _setting(name: str, value: object) -> Setting:
    if name == "return_dtype" and value is None:
        return None
    if name in _DTYPE_OPTIONS:
        return values.decode_dtype(msgspec.convert(value, SavedDtype))
    setting: Setting = msgspec.convert(value, _OPTION_TYPES[name])
    return setting
