"""The sampling distribution of the zero and dispersion parts' linear predictors, given that of the mean part."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from glmkit._arrays import Array
from glmkit._families.base import TINY, Family
from glmkit._inference.uncertainty import RowUncertainty

_NODE_COUNT = 3
# A larger error arises near a limit, such as an infinite theta. The likelihood is flat on that side only, so a
# normal distribution would give weight to values on the other side that the data exclude.
_MAX_STD_ERROR = 1.0


@dataclass(frozen=True)
class PartUncertainty:
    roots: (
        Array  # the Cholesky factor of the predictors' covariance without its first row, as parts × predictors × rows
    )

    @classmethod
    def from_rows(cls, family: Family, uncertainty: RowUncertainty) -> PartUncertainty:
        count = family.predictor_count
        pairs = list(combinations_with_replacement(range(count), 2))
        units = np.eye(count, count + family.auxiliary_count)
        sums = np.array([units[j] + units[k] for j, k in pairs])
        variances = dict(zip(pairs, np.nan_to_num(uncertainty.compute_errors(sums[:, :, None]).std_error) ** 2))
        roots = np.zeros((count, count, len(variances[0, 0])))
        for j, k in pairs:
            covariance = (variances[j, k] - (variances[j, j] + variances[k, k]) / 4) / 2
            remainder = covariance - (roots[j, :j] * roots[k, :j]).sum(axis=0)
            if j == k:
                roots[j, j] = np.sqrt(remainder.clip(0))
            else:
                np.divide(remainder, roots[j, j], out=roots[k, j], where=roots[j, j] > 0)
        part_roots = roots[1:]
        std_errors = np.linalg.norm(part_roots, axis=1, keepdims=True).clip(TINY)
        return cls(part_roots * np.minimum(_MAX_STD_ERROR / std_errors, 1))

    def select_rows(self, index: Array) -> PartUncertainty:
        return PartUncertainty(self.roots[..., index])

    def generate_shifts(self, mean_deviates: Array) -> Iterator[tuple[Array, float]]:
        """Gauss–Hermite nodes, as parts × `mean_deviates` × rows, with weights that sum to 1."""
        nodes, weights = hermegauss(_NODE_COUNT)
        for indices in map(list, product(range(_NODE_COUNT), repeat=len(self.roots))):
            shifts = self.roots[:, :1] * mean_deviates + (nodes[indices] @ self.roots[:, 1:])[:, None]
            yield shifts, float(np.prod(weights[indices] / weights.sum()))
