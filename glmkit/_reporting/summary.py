"""The summary of a fit."""

import numpy as np

from glmkit._formula.expressions import Expression
from glmkit._formula.row_subset import Condition, Predicate
from glmkit._inference.coefficients import build_wald_coefficient_table, collect_family_statistics, compute_aic
from glmkit._inference.model_terms import has_multiple_parts, has_smooths, is_linear_mixed, is_mixed
from glmkit._inference.random_effect_tables import build_component_estimates, require_random_effects
from glmkit._inference.smooth_terms import build_smooth_table
from glmkit._messages import format_count, format_values
from glmkit._model.fit_warnings import describe_limits, get_separated_names
from glmkit._model.fitted_model import FittedModel
from glmkit._model.robust.diagnostics import describe_inestimable_errors
from glmkit._model.robust.sandwich import SandwichCovariance
from glmkit._reporting.mixed_summary import describe_estimation, describe_groups, list_singular_terms
from glmkit._reporting.text_table import TextSummary, format_number, format_table

_MAX_TABLE_ROWS = 40
_MAX_LISTED_NAMES = 5
_STATISTIC_LABELS = {"r_squared": "R²"}


def build_summary(model: FittedModel) -> TextSummary:
    table = build_wald_coefficient_table(model)
    notes = [_describe_statistics(model), _describe_tests(model), *_list_caveats(model)]
    if len(table) > _MAX_TABLE_ROWS:
        notes.insert(0, f"... and {len(table) - _MAX_TABLE_ROWS:,} more coefficients: see .coefs()")
    formatted = format_table(table.head(_MAX_TABLE_ROWS))
    subtables = {}
    if has_smooths(model):
        subtables["Smooth terms"] = format_table(build_smooth_table(model))
    if is_mixed(model):
        subtables["Random effects"] = format_table(build_component_estimates(model))
        notes += list_singular_terms(require_random_effects(model, "The summary"))
    return TextSummary(model.design.formula.text, _build_header_lines(model), formatted, notes, subtables)


def _build_header_lines(model: FittedModel) -> list[str]:
    family, design = model.family, model.design
    settings = [f"{family.name} family", f"{family.link.name} link"]
    if family.link.floor > 0:
        settings.append(f"guess {family.link.floor:g}")
    if model.uses_firth:
        settings.append("Firth's bias reduction")
    if is_mixed(model):
        settings.append(describe_estimation(model, require_random_effects(model, "The summary")))
    else:
        settings.append(f"{model.solution.engine} engine")
    sample_size = format_count(model.nobs, "observation")
    if model.dropped_count:
        names = format_values([name for name, count in model.missing_counts.items() if count], _MAX_LISTED_NAMES)
        sample_size += f"; {model.dropped_count:,} dropped for missing values in {names}"
    lines = [", ".join(settings), sample_size]
    if is_mixed(model):
        lines.append(describe_groups(model))
    if has_multiple_parts(model):
        descriptions = family.describe_parts()
        lines.append(f"mean part: {descriptions['mean']}")
        lines += [
            f"{name} part: {descriptions[name]}; {part.option}={part.text!r}"
            for name, part in design.formula.parts.items()
        ]
    if response := family.describe_response(design.specification.response.name, design.outcomes):
        lines.append(response)
    if (offset := design.specification.offset_argument) is not None:
        lines.append(f"offset: {_describe_option(offset, 'offset').removeprefix('offset(').removesuffix(')')}")
    if design.specification.subset is not None:
        lines.append(f"subset: {describe_condition(design.specification.subset)}")
    return lines


def _describe_option(expression: Expression, option: str) -> str:
    return "given as an array" if expression.columns == (f"({option})",) else expression.name


def describe_condition(condition: Condition) -> str:
    if isinstance(condition, Predicate):
        return _describe_option(condition.expression, "subset")
    operands = [f"({describe_condition(operand)})" for operand in condition.operands]
    return f"!{operands[0]}" if condition.operator == "!" else f" {condition.operator} ".join(operands)


def _describe_statistics(model: FittedModel) -> str:
    if is_mixed(model) or model.family.is_full_likelihood:
        is_restricted = is_linear_mixed(model) and require_random_effects(model, "The summary").uses_reml
        parts = [f"{'REML log' if is_restricted else 'Log'}-likelihood {format_number(model.loglik)}"]
    else:
        deviance, null_deviance = format_number(model.statistics.deviance), format_number(model.null_deviance)
        parts = [f"Deviance {deviance} on {round(model.df_resid, 1):,} df (null {null_deviance})"]
    if not np.isnan(aic := compute_aic(model)):
        parts.append(f"AIC {format_number(aic)}")
    statistics = collect_family_statistics(model)
    if model.family.has_dispersion and not is_linear_mixed(model):
        statistics["dispersion"] = model.dispersion
    for name, value in statistics.items():
        if not (np.isnan(value) or name.endswith("_std_error")):
            text = f"{_STATISTIC_LABELS.get(name, name)} {format_number(value, 4)}"
            error = statistics.get(f"{name}_std_error", np.nan)
            parts.append(text if np.isnan(error) else f"{text} (SE {error:.3g})")
    return ", ".join(parts)


def _describe_tests(model: FittedModel) -> str:
    covariance = model.covariance
    tests = "z tests" if np.isinf(covariance.df) else "t tests"
    if is_linear_mixed(model) and np.ndim(model.coefficient_df):
        tests += " on Satterthwaite df"
    if not isinstance(covariance, SandwichCovariance):
        return f"{tests} and 95% intervals"
    errors = f"{covariance.estimator} robust errors"
    if covariance.lag_count is not None:
        errors = f"Newey-West (HAC) errors with {format_count(covariance.lag_count, 'lag')}"
    if covariance.cluster_counts:
        tests += " on Satterthwaite df" if np.ndim(model.coefficient_df) else f" on {covariance.df:,} df"
        dimensions = zip(covariance.cluster_counts, model.design.specification.clusters)
        errors += " for " + " and ".join(f"{count:,} clusters in {name!r}" for count, name in dimensions)
    return f"{tests} and 95% intervals; {errors}"


def _list_caveats(model: FittedModel) -> list[str]:
    caveats = []
    is_aliased = model.solution.reparameterization.aliased
    if aliased_names := [name for name, aliased in zip(model.design.column_names, is_aliased) if aliased]:
        caveats.append(
            f"NaN for {format_values(aliased_names, _MAX_LISTED_NAMES)}: aliased with earlier terms, or a combination "
            "of levels with no rows."
        )
    if model.is_perfect_fit:
        caveats.append("The fit is exact, so its errors and tests reflect only rounding.")
    if diverging_names := get_separated_names(model):
        caveats.append(
            f"Separation: no finite estimate for {format_values(diverging_names, _MAX_LISTED_NAMES)}. See .check()."
        )
    return caveats + describe_limits(model) + describe_inestimable_errors(model)
