"""Resolves a keyword argument that has the name of both a parameter of a method and a predictor."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, signature
from numbers import Real
from typing import Concatenate

import pandas as pd

from glmkit._formula.model_frame import OFFSET_COLUMN
from glmkit._inference.grid import get_levels, is_factor, merge_grid_values
from glmkit._inference.mean_function import RANDOM_EFFECT_MODES
from glmkit._inference.prediction import SCALES
from glmkit._methods.base import FitBase
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import DataError


def resolve_predictor_keywords[F: FitBase, **P, R](
    method: Callable[Concatenate[F, P], R],
) -> Callable[Concatenate[F, P], R]:
    """Decorate a method that takes `at=` and `**values`, so that a predictor may have the name of any parameter.

    A value that is valid for only one of the two goes to that one. A value that is valid for both raises DataError.
    """
    keyword_kinds = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    parameters = {name for name, parameter in signature(method).parameters.items() if parameter.kind in keyword_kinds}

    @wraps(method)
    def call_method(fit: F, /, *args: P.args, **kwargs: P.kwargs) -> R:
        shared_names = [name for name in kwargs if name in parameters and _is_variable(fit._model, name)]
        predictor_names = [name for name in shared_names if _is_predictor_argument(fit._model, name, args, kwargs)]
        if predictor_names:
            value_names = [name for name in kwargs if name in predictor_names or name not in parameters]
            values = {name: kwargs.pop(name) for name in value_names}
            kwargs["at"] = merge_grid_values(kwargs.get("at"), values)  # type: ignore[arg-type]
        return method(fit, *args, **kwargs)

    return call_method


def _is_predictor_argument(
    model: FittedModel, name: str, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> bool:
    value = kwargs[name]
    if name in ("at", "new"):
        if name == "new" and args:
            return True
        is_valid_parameter = value is None or _is_table(value) or (name == "new" and _is_variable(model, value))
    else:
        new, at = args[0] if args else kwargs.get("new"), kwargs.get("at")
        is_in_new = new == name if isinstance(new, str) else new is not None
        if is_in_new or (isinstance(at, Mapping) and name in at):
            return False  # the predictor already has its values
        is_valid_parameter = _is_valid_parameter(model, name, kwargs)
    if is_valid_parameter and _is_valid_predictor(model, name, value):
        argument = repr(value) if pd.api.types.is_scalar(value) else "..."
        raise DataError(
            f"{name}={argument} is ambiguous, because {name!r} is both a predictor and a parameter of predict. For "
            f"the predictor, write predict(at={{{name!r}: {argument}}}). For the parameter, write "
            + (
                f"predict({argument})."
                if name == "new"
                else f"predict(new, {name}={argument}), where new is the data or fit.grid(...)."
            )
        )
    return not is_valid_parameter


def _is_valid_parameter(model: FittedModel, name: str, kwargs: Mapping[str, object]) -> bool:
    value = kwargs[name]
    match name:
        case "level":
            return isinstance(value, Real) and 0 < float(value) < 1
        case "scale":
            return isinstance(value, str) and value in SCALES
        case "interval":
            return isinstance(value, str) and value in ("confidence", "prediction")
        case "part":
            return value is None or (isinstance(value, str) and value in model.family.parts)
        case "random_effects":
            return isinstance(value, str) and value in RANDOM_EFFECT_MODES
        case "weights":
            return value is None or str(kwargs.get("interval")) == "prediction"
        case "offset":
            return value is None or OFFSET_COLUMN in model.design.formula.variables
        case _:
            return True


def _is_valid_predictor(model: FittedModel, name: str, value: object) -> bool:
    if value is None or _is_table(value):
        return False
    if is_factor(model, name):
        return not pd.api.types.is_scalar(value) or str(value) in map(str, get_levels(model, name))
    return not isinstance(value, str)


def _is_variable(model: FittedModel, value: object) -> bool:
    formula = model.design.formula
    return isinstance(value, str) and value in (*formula.variables, *formula.group_variables)


def _is_table(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")
