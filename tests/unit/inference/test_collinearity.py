"""Variance inflation beside a factor with many levels."""

import numpy as np
import pandas as pd
import pytest

import glmkit as gk


def test_large_factor_needs_no_pseudoinverse(monkeypatch):
    rng = np.random.default_rng(0)
    g = np.arange(3000) % 300
    data = pd.DataFrame({"g": g, "x": rng.normal(size=300)[g] + rng.normal(size=3000), "y": rng.normal(size=3000)})
    fit = gk.glm("y ~ x + C(g)", data)
    monkeypatch.delattr(np.linalg, "pinv")
    expected = data["x"].var() / (data["x"] - data.groupby("g")["x"].transform("mean")).var()
    assert fit.vif()["gvif"].tolist() == pytest.approx([expected, expected])
