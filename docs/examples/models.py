"""Models that measure distances need scaled features. A tree does not.

The data is the UCI wine recognition set, which comes with scikit-learn: 13 measurements
of 178 wines, from about 0.1 to 1,680.
"""

import polars as pl
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import polars_scale as ps
from polars_scale.sklearn import Transformer

wine = load_wine()
wines, grapes = pl.DataFrame(wine.data, list(wine.feature_names)), wine.target
zscore = ps.wrap(pl.all()).scale.zscore()

raw, scaled = (
    adjusted_rand_score(grapes, KMeans(3, n_init=10, random_state=0).fit_predict(table))
    for table in (wines, wines.select(zscore))
)
print(f"k-means, agreement with the grape: {raw:.2f} raw, {scaled:.2f} scaled")

for name, model in {"RBF SVM": SVC(), "tree": DecisionTreeClassifier(random_state=0)}.items():
    # In a pipeline, each fold's statistics come from its training rows alone.
    raw, scaled = (
        cross_val_score(candidate, wines, grapes).mean()
        for candidate in (model, make_pipeline(Transformer(zscore), model))
    )
    print(f"{name}, accuracy: {raw:.2f} raw, {scaled:.2f} scaled")
