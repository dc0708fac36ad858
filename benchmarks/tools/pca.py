"""A scaled PCA, up to the explained variance ratios."""

import pandas as pd

from benchmarks.estimates import Estimates
from benchmarks.workload import TimedCall


def prepare_glmkit(data: pd.DataFrame) -> TimedCall:
    import glmkit as gk

    def run_call() -> Estimates:
        variance_ratios = gk.pca(data, scale=True).summary.loc["Proportion of Variance"]
        return Estimates(variance_ratios.reset_index(drop=True))

    return run_call


def prepare_scikit_learn(data: pd.DataFrame) -> TimedCall:
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def run_call() -> Estimates:
        pipeline = make_pipeline(StandardScaler(), PCA(copy=False)).fit(data)
        return Estimates(pd.Series(pipeline[-1].explained_variance_ratio_))

    return run_call


TOOLS = {"glmkit": prepare_glmkit, "scikit-learn": prepare_scikit_learn}
