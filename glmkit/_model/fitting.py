"""Fits a model: specification, design, optimization problem, solution and covariance."""

from dataclasses import replace

from glmkit._data.blas_threads import limit_blas_threads
from glmkit._data.tables import AnyTable
from glmkit._families.base import Family
from glmkit._families.registry import create_family
from glmkit._formula.design_builder import TrainingData, build_design
from glmkit._linalg.matrix_layout import LAYOUT_SAMPLE_SIZE, build_matrix_layout
from glmkit._messages import validate_magnitude
from glmkit._model.assembly import assemble_model, warn_of_inestimable_standard_errors
from glmkit._model.fit_warnings import emit_fit_warnings
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.option_validation import normalize_options
from glmkit._model.options import FitOptions
from glmkit._model.specification import CallScopes, build_specification
from glmkit._optimize.problem import Problem
from glmkit._optimize.solver import solve_problem


def fit_model(formula: str, source_table: AnyTable, options: FitOptions, scopes: CallScopes) -> ModelWithData:
    family = create_family(options.family, options.link, options.family_options)
    options = normalize_options(options, family)
    with limit_blas_threads():
        specification, table = build_specification(formula, source_table, options, family, scopes)
        training = build_design(specification, table, allow_missing=options.missing == "drop")
        training = replace(training, source_table=source_table)
        problem = build_problem(training, family, options)
        solution = solve_problem(problem, engine=options.engine)
        model = assemble_model(table, options, training, problem, solution)
    emit_fit_warnings(model)
    warn_of_inestimable_standard_errors(model)
    return model


def build_problem(training: TrainingData, family: Family, options: FitOptions) -> Problem:
    design, rows, response = training.design, training.rows, training.response
    response_name = design.specification.response.name
    validate_magnitude(response_name, max(abs(response.minimum), abs(response.maximum)))
    sample = rows.sample_rows(LAYOUT_SAMPLE_SIZE)
    family = family.with_outcomes(design.outcomes).validate_response(
        response_name, response, has_weights=sample.weights is not None, has_trials=sample.trials is not None
    )
    layout = build_matrix_layout(design.subterms, sample, rows.row_count)
    return Problem(
        rows,
        layout,
        family,
        response,
        training.outcome_totals,
        uses_firth=options.method == "firth",
        random_designs=design.random_designs,
        group_level_counts=tuple(grouping.level_count for grouping in design.groupings),
        uses_reml=bool(design.random_designs) and family.is_least_squares and options.method != "ml",
        quadrature_points=int(options.quadrature_points or 1),
    )
