"""Copying fitted steps onto other columns."""

from collections.abc import Callable
from copy import copy

from polars_scale._plan.graph import Column, Groups, Pool, Step


class Copier:
    """Makes steps that read `relinked` columns. They share groups and pools as the old ones did."""

    def __init__(self, relinked: Callable[[Column], Column]) -> None:
        self._relinked = relinked
        self._groups: dict[Groups, Groups] = {}
        self._pools: dict[Pool, Pool] = {}

    def copy(self, old: Step) -> Step:
        step, relinked = copy(old), self._relinked
        step.inputs = tuple(map(relinked, old.inputs))
        step.guides = {role: relinked(column) for role, column in old.guides.items()}
        if groups := old.groups:
            if groups not in self._groups:
                self._groups[groups] = Groups(tuple(map(relinked, groups.keys)), groups.table)
            step.groups = self._groups[groups]
        if pool := old.pool:
            if pool not in self._pools:
                self._pools[pool] = Pool(tuple(map(relinked, pool.columns)))
            step.pool = self._pools[pool]
        step.name_outputs()
        return step
