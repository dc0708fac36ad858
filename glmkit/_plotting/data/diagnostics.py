"""The tables behind the diagnostic panels."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from glmkit._data.rows import EncodedRows, sample_stratified_indices
from glmkit._data.tables import Table
from glmkit._inference.count_frequencies import compute_count_frequencies
from glmkit._inference.influence import INFLUENCE_COLUMNS, compute_influence
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.residuals import compute_residuals
from glmkit._inference.row_results import reduce_training_rows
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import Seed
from glmkit._plotting.data.observations import compute_bin_edges
from glmkit._plotting.data.sampling import sample_training_rows
from glmkit.exceptions import FitError

MAX_OBSERVATIONS = 5_000
_MAX_SAMPLED_ROWS = 200_000
_MAX_FREQUENCY_ROWS = 50_000
_MAX_INFLUENTIAL_ROWS = 20
_MAX_OUTLIERS = 200
_OUTLIER_THRESHOLD = 5.0  # of the absolute standardized residual


@dataclass(frozen=True)
class Diagnostics:
    observations: pd.DataFrame  # fitted, residual, spread, normal_quantile, std_residual and leverage
    outliers: pd.DataFrame  # the same columns, for rows whose residual exceeds every one in a sample
    influential_rows: pd.DataFrame  # INFLUENCE_COLUMNS of the training rows with the largest Cook's distances
    trends: pd.DataFrame  # means of fitted, residual and spread, in bins of fitted
    frequencies: pd.DataFrame | None  # of a count response, as `compute_count_frequencies` returns
    uses_quantile_residuals: bool
    observation_count: int

    @property
    def is_sample(self) -> bool:
        return self.observation_count > MAX_OBSERVATIONS


def compute_diagnostics(model: ModelWithData, seed: Seed) -> Diagnostics:
    evaluator = MeanEvaluator.from_model(model, model.statistics.unscaled_covariance)
    observation_count = model.training.nobs
    observations, uses_quantile_residuals = _build_residual_table(model, evaluator, _sample_observations(model), seed)
    ranks = observations["residual"].rank(method="first")
    observations["normal_quantile"] = special.ndtri((ranks - 0.5) / len(observations))

    partition_results = reduce_training_rows(
        model, partial(_find_extreme_rows, evaluator, model.dispersion, model.rank)
    )
    influence_tables, outlier_candidates = zip(*partition_results)
    influential_rows = pd.concat(influence_tables).nlargest(_MAX_INFLUENTIAL_ROWS, "cooks_distance")
    outliers = observations.iloc[:0]
    if observation_count > MAX_OBSERVATIONS:
        candidates = pd.concat([_build_residual_table(model, evaluator, rows, seed)[0] for rows in outlier_candidates])
        threshold = np.maximum(_OUTLIER_THRESHOLD, observations["residual"].abs().max())
        outliers = candidates[candidates["residual"].abs() > threshold].nlargest(_MAX_OUTLIERS, "spread")
        signs = np.sign(outliers["residual"])
        tail_ranks = outliers["spread"].groupby(signs).rank(method="first", ascending=False)
        outliers = outliers.assign(normal_quantile=-signs * special.ndtri((tail_ranks - 0.5) / observation_count))
    trends = _compute_trends(observations)
    frequencies = _compute_frequencies(model)
    return Diagnostics(
        observations, outliers, influential_rows, trends, frequencies, uses_quantile_residuals, observation_count
    )


def _compute_frequencies(model: ModelWithData) -> pd.DataFrame | None:
    family = model.family
    if not family.is_discrete or family.is_categorical or (family.is_probability and "zero" not in family.parts):
        return None
    _, rows = sample_training_rows(model, [], _MAX_FREQUENCY_ROWS)
    with suppress(FitError):  # a quasi family has no distribution function
        return compute_count_frequencies(replace(model, problem=replace(model.problem, rows=rows)))
    return None


def _compute_trends(observations: pd.DataFrame) -> pd.DataFrame:
    fitted = observations["fitted"].to_numpy()
    bin_count = int(np.clip(np.sqrt(len(fitted)) / 2, 3, 15))
    bin_indices = np.searchsorted(compute_bin_edges(fitted, np.ones(len(fitted)), bin_count), fitted, side="right")
    return observations[["fitted", "residual", "spread"]].groupby(bin_indices).mean()


def _build_residual_table(
    model: ModelWithData, evaluator: MeanEvaluator, rows: EncodedRows, seed: Seed
) -> tuple[pd.DataFrame, bool]:
    """Return the rows with a finite residual, and whether it is a quantile residual."""
    table = _build_influence_table(evaluator, model.dispersion, model.rank, rows)
    table["residual"], uses_quantile_residuals = table["std_residual"], False
    if model.family.is_discrete or model.family.is_categorical or model.family.is_full_likelihood:
        # The deviance residuals of these families can be far from normal even under the true model.
        index_table = Table(pd.DataFrame(index=table.index))
        sample_model = replace(model, table=index_table, problem=replace(model.problem, rows=rows))
        with suppress(FitError):  # a quasi family has no distribution function
            table["residual"], uses_quantile_residuals = compute_residuals(sample_model, "quantile", seed), True
    if model.family.is_categorical:
        table["fitted"] = np.arange(1, model.family.output_count + 1) @ evaluator.compute_means(rows)
    table = table[np.isfinite(table["residual"])]
    table["spread"] = np.sqrt(table["residual"].abs())
    return table, uses_quantile_residuals


def _sample_observations(model: ModelWithData) -> EncodedRows:
    """Return a stratified sample of observations, in which a row can occur up to `freq` times."""
    _, rows = sample_training_rows(model, [], _MAX_SAMPLED_ROWS)
    cumulative_frequencies = rows.get_frequencies().cumsum()
    observation_indices = sample_stratified_indices(None, int(cumulative_frequencies[-1]), MAX_OBSERVATIONS)
    row_indices = rows.get_indices()[np.searchsorted(cumulative_frequencies, observation_indices, side="right")]
    return replace(rows, index=row_indices, freq=None).compact_rows()


def _build_influence_table(evaluator: MeanEvaluator, dispersion: float, rank: int, rows: EncodedRows) -> pd.DataFrame:
    compute_block = partial(compute_influence, evaluator, dispersion, rank)
    values = evaluator.evaluate_rows(rows, len(INFLUENCE_COLUMNS), compute_block)
    return pd.DataFrame(values.T, columns=list(INFLUENCE_COLUMNS), copy=False)


def _find_extreme_rows(
    evaluator: MeanEvaluator, dispersion: float, rank: int, table: Table, rows: EncodedRows
) -> list[tuple[pd.DataFrame, EncodedRows]]:
    """Return the influence table of a partition's most influential rows, and its rows with the largest residuals."""
    influence = _build_influence_table(evaluator, dispersion, rank, rows)
    magnitudes = influence["std_residual"].abs()
    # The threshold is halved because a quantile residual can exceed the deviance residual.
    outlier_indices = magnitudes[magnitudes > _OUTLIER_THRESHOLD / 2].nlargest(_MAX_OUTLIERS).index.to_numpy()
    influential_rows = influence.set_axis(table.index).nlargest(_MAX_INFLUENTIAL_ROWS, "cooks_distance").dropna()
    return [(influential_rows, rows.select_rows(outlier_indices).compact_rows())]
