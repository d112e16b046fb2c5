"""Tasks that ask questions about the rows, and share their passes by running side by side."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from polars_scale._fit.graph import Column, Groups
from polars_scale._stats.base import Learning, Probe

T = TypeVar("T")

POSTPONED = object()
"""The answer to a question that must wait for a later pass."""


@dataclass(frozen=True)
class Ask:
    probe: Probe
    columns: tuple[Column, ...]
    groups: Groups | None = None


Asking: TypeAlias = Generator[list[Ask], list[Any], T]
"""Yields the questions for each pass that it needs, and is sent their answers."""


def ask(probe: Probe, columns: Sequence[Column], groups: Groups | None = None) -> Asking[Any]:
    answer = POSTPONED
    while answer is POSTPONED:
        (answer,) = yield [Ask(probe, tuple(columns), groups)]
    return answer


def about(learning: Learning[T], column: Column, groups: Groups | None = None) -> Asking[T]:
    """Put a statistic's probes to one column."""
    try:
        probe = next(learning)
        while True:
            probe = learning.send((yield from ask(probe, [column], groups)))
    except StopIteration as done:
        return done.value


def together(tasks: Iterable[Asking[T]]) -> Asking[list[T]]:
    """Run tasks side by side, so that they share their passes."""
    running = dict(enumerate(tasks))
    results: list[Any] = [None] * len(running)
    answers: dict[int, Any] = dict.fromkeys(running)
    while True:
        questions = {}
        for i in list(answers):
            try:
                questions[i] = running[i].send(answers.pop(i))
            except StopIteration as done:
                results[i] = done.value
        if not questions:
            return results
        replies = iter((yield [question for asks in questions.values() for question in asks]))
        answers = {i: [next(replies) for _ in asks] for i, asks in questions.items()}
