"""Each likelihood's gradient and curvature, and the studentized range, against numerical references."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime

import glmkit as gk
from glmkit._families.binomial import Binomial
from glmkit._families.links import LINKS
from glmkit._inference.multiple_comparisons import compute_range_tail
from glmkit._optimize.objective import Objective

SIGMOIDS = ["logit", "probit", "cloglog", "cauchit"]
MODELS = [
    *(("y", {"family": "gaussian", "link": link}) for link in ["identity", "log", "inverse"]),
    *(("y", {"family": family, "link": "log"}) for family in ["gamma", "inverse_gaussian"]),
    ("y", {"family": "gamma"}),
    ("y", {"family": sm.families.Tweedie(var_power=1.4)}),
    *(("count", {"family": "poisson", "link": link}) for link in ["log", "sqrt"]),
    *(("overdispersed", {"family": "negbin", "link": link}) for link in ["log", "sqrt"]),
    ("I(overdispersed * 3001)", {"family": "negbin"}),
    *(("hit", {"family": "binomial", "link": link}) for link in [*SIGMOIDS, sm.families.links.LogLog()]),
    ("cbind(right, 40 - right)", {"family": "binomial", "guess": 0.25, "lapse": 0.05}),
    *(("cbind(right, 40 - right)", {"family": "binomial", "lapse": "estimate", "link": link}) for link in SIGMOIDS[:3]),
    *(("grade", {"family": "ordinal", "link": link}) for link in SIGMOIDS),
    ("grade", {"family": "multinomial"}),
]


@pytest.mark.parametrize(("response", "options"), MODELS)
def test_gradient_and_curvature_match_differences(sample, response, options):
    rng = np.random.default_rng(1)
    data = sample.assign(
        overdispersed=rng.negative_binomial(2, 2 / (4 + sample.x)),
        right=rng.binomial(40, 0.25 + 0.65 * stats.norm.cdf(2 * (sample.x - 3))),
        grade=np.digitize(rng.logistic(sample.x - 3), [-1, 0, 1]),
        frequency=rng.integers(1, 4, len(sample)),
    )
    model = gk.glm(f"{response} ~ x + z + g", data, freq="frequency", **options)._model
    errors = np.sqrt(model.covariance.matrix.diagonal())
    errors = np.where(errors > 0, errors, 0.05)  # theta is held in the covariance
    perturbed = model.solution.parameters + errors * rng.uniform(0.2, 0.6, len(errors))

    def evaluate_at(step):
        return Objective(model.problem, model.solution.reparameterization).evaluate(
            perturbed + errors * step, "observed"
        )

    zero = np.zeros(len(perturbed))
    gradient = approx_fprime(zero, lambda step: -evaluate_at(step).loss / 2, 1e-3, centered=True)
    hessian = approx_fprime(zero, lambda step: -evaluate_at(step).gradient * errors, 1e-3, centered=True)
    assert_allclose(evaluate_at(zero).gradient * errors, gradient, atol=1e-5 * np.abs(gradient).max())
    assert_allclose(evaluate_at(zero).hessian * np.outer(errors, errors), hessian, atol=1e-6 * np.abs(hessian).max())


@pytest.mark.parametrize("df", [1, 4, 30, 5000, np.inf])
@pytest.mark.parametrize("means", [2, 3, 12, 100])
def test_studentized_range_equals_scipys(means, df):
    q = np.array([0.3, 2.0, 4.5, 7.0])
    assert_allclose(compute_range_tail(q, means, df), stats.studentized_range.sf(q, means, df), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("row_count", [4096, 4099])
@pytest.mark.parametrize("min_margin", [-3, 8, 60])
def test_logit_loss_of_a_long_block_keeps_its_relative_accuracy(row_count, min_margin):
    rng = np.random.default_rng(0)
    y, margins = rng.integers(2, size=row_count).astype(float), min_margin + rng.exponential(2, row_count)
    loss = Binomial(LINKS["logit"]).compute_derivatives((2 * y - 1) * margins, np.zeros(0), y, None, None).loss
    assert loss == pytest.approx(2 * np.logaddexp(0, -margins).sum(), rel=1e-12, abs=0)
