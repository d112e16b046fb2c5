"""Making a formula anew with some of its nodes replaced."""

from collections.abc import Callable, Sequence
from copy import copy

from polars_scale._formula.nodes import Node, in_order


def rewritten(results: Sequence[Node], replace: Callable[[Node], Node]) -> list[Node]:
    """Pass each node to `replace`, from the inputs on, with its operands already replaced."""
    done: dict[Node, Node] = {}
    for node in in_order(results):
        args, renewed = tuple([done[arg] for arg in node.args]), node
        if args != node.args:
            renewed = copy(node)
            renewed.args = args
        done[node] = replace(renewed)
    return [done[result] for result in results]
