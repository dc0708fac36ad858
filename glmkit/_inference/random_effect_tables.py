"""The tables of a mixed model's variance components and conditional modes."""

from itertools import combinations

import numpy as np
import pandas as pd

from glmkit._inference.result_tables import compute_critical_value
from glmkit._model.fitted_model import FittedModel
from glmkit._model.loaded_model import COMPONENT_LEVEL, LoadedModel
from glmkit._model.model_with_data import require_rows
from glmkit._optimize.mixed.profile import MixedProfile
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit.exceptions import FitError, emit_warning


def require_random_effects(model: FittedModel, operation: str) -> RandomEffects:
    if model.random_effects is None:
        raise FitError(
            f"{operation} needs random effects, and this formula has none. Add a term such as (1 | subject)."
        )
    return model.random_effects


def build_component_estimates(model: FittedModel) -> pd.DataFrame:
    """Each term's standard deviations and then its correlations, and last the residual of a linear model."""
    rows = []
    for estimates in require_random_effects(model, "get_variance_components()").get_term_estimates():
        design = estimates.term.design
        group, names = model.design.groupings[design.group_index].name, design.column_names
        rows += [(group, "sd", name, deviation) for name, deviation in zip(names, estimates.deviations)]
        rows += [
            (group, "cor", f"{names[first]}, {names[second]}", estimates.correlations[first, second])
            for first, second in combinations(range(len(names)), 2)
        ]
    if model.family.is_least_squares:
        rows.append(("Residual", "sd", "Residual", np.sqrt(model.dispersion)))
    return pd.DataFrame(rows, columns=["group", "quantity", "term", "estimate"])


def build_component_table(model: FittedModel, level: float) -> pd.DataFrame:
    table, critical_value = build_component_estimates(model), compute_critical_value(level, np.inf)
    if isinstance(model, LoadedModel) and level == COMPONENT_LEVEL:
        if model.component_limits is not None:
            return table.assign(conf_low=model.component_limits[:, 0], conf_high=model.component_limits[:, 1])
        emit_warning(
            "conf_low and conf_high are NaN: profile limits need the fitted rows, and this model was too large to "
            "profile when it was saved. For the limits, fit the model again with gk.glm."
        )
        return table.assign(conf_low=np.nan, conf_high=np.nan)
    model = require_rows(model, f"get_variance_components() with a level other than {COMPONENT_LEVEL}")
    lower, upper = MixedProfile(model.problem, model.solution).compute_component_limits(critical_value).T
    return table.assign(conf_low=lower, conf_high=upper)


def build_random_effect_table(model: FittedModel, level: float) -> pd.DataFrame:
    effects, critical_value = (
        require_random_effects(model, "get_random_effects()"),
        compute_critical_value(level, np.inf),
    )
    tables = []
    for estimates, errors in zip(effects.get_term_estimates(), effects.compute_mode_errors()):
        design = estimates.term.design
        grouping = model.design.groupings[design.group_index]
        tables += [
            pd.DataFrame(
                {"group": grouping.name, "level": grouping.levels, "term": name, "estimate": modes, "std_error": error}
            )
            for name, modes, error in zip(design.column_names, estimates.modes, errors)
        ]
    table = pd.concat(tables, ignore_index=True)
    half_width = critical_value * table["std_error"]
    return table.assign(conf_low=table["estimate"] - half_width, conf_high=table["estimate"] + half_width)
