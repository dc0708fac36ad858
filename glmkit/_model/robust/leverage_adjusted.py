"""CR2 and clustered HC3, which adjust each cluster's residuals by its block of the hat matrix.

In whitened columns U, U'f(I - UU') = f(I - U'U)U'. So the adjustment needs only U'U for each cluster, whose nonzero
eigenvalues, called leverages here, are those of the cluster's block of the hat matrix.
"""

from dataclasses import dataclass

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._model.robust.cluster_sums import ClusterSums, compute_cluster_sums, count_cluster_columns
from glmkit._model.robust.estimability import split_parameter_space
from glmkit._model.robust.sandwich import SandwichCovariance, SandwichInputs
from glmkit._model.robust.satterthwaite import ClusterLeverages, PooledLeverages

MAX_CLUSTER_SUM_ENTRIES = 100_000_000
_MIN_LEVERAGE = 1e-14
_MAX_LEVERAGE = 1 - 1e-12


class ClusterSizeError(Exception):
    """The matrices of all clusters would exceed `MAX_CLUSTER_SUM_ENTRIES`. The argument is their size."""


@dataclass(frozen=True, kw_only=True)
class CR2Covariance(SandwichCovariance):
    """Bell and McCaffrey's estimator, with Satterthwaite t tests and Pustejovsky and Tipton's HTZ joint test."""

    shared_directions: Array  # parameters × whitened columns
    leverages: ClusterLeverages | PooledLeverages

    @property
    def constant_df(self) -> None:
        return None

    def compute_df(self, gradients: Matrix) -> Array:
        whitened = np.asarray(gradients @ self.shared_directions)
        norms = np.linalg.norm(whitened, axis=-1)
        df = np.where(self.is_estimable(gradients) & np.isfinite(norms), float(self.df), np.nan)
        has_variance = ~np.isnan(df) & (norms > 0)
        df[has_variance] = self.leverages.compute_satterthwaite_df(whitened[has_variance] / norms[has_variance, None])
        return df

    def compute_table_df(self, gradients: Matrix) -> Array:
        return self.compute_df(gradients)

    def compute_joint_reference(self, gradients: Array) -> tuple[float, float]:
        orthonormal = np.linalg.qr((gradients @ self.shared_directions).T).Q.T
        wishart_df = self.leverages.compute_wishart_df(orthonormal)
        denominator_df = wishart_df - len(gradients) + 1
        return (denominator_df / wishart_df, denominator_df) if denominator_df > 0 else (np.nan, np.nan)


def estimate_bias_reduced_covariance(inputs: SandwichInputs, estimator: str, cluster_count: int) -> SandwichCovariance:
    single_cluster, shared = split_parameter_space(inputs, 0, cluster_count)
    reparameterization = inputs.solution.reparameterization
    whitening = to_dense(reparameterization.coding @ shared[: reparameterization.rank])
    _validate_size(inputs, cluster_count, *whitening.shape)
    scores, spectra = np.empty((cluster_count, shared.shape[1])), []
    for index, sums in enumerate(compute_cluster_sums(inputs, include_unweighted=estimator == "HC3")):
        cluster_whitening = whitening[sums.columns]
        leverages, factor = _decompose_gram(sums.grams[0], cluster_whitening)
        if estimator == "HC3":
            scores[index] = _compute_hc3_score(sums, cluster_whitening, leverages, factor)
        else:
            scores[index] = _apply_complement_power(sums.scores[0] @ cluster_whitening, leverages, factor, -0.5)
            spectra.append((leverages, factor))
    covariance = SandwichCovariance(
        compute_sandwich(shared, scores.T @ scores),
        cluster_count - 1,
        estimator=estimator,
        inestimable_directions=single_cluster,
        unscaled_variances=inputs.bread.diagonal(),
        cluster_counts=(cluster_count,),
    )
    if estimator == "HC3":
        return covariance
    return CR2Covariance(**vars(covariance), shared_directions=shared, leverages=ClusterLeverages.from_spectra(spectra))


def _validate_size(inputs: SandwichInputs, cluster_count: int, column_count: int, rank: int) -> None:
    if cluster_count * column_count**2 <= MAX_CLUSTER_SUM_ENTRIES:
        return
    column_counts = count_cluster_columns(inputs, cluster_count)
    entry_count = max((column_counts**2).sum(), cluster_count * min(column_counts.max(), rank) * rank)
    if entry_count > MAX_CLUSTER_SUM_ENTRIES:
        raise ClusterSizeError(int(entry_count))


def _decompose_gram(gram: Array, whitening: Array) -> tuple[Array, Array]:
    """The leverages, and a factor F with orthogonal rows such that F'F is the whitened Gram matrix."""
    if 2 * len(gram) > whitening.shape[1]:
        leverages, vectors = np.linalg.eigh(compute_sandwich(whitening.T, gram))
        factor = (vectors * np.sqrt(leverages.clip(0))).T
    else:  # the cluster has few of the columns, so two small decompositions replace a large one
        scales = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        values, vectors = np.linalg.eigh(gram / np.outer(scales, scales))
        root = (vectors.T * scales * np.sqrt(values.clip(0))[:, None] * (gram.diagonal() > 0)) @ whitening
        leverages, vectors = np.linalg.eigh(root @ root.T)
        factor = vectors.T @ root
    is_nonzero = leverages > _MIN_LEVERAGE
    return leverages[is_nonzero].clip(max=_MAX_LEVERAGE), factor[is_nonzero]


def _apply_complement_power(vector: Array, leverages: Array, factor: Array, exponent: float) -> Array:
    """(I - F'F) ** exponent @ vector."""
    return vector + (np.expm1(exponent * np.log1p(-leverages)) / leverages * (factor @ vector)) @ factor


def _compute_hc3_score(sums: ClusterSums, whitening: Array, leverages: Array, factor: Array) -> Array:
    """Z'(I - H)⁻¹s by Woodbury's identity, with sandwich::vcovCL's asymmetric hat matrix H = Z(Z'WZ)⁻¹Z'W."""
    solved = _apply_complement_power(sums.scores[1] @ whitening, leverages, factor, -1)
    return (sums.scores[0] + sums.grams[1] @ (whitening @ solved)) @ whitening
