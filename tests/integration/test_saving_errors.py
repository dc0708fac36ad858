"""Terms that cannot be saved, edited and damaged files, and failed writes."""

import copy
import enum
import json
import os
import stat

import numpy as np
import pandas as pd
import patsy
import pytest
import scipy
from pandas.testing import assert_frame_equal
from saved_models import FUNCTIONS, create_new_rows, get_fit, save_fit, simulate_data, soften

import glmkit as gk
from glmkit._families import registry
from glmkit._families.poisson import Poisson


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "model.json"
    formula, parts = "log(y) ~ log(x) + s(sqrt(w), k=4) + offset(log(n)) + (1 | factor(subject))", "~ offset(log(w))"
    gk.glm(formula, simulate_data()).save_model(path)
    mixed = json.loads(path.read_text())
    gk.glm("y ~ log(x)", simulate_data(), dispersion=parts).save_model(path)
    plain = json.loads(path.read_text())
    gk.pca(simulate_data(), "~ log(x) + z").save_model(path)
    return {"mixed": mixed, "plain": plain, "pca": json.loads(path.read_text())}


def write_edited(document, keys, changes, path):
    target = document = copy.deepcopy(document)
    for key in keys:
        target = target[key]
    target.update(changes)
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("mixed", ("design", "response")),
        ("mixed", ("design", "predictors", 0)),
        ("mixed", ("design", "predictors", 1)),
        ("mixed", ("design", "mean", "offsets", 0)),
        ("mixed", ("design", "group_variables", 0)),
        ("plain", ("design", "parts", 0, "offsets", 0)),
        ("pca", ("variables", 0)),
    ],
)
def test_code_is_rejected_in_every_expression(name, keys, original, path, tmp_path):
    marker = tmp_path / "marker"
    write_edited(original[name], keys, {"expression": f"open({str(marker)!r}, 'w')"}, path)
    with pytest.raises(gk.FormulaError, match="not allowed: it calls open"):
        gk.load_model(path)
    assert not marker.exists()


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os').getcwd()",
        "eval('x')",
        "getattr(x, 'size')",
        "x.__class__",
        "x.to_csv('output.csv')",
        "x.mean.__self__",
        "np.save('output', x)",
        "np.load('input.npy')",
        "np.log.__self__",
        "np.log.reduce(x)",
        "np._path",
        "pd.read_pickle('input')",
        "C(x, Treatment.__init__)",
        "I(np)",
        "(lambda: x)()",
        "[v for v in x]",
        "I((v := x))",
        "I(f'{x}')",
        "log(*[x])",
        "log(x, **{})",
        "np.log(x, out=x)",
        "np.log(x, x)",
        "sqrt(x, x)",
        "np.nan_to_num(x, copy=False)",
        "I(_constants)",
        "I(__builtins__)",
        "_apply_transform(1, x, x)",
        "I(x + 9**9**9)",
        "I(x + (1 << 10**12))",
        "I(x == 'a' * 10**12)",
        "I(x in [0] * 10**12)",
        "I(x in range(10**12))",
        "I(x in 1:1000000)",
        "I(x == '%9999999999d' % 1)",
        "I(x + np.power(10**30, 10**12))",
        "I(x + ifelse(TRUE, 9, NULL) ** 10**12)",
        "I(x + sum(np.arange(10**12)))",
        "I(x + sum(np.linspace(0, 1, 10**12)))",
        "I(x + " * 60 + "x" + ")" * 60,
        "x +",
    ],
)
def test_disallowed_expression_is_rejected_on_loading(expression, original, path):
    write_edited(original["plain"], ("design", "predictors", 0), {"expression": expression}, path)
    with pytest.raises(gk.FormulaError, match=r"design\.predictors\[0\]' is not allowed"):
        gk.load_model(path)


@pytest.mark.parametrize("expression", ["I(x + (length(x) + 9) ** 10**12)", "I(x in range(length(x) * 10**12))"])
def test_oversized_value_from_a_column_is_rejected_on_predicting(expression, original, path):
    loaded = gk.load_model(
        write_edited(original["plain"], ("design", "predictors", 0), {"expression": expression}, path)
    )
    with pytest.raises(gk.FormulaError, match="too large|at most"):
        loaded.predict(create_new_rows())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expression": "f(x)", "imports": {"f": "os.system"}}, "not a listed module"),
        ({"expression": "f(x)", "imports": {"f": "numpy.load"}}, "not a listed module"),
        ({"expression": "eval(x)", "functions": ["eval"]}, "functions={'eval'"),
        ({"expression": "f(x)", "constants": {"f": {"type": "coding", "name": "EvalFactor"}}}, "must be one of"),
        ({"expression": "np.log(x)", "constants": {"np": 1}}, "attribute .log"),
    ],
)
def test_file_cannot_bind_a_name_to_code(changes, message, original, path):
    with pytest.raises(gk.GlmkitError, match=message):
        gk.load_model(write_edited(original["plain"], ("design", "predictors", 0), changes, path))


def test_labels_are_only_displayed_and_are_escaped(original, path):
    text = json.dumps(original["plain"]).replace('"y ~ log(x)"', '"<script>1</script>"')
    path.write_text(text.replace('"name": "log(x)"', '"name": "<script>"').replace('["log(x)"]', '["<script>"]'))
    loaded = gk.load_model(path)
    assert loaded.predict(x=2, w=1)["estimate"].notna().all()
    for html in (loaded._repr_html_(), gk.make_table([loaded])._repr_html_()):
        assert "&lt;script&gt;" in html and "<script>" not in html


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(x.clip(2, 4))", r"write np\.clip"),
        ("I(day.dt.day)", "attribute .day"),
        ("I(x.map(lambda v: v * v))", "attribute .map"),
        ("scipy.special.expit(x)", "module scipy"),
        ("np.unwrap(x)", "not a listed function|other rows"),
        ("I(x.rank())", "depends on other rows"),
        ("I(x - mean(values))", "may be data"),
        ("I(x * settings.factor)", "attribute .factor"),
    ],
)
def test_unsupported_term_fails_on_saving(term, message, path):
    class settings:
        factor = 2

    values = tuple(simulate_data()["z"])
    assert scipy and values and settings
    fit = gk.glm(f"y ~ {term}", simulate_data())
    with pytest.raises(gk.FormulaError, match=f"cannot be saved.*({message}).*Compute it as a column"):
        fit.save_model(path)
    assert not path.exists()


def test_unsupported_level_fails_on_saving(path):
    first, second = enum.Enum("Arm", "FIRST SECOND")
    data = simulate_data().assign(
        arm=lambda frame: pd.Categorical(np.where(frame["flag"], first, second), [first, second])
    )
    with pytest.raises(gk.DataError, match="type Arm, which cannot be saved"):
        gk.glm("y ~ arm", data).save_model(path)


def test_missing_function_is_named(tmp_path):
    path = save_fit("user_function", tmp_path)
    with pytest.raises(gk.FormulaError, match=r"soften\(z\).*functions=\{'soften'"):
        gk.load_model(path)
    with pytest.raises(gk.DataError, match="functions must map names"):
        gk.load_model(path, [soften])


def test_stateful_transform_and_overriding_function_of_the_caller(path):
    class Shift:
        def memorize_chunk(self, x):
            self.minimum = x.min()

        def memorize_finish(self):
            pass

        def transform(self, x):
            return x - self.minimum

    functions = {"shift": patsy.stateful_transform(Shift), "floor": soften}
    fit = eval("gk.glm('y ~ shift(x) + floor(z)', data)", {"gk": gk, "data": simulate_data(), **functions})
    fit.save_model(path)
    rows = create_new_rows()
    assert_frame_equal(gk.load_model(path, functions).predict(rows), fit.predict(rows), check_exact=True)


def test_registered_family_is_found_by_name(path, monkeypatch):
    class Counts(Poisson):
        name, statsmodels_name = "counts", None

    with monkeypatch.context() as patch:
        patch.setattr(registry, "FAMILIES", [*registry.FAMILIES, Counts])
        gk.glm("count ~ x", simulate_data(), "counts").save_model(path)
        assert gk.load_model(path).family == "counts"
    with pytest.raises(gk.DataError, match="'counts' is not known"):
        gk.load_model(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"format": "glmkit", "format_ver', "truncated"),
        (b"\x80\x05\x95 pickle", "not valid JSON"),
        (b'{"format": "glmkit", "format_version": NaN}', "strict JSON"),
        (b"[1, 2]", "not a glmkit model"),
        (b'{"format_version": 1}', "not a glmkit model"),
        (b'{"format": "glmkit", "format_version": 2}', "newer release.*Upgrade"),
        (b'{"format": "glmkit", "format_version": "1"}', "must be an integer"),
        (b'{"format": "glmkit", "format_version": 1}', "'kind' must be one of"),
    ],
)
def test_other_content_is_reported(content, message, path):
    path.write_bytes(content)
    with pytest.raises(gk.DataError, match=message):
        gk.load_model(path)


def list_key_paths(value, keys=()):
    """The paths of all fields, through only the first item of each list."""
    items = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    return [path for key, item in items for path in ((*keys, key), *list_key_paths(item, (*keys, key)))]


@pytest.mark.parametrize("name", ["mixed", "pca"])
@pytest.mark.parametrize("replacement", [None, [[]]])
def test_field_of_the_wrong_type_is_reported(name, replacement, original, path):
    document, accepted = copy.deepcopy(original[name]), set()
    for *keys, last in list_key_paths(document):
        parent = document
        for key in keys:
            parent = parent[key]
        value, parent[last] = parent[last], replacement
        path.write_text(json.dumps(document))
        parent[last] = value
        try:
            gk.load_model(path)
            accepted |= set() if value is None else {last}
        except gk.GlmkitError as error:
            assert path.name in str(error)
    optional = {0, "label", "dropped", "component_limits", "satterthwaite_derivatives", "order", "frequencies"}
    assert accepted <= ({"terms"} if replacement else optional | {"symmetric", "nesting", *simulate_data()})


def test_array_of_the_wrong_shape_is_reported(original, path):
    write_edited(original["plain"], ("estimates",), {"parameters": [1.0]}, path)
    with pytest.raises(gk.DataError, match=r"'estimates.parameters' must have the shape 3, but has \(1,\)"):
        gk.load_model(path)


@pytest.mark.parametrize("function", ["fsync", "replace"])
def test_failed_write_keeps_the_old_file(function, path, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    path.write_text("old content")
    monkeypatch.setattr(os, function, fail)
    with pytest.raises(OSError, match="No space"):
        get_fit("gaussian").save_model(path)
    assert path.read_text() == "old content" and list(path.parent.iterdir()) == [path]


def test_permissions_follow_the_umask_or_the_old_file(path, tmp_path):
    (tmp_path / "ordinary").write_text("")
    get_fit("gaussian").save_model(path)
    assert path.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    path.chmod(0o600)
    get_fit("gaussian").save_model(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_home_directory_and_symbolic_link(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "link.json").symlink_to(path)
    get_fit("gaussian").save_model("~/link.json")
    assert (tmp_path / "link.json").is_symlink() and gk.load_model("~/model.json", FUNCTIONS).nobs == 120


def test_invalid_path_is_reported(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent/model.json"):
        get_fit("gaussian").save_model(tmp_path / "absent" / "model.json")
    with pytest.raises(gk.DataError, match="path must be a str or a Path"):
        gk.load_model(3)
