"""The covariance of the working parameters, with the degrees of freedom of their tests."""

from dataclasses import dataclass

import numpy as np

from glmkit._arrays import Array, Matrix


@dataclass(frozen=True)
class Covariance:
    """The inverse information from `final_pass`, times the dispersion, or a subclass's estimate.

    Holds no rows of data, so it is cheap to send to a worker.

    `gradients` are … × parameters, and may be sparse except in `compute_joint_reference`.
    """

    matrix: Array
    df: float  # of every test, unless a subclass computes them for each combination

    @property
    def constant_df(self) -> float | None:
        """`df` if it and `matrix` describe every combination, so that a caller need not build gradients."""
        return self.df

    def compute_variance(self, gradients: Matrix) -> Array:
        """The variance of each combination, or NaN where it is not estimable."""
        return np.asarray(((gradients @ self.matrix) * gradients).sum(axis=-1)).clip(0)

    def compute_df(self, gradients: Matrix) -> Array:
        """The degrees of freedom of each combination's t test."""
        return np.full(gradients.shape[:-1], self.df, dtype=float)

    def compute_table_df(self, gradients: Matrix) -> float | Array:
        """As `compute_df`, but a scalar if the estimator has one df, so that a table gets no `df` column."""
        return self.df

    def compute_joint_reference(self, gradients: Array) -> tuple[float, float]:
        """The scale factor of the Wald statistic of q independent combinations, and its denominator df."""
        return 1.0, self.df
