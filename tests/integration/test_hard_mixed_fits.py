"""On 500 hard problems, the likelihood is never below that of lmer or glmmTMB (reference/mixed_hard.R)."""

import json
from pathlib import Path

import numpy as np
import pytest
from hard_mixed_problems import PROBLEM_COUNT, simulate_problem

import glmkit as gk

R_LOGLIKS = json.loads((Path(__file__).parents[1] / "reference" / "mixed_hard.json").read_text())
BATCH_SIZE = 50


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
@pytest.mark.parametrize("start", range(0, PROBLEM_COUNT, BATCH_SIZE))
def test_likelihood_is_at_least_that_of_r(start):
    for index in range(start, start + BATCH_SIZE):
        formula, family, data = simulate_problem(index)
        options = {"binomial": {"weights": "n"}, "gamma": {"link": "log"}}.get(family, {})
        fit = gk.glm(formula, data, family, **options)
        assert fit.llf > R_LOGLIKS[index] - 1e-4, index
        assert np.all(fit.bse > 0), index
