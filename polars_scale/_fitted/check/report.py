"""Running a fit's watches over the rows, and putting their verdicts into a table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.query import Query
from polars_scale._fitted.check.plan import Watches
from polars_scale._fitted.check.watch import Finding, Tally, Verdict, Watch
from polars_scale._formula.functions import null
from polars_scale._formula.nodes import Call, Node, Require, in_order
from polars_scale._formula.rewrite import rewritten
from polars_scale._plan.graph import Column, Step, inputs_behind, steps_behind
from polars_scale._scan import passes
from polars_scale._scan.parts import AnyFrame, Data, Parts

if TYPE_CHECKING:
    from polars_scale._fitted.fitted import Fitted

_SCHEMA = {
    "output": pl.String,
    "ok": pl.Boolean,
    "reason": pl.String,
    "rows": pl.Int64,
    "missing": pl.Float64,
    "missing_in_training": pl.Float64,
    "unseen": pl.Int64,
    "out_of_domain": pl.Int64,
    "shift": pl.Float64,
    "spread": pl.Float64,
    "psi": pl.Float64,
}
_COUNTED = ("unseen", "out_of_domain")
_MOST_REASONS = 3


def check(fitted: Fitted, frame: Data) -> pl.DataFrame:
    parts, outputs = Parts(frame), fitted._outputs
    # The outputs of one step, such as a one-hot's thousands, share all but their rules.
    alike = {column.step or name: column for name, column in outputs.items()}
    needs = {origin: inputs_behind([column]) for origin, column in alike.items()}
    present = {o: c for o, c in alike.items() if needs[o].keys() <= parts.schema.keys()}
    watches = Watches(steps_behind(present.values()), parts.schema, fitted._unseen)
    inputs = {n: watches.of_input(n, d) for n, d in inputs_behind(present.values()).items()}
    results = {n: watches.formulas.of(c) for n, c in outputs.items() if (c.step or n) in present}
    rules = _rules_behind(list(results.values()))
    of_rule = {rule: _breaches(rule) for found in rules.values() for rule in found}
    of_steps = (watch for found in watches.of_step.values() for watch in found)
    verdicts, rows = _run([*of_rule.values(), *dict.fromkeys(of_steps), *inputs.values()], parts)

    def of_chain(origin: Step | str, column: Column) -> list[Verdict]:
        if absent := [name for name in needs[origin] if name not in parts.schema]:
            return [
                Verdict({}, [Finding(name, "rows", "is absent from the frame") for name in absent])
            ]
        found = [watch for step in steps_behind([column]) for watch in watches.of_step[step]]
        return [
            verdicts[w] for w in [*dict.fromkeys(found), *map(inputs.__getitem__, needs[origin])]
        ]

    chains = {origin: of_chain(origin, column) for origin, column in alike.items()}
    summaries: dict[object, dict[str, object]] = {}
    table = []
    for name, column in outputs.items():
        origin, broken = column.step or name, rules[results[name]] if name in results else ()
        if (origin, broken) not in summaries:
            found = [verdicts[of_rule[rule]] for rule in broken] + chains[origin]
            summaries[origin, broken] = _summary(found)
        table.append({"output": name, "rows": rows, **summaries[origin, broken]})
    return pl.DataFrame(table, _SCHEMA)


def _rules_behind(results: Sequence[Node]) -> Mapping[Node, tuple[Require, ...]]:
    """Return the rules that could make each result raise, the earliest first."""
    found: dict[Node, tuple[Require, ...]] = {}
    for node in in_order(results):
        rules = [found[arg] for arg in node.args if found[arg]]
        if isinstance(node, Require):
            rules.append((node,))
        # Most nodes share one tuple with their operands, which saves merging it anew.
        is_single = len(set(map(id, rules))) == 1
        found[node] = (
            rules[0] if is_single else tuple(dict.fromkeys(r for each in rules for r in each))
        )
    return {result: found[result] for result in results}


def _breaches(rule: Require) -> Watch:
    return Tally(rule.args[1], None, rule.problem.column, rule.problem.finding)


def _lenient(node: Node) -> Node:
    """Give null where `transform` would raise."""
    if isinstance(node, Require):
        value, bad, *_ = node.args
        return Call("where", (bad, null(value.dtype), value), value.dtype)
    if isinstance(node, Call) and node.operation == "cast":
        return Call("try_cast", node.args, node.dtype)
    return node


def _run(watches: Sequence[Watch], parts: Parts) -> tuple[dict[Watch, Verdict], int]:
    """Show every batch to every watch. Return their verdicts, and the number of rows."""
    nodes = list(dict.fromkeys(node for watch in watches for node in watch.nodes))
    places = {node: i for i, node in enumerate(nodes)}
    names = [f"__polars_scale_check_{i}" for i in range(len(nodes))]
    query = Query(dict(zip(names, rewritten(nodes, _lenient), strict=True)))
    batch_rows = max(passes.BATCH_VALUES // max(len(nodes), 1), min(passes.BATCH_VALUES, 5_000))

    def read(_: int, part: AnyFrame) -> int:
        if not nodes:
            return int(part.lazy().select(pl.len()).collect().item())
        rows = 0
        for batch in unstable.batches(query.select(part.lazy()), batch_rows):
            columns = batch.get_columns()
            for watch in watches:
                watch.add([columns[places[node]] for node in watch.nodes])
            rows += batch.height
        return rows

    rows = sum(parts.map(read))
    return {watch: watch.verdict(rows) for watch in watches}, rows


def _summary(verdicts: Sequence[Verdict]) -> dict[str, object]:
    """Give the first finding of each kind for each column, as later ones follow from it."""
    first: dict[tuple[str, str], Finding] = {}
    for finding in (finding for verdict in verdicts for finding in verdict.findings):
        first.setdefault((finding.column, finding.kind), finding)
    sentences = [f"column {f.column!r} {f.sentence}" for f in first.values()]
    if len(sentences) > _MOST_REASONS:
        sentences[_MOST_REASONS:] = [f"and {len(sentences) - _MOST_REASONS:,} more"]
    summary: dict[str, object] = {"ok": not first, "reason": "; ".join(sentences) or None}
    # A figure comes from the earliest step that has it, or that found fault.
    for verdict in sorted(verdicts, key=lambda verdict: not verdict.findings):
        for name, value in verdict.figures.items():
            if summary.get(name) is None:
                summary[name] = value
    return summary | {name: _greatest(v.figures.get(name) for v in verdicts) for name in _COUNTED}


def _greatest(counts: Iterable[float | None]) -> int:
    return int(max((count or 0 for count in counts), default=0))
