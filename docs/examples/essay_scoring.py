"""Give each essay the grade of the most similar other one, by three measures of style.

Unscaled, sentence length decides alone, as its numbers are the largest. The essays are
model-written and model-labelled, and were composed to show that: see essays/README.md.
"""

from pathlib import Path

import polars as pl

import polars_scale as ps

folder = Path(__file__).parent / "essays"
essays = pl.read_csv(folder / "grades.csv")
texts = pl.Series([(folder / name).read_text(encoding="utf-8") for name in essays["file"]])

words = pl.lit(texts).str.to_lowercase().str.extract_all(r"[\p{L}']+")
measures = {
    "words_per_sentence": words.list.len() / pl.lit(texts).str.count_matches(r"[.!?]+"),
    "letters_per_word": words.list.eval(pl.element().str.len_chars()).list.mean(),
    "type_token_ratio": words.list.n_unique() / words.list.len(),
}
essays = essays.with_columns(**measures)
scaled = essays.with_columns(ps.col(*measures).scale.minmax())
distance = pl.sum_horizontal((pl.col(m) - pl.col(f"{m}_right")) ** 2 for m in measures)

for title, table in {"raw": essays, "scaled": scaled}.items():
    pairs = table.join(table, how="cross").filter(pl.col("file") != pl.col("file_right"))
    nearest = pairs.filter(distance == distance.min().over("file"))
    right = (nearest["grade"] == nearest["grade_right"]).sum()
    print(f"{title}: {right} of {essays.height} essays get their own grade")
