"""The rows at the foot of a table: sample sizes, fit statistics and the kind of standard errors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glmkit._inference.coefficients import build_statistics_series
from glmkit._inference.random_effect_tables import build_component_estimates
from glmkit._messages import format_count, validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit._model.robust.sandwich import SandwichCovariance
from glmkit._reporting.labels import Labels, get_variable_name
from glmkit._reporting.mixed_summary import describe_estimation
from glmkit._reporting.tables.cells import format_coefficients

_DEFAULT_STATISTICS = {
    "theta": "Theta",
    "precision": "Precision",
    "power": "Power",
    "guess": "Guess rate",
    "lapse": "Lapse rate",
    "icc": "ICC",
    "r_squared": "R²",
    "adj_r_squared": "Adjusted R²",
    "r_squared_marginal": "Marginal R²",
    "r_squared_conditional": "Conditional R²",
    "pseudo_r_squared": "McFadden's R²",
    "aic": "AIC",
}
_STATISTIC_LABELS = _DEFAULT_STATISTICS | {
    "bic": "BIC",
    "loglik": "Log-likelihood",
    "mse": "Mean squared error",
    "df_resid": "Residual df",
    "dropped": "Rows dropped",
    "f_statistic": "F",
    "f_p_value": "p-value of F",
}
_LIKELIHOOD_STATISTICS = ("aic", "bic", "loglik", "deviance", "null_deviance")
_COUNT_STATISTICS = ("nobs", "dropped", "df_resid")

type FooterRows = dict[str, str]  # the text of one model, by the label of the row


def build_footer(
    columns: Sequence[Sequence[FittedModel]], labels: Labels, statistics: Sequence[str] | None
) -> dict[str, list[str]]:
    """The cells of each row, by its label. A column of several models shows what they share, and a range of counts."""
    models = [model for column in columns for model in column]
    values = {id(model): build_statistics_series(model) for model in models}
    for name in statistics or ():
        validate_choice("statistics", name, dict.fromkeys(key for series in values.values() for key in series.index))
    names = list(_DEFAULT_STATISTICS if statistics is None else statistics)
    names = [name for name in names if any(name in series for series in values.values())]
    outcomes = {_describe_outcome(model, labels) for model in models}
    has_levels = any(_get_event_level(model) is not None or model.family.is_categorical for model in models)
    shows_family = len({_describe_family(model) for model in models}) > 1 or any(model.uses_firth for model in models)
    group_labels = _label_groupings(models, labels)
    groups = (
        lambda model: {"Outcome": _describe_outcome(model, labels)} if len(outcomes) > 1 or has_levels else {},
        lambda model: {"Model": _describe_family(model)} if shows_family else {},
        lambda model: _count_observations(model, labels, group_labels),
        lambda model: _format_variance_components(model, labels, group_labels),
        lambda model: _format_statistics(values[id(model)], names),
        lambda model: {"Standard errors": _describe_errors(model)},
    )
    footer: dict[str, list[str]] = {}
    residual_label = f"SD: {labels.get_name('Residual')}"
    for build_rows in groups:
        rows: dict[str, list[str]] = {}
        for index, column in enumerate(columns):
            for label, text in _merge_rows([build_rows(model) for model in column]).items():
                rows.setdefault(label, [""] * len(columns))[index] = text
        footer |= sorted(rows.items(), key=lambda row: row[0] == residual_label)  # after every model's groups
    return {label: cells for label, cells in footer.items() if any(cells)}


def _merge_rows(models: list[FooterRows]) -> FooterRows:
    merged = {}
    for label in dict.fromkeys(label for rows in models for label in rows):
        texts = list(dict.fromkeys(rows.get(label, "") for rows in models))
        if len(texts) == 1:
            merged[label] = texts[0]
        elif all(text.replace(",", "").isdecimal() for text in texts):
            texts.sort(key=lambda text: (len(text), text))
            merged[label] = f"{texts[0]}–{texts[-1]}"
        elif label in ("Outcome", "Model", "Standard errors"):
            merged[label] = "; ".join(texts)
    return merged


def _get_event_level(model: FittedModel) -> object:
    """The level of a two-level factor response whose probability is modelled."""
    outcomes = model.design.outcomes
    return None if outcomes is None or model.family.is_categorical or outcomes == (False, True) else outcomes[1]


def _describe_outcome(model: FittedModel, labels: Labels) -> str:
    response, level = model.design.specification.response, _get_event_level(model)
    name = labels.get_expression(response)
    return name if level is None else f"{name}: {labels.get_level(get_variable_name(response), level)}"


def _describe_family(model: FittedModel) -> str:
    settings = [model.family.name.replace("_", " "), model.family.link.name]
    if model.random_effects is not None and describe_estimation(model, model.random_effects) == "REML":
        settings.append("REML")
    return ", ".join([*settings, "Firth"] if model.uses_firth else settings)


def _label_groupings(models: Sequence[FittedModel], labels: Labels) -> dict[str, str]:
    """The label for each grouping's name. `a:b` and `b:a` share that of the first, and so share their rows."""
    first_names: dict[frozenset[str], str] = {}
    names = [grouping.name for model in models for grouping in model.design.groupings]
    return {name: labels.get_name(first_names.setdefault(frozenset(name.split(":")), name)) for name in names}


def _count_observations(model: FittedModel, labels: Labels, group_labels: dict[str, str]) -> FooterRows:
    rows, family, response = {"N": f"{model.nobs:,}"}, model.family, model.response
    if family.is_probability and family.is_discrete and not family.is_categorical:
        is_unweighted = response.weight_sum == model.nobs and not response.non_integer_count
        if is_unweighted:
            rows["Events"] = f"{response.weighted_sum:,.0f}"
    for grouping in model.design.groupings:
        rows[f"Groups: {group_labels[grouping.name]}"] = f"{grouping.level_count:,}"
    if isinstance(covariance := model.covariance, SandwichCovariance):
        for name, count in zip(model.design.specification.clusters, covariance.cluster_counts):
            rows[f"Clusters: {labels.get_name(name).strip('()')}"] = f"{count:,}"
    return rows


def _format_variance_components(model: FittedModel, labels: Labels, group_labels: dict[str, str]) -> FooterRows:
    if model.random_effects is None:
        return {}
    rows = {}
    for group, quantity, term, estimate in build_component_estimates(model).itertuples(index=False):
        terms = ", ".join(map(labels.get_name, term.split(", ")))
        label = f"{'SD' if quantity == 'sd' else 'Correlation'}: {group_labels.get(group) or labels.get_name(group)}"
        text = "Not estimable" if np.isnan(estimate) else _format_statistic(quantity, estimate)
        rows[label if term == group == "Residual" else f"{label} ({terms})"] = text
    return rows


def _format_statistics(values: pd.Series, names: list[str]) -> FooterRows:
    return {
        _STATISTIC_LABELS.get(name, name.replace("_", " ").capitalize()): _format_statistic(
            name, values.get(name, np.nan)
        )
        for name in names
    }


def _format_statistic(name: str, value: float) -> str:
    if np.isnan(value):
        return ""
    if np.isinf(value):
        return "∞" if value > 0 else "-∞"
    if name in _COUNT_STATISTICS and value.is_integer():
        return f"{value:,.0f}"
    if name in (*_LIKELIHOOD_STATISTICS, *_COUNT_STATISTICS):
        return f"{value:,.1f}"
    return (
        f"{value:z.3f}"
        if "r_squared" in name or name in ("icc", "cor")
        else format_coefficients([value], np.nan, None)[0]
    )


def _describe_errors(model: FittedModel) -> str:
    covariance = model.covariance
    if not isinstance(covariance, SandwichCovariance):
        return "Model-based" if model.solution.smoothing is None else "Model-based (Bayesian)"
    if covariance.lag_count is not None:
        return f"Newey-West (HAC), {format_count(covariance.lag_count, 'lag')}"
    return f"{'Clustered' if covariance.cluster_counts else 'Robust'} ({covariance.estimator})"
