"""Files that earlier releases wrote still give their predictions.

Never regenerate or edit a file in tests/reference/saved_models: a failure here means that users' files would break.
For a new kind of model, add a file and its expected results.
"""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_models import FUNCTIONS, MODELS, add_typed_columns, compute_predictions

import glmkit as gk
from glmkit._storage.fields import Field, to_json
from glmkit._storage.values import decode_value, encode_value

DIRECTORY = Path(__file__).parents[1] / "reference" / "saved_models"
EXPECTED = json.loads((DIRECTORY / "version_1_expected.json").read_text())
RESULT_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]


def read_new_rows():
    return add_typed_columns(pd.read_csv(DIRECTORY / "new_rows.csv"))


def compute_results(model, rows):
    if not isinstance(model, gk.Fit):
        return {"scores": model.transform(rows), "loadings": model.loadings}
    tables = compute_predictions(model, rows) | {"coefs": model.coefs()}
    return {name: table.filter(RESULT_COLUMNS) for name, table in tables.items()}


@pytest.mark.parametrize("name", EXPECTED)
def test_version_1_file_gives_its_expected_results(name):
    results = compute_results(gk.load_model(DIRECTORY / "version_1" / f"{name}.json", FUNCTIONS), read_new_rows())
    for variant, expected in EXPECTED[name].items():
        tolerance = 1e-6 if variant == "prediction" else 1e-8  # the search for a quantile stops at 1e-6
        assert_allclose(results[variant], np.array(expected, dtype=float), rtol=tolerance, atol=1e-12, err_msg=variant)


def test_every_kind_of_model_has_a_file():
    assert set(MODELS) <= set(EXPECTED) == {path.stem for path in (DIRECTORY / "version_1").iterdir()}


@pytest.mark.parametrize(
    ("encoded", "value"),
    [
        ({"type": "number", "value": "-Infinity"}, -np.inf),
        ({"type": "decimal", "value": "1.50"}, Decimal("1.50")),
        ({"type": "bytes", "value": "6162"}, b"ab"),
        ({"type": "date", "value": "2020-02-29"}, datetime.date(2020, 2, 29)),
        ({"type": "time", "value": "13:30:00"}, datetime.time(13, 30)),
        ({"type": "duration", "value": 90, "unit": "s"}, pd.Timedelta(seconds=90).as_unit("s")),
        ({"type": "period", "value": 600, "frequency": "M"}, pd.Period("2020-01", "M")),
        ({"type": "set", "values": [1, 2]}, {1, 2}),
        (
            {"type": "timestamp", "value": "2020-01-01T10:00:00", "unit": "s", "zone": 7200},
            pd.Timestamp("2020-01-01T12:00+02:00").as_unit("s"),
        ),
        ({"type": "array", "shape": [1, 2], "entries": {"dtype": "int64", "values": [3, 4]}}, np.array([[3, 4]])),
        ({"type": "index", "entries": {"dtype": "str", "values": ["a"]}}, pd.Index(["a"])),
        (
            {
                "type": "series",
                "entries": {"dtype": "float64", "values": [0.5]},
                "labels": {"dtype": "str", "values": ["a"]},
            },
            pd.Series({"a": 0.5}),
        ),
    ],
)
def test_version_1_encoding_of_values(encoded, value):
    assert repr(decode_value(Field(encoded))) == repr(value)
    assert to_json(encode_value(value)) == encoded
