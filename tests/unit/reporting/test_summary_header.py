"""The summary states the options that the formula does not show."""

import pytest

import glmkit as gk


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"subset": "x > 2"}, "subset: x > 2"),
        ({"subset": "x > 2 and not z > 1"}, "subset: (x > 2) & (!(z > 1))"),
        ({"subset": [True, False] * 45}, "subset: given as an array"),
        ({"offset": "log(n)"}, "offset: log(n)"),
        ({"offset": [0.5] * 90}, "offset: given as an array"),
    ],
)
def test_summary_shows_subset_and_offset(sample, options, expected):
    assert expected in repr(gk.glm("y ~ x", sample, **options)).splitlines()
