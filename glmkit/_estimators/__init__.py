"""The implementation of the scikit-learn estimators."""
