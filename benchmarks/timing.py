"""Timing, and printing results as Markdown."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_ROUNDS = 200
seconds_each = 0.35
"""How long each entrant repeats for, after its first three runs."""


def race(
    entrants: Mapping[str, Callable[[], Any]], check: Callable[[str, Any], None] | None = None
) -> dict[str, float]:
    """Return each entrant's best time in ms, after `check` has seen its result.

    The entrants take turns, so that a slow spell of the machine hits them all.
    """
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for turn in range(_ROUNDS):
        for name, run in entrants.items():
            spent = times[name]
            if turn and (sum(spent) > 3 or (turn > 2 and sum(spent[1:]) > seconds_each)):
                continue
            start = time.perf_counter()
            result = run()
            spent.append(time.perf_counter() - start)
            if check and not turn:
                check(name, result)
            del result
    return {name: min(spent) * 1000 for name, spent in times.items()}


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def header(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    row(columns)
    row(["---"] * len(columns))


def row(cells: Sequence[object]) -> None:
    texts = (number(c) if c is None or isinstance(c, float) else str(c) for c in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
