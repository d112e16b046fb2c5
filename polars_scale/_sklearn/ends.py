"""The training range of each output that cannot invert every number."""

from dataclasses import dataclass

import polars as pl

from polars_scale._engines.polars.scopes import named
from polars_scale._engines.polars.unstable import frame_of
from polars_scale._engines.program import Forward
from polars_scale._fitted.api import fit
from polars_scale._fitted.fitted import Fitted
from polars_scale._namespace.expr import wrap
from polars_scale._plan.graph import Column
from polars_scale._plan.inverse import invertible_steps, key_names
from polars_scale._scan.parts import AnyFrame
from polars_scale._scan.passes import columns_of

# No input maps to some values of these steps, such as a quantile's level above 1.
_BOUNDED = ("quantile", "boxcox", "yeojohnson", "exp", "expm1")


@dataclass(frozen=True)
class Ends:
    """A clip of those outputs to their training range, in each group."""

    clips: Fitted

    @classmethod
    def of(cls, fitted: Fitted, frame: AnyFrame) -> Ends | None:
        bounded = _bounded(fitted)
        if not bounded:
            return None
        clips, columns = [], dict[str, Column]()
        for name, keys in bounded.items():
            clip = wrap(named(name)).scale.winsorize(quantiles=(0, 1))
            clips.append(clip.over(list(keys)) if keys else clip)
            columns |= {name: fitted._outputs[name], **keys}
        with_keys = Fitted(columns, fitted._unseen, "drop", None)
        rows = with_keys.transform(frame)  # type: ignore[type-var]
        return cls(fit(rows, clips, unseen="global", progress=False))

    def reachable(self, fitted: Fitted, frame: pl.DataFrame) -> pl.DataFrame:
        """Move each value that has no inverse to the nearest end of the training outputs."""
        inverted, bounded = fitted.inverse(frame, strict=False), _bounded(fitted)
        keys = {name: key for own in bounded.values() for name, key in own.items()}
        steps = [step for name in bounded for step in invertible_steps(fitted._outputs[name])]
        at_hand = key_names(steps, fitted._outputs)
        columns = columns_of(frame)
        if keys:
            program = Forward(
                keys, frame.schema, fitted._unseen, {o: f.name for o, f in at_hand.items()}
            )
            columns |= program.columns(frame, columns)
        clipped = self.clips.transform(frame_of(list(columns.values())))
        return frame.with_columns(
            pl.when(inverted[name].is_null()).then(clipped[name]).otherwise(frame[name]).alias(name)
            for name in bounded
        )


def _bounded(fitted: Fitted) -> dict[str, dict[str, Column]]:
    """Return the outputs that need a clip, each with its group keys under names of ours."""
    bounded, names = {}, dict[object, str]()
    for name, column in fitted._outputs.items():
        steps = invertible_steps(column)
        if any(step.transform.name in _BOUNDED for step in steps):
            keys = (key for step in steps if step.groups for key in step.groups.keys)
            bounded[name] = {
                names.setdefault(key.origin, f"__polars_scale_key{len(names)}"): key for key in keys
            }
    return bounded
