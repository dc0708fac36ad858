"""The covariance of a linear mixed model's fixed effects, with Satterthwaite's degrees of freedom."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._linalg.matrices import to_dense
from glmkit._model.covariance import Covariance
from glmkit._optimize.mixed.outer_search import compute_difference_hessian, invert_hessian
from glmkit._optimize.mixed.reml import LinearCriterion

_DIFFERENCE_STEP = 1e-3  # in standard errors


@dataclass(frozen=True)
class SatterthwaiteCovariance(Covariance):
    """`df` is that of the dispersion. The variance parameters' contribution is computed on first use."""

    compute_derivatives: Callable[[], Array]

    @cached_property
    def derivatives(self) -> Array:
        """The change in `matrix` for one standard error along each independent axis of the variance parameters."""
        return self.compute_derivatives()

    @property
    def constant_df(self) -> None:
        return None

    def compute_df(self, gradients: Matrix) -> Array:
        variances = self.compute_variance(gradients)
        changes = [np.asarray(((gradients @ derivative) * gradients).sum(axis=-1)) for derivative in self.derivatives]
        with np.errstate(invalid="ignore", divide="ignore"):
            relative_variances = np.nan_to_num(sum((change / variances) ** 2 for change in changes))
        return np.broadcast_to(1 / (relative_variances / 2 + 1 / self.df), variances.shape).copy()

    def compute_table_df(self, gradients: Matrix) -> Array:
        return self.compute_df(gradients)

    def compute_joint_reference(self, gradients: Array) -> tuple[float, float]:
        """Fai and Cornelius' df, as in lmerTest. It depends on the basis of the hypothesis, not only on its span."""
        gradients = to_dense(gradients)
        axes = np.linalg.eigh(gradients @ self.matrix @ gradients.T)[1]
        df = self.compute_df(axes.T @ gradients)
        if np.ptp(df) < 1e-8:
            return 1.0, float(df.mean())
        if df.min() <= 2:
            return 1.0, 2.0
        expected = float((df / (df - 2)).sum())
        return 1.0, 2 * expected / (expected - len(df))


def differentiate_covariance(criterion: LinearCriterion, parameters: Array) -> Array:
    """`SatterthwaiteCovariance.derivatives`, from the observed Hessian of the profiled criterion."""

    def compute_covariance(moved: Array) -> Array:
        fit = criterion.fit_least_squares(moved)
        assert fit is not None
        return fit.inverse_root @ fit.inverse_root.T * (fit.residual_sum / criterion.df)

    with np.errstate(all="ignore"):
        point = criterion.evaluate(parameters)
        assert point is not None
        hessian = compute_difference_hessian(criterion, point, criterion.approximate_hessian(point))
        variances, axes = np.linalg.eigh(2 * invert_hessian(hessian))
        derivatives = []
        for axis in (axes * np.sqrt(variances.clip(0))).T:
            step = _DIFFERENCE_STEP / max((np.abs(axis) / (1 + np.abs(parameters))).max(), 1)
            derivatives.append(
                (compute_covariance(parameters + step * axis) - compute_covariance(parameters - step * axis))
                / (2 * step)
            )
    return np.array(derivatives)
