"""Tasks that ask questions about the rows, and share their passes by running side by side."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple, cast

from polars_scale._plan.graph import NO_GUIDES, Column, Groups, Guides
from polars_scale._statistics.base import Aggregator, AnyAggregator, Learning

POSTPONED = object()
"""The answer to a question that must wait for a later pass."""


class Subject(NamedTuple):
    """The columns that a question is about."""

    columns: Sequence[Column]
    groups: Groups | None = None
    guides: Guides = NO_GUIDES
    is_pooled: bool = False
    """Whether the columns are laid end to end, as one."""


type Question = tuple[AnyAggregator, Subject]
# The answers of one pass are of as many types as its aggregators.
type Asking[T] = Generator[list[Question], list[Any], T]
"""Yields the questions for each pass that it needs, and is sent their answers."""


def ask[Summary](
    aggregator: Aggregator[Summary], subject: Subject | Sequence[Column]
) -> Asking[Summary]:
    question = aggregator, subject if isinstance(subject, Subject) else Subject(subject)
    while True:
        answers: list[Summary] = yield [question]
        if answers[0] is not POSTPONED:
            return answers[0]


def about[T](learning: Learning[T], subject: Subject) -> Asking[T]:
    """Put all of a statistic's questions to one subject."""
    try:
        aggregator = next(learning)
        while True:
            aggregator = learning.send((yield from ask(aggregator, subject)))
    except StopIteration as done:
        result: T = done.value
        return result


def together[T](tasks: Iterable[Asking[T]]) -> Asking[list[T]]:
    """Run tasks side by side, so that they share their passes."""
    running = list(tasks)
    results: dict[int, T] = {}
    answers: dict[int, list[object] | None] = dict.fromkeys(range(len(running)))
    while True:
        questions = {}
        for i in list(answers):
            try:
                given = answers.pop(i)
                questions[i] = next(running[i]) if given is None else running[i].send(given)
            except StopIteration as done:
                results[i] = done.value
        if not questions:
            return [results[i] for i in range(len(running))]
        replies = iter((yield [question for asked in questions.values() for question in asked]))
        answers = {i: [next(replies) for _ in asked] for i, asked in questions.items()}


def both[T, U](first: Asking[T], second: Asking[U]) -> Asking[tuple[T, U]]:
    """Run two tasks of different results side by side."""
    tasks: list[Asking[object]] = [first, second]
    one, other = yield from together(tasks)
    return cast(T, one), cast(U, other)
