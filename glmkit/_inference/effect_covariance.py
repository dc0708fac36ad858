"""The covariance of effects that depend on a mixed model's random effects, as well as on its parameters."""

from dataclasses import dataclass

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._inference.uncertainty import DenseUncertainty, StandardErrors
from glmkit._linalg.matrices import to_dense
from glmkit._model.covariance import Covariance
from glmkit._model.fitted_model import FittedModel
from glmkit._optimize.mixed.random_effects import Linearization


@dataclass(frozen=True)
class _ExtendedCovariance(Covariance):
    """A gradient has more columns after the parameters: the modes, or else the sources of error in `RandomEffects`."""

    model: FittedModel
    random_mode: str

    @property
    def constant_df(self) -> None:
        return None

    def compute_variance(self, gradients: Matrix) -> Array:
        return self._compute_errors(gradients).std_error[0] ** 2

    def compute_df(self, gradients: Matrix) -> Array:
        return np.broadcast_to(self.compute_table_df(gradients), gradients.shape[:1]).astype(float)

    def compute_table_df(self, gradients: Matrix) -> float | Array:
        df = self.model.covariance.compute_table_df(np.zeros((0, len(self.matrix))))
        return np.ravel(self._compute_errors(gradients).df) if np.ndim(df) and gradients.shape[0] else df

    def _compute_errors(self, gradients: Matrix) -> StandardErrors:
        """Each combination is treated as the shift of a row whose fixed columns are all zero."""
        model, count, layout = self.model, len(self.matrix), self.model.parameter_layout
        shift = linearize_random_gradients(model, self.random_mode, gradients[:, count:])
        shift = shift._replace(gradient=shift.gradient + to_dense(gradients[:, :count]))
        working_rows = np.zeros((gradients.shape[0], model.solution.reparameterization.rank))
        jacobian = np.eye(1, layout.predictor_count + layout.auxiliary_count)[:, :, None]
        return DenseUncertainty(model.covariance, working_rows, layout, shift=shift).compute_errors(jacobian)


def linearize_random_gradients(model: FittedModel, random_mode: str, gradients: Matrix) -> Linearization:
    """The uncertainty that the columns after the parameters carry. The value is 0 in the "average" mode."""
    assert model.random_effects is not None
    if random_mode == "conditional":
        return model.random_effects.linearize_combinations(gradients)
    of_parameters, of_variances = np.hsplit(to_dense(gradients), [model.parameter_layout.size])
    return Linearization(np.zeros(len(of_parameters)), of_parameters, np.square(of_variances).sum(axis=1))


def get_effect_covariance(model: FittedModel, random_mode: str) -> Covariance:
    """The covariance for gradients that were computed in `random_mode`."""
    base = model.covariance
    return base if random_mode == "zero" else _ExtendedCovariance(base.matrix, base.df, model, random_mode)


def resolve_random_mode(model: FittedModel, part: str | None, random_effects: str) -> str:
    """`random_effects`, or "zero" if the requested mean does not depend on any."""
    return random_effects if model.random_effects is not None and part in (None, "mean") else "zero"
