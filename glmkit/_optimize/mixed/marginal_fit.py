"""What integrating over the random effects adds to a Solution."""

from dataclasses import dataclass

from glmkit._arrays import Array
from glmkit._optimize.mixed.reml import LinearCriterion


@dataclass(frozen=True)
class MarginalFit:
    covariance: Array  # of the working parameters, including the dispersion
    outer_parameters: Array  # the minimum of the criterion
    linear_criterion: LinearCriterion | None = None  # of a linear model; it holds sums for each level, and no rows
