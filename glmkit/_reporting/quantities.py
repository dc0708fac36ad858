"""The name of what a model's coefficients, or their exponentials, estimate."""

import math
from typing import NamedTuple

from glmkit._formula.response import TransformedResponse
from glmkit._model.fitted_model import FittedModel

_PART_RATIOS = {"zero": "Odds ratio", "dispersion": "Ratio"}


class Quantity(NamedTuple):
    name: str  # such as "Odds ratio"
    log_factor: float = 1.0  # the ratio is exp(log_factor * coefficient); not 1 for a response such as log10(y)


def get_quantity(model: FittedModel, exp: bool, part: str = "mean") -> Quantity:
    ratio = Quantity(_PART_RATIOS[part]) if part in _PART_RATIOS else _find_mean_ratio(model)
    if exp:
        return ratio or Quantity("exp(coefficient)")
    is_log_ratio = ratio is not None and (part != "mean" or not model.family.link.is_identity)
    return Quantity(f"Log {ratio.name.lower()}" if ratio is not None and is_log_ratio else "Coefficient")


def _find_mean_ratio(model: FittedModel) -> Quantity | None:
    """None if a difference of linear predictors is not the logarithm of a ratio."""
    family, formula = model.family, model.design.formula
    link = family.get_link(model.auxiliary)
    if link.floor > 0 or link.ceiling < 1:
        return None
    if link.name == "logit":
        return Quantity("Odds ratio")
    if link.name == "cloglog" and not family.is_ordered:  # a cumulative model inverts the ratio
        return Quantity("Hazard ratio")
    if link.is_log:
        return Quantity(_name_log_link_ratio(model))
    response = formula.typed_response
    is_shifted = isinstance(response, TransformedResponse) and response.shift != 0
    if link.is_identity and formula.response_log_base is not None and not is_shifted:
        return Quantity("Geometric mean ratio", math.log(formula.response_log_base))
    return None


def _name_log_link_ratio(model: FittedModel) -> str:
    family, response = model.family, model.response
    if family.is_probability:
        return "Risk ratio"
    if not family.is_discrete and (family.variance_power != 1 or response.non_integer_count):
        return "Mean ratio"
    is_binary = (response.minimum, response.maximum) == (0, 1) and not response.non_integer_count
    return "Risk ratio" if is_binary and not model.design.formula.offsets else "Rate ratio"
