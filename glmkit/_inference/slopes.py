"""Average marginal effects, as differences or ratios, and their differences between groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.factors import FactorCodes
from glmkit._data.text_normalization import normalize_text
from glmkit._inference.contrast_families import Pairs, build_all_pairs, format_cell_labels
from glmkit._inference.effect_covariance import get_effect_covariance, resolve_random_mode
from glmkit._inference.effect_estimates import (
    Estimates,
    build_adjusted_columns,
    compute_contrast_errors,
    compute_errors,
    compute_log_magnitudes,
    stack_rows,
    validate_flags,
    validate_ratio_signs,
)
from glmkit._inference.finite_differences import build_jump_error
from glmkit._inference.grid import get_levels, is_discrete, is_factor, validate_grid_size, validate_predictors
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.mean_function import MeanFunction
from glmkit._inference.mean_totals import MeanSummation
from glmkit._inference.multiple_comparisons import ADJUSTMENTS
from glmkit._inference.result_tables import compute_critical_value, expand_by_outcome, exponentiate_columns
from glmkit._inference.robust_slopes import omit_negligible_directions
from glmkit._inference.row_results import reduce_training_rows
from glmkit._inference.slope_sums import GroupKey, GroupTotals, SlopeSummation, SlopeVariable
from glmkit._messages import format_values, validate_choice
from glmkit._model.covariance import Covariance
from glmkit._model.model_with_data import ModelWithData
from glmkit.exceptions import DataError, FitError, emit_warning

_CONSTANT_RANGE_FACTOR = 100  # gives a constant column a step that is long enough to reveal its aliasing


@dataclass(frozen=True, kw_only=True)
class SlopesRequest:
    """The arguments of `Fit.slopes`."""

    term_names: list[str] | None  # None for every predictor
    by_names: list[str]
    pairwise: bool
    ratio: bool
    adjust: str
    part: str | None
    random_effects: str | None
    level: float

    def __post_init__(self) -> None:
        validate_flags(pairwise=self.pairwise, ratio=self.ratio)
        validate_choice("adjust", self.adjust, ("auto", *ADJUSTMENTS))
        compute_critical_value(self.level, np.inf)  # validates `level` before the pass over the rows
        if self.pairwise and not self.by_names:
            raise DataError('pairwise=True compares the slopes of groups. Name the groups with by=, as in by="g".')
        if self.term_names == []:
            raise DataError("term is an empty list. Name at least one predictor, or leave it out for all of them.")
        if len(set(self.by_names)) < len(self.by_names):
            raise DataError(f"A column is named twice in by={self.by_names}. Name each once.")
        if not self.pairwise and self.adjust in ("tukey", "dunnett"):
            raise DataError(f'adjust={self.adjust!r} needs pairwise=True. For other slopes, use "holm" or "sidak".')


def compute_slopes(model: ModelWithData, request: SlopesRequest) -> pd.DataFrame:
    is_by_group = not set(request.by_names).isdisjoint(model.design.formula.group_variables)
    default_mode = "conditional" if is_by_group else "average"
    random_effects = default_mode if request.random_effects is None else request.random_effects
    mean_function = MeanFunction.from_model(model, request.part, random_effects)
    random_mode = resolve_random_mode(model, request.part, random_effects)
    evaluator = MeanEvaluator.from_model(model, part=request.part, random_effects=random_mode)
    covariance = get_effect_covariance(model, random_mode)
    variables, by_names = _select_variables(model, request), request.by_names
    means = MeanSummation(evaluator, mean_function)
    sums = reduce_training_rows(
        model, SlopeSummation(means, model.family, model.design, variables, by_names).sum_groups, by_names
    )
    groups = _build_group_frame(model, list(sums), by_names, request.pairwise)
    group_totals = list(sums.values())
    group_totals = [group_totals[position] for position in groups.index]

    outcomes, output_count = mean_function.family.outcomes, mean_function.family.output_count
    terms = [term for variable in variables for term in _build_term_labels(variable, request.ratio)]
    effects = [
        _compute_effects(group, variables, output_count, request.ratio) for group in group_totals
    ]  # each has a row for each term and output
    all_effects = Estimates(
        np.concatenate([own.values for own in effects]), stack_rows([own.gradients for own in effects])
    )
    if request.pairwise:
        keys, columns = _compare_groups(covariance, all_effects, groups, terms, output_count, request)
    else:
        keys = groups.loc[groups.index.repeat(len(terms))]
        errors = compute_errors(covariance, omit_negligible_directions(model, all_effects))
        adjust = "none" if request.adjust == "auto" else request.adjust
        columns = build_adjusted_columns(covariance, [errors], adjust, request.level)
    columns = exponentiate_columns(columns) if request.ratio else columns
    table = expand_by_outcome(keys, outcomes, {name: own.reshape(-1, output_count).T for name, own in columns.items()})
    if request.pairwise:
        table.insert(0, "term", np.repeat(terms, len(table) // len(terms)))
    else:
        table.insert(len(by_names), "term", np.tile(np.repeat(terms, output_count), len(groups)))
    return table.reset_index(drop=True)


def _select_variables(model: ModelWithData, request: SlopesRequest) -> list[SlopeVariable]:
    names = _list_predictors(model, request) if request.term_names is None else list(dict.fromkeys(request.term_names))
    validate_predictors(model, names)
    variables, jump_terms = [], _find_jump_terms(model)
    for name in names:
        if name in model.design.formula.group_variables:
            raise DataError(f"{name!r} is a grouping column, so it has no slope. Use get_random_effects(), or by=.")
        if request.ratio and not is_discrete(model, name):
            raise DataError(
                f"ratio=True compares the levels of a factor or of a two-valued predictor, but {name!r} has more "
                f"values. Leave out ratio=True, or use contrasts({name!r}, at={{{name!r}: [...]}}, ratio=True)."
            )
        levels = get_levels(model, name) if request.ratio or is_factor(model, name) else None
        if levels is None and name in jump_terms:
            raise build_jump_error(jump_terms[name], name)
        if levels is not None and len(levels) < 2:
            raise DataError(f"{name!r} has only one value, so it has no levels to compare. Name another predictor.")
        summary = model.get_column_summary(name)
        value_range = summary.maximum - summary.minimum or _CONSTANT_RANGE_FACTOR * max(abs(summary.maximum), 1)
        variables.append(SlopeVariable(name, levels, value_range))
    return variables


def _find_jump_terms(model: ModelWithData) -> dict[str, str]:
    """For each numeric variable that a categorical expression uses, the name of such an expression."""
    design = model.design
    return {
        name: expression.name
        for expression, predictor in zip(design.formula.predictors, design.predictors)
        if predictor.levels is not None
        for name in expression.columns
        if not is_factor(model, name)
    }


def _list_predictors(model: ModelWithData, request: SlopesRequest) -> list[str]:
    """The variables of the requested part that have an effect of the requested kind."""
    design, predictors = model.design, model.design.formula.predictors
    parts = ("mean", "zero") if request.part is None else (request.part,)  # the overall mean has no dispersion in it
    subterms = [subterm for subterm in design.subterms if subterm.part in parts]
    if "mean" in parts:
        subterms += [subterm for random_design in design.random_designs for subterm in random_design.subterms]
    used_names = {name for subterm in subterms for index in subterm.term for name in predictors[index].columns}
    names = [name for name in design.formula.variables if name in used_names]
    if request.ratio:
        names = [name for name in names if is_discrete(model, name) and len(get_levels(model, name)) > 1]
    else:
        jump_terms = _find_jump_terms(model)
        omitted_names = [name for name in names if name in jump_terms]
        if 0 < len(omitted_names) < len(names):
            emit_warning(
                f"slopes() omits {format_values(omitted_names)}, in which the response jumps. Use contrasts() with at=."
            )
            names = [name for name in names if name not in jump_terms]
    if not names:
        kind = "factor or two-valued predictor, which ratio=True needs" if request.ratio else "predictor"
        raise FitError(f"The model has no {kind}, so there is no effect to estimate. Use means() for its mean.")
    return names


def _build_term_labels(variable: SlopeVariable, is_ratio: bool) -> list[str]:
    name, levels, _ = variable
    if levels is None:
        return [name]
    return [f"{name}: {other} {'/' if is_ratio else '-'} {levels[0]}" for other in levels[1:]]


def _build_group_frame(
    model: ModelWithData, keys: list[GroupKey], by_names: list[str], in_model_order: bool
) -> pd.DataFrame:
    """The groups in sorted order, or in the order of the model's levels, indexed by their positions in `keys`."""
    groups = pd.DataFrame(keys, columns=by_names, index=range(len(keys)))
    if not by_names:
        return groups
    if not len(groups):
        raise DataError(f"No fitted row has a value in every column of by={by_names}. Choose other columns.")
    if not model.table.is_lazy:  # a partition's categories may be incomplete
        table = model.training.sample_table
        groups = groups.astype({name: normalize_text(table.get_raw_column(name)).dtype for name in by_names})

    def get_sort_key(column: pd.Series) -> pd.Series:
        name = str(column.name)
        if in_model_order and name in model.design.formula.variables and is_factor(model, name):
            return pd.Series(FactorCodes.from_column(column).recode(get_levels(model, name)), column.index)
        return column

    return groups.sort_values(by_names, key=get_sort_key)


def _compute_effects(
    group: GroupTotals, variables: list[SlopeVariable], output_count: int, is_ratio: bool
) -> Estimates:
    """Each setting's average against the first setting's, as a difference or a log ratio."""
    values, gradients = [], []
    for variable, totals in zip(variables, group.totals):
        averages = Estimates(totals.means / group.weight, totals.gradients / group.weight)
        rows = np.arange(output_count, len(averages.values))
        pairs = Pairs(slice(None), rows, rows % output_count)
        if is_ratio:
            labels = [f"{variable.name}={level}" for level in variable.levels or ()]
            validate_ratio_signs(averages.values, pairs, np.repeat(labels, output_count))
            averages = compute_log_magnitudes(averages)
        values.append(pairs.combine(averages.values))
        gradients.append(pairs.combine(averages.gradients))
    return Estimates(np.concatenate(values), stack_rows(gradients)).clear_undefined_gradients()


def _compare_groups(
    covariance: Covariance,
    effects: Estimates,
    groups: pd.DataFrame,
    terms: list[str],
    output_count: int,
    request: SlopesRequest,
) -> tuple[pd.DataFrame, dict[str, Array]]:
    """The labels of each term's pairs of groups, and result columns with a row for each of those and each output."""
    if len(groups) < 2:
        raise DataError(f"by={request.by_names} has only one group, so pairwise=True has no slopes to compare.")
    (pairs,) = build_all_pairs([slice(0, len(groups))])
    effect_count = len(terms) * output_count
    validate_grid_size({"by": len(pairs), "term": effect_count})
    families = [
        compute_contrast_errors(covariance, effects.select_rows(slice(effect, None, effect_count)), pairs)
        for effect in range(effect_count)
    ]
    adjust = "tukey" if request.adjust == "auto" else request.adjust
    columns = build_adjusted_columns(covariance, families, adjust, request.level)
    shape = (len(terms), output_count, len(pairs))
    labels = np.tile(pairs.build_labels(format_cell_labels(groups), request.ratio), len(terms))
    return pd.DataFrame({"contrast": labels}), {name: own.reshape(shape).mT.ravel() for name, own in columns.items()}
