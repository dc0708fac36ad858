"""Fixtures: the two engines, a simulated table, and the reference data kept beside the checkout."""

from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmkit as gk

matplotlib.use("Agg")


@pytest.fixture(params=["auto", "blocks"])
def engine(request):
    return request.param


@pytest.fixture
def glm(engine):
    """`gk.glm` under each engine. A partial adds no frame, so formulas see the test's own variables."""
    return partial(gk.glm, engine=engine)


@pytest.fixture(scope="session")
def assert_same_fit():
    def compare_fits(fit, expected, rtol=1e-8):
        statistics = ["nobs", "df_resid", "deviance", "null_deviance", "loglik", "aic", "bic", "dispersion", "mse"]
        assert np.isfinite(expected.deviance) and np.isfinite(expected.params.to_numpy()).any()
        assert_allclose(fit.params, expected.params, rtol=rtol, atol=rtol / 100)
        assert_allclose(fit.bse, expected.bse, rtol=rtol)
        assert fit.stats[statistics].to_dict() == pytest.approx(
            expected.stats[statistics].to_dict(), rel=rtol, nan_ok=True
        )

    return compare_fits


@pytest.fixture
def sample():
    """Predictors x, z, g, h; weights w; trials n; responses y (positive), count, hit (0/1), s (out of n)."""
    rng = np.random.default_rng(0)
    row_count = 90
    x, z = rng.uniform(1, 5, row_count), rng.normal(size=row_count)
    g, h = rng.choice(["a", "b", "c"], row_count), rng.choice(["u", "v"], row_count)
    n = rng.integers(5, 20, row_count)
    eta = 0.3 * x - 0.4 * z + 0.5 * (g == "b") - 1
    p = 1 / (1 + np.exp(-eta))
    return pd.DataFrame({"x": x, "z": z, "g": g, "h": h, "n": n, "w": rng.uniform(0.5, 2, row_count)}).assign(
        y=rng.gamma(10, np.exp(eta) / 2),
        count=rng.poisson(np.exp(eta + 1)),
        hit=rng.binomial(1, p),
        s=rng.binomial(n, p),
    )


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the reference data are not distributed with glmkit, and ../shared/data is absent")
    return directory


def read_tabbed(path):
    return pd.read_csv(path, sep="\t", index_col=False).rename(columns=str.lower)


@pytest.fixture
def blackouts(shared_data):
    return read_tabbed(shared_data / "gforces.txt")


@pytest.fixture
def psychophysics(shared_data):
    return read_tabbed(shared_data / "psychophysics.txt")


@pytest.fixture
def neuron(shared_data):
    return read_tabbed(shared_data / "neuron2.txt")


@pytest.fixture
def oxford(shared_data):
    names = ["year", "month", "maxTemp", "minTemp", "frost", "rain", "sun"]
    weather = pd.read_csv(shared_data / "OxfordWeather.txt", sep=r"\s+", names=names)
    return weather.assign(meanTemp=(weather.maxTemp + weather.minTemp) / 2, t=range(len(weather)))
