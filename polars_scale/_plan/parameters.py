"""From what steps learned to what their formulas need."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polars_scale._core.arrays import Flags
from polars_scale._formula.records import NOTHING, Record
from polars_scale._plan.graph import Step

_ALL_KNOWN = np.ones(1, bool)


class Frozen(NamedTuple):
    """Parameters with an entry for each lane or group. With groups, the last is for unseen ones."""

    parameters: Record
    known: Flags
    """Which entries had a usable value in training."""


def frozen(steps: Sequence[Step]) -> Frozen:
    """Return the parameters of one step, or of several alike ones without groups."""
    first = steps[0]
    transform, statistic, learned = first.transform, first.statistic, first.learned
    if statistic is None or learned is None:
        return Frozen(
            transform.parameters(NOTHING, NOTHING, first.field) if first.inputs else NOTHING,
            _ALL_KNOWN,
        )
    if first.groups is not None:
        return _by_group(first)
    if any(step.learned is not learned for step in steps):
        stats = first.stats.followed_by(*(step.stats for step in steps[1:]))
        return Frozen(transform.parameters(stats, stats, first.field), statistic.known(stats))
    if learned.parameters is None:
        learned.parameters = transform.parameters(learned.stats, learned.stats, first.field)
    lanes, known = [step.lane for step in steps], statistic.known(learned.stats)
    if lanes == list(range(learned.lanes)):
        return Frozen(learned.parameters, known)
    return Frozen(learned.parameters[np.array(lanes)], known[lanes])


def with_global(step: Step) -> Record:
    """Return each group's statistics, with those of all rows for empty groups and at the end."""
    assert step.statistic is not None
    assert step.ungrouped is not None
    stats = step.stats.followed_by(step.ungrouped.stats)
    is_known = step.statistic.known(stats)
    return stats[np.where(is_known, np.arange(len(is_known)), len(is_known) - 1)]


def _by_group(step: Step) -> Frozen:
    statistic, learned, field = step.statistic, step.learned, step.field
    assert statistic is not None
    assert learned is not None
    stats = learned.stats.followed_by(statistic.neutral(field))
    overall = None if learned.is_verbatim else statistic.overall(stats)
    if step.ungrouped is not None:
        stats = with_global(step)
    if learned.parameters is None:
        learned.parameters = step.transform.parameters(stats, overall or stats, field)
    return Frozen(learned.parameters, statistic.known(stats))
