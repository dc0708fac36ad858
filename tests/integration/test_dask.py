"""The same calls on Dask, against the fit in memory, locally and on a cluster of worker processes."""

import os
from functools import cache

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import r_reference as r
import statsmodels.api as sm
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy.special import expit

import glmkit as gk


@cache
def build_table(rows=900):
    """The last level of g is in the last rows alone."""
    rng = np.random.default_rng(0)
    x, z, n = rng.uniform(1, 5, rows), rng.normal(size=rows), rng.integers(3, 12, rows)
    g = np.where(np.arange(rows) >= rows - 60, "a", rng.choice(["b", "c", "d"], rows))
    eta = 0.5 * x - 0.4 * z + 0.5 * (g == "c") - 1.5
    data = pd.DataFrame({"x": x, "z": z, "g": g, "n": n, "w": rng.uniform(0.5, 2, rows)}).assign(
        f=rng.integers(0, 3, rows),
        site=rng.integers(40, size=rows),
        y=rng.gamma(10, np.exp(eta) / 2),
        count=rng.negative_binomial(3, 3 / (3 + n * np.exp(eta))),
        hit=rng.binomial(1, expit(eta)),
        s=rng.binomial(n, 0.25 + 0.68 * expit(4 * eta)),
        grade=np.digitize(rng.logistic(eta), [-1, 0, 1]),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(400, size=rows), unit="D"),
    )
    data.loc[::17, "z"] = np.nan
    return data


def split_partitions(data, edges=(0, 1, 1, 300, 800)):
    """Uneven partitions. The first holds one incomplete row, and the second is empty."""
    partitions = [data.iloc[a:b] for a, b in zip(edges, [*edges[1:], len(data)])]
    return dd.from_delayed([dask.delayed(partition) for partition in partitions], meta=data.iloc[:0])


MODELS = {
    "gaussian": ("log(y) ~ poly(x, 3) + g * scale(z) + day", {"weights": "w"}),
    "splines": ("y ~ ns(x, df=3) + bs(center(z), df=5)", {"freq": "f"}),
    "binomial": ("hit ~ x + z + C(n)", {"family": "binomial", "vcov": "HC3"}),
    "factors": ("hit ~ g + C(f)", {"family": "binomial"}),
    "poisson": ("count ~ x + z + g + offset(log(n))", {"family": "poisson", "cluster": "site"}),
    "gamma": ("y ~ x + z", {"family": "gamma", "link": "log", "vcov": "HC1"}),
    "tweedie": ("y ~ x + z", {"family": sm.families.Tweedie(var_power=1.5)}),
    "negbin": ("count ~ x + z + offset(log(n))", {"family": "negbin"}),
    "lapse": ("cbind(s, n - s) ~ x + z", {"family": "binomial", "guess": 0.25, "lapse": "estimate"}),
    "firth": ("hit ~ x + g", {"family": "binomial", "method": "firth"}),
    "ordinal": ("grade ~ x + z + g", {"family": "ordinal", "cluster": "site"}),
    "multinomial": ("grade ~ x + g", {"family": "multinomial", "freq": "f"}),
    "aliased": ("y ~ x + I(2 * x) + z", {}),
}


def fit_lazy_and_eager(name, data=None):
    formula, options = MODELS[name]
    return gk.glm(formula, split_partitions(build_table()) if data is None else data, **options), gk.glm(
        formula, build_table(), **options
    )


@pytest.fixture(autouse=True)
def local_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("name", MODELS)
def test_fit_equals_in_memory_fit(name, assert_same_fit):
    lazy, eager = fit_lazy_and_eager(name)
    assert_same_fit(lazy, eager)
    assert lazy.stats["dropped"] == eager.stats["dropped"]
    predictor = "g" if name == "factors" else "x"
    r.assert_same(lazy.predict(predictor), eager.predict(predictor), 1e-8)


@pytest.mark.parametrize("name", ["gaussian", "poisson", "ordinal"])
def test_tables_equal_in_memory_tables(name):
    lazy, eager = fit_lazy_and_eager(name)
    for call in (
        lambda fit: fit.anova(),
        lambda fit: fit.means("g"),
        lambda fit: fit.slopes("x", by="g"),
        lambda fit: gk.compare([fit.update(". ~ . - g - g:scale(z)"), fit]).table,
    ):
        r.assert_same(call(lazy), call(eager))
    assert list(lazy.check()["check"]) == list(eager.check()["check"])


@pytest.mark.parametrize("name", ["gaussian", "multinomial"])
@pytest.mark.parametrize(
    "call",
    [
        lambda fit, data: fit.predict(),
        lambda fit, data: fit.predict(data),
        lambda fit, data: fit.fittedvalues,
        lambda fit, data: fit.residuals(),
        lambda fit, data: fit.augment(),
        lambda fit, data: fit.design_matrix(),
    ],
    ids=["predict", "predict new", "fitted", "residuals", "augment", "matrix"],
)
def test_row_results_are_lazy(name, call):
    lazy, eager = fit_lazy_and_eager(name)
    passes = lazy.passes
    result, expected = call(lazy, split_partitions(build_table())), call(eager, build_table())
    assert dask.is_dask_collection(result) and lazy.passes == passes
    assert list(result.compute().index) == list(expected.index)
    r.assert_same(result.compute(), expected)


def test_cross_validation_matches_in_memory_scores():
    fits = [gk.glm("y ~ x + g", data) for data in (split_partitions(build_table()), build_table())]
    lazy, eager = (gk.compare([fit], cv="loo").table for fit in fits)
    r.assert_same(lazy, eager)
    folded = gk.compare(fits[:1], cv=5, seed=0).table
    assert folded["mse"].item() < folded["cv_mse"].item() == pytest.approx(eager["cv_mse"].item(), rel=0.02)


def test_simulations_are_deterministic_across_computes():
    draws = fit_lazy_and_eager("negbin")[0].simulate(2)
    assert draws.compute().equals(draws.compute())


def test_fit_accepts_unknown_categories_and_skips_unused_columns(tmp_path, assert_same_fit):
    dd.from_pandas(build_table(), npartitions=4).to_parquet(tmp_path)
    data = dd.read_parquet(tmp_path).astype({"g": "category"})
    data["broken"] = data["x"].map_partitions(lambda partition: 1 / 0, meta=("broken", float))
    assert not data["g"].cat.known
    assert_same_fit(gk.glm("y ~ x + g", data), gk.glm("y ~ x + g", build_table()))


def test_parquet_partitions_are_independent_of_selected_columns(tmp_path):
    dd.from_pandas(build_table(), npartitions=12).to_parquet(tmp_path)
    tables = []
    for data in (dd.read_parquet(tmp_path), dd.from_pandas(build_table(), npartitions=12)):
        fits = [gk.glm(formula, data) for formula in ("y ~ x", "y ~ x + g + n + w")]
        tables.append(gk.compare(fits, cv=3, seed=0).table)
    assert tables[0]["cv_mse"].notna().all()
    r.assert_same(*tables)


def test_separation_is_detected_across_partitions():
    data = build_table().assign(hit=lambda d: d.hit.where(d.g != "d", 1))
    with pytest.warns(gk.GlmkitWarning, match="T.d"):
        lazy, eager = (gk.glm("hit ~ x + g", d, family="binomial") for d in (split_partitions(data), data))
    assert lazy.params["g[T.d]"] == np.inf
    assert_allclose(lazy.bse, eager.bse, rtol=1e-8)


def test_large_table_takes_few_passes_and_approximates_knots():
    data = build_table(300_000)
    lazy = gk.glm("hit ~ x + z + g", dd.from_pandas(data, npartitions=3), family="binomial")
    assert "AIC" in repr(lazy) and lazy.passes <= 5
    assert_allclose(lazy.params, gk.glm("hit ~ x + z + g", data, family="binomial").params, rtol=1e-8)
    curves = [gk.glm("y ~ ns(x, df=4)", d).predict("x") for d in (dd.from_pandas(data, npartitions=3), data)]
    assert_allclose(curves[0]["estimate"], curves[1]["estimate"], rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "keyword"),
    [
        (lambda data: gk.glm("y ~ I(x - x.mean())", data), "center"),
        (lambda data: gk.glm("y ~ I(x.rank())", data), "rank"),
        (lambda data: gk.glm("y ~ x", data, weights=np.ones(900)), "weights"),
        (lambda data: gk.glm("y ~ x", data).bootstrap(5), "Dask"),
        (lambda data: gk.glm("y ~ x", data).to_statsmodels(), "collect"),
        (lambda data: gk.glm("y ~ x", data, engine="statsmodels"), "Dask"),
    ],
)
def test_in_memory_only_call_raises_error(call, keyword):
    with pytest.raises(gk.GlmkitError, match=keyword):
        call(split_partitions(build_table()))


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


def test_distributed_fit_survives_worker_failure(client, tmp_path, assert_same_fit):
    """In one test, so that the workers start once."""
    with dask.config.set(scheduler="dask.distributed"), client.as_current():
        for name, partitions in [("gaussian", 1), ("poisson", 3), ("ordinal", 11)]:
            assert_same_fit(*fit_lazy_and_eager(name, dd.from_pandas(build_table(), npartitions=partitions)))

        persisted = dd.from_pandas(build_table(), npartitions=3).persist()
        draws = gk.glm("y ~ x", persisted).simulate(1, seed=0)
        assert draws.tail(2).equals(draws.compute().tail(2))

        with pytest.raises(gk.DataError, match=r"log\(z\) is infinite or NaN"):
            gk.glm("y ~ log(z)", split_partitions(build_table()))

        def read_and_exit_once(partition):
            with open(tmp_path / "reads", "ab") as reads:
                reads.write(b".")
                count = reads.tell()
            if count >= 10 and not (tmp_path / "exited").exists():  # during the third pass
                (tmp_path / "exited").touch()
                os._exit(1)
            return partition

        data = dd.from_pandas(build_table(), npartitions=4)
        assert_same_fit(*fit_lazy_and_eager("poisson", data.map_partitions(read_and_exit_once, meta=data)))
        assert (tmp_path / "exited").exists()
        client.wait_for_workers(2, timeout=60)  # Dask can hang if it is closed while it restarts a worker
