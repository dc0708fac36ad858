"""The prediction error of a model on held-out rows, with its standard error."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._data.blas_threads import limit_blas_threads
from glmkit._families.base import sum_weighted
from glmkit._formula.design_builder import build_design
from glmkit._inference.folds import MAX_REFIT_COUNT, Folds
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.model_terms import is_ordinary_least_squares
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.final_pass import get_observation_counts
from glmkit._model.fitting import build_problem
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.batch_refits import BATCH_SIZE, build_subset_refit, solve_refits, supports_batch_refits
from glmkit._optimize.objective import Objective, ObjectiveValue
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution
from glmkit._optimize.solver import solve_problem
from glmkit._progress import create_progress_bar
from glmkit.exceptions import DataError, GlmkitError

_DECREMENT_TOLERANCE = 2e-10  # in squared standard errors
_INFINITE_DEVIANCE = 1e100  # a larger sum comes from an outcome that was predicted with probability 0
_MIN_LEVERAGE_COMPLEMENT = 1e-10  # a row with a smaller 1 - leverage determines its own fitted value
_FOLD_COLUMN = "(fold)"


type FoldFit = tuple[Solution, Problem]  # the solution on the training rows, and the problem of the test rows


class CrossValidationScores(NamedTuple):
    """Each array holds the value for the squared error, and then that for the deviance."""

    means: Array
    std_errors: Array


def cross_validate(model: ModelWithData, folds: Folds, uses_loglik: bool) -> CrossValidationScores:
    """Return the mean scores per observation. They are NaN if a held-out row cannot be predicted.

    With `uses_loglik`, minus twice the log-likelihood replaces the deviance. The family must have no dispersion.
    """
    rebuilds_design = has_data_dependent_basis(model) and not model.table.is_lazy
    if folds.is_leave_one_out and is_ordinary_least_squares(model) and not rebuilds_design:
        return _cross_validate_by_leverage(model)
    if folds.count > MAX_REFIT_COUNT or (folds.is_leave_one_out and model.table.is_lazy):
        raise DataError(
            f'cv="loo" would refit {folds.count:,} times; the limit is {MAX_REFIT_COUNT:,}, in memory. Use cv=10.'
        )
    if rebuilds_design:
        fits: Iterator[FoldFit] = (_fit_fold_with_new_design(model, folds, fold) for fold in range(folds.count))
    else:
        fits = _fit_folds(model, folds)
    sums = np.zeros((folds.count, 3))
    with limit_blas_threads():
        for fold in create_progress_bar("Cross-validation", range(folds.count)):
            try:
                solution, test_problem = next(fits)
            except GlmkitError:
                return CrossValidationScores(np.full(2, np.nan), np.full(2, np.nan))
            evaluator = MeanEvaluator(solution, model.covariance.matrix, test_problem.block_size)
            sums[fold] = test_problem.reduce_blocks(
                partial(_sum_held_out_scores, evaluator, uses_loglik), solution.reparameterization.residual_columns
            )
    return _summarize_folds(sums[:, :2], sums[:, 2], model.training.nobs if folds.is_leave_one_out else folds.count)


def has_data_dependent_basis(model: ModelWithData) -> bool:
    """Return whether the column space depends on the training rows, as it does on knots but not on a centre."""
    design, formula = model.design, model.design.formula
    random_terms = (term.terms for term in formula.random_terms)
    term_sets = [set(map(frozenset, terms)) for terms in (design.terms, *design.part_terms.values(), *random_terms)]
    for index, expression in enumerate(formula.predictors):
        has_marginal_terms = all(term - {index} in terms for terms in term_sets for term in terms)
        if expression.constants or (
            expression.transforms and not (expression.is_span_invariant and has_marginal_terms)
        ):
            return True
    return any(offset.transforms or offset.constants for offset in formula.all_offsets)


def _summarize_folds(score_sums: Array, counts: Array, fold_count: int) -> CrossValidationScores:
    """The standard error is that of the mean of the folds' means, weighted by their sizes, as in glmnet."""
    score_sums, counts = score_sums[counts != 0], counts[counts != 0]
    with np.errstate(all="ignore"):
        means = score_sums.sum(axis=0) / counts.sum()
        if score_sums[:, 1].sum() > _INFINITE_DEVIANCE:
            means[1] = np.inf
        variances = counts @ (score_sums / counts[:, None] - means) ** 2 / counts.sum()
        return CrossValidationScores(means, np.where(np.isfinite(means), np.sqrt(variances / (fold_count - 1)), np.nan))


def _fit_folds(model: ModelWithData, folds: Folds) -> Iterator[FoldFit]:
    problem = model.problem
    can_batch = supports_batch_refits(problem, model.solution) and model.solution.free.all()
    for batch in batched(range(folds.count), BATCH_SIZE, strict=False):
        solutions = _solve_fold_batch(model, folds, batch) if can_batch else {}
        for fold in batch:
            if fold not in solutions:
                training_problem = problem.map_rows(partial(folds.select_training_rows, fold))
                solutions[fold] = solve_problem(training_problem, model.solution)
            yield solutions.pop(fold), problem.map_rows(partial(folds.select_test_rows, fold))


def _solve_fold_batch(model: ModelWithData, folds: Folds, batch: tuple[int, ...]) -> dict[int, Solution]:
    """The solutions of the folds that converge to an interior maximum as a batch."""
    solution, tolerance = model.solution, _DECREMENT_TOLERANCE * model.dispersion
    objective = Objective(model.problem, solution.reparameterization)
    if model.family.is_canonical:  # the covariance is the inverse of the observed information
        hessian = Cholesky(model.statistics.unscaled_covariance).compute_inverse()
        total = ObjectiveValue(model.statistics.loss, np.zeros(len(hessian)), hessian)
    else:
        total = objective.evaluate(solution.parameters, "observed")
    refits = {}
    for fold in batch:
        omitted_problem = model.problem.map_rows(partial(folds.select_omitted_rows, fold))
        omitted = replace(objective, problem=omitted_problem).evaluate(solution.parameters, "observed")
        if refit := build_subset_refit(solution.parameters, total, omitted, partial(folds.count_training, fold)):
            refits[fold] = replace(refit, decrement_tolerance=tolerance)
    return {
        fold: replace(solution, parameters=result.parameters, loss=result.loss)
        for fold, result in zip(refits, solve_refits(objective, list(refits.values())))
        if result and (result.parameters[model.parameter_layout.shape_slice] > 0).all()
    }


def _fit_fold_with_new_design(model: ModelWithData, folds: Folds, fold: int) -> FoldFit:
    """The stateful transforms are fitted without the test rows. The table must be in memory."""
    rows, specification = model.problem.rows.cached_sample, model.design.specification
    freq = np.ones(rows.table_length) if rows.freq is None else rows.freq.copy()
    freq[rows.get_indices()] = folds.count_training(fold, rows)
    specification = replace(
        specification, formula=specification.formula.copy_unfitted(), freq=_FOLD_COLUMN, case_weights=None
    )
    training = build_design(specification, model.table.with_column(_FOLD_COLUMN, freq, "freq"), allow_missing=True)
    encoded_rows, test_rows = training.rows.cached_sample, folds.select_test_rows(fold, rows)
    for predictor, values in zip(training.design.predictors, encoded_rows.predictor_values):
        if predictor.levels is not None and (values[0][test_rows.index] < 0).any():
            raise DataError(f"A fold holds every row of some level of {predictor.name}.")
    if training.design.outcomes != model.design.outcomes:
        raise DataError("A fold holds every row of some outcome.")
    problem = build_problem(training, model.family, model.options)
    test_problem = replace(problem, rows=replace(encoded_rows, freq=test_rows.freq, index=test_rows.index))
    return solve_problem(problem), test_problem


def _sum_held_out_scores(evaluator: MeanEvaluator, uses_loglik: bool, block: MatrixBlock) -> Array:
    """Return the sum of squared errors, the deviance and the number of observations."""
    if evaluator.find_undetermined_rows(block).any():
        return np.full(3, np.nan)
    family, auxiliary, state = evaluator.family, evaluator.auxiliary, evaluator.solution.predictor.compute_state(block)
    counts = block.fill_ones(get_observation_counts(family, block))
    squared_errors = family.compute_squared_errors(family.compute_mean(state, auxiliary), block.y)
    response = family.get_response(block)
    if uses_loglik:
        weights, freq, trials = (
            block.fill_ones(block.prior_weights),
            block.fill_ones(block.freq),
            block.select_values(block.rows.trials),
        )
        loss = family.compute_derivatives(state, auxiliary, response, block.weights, None).loss
        deviance = -2 * family.compute_loglik(loss, family.compute_loglik_constants(block.y, weights, trials, freq))
    else:
        deviance = sum_weighted(family.compute_deviance(state, auxiliary, response), block.weights)
    return np.array([squared_errors @ counts, deviance, counts.sum()])


def _cross_validate_by_leverage(model: ModelWithData) -> CrossValidationScores:
    """Leave-one-out without refits: in least squares, the deleted residual is the residual over 1 - leverage."""
    evaluator, nobs = MeanEvaluator.from_model(model, model.statistics.unscaled_covariance), model.training.nobs
    # Scores are divided by their training values, so that their squares cannot overflow.
    scales = np.array([model.statistics.mse or 1.0, model.statistics.deviance / nobs or 1.0])
    sum_moments = partial(_sum_deleted_score_moments, evaluator, scales)
    means, mean_squares = (
        model.problem.reduce_blocks(sum_moments, model.solution.reparameterization.residual_columns) / nobs
    )
    with np.errstate(all="ignore"):
        std_errors = np.sqrt(np.maximum(mean_squares - means**2, 0) / (nobs - 1))
    return CrossValidationScores(means * scales, std_errors * scales)


def _sum_deleted_score_moments(evaluator: MeanEvaluator, scales: Array, block: MatrixBlock) -> Array:
    """Return the sums of the scaled scores, and in a second row the sums of their squares."""
    weights, freq = block.fill_ones(block.prior_weights), block.fill_ones(block.freq)
    complements = 1 - weights * evaluator.compute_variance(block, np.ones((1, 1, 1)))[0]
    residuals = block.y - evaluator.solution.predictor.compute_state(block)
    squared_errors = (residuals / np.where(complements > _MIN_LEVERAGE_COMPLEMENT, complements, np.nan)) ** 2
    scores = np.array([squared_errors, weights * squared_errors]) / scales[:, None]
    return np.array([scores @ freq, scores**2 @ freq])
