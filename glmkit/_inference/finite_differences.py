"""The steps of a central difference in a numeric predictor, and the detection of jumps within them."""

import numpy as np

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._formula.design import Design
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit.exceptions import FitError

# A central difference's step is a fraction of |x|, kept between two fractions of the variable's range.
_RELATIVE_STEP = 1e-5
_MIN_RANGE_FRACTION, _MAX_RANGE_FRACTION = 1e-8, 1e-6
_MAX_RELATIVE_STEP = 1e-3  # so that log(x) stays defined
_ZERO_RANGE_FRACTION = 1e-10  # a smaller |x| counts as zero
# A column is discontinuous if its changes over the two half-steps differ by more than both of these fractions.
_JUMP_FRACTION_OF_CHANGE, _JUMP_FRACTION_OF_MAXIMUM = 0.25, 1e-4


def compute_steps(magnitudes: Array, value_range: float) -> Array:
    """Long enough to outweigh rounding error, and short relative to x."""
    min_step = _MIN_RANGE_FRACTION * value_range
    is_zero = magnitudes <= _ZERO_RANGE_FRACTION * value_range
    min_steps = np.where(is_zero, min_step, np.minimum(min_step, _MAX_RELATIVE_STEP * magnitudes))
    steps = np.clip(_RELATIVE_STEP * magnitudes, min_steps, _MAX_RANGE_FRACTION * value_range)
    return np.maximum(steps, 4 * np.spacing(magnitudes))


def validate_continuity(design: Design, name: str, rows: EncodedRows, below: EncodedRows, above: EncodedRows) -> None:
    """Raise FitError if a column of the model is discontinuous in the variable at any row."""
    for index, expression in enumerate(design.formula.predictors):
        if name not in expression.columns or expression.is_column:
            continue
        for column, lower, upper in zip(*(setting.predictor_values[index] for setting in (rows, below, above))):
            center = column[rows.get_indices()].astype(float)
            left_change, right_change = center - lower, upper - center
            tolerances = np.maximum(
                _JUMP_FRACTION_OF_CHANGE * np.abs(left_change + right_change),
                _JUMP_FRACTION_OF_MAXIMUM * np.abs(center).max(),
            )
            if (np.abs(right_change - left_change) > tolerances).any():
                raise build_jump_error(expression.name, name)


def build_jump_error(term: str, name: str) -> FitError:
    return FitError(f"{term} makes the response jump with {name!r}, so it has no slope. Use contrasts() with at=.")


def compute_separation_jumps(evaluator: MeanEvaluator, below: EncodedRows, above: EncodedRows) -> Array:
    """Outputs × rows: ±inf where the row is on the separating boundary and its mean jumps there, and otherwise 0."""
    family, predictor = evaluator.family, evaluator.solution.predictor

    def compute_signs(block: MatrixBlock) -> Array:
        divergence = predictor.compute_divergence(block)
        assert divergence is not None
        return np.sign(divergence)

    input_count = family.predictor_count + family.auxiliary_count
    signs_below, signs_above = (evaluator.evaluate_rows(rows, input_count, compute_signs) for rows in (below, above))
    with np.errstate(invalid="ignore"):
        changes = evaluator.compute_means(above) - evaluator.compute_means(below)
    is_jump = (signs_below != signs_above).any(axis=0) & (np.abs(changes) > _JUMP_FRACTION_OF_MAXIMUM)
    return np.where(is_jump, np.copysign(np.inf, changes), 0)
