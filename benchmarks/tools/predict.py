"""Predictions with confidence intervals for every row, from a model fitted beforehand."""

import pandas as pd

from benchmarks.estimates import Estimates
from benchmarks.tools.glm import ModelSpecification, fit_glmkit, fit_statsmodels
from benchmarks.workload import TimedCall, Tool

TRAINING_ROW_COUNT = 10_000


def make_tools(model: ModelSpecification) -> dict[str, Tool]:
    def prepare_glmkit(data: pd.DataFrame) -> TimedCall:
        fit, new_data = fit_glmkit(model, data.head(TRAINING_ROW_COUNT)), data.drop(columns="y")

        def run_call() -> Estimates:
            table = fit.predict(new_data)
            return Estimates(table["estimate"], table["std_error"])

        return run_call

    def prepare_statsmodels(data: pd.DataFrame) -> TimedCall:
        fit, new_data = fit_statsmodels(model, data.head(TRAINING_ROW_COUNT)), data.drop(columns="y")

        def run_call() -> Estimates:
            table = fit.get_prediction(new_data).summary_frame()
            return Estimates(table["mean"], table["mean_se"])

        return run_call

    return {"glmkit": prepare_glmkit, "statsmodels": prepare_statsmodels}
