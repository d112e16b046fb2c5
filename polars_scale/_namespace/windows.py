"""The methods that scale each row by the rows before it."""

from polars_scale._namespace.base import Many, Methods, One


class WindowMethods(Methods[One, Many]):
    pass
