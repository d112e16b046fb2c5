"""Our own `Transformer` within a pipeline, whose steps are moved onto the columns before it."""

from collections.abc import Iterator, Sequence

from polars_scale._fitted.copies import Copier
from polars_scale._from_sklearn.builder import Builder, Feature, refusal
from polars_scale._plan.graph import Column, Step, inputs_behind, steps_behind
from polars_scale.sklearn import Transformer

# These give a float that they were given, or that they hold.
_EXACT = ("impute", "impute_mode", "winsorize")


def transformer(b: Builder, own: Transformer, features: Sequence[Feature]) -> Iterator[Feature]:
    if b.unseen not in (None, own.fitted_._unseen):
        what = f"with unseen={own.unseen!r} beside one with {b.unseen!r}"
        raise refusal(own, what, "give them all the same")
    b.unseen, outputs = own.fitted_._unseen, own.fitted_._outputs
    given = dict(zip(own._names_in_, features, strict=True))
    moved: dict[Step, Step] = {}

    def relinked(column: Column) -> Column:
        if not isinstance(column.origin, str):
            return column._replace(origin=(moved[column.origin[0]], column.origin[1]))
        if column.origin not in given:
            # It came as `y` or was dealt, so a column of new data must not be taken for it.
            return column._replace(origin=f"{column.origin} (in training)")
        return column._replace(origin=b.read_as(own, given[column.origin], column.dtype).origin)

    copier = Copier(relinked)
    for old in steps_behind(outputs.values(), to_learn=True):
        if old.transform.name == "expression":
            _check_gaps(own, [given[name] for name in inputs_behind(old.inputs) if name in given])
        moved[old] = copier.copy(old)
    for name in own._names_out_:
        if name not in outputs:
            yield given[name]
            continue
        column = outputs[name]
        causes = [given[source].rounded_by for source in inputs_behind([column])]
        if any(step.transform.name not in _EXACT for step in steps_behind([column])):
            causes.append("Transformer")
        cause = next(filter(None, causes), None) if column.dtype.is_float() else None
        yield Feature(relinked(column), cause)


def _check_gaps(own: Transformer, sources: Sequence[Feature]) -> None:
    """Refuse an expression that could tell our null from the NaN that scikit-learn passes on."""
    for source in sources:
        if source.column.step and source.column.dtype.is_float() and not source.is_filled:
            what = f"with a plain expression of {source.name!r}, whose gaps may be null or NaN"
            raise refusal(own, what, "put a SimpleImputer before it, or make it the first step")
