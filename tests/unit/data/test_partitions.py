"""Lazy results keep their partition indices and dtypes, and a pass changes no Dask setting."""

import datetime

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import glmkit as gk
from glmkit._data.partitions import to_table


@pytest.fixture(params=["memory", "parquet"])
def partitioned(request, sample, tmp_path):
    data = dd.from_pandas(sample, 6)
    if request.param == "memory":
        return data
    data.to_parquet(tmp_path / "input")
    return dd.read_parquet(tmp_path / "input")


@pytest.mark.parametrize(
    "draw",
    [lambda fit: fit.simulate(2, seed=1)["sim_2"], lambda fit: fit.residuals("quantile", seed=1)],
    ids=["simulate", "quantile residuals"],
)
def test_seeded_draws_do_not_depend_on_computed_partitions(partitioned, sample, draw):
    draws = draw(gk.glm("count ~ x", partitioned, "poisson"))
    expected = draws.compute()
    for subset in (draws.tail(5), draws.partitions[[4, 1]].compute(), draws.loc[50:70].compute()):
        assert len(subset) >= 5
        pd.testing.assert_series_equal(subset, expected.loc[subset.index], check_index_type=False)
    np.testing.assert_allclose(draw(gk.glm("count ~ x", dd.from_pandas(sample, 6), "poisson")).compute(), expected)


def test_selecting_one_partition_reads_no_other(sample):
    starts = []

    def read_partition(start):
        starts.append(start)
        return sample.iloc[start : start + 30]

    fit = gk.glm("y ~ x", dd.from_map(read_partition, [0, 30, 60], meta=sample.iloc[:0]))
    starts.clear()
    fit.fittedvalues.tail(1)
    assert starts == [60]


def test_augment_keeps_dtypes_of_unused_columns(sample, tmp_path):
    data = sample.assign(flag=sample.z > 0, small=sample.n.astype("int8"), h=sample.h.astype("category"))
    data = dd.from_pandas(data.assign(day=pd.to_datetime(sample.n, unit="D").dt.as_unit("us")), 3)
    augmented = gk.glm("y ~ x + g + h", data, weights=data.w * 2).augment()
    assert list(augmented.columns) == list(gk.glm("y ~ x", data.compute()).augment().columns)
    pd.testing.assert_series_equal(augmented.dtypes[data.columns], data.dtypes)
    augmented.to_parquet(tmp_path)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path)[data.columns], data.compute(), check_names=False)


def test_augment_accepts_object_dates_and_unknown_categories(sample):
    data = sample.assign(day=[datetime.date(2020, 1, day) for day in sample.n])
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(data, 3).astype({"g": "category"})
    formula = "y ~ day + g + poly(x, 2) + I(h == 'u')"
    np.testing.assert_allclose(gk.glm(formula, lazy).augment()["fitted"], gk.glm(formula, data).fittedvalues)


def test_pass_does_not_set_dask_config(partitioned, monkeypatch):
    table, settings = to_table(partitioned), []
    set_config = dask.config.set
    monkeypatch.setattr(
        dask.config, "set", lambda *args, **options: settings.append(args) or set_config(*args, **options)
    )
    assert table.map_reduce(lambda partition: [partition.partition_index], ["x"]) == list(range(6))
    table.map_partitions(lambda partition: partition.to_frame(["x"]), ["x"])
    assert settings == []
