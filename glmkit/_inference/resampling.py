"""The case bootstrap and the parametric bootstrap."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from glmkit._arrays import Array, validate_dense_size
from glmkit._data.blas_threads import limit_blas_threads
from glmkit._data.rows import EncodedRows
from glmkit._inference.coefficient_labels import build_reported_labels, get_reported_indices
from glmkit._inference.group_resampling import GroupResampler, find_outer_grouping
from glmkit._inference.mean_evaluator import ESTIMABILITY_TOLERANCE
from glmkit._inference.model_terms import is_mixed
from glmkit._inference.result_tables import validate_count
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._messages import format_values, validate_choice
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import Seed
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution
from glmkit._optimize.solver import solve_problem
from glmkit._progress import create_progress_bar
from glmkit.exceptions import DataError, FitError, emit_warning

# Up to this count, observations are drawn individually, so that `freq` and repeated rows give the same resamples.
MAX_ENUMERATED_OBSERVATIONS = 2_000_000
# Quantiles interpolate, so infinite draws are clipped; a quantile that involves one still exceeds the threshold.
_CLIPPED_INFINITY, _INFINITY_THRESHOLD = 1e300, 1e280
_FAILURE_DESCRIPTIONS = {
    "lost_levels": "lost a level (NaN in the affected coefficients)",
    "separated": "were separated (±inf, or NaN where undetermined)",
    "failed": "could not be fitted (NaN)",
}

type Resampler = Callable[[np.random.Generator], Problem]


def run_bootstrap(model: ModelWithData, n: int, kind: str, seed: Seed) -> pd.DataFrame:
    validate_choice("kind", kind, ("cases", "parametric"))
    validate_count("n", n)
    remedy = "Fit data.compute() instead." if is_mixed(model) else 'Use vcov="HC0" or cluster= instead.'
    rows = model.problem.rows.require_in_memory(
        DataError(f"A bootstrap would read the Dask table thousands of times. {remedy}")
    )
    validate_resampling_unit(model, "A bootstrap")
    if kind == "parametric" and rows.clusters:
        raise DataError('A parametric bootstrap draws independent rows, and this fit is clustered. Use kind="cases".')
    validate_dense_size("The resamples", n, len(model.labels))
    resample = _build_case_resampler(model, rows) if kind == "cases" else _build_parametric_resampler(model, rows)
    generator, failure_counts = np.random.default_rng(seed), Counter[str]()
    draws = np.full((n, len(model.labels)), np.nan)
    with limit_blas_threads():
        for index in create_progress_bar("Bootstrap", range(n)):
            draws[index] = _refit_coefficients(model, resample(generator), failure_counts)
    table = pd.DataFrame(draws[:, get_reported_indices(model)], columns=build_reported_labels(model))
    table.attrs = {name: failure_counts[name] for name in _FAILURE_DESCRIPTIONS}
    if clauses := [f"{count:,} {_FAILURE_DESCRIPTIONS[name]}" for name, count in table.attrs.items() if count]:
        emit_warning(
            f"Of {n:,} resamples, {' and '.join(clauses)}. They are kept in the result, and counted in its .attrs."
        )
    return table


def choose_bootstrap_kind(model: ModelWithData) -> str:
    return "parametric" if is_mixed(model) and find_outer_grouping(model) is None else "cases"


def validate_resampling_unit(model: ModelWithData, operation: str) -> None:
    """Reject a fit whose covariance implies that neither its rows nor its clusters are independent."""
    if model.options.vcov == "HAC":
        raise DataError(
            f'{operation} treats rows as independent, and vcov="HAC" declares them serially correlated. To resample '
            "blocks of consecutive rows, label them in a column and use fit.update(vcov=None, lags=None, "
            'cluster="block").'
        )
    if len(names := model.design.specification.clusters) > 1:
        example = repr(names[0]) if names[0] in model.table.column_names else "<one column>"
        raise DataError(
            f"{operation} needs independent clusters, and multiway cluster= ({format_values(names)}) defines none. "
            f"To resample one dimension, use fit.update(cluster={example})."
        )


def compute_percentile_limits(draws: pd.DataFrame, level: float) -> Array:
    """Return the lower and upper percentiles of each column. Infinite draws count, and NaN draws do not."""
    limits = draws.clip(-_CLIPPED_INFINITY, _CLIPPED_INFINITY).quantile([(1 - level) / 2, (1 + level) / 2]).to_numpy()
    return np.where(np.abs(limits) > _INFINITY_THRESHOLD, np.copysign(np.inf, limits), limits)


def _refit_coefficients(model: ModelWithData, problem: Problem, failure_counts: Counter[str]) -> Array | float:
    family, original, rows = model.family, model.solution, problem.rows.cached_sample
    if family.is_ordered:
        assert rows.y is not None
        if len(np.unique(rows.y[rows.get_indices()])) < family.output_count:
            failure_counts["lost_levels"] += 1  # two cut points coincide
            return np.nan
    try:
        solution = solve_problem(problem, original)
    except DataError, FitError:
        failure_counts["failed"] += 1
        return np.nan
    if solution.reparameterization is original.reparameterization:
        matrix, _, is_aliased = original.coefficient_map
        return np.where(is_aliased, np.nan, matrix @ solution.parameters)
    is_unidentified = _find_unidentified_coefficients(original, solution)
    failure_counts["lost_levels"] += bool(is_unidentified.any())
    failure_counts["separated"] += solution.separation is not None
    return np.where(is_unidentified, np.nan, solution.estimates)


def _find_unidentified_coefficients(original: Solution, refit: Solution) -> Array:
    """Return a mask of the coefficients that only the resample cannot identify, as when it lacks the baseline."""
    layout, reparameterization, family = refit.layout, refit.reparameterization, refit.family
    is_newly_aliased = ~original.reparameterization.aliased[reparameterization.aliased]
    null_vectors = layout.uncentering @ reparameterization.null_space[:, is_newly_aliased]
    magnitudes = np.abs(null_vectors) * layout.column_scales[:, None]
    is_in_null_space = (magnitudes > ESTIMABILITY_TOLERANCE * magnitudes.max(axis=0, initial=0)).any(axis=1)
    matrix = family.build_coefficient_map(is_in_null_space[:, None].astype(float), layout.column_names)[0]
    return np.count_nonzero(to_dense(matrix)[:, : family.predictor_count], axis=1) > 0


def _build_case_resampler(model: ModelWithData, rows: EncodedRows) -> Resampler:
    if not is_mixed(model):
        draw_frequencies = _build_frequency_sampler(rows)
        return lambda generator: replace(model.problem, rows=rows.with_frequencies(draw_frequencies(generator)))
    if (outer := find_outer_grouping(model)) is None:
        raise FitError(
            f'kind="cases" resamples whole groups, and {format_values(g.name for g in model.design.groupings)} are '
            'crossed, so no group is independent of the others. Use kind="parametric".'
        )
    return GroupResampler(model.problem, rows, outer)


def _build_frequency_sampler(rows: EncodedRows) -> Callable[[np.random.Generator], Array]:
    freq = rows.get_frequencies()
    if rows.clusters:
        codes = rows.clusters[0][rows.get_indices()]
        cluster_count = int(codes.max()) + 1

        def resample_clusters(generator: np.random.Generator) -> Array:
            drawn = generator.integers(cluster_count, size=cluster_count)
            return freq * np.bincount(drawn, minlength=cluster_count)[codes]

        return resample_clusters

    nobs = int(freq.sum())
    if nobs > MAX_ENUMERATED_OBSERVATIONS:
        return lambda generator: generator.multinomial(nobs, freq / nobs)
    observation_rows = np.repeat(np.arange(rows.row_count), freq.astype(int))

    def resample_observations(generator: np.random.Generator) -> Array:
        drawn = observation_rows[generator.integers(nobs, size=nobs)]
        return np.bincount(drawn, minlength=rows.row_count)

    return resample_observations


def _build_parametric_resampler(model: ModelWithData, rows: EncodedRows) -> Resampler:
    family, indices, counts = model.family, rows.get_indices(), rows.get_frequencies()
    weights = np.ones(rows.table_length) if rows.weights is None else rows.weights
    if family.is_categorical:  # fractional weights, rounded to cases
        cases = counts * weights[indices]
        counts, weights = np.rint(cases).clip(1), np.ones(rows.table_length)
    validate_dense_size(
        "The repeated rows", int(counts.sum()), 4 + len(rows.predictor_values) + sum(map(len, rows.predictor_values))
    )
    indices = np.repeat(indices, counts.astype(int))
    observations = replace(rows, index=indices, weights=weights, freq=None).compact_rows()
    block = MatrixBlock(
        model.matrix_layout, observations, slice(0, len(indices)), model.solution.reparameterization.residual_columns
    )

    def simulate_rows(generator: np.random.Generator) -> Problem:
        solution = model.solution
        if solution.random_effects is not None:
            solution = replace(solution, random_effects=solution.random_effects.draw_effects(generator))
        with np.errstate(all="ignore"):
            state = solution.predictor.compute_state(block)
            y = family.draw_responses(state, model.auxiliary, model.dispersion, weights[indices], generator)
        response = replace(
            model.response, minimum=float(y.min()), maximum=float(y.max()), weighted_sum=float(y @ weights[indices])
        )
        return replace(model.problem, rows=replace(observations, y=y), response=response)

    return simulate_rows
