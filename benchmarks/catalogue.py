"""Every workload, in groups, with its targets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd

from benchmarks import mixed_workloads, simulate, smooth_workloads, two_part
from benchmarks.tools import analysis, families, glm, imports, pca, plot, predict
from benchmarks.tools.glm import ModelSpecification
from benchmarks.workload import DataFactory, SpeedupTarget, Workload


def _get_numeric_names(count: int) -> tuple[str, ...]:
    return tuple(simulate.get_true_slopes(count).index)


def _make_table_factory(response: str, numeric_count: int, *factors: int, **options: bool) -> DataFactory:
    return partial(simulate.simulate_table, response=response, numeric_count=numeric_count, factors=factors, **options)


def _make_pca_factory(count: int) -> DataFactory:
    return partial(simulate.simulate_correlated_columns, column_count=count)


SMALL_MODEL = ModelSpecification("binomial", _get_numeric_names(3))
FACTORS_MODEL = ModelSpecification("poisson", _get_numeric_names(5), ("f6", "f11", "f22", "f50"))
FACTORS_DATA = _make_table_factory("poisson", 5, 6, 11, 22, 50)
SHAPE_MODEL = ModelSpecification("poisson", _get_numeric_names(5), ("f10", "f40"))
SHAPE_DATA = _make_table_factory("poisson", 5, 10, 40)
STATSMODELS_TARGET = SpeedupTarget(20, ("statsmodels",))
# The four-factors model's dense matrix has 91 columns; a quarter of its size shows that it was never built.
QUARTER_OF_DENSE_MB = 1_000_000 * 91 * 8 / 1e6 / 4


def _make_basic_workloads(row_count: int, suffix: str) -> list[Workload]:
    model, data = ModelSpecification("binomial", _get_numeric_names(3), ("f4",)), _make_table_factory("logit", 3, 4)
    description = "logistic, 3 numeric columns and a factor"
    return [
        Workload(f"fit-{suffix}", description, row_count, data, glm.make_tools(model, "statsmodels")),
        Workload(f"predict-{suffix}", f"intervals from {description}", row_count, data, predict.make_tools(model)),
        Workload(f"pca-{suffix}", "scaled PCA of 10 columns", row_count, _make_pca_factory(10), pca.TOOLS),
    ]


CORE = [
    Workload(
        "dense",
        "logistic, 20 numeric columns",
        1_000_000,
        _make_table_factory("logit", 20),
        glm.make_tools(
            ModelSpecification("binomial", _get_numeric_names(20)),
            "statsmodels",
            "scikit-learn",
            "scikit-learn-lbfgs",
            "glum",
        ),
        (SpeedupTarget(5), STATSMODELS_TARGET),
        max_megabytes=100,
    ),
    Workload(
        "many-columns",
        "logistic, 200 numeric columns",
        200_000,
        _make_table_factory("logit", 200),
        glm.make_tools(
            ModelSpecification("binomial", _get_numeric_names(200)), "scikit-learn", "scikit-learn-lbfgs", "glum"
        ),
        (SpeedupTarget(3, ("scikit-learn",)), SpeedupTarget(3)),
        max_megabytes=100,
    ),
    Workload(
        "four-factors",
        "Poisson, 5 numeric columns, factors of 6, 11, 22 and 50 levels",
        1_000_000,
        FACTORS_DATA,
        glm.make_tools(FACTORS_MODEL, "statsmodels", "glum", "pyfixest"),
        (SpeedupTarget(3), STATSMODELS_TARGET),
        max_megabytes=100,
    ),
    Workload(
        "factorial",
        "logistic, factors of 3, 4 and 8 levels",
        2_000_000,
        _make_table_factory("logit", 0, 3, 4, 8),
        glm.make_tools(ModelSpecification("binomial", ("f3", "f4", "f8")), "statsmodels", "glum"),
        (SpeedupTarget(10), STATSMODELS_TARGET),
        max_megabytes=100,
    ),
    Workload(
        "wide",
        "Poisson, 5 numeric columns, factors of 1,000 and 10 levels",
        500_000,
        _make_table_factory("poisson", 5, 1000, 10),
        glm.make_tools(ModelSpecification("poisson", _get_numeric_names(5), ("f1000", "f10")), "glum", "pyfixest"),
        (SpeedupTarget(3),),
        max_megabytes=150,
    ),
    Workload(
        "pca",
        "scaled PCA of 50 columns",
        1_000_000,
        _make_pca_factory(50),
        pca.TOOLS,
        (SpeedupTarget(3),),
        max_megabytes=100,
    ),
    Workload(
        "small",
        "logistic, 3 numeric columns",
        200,
        _make_table_factory("logit", 3),
        glm.make_tools(SMALL_MODEL, "statsmodels"),
        (SpeedupTarget(1.5),),
    ),
]


def _make_shape_workload(
    name: str,
    description: str,
    make_data: DataFactory = SHAPE_DATA,
    peers: tuple[str, ...] = ("glum", "pyfixest"),
    **changes: object,
) -> Workload:
    """Return a variant of the SHAPE_MODEL model, with the lowest speedup target of the large workloads."""
    tools = glm.make_tools(replace(SHAPE_MODEL, **changes), *peers)
    return Workload(name, description, 500_000, make_data, tools, (SpeedupTarget(2),), repeat_seconds=1)


def _make_transformed_factory(transform: Callable[[pd.DataFrame], pd.DataFrame]) -> DataFactory:
    return lambda row_count: transform(SHAPE_DATA(row_count))


SHAPES = [
    _make_shape_workload("gaussian", "Gaussian", _make_table_factory("gaussian", 5, 10, 40), family="gaussian"),
    _make_shape_workload(
        "gamma", "gamma, log link", _make_table_factory("gamma", 5, 10, 40), ("glum",), family="gamma", link="log"
    ),
    _make_shape_workload(
        "probit", "probit", _make_table_factory("probit", 5, 10, 40), ("pyfixest",), family="binomial", link="probit"
    ),
    _make_shape_workload(
        "weights-offset",
        "Poisson with weights and an offset",
        _make_table_factory("poisson", 5, 10, 40, exposure=True),
        weights="w",
        exposure="exposure",
    ),
    _make_shape_workload(
        "interactions",
        "Poisson, a factor by two numeric columns",
        terms=(*_get_numeric_names(5), "f10", "f10:x0", "f10:x1"),
        factors=("f40",),
    ),
    _make_shape_workload("splines", "Poisson, two splines", terms=("bs(x0, df=5)", "bs(x1, df=5)", "x2", "x3", "x4")),
    _make_shape_workload(
        "coded",
        "Poisson, integers in C()",
        _make_transformed_factory(simulate.convert_factors_to_codes),
        factors=("C(f10)", "C(f40)"),
    ),
    _make_shape_workload(
        "text", "Poisson, factors as text", _make_transformed_factory(simulate.convert_factors_to_text)
    ),
    _make_shape_workload(
        "missing",
        "Poisson, 6% of rows incomplete",
        _make_transformed_factory(simulate.add_missing_values),
        incomplete=True,
    ),
    _make_shape_workload(
        "rare-levels", "Poisson, levels of some 20 rows", _make_table_factory("poisson", 5, 10, 40, rare_levels=True)
    ),
    _make_shape_workload(
        "sorted", "Poisson, sorted by factors and response", _make_transformed_factory(simulate.sort_rows)
    ),
    Workload(
        "two-wide",
        "Poisson, 2 numeric columns, factors of 3,000 and 3,001 levels",
        500_000,
        _make_table_factory("poisson", 2, 3000, 3001),
        glm.make_tools(ModelSpecification("poisson", _get_numeric_names(2), ("f3000", "f3001")), "pyfixest"),
        max_megabytes=1000,
        repeat_seconds=0,
    ),
    Workload(
        "predict",
        "intervals from Poisson, 5 numeric columns and 2 factors",
        1_000_000,
        SHAPE_DATA,
        predict.make_tools(SHAPE_MODEL),
        max_megabytes=100,
    ),
]

GROWTH = [
    Workload(
        f"{base.name}-x10",
        base.description,
        10 * base.row_count,
        base.make_data,
        {"glmkit": base.tools["glmkit"]},
        base_workload=base.name,
    )
    for base in CORE
    if base.name not in ("small", "many-columns")
]

STARTUP = [
    Workload(
        "import",
        "a new interpreter imports glmkit, or statsmodels.formula.api",
        0,
        lambda row_count: pd.DataFrame(),
        imports.TOOLS,
        (SpeedupTarget(1),),
        repeat_seconds=4,
        measures_memory=False,
    )
]

FAMILIES = [
    Workload(
        "ordinal",
        "5 levels, 10 numeric columns",
        100_000,
        _make_table_factory("ordinal", 10),
        families.ORDINAL,
        (SpeedupTarget(20),),
        tolerance=0.02,  # OrderedModel stops early, at its default tolerance
    ),
    Workload(
        "multinomial",
        "4 outcomes, 10 numeric columns",
        100_000,
        _make_table_factory("multinomial", 10),
        families.MULTINOMIAL,
        (SpeedupTarget(2),),
    ),
    Workload(
        "negbin",
        "theta estimated, 10 numeric columns",
        100_000,
        _make_table_factory("negbin", 10),
        families.NEGBIN,
        (SpeedupTarget(2),),
        tolerance=0.05,  # statsmodels' errors come from the observed information, glmkit's from the expected
    ),
]


def _make_factors_workload(name: str, description: str, tools: dict) -> Workload:
    return Workload(name, description, 1_000_000, FACTORS_DATA, tools, max_megabytes=QUARTER_OF_DENSE_MB)


ANALYSIS = [
    Workload(
        "bootstrap",
        "1,000 logistic refits, 3 numeric columns",
        1_000,
        _make_table_factory("logit", 3),
        analysis.make_bootstrap_tools(SMALL_MODEL),
        (SpeedupTarget(10),),
        tolerance=0.2,  # the two draw different resamples
        warm_up_options={"resample_count": 5},
    ),
    Workload(
        "leave-one-out",
        "Gaussian, 10 numeric columns, after the fit",
        200_000,
        _make_table_factory("gaussian", 10),
        analysis.make_leave_one_out_tools(ModelSpecification("gaussian", _get_numeric_names(10))),
        (SpeedupTarget(1, ("one-fit",)),),
        tolerance=1e-8,
    ),
    _make_factors_workload(
        "anova",
        "type 2 tests of the four-factors fit",
        analysis.make_post_fit_tools(FACTORS_MODEL, lambda fit: fit.anova()),
    ),
    _make_factors_workload(
        "means",
        "50 means of the four-factors fit",
        analysis.make_post_fit_tools(FACTORS_MODEL, lambda fit: fit.means("f50")),
    ),
    _make_factors_workload(
        "robust",
        "the four-factors model with HC0 errors",
        glm.make_tools(replace(FACTORS_MODEL, robust=True), "pyfixest"),
    ),
]


def _make_post_fit_workload(
    name: str, description: str, row_count: int, model: ModelSpecification, make_data: DataFactory, call: Callable
) -> Workload:
    return Workload(name, description, row_count, make_data, analysis.make_post_fit_tools(model, call))


_DENSE = 500_000, ModelSpecification("binomial", _get_numeric_names(20)), _make_table_factory("logit", 20)
_MANY_LEVELS = 300_000, ModelSpecification("poisson", ("x0", "x1"), ("f3000",)), _make_table_factory("poisson", 2, 3000)
_MANY_COLUMNS = (
    20_000,
    ModelSpecification("gaussian", _get_numeric_names(300), ("f4",)),
    _make_table_factory("gaussian", 300, 4),
)
POST_FIT = [
    _make_post_fit_workload("dense-anova", "anova of 20 numeric columns", *_DENSE, lambda fit: fit.anova()),
    _make_post_fit_workload("dense-profile", "21 profile intervals", *_DENSE, lambda fit: fit.coefs(ci="profile")),
    _make_post_fit_workload("dense-folds", "10-fold cross-validation", *_DENSE, analysis.cross_validate),
    _make_post_fit_workload("columns-means", "means beside 300 columns", *_MANY_COLUMNS, lambda fit: fit.means("f4")),
    _make_post_fit_workload("levels-check", "check() of 3,000 levels", *_MANY_LEVELS, lambda fit: fit.check()),
    _make_post_fit_workload("levels-slopes", "slopes of 3,000 levels", *_MANY_LEVELS, lambda fit: fit.slopes("f3000")),
]

PLOTS = [
    Workload(
        "binned-plot",
        "fit and draw 9 psychometric curves with bands and 6 bins",
        51_050,
        simulate.simulate_forced_choice_trials,
        plot.TOOLS,
        (SpeedupTarget(20),),
        warm_up_options={"resample_count": 2},
    )
]

GROUPS = {
    "basics": _make_basic_workloads(200, "200") + _make_basic_workloads(200_000, "200k"),
    "core": CORE,
    "shapes": SHAPES,
    "growth": GROWTH,
    "startup": STARTUP,
    "families": FAMILIES,
    "two-part": two_part.WORKLOADS,
    "random-effects": mixed_workloads.WORKLOADS,
    "smooths": smooth_workloads.WORKLOADS,
    "analysis": ANALYSIS,
    "post-fit": POST_FIT,
    "plots": PLOTS,
}
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
