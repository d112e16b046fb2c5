"""Which T-shirt fits Chris? The puzzle is from Udacity's Intro to Machine Learning.

Weight in pounds swamps height in feet, until both are on one scale.
"""

import polars as pl

import polars_scale as ps

people = pl.DataFrame(
    {
        "name": ["Chris", "Cameron", "Sarah"],
        "feet": [6.1, 5.9, 5.2],
        "pounds": [140, 175, 115],
        "size": [None, "L", "S"],
    }
)
scaled = people.with_columns(ps.col("feet", "pounds").scale.minmax())

for title, table in {"raw": people, "scaled": scaled}.items():
    sums = table.with_columns(sum=pl.col("feet") + pl.col("pounds"))
    nearest = sums.tail(2).sort((pl.col("sum") - sums["sum"][0]).abs()).row(0, named=True)
    print(
        f"{title}: height + weight is {sums['sum'].round(3).to_list()}, "
        f"so Chris takes size {nearest['size']} like {nearest['name']}"
    )
