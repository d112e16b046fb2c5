"""The transforms. Each is its statistic, its parameters, its formula and its inverse."""
