"""Assignment of columns to the roles x, hue, col and row."""

from collections.abc import Iterable, Mapping, Sequence

from glmkit._inference.grid import get_exposure_variables
from glmkit._messages import format_suggestion
from glmkit._model.fitted_model import FittedModel
from glmkit._plotting.data.dimensions import (
    Dimensions,
    build_dimension,
    get_part_variables,
    has_continuous_x,
    to_value_list,
)
from glmkit._plotting.data.groups import GROUP_ROLES, get_group_shape
from glmkit.exceptions import DataError

MAX_LEVELS = 60
MAX_PANELS = 100
MAX_GROUP_CURVES = 1_000  # of a grouping column as hue, which needs no legend


def validate_predictors(models: Sequence[FittedModel], names: Iterable[str]) -> None:
    """Raise DataError for a name that is a predictor of none of `models`."""
    predictors = list(
        dict.fromkeys(
            name
            for model in models
            for name in (*model.design.formula.variables, *model.design.formula.group_variables)
        )
    )
    for name in names:
        if name not in predictors:
            raise DataError(f"{name!r} is not a predictor. {format_suggestion(name, predictors, 'predictors')}")


def build_dimensions(
    models: Sequence[FittedModel], column_names: Mapping[str, str | None], at: Mapping[str, object], part: str | None
) -> Dimensions:
    dimensions = {
        role: build_dimension(models, name, role, at.get(name))
        for role, name in _assign_roles(models, column_names, at, part).items()
        if name is not None
    }
    shape = get_group_shape(dimensions)
    panel_count = shape.get("col", 1) * shape.get("row", 1)
    for role, level_count in shape.items():
        name = dimensions[role].name
        if has_continuous_x(dimensions) and name == dimensions["x"].name:
            raise DataError(f"{name!r} is along the x axis, so it cannot be the {role} too. Choose another {role}.")
        is_group_hue = role == "hue" and any(name in model.design.formula.group_variables for model in models)
        max_levels = MAX_GROUP_CURVES if is_group_hue else MAX_LEVELS
        if level_count > max_levels or (role != "hue" and panel_count > MAX_PANELS):
            raise DataError(
                f"{role}={name!r} has {level_count:,} levels, and a plot can show {max_levels:,}, in "
                f"{MAX_PANELS} panels at most. Choose some with at={{{name!r}: [...]}}."
            )
    return dimensions


def _assign_roles(
    models: Sequence[FittedModel], column_names: Mapping[str, str | None], at: Mapping[str, object], part: str | None
) -> dict[str, str | None]:
    """Choose a default x, and give each predictor with several values in `at` an unused role."""
    column_names = dict(column_names)
    predictors = [
        name
        for model in models
        for name in get_part_variables(model.design, part) or model.design.formula.variables
        if name not in get_exposure_variables(model)
    ]
    assigned = [name for name in column_names.values() if name is not None]
    varying = [name for name, values in at.items() if len(to_value_list(values)) > 1]
    if column_names["x"] is None:
        candidates = [name for name in predictors if name in varying] + [name for name in predictors if name not in at]
        unassigned = [name for name in candidates if name not in assigned]
        column_names["x"] = next(iter(unassigned or predictors), None)
    elif predictors:
        validate_predictors(models, [column_names["x"]])
    validate_predictors(models, [name for name in at if name not in assigned])
    unused_roles = [role for role in GROUP_ROLES if column_names[role] is None]
    unassigned = [name for name in varying if name not in column_names.values()]
    return column_names | dict(zip(unused_roles, unassigned))
