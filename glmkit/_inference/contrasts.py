"""Contrasts of marginal means, as differences or ratios on the link or the response scale."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._families.base import Family
from glmkit._formula.response import TransformedResponse
from glmkit._inference.cell_estimates import compute_cell_predictors, compute_mean_estimates, convert_to_link_scale
from glmkit._inference.contrast_families import (
    ContrastFamily,
    CustomContrasts,
    Pairs,
    WeightedSums,
    build_all_pairs,
    build_custom_contrasts,
    build_reference_pairs,
    format_cell_labels,
)
from glmkit._inference.effect_covariance import get_effect_covariance
from glmkit._inference.effect_estimates import (
    EstimateErrors,
    Estimates,
    build_adjusted_columns,
    compress_matrix,
    compute_contrast_errors,
    compute_log_magnitudes,
    stack_columns,
    validate_flags,
    validate_ratio_signs,
)
from glmkit._inference.estimability import (
    describe_separation_remedy,
    format_cell,
    is_inestimable,
    project_on_null_space,
    warn_empty_parents,
    warn_inestimable,
    warn_undetermined,
)
from glmkit._inference.intervals import IntervalCalculator
from glmkit._inference.linear_basis import LinearBasis, compute_linear_basis
from glmkit._inference.marginal_means import MeansRequest
from glmkit._inference.mean_function import MeanFunction
from glmkit._inference.multiple_comparisons import ADJUSTMENTS
from glmkit._inference.reference_grid import ReferenceGrid
from glmkit._inference.result_tables import append_result_columns, exponentiate_columns
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import DataError

_WEIGHT_SUM_TOLERANCE = 1e-9  # as a fraction of the sum of a contrast's absolute weights


@dataclass(frozen=True, kw_only=True)
class ContrastOptions:
    """The arguments of `Fit.contrasts` that `Fit.means` lacks."""

    ref: object
    custom: CustomContrasts | None
    adjust: str | None
    exp: bool
    ratio: bool

    def __post_init__(self) -> None:
        validate_flags(exp=self.exp, ratio=self.ratio)
        validate_choice("adjust", "none" if self.adjust is None else self.adjust, ("auto", *ADJUSTMENTS))
        if self.ref is not None and self.custom is not None:
            raise DataError("ref= and custom= each select the contrasts. Give only one of them.")

    def get_adjustment(self) -> str:
        """Tukey's method is valid only for all pairs, so other contrasts get the nearest valid method."""
        if self.adjust not in ("auto", "tukey"):
            return self.adjust or "none"
        if self.custom is None:
            return "tukey" if self.ref is None else "dunnett"
        return "sidak" if self.adjust == "tukey" or self.custom == "consecutive" else "none"

    def resolve_scale(self, scale: str | None) -> str:
        if scale is None:
            scale = "response" if self.ratio else "link"
        validate_choice("scale", scale, ("link", "response", "original"))
        if self.ratio and scale == "link":
            raise DataError('ratio=True compares means, not values on scale="link". Leave out scale=, or use exp=True.')
        if self.exp and scale != "link":
            raise DataError(
                "exp=True exponentiates differences on the link scale. For ratios of means, use ratio=True without it."
            )
        return scale


def compute_contrasts(model: FittedModel, request: MeansRequest, options: ContrastOptions) -> pd.DataFrame:
    term_names, by_names = request.term_names, request.by_names
    if not term_names:
        raise DataError("term names no predictor. Give the one whose levels are to be compared.")
    calculator = request.build_calculator(model)
    mean_function = MeanFunction.from_model(model, request.part, request.random_effects)
    grid = request.build_grid(model)
    grid = replace(grid, cells=grid.cells.drop_duplicates(ignore_index=True))
    group_names = _get_group_names(grid, term_names, by_names)
    compared_cells = grid.cells[term_names + [name for name in grid.cells if name not in (*term_names, *group_names)]]
    cell_labels = format_cell_labels(compared_cells)
    families = _build_families(compared_cells, cell_labels, term_names, _split_groups(grid.cells[group_names]), options)
    log_factor = _get_log_ratio_factor(model, mean_function.family) if options.exp else 1.0

    is_linear = calculator.is_link_scale and not _is_link_scale_nonlinear(model, request.part, grid.random_mode)
    if is_linear and grid.random_mode == "average":
        grid = replace(grid, random_mode="zero")
    basis = compute_linear_basis(model, grid)
    outcomes = calculator.outcomes
    if is_linear:
        predictors = _get_compared_predictors(mean_function.family, families)
        outcomes = None if model.family.coefficient_outcomes is None else outcomes
        results = [result for family in families for result in _compare_predictors(model, basis, family, predictors)]
    else:
        results = _compare_means(model, basis, mean_function, calculator, families, cell_labels, options.ratio)
    results = [EstimateErrors(log_factor * value, abs(log_factor) * error, df) for value, error, df in results]
    columns = build_adjusted_columns(model.covariance, results, options.get_adjustment(), request.level)

    is_ratio, output_count = options.exp or options.ratio, len(results) // len(families)
    row_families = [family for family in families for _ in range(output_count)]
    sizes = list(map(len, row_families))
    names = np.concatenate([family.build_labels(cell_labels[family.cell_slice], is_ratio) for family in row_families])
    labels = {"contrast": names}
    if outcomes is not None:
        labels["outcome"] = np.repeat(np.tile(pd.Series(list(outcomes)), len(families)), sizes)
    group_starts = np.repeat([family.cell_slice.start for family in row_families], sizes)
    groups = grid.cells[group_names].iloc[group_starts].reset_index(drop=True)
    if (is_missing := np.isnan(columns["estimate"])).any():
        _explain_missing_contrasts(model, grid, basis, row_families, is_linear, is_missing, groups, names)
    return append_result_columns(groups, labels | (exponentiate_columns(columns) if is_ratio else columns))


def _get_group_names(grid: ReferenceGrid, term_names: list[str], by_names: list[str]) -> list[str]:
    """`by_names` with their parents."""
    for by_name in by_names:
        if constant_names := [name for name in term_names if name in grid.nesting.get_parents(by_name)]:
            raise DataError(
                f"{by_name!r} is nested in {constant_names[0]!r}, so each level of {by_name!r} has only one value of "
                f"{constant_names[0]!r} to compare. Remove {by_name!r} from by=."
            )
    return list(dict.fromkeys(name for by_name in by_names for name in (*grid.nesting.get_parents(by_name), by_name)))


def _split_groups(group_cells: pd.DataFrame) -> list[slice]:
    """The cells of each by-group, which are consecutive."""
    starts = np.flatnonzero(~group_cells.duplicated()).tolist() if group_cells.shape[1] else [0]
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(group_cells)])]


def _build_families(
    cells: pd.DataFrame, cell_labels: Array, term_names: list[str], group_slices: list[slice], options: ContrastOptions
) -> list[ContrastFamily]:
    if max(group.stop - group.start for group in group_slices) < 2:
        term = term_names[0]
        raise DataError(
            f"{term!r} has only one value to compare. Give some with at={{{term!r}: [...]}}, or use slopes()."
        )
    if options.custom is not None:
        return build_custom_contrasts(options.custom, cell_labels, group_slices)
    if options.ref is not None:
        return [*build_reference_pairs(cells, term_names, group_slices, options.ref)]
    return [*build_all_pairs(group_slices)]


def _get_log_ratio_factor(model: FittedModel, family: Family) -> float:
    """The factor that turns a difference of linear predictors into the natural logarithm of a ratio."""
    link, formula = family.link, model.design.formula
    # The cloglog link gives a ratio of cumulative hazards, which a cumulative model would invert.
    if link.is_log or link.name == "logit" or (link.name == "cloglog" and not family.is_ordered):
        return 1.0
    if link.is_identity and formula.response_log_base is not None:
        return math.log(formula.response_log_base)
    scale = 'scale="original", ' if isinstance(formula.typed_response, TransformedResponse) else ""
    if family.is_probability or family.is_categorical:
        ratios, arguments = "odds ratios", 'link="logit"'
    elif isinstance(response := formula.typed_response, TransformedResponse):
        ratios, arguments = "a model of constant ratios", f'"`{response.column}` ~ .", link="log"'
    else:
        ratios, arguments = "a model of constant ratios", 'link="log"'
    raise DataError(
        f"exp=True gives no ratio for the response {model.design.specification.response.name} under the {link.name} "
        "link, because a difference on that scale is not the logarithm of a ratio. "
        f"For ratios of the fitted means, use contrasts(..., {scale}ratio=True). "
        f"For {ratios}, use fit.update({arguments}).contrasts(..., exp=True)."
    )


def _is_link_scale_nonlinear(model: FittedModel, part: str | None, random_mode: str) -> bool:
    """Whether the link of the requested mean differs from every linear predictor."""
    family = model.family
    if random_mode == "average" and family.is_categorical:
        raise DataError(
            f'With random_effects="average", the {family.name} family has no single link scale to compare on. '
            'Use scale="response", or random_effects="zero".'
        )
    is_averaged = random_mode == "average" and not family.link.is_identity
    return is_averaged or (part is None and "zero" in family.predictor_parts)


def _get_compared_predictors(family: Family, families: list[ContrastFamily]) -> list[int]:
    """The indices of the linear predictors that make up the link scale."""
    of_predictors, of_auxiliary = np.hsplit(family.get_link_combinations()[0], [family.predictor_count])
    for contrasts in families:
        if of_auxiliary.any() and isinstance(contrasts, WeightedSums):
            weights = contrasts.weights
            if (np.abs(weights.sum(axis=1)) > _WEIGHT_SUM_TOLERANCE * abs(weights).sum(axis=1)).any():
                raise DataError(
                    f"The link scale of the {family.name} family has no origin, so the weights in custom= must sum "
                    'to 0. For other weights, use scale="response".'
                )
    return np.flatnonzero(of_predictors.any(axis=0)).tolist()


def _compare_predictors(
    model: FittedModel, basis: LinearBasis, family: ContrastFamily, predictors: list[int]
) -> list[EstimateErrors]:
    """The contrasts in each linear predictor. They can be estimable and finite where the cells are not."""
    solution, layout = model.solution, model.parameter_layout
    basis = basis.select_cells(family.cell_slice)
    # Subtracting one cell makes the columns that all cells share cancel exactly.
    columns = basis.columns - basis.columns[0] if isinstance(family, Pairs) else basis.columns
    is_missing = is_inestimable(family.combine(project_on_null_space(model, columns)))
    is_missing |= family.find_affected(~basis.is_defined)
    working_rows = columns @ solution.reparameterization.centered_to_working
    del columns
    results = []
    for predictor in predictors:
        gradients = np.zeros((len(working_rows), layout.size))
        gradients[:, layout.predictor_slices[predictor]] = working_rows[:, layout.column_slices[predictor]]
        cells = Estimates(gradients @ solution.parameters + basis.offset[:, predictor], compress_matrix(gradients))
        if model.random_effects is not None and basis.random_mode == "conditional":
            shifts = basis.random_columns @ model.random_effects.modes
            cells = Estimates(cells.values + shifts, stack_columns(cells.gradients, basis.random_columns))
        estimate, std_error, df = compute_contrast_errors(
            get_effect_covariance(model, basis.random_mode), cells, family
        )
        if (separation := solution.separation) is not None:
            signs = family.compute_signs(separation, gradients @ separation.undetermined_space)
            estimate[signs != 0] = signs[signs != 0] * np.inf
        estimate[is_missing] = np.nan
        results.append(EstimateErrors(estimate, np.where(np.isfinite(estimate), std_error, np.nan), df))
    return results


def _compare_means(
    model: FittedModel,
    basis: LinearBasis,
    mean_function: MeanFunction,
    calculator: IntervalCalculator,
    families: list[ContrastFamily],
    cell_labels: Array,
    is_ratio: bool,
) -> list[EstimateErrors]:
    """The contrasts of each family in each output, or of their logarithms for a ratio."""
    results = []
    for family in families:
        cells = compute_cell_predictors(model, basis.select_cells(family.cell_slice))
        for means in compute_mean_estimates(model, mean_function, cells):
            is_at_limit = np.isin(means.values, mean_function.family.get_mean_range())
            if cells.divergence is not None:  # a mean that separation takes to a limit has no standard error
                is_at_limit |= (cells.divergence != 0).any(axis=0) & ~(abs(means.gradients).sum(axis=1) > 0)
            if calculator.is_link_scale:
                means = convert_to_link_scale(means, mean_function.family.link)
            elif (transform := calculator.back_transform) is not None:
                values = means.values
                means = means.apply_function(
                    transform.compute_inverse(values), transform.compute_inverse_derivative(values)
                )
            if is_ratio:
                validate_ratio_signs(means.values, family, cell_labels[family.cell_slice])
                means = compute_log_magnitudes(means)
            result = compute_contrast_errors(get_effect_covariance(model, basis.random_mode), means, family)
            result.std_error[family.find_affected(is_at_limit)] = np.nan
            results.append(result)
    return results


def _explain_missing_contrasts(
    model: FittedModel,
    grid: ReferenceGrid,
    basis: LinearBasis,
    families: list[ContrastFamily],
    is_linear: bool,
    is_missing: Array,
    groups: pd.DataFrame,
    labels: Array,
) -> None:
    """Warn once for each cause of a NaN contrast. The rows of the table are those of `families` in turn."""

    def format_label(index: int) -> str:
        group = format_cell(groups, index)
        return f"{labels[index]!r} at {group}" if group else repr(labels[index])

    def find_affected(cell_mask: Array) -> Array:
        return np.concatenate([family.find_affected(cell_mask[family.cell_slice]) for family in families])

    projections = project_on_null_space(model, basis.columns)
    is_defined = ~find_affected(~basis.is_defined)
    if is_linear:
        is_aliased = is_inestimable(np.concatenate([own.combine(projections[own.cell_slice]) for own in families]))
    else:
        is_aliased = find_affected(is_inestimable(projections))
    is_aliased &= is_defined & is_missing
    if len(undefined := np.flatnonzero(~is_defined).tolist()):
        warn_empty_parents(grid, "contrast", len(undefined), format_label(undefined[0]))
    if len(aliased := np.flatnonzero(is_aliased).tolist()):
        ends = np.cumsum(list(map(len, families)))
        position = int(np.searchsorted(ends, aliased[0], side="right"))
        family = families[position]
        row, columns = aliased[0] - ends[position] + len(family), basis.columns[family.cell_slice]
        if is_linear:
            cause = family.combine(columns, slice(row, row + 1))[0]
        else:
            cause = columns[np.argmax(is_inestimable(projections[family.cell_slice]))]
        warn_inestimable(model, "contrast", len(aliased), format_label(aliased[0]), cause)
    undetermined = np.flatnonzero(is_missing & is_defined & ~is_aliased).tolist()
    if len(undetermined) and model.solution.separation is not None:
        warn_undetermined(
            "contrast", len(undetermined), format_label(undetermined[0]), describe_separation_remedy(model)
        )
