"""The methods of `.scale`, shared by expressions and Series."""

from polars_scale._namespace.categories import CategoryMethods
from polars_scale._namespace.encoding import EncodingMethods
from polars_scale._namespace.linear import LinearMethods
from polars_scale._namespace.logs import LogMethods
from polars_scale._namespace.shape import ShapeMethods
from polars_scale._namespace.windows import WindowMethods


class ScaleMethods[One, Many](
    LinearMethods[One, Many],
    LogMethods[One, Many],
    ShapeMethods[One, Many],
    EncodingMethods[One, Many],
    CategoryMethods[One, Many],
    WindowMethods[One, Many],
):
    """All the methods."""
