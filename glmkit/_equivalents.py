"""The glmkit call for each name that a user of R, statsmodels or scikit-learn tries first."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING

# By owner: the foreign names, separated by spaces, and their equivalent.
EQUIVALENTS: dict[str, dict[str, str]] = {
    "glmkit": {
        "lm ols OLS GLM aov": 'gk.glm("y ~ x", data), whose default family is gaussian',
        "wls WLS": 'gk.glm("y ~ x", data, weights="w")',
        "logit Logit": 'gk.glm("y ~ x", data, family="binomial")',
        "probit Probit": 'gk.glm("y ~ x", data, family="binomial", link="probit")',
        "glm_nb negativebinomial": 'gk.glm("y ~ x", data, family="negbin")',
        "polr clm OrderedModel": 'gk.glm("y ~ x", data, family="ordinal")',
        "multinom mnlogit MNLogit": 'gk.glm("y ~ x", data, family="multinomial")',
        "lmer lme mixedlm MixedLM": 'gk.glm("y ~ x + (x | g)", data)',
        "glmer glmmTMB": 'gk.glm("y ~ x + (1 | g)", data, family="binomial"), or another family',
        "glmer_nb": 'gk.glm("y ~ x + (1 | g)", data, family="negbin")',
        "clmm": 'gk.glm("y ~ x + (1 | g)", data, family="ordinal")',
        "gam bam GLMGam": 'gk.glm("y ~ s(x)", data)',
        "gamm gamm4": 'gk.glm("y ~ s(x) + (1 | g)", data)',
        "zeroinfl ZeroInflatedPoisson": 'gk.glm("y ~ x", data, family="poisson", zero_inflation="~ z")',
        "hurdle HurdleCountModel": 'gk.glm("y ~ x", data, family="poisson", hurdle="~ z")',
        "betareg BetaModel": 'gk.glm("y ~ x", data, family="beta")',
        "ranef": "fit.get_random_effects()",
        "fixef": "fit.params, or fit.coefs() for the table",
        "VarCorr": "fit.get_variance_components()",
        "anova Anova anova_lm": "fit.anova() to test terms, or gk.compare([a, b]) to test nested models",
        "AIC BIC lrtest": "gk.compare([a, b])",
        "summary": "fit.summary()",
        "predict": "fit.predict(new)",
        "emmeans": 'fit.means("g")',
        "stargazer modelsummary tbl_regression summary_col": "gk.make_table([a, b])",
        "load readRDS load_pickle": "gk.load_model(path)",
        "prcomp princomp PCA": "gk.pca(data)",
    },
    "Fit": {
        "fit": "the result of gk.glm(...) directly: it is already fitted",
        "coef coef_ coefficients": "fit.params, or fit.coefs() for the table",
        "confint": 'fit.conf_int(), or fit.coefs(ci="profile") for profile-likelihood limits',
        "tidy summary2": "fit.coefs()",
        "glance": "fit.stats",
        "drop1 wald_test_terms": "fit.anova()",
        "emmeans lsmeans": 'fit.means("g"), and fit.contrasts("g") for pairwise differences',
        "emtrends avg_slopes": 'fit.slopes("x", by="g")',
        "pairs t_test_pairwise": 'fit.contrasts("g")',
        "t_test f_test wald_test": 'fit.test("a = 0, b = 0")',
        "get_margeff margins": 'fit.slopes("x")',
        "get_prediction predict_proba": "fit.predict(new)",
        "get_influence rstandard hatvalues cooks_distance": "fit.augment()",
        "fitted": "fit.fittedvalues",
        "resid resid_response": 'fit.residuals("response"), or fit.residuals() for deviance residuals',
        "resid_deviance": "fit.residuals()",
        "resid_pearson": 'fit.residuals("pearson")',
        "resid_working": 'fit.residuals("working")',
        "rsquared r_squared": 'fit.stats["r_squared"], for a gaussian fit',
        "scale": 'fit.stats["dispersion"]',
        "logLik loglik": "fit.llf",
        "vcov": "fit.cov_params()",
        "fixef fe_params": "fit.params, or fit.coefs() for the table",
        "ranef random_effects": "fit.get_random_effects()",
        "VarCorr cov_re vcomp": "fit.get_variance_components()",
        "edf": "fit.get_smooth_terms()",
        "save saveRDS": "fit.save_model(path)",
        "model_matrix": "fit.design_matrix()",
        "AIC BIC": "fit.aic or fit.bic",
        "sigma": 'fit.stats["dispersion"] ** 0.5',
        "to_sklearn pipeline __sklearn_tags__": "gk.FormulaRegressor.from_fit(fit), or FormulaClassifier's",
    },
    "Comparison": {"summary anova": "comparison.table"},
    "PCAFit": {
        "fit": "the result of gk.pca(...) directly: it is already fitted",
        "biplot": "pca.plot_biplot()",
        "screeplot plot": "pca.plot_scree()",
        "explained_variance_ratio_ explained_variance_ sdev": "pca.summary, which has the variance of each component",
        "components_": "pca.loadings.T",
        "rotation": "pca.loadings",
        "x fit_transform": "pca.scores",
        "predict": "pca.transform(new)",
        "inverse_transform": "pca.reconstruct(k)",
    },
}
_KEYWORD_EQUIVALENTS = {
    "ziformula": 'zero_inflation="~ z"',
    "dispformula": 'dispersion="~ z"',
    "REML": 'method="ml" for REML = FALSE; REML is the default',
    "nAGQ": "quadrature_points=",
    "random": "a term such as (1 | g) in the formula",
    "re_formula": "a term such as (x | g) in the formula",
    "cov_type": "vcov=",
}


def explain_foreign_keywords[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function so that its TypeError names the equivalent of a foreign keyword."""

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
        if name := min(kwargs.keys() & _KEYWORD_EQUIVALENTS.keys(), default=None):
            raise TypeError(f"{function.__name__}() has no argument {name!r}. Use {_KEYWORD_EQUIVALENTS[name]}.")
        return function(*args, **kwargs)

    return call_function


def build_attribute_error(owner: str, name: str) -> AttributeError:
    """Build the error for a missing attribute of `owner`, a key of `EQUIVALENTS`."""
    subject = f"module {owner!r}" if owner == "glmkit" else f"{owner!r} object"
    message = f"{subject} has no attribute {name!r}"
    for foreign_names, equivalent in EQUIVALENTS.get(owner, {}).items():
        if name in foreign_names.split():
            # An explicit name stops the traceback from appending its own "Did you mean".
            return AttributeError(f"{message}. Use {equivalent}.", name="")
    return AttributeError(message)


class EquivalentHints:
    """A base class whose AttributeError names the equivalent of a foreign attribute."""

    if not TYPE_CHECKING:  # a type checker would accept every attribute

        def __getattr__(self, name: str) -> object:
            if hasattr(type(self), name):  # a property raised AttributeError: report that one
                return object.__getattribute__(self, name)
            classes = (base.__name__ for base in type(self).__mro__)
            raise build_attribute_error(next(filter(EQUIVALENTS.__contains__, classes), type(self).__name__), name)
