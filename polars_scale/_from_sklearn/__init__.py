"""Fitted scikit-learn estimators as fits. `steps` needs no scikit-learn, so that files load."""
