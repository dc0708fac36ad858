"""How often each count occurs, and how often the model expects it."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss

from glmkit._arrays import Array
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.model_with_data import ModelWithData
from glmkit.exceptions import FitError

_MAX_BIN_COUNT = 40
_COVERED_FRACTION = 0.995  # of the observed counts; the last bin holds the rest
_SAMPLE_SIZE = 4096
_NODE_COUNT = 5


def compute_count_frequencies(model: ModelWithData) -> pd.DataFrame:
    """`count_low`, `count_high`, `observed` and `expected` for 0, and for bins of equal width above it.

    The last bin has no upper bound. A binomial count is the number of successes.
    """
    family = model.family
    if family.is_categorical or not family.is_discrete:
        raise FitError(f"The {family.name} family has no count frequencies, because its response is not a count.")
    family.validate_distribution()
    sample = model.problem.rows.sample_rows(_SAMPLE_SIZE).compact_rows()
    assert sample.y is not None
    counts = sample.y * (sample.weights if family.is_probability and sample.weights is not None else 1)
    largest = max(round(np.quantile(counts, _COVERED_FRACTION, method="higher")), 1)
    lower_bounds = np.append(0, np.arange(1, largest + 1, -(-largest // (_MAX_BIN_COUNT - 1))))
    sum_block = partial(_sum_frequencies, MeanEvaluator.from_model(model), lower_bounds)
    observed, expected = model.problem.reduce_blocks(sum_block, model.solution.reparameterization.residual_columns)
    upper_bounds = np.append(lower_bounds[1:] - 1, np.inf)
    return pd.DataFrame(
        {"count_low": lower_bounds, "count_high": upper_bounds, "observed": observed, "expected": expected}
    )


def _sum_frequencies(evaluator: MeanEvaluator, lower_bounds: Array, block: MatrixBlock) -> Array:
    freq = block.fill_ones(block.freq)
    counts = np.rint(block.y * (block.fill_ones(block.prior_weights) if evaluator.family.is_probability else 1))
    observed = np.bincount(np.searchsorted(lower_bounds, counts, "right") - 1, freq, len(lower_bounds))
    cumulative = compute_expected_cdf(evaluator, block, lower_bounds[1:] - 1) @ freq
    return np.array([observed, np.diff(cumulative, prepend=0, append=freq.sum()).clip(0)])


def compute_expected_cdf(evaluator: MeanEvaluator, block: MatrixBlock, counts: Array) -> Array:
    """The probability that each row's response is at most each of `counts`, as counts × rows.

    Random effects are integrated over their distribution given the data. Their modes alone are shrunk toward 0, and
    would predict too few extreme counts.
    """
    family, auxiliary, predictor = evaluator.family, evaluator.auxiliary, evaluator.solution.predictor
    eta, divergence = predictor.compute_eta(block), predictor.compute_divergence(block)
    shifts, node_weights = np.zeros((1, 1)), np.ones(1)
    if (effects := evaluator.solution.random_effects) is not None:
        deviates, node_weights = hermegauss(_NODE_COUNT)
        shifts = deviates[:, None] * np.sqrt(effects.compute_conditional_variance(block))
    probabilities = np.zeros((len(counts), block.row_count))
    for shift, node_weight in zip(shifts, node_weights / node_weights.sum()):
        state = family.compute_state(np.vstack([eta[0] + shift, eta[1:]]), auxiliary, divergence)
        distribution = family.get_response_distribution(state, auxiliary, 1.0, block.fill_ones(block.prior_weights))[0]
        for row, count in zip(probabilities, counts):
            row += node_weight * distribution.cdf(np.full(block.row_count, count))
    return probabilities
