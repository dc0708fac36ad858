"""Encodes a whole regression model."""

import warnings
from dataclasses import replace

import numpy as np

from glmkit._arrays import Array
from glmkit._data.summaries import MAX_COUNTED_VALUES, ResponseSummary
from glmkit._families.base import Family
from glmkit._formula.design import Design
from glmkit._formula.smooths.bases import RadialBasis
from glmkit._inference.fit_statistics import compute_pseudo_r_squared
from glmkit._inference.model_terms import has_smooths, is_linear_mixed
from glmkit._inference.random_effect_tables import build_component_table
from glmkit._inference.term_wald_tests import compute_inverse_gram
from glmkit._inference.variance_partition import compute_variance_partition
from glmkit._model.final_pass import FitStatistics
from glmkit._model.loaded_model import COMPONENT_LEVEL, LoadedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.robust.sandwich import SandwichCovariance
from glmkit._optimize.solution import Solution
from glmkit._storage.covariance import decode_covariance, encode_covariance
from glmkit._storage.design import decode_design, encode_design
from glmkit._storage.expressions import UserFunctions
from glmkit._storage.family import decode_family, encode_family
from glmkit._storage.fields import Field, Record
from glmkit._storage.random_effects import decode_random_effects, encode_random_effects
from glmkit._storage.solution import decode_solution, encode_estimates, encode_working_columns
from glmkit._storage.summaries import (
    decode_column_summary,
    decode_nesting,
    decode_response_summary,
    encode_column_summary,
    encode_nesting,
    encode_response_summary,
)
from glmkit.exceptions import DataError, FitError, GlmkitWarning

# Profiling refits the model many times for each variance parameter, so a save does it only within these limits on the
# number of those parameters times the number of effects (linear models) or of rows (the others).
_MAX_LINEAR_PROFILE_SIZE, _MAX_GENERAL_PROFILE_SIZE = 200_000, 50_000
_MIN_ROWS_PER_LABEL = 5


def validate_coordinates(design: Design, include_coordinates: bool) -> None:
    for predictor in design.predictors:
        if not include_coordinates and predictor.smooth and isinstance(predictor.smooth.basis, RadialBasis):
            raise DataError(
                f"The knots of the thin-plate surface {predictor.name} are the coordinates of the fitted rows, so the "
                'file would reveal them. Pass include_coordinates=True to save them, or fit the smooth with bs="te".'
            )


def encode_regression(model: ModelWithData, include_coordinates: bool) -> Record:
    formula, rows = model.design.formula, model.problem.rows
    design, sample = encode_design(model.design, rows.row_count), rows.sample_rows(1)
    columns = {
        name: None if _is_identifier(model, name) else encode_column_summary(model.get_column_summary(name))
        for name in (*formula.variables, *formula.group_variables)
    }
    return {
        "family": encode_family(model),
        "design": design,
        "sample": {
            "rows": rows.row_count,
            "observations": model.nobs,
            "dropped": model.dropped_count,
            "missing": model.missing_counts,
            "weighted": sample.weights is not None,
            "trials": sample.trials is not None,
            "response": encode_response_summary(model.response),
            "columns": columns,
            "nesting": encode_nesting(model.nesting) if all(columns.values()) else None,
        },
        "working_columns": encode_working_columns(model.solution),
        "estimates": encode_estimates(model.solution) | {"firth": model.uses_firth},
        "inverse_information": model.statistics.unscaled_covariance,
        "covariance": encode_covariance(model, include_coordinates),
        "random_effects": model.random_effects
        and encode_random_effects(model.random_effects)
        | {
            "component_limits": _compute_component_limits(model),
            "inverse_gram": compute_inverse_gram(model) if _needs_inverse_gram(model) else None,
        },
        "statistics": _encode_statistics(model),
    }


def _is_identifier(model: ModelWithData, name: str) -> bool:
    """Whether a column's labels nearly identify rows, and are not levels of the model, as in `as.numeric(text)`."""
    design, counts = model.design, model.get_column_summary(name).level_counts
    predictors = zip(design.formula.predictors, design.predictors)
    level_counts = [len(predictor.levels or ()) for expression, predictor in predictors if name in expression.columns]
    level_counts += [grouping.level_count for grouping in design.groupings if name in grouping.columns]
    limit = max(MAX_COUNTED_VALUES, model.problem.rows.row_count // _MIN_ROWS_PER_LABEL, *level_counts)
    return counts is not None and len(counts.values) > limit


def _needs_inverse_gram(model: ModelWithData) -> bool:
    return is_linear_mixed(model) and not has_smooths(model) and bool(model.design.formula.terms)


def _compute_component_limits(model: ModelWithData) -> Array | None:
    effects = model.random_effects
    assert effects is not None
    size, limit = model.problem.rows.row_count, _MAX_GENERAL_PROFILE_SIZE
    if is_linear_mixed(model):
        size, limit = len(effects.modes), _MAX_LINEAR_PROFILE_SIZE
    if size * effects.variance_parameter_count > limit:
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=GlmkitWarning):
            return build_component_table(model, COMPONENT_LEVEL)[["conf_low", "conf_high"]].to_numpy()
    except FitError:
        return None


def _encode_statistics(model: ModelWithData) -> Record:
    statistics, family = model.statistics, model.family
    explained: dict[str, float] = {}
    if model.random_effects is not None:
        explained = compute_variance_partition(model)
    elif family.is_discrete and family.has_likelihood:
        explained = {"pseudo_r_squared": compute_pseudo_r_squared(model)}
    return {
        "loglik": model.loglik,
        "loss": statistics.loss,
        "deviance": statistics.deviance,
        "null_deviance": model.null_deviance,
        "pearson": statistics.pearson,
        "mse": statistics.mse,
        "shape_information": statistics.shape_information,
        "limit_fractions": statistics.limit_fractions,
        "explained_variation": explained,
    }


def decode_regression(document: Field, functions: UserFunctions, content: bytes) -> LoadedModel:
    sample, statistics, random = document["sample"], document["statistics"], document["random_effects"]
    part_options = {part["option"].read_string() for part in document["design"]["parts"].read_list()}
    family = decode_family(document["family"], part_options, functions)
    design = decode_design(document["design"], family.response_kind, functions)
    response = decode_response_summary(sample["response"])
    family = _adapt_family(family, design, response, sample)
    row_count = sample["rows"].read_integer(1)
    solution = decode_solution(document["working_columns"], document["estimates"], design, family, row_count)
    size, limits, inverse_gram = len(solution.parameters), None, None
    solution = replace(solution, loss=statistics["loss"].read_number())
    if design.random_designs:
        effects = decode_random_effects(random, design, size)
        solution = replace(solution, random_effects=effects)
        component_count = effects.variance_parameter_count + family.is_least_squares
        limits = random["component_limits"].read_optional(
            lambda field: field.read_array(component_count, 2, finite=False)
        )
        inverse_gram = random["inverse_gram"].read_optional(lambda field: field.read_array(size, size))
    unscaled, covariance = document["inverse_information"].read_array(size, size, finite=False), None
    if design.random_designs or not document["covariance"].is_null:
        covariance = decode_covariance(document["covariance"], unscaled, tuple(map(len, design.cluster_levels)))
    return LoadedModel(
        design=design,
        solution=solution,
        statistics=_decode_statistics(statistics, solution, unscaled),
        response=response,
        nobs=sample["observations"].read_integer(),
        dropped_count=sample["dropped"].read_integer(),
        missing_counts={name: count.read_integer() for name, count in sample["missing"].read_mapping().items()},
        uses_firth=document["estimates"]["firth"].read_boolean(),
        robust_covariance=covariance if isinstance(covariance, SandwichCovariance) else None,
        stored_covariance=covariance,
        stored_loglik=statistics["loglik"].read_number(),
        stored_null_deviance=statistics["null_deviance"].read_number(),
        stored_nesting=sample["nesting"].read_optional(decode_nesting),
        column_summaries={
            name: decode_column_summary(summary)
            for name, summary in sample["columns"].read_mapping().items()
            if not summary.is_null
        },
        explained_variation={
            name: value.read_number() for name, value in statistics["explained_variation"].read_mapping().items()
        },
        component_limits=limits,
        inverse_gram=inverse_gram,
        file_content=content,
    )


def _adapt_family(family: Family, design: Design, response: ResponseSummary, sample: Field) -> Family:
    if family.is_categorical and len(design.outcomes or ()) < 2:
        raise DataError(f"The field 'design.outcomes' must list two or more levels for the {family.name} family.")
    return family.with_outcomes(design.outcomes).validate_response(
        design.specification.response.name, response, sample["weighted"].read_boolean(), sample["trials"].read_boolean()
    )


def _decode_statistics(field: Field, solution: Solution, unscaled_covariance: Array) -> FitStatistics:
    def read_statistic(name: str) -> float:
        return np.float64(field[name].read_number())  # as in a fit, dividing it by 0 raises no error

    fractions = (pair.read_array(2).tolist() for pair in field["limit_fractions"].read_list())
    return FitStatistics(
        loss=solution.get_loss(),
        deviance=read_statistic("deviance"),
        pearson=read_statistic("pearson"),
        mse=read_statistic("mse"),
        unscaled_covariance=unscaled_covariance,
        shape_information=read_statistic("shape_information"),
        null_sums=None,
        limit_fractions=tuple((lower, upper) for lower, upper in fractions),
    )
