"""The methods of `.scale`, shared by expressions and Series."""

from polars_scale._expr.methods.base import Many, One
from polars_scale._expr.methods.encoding import EncodingMethods
from polars_scale._expr.methods.linear import LinearMethods
from polars_scale._expr.methods.logs import LogMethods
from polars_scale._expr.methods.shape import ShapeMethods


class ScaleMethods(
    LinearMethods[One, Many],
    LogMethods[One, Many],
    ShapeMethods[One, Many],
    EncodingMethods[One, Many],
):
    """All the methods."""
