"""Encodes a robust or mixed-model covariance, with what its degrees of freedom need."""

from functools import partial

import numpy as np

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._model.covariance import Covariance
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.robust.leverage_adjusted import CR2Covariance
from glmkit._model.robust.sandwich import SandwichCovariance
from glmkit._model.robust.satterthwaite import ClusterLeverages, PooledLeverages
from glmkit._model.satterthwaite import SatterthwaiteCovariance
from glmkit._storage.fields import Field, Record
from glmkit.exceptions import DataError

_MIN_CLUSTER_ROWS = 3  # the cross-products of fewer rows determine those rows
_MAX_POOLED_ENTRIES = 30_000_000


def encode_covariance(model: ModelWithData, include_coordinates: bool) -> Record | None:
    """None if the covariance is the inverse information times the dispersion."""
    covariance = model.covariance
    if not model.has_robust_errors and model.random_effects is None:
        return None
    record: Record = {"matrix": covariance.matrix, "df": covariance.df}
    if isinstance(covariance, SatterthwaiteCovariance):
        record["satterthwaite_derivatives"] = covariance.derivatives
    if isinstance(covariance, SandwichCovariance):
        record["robust"] = {
            "estimator": covariance.estimator,
            "lags": covariance.lag_count,
            "semidefinite": covariance.is_semidefinite,
            "inestimable_directions": covariance.inestimable_directions,
        }
    if isinstance(covariance, CR2Covariance):
        leverages = _encode_leverages(model, covariance.leverages, include_coordinates)
        record["cr2"] = {"whitening": covariance.shared_directions} | leverages
    return record


def _encode_leverages(
    model: ModelWithData, leverages: ClusterLeverages | PooledLeverages, include_coordinates: bool
) -> Record:
    assert isinstance(leverages, ClusterLeverages)
    cluster_count, _, rank = leverages.factors.shape
    count_rows = partial(_count_cluster_rows, cluster_count)
    if include_coordinates or not rank or model.problem.rows.map_reduce(count_rows).min() >= _MIN_CLUSTER_ROWS:
        return {"leverages": leverages.leverages, "factors": leverages.factors}
    if not leverages.can_be_pooled or 3 * cluster_count * rank**2 > _MAX_POOLED_ENTRIES:
        raise DataError(
            f"Some clusters have fewer than {_MIN_CLUSTER_ROWS} rows, whose predictor values could be recovered from "
            "the matrices that CR2's degrees of freedom need, and those matrices are too large or ill-conditioned to "
            'pool. Pass include_coordinates=True to save them anyway, or fit with vcov="HC1" or "HC3".'
        )
    pooled = leverages.pool_clusters()
    return {"pooled": [pooled.grams, pooled.adjusted_grams, pooled.adjusted_squares]}


def _count_cluster_rows(cluster_count: int, rows: EncodedRows) -> Array:
    return np.bincount(rows.clusters[0][rows.get_indices()], minlength=cluster_count)


def decode_covariance(field: Field, unscaled_covariance: Array, cluster_counts: tuple[int, ...]) -> Covariance:
    size = len(unscaled_covariance)
    matrix, df = field["matrix"].read_array(size, size, finite=False), field["df"].read_number()
    if not field["satterthwaite_derivatives"].is_null:
        derivatives = field["satterthwaite_derivatives"].read_array(None, size, size, finite=False)
        return SatterthwaiteCovariance(matrix, df, partial(np.asarray, derivatives))
    if (robust := field["robust"]).is_null:
        return Covariance(matrix, df)
    covariance = SandwichCovariance(
        matrix,
        df,
        estimator=robust["estimator"].read_string(),
        inestimable_directions=robust["inestimable_directions"].read_array(size, None),
        unscaled_variances=unscaled_covariance.diagonal(),
        cluster_counts=cluster_counts,
        lag_count=robust["lags"].read_optional(Field.read_integer),
        is_semidefinite=robust["semidefinite"].read_boolean(),
    )
    if (cr2 := field["cr2"]).is_null:
        return covariance
    whitening = cr2["whitening"].read_array(size, None)
    return CR2Covariance(
        **vars(covariance), shared_directions=whitening, leverages=_decode_leverages(cr2, whitening.shape[1])
    )


def _decode_leverages(field: Field, rank: int) -> ClusterLeverages | PooledLeverages:
    if not field["pooled"].is_null:
        return PooledLeverages(*(stack.read_array(None, rank, rank) for stack in field["pooled"].read_list(3)))
    leverages = field["leverages"].read_array(None, None)
    return ClusterLeverages(leverages, field["factors"].read_array(*leverages.shape, rank))
