"""The columns that each term contributes to the model matrix, and their names, by patsy's rules."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd
import patsy

from glmkit._arrays import Array
from glmkit._data.factors import Level
from glmkit._formula.binning import format_interval_level
from glmkit._formula.factor_functions import PackedCoding
from glmkit._formula.operands import Value
from glmkit._formula.smooths.smooth import Penalties, Smooth
from glmkit._formula.term_algebra import MAX_COEFFICIENT_COUNT
from glmkit._messages import format_suggestion
from glmkit.exceptions import DataError, FormulaError


@dataclass(frozen=True)
class PredictorInfo:
    """The type of an evaluated predictor: a factor with levels, or a number of numeric columns."""

    name: str
    levels: tuple[Level, ...] | None = None
    contrast: Value = None
    column_count: int = 1
    smooth: Smooth | None = None  # the basis that maps the variables of s() to its columns
    omits_reference_level: bool = False  # whether a smooth has no curve for the first level of its ordered `by`


@dataclass(frozen=True)
class ContrastCoding:
    """The nonzero entries of a factor's levels × columns contrast matrix."""

    levels: Array  # the row index of each entry
    columns: Array
    values: Array
    level_count: int


@dataclass(frozen=True)
class Subterm:
    """Columns that are products of one column from each predictor, the first varying fastest."""

    term: tuple[int, ...]
    predictors: tuple[int, ...]
    column_counts: tuple[int, ...]
    codings: tuple[ContrastCoding | None, ...]  # None for a numeric predictor
    column_names: tuple[str, ...]
    part: str = "mean"  # the part of the model, which selects the linear predictors that use these columns
    smooth_name: str | None = None  # the smooth, with its level of `by`, if these are its basis functions
    penalties: Penalties = ()


class _PredictorUse(NamedTuple):
    predictor_index: int
    is_full_rank: bool  # whether a factor has a column for every level


class _SubtermPlan(NamedTuple):
    term: tuple[int, ...]
    uses: tuple[_PredictorUse, ...]


class _CodedPredictor(NamedTuple):
    coding: ContrastCoding | None
    column_names: list[str]


def build_subterms(terms: Sequence[tuple[int, ...]], predictors: Sequence[PredictorInfo]) -> tuple[Subterm, ...]:
    """The subterms of the model matrix, in the order of `terms`. The intercept is the empty term."""
    validate_coefficient_count(terms, predictors)
    plans = _plan_subterms(tuple(terms), _get_factor_flags(predictors))
    uses = {use for plan in plans for use in plan.uses}
    coded = {use: _code_predictor(predictors[use.predictor_index], use.is_full_rank) for use in uses}
    subterms = []
    for plan in plans:
        if plan.term and (smooth := predictors[plan.term[0]].smooth):
            subterms += _build_smooth_subterms(plan.term, smooth, predictors)
            continue
        names_by_predictor = [coded[use].column_names for use in plan.uses]
        combinations = product(*reversed(names_by_predictor))
        if column_names := tuple(":".join(reversed(combination)) or "Intercept" for combination in combinations):
            indices = tuple(use.predictor_index for use in plan.uses)
            codings = tuple(coded[use].coding for use in plan.uses)
            subterms.append(Subterm(plan.term, indices, tuple(map(len, names_by_predictor)), codings, column_names))
    return tuple(subterms)


def _build_smooth_subterms(term: tuple[int, ...], smooth: Smooth, predictors: Sequence[PredictorInfo]) -> list[Subterm]:
    """One subterm, or one for each level of a factor `by`, since each level has its own smoothing parameter."""
    predictor, levels = predictors[term[0]], predictors[term[-1]].levels
    codings: dict[str, tuple[ContrastCoding | None, ...]] = {predictor.name: (None,) * len(term)}
    if levels is not None:
        codings = {
            f"{predictor.name}[{format_interval_level(level)}]": (
                None,
                ContrastCoding(np.array([code]), np.zeros(1, dtype=int), np.ones(1), len(levels)),
            )
            for code, level in enumerate(levels)
            if code or not predictor.omits_reference_level
        }
    counts = (predictor.column_count, 1)[: len(term)]
    return [
        Subterm(
            term,
            tuple(term),
            counts,
            coding,
            tuple(f"{name}[{column}]" for column in range(predictor.column_count)),
            smooth_name=name,
            penalties=smooth.penalties,
        )
        for name, coding in codings.items()
    ]


def validate_coefficient_count(terms: Sequence[tuple[int, ...]], predictors: Sequence[PredictorInfo]) -> None:
    def count_columns(use: _PredictorUse) -> int:
        predictor = predictors[use.predictor_index]
        if predictor.levels is None:
            return predictor.column_count
        return len(predictor.levels) if use.is_full_rank else len(predictor.levels) - 1

    plans = _plan_subterms(tuple(terms), _get_factor_flags(predictors))
    column_counts = [prod(map(count_columns, plan.uses)) for plan in plans]
    if sum(column_counts) > MAX_COEFFICIENT_COUNT:
        widest_term = plans[column_counts.index(max(column_counts))].term
        raise build_coefficient_limit_error(":".join(predictors[i].name for i in widest_term), sum(column_counts))


def build_coefficient_limit_error(term: str, count: int) -> DataError:
    return DataError(
        f"The model would have {count:,} coefficients or more, and the limit is {MAX_COEFFICIENT_COUNT:,}. The "
        f"largest term is {term}. If it is an ID, leave it out or pass it as cluster=; if not, merge its levels."
    )


def apply_sum_coding(predictors: Sequence[PredictorInfo]) -> list[PredictorInfo]:
    return [replace(predictor, contrast=patsy.Sum) for predictor in predictors]


def _get_factor_flags(predictors: Sequence[PredictorInfo]) -> tuple[bool, ...]:
    return tuple(predictor.levels is not None for predictor in predictors)


@lru_cache(maxsize=256)
def _plan_subterms(terms: tuple[tuple[int, ...], ...], is_factor: tuple[bool, ...]) -> list[_SubtermPlan]:
    """The products into which patsy divides each term, and the factors that get full-rank coding in each.

    These depend only on which predictors are factors, so patsy gets one row of data, with two levels a factor.
    """
    numeric_parts = {term: frozenset(index for index in term if not is_factor[index]) for term in terms}
    # patsy codes together the terms that have the same numeric part. A group without factors needs no coding.
    coded_parts = {numeric_parts[term] for term in terms if any(is_factor[index] for index in term)}
    coded_terms = [term for term in terms if numeric_parts[term] in coded_parts]
    lookups = {
        index: patsy.LookupFactor(str(index), is_factor[index], levels=(0, 1) if is_factor[index] else None)
        for term in coded_terms
        for index in term
    }
    row = {str(index): np.zeros(1, dtype=int) for index in lookups}
    patsy_terms = {term: patsy.Term([lookups[index] for index in term]) for term in coded_terms}
    (info,) = patsy.design_matrix_builders([list(patsy_terms.values())], lambda: iter([row]), patsy.EvalEnvironment([]))
    plans = []
    for term in terms:
        if term not in patsy_terms:
            plans.append(_SubtermPlan(term, tuple(_PredictorUse(index, False) for index in term)))
            continue
        for subterm in info.term_codings[patsy_terms[term]]:
            full_rank = {factor for factor, coding in subterm.contrast_matrices.items() if coding.matrix.shape[1] == 2}
            uses = tuple(_PredictorUse(int(factor.name()), factor in full_rank) for factor in subterm.factors)
            plans.append(_SubtermPlan(term, uses))
    return plans


def _code_predictor(predictor: PredictorInfo, is_full_rank: bool) -> _CodedPredictor:
    name, column_count = predictor.name, predictor.column_count
    if predictor.levels is None:
        return _CodedPredictor(None, [name] if column_count == 1 else [f"{name}[{k}]" for k in range(column_count)])
    levels = list(map(format_interval_level, predictor.levels))
    if predictor.contrast is None:  # patsy's treatment coding, without its dense levels × levels matrix
        first_level, prefix = (0, "") if is_full_rank else (1, "T.")
        indices = np.arange(first_level, len(levels))
        coding = ContrastCoding(indices, np.arange(len(indices)), np.ones(len(indices)), len(levels))
        labels = (level if isinstance(level, str) else repr(level) for level in levels[first_level:])
        return _CodedPredictor(coding, [f"{name}[{prefix}{label}]" for label in labels])
    matrix, suffixes = _build_contrast_matrix(name, predictor.contrast, levels, is_full_rank)
    rows, columns = np.nonzero(matrix)
    coding = ContrastCoding(rows, columns, matrix[rows, columns], len(levels))
    return _CodedPredictor(coding, [name + suffix for suffix in suffixes])


def _build_contrast_matrix(
    name: str, contrast: Value, levels: list[Hashable], is_full_rank: bool
) -> tuple[Array, list[str]]:
    """The levels × columns matrix, and the suffix of each column's name."""
    try:
        if isinstance(contrast, PackedCoding):
            options = {option: format_interval_level(value) for option, value in contrast.options.items()}
            contrast = contrast.coding_class(**options)
        contrast = contrast() if isinstance(contrast, type) else contrast
        if hasattr(contrast, "code_with_intercept"):
            coded = (contrast.code_with_intercept if is_full_rank else contrast.code_without_intercept)(levels)
            return coded.matrix, coded.column_suffixes
        matrix = np.asarray(contrast, dtype=float)
    except patsy.PatsyError, ValueError, TypeError:
        requested_level = getattr(contrast, "reference", None) or getattr(contrast, "omit", None)
        if requested_level is not None:
            advice = format_suggestion(requested_level, levels, "levels")
            raise DataError(f"In {name}: {requested_level!r} is not a level. {advice}") from None
        matrix = np.empty(0)
    if matrix.ndim != 2 or len(matrix) != len(levels):
        raise FormulaError(
            f"In {name}: the coding must be Treatment, Sum, Helmert, Diff, Poly, or a matrix with a row for "
            f"each of the {len(levels)} levels."
        )
    if isinstance(contrast, pd.DataFrame):
        return matrix, list(map(str, contrast.columns))
    return matrix, [f"[custom{k}]" for k in range(matrix.shape[1])]
