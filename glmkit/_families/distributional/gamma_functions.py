"""The log-gamma function and its derivatives, where SciPy's are too slow or cancel."""

from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array

_ORDERS = np.arange(2, 14, 2)
_BERNOULLI_NUMBERS = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730])
_MAX_SERIES_ARGUMENT = 1e-3  # of alpha * y


class GammaFunctions(NamedTuple):
    log_gamma: Array
    digamma: Array
    trigamma: Array


def evaluate_gamma_functions(x: Array) -> GammaFunctions:
    """For x > 0, to about 13 digits: Stirling's series at x + 8, and the recurrence down to x.

    The three share most of their work, so together they take less time than one of SciPy's polygamma functions.
    """
    shifted = x + 8
    inverse, log_shifted = 1 / shifted, np.log(shifted)
    square = inverse * inverse
    # The factors x + k and x + 7 - k of the recurrence are paired. Each product is divided by (x + 8) ** 2.
    first_pair, slope = (x * inverse) * (1 - inverse), (2 - 9 * inverse) * inverse
    product, reciprocal_sum = np.copy(first_pair), 1 / first_pair
    square_sum = reciprocal_sum * reciprocal_sum
    for k in (1, 2, 3):
        pair = first_pair + k * (7 - k) * square
        product *= pair
        pair **= -1
        reciprocal_sum += pair
        pair *= pair
        square_sum += pair
    log_gamma = (x - 0.5) * log_shifted - shifted + np.log(2 * np.pi) / 2 - np.log(product)
    log_gamma += inverse * _evaluate_polynomial(square, _BERNOULLI_NUMBERS / (_ORDERS * (_ORDERS - 1)))
    digamma = log_shifted - inverse / 2 - slope * reciprocal_sum
    digamma -= square * _evaluate_polynomial(square, _BERNOULLI_NUMBERS / _ORDERS)
    trigamma = inverse + slope * slope * square_sum
    trigamma += square * (0.5 - 2 * reciprocal_sum + inverse * _evaluate_polynomial(square, _BERNOULLI_NUMBERS))
    return GammaFunctions(log_gamma, digamma, trigamma)


def _evaluate_polynomial(x: Array, coefficients: Array) -> Array:
    """Horner's rule in place, which is twice as fast as NumPy's."""
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result += coefficient
        result *= x
    result += coefficients[0]
    return result


def sum_log_rising_factorial_by_row(y: Array, alpha: Array) -> tuple[Array, Array, Array]:
    """The sum over j < y of log(1 + j·alpha), its derivative in alpha, and minus its second, for one alpha a row."""
    # Where alpha * y is small, differences of gamma functions cancel, and a series in the power sums of j is exact.
    first_powers = y * (y - 1) / 2
    squares = first_powers * (2 * y - 1) / 3
    cubes, fourth_powers = first_powers**2, squares * (6 * first_powers - 1) / 5
    value = alpha * (first_powers - alpha * (squares / 2 - alpha * (cubes / 3 - alpha * fourth_powers / 4)))
    derivative = first_powers - alpha * (squares - alpha * (cubes - alpha * fourth_powers))
    curvature = squares - alpha * (2 * cubes - 3 * alpha * fourth_powers)
    index = np.flatnonzero((alpha * y > _MAX_SERIES_ARGUMENT) & (y > 1))
    counts, theta = y[index], 1 / alpha[index]
    # The term of j = 0 is 0. It is omitted, because it would dominate each function as theta nears 0.
    end, start = evaluate_gamma_functions(theta + counts), evaluate_gamma_functions(theta + 1)
    first, second = theta * (end.digamma - start.digamma), theta**2 * (start.trigamma - end.trigamma)
    value[index] = end.log_gamma - start.log_gamma - (counts - 1) * np.log(theta)
    derivative[index] = theta * (counts - 1 - first)
    curvature[index] = theta**2 * (counts - 1 - 2 * first + second)
    return value, derivative, curvature
