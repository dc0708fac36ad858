"""Random terms and part formulas, from their text to the Design. Names and expansions are those of lme4."""

import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glmkit as gk
from glmkit._data.partitions import to_table
from glmkit._data.rows import NEW_GROUP, OMITTED_GROUP
from glmkit._families.registry import create_family
from glmkit._formula.design_builder import build_design
from glmkit._formula.update import update_formula
from glmkit._model.options import FitOptions
from glmkit._model.specification import CallScopes, build_specification


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    numbers = {"y": rng.poisson(2, 90), "x": rng.normal(size=90), "z": rng.uniform(1, 2, 90)}
    groups = {"g": rng.choice([30, 4, 100], 90), "a": rng.choice(list("BA"), 90), "b": rng.choice(list("qpr"), 90)}
    return pd.DataFrame(numbers | groups)


def build_training(text, data, **options):
    specification, table = build_specification(
        text,
        to_table(data),
        FitOptions(**options),
        create_family("poisson", None, FitOptions().family_options),
        CallScopes({}, {}, {}),
    )
    return build_design(specification, table, allow_missing=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(x | g)", {"(x | g)": ("Intercept", "x")}),
        ("(1 + log(z) | factor(g))", {"(log(z) | factor(g))": ("Intercept", "log(z)")}),
        ("(a - 1 | g)", {"(0 + a | g)": ("a[A]", "a[B]")}),
        ("(x * a | g)", {"(x + a + x:a | g)": ("Intercept", "x", "a[T.B]", "x:a[T.B]")}),
        ("(x + z || g)", {"(1 | g)": ("Intercept",), "(0 + x | g)": ("x",), "(0 + z | g)": ("z",)}),
        ("(1 | a / b / g)", dict.fromkeys(["(1 | g:(b:a))", "(1 | b:a)", "(1 | a)"], ("Intercept",))),
        ("(1 | b) + x + (1|a:g)", dict.fromkeys(["(1 | b)", "(1 | a:g)"], ("Intercept",))),
    ],
)
def test_random_term_expands_to_named_columns(data, text, expected):
    designs = build_training(f"y ~ {text}", data).design.random_designs
    assert [(design.name, design.column_names) for design in designs] == list(expected.items())


def test_terms_share_grouping_and_leave_fixed_part_unchanged(data):
    design = build_training("y ~ 0 + z + (1 | a:b) + (1 | g) + (0 + x | b:a)", data).design
    assert [random.group_index for random in design.random_designs] == [0, 1, 0]
    assert [(grouping.name, grouping.columns) for grouping in design.groupings] == [("a:b", ("a", "b")), ("g", ("g",))]
    assert (design.column_names, design.formula.variables) == (["z"], ("z", "x"))
    assert design.formula.group_variables == ("a", "b", "g")


def test_dot_excludes_grouping_columns(data):
    assert build_training("y ~ . + (1 | a / b)", data).design.column_names == ["Intercept", "x", "z", "g"]


def test_grouping_column_stays_numeric_as_predictor(data):
    design = build_training("y ~ g + (1 | g)", data).design
    assert (design.column_names, design.formula.factor_variables) == (["Intercept", "g"], set())
    assert design.groupings[0].levels.tolist() == [4, 30, 100]


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda frame: dd.from_pandas(frame, npartitions=4)], ids=range(3)
)
def test_codes_identify_each_row_group(data, convert):
    data = data.sort_values(["b", "g"], ascending=False, ignore_index=True)
    data.loc[:4, "a"] = None
    training = build_training("y ~ x + (1 | a:b:g) + (1 | g)", convert(data))
    interaction, single = training.design.groupings
    complete = data.dropna()
    labels = complete["a"] + ":" + complete["b"] + ":" + complete["g"].astype(str)
    assert interaction.levels.tolist() == labels[complete.sort_values(["a", "b", "g"]).index].unique().tolist()
    codes = training.rows.map_reduce(lambda rows: tuple(own.tolist() for own in rows.compact_rows().groups))
    assert (training.dropped_count, interaction.levels[codes[0]].tolist()) == (5, labels.tolist())
    assert_array_equal(single.levels[codes[1]], complete["g"])


def test_levels_are_declared_and_have_fitted_rows(data):
    data["b"] = pd.Categorical(data["b"], ["r", "unused", "q", "p"])
    training = build_training("y ~ (1 | b)", data, weights=(data["b"] != "q") * 1.0)
    assert training.design.groupings[0].levels.tolist() == ["r", "p"]


def test_large_ids_are_distinct_and_exceed_coefficient_limit():
    ids = pd.array([*range(2**60, 2**60 + 50_000), None], dtype="Int64")
    training = build_training("y ~ (1 | id)", pd.DataFrame({"y": 1, "id": ids}))
    assert_array_equal(training.rows.compact_rows().groups[0], np.arange(50_000))


@pytest.mark.parametrize("values", [[30, 7, None, 4], ["30", "7", None, "4"]])
def test_new_rows_mark_omitted_and_new_groups(data, values):
    training = build_training("y ~ (1 | g / a) + (1 | b)", data[(data["g"] != 4) | (data["a"] == "A")])
    design = pickle.loads(pickle.dumps(training.design))
    rows = design.encode_new_rows(to_table(pd.DataFrame({"g": values, "a": "B"})))
    assert rows.row_count == 4
    assert [codes.tolist() for codes in rows.groups] == [
        [design.groupings[0].levels.get_loc("B:30"), NEW_GROUP, OMITTED_GROUP, NEW_GROUP],
        [1, NEW_GROUP, OMITTED_GROUP, 0],
        [OMITTED_GROUP] * 4,
    ]


@pytest.mark.parametrize("group", ["g", "factor(g)", "cut(z, 3)", "interaction(a, b)", "day", "I(g > 5)"])
def test_new_rows_have_training_codes(data, group):
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["g"], unit="D")
    training = build_training(f"y ~ (1 | {group})", data)
    rows = training.design.encode_new_rows(to_table(data.iloc[:2]))
    assert_array_equal(rows.groups[0], training.rows.groups[0][:2])


@pytest.mark.parametrize(("group", "values"), [("factor(g)", [7, None]), ("cut(z, 3)", [9, None])])
def test_expression_of_unseen_value_is_new_group(data, group, values):
    design = build_training(f"y ~ (1 | {group})", data).design
    rows = design.encode_new_rows(to_table(pd.DataFrame({"g": values, "z": values})))
    assert rows.groups[0].tolist() == [NEW_GROUP, OMITTED_GROUP]


def test_parts_share_predictors_and_rows(data):
    data.loc[0, "z"] = np.nan
    training = build_training("y ~ x + offset(g)", data, dispersion="~ 0 + a", hurdle="~ . + a + offset(log(z))")
    design, rows = training.design, training.rows.compact_rows()
    assert [subterm.part for subterm in design.subterms] == ["mean"] * 2 + ["zero"] * 3 + ["dispersion"]
    assert (design.terms, design.part_terms) == (((), (0,)), {"zero": ((), (0,), (1,)), "dispersion": ((1,),)})
    assert design.formula.variables == ("x", "a", "g", "z")
    for encoded in (rows, design.encode_new_rows(to_table(data)).compact_rows()):
        assert_allclose(encoded.offset, data["g"][1:])
        assert list(encoded.part_offsets) == ["zero"]
        assert_allclose(encoded.part_offsets["zero"], np.log(data["z"][1:]))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (". ~ . + (1 | b)", "y ~ x + z + (1 | g) + (0 + x | g) + (1 | b)"),
        (". ~ . + (1|g)", "y ~ x + z + (1 | g) + (0 + x | g)"),
        (". ~ . - (x - 1 | g) - x", "y ~ z + (1 | g)"),
        (". ~ . - (x || g)", "y ~ x + z"),
        (". ~ .^2", "y ~ x + z + x:z + (1 | g) + (0 + x | g)"),
        (". ~ z", "y ~ z"),
    ],
)
def test_update_changes_random_terms(data, change, expected):
    formula = build_training("y ~ x + (x || g) + z", data).design.formula
    assert update_formula(formula, change, {}, to_table(data), {})[0] == expected


def test_update_expands_dot_of_each_part(data):
    formula = build_training("y ~ x", data, hurdle="~ . + a + offset(z)").design.formula
    changes = {"zero_inflation": "~ . - a + b", "dispersion": "~ ."}
    text, parts, _ = update_formula(formula, ". ~ g", changes, to_table(data), {})
    assert (text, parts) == ("y ~ g", {"zero_inflation": "~ x + b + offset(z)", "dispersion": "~ ."})


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("(1 | a)", {"subset": "a == 'A'"}, "(1 | a) has only one group"),
        ("(1 | a) + (1 | a / b)", {}, "(1 | a) is repeated"),
        ("(1 | g) + (x | g)", {}, "intercept is repeated, in (1 | g) and (x | g)"),
        ("(1 | a | b)", {}, "(1 | a | b) has more than one bar"),
        ("(1 | (1 | b))", {}, "(1 | (1 | b)) has more than one bar"),
        ("((1 | a) | b)", {}, "((1 | a) | b) has more than one bar"),
        ("(1 | a + b)", {}, "write (1 | a) + (1 | b)"),
        ("(0 | g)", {}, "(0 | g) has no effect"),
        ("(x | 1)", {}, "(x | 1) needs a grouping column"),
        ("(x | )", {}, "needs a grouping column"),
        ("(1 | gg)", {}, "'gg'"),
        ("(1 | y)", {}, "y is on both sides"),
        ("x * (1 | g)", {}, "(1 | g) cannot be an operand of *"),
        ("(offset(z) | g)", {}, "offset(z) cannot be inside"),
        ("x | z", {}, 'zero_inflation="~ z" or hurdle="~ z"'),
        ("x", {"hurdle": "~ 1", "zero_inflation": "~ 1"}, "give only one"),
        ("x", {"hurdle": "y ~ x"}, "hurdle must be a one-sided formula"),
        ("x", {"zero_inflation": True}, "zero_inflation must be a one-sided formula"),
        ("x", {"hurdle": "~ (1 | g)"}, "(1 | g) is a random term"),
        ("x", {"hurdle": "~ s(x)"}, "s(x) is a smooth"),
        ("x", {"hurdle": "~ 0"}, "no terms and no intercept"),
        ("x", {"hurdle": "~ xx"}, "In hurdle='~ xx'"),
        ("(1 | g)", {"cluster": "a"}, "cluster= cannot be combined with the random term (1 | g)"),
        ("(1 | g)", {"vcov": "HC0"}, "vcov= cannot be combined"),
        ("(1 | g)", {"method": "firth"}, '"firth" cannot be combined'),
        ("(1 | g)", {"method": "reml"}, "is for a linear mixed model"),
        ("x", {"method": "reml", "family": "gaussian"}, "is for a linear mixed model"),
        ("x", {"quadrature_points": 5}, "needs a random term"),
        ("(x | g)", {"quadrature_points": 5}, "needs one scalar random term"),
        ("(1 | g)", {"quadrature_points": 2.5}, "must be an integer"),
        ("(1 | g)", {"quadrature_points": 5, "family": "gaussian"}, "is exact"),
    ],
)
def test_invalid_model_is_named(data, text, options, message):
    with pytest.raises(gk.GlmkitError, match=re.escape(message)):
        gk.glm(f"y ~ {text}", data, **{"family": "poisson"} | options)
