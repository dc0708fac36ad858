"""Builds a ModelWithData, with its covariance, from a Solution."""

from dataclasses import replace

import numpy as np

from glmkit._data.tables import AnyTable
from glmkit._formula.design_builder import TrainingData
from glmkit._model.final_pass import finalize_solution
from glmkit._model.fitted_model import FittedModel
from glmkit._model.fletcher_dispersion import add_dispersion_divisor
from glmkit._model.mixed_statistics import compute_mixed_statistics
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import FitOptions
from glmkit._model.robust.diagnostics import describe_inestimable_errors
from glmkit._model.robust.dispatch import estimate_sandwich_covariance
from glmkit._model.robust.sandwich import SandwichInputs
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution
from glmkit.exceptions import emit_warning


def assemble_model(
    table: AnyTable, options: FitOptions, training: TrainingData, problem: Problem, solution: Solution
) -> ModelWithData:
    with np.errstate(all="ignore"):
        if solution.marginal_fit is None:
            solution, statistics = finalize_solution(problem, add_dispersion_divisor(problem, solution))
        else:
            statistics = compute_mixed_statistics(problem, solution, solution.marginal_fit.covariance)
        model = ModelWithData(
            design=training.design,
            solution=solution,
            statistics=statistics,
            response=problem.response,
            nobs=round(problem.response.weight_sum) if problem.family.is_categorical else training.nobs,
            dropped_count=training.dropped_count,
            missing_counts=training.missing_counts,
            uses_firth=problem.uses_firth,
            table=table,
            options=options,
            training=training,
            problem=problem,
        )
        if options.vcov is None and options.cluster is None:
            return model
        effective_rank = round(model.rank - (0 if solution.smoothing is None else solution.smoothing.removed_df))
        inputs = SandwichInputs(
            problem, solution, statistics.unscaled_covariance, model.dispersion, model.nobs, effective_rank, model.df
        )
        covariance = estimate_sandwich_covariance(inputs, options, training.design)
        if solution.smoothing is not None:  # a sandwich estimates only the sampling covariance
            bias = model.dispersion * solution.smoothing.compute_bias_covariance(statistics.unscaled_covariance)
            covariance = replace(covariance, matrix=covariance.matrix + bias)
        return replace(model, robust_covariance=covariance)


def warn_of_inestimable_standard_errors(model: FittedModel) -> None:
    for message in describe_inestimable_errors(model):
        emit_warning(message)
