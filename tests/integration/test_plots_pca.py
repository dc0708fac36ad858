"""The plots of a PCA, against its tables."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from artists import close_figures, find_overlaps, get_figure_text, get_legend_labels, get_scatter_points  # noqa: F401
from numpy.testing import assert_allclose

import glmkit as gk


def fit_heptathlon_pca(scale=True):
    return gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=scale)


def get_arrow_vectors(ax):
    """Return each arrow's end minus its start."""
    return np.array([np.subtract(t.xy, t.xyann) for t in ax.texts if t.arrow_patch and t.anncoords == "data"])


def test_scree_plot_matches_summary():
    pca = fit_heptathlon_pca()
    ax = pca.plot_scree()
    assert_allclose([bar.get_height() for bar in ax.patches], pca.summary.loc["Proportion of Variance"])
    assert_allclose(ax.lines[0].get_ydata(), pca.summary.loc["Cumulative Proportion"])


def test_extreme_proportions_are_not_rounded_to_bounds():
    x = np.linspace(0, 1, 50)
    ax = gk.pca(pd.DataFrame({"a": x**19, "b": x**20})).plot_axes()
    assert get_legend_labels(ax)[2:] == ["PC1 (>99.9%)", "PC2 (<0.1%)"]


@pytest.mark.parametrize("scale", [False, True])
def test_biplot_labels_do_not_overlap(scale):
    pca = fit_heptathlon_pca(scale)
    ax = pca.plot_biplot()
    assert_allclose(get_scatter_points(ax)[0], pca.scores[["PC1", "PC2"]], atol=1e-10)
    arrow_scale = get_arrow_vectors(ax) / pca.loadings[["PC1", "PC2"]].to_numpy()
    assert_allclose(arrow_scale, arrow_scale[0, 0])
    assert f"loadings × {arrow_scale[0, 0]:g}" in get_figure_text(ax)
    assert {text.get_text() for text in ax.texts} - {""} == {*pca.scores.index, *pca.loadings.index}
    assert not find_overlaps(ax.texts)


@pytest.mark.parametrize("as_values", [False, True])
def test_hue_is_aligned_after_dropping_rows(sample, as_values):
    sample.loc[[0, 5], "x"] = np.nan
    ax = gk.pca(sample, "~ x + z + y").plot_biplot(hue=sample.g.to_numpy() if as_values else "g")
    colors = pd.factorize(pd.Series(map(tuple, ax.collections[0].get_facecolors())))[0]
    assert (colors == pd.factorize(sample.g.drop([0, 5]))[0]).all()
    assert get_legend_labels(ax) == ["a", "b", "c"]


@pytest.mark.parametrize("lazy", [False, True])
def test_large_biplot_draws_sample_with_note(lazy):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 3)))
    ax = gk.pca(dd.from_pandas(data, npartitions=4) if lazy else data).plot_biplot(components=(1, 3))
    assert "5,000 of the 20,000 rows" in get_figure_text(ax)
    assert np.isin(get_scatter_points(ax)[0][:, 1].round(8), gk.pca(data).scores.PC3.round(8)).all()


@pytest.mark.parametrize("scale", [False, True])
def test_axes_plot_matches_components_and_projection(sample, scale):
    pca = gk.pca(sample, ["x", "y"], scale=scale)
    ax = pca.plot_axes()
    assert_allclose(get_scatter_points(ax), [sample[["x", "y"]], pca.reconstruct(1)])
    ends = pd.DataFrame(get_arrow_vectors(ax), columns=["x", "y"]) + sample[["x", "y"]].mean()
    assert_allclose(pca.transform(ends), 2 * np.diag(pca.summary.loc["Standard deviation"]), atol=1e-10)


@pytest.mark.parametrize("add_mean", [False, True])
def test_reconstructed_images_share_grayscale_range(add_mean):
    pca = gk.pca(np.random.default_rng(0).integers(0, 256, (20, 30), dtype=np.uint8))
    axes = pca.plot_reconstruction([1, 4, 16], add_mean=add_mean)
    for k, ax in zip([1, 4, 16], axes, strict=True):
        assert_allclose(ax.images[0].get_array(), pca.reconstruct(k, add_mean))
        assert ax.images[0].get_clim() == axes[0].images[0].get_clim()


def test_unsupported_plots_raise_data_error(sample):
    with pytest.raises(gk.DataError, match="keeps 1 component"):
        gk.pca(sample, ["x", "z"], n_components=1).plot_biplot()
    with pytest.raises(gk.DataError, match="in memory"):
        gk.pca(dd.from_pandas(sample, npartitions=2), ["x", "z"]).plot_reconstruction(1)
