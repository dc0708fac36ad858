"""The bundled tables. Sizes, sums and levels are R's."""

from importlib.resources import files

import pandas as pd
import pytest

import glmkit as gk

TABLES = {
    "biochemists": ((915, 6), "art", 1549),
    "birthwt": ((189, 10), "bwt", 556527),
    "cars": ((50, 2), "dist", 2149),
    "cbpp": ((56, 4), "incidence", 99),
    "ecc2": ((48, 5), "Correct", 4470),
    "heptathlon": ((25, 8), "score", 152265),
    "hitters": ((322, 20), "Hits", 32530),
    "housing": ((72, 5), "Freq", 1681),
    "insurance": ((64, 5), "Claims", 3151),
    "mcycle": ((133, 2), "accel", -3397.6),
    "menarche": ((25, 3), "Total", 3918),
    "nottingham": ((240, 4), "temp", 11769.5),
    "quine": ((146, 5), "Days", 2403),
    "sleepstudy": ((180, 3), "Reaction", 53731.4205),
    "trees": ((31, 3), "Volume", 935.3),
    "warpbreaks": ((54, 3), "breaks", 1520),
    "womenlf": ((263, 4), "hincome", 3881),
}


@pytest.mark.parametrize("name", TABLES)
def test_table_is_complete(name):
    shape, column, total = TABLES[name]
    table = gk.dataset(name)
    assert table.shape == shape
    assert table[column].sum() == pytest.approx(total)
    assert table.isna().sum(axis=None) == (59 if name == "hitters" else 0)


def test_listing_credits_every_table():
    listing = gk.dataset()
    assert set(listing.index) == {*TABLES, "simulated_blackouts", "simulated_neuron"}
    assert listing[["description", "source", "licence"]].map(len).gt(0).all(axis=None)


@pytest.mark.parametrize(
    ("name", "column", "levels", "ordered"),
    [
        ("housing", "Sat", ["Low", "Medium", "High"], True),
        ("housing", "Type", ["Tower", "Apartment", "Atrium", "Terrace"], False),
        ("warpbreaks", "tension", ["L", "M", "H"], False),
        ("insurance", "District", [1, 2, 3, 4], False),
        ("insurance", "Age", ["<25", "25-29", "30-35", ">35"], False),
    ],
)
def test_factors_keep_their_order(name, column, levels, ordered):
    values = gk.dataset(name)[column].cat
    assert (list(values.categories), values.ordered) == (levels, ordered)


def test_heptathlon_events_correlate_positively_with_score():
    table = gk.dataset("heptathlon")
    assert table["score"].idxmax() == "Joyner-Kersee (USA)"
    assert (table[["hurdles", "run200m", "run800m"]].min() == 0).all()
    assert (table.corr()["score"] > 0).all()


@pytest.mark.parametrize(
    ("name", "formula", "family", "truth"),
    [
        ("simulated_blackouts", "signs ~ age", "binomial", [-2.920865, 0.105692]),
        ("simulated_neuron", "spikes ~ contrast * orientation", "poisson", [1.551451, -0.016516, -0.001752, 0.001875]),
    ],
)
def test_simulated_table_recovers_its_model(name, formula, family, truth):
    fit = gk.glm(formula, gk.dataset(name), family)
    assert (abs(fit.params - truth) < 3 * fit.bse).all()


def test_each_call_gives_a_new_copy():
    edited = gk.dataset("cars")
    before = edited.copy()
    edited.loc[0, "dist"] = -1
    pd.testing.assert_frame_equal(gk.dataset("cars"), before)


@pytest.mark.parametrize(("name", "nearest"), [("birthwght", "birthwt"), ("Insurance", "insurance")])
def test_unknown_name_suggests_nearest_name(name, nearest):
    with pytest.raises(gk.DataError, match=f"Did you mean '{nearest}'"):
        gk.dataset(name)


def test_tables_are_under_a_megabyte():
    sizes = [len(path.read_bytes()) for path in files("glmkit.datasets").iterdir() if path.is_file()]
    assert 0 < sum(sizes) < 1_000_000
