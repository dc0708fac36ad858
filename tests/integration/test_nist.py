"""NIST's Statistical Reference Datasets for linear least squares."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


def build_power_terms(degree):
    return "y ~ x + " + " + ".join(f"I(x^{k})" for k in range(2, degree + 1))


@pytest.mark.parametrize(
    ("name", "formula", "digits"),
    [
        ("Norris", "y ~ x", 7),
        ("Pontius", build_power_terms(2), 7),
        ("NoInt1", "y ~ 0 + x", 7),
        ("NoInt2", "y ~ x - 1", 7),
        ("Longley", "y ~ .", 7),
        ("Filip", build_power_terms(10), 6),
        ("Filip", "y ~ poly(x, 10, raw=TRUE)", 6),
        *[(f"Wampler{k}", build_power_terms(5), 7) for k in range(1, 5)],
        ("Wampler5", build_power_terms(5), 5),
    ],
)
def test_certified_values(glm, shared_data, name, formula, digits):
    lines = (shared_data / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [line.split()[1:] for line in lines[30:59] if re.match(r"\s*B\d+\s", line)]
    params, errors = np.array(certified, dtype=float).T
    fit = glm(formula, pd.DataFrame(np.loadtxt(lines[60:]), columns=lines[59].split()[1:]))
    assert_allclose(fit.params, params, rtol=10.0**-digits)
    # An exact fit has certified errors of zero, which only an absolute tolerance can meet.
    assert_allclose(fit.bse, errors, rtol=1e-5, atol=0 if errors.all() else 1e-7)
