"""The table that `families` shows: a family for each scale of response."""

import pandas as pd

from glmkit._families.links import normalize_name

FAMILY_CATALOG = [
    ("metric", "normal", "identity", "gaussian", "dist ~ speed", "cars"),
    ("dichotomous", "Bernoulli", "logit", "binomial", "low ~ age + smoke", "birthwt"),
    ("nominal", "categorical", "softmax", "multinomial", "partic ~ hincome + children", "womenlf"),
    ("ordinal", "categorical", "cumulative logit", "ordinal", "Sat ~ Infl + Type + Cont", "housing"),
    ("count", "Poisson", "log", "poisson", "breaks ~ wool + tension", "warpbreaks"),
    ("proportion", "binomial", "logit", "binomial", "cbind(Menarche, Total - Menarche) ~ Age", "menarche"),
    ("overdispersed count", "negative binomial", "log", "negbin", "Days ~ Eth + Sex + Age + Lrn", "quine"),
    ("positive skewed", "gamma", "inverse", "gamma", "Volume ~ log(Girth) + log(Height)", "trees"),
]
# These scales are not aliases, since a name alone does not select a model with a second formula.
_DISTRIBUTIONAL_CATALOG = [
    (
        "count with extra zeros",
        "zero-inflated negative binomial",
        "log",
        "negbin",
        'art ~ fem + ment, zero_inflation="~ ment"',
        "biochemists",
    ),
    (
        "zero or positive count",
        "hurdle negative binomial",
        "log",
        "negbin",
        'art ~ fem + ment, hurdle="~ ment"',
        "biochemists",
    ),
    ("positive count", "truncated Poisson", "log", "truncated_poisson", "breaks ~ wool + tension", "warpbreaks"),
    (
        "overdispersed positive count",
        "truncated negative binomial",
        "log",
        "truncated_negbin",
        "breaks ~ wool + tension",
        "warpbreaks",
    ),
    ("continuous proportion", "beta", "logit", "beta", "I(dist / 125) ~ speed", "cars"),
    ("amount with zeros", "Tweedie", "log", "tweedie", "Days ~ Eth + Sex + Age + Lrn", "quine"),
    ("zero or positive amount", "hurdle gamma", "inverse", "gamma", 'Days ~ Eth + Age, hurdle="~ Eth"', "quine"),
    ("metric with unequal spread", "normal", "identity", "gaussian", 'dist ~ speed, dispersion="~ speed"', "cars"),
]

# Reversed, so that "categorical" selects the first row that has it.
FAMILY_ALIASES = {normalize_name(alias): row[3] for row in reversed(FAMILY_CATALOG) for alias in row[:2]}


def families() -> pd.DataFrame:
    """The family to use for each scale of response, with an example on a bundled table.

    Returns
    -------
    pandas.DataFrame
        Indexed by scale, with columns `distribution`, `link`, `family` and `example`. An example ends with any
        second formula that the model needs.

    Examples
    --------
    >>> gk.families().loc["count", "family"]
    'poisson'
    """
    rows = [(*row, f"{table}: {formula}") for *row, formula, table in FAMILY_CATALOG + _DISTRIBUTIONAL_CATALOG]
    return pd.DataFrame(rows, columns=["scale", "distribution", "link", "family", "example"]).set_index("scale")
