"""A fit's means and their uncertainty for any rows. It holds no data, so it is cheap to send to a worker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._families.base import Family
from glmkit._inference.mean_function import MeanFunction
from glmkit._inference.population_average import compute_average_means
from glmkit._linalg.cone import find_distinct_rows
from glmkit._linalg.matrices import compute_sandwich, get_random_projection, to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.fitted_model import FittedModel
from glmkit._optimize.linear_predictor import BlockCoefficients
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit._optimize.problem import map_matrix_blocks
from glmkit._optimize.solution import Solution

# A row is not estimable if its distance from the row space of the data exceeds this fraction of a typical entry.
ESTIMABILITY_TOLERANCE = 1e-7
_MAX_GRADIENT_ENTRIES, _MIN_CHUNK_SIZE = 250_000, 64  # held in memory at one time


@dataclass(frozen=True)
class MeanEvaluator:
    solution: Solution
    covariance: Array  # of the working parameters
    block_size: int
    averaged_effects: RandomEffects | None = None  # given if the means are integrated over them

    @classmethod
    def from_model(
        cls,
        model: FittedModel,
        covariance: Array | None = None,
        part: str | None = None,
        random_effects: str = "conditional",
    ) -> MeanEvaluator:
        """`solution` has the family of `part`, and keeps its random effects only if they are "conditional"."""
        solution, family = model.solution, MeanFunction.from_model(model, part, random_effects).family
        averaged_effects = solution.random_effects if random_effects == "average" else None
        if family is not solution.family:
            solution = replace(solution, family=family)
        if random_effects != "conditional" and solution.random_effects is not None:
            solution = replace(solution, random_effects=None)
        covariance = model.covariance.matrix if covariance is None else covariance
        return cls(solution, covariance, model.block_size, averaged_effects)

    @property
    def family(self) -> Family:
        return self.solution.family

    @property
    def auxiliary(self) -> Array:
        return self.solution.predictor.auxiliary

    @cached_property
    def null_space(self) -> Array:
        """Combinations of the centred columns that are zero in the data, scaled to a typical entry."""
        layout, null_space = self.solution.layout, self.solution.reparameterization.null_space
        typical_entries = layout.column_scales + ESTIMABILITY_TOLERANCE * np.abs(layout.column_centers)
        return null_space / np.abs(null_space * typical_entries[:, None]).max(axis=0, initial=0)

    def compute_means(self, rows: EncodedRows) -> Array:
        def compute_block_means(block: MatrixBlock) -> Array:
            predictor, variance = self.solution.predictor, self.compute_marginal_variance(block)
            if variance is None:
                return self.family.compute_mean(predictor.compute_state(block), self.auxiliary)
            eta, divergence = predictor.compute_eta(block), predictor.compute_divergence(block)
            return compute_average_means(self.family, eta, self.auxiliary, divergence, variance).mean

        return self.evaluate_rows(rows, self.family.output_count, compute_block_means, "response")

    def evaluate_rows(
        self, rows: EncodedRows, value_count: int, function: Callable[[MatrixBlock], Array], scale: str | None = None
    ) -> Array:
        """The `value_count` values of `function` for each row of the table, or NaN if it is unused or undetermined.

        With `scale`, the values cycle through the outputs on that scale, and each output is masked separately.
        """
        shape = (value_count, rows.table_length)
        results = np.empty(shape) if rows.index is None else np.full(shape, np.nan)

        def store_values(block: MatrixBlock) -> None:
            values = function(block)
            mask = self.find_undetermined_outputs(block, scale or "response")
            if mask.any():
                mask = np.tile(mask, (value_count // len(mask), 1)) if scale else mask.any(axis=0)
                values = np.where(mask, np.nan, values)
            results[:, block.row_index] = values

        derived = self.solution.reparameterization.residual_columns
        for _ in map_matrix_blocks(self.solution.layout, derived, self.block_size, store_values, rows):
            pass
        return results

    def split_block(self, block: MatrixBlock) -> Iterator[tuple[slice, MatrixBlock]]:
        """Chunks of `block` whose dense gradients are small, each with its rows among those of `block`."""
        size = max(_MAX_GRADIENT_ENTRIES // max(self.family.output_count * len(self.covariance), 1), _MIN_CHUNK_SIZE)
        if block.row_count <= size:
            yield slice(None), block
            return
        layout, residual_columns = self.solution.layout, self.solution.reparameterization.residual_columns
        for start in range(block.row_slice.start, block.row_slice.stop, size):
            stop, first = min(start + size, block.row_slice.stop), block.row_slice.start
            yield (
                slice(start - first, stop - first),
                MatrixBlock(layout, block.rows, slice(start, stop), residual_columns),
            )

    def build_working_rows(self, block: MatrixBlock) -> Array:
        return to_dense(block.to_sparse() @ self.solution.reparameterization.coding)

    def compute_marginal_variance(self, block: MatrixBlock) -> Array | None:
        """The variance of the random effects over which each row's mean is averaged, if it is."""
        if (effects := self.averaged_effects) is None:
            return None
        return np.concatenate(
            [effects.linearize_marginal_variance(chunk).value for _, chunk in self.split_block(block)]
        )

    def compute_variance(self, block: MatrixBlock, jacobian: Array) -> Array:
        """The variance that the parameters give to outputs with the derivatives `jacobian`, outputs × inputs × rows.

        It includes the dependence of the modes on the parameters, but not their conditional variance.
        """
        if self.solution.random_effects is not None:
            return self._compute_variance_with_modes(block, jacobian, self.solution.random_effects)
        variance = sum(
            (1 if k == j else 2) * jacobian[:, k] * jacobian[:, j] * block.compute_quadratic_forms(covariance)
            for (k, j), covariance in self._predictor_covariances.items()
        )
        layout = self.solution.reparameterization.parameter_layout
        if layout.auxiliary_count:
            auxiliary_jacobian = jacobian[:, layout.predictor_count :]
            products = self.covariance[layout.auxiliary_slice, layout.auxiliary_slice] @ auxiliary_jacobian
            for k, covariance in enumerate(self._cross_covariances):
                products = products + 2 * jacobian[:, [k]] * block.multiply(covariance)
            variance = variance + (auxiliary_jacobian * products).sum(axis=1)
        return np.asarray(variance).clip(0)

    def _compute_variance_with_modes(self, block: MatrixBlock, jacobian: Array, effects: RandomEffects) -> Array:
        jacobian = np.broadcast_to(jacobian, (*jacobian.shape[:2], block.row_count))
        layout, variance = self.solution.reparameterization.parameter_layout, np.empty(jacobian[:, 0].shape)
        for rows, chunk in self.split_block(block):
            shift_gradient = (effects.build_matrix(chunk) @ effects.mode_derivatives)[:, : layout.size]
            gradients = layout.build_gradients(self.build_working_rows(chunk), jacobian[:, :, rows])
            gradients += jacobian[:, 0, rows, None] * shift_gradient
            variance[:, rows] = (gradients @ self.covariance * gradients).sum(axis=-1)
        return variance.clip(0)

    def find_undetermined_rows(self, block: MatrixBlock) -> Array:
        """A mask of the rows in which any mean is undetermined."""
        return self.find_undetermined_outputs(block).any(axis=0)

    def find_undetermined_outputs(self, block: MatrixBlock, scale: str = "response") -> Array:
        """A mask, outputs × rows, of the values on `scale` that aliasing or separation leaves undetermined."""
        is_undetermined = np.zeros((self.family.count_outputs(scale), block.row_count), dtype=bool)
        if self.null_space.shape[1]:
            tolerances = ESTIMABILITY_TOLERANCE * (1 + np.abs(block.multiply(np.abs(self._aliasing_probes))))
            is_undetermined |= (np.abs(block.multiply(self._aliasing_probes)) > tolerances).any(axis=0)
        if self.solution.separation is not None:
            # Rows with equal movements, such as those of one level, are tested once.
            weights = get_random_projection(self.family.predictor_count + self.family.auxiliary_count)[:, 0]
            fingerprints = np.column_stack([weights @ probe.compute_inputs(block) for probe in self._separation_probes])
            finite = np.flatnonzero(np.isfinite(fingerprints).all(axis=1))
            first, inverse = find_distinct_rows(fingerprints[finite])
            working_rows = block.to_sparse()[finite[first]] @ self.solution.reparameterization.coding
            is_undetermined[:, finite] |= self.solution.find_undetermined_outputs(working_rows, scale)[:, inverse]
        return is_undetermined

    @cached_property
    def _aliasing_probes(self) -> Array:
        """Two random combinations of `null_space`, as coefficients of Z. Both are zero only where all of it is."""
        probes = self.solution.layout.coding @ (self.null_space @ get_random_projection(self.null_space.shape[1]))
        derived_count = self.solution.reparameterization.coding.shape[0] - len(probes)
        return np.pad(probes, ((0, derived_count), (0, 0)))

    @cached_property
    def _separation_probes(self) -> list[BlockCoefficients]:
        """Two random combinations of the directions that separation leaves undetermined."""
        assert self.solution.separation is not None
        space = self.solution.separation.undetermined_space
        directions = space @ get_random_projection(space.shape[1])
        return [BlockCoefficients.from_parameters(column, self.solution.reparameterization) for column in directions.T]

    @cached_property
    def _predictor_covariances(self) -> dict[tuple[int, int], Array]:
        """For each pair of linear predictors, the symmetric part of the covariance of their coefficients of Z."""
        reparameterization = self.solution.reparameterization
        layout, covariances = reparameterization.parameter_layout, {}
        columns, parameters = layout.column_slices, layout.predictor_slices
        for k, j in combinations_with_replacement(range(layout.predictor_count), 2):
            working = np.zeros((reparameterization.rank, reparameterization.rank))
            working[columns[k], columns[j]] = self.covariance[parameters[k], parameters[j]]
            symmetric = working if k == j else (working + working.T) / 2
            covariances[k, j] = compute_sandwich(reparameterization.coding, symmetric)
        return covariances

    @cached_property
    def _cross_covariances(self) -> list[Array]:
        """For each linear predictor, the covariance of its coefficients of Z with the auxiliary parameters."""
        coding, layout = self.solution.reparameterization.coding, self.solution.reparameterization.parameter_layout
        return [
            coding[:, columns] @ self.covariance[parameters, layout.auxiliary_slice]
            for columns, parameters in zip(layout.column_slices, layout.predictor_slices)
        ]
