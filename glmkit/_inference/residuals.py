"""Residuals of each kind."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._families.base import TINY, Family, apply_weights
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.row_results import map_training_rows, select_complete_rows
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._messages import validate_choice
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import Seed
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit.exceptions import FitError


def resolve_seed(seed: Seed) -> int:
    """An integer from which each partition derives its own stream, the same each time that it is computed."""
    return int(np.random.default_rng(seed).integers(2**63))


@dataclass(frozen=True)
class FittedBlock:
    """A block of training rows with its fitted means. Each kind of residual has one value per row."""

    block: MatrixBlock
    family: Family
    auxiliary: Array
    state: Array
    mean: Array  # outputs × rows

    @classmethod
    def from_predictor(cls, predictor: LinearPredictor, block: MatrixBlock) -> FittedBlock:
        family, state = predictor.family, predictor.compute_state(block)
        return cls(block, family, predictor.auxiliary, state, family.compute_mean(state, predictor.auxiliary))

    @property
    def weights(self) -> Array:
        return self.block.fill_ones(self.block.prior_weights)

    def compute_variance(self) -> Array:
        """The variance of each response, at unit weight and dispersion."""
        variance = self.family.compute_response_variance(self.state, self.auxiliary, self.weights)
        return np.broadcast_to(variance, self.block.row_count)

    def compute_outcome_probabilities(self) -> tuple[Array, Array, Array]:
        """The probabilities of the outcomes below each row's observed outcome, of that outcome, and of those above."""
        outcome, y = np.arange(len(self.mean))[:, None], self.block.y
        below, observed, above = ((self.mean * mask).sum(axis=0) for mask in (outcome < y, outcome == y, outcome > y))
        return below, observed, above

    def compute_response_residuals(self) -> Array:
        return self.block.y - self.mean[0]

    def compute_working_residuals(self) -> Array:
        return self.compute_response_residuals() / self.family.compute_jacobian(self.state, self.auxiliary)[0, 0]

    def compute_pearson_residuals(self) -> Array:
        return self.compute_response_residuals() * np.sqrt(self.weights / np.maximum(self.compute_variance(), TINY))

    def compute_deviance_residuals(self) -> Array:
        if self.family.is_categorical:
            below, _, above = self.compute_outcome_probabilities()
            direction = below - above
        else:
            direction = self.compute_response_residuals()
        response = self.family.get_response(self.block)
        unit_deviance = self.family.compute_squared_deviance_residuals(self.state, self.auxiliary, response)
        magnitude = np.sqrt(np.maximum(apply_weights(unit_deviance, self.block.prior_weights), 0))
        return np.where(self.weights == 0, 0, np.copysign(magnitude, direction))

    def compute_quantile_residuals(self, dispersion: float, uniform: Array) -> Array:
        """Dunn and Smyth's residuals. `uniform` locates a discrete response within its step of the distribution."""
        family, y = self.family, self.block.y
        if family.is_categorical:
            below, observed, above = self.compute_outcome_probabilities()
        elif family.variance_power == 0:
            return self.compute_pearson_residuals() / np.sqrt(dispersion)
        else:
            distribution, multiplier = family.get_response_distribution(
                self.state, self.auxiliary, dispersion, self.weights
            )
            if family.is_discrete:
                count = np.rint(y * multiplier)
                below, observed, above = distribution.cdf(count - 1), distribution.pmf(count), distribution.sf(count)
            else:
                below, observed, above = distribution.cdf(y), np.zeros(len(y)), distribution.sf(y)
                if family.has_zero_mass:
                    below, observed = np.where(y == 0, 0, below), np.where(y == 0, below, 0)
        lower_tail, upper_tail = below + uniform * observed, above + (1 - uniform) * observed
        smaller_tail = np.maximum(np.minimum(lower_tail, upper_tail), TINY)  # the other may have rounded to 1
        return np.sign(upper_tail - lower_tail) * special.ndtri(smaller_tail)


_DETERMINISTIC_KINDS = {
    "deviance": FittedBlock.compute_deviance_residuals,
    "response": FittedBlock.compute_response_residuals,
    "pearson": FittedBlock.compute_pearson_residuals,
    "working": FittedBlock.compute_working_residuals,
}


def compute_residuals(model: ModelWithData, kind: str = "deviance", seed: Seed = None) -> pd.Series:
    validate_choice("kind", kind, (*_DETERMINISTIC_KINDS, "quantile"))
    family, dispersion = model.family, model.dispersion
    if family.is_categorical and kind not in ("deviance", "quantile"):
        raise FitError(
            f"The {family.name} family has no {kind} residual, because its response is not a number. "
            'Use kind="deviance" or "quantile".'
        )
    if kind == "quantile" and not family.is_categorical:
        family.validate_distribution()
    if family.quantile_dispersion_uses_deviance and model.df_resid > 0 and model.solution.random_effects is None:
        dispersion = model.statistics.deviance / model.df_resid
    build_frame = partial(_build_residual_frame, MeanEvaluator.from_model(model), kind, dispersion, resolve_seed(seed))
    return map_training_rows(model, build_frame)[kind]


def _build_residual_frame(
    evaluator: MeanEvaluator, kind: str, dispersion: float, seed: int, table: Table, rows: EncodedRows
) -> pd.DataFrame:
    uniform = rows.create_generator(seed).random(rows.table_length if kind == "quantile" else 0)

    def compute_block_residuals(block: MatrixBlock) -> Array:
        fitted = FittedBlock.from_predictor(evaluator.solution.predictor, block)
        if kind == "quantile":
            return fitted.compute_quantile_residuals(dispersion, uniform[block.row_index])[None]
        return _DETERMINISTIC_KINDS[kind](fitted)[None]

    residuals = evaluator.evaluate_rows(rows, 1, compute_block_residuals)[0]
    return select_complete_rows(pd.DataFrame({kind: residuals}, table.index, copy=False), rows)
