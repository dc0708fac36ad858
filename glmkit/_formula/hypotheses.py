"""Linear hypotheses about named coefficients, such as "a = b, c = 0"."""

import patsy

from glmkit._arrays import Array
from glmkit._messages import format_suggestion
from glmkit.exceptions import FormulaError


def parse_hypotheses(text: str | list[str], names: list[str]) -> tuple[Array, Array]:
    """The contrast matrix and the constants of `matrix @ coefficients = constants`."""
    try:
        constraint = patsy.DesignInfo(names).linear_constraint(text)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        origin = getattr(error, "origin", None)
        fragment = origin.code[origin.start :].split("=")[0].split(",")[0].strip() if origin else text
        reason = getattr(error, "message", error)
        raise FormulaError(
            f'{text!r} is not a linear hypothesis such as "a = b, c = 0": {reason}, at {fragment!r}. '
            f"{format_suggestion(fragment, names, 'coefficients')}"
        ) from None
    return constraint.coefs, constraint.constants.ravel()
