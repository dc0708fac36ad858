"""The fitted pipeline within scikit-learn, wide formulas, text columns and introspection."""

import inspect
import re
import subprocess
import sys
import typing

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone

import glmkit as gk

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["strings", "mixed", "integers"])
def numbers(request, sample):
    labels = {"strings": ["x", "z", "w"], "mixed": ["x", 2020, 1.5], "integers": [3, 1, 2]}[request.param]
    return sample[["x", "z", "w"]].set_axis(labels, axis=1).set_axis(sample.index + 100)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_pipeline_accepts_set_output_and_any_labels(numbers, output):
    pca = gk.pca(numbers, scale=True)
    pipeline = pca.pipeline.set_output(transform=output)
    scores = pipeline.transform(numbers)
    assert_allclose(scores, pca.scores, atol=1e-12)
    assert_allclose(pipeline.inverse_transform(scores), numbers, atol=1e-12)
    assert_allclose(clone(pipeline).fit_transform(numbers), pca.scores, atol=1e-10)
    assert list(pipeline.get_feature_names_out()) == ["PC1", "PC2", "PC3"]


def test_pipeline_follows_global_output_setting(numbers):
    pca = gk.pca(numbers)
    with config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(pca.pipeline.transform(numbers), pca.scores)


def test_pipeline_rejects_reordered_mixed_labels(sample):
    data = sample[["x", "z"]].set_axis(["x", 2020], axis=1)
    with pytest.raises(ValueError, match="same order"):
        gk.pca(data).pipeline.transform(data.iloc[:, ::-1])


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("ddof", [0, 1])
def test_partial_fit_continues_from_fitted_scaler(numbers, scale, ddof):
    scaler = gk.pca(numbers.iloc[:40], scale=scale, ddof=ddof).pipeline["scaler"].partial_fit(numbers.iloc[40:])
    expected = (numbers - numbers.mean()) / (numbers.std(ddof=ddof) if scale else 1)
    assert_allclose(scaler.transform(numbers), expected, atol=1e-12)


def test_dot_formula_accepts_20000_columns():
    values = np.random.default_rng(0).normal(size=(6, 20_000))
    pca = gk.pca(pd.DataFrame(values).add_prefix("v").assign(id=list("abcdef")), "~ . - id", n_components=3)
    singular_values = np.linalg.svd(values - values.mean(axis=0), compute_uv=False)
    assert_allclose(pca.summary.loc["Standard deviation"], singular_values[:3] / np.sqrt(5))


@pytest.mark.parametrize("columns", [None, "~ . - y"])
@pytest.mark.parametrize("convert", [pd.DataFrame.copy, lambda data: dd.from_pandas(data, 2)], ids=["pandas", "dask"])
def test_text_column_error_starts_with_working_formula(sample, convert, columns):
    data = sample.rename(columns={"h": "site name"}).astype({"g": "category"})
    with pytest.raises(gk.DataError) as error:
        gk.pca(convert(data), columns)
    formula = re.match(r"'g', 'site name' hold [^.]*\. To leave them out, pass columns=\"(.*?)\"", str(error.value))[1]
    expected = data.select_dtypes("number").columns.drop([] if columns is None else ["y"])
    assert gk.pca(convert(data), formula).loadings.index.equals(expected)


def test_public_annotations_resolve():
    members = [member for name, member in vars(gk.PCAFit).items() if name == "__init__" or not name.startswith("_")]
    functions = [gk.pca, gk.pca_pipeline, *(getattr(member, "fget", member) for member in members)]
    assert gk.PCAFit.plot_biplot in functions
    for function in functions:
        expected = {*inspect.signature(function).parameters, "return"} - {"self"}
        assert set(typing.get_type_hints(function)) == expected
    assert typing.get_type_hints(gk.pca_pipeline)["return"] is type(gk.pca_pipeline())


def test_pca_loads_no_optional_library():
    script = """
import sys, glmkit as gk
repr(gk.pca([[1, 2], [2, 1], [4, 4]]))
print(sorted({"sklearn", "statsmodels", "dask", "matplotlib", "narwhals"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"


def test_foreign_attribute_names_equivalent(numbers):
    with pytest.raises(AttributeError, match="plot_biplot"):
        gk.pca(numbers).biplot()
