"""Seeded tables. The response is `y`, numeric columns are `x0`, `x1`..., and `f6` is a factor of 6 levels."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

ROWS_PER_LEVEL = 100


def get_true_slopes(numeric_count: int) -> pd.Series:
    indices = np.arange(numeric_count)
    slopes = (-1.0) ** indices * np.linspace(0.7, 0.2, numeric_count) / np.sqrt(max(numeric_count, 1))
    return pd.Series(slopes, index=[f"x{j}" for j in indices])


def simulate_table(
    row_count: int,
    response: str,
    numeric_count: int = 0,
    factors: tuple[int, ...] = (),
    *,
    exposure: bool = False,
    rare_levels: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Draw from one fixed model: the seed changes the sample, never the coefficients."""
    rng = np.random.default_rng(seed)
    slopes = get_true_slopes(numeric_count)
    numeric_values = rng.standard_normal((numeric_count, row_count))
    data = pd.DataFrame(numeric_values.T, columns=slopes.index, copy=False)
    eta = 0.5 + slopes.to_numpy() @ numeric_values
    for nominal_level_count in factors:
        # A scaled-down run has fewer levels, so that none is separated.
        level_count = min(nominal_level_count, max(2, row_count // ROWS_PER_LEVEL))
        codes = (
            _draw_skewed_codes(rng, row_count, level_count)
            if rare_levels
            else rng.integers(level_count, size=row_count)
        )
        data[f"f{nominal_level_count}"] = pd.Categorical.from_codes(codes, [f"l{k:04d}" for k in range(level_count)])
        eta += 0.3 * np.sin(nominal_level_count + np.arange(level_count))[codes]
    if exposure:
        data["exposure"] = rng.uniform(0.5, 3, row_count)
        data["w"] = rng.integers(1, 4, row_count).astype(float)
        eta += np.log(data["exposure"].to_numpy())
    data["y"] = _draw_response(rng, response, eta)
    return data


def _draw_skewed_codes(rng: np.random.Generator, row_count: int, level_count: int) -> np.ndarray:
    """Draw level codes with frequencies proportional to rank ** -3, and at least 15 of each."""
    frequencies = 1 / np.arange(1, level_count + 1) ** 3
    guaranteed = np.repeat(np.arange(level_count), 15)
    remaining = rng.choice(level_count, row_count - len(guaranteed), p=frequencies / frequencies.sum())
    return rng.permutation(np.concatenate([guaranteed, remaining]))


def _draw_response(rng: np.random.Generator, response: str, eta: np.ndarray) -> np.ndarray | pd.Categorical:
    row_count = len(eta)
    match response:
        case "gaussian":
            return rng.normal(eta)
        case "logit":
            return (rng.random(row_count) < expit(eta)).astype(int)
        case "probit":
            return (rng.random(row_count) < ndtr(eta)).astype(int)
        case "poisson":
            return rng.poisson(np.exp(eta))
        case "gamma":
            return rng.gamma(3, np.exp(eta) / 3)
        case "negbin":
            return rng.poisson(rng.gamma(2, np.exp(eta) / 2))
        case "ordinal":
            codes = np.searchsorted([-1, 0, 1, 2], rng.logistic(eta))
            return pd.Categorical.from_codes(codes, list("abcde"), ordered=True)
        case "multinomial":
            utilities = np.outer(eta, [0, 1, -1, 0.5]) + rng.gumbel(size=(row_count, 4))
            return pd.Categorical.from_codes(utilities.argmax(axis=1), list("abcd"))
    raise ValueError(f"response={response!r} is not a supported distribution")


def add_missing_values(data: pd.DataFrame) -> pd.DataFrame:
    """Set 2% of a numeric column, a factor and the response to missing."""
    rng = np.random.default_rng(1)
    factor = data.select_dtypes("category").columns[0]
    return data.assign(**{name: data[name].mask(rng.random(len(data)) < 0.02) for name in ("x0", factor, "y")})


def convert_factors_to_text(data: pd.DataFrame) -> pd.DataFrame:
    return data.astype(dict.fromkeys(data.select_dtypes("category"), "str"))


def convert_factors_to_codes(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(**{name: data[name].cat.codes.astype(int) for name in data.select_dtypes("category")})


def sort_rows(data: pd.DataFrame) -> pd.DataFrame:
    """Sort by the factors and then the response, so that no contiguous slice is a representative sample."""
    return data.sort_values([*data.select_dtypes("category"), "y"], ignore_index=True)


def simulate_correlated_columns(row_count: int, column_count: int) -> pd.DataFrame:
    """Draw variables in different units that share one latent variable."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((column_count, row_count))
    latent = rng.standard_normal(row_count)
    for j, column in enumerate(values):
        column += np.cos(j) * latent + 5
        column *= 1 + j
    return pd.DataFrame(values.T, columns=[f"x{j}" for j in range(column_count)], copy=False)


def simulate_forced_choice_trials(row_count: int) -> pd.DataFrame:
    """A four-choice task: three observers, three eccentricities and a dozen patch sizes at each."""
    rng = np.random.default_rng(0)
    observer, eccentricity_index = rng.integers(3, size=(2, row_count))
    patchsize = np.linspace(-0.9, 0.1, 12)[rng.integers(12, size=row_count)] + 0.15 * eccentricity_index
    p = 0.25 + 0.75 * expit(1 + 3 * patchsize - 0.8 * eccentricity_index + 0.2 * observer)
    return pd.DataFrame(
        {
            "observer": np.array(["A", "B", "C"])[observer],
            "eccent": 2.0 ** (eccentricity_index + 1),
            "patchsize": patchsize,
            "correct": (rng.random(row_count) < p).astype(float),
        }
    )
