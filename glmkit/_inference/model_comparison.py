"""The table that compares models."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from glmkit._inference.coefficients import compute_aic, compute_bic
from glmkit._inference.cross_validation import cross_validate, has_data_dependent_basis
from glmkit._inference.folds import CrossValidation, Folds, build_folds
from glmkit._inference.model_terms import has_smooths, is_linear_mixed, is_mixed
from glmkit._inference.nested_models import (
    compute_nested_test,
    compute_observation_signature,
    count_parameters,
    has_same_observations,
    is_same_likelihood,
)
from glmkit._messages import format_values
from glmkit._model.assembly import assemble_model
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import RowValues, Seed
from glmkit._optimize.solver import solve_problem
from glmkit.exceptions import DataError

_CRITERION_COLUMNS = ["aic", "delta_aic", "bic"]
_CV_COLUMNS = ["cv_mse", "cv_deviance"]
_MIXED_TEST_NOTE = (
    "Tests are likelihood ratios. One that adds a variance allows for its boundary at zero, by an equal mixture of "
    "χ²(df - 1) and χ²(df)."
)


@dataclass
class ComparisonResult:
    table: pd.DataFrame
    std_errors: pd.DataFrame | None = None  # of the cross-validated columns
    notes: list[str] = field(default_factory=list)

    def mask_columns(self, columns: list[str], note: str) -> None:
        """Set `columns` to NaN, with `note` as the reason."""
        for frame in (self.table, self.std_errors):
            if frame is not None:
                frame[frame.columns.intersection(columns)] = np.nan
        self.notes.append(note)


def compare_models(
    named_models: dict[Hashable, ModelWithData], cv: CrossValidation | None, seed: Seed, groups: RowValues | None = None
) -> ComparisonResult:
    if groups is not None and cv is None:
        raise DataError("groups= assigns rows to folds, so it needs cv=, such as cv=5.")
    restricted_names = [name for name, model in named_models.items() if _uses_reml(model)]
    named_models = named_models | {name: _refit_by_maximum_likelihood(named_models[name]) for name in restricted_names}
    models = list(named_models.values())
    index = pd.Index(list(named_models), name="model", tupleize_cols=False)
    table = pd.DataFrame([_collect_statistics(model) for model in models], index)
    table.insert(table.columns.get_loc("bic"), "delta_aic", table["aic"] - table["aic"].min())
    result = ComparisonResult(table)
    if restricted_names:
        result.notes.append(
            f"Refitted by maximum likelihood (ML), because REML likelihoods depend on the fixed effects: "
            f"{format_values(restricted_names)}."
        )
    if any(map(is_mixed, models)) or _compares_log_likelihoods(models):
        table["deviance"] = [-2 * model.loglik for model in models]
    if any(map(is_mixed, models)):
        result.notes.append("With random effects, deviance is -2 log-likelihood.")
    if any(map(has_smooths, models)):
        result.notes.append("n_params and df count the effective parameters of smooths, so the tests are approximate.")
    folds = None if cv is None else build_folds(models, cv, seed, groups)
    if folds is not None:
        table[_CV_COLUMNS] = np.nan
        result.std_errors = table[_CV_COLUMNS].copy()

    signatures = [compute_observation_signature(model) for model in models] if len(models) > 1 else []
    matches_previous = [has_same_observations(*pair) for pair in pairwise(signatures)]
    if all(matches_previous):
        if folds is not None:
            _add_cross_validation(result, named_models, folds)
        _mask_incomparable_columns(result, models)
    else:
        result.mask_columns(["deviance", *_CRITERION_COLUMNS, "mse"], _describe_mismatch(models))

    tests = _compute_nested_tests(models, matches_previous)
    if any(tests) and any(map(is_mixed, models)):
        result.notes.append(_MIXED_TEST_NOTE)
    # The denominator df of a clustered test differ by row.
    has_df_resid = any(model.design.cluster_levels for model in models) and any("df_resid" in test for test in tests)
    for column in ["df", *(["df_resid"] if has_df_resid else []), "statistic", "p_value"]:
        table[column] = np.array([test.get(column, np.nan) for test in tests], dtype=float)
    return result


def _has_common_measure(models: list[ModelWithData]) -> bool:
    """Whether the likelihoods agree on which responses have a probability, as opposed to a density."""
    kinds = {(m.family.is_discrete, m.family.has_zero_mass and m.response.minimum == 0) for m in models}
    return len(kinds) == 1


def _compares_log_likelihoods(models: list[ModelWithData]) -> bool:
    """Whether some deviances are -2 log-likelihood, and those of the other families can be converted to match."""
    families = [model.family for model in models]
    return (
        any(family.is_full_likelihood for family in families)
        and len({family.deviance_kind for family in families}) > 1
        and all(family.has_likelihood and not family.has_dispersion for family in families)
        and _has_common_measure(models)
    )


def _uses_reml(model: ModelWithData) -> bool:
    return is_linear_mixed(model) and model.problem.uses_reml and not has_smooths(model)


def _refit_by_maximum_likelihood(model: ModelWithData) -> ModelWithData:
    problem, options = replace(model.problem, uses_reml=False), replace(model.options, method="ml")
    return assemble_model(model.table, options, model.training, problem, solve_problem(problem))


def _collect_statistics(model: ModelWithData) -> dict[str, float]:
    return {
        "n_params": count_parameters(model),
        "deviance": model.statistics.deviance,
        "aic": compute_aic(model),
        "bic": compute_bic(model),
        "mse": model.statistics.mse,
    }


def _add_cross_validation(result: ComparisonResult, named_models: dict[Hashable, ModelWithData], folds: Folds) -> None:
    uses_loglik = _compares_log_likelihoods(list(named_models.values()))
    scores = [cross_validate(model, folds, uses_loglik) for model in named_models.values()]
    result.table[_CV_COLUMNS] = np.array([score.means for score in scores])
    result.std_errors = pd.DataFrame([score.std_errors for score in scores], result.table.index, _CV_COLUMNS)
    for (name, model), score in zip(named_models.items(), scores):
        if np.isnan(score.means).any():
            result.notes.append(
                f"{name} cannot predict every held-out row: a fold holds all rows of a level, or its training rows "
                "cannot be fitted or are separated. Merge rare levels."
            )
        if model.table.is_lazy and has_data_dependent_basis(model):
            result.notes.append(f"On Dask data, {name} keeps in every fold the knots and centres of the whole table.")


def _mask_incomparable_columns(result: ComparisonResult, models: list[ModelWithData]) -> None:
    families = [model.family for model in models]
    shapes = {
        model.solution.parameters[model.parameter_layout.shape_slice].item()
        for model in models
        if model.family.conditions_on_shape and not any(map(is_mixed, models))
    }
    if _compares_log_likelihoods(models):
        result.notes.append("Across these families, each deviance is -2 log-likelihood.")
    elif len({family.deviance_kind for family in families}) > 1:
        note = "Deviances cannot be compared across families."
        if len({family.name for family in families}) == 1 and any("dispersion" in family.parts for family in families):
            note = 'To compare deviances and test a dispersion formula, give the other fits dispersion="~ 1".'
        result.mask_columns(["deviance", "cv_deviance"], note)
    elif len(shapes) > 1:
        result.notes.append("Each negbin deviance is at that model's own theta. Choose by AIC, cv_mse or the test.")
    if not _has_common_measure(models):
        result.mask_columns(_CRITERION_COLUMNS, "AICs cannot be compared between discrete and continuous families.")
    elif not all(family.has_likelihood for family in families):
        result.notes.append("A quasi family has no likelihood, and so no AIC.")
    if len({family.is_categorical for family in families}) > 1:
        note = "The squared errors of categories cannot be compared with those of numbers."
        result.mask_columns(["mse", "cv_mse"], note)


def _describe_mismatch(models: list[ModelWithData]) -> str:
    """Explain how the observations of the models differ."""
    consequence = "so their statistics cannot be compared"
    if len(responses := dict.fromkeys(model.design.specification.response.name for model in models)) > 1:
        return (
            f"The models have different responses ({format_values(responses)}), {consequence}. Give each the same one."
        )
    has_subset = any(model.options.subset is not None for model in models)
    remedy = f"Fit each to the same data{', with the same subset' if has_subset else ''}."
    if len(counts := dict.fromkeys(model.nobs for model in models)) > 1:
        if incomplete_names := dict.fromkeys(
            name for model in models for name, count in model.training.missing_counts.items() if count
        ):
            drop_remedy = f"Drop the rows with missing values in {format_values(incomplete_names)} first."
            remedy = f"{drop_remedy} {remedy}" if has_subset else drop_remedy
        return f"The models have different rows ({format_values(counts)} observations), {consequence}. {remedy}"
    return f"The models differ in their rows, partitions or weights, {consequence}. {remedy}"


def _compute_nested_tests(models: list[ModelWithData], matches_previous: list[bool]) -> list[dict[str, float]]:
    """Test each model against the previous one. The entry is empty if neither contains the other.

    As in R's anova, an F test takes its dispersion from the largest model, if that contains both.
    """
    largest = max(models, key=count_parameters)
    tests: list[dict[str, float]] = [{}]
    for pair, is_match in zip(pairwise(models), matches_previous):
        small, large = sorted(pair, key=count_parameters)
        shares_dispersion = (
            all(matches_previous)
            and large.family.has_dispersion
            and not is_mixed(largest)
            and is_same_likelihood(large, largest)
            and (large is largest or compute_nested_test(large, largest, largest) is not None)
        )
        test = compute_nested_test(small, large, largest if shares_dispersion else large) if is_match else None
        tests.append(test or {})
    return tests
