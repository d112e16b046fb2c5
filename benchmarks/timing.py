"""Timing, and printing results as Markdown."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_TURNS = 100
_FIRST_TURNS = (10, 3)
"""The seconds spent after which an entrant sits out its first and second turn."""
seconds_each = 0.5
"""How long each entrant repeats for, if its first two turns take less."""


def race(
    entrants: Mapping[str, Callable[[], Any]], check: Callable[[str, Any], None] | None = None
) -> dict[str, float]:
    """Return each entrant's best time in ms, after `check` has seen its result.

    The entrants take turns in changing order, so that a slow spell of the machine, or the
    memory that one leaves behind, hits them all. A turn is two runs, as the first may pay for
    fresh memory at several times the cost of the work.
    """
    times: dict[str, list[float]] = {name: [] for name in entrants}
    shuffled = random.Random(0).sample
    runs = (
        (turn, name)
        for turn in range(_TURNS)
        for name in shuffled(list(entrants), len(entrants))
        for _ in range(2)
    )
    for turn, name in runs:
        spent = times[name]
        if sum(spent) > (_FIRST_TURNS[turn] if turn < len(_FIRST_TURNS) else seconds_each):
            continue
        start = time.perf_counter()
        result = entrants[name]()
        spent.append(time.perf_counter() - start)
        if check and len(spent) == 1:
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
