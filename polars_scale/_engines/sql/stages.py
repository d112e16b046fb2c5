"""Laying fragments out as a chain of SELECTs, in which each shared one is computed once.

Pasting a fragment into each of its readers would grow a query exponentially.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

from polars_scale._engines.sql.fragments import Fragment, Join, Joined, Source
from polars_scale._formula.nodes import in_order

# A fragment is repeated, not named, if that adds at most so many characters.
_REPEATED = 100
_NAME_LENGTH = 8
# SQLite's parser has 100 places on its stack, and a SELECT joins at most 64 tables.
_DEEPEST, _MOST_JOINS = 48, 30
_TOKENS = re.compile(r"'[^']*'|\{\d+\}|[()]|\bCASE\b|\bEND\b")
_PLACES = {"(": 5, ")": -5, "CASE": 6, "END": -6}


@lru_cache(maxsize=256)
def _shape(template: str) -> tuple[Counter[int], dict[int, int]]:
    """Return how often a template mentions each operand, and how deeply, with -1 for itself."""
    mentions: Counter[int] = Counter()
    depth, depths = 0, {-1: 0}
    for token in _TOKENS.findall(template):
        depth += _PLACES.get(token, 0)
        operand = int(token[1:-1]) if token[0] == "{" else -1
        mentions[operand] += 1
        depths[operand] = max(depths.get(operand, 0), depth)
    del mentions[-1]
    return mentions, depths


def _operands(fragment: Fragment) -> list[tuple[Fragment, int, int]]:
    """Return each operand that is mentioned, with its count and its depth."""
    if not fragment.args or isinstance(fragment, Joined):
        return [(arg, 1, 0) for arg in fragment.args]
    mentions, depths = _shape(fragment.template)
    return [(fragment.args[i], count, depths[i]) for i, count in mentions.items()]


@dataclass
class Stage:
    """The parts of one SELECT, as text."""

    columns: dict[str, str] = field(default_factory=dict)
    """The expression of each name that later stages read."""
    joins: list[tuple[str, str, str]] = field(default_factory=list)
    """Each table, its alias and the condition."""
    checks: list[str] = field(default_factory=list)


class Stages:
    """Puts each fragment in the first stage that can compute it. The last gives the results."""

    def __init__(
        self, results: Sequence[Fragment], checks: Sequence[Fragment], prefix: str
    ) -> None:
        self._prefix, self.source = prefix, f"{prefix}input"
        self._ready: dict[Fragment, int] = {}
        """The first stage in which a fragment can be read."""
        self._homes: dict[Fragment, int] = {}
        """The stage that defines each column or join."""
        self._names: dict[Fragment, str] = {}
        self._last_reads: dict[Fragment, int] = {}
        self._place([*results, *checks])
        last = max((self._ready[root] for root in (*results, *checks)), default=0)
        self.stages = [Stage() for _ in range(last + 1)]
        self.results = [self._text(result, last) for result in results]
        for check in checks:
            self.stages[self._ready[check]].checks.append(self._text(check, self._ready[check]))
        self._define()

    def _place(self, roots: list[Fragment]) -> None:
        fragments = cast(list[Fragment], list(in_order(roots)))
        mentions, deepest = Counter(roots), defaultdict[Fragment, int](int)
        for fragment in reversed(fragments):
            for arg, count, depth in _operands(fragment) if mentions[fragment] else ():
                mentions[arg] += count
                deepest[arg] = max(deepest[arg], depth)
        lengths: dict[Fragment, int] = {}
        depths: dict[Fragment, int] = {}
        joins: Counter[int] = Counter()
        for fragment in filter(mentions.__getitem__, fragments):
            operands = _operands(fragment)
            stage = max([self._ready[arg] for arg, _, _ in operands], default=0)
            length = len(fragment.template) + sum(lengths[arg] * n for arg, n, _ in operands)
            own = _shape(fragment.template)[1][-1] if fragment.args else 5
            depth = max([own, *(depths[arg] + at for arg, _, at in operands)])
            is_column = isinstance(fragment, Source | Joined | Join)
            if isinstance(fragment, Join):
                # The first stage numbers the rows, before a join can reorder them.
                stage = max(stage, 1)
                while joins[stage] == _MOST_JOINS:
                    stage += 1
                joins[stage] += 1
            is_repeated = length * (mentions[fragment] - 1) > _REPEATED
            if is_column or (operands and (is_repeated or depth + deepest[fragment] > _DEEPEST)):
                self._homes[fragment] = stage
                self._names[fragment] = f"{self._prefix}{len(self._names)}"
                stage, length, depth = stage + (not is_column), _NAME_LENGTH, 0
            self._ready[fragment], lengths[fragment], depths[fragment] = stage, length, depth

    def _text(self, fragment: Fragment, stage: int) -> str:
        """Write a fragment as it is read in a stage."""
        if self._homes.get(fragment, stage) < stage:
            self._last_reads[fragment] = max(stage, self._last_reads.get(fragment, 0))
            return self._names[fragment]
        if isinstance(fragment, Source):
            # SQLite would take a missing column's bare name for a string.
            return f"{self.source}.{fragment.template}"
        if isinstance(fragment, Joined):
            return f"{self._names[fragment.args[0]]}_join.{fragment.template}"
        if not fragment.args:
            return fragment.template
        mentioned = _shape(fragment.template)[0]
        args = [self._text(a, stage) if i in mentioned else "" for i, a in enumerate(fragment.args)]
        return fragment.template.format(*args, j=f"{self._names.get(fragment)}_join")

    def _define(self) -> None:
        texts = {fragment: self._text(fragment, home) for fragment, home in self._homes.items()}
        for fragment, home in self._homes.items():
            name = self._names[fragment]
            if isinstance(fragment, Join):
                self.stages[home].joins.append((fragment.table, f"{name}_join", texts[fragment]))
            for stage in range(home, self._last_reads.get(fragment, 0)):
                self.stages[stage].columns[name] = texts[fragment] if stage == home else name
