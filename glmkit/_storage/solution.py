"""Encodes a Solution: the working columns, their coefficients, and any separation or smoothing."""

from collections.abc import Sequence

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family
from glmkit._formula.contrasts import Subterm
from glmkit._formula.design import Design
from glmkit._linalg.cone import Cone
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.matrix_layout import MatrixLayout, NumericColumn, assemble_matrix_layout
from glmkit._optimize.aliasing import build_working_columns
from glmkit._optimize.parameter_layout import ParameterLayout
from glmkit._optimize.problem import Reparameterization
from glmkit._optimize.separation import Separation
from glmkit._optimize.smoothing import Smoothing
from glmkit._optimize.solution import Solution
from glmkit._storage.fields import Field, Record


def encode_working_columns(solution: Solution) -> Record:
    layout, reparameterization = solution.layout, solution.reparameterization
    kept = np.flatnonzero(~reparameterization.aliased)
    replaced = to_dense(reparameterization.coding[layout.expanded_column_count :]).nonzero()[1]
    combinations = to_dense(reparameterization.centered_to_working[:, replaced])
    return {
        "centers": layout.column_centers,
        "scales": layout.column_scales,
        "aliased": np.flatnonzero(reparameterization.aliased),
        "null_space": reparameterization.null_space,
        "replacements": [{"column": column, "combination": own} for column, own in zip(kept[replaced], combinations.T)],
        "working_scales": reparameterization.column_scales,
        "working_sums_of_squares": reparameterization.sums_of_squares,
    }


def encode_estimates(solution: Solution) -> Record:
    separation, smoothing = solution.separation, solution.smoothing
    return {
        "parameters": solution.parameters,
        "held": np.flatnonzero(~solution.free),
        "engine": solution.engine,
        "separation": separation
        and {
            "direction": separation.direction,
            "undetermined_space": separation.undetermined_space,
            "held": np.flatnonzero(separation.frozen),
            "cone_generators": separation.cone.generators,
            "cone_axis": separation.cone.axis,
            "cone_center": separation.cone.center,
            "cone_incomplete": not separation.cone.is_complete,
        },
        "smoothing": smoothing
        and {
            "penalty": smoothing.penalty,
            "information": smoothing.information,
            "edf": smoothing.edf,
            "dispersion_divisor": smoothing.dispersion_divisor,
        },
    }


def restore_matrix_layout(
    subterms: Sequence[Subterm], row_count: int, centers: Array, scales: Array, centred: bool = True
) -> MatrixLayout:
    return assemble_matrix_layout(
        subterms,
        row_count,
        lambda index, product, _: NumericColumn(product, float(centers[index]), float(scales[index])),
        centred,
    )


def decode_solution(columns: Field, estimates: Field, design: Design, family: Family, row_count: int) -> Solution:
    count = len(design.column_names)
    centers, scales = columns["centers"].read_array(count), columns["scales"].read_array(count)
    layout = restore_matrix_layout(design.subterms, row_count, centers, scales)
    reparameterization = _decode_reparameterization(columns, layout, family)
    size = reparameterization.parameter_layout.size
    return Solution(
        family=family,
        layout=layout,
        reparameterization=reparameterization,
        parameters=estimates["parameters"].read_array(size),
        free=~estimates["held"].read_mask(size),
        loss=None,
        separation=estimates["separation"].read_optional(lambda field: _decode_separation(field, size)),
        engine=estimates["engine"].read_string(),
        smoothing=_decode_smoothing(estimates["smoothing"], size) if design.formula.smooth_terms else None,
    )


def _decode_reparameterization(field: Field, layout: MatrixLayout, family: Family) -> Reparameterization:
    count = len(layout.column_scales)
    aliased = field["aliased"].read_mask(count)
    kept = np.flatnonzero(~aliased)
    residuals = {
        replacement["column"].read_integer(0, count): replacement["combination"].read_array(count)
        for replacement in field["replacements"].read_list()
    }
    centered_to_working, coding, residual_columns = build_working_columns(layout, kept, residuals)
    return Reparameterization(
        centered_to_working=centered_to_working,
        coding=coding,
        residual_columns=residual_columns,
        aliased=aliased,
        null_space=field["null_space"].read_array(count, count - len(kept)),
        sums_of_squares=field["working_sums_of_squares"].read_array(len(kept)),
        column_scales=field["working_scales"].read_array(len(kept)),
        parameter_layout=ParameterLayout.from_column_parts(layout.column_parts[kept].tolist(), family),
    )


def _decode_separation(field: Field, size: int) -> Separation:
    space = field["undetermined_space"].read_array(size, None)
    dimension = space.shape[1]
    cone = Cone(
        field["cone_generators"].read_array(None, dimension),
        field["cone_axis"].read_array(dimension),
        field["cone_center"].read_array(dimension, finite=False),
        not field["cone_incomplete"].read_optional(Field.read_boolean),
    )
    return Separation(field["direction"].read_array(size), space, field["held"].read_mask(size), cone)


def _decode_smoothing(field: Field, size: int) -> Smoothing:
    return Smoothing(
        field["penalty"].read_array(size),
        field["information"].read_array(size, size),
        field["edf"].read_array(size),
        field["dispersion_divisor"].read_number(),
    )
