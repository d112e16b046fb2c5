"""An expression as the user wrote it, without Polars' plan and without its columns' dtypes.

It is a list of terms, each after those that it uses, and the last is the result. Dtypes are
settled only when it becomes nodes, so that new data in a wider dtype loses nothing.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from polars_scale._core import dtypes

MAX_DEPTH = 200
MAX_SIZE = 100_000
"""The operations of one expression, counting a shared one at each of its uses."""
TOO_DEEP = (
    f"an expression may be nested {MAX_DEPTH} deep and hold {MAX_SIZE:,} operations; "
    "split it with Fitted.then, or add many columns with pl.sum_horizontal"
)

type Setting = bool | int | str | pl.DataType | None
type Form = Literal["untyped", "scalar", "list"]


@dataclass(frozen=True)
class Read:
    """One of the input columns, or a field within it."""

    position: int
    fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class Constant:
    """A literal. An untyped one is a Python number, which adapts to the column that it meets."""

    values: pl.Series = field(compare=False, repr=False)
    form: Form
    _identity: tuple[pl.DataType, str] = field(init=False)

    def __post_init__(self) -> None:
        # As text, NaN equals itself and -0.0 differs from 0.0.
        plain = dtypes.as_ticks(self.values)
        object.__setattr__(self, "_identity", (self.values.dtype, repr(plain.to_list())))


@dataclass(frozen=True)
class Use:
    """A method of Polars, such as "dt.month", on the terms at earlier positions."""

    method: str
    operands: tuple[int, ...]
    options: tuple[tuple[str, Setting], ...] = ()


type Term = Read | Constant | Use
type Terms = tuple[Term, ...]

FUNCTIONS = {"coalesce", *(f"{kind}_horizontal" for kind in ("sum", "min", "max", "any", "all"))}
"""The methods that take any number of columns, and that `pl` has in place of `pl.Expr`."""

_SIGNS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
    **{"and_": "&", "or_": "|", "xor": "^"},
}
_DEFAULTS = {
    **{"strict": True, "closed": "both", "mode": "half_to_even", "ignore_nulls": True},
    **{"nulls_equal": False, "fractional": False, "return_dtype": None},
}
_UNNAMED = {"dtype", "decimals", "time_zone"}
_LONGEST_TEXT = 300


def check_size(terms: Terms) -> None:
    depths: list[int] = []
    sizes: list[int] = []
    for term in terms:
        operands = term.operands if isinstance(term, Use) else ()
        depths.append(1 + max((depths[i] for i in operands), default=0))
        sizes.append(1 + sum(sizes[i] for i in operands))
        if depths[-1] > MAX_DEPTH or sizes[-1] > MAX_SIZE:
            raise ValueError(TOO_DEEP)


def written(terms: Terms, inputs: Sequence[str]) -> str:
    """Print the terms as Python, given the code of each input."""
    texts: list[str] = []
    for term in terms:
        if isinstance(term, Read):
            steps = (f".struct.field({_shown(name)})" for name in term.fields)
            text = inputs[term.position] + "".join(steps)
        elif isinstance(term, Constant):
            items = [_shown(item) for item in term.values.head(6)]
            items[5:] = ["…"] * len(items[5:])
            text = f"[{', '.join(items)}]" if term.form == "list" else items[0]
        else:
            text = _written_use(term, [texts[i] for i in term.operands], terms)
        texts.append(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…")
    return f"lit({texts[-1]})" if isinstance(terms[-1], Constant) else texts[-1]


def _written_use(use: Use, operands: list[str], terms: Terms) -> str:
    if use.method in _SIGNS:
        return f"({f' {_SIGNS[use.method]} '.join(operands)})"
    if use.method == "when":
        return "when({}).then({}).otherwise({})".format(*operands)
    if use.method == "replace_strict":
        operands[3:] = [f"default={default}" for default in operands[3:]]
    options = [
        _shown(value) if name in _UNNAMED else f"{name}={_shown(value)}"
        for name, value in use.options
        if name not in _DEFAULTS or _DEFAULTS[name] != value
    ]
    if use.method in FUNCTIONS:
        return f"{use.method}({', '.join(operands + options)})"
    first, *rest = operands
    first = f"lit({first})" if isinstance(terms[use.operands[0]], Constant) else first
    if use.method == "log" and rest == ["2.718281828459045"]:
        rest = []
    return f"{first}.{use.method}({', '.join(rest + options)})"


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)
