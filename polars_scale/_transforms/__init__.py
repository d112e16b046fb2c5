"""The transforms. Each is its statistics, its formula and its inverse."""

from polars_scale._transforms import bins, encode, linear, log, periodic, power, products, quantile

__all__ = ["bins", "encode", "linear", "log", "periodic", "power", "products", "quantile"]
