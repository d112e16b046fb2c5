"""Time of day is a pattern, not a quantity: predict rentals for every three hours.

The data is Citi Bike's, for one New York station in August 2015, from the mglearn package.
"""

from importlib.metadata import distribution

import polars as pl
from sklearn.linear_model import Ridge

import polars_scale as ps

path = distribution("mglearn").locate_file("mglearn/data/citibike.csv")
trips = pl.read_csv(str(path), infer_schema=False)
rentals = (
    trips.group_by(at=pl.col("starttime").str.to_datetime("%m/%d/%Y %T").dt.truncate("3h"))
    .len("rentals")
    .sort("at")
    .upsample("at", every="3h")
    .fill_null(0)
    .with_columns(day=pl.col("at").dt.weekday(), hour=pl.col("at").dt.hour())
)
train, test = rentals[:184], rentals[184:]

days = ps.col("day").scale.onehot()
slots = ps.col("at").scale.time_of_day("3h").scale.onehot()
feature_sets = {
    "day and hour as numbers": [ps.col("day", "hour").scale.zscore()],
    "the day as a circle": [days, ps.col("at").scale.cyclic("day", harmonics=2)],
    "one-hot": [days, slots],
    "one-hot, and their products": [days, slots, ps.interact(days, slots)],
}

for title, features in feature_sets.items():
    fitted = ps.fit(train, features)
    known, new = (fitted.transform(rows).select(fitted.outputs) for rows in (train, test))
    score = Ridge().fit(known, train["rentals"]).score(new, test["rentals"])
    print(f"{title}: test R² {score:.2f}")
