"""The pass that counts rows and sums a target, in one cell for each group, category and part."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.errors import DataError, Problem
from polars_scale._core.limits import MAX_RANGE
from polars_scale._engines.polars.collect import collect
from polars_scale._engines.polars.scopes import is_finite
from polars_scale._statistics.base import Aggregator, Rows
from polars_scale._statistics.weights import checked_weights

FOLDS = 5

type Kind = Literal["categories", "values", "events", "folds"]
"""What is counted. "values" leaves out infinities too. The parts of a category are the two
classes of a target for "events", which also counts missing categories, or the "folds"."""

KEYS = ("group", "label", "part")
TARGET = pl.Schema({"name": pl.String(), "least": pl.Float64(), "greatest": pl.Float64()})


def cell_schema(kind: Kind, dtype: pl.DataType, *, is_weighted: bool) -> pl.Schema:
    """Name the keys and sums of a cell. `square` sums the squared weights, `total` the target."""
    # Kept as a Categorical, labels would be tied to the user's own categories.
    keys = {"group": dtypes.UINT32, "label": dtypes.STRING if dtypes.is_text(dtype) else dtype}
    parts = {"part": dtypes.UINT8} if kind in ("events", "folds") else {}
    sums = ["weight", "square"] * is_weighted + ["total"] * (kind == "folds")
    return pl.Schema(keys | parts | {"rows": dtypes.INT64} | dict.fromkeys(sums, dtypes.FLOAT64))


def bad_target(kind: Kind, name: str) -> Problem:
    if kind == "events":
        remedy = f"name the event, as in woe(pl.col({name!r}) == 2), or use target_encode"
        return Problem(
            name, "is the target of woe, but has values other than 0 and 1", remedy, ("",)
        )
    finding = f"is a target with values beyond {MAX_RANGE:g}"
    return Problem(name, finding, "divide it by a constant first", ("",))


def missing_fold(name: str) -> Problem:
    finding = "is the fold, but is missing on rows with a target, which they would then see"
    return Problem(name, finding, "give every training row a fold, such as its row number")


class Piece(NamedTuple):
    """The cells of some rows."""

    cells: pl.DataFrame
    unit: float
    """The weight that counts as 1, so that squares neither overflow nor vanish."""
    target: pl.DataFrame
    """The name and extent of the target, if a row has one."""


def rescaled(cells: pl.DataFrame, factor: float | pl.Series) -> pl.DataFrame:
    """Multiply the weights of weighted cells."""
    powers = {"weight": 1, "total": 1, "square": 2} if "weight" in cells.columns else {}
    return cells.with_columns(
        pl.col(name) * factor**power for name, power in powers.items() if name in cells.columns
    )


def added(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Add up the cells that have the same keys."""
    cells = pl.concat(tables)
    keys = [key for key in KEYS if key in cells.columns]
    return collect(cells.lazy().group_by(keys).agg(pl.all().sum()), cells.height)


def joined_targets(targets: list[pl.DataFrame]) -> pl.DataFrame:
    return (
        pl.concat(targets)
        .select(pl.col("name").first(), pl.col("least").min(), pl.col("greatest").max())
        .drop_nulls()
    )


def joined(pile: list[Piece]) -> Piece:
    if len(pile) == 1:
        return pile[0]
    unit = max(piece.unit for piece in pile)
    cells = added([rescaled(piece.cells, piece.unit / (unit or 1.0)) for piece in pile])
    return Piece(cells, unit, joined_targets([piece.target for piece in pile]))


@dataclass(frozen=True)
class CategoryCells(Aggregator[list[Piece]]):
    """The cells of all rows, in pieces that may overlap."""

    kind: Kind

    def wants_raw(self, column: int) -> bool:
        return True

    def summarise(self, rows: Rows) -> list[Piece]:
        counted = self._counted(rows)
        weight, unit = pl.col("weight"), 1.0
        sums = {"rows": pl.len()}
        if is_weighted := "weights" in rows.guides:
            unit = counted.select(weight.max()).item() or 0.0
            # NumPy divides exactly, so equal weights all become 1.
            counted = counted.with_columns(weight=counted["weight"].to_numpy() / (unit or 1.0))
            sums |= {"weight": weight.sum(), "square": (weight * weight).sum()}
        if self.kind == "folds":
            sums["total"] = (pl.col("target") * weight if is_weighted else pl.col("target")).sum()
        target = self._checked_target(counted, rows) if "target" in rows.guides else None
        query = counted.lazy()
        if target is not None:
            part = pl.col("target") if self.kind == "events" else pl.col("fold") % FOLDS
            query = query.with_columns(part=part.cast(pl.UInt8))
        keys = [key for key in KEYS if key in query.collect_schema()]
        cells = collect(query.group_by(keys).agg(**sums), counted.height)
        if rows.group is None:
            cells = cells.with_columns(group=pl.lit(0, pl.UInt32))
        schema = cell_schema(self.kind, rows.series.dtype, is_weighted=is_weighted)
        cells = cells.select(pl.col(name).cast(dtype) for name, dtype in schema.items())
        return [Piece(cells, unit, TARGET.to_frame() if target is None else target)]

    def merge(self, first: list[Piece], second: list[Piece]) -> list[Piece]:
        # Waiting until the new pieces outweigh the first keeps the total work linear.
        pile = first + second
        if sum(piece.cells.height for piece in pile[1:]) < pile[0].cells.height:
            return pile
        return [joined(pile)]

    def _counted(self, rows: Rows) -> pl.DataFrame:
        """Return the rows that count, with a label that is null if it is missing."""
        columns, label = {"label": rows.series}, pl.col("label")
        conditions = [] if self.kind == "events" else [label.is_not_null()]
        if rows.group is not None:
            columns["group"] = rows.group
        if "weights" in rows.guides:
            columns["weight"] = pl.Series(checked_weights(rows.guides["weights"]))
            conditions.append(pl.col("weight") > 0)
        if "target" in rows.guides:
            columns["target"] = rows.guides["target"].cast(pl.Float64)
            conditions.append(is_finite(pl.col("target")))
        if (fold := rows.guides.get("fold")) is not None:
            columns["fold"] = fold if fold.dtype.is_integer() else fold.cast(pl.Int64, strict=False)
        frame = pl.DataFrame(columns)
        if rows.series.dtype.is_float():
            # The two zeros are one category, which must always be written the same way.
            is_label = is_finite(label) if self.kind == "values" else label.is_not_nan()
            frame = frame.with_columns(
                label=pl.when(label == 0).then(label.abs()).when(is_label).then(label)
            )
        return frame.filter(conditions)

    def _checked_target(self, counted: pl.DataFrame, rows: Rows) -> pl.DataFrame:
        name, values = rows.guides["target"].name, counted["target"]
        is_bad = (
            (values != 0) & (values != 1) if self.kind == "events" else values.abs() > MAX_RANGE
        )
        if is_bad.any():
            example = f"such as {values.filter(is_bad)[0]:g}"
            raise DataError(bad_target(self.kind, name).sentence(example))
        if self.kind == "folds" and counted["fold"].has_nulls():
            raise DataError(missing_fold(rows.guides["fold"].name).sentence())
        return pl.DataFrame([(name, values.min(), values.max())], TARGET, orient="row").drop_nulls()
