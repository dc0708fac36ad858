"""Rotations, contributions, supplementary columns, parallel analysis and their plots."""

import json
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmkit as gk

REFERENCE_DIRECTORY = Path(__file__).parents[2] / "reference"
EXPECTED = json.loads((REFERENCE_DIRECTORY / "pca_components.json").read_text())
DATA = {name: pd.read_csv(REFERENCE_DIRECTORY / "data" / f"pca_{name}.csv.gz") for name in EXPECTED}

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit_pca(name, scale=True, **options):
    return gk.pca(DATA[name], scale=scale, supplementary=DATA[name].columns[-2:], **options)


@pytest.mark.parametrize("method", ["varimax", "promax", "oblimin"])
@pytest.mark.parametrize(("name", "scaling"), [("bfi", "scaled"), ("bfi", "unscaled"), ("penguins", "scaled")])
def test_rotation_equals_psych(name, scaling, method):
    expected = EXPECTED[name][scaling][method]
    rotated = fit_pca(name, scaling == "scaled").rotate_components(EXPECTED[name]["k"], method)
    tolerance = 1e-4 if method == "oblimin" else 1e-7  # R stops at a gradient of 1e-5
    assert_allclose(rotated.loadings, expected["loadings"], atol=tolerance)
    assert_allclose(rotated.scores.head(3), expected["scores"], atol=tolerance)
    assert_allclose(rotated.summary.iloc[0] ** 2, expected["variances"], rtol=tolerance)
    assert_allclose(rotated.component_correlations, expected["correlations"], atol=tolerance)
    assert_allclose(rotated.scores.cov(), rotated.component_correlations, atol=1e-10)
    assert_allclose(rotated.transform(DATA[name]).dropna(), rotated.scores)
    first_variable = DATA[name].iloc[:, 0]
    assert_allclose(rotated.correlations.iloc[0], rotated.scores.corrwith(first_variable), atol=1e-10)


@pytest.mark.parametrize("name", EXPECTED)
def test_contributions_and_supplementary_columns_equal_factominer(name):
    expected = EXPECTED[name]
    pca = fit_pca(name, n_components=expected["k"], ddof=0)
    signs = np.sign((pca.loadings.to_numpy() * expected["coordinates"]).sum(axis=0))
    assert_allclose(pca.contributions, expected["contributions"], atol=1e-8)
    assert_allclose(pca.squared_cosines, expected["squared_cosines"], atol=1e-8)
    assert_allclose(pca.supplementary_correlations * signs, expected["correlations"], atol=1e-8)
    assert_allclose(pca.supplementary_centroids * signs, expected["centroids"], atol=1e-8)


def test_dask_equals_pandas_with_missing_supplementary_values():
    data = DATA["penguins"].copy()
    data.loc[::7, ["species", "year"]] = np.nan
    eager, lazy = (
        gk.pca(rows, "~ .", scale=True, supplementary=["species", "year"])
        for rows in (data, dd.from_pandas(data, npartitions=4))
    )
    assert_allclose(eager.supplementary_correlations.loc["year"], eager.scores.corrwith(data["year"]))
    assert_allclose(eager.supplementary_centroids, eager.scores.groupby(data["species"]).mean())
    pd.testing.assert_frame_equal(lazy.supplementary_correlations, eager.supplementary_correlations)
    pd.testing.assert_frame_equal(lazy.supplementary_centroids, eager.supplementary_centroids)
    assert_allclose(lazy.rotate_components(2).scores.compute(), eager.rotate_components(2).scores, atol=1e-10)
    pd.testing.assert_frame_equal(lazy.run_parallel_analysis(seed=1), eager.run_parallel_analysis(seed=1))


@pytest.mark.parametrize("shape", [(40, 4), (5, 9)])
def test_parallel_thresholds_equal_those_of_simulated_rows(shape):
    rng = np.random.default_rng(0)
    draws = [np.linalg.eigvalsh(np.corrcoef(rng.normal(size=shape).T))[::-1] for _ in range(1500)]
    result = gk.pca(rng.normal(size=shape), scale=True).run_parallel_analysis(1500, seed=1)
    assert_allclose(result["threshold"], np.quantile(draws, 0.95, axis=0)[: len(result)], rtol=0.04, atol=1e-10)


def test_parallel_analysis_retains_the_five_traits():
    assert fit_pca("bfi").run_parallel_analysis(seed=0)["retained"].tolist() == [True] * 5 + [False] * 20


def test_printed_pca_shows_every_variable_without_exponents():
    assert all(f"\n{name} " in repr(fit_pca("bfi")) for name in DATA["bfi"].columns[:25])
    assert not any(exponent in repr(fit_pca("penguins", scale=False)) for exponent in ("e+0", "e-0"))


def test_ellipses_cover_their_groups():
    pca = fit_pca("penguins")
    ax = pca.plot_biplot("species", ellipse=True)
    groups = pca.scores.iloc[:, :2].groupby(DATA["penguins"]["species"])
    for ellipse, (_, scores) in zip(ax.patches, groups, strict=True):
        assert_allclose(ellipse.center, scores.mean())
        assert 0.92 < ellipse.contains_points(ax.transData.transform(scores.to_numpy())).mean() < 0.99


def test_heat_map_and_scree_plot_draw_the_tables():
    pca = fit_pca("penguins")
    assert_allclose(pca.plot_loadings().images[0].get_array(), pca.loadings)
    thresholds = pca.plot_scree(parallel=True).lines[-1].get_ydata()
    assert_allclose(thresholds * 4, pca.run_parallel_analysis(seed=0)["threshold"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pca: pca.rotate_components(9), "k=9"),
        (lambda pca: pca.rotate_components(2, "verimax"), "Did you mean 'varimax'"),
        (lambda pca: pca.run_parallel_analysis(quantile=95), "quantile=95"),
        (lambda pca: pca.plot_biplot("body_mass_g", ellipse=True), "continuous"),
        (lambda _: gk.pca([[1, 2], [2, 4], [4, 8]]).rotate_components(2), "k=1 or less"),
        (lambda _: gk.pca(DATA["penguins"], "~ year + body_mass_g", supplementary=["year"]), "in both"),
        (lambda _: gk.pca(DATA["penguins"], supplementary=["speces"]), "species"),
    ],
)
def test_invalid_argument_raises_data_error(call, message):
    with pytest.raises(gk.DataError, match=message):
        call(fit_pca("penguins"))
