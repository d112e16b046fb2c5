"""The entries of a saved file, as docs/format.md describes them."""

from typing import Literal

import msgspec

from polars_scale._format.values import SavedDtype
from polars_scale._statistics.base import Role

FORMAT, VERSION = "polars_scale", 2

# `get_args` reads these two, and would find nothing behind a type statement.
Unseen = Literal["raise", "null", "global"]
Remainder = Literal["keep", "drop"]
type Statistics = dict[str, object]


class _Entry(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class SavedColumn(_Entry):
    name: str
    input: str | None = None
    step: int | None = None
    output: int | None = None
    dtype: SavedDtype | None = None
    """Only where a step takes the column as another dtype than it has."""
    values: list[object] | None = None
    """Only in a group key."""


class SavedStep(_Entry):
    transform: str
    options: dict[str, object]
    columns: list[SavedColumn]
    groups: int | None
    statistics: Statistics
    ungrouped: Statistics | None = msgspec.field(name="global")
    guides: dict[Role, SavedColumn] = {}
    pool: int | None = None
    rows: int | None = None
    verbatim: bool = False


class Document(_Entry):
    format: str
    version: int
    unseen: Unseen
    inputs: dict[str, object]
    outputs: list[SavedColumn]
    steps: list[SavedStep]
    groups: list[list[SavedColumn]]
    pools: list[list[SavedColumn]] = []
    remainder: Remainder = "keep"
    columns: list[str] | None = None
