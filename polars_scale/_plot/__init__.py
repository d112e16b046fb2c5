"""The small tables behind the charts, computed in Polars."""
