"""The formula functions that declare factors: `C`, `factor`, `relevel` and `interaction`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal

import numpy as np
import pandas as pd
import patsy

from glmkit._arrays import Array
from glmkit._data.columns import build_series_like
from glmkit._data.factors import FactorCodes
from glmkit._formula.encoders import EncoderFitter, LevelEncoder
from glmkit._formula.operands import FactorSpecification, Value, to_series
from glmkit._messages import format_values
from glmkit.exceptions import DataError, FormulaError

# Up to this many, every combination of levels is a category, so that all partitions agree on their order.
_MAX_ENUMERATED_COMBINATIONS = 20_000
_PATSY_CODINGS = (patsy.Treatment, patsy.Sum, patsy.Poly, patsy.Helmert, patsy.Diff)


@dataclass(frozen=True)
class PackedCoding:
    """The class and attributes of one of patsy's codings, such as Treatment("b"), which refuse to be pickled."""

    coding_class: type
    options: dict[str, object]


def pack_coding(value: Value) -> Value:
    """A picklable form of one of patsy's codings. Any other value is returned unchanged."""
    if isinstance(value, patsy.ContrastMatrix):
        return pd.DataFrame(value.matrix, columns=value.column_suffixes)
    return PackedCoding(type(value), dict(vars(value))) if type(value) in _PATSY_CODINGS else value


def declare_factor(data: Value, contrast: Value = None, levels: Value = None) -> FactorSpecification:
    """patsy's `C`."""
    factor = data if isinstance(data, FactorSpecification) else FactorSpecification(data)
    return replace(
        factor,
        contrast=factor.contrast if contrast is None else pack_coding(contrast),
        levels=factor.levels if levels is None else tuple(pd.Index(levels).tolist()),
    )


def build_factor(
    fit_encoder: EncoderFitter, /, x: Value, levels: Value = None, labels: Value = None, *, ordered: bool = False
) -> FactorSpecification:
    """R's `factor`. `ordered` has no effect: `levels` gives the order, and any predictor gets treatment coding."""
    factor = declare_factor(x, levels=levels)
    if labels is None:
        return factor
    codes, levels = encode_factor(fit_encoder, factor)
    labels = to_series(labels).tolist()
    if len(labels) == 1 and len(levels) > 1:
        labels = [f"{labels[0]}{number}" for number in range(1, len(levels) + 1)]
    if len(labels) != len(levels):
        raise FormulaError(
            f"labels has {len(labels)} values, but there are {len(levels)} levels ({format_values(levels)}). "
            "Give one label for each level"
        )
    values = build_labelled_series(to_series(x), codes, labels)
    return FactorSpecification(values, factor.contrast, tuple(values.cat.categories.tolist()))


def build_ordered_factor(fit_encoder: EncoderFitter, /, x: Value) -> FactorSpecification:
    """R's `as.ordered`: the levels have their declared order, or else their sorted one."""
    return declare_factor(x, levels=encode_factor(fit_encoder, x)[1])


def set_reference_level(x: Value, ref: Hashable) -> FactorSpecification:
    return replace(declare_factor(x), reference=ref)


def encode_factor(fit_encoder: EncoderFitter, x: Value) -> tuple[Array, tuple[Hashable, ...]]:
    """The index of each row's level, or -1, and the levels in R's order."""
    values, factor = to_series(x), declare_factor(x)
    levels = factor.levels
    if levels is None:
        # factor() drops the unused levels of a categorical column.
        is_categorical = isinstance(values.dtype, pd.CategoricalDtype) and factor is not x and factor.values is x
        levels = fit_encoder(LevelEncoder(keep_unused=is_categorical), values).levels
    if factor.reference in levels:
        levels = (factor.reference, *(level for level in levels if level != factor.reference))
    return FactorCodes.from_column(values).recode(levels), levels


def build_labelled_series(
    template: pd.Series, codes: Array, labels: Sequence[Hashable], ordered: bool = False
) -> pd.Series:
    """A categorical with `labels[code]` in each row. Equal labels are one level, as in R."""
    label_codes, categories = pd.Index(labels).factorize()
    return build_series_like(
        template, pd.Categorical.from_codes(np.append(label_codes, -1)[codes], categories, ordered)
    )


def format_as_text(value: object) -> str:
    """A value as R's `as.character` writes it."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def build_interaction(
    fit_encoder: EncoderFitter, /, *factors: Value, drop: bool = False, sep: str = ".", lex_order: bool = False
) -> FactorSpecification:
    """R's `interaction`. `drop` has no effect, because a level with no rows never gets a column."""
    if not factors:
        raise FormulaError("interaction needs at least one column")
    codes, levels = zip(*(encode_factor(fit_encoder, factor) for factor in factors))
    shape = tuple(map(len, levels))
    if prod(shape) > np.iinfo(np.int64).max:
        raise DataError("the factors have too many combinations of levels. Use fewer factors, or merge levels")
    is_known = np.min(codes, axis=0) >= 0
    cells = np.full(len(is_known), -1)
    if not is_known.any():
        return FactorSpecification(build_labelled_series(to_series(factors[0]), cells, []))
    order: Literal["C", "F"] = "C" if lex_order else "F"
    cells[is_known] = np.ravel_multi_index([own[is_known] for own in codes], shape, order=order)
    enumerated = np.arange(prod(shape)) if prod(shape) <= _MAX_ENUMERATED_COMBINATIONS else np.unique(cells[is_known])
    texts = [np.array([format_as_text(level) for level in own], dtype=object) for own in levels]
    columns = [own[indices] for own, indices in zip(texts, np.unravel_index(enumerated, shape, order=order))]
    labels = list(map(sep.join, zip(*columns)))
    if len(set(labels)) < len(labels):
        raise DataError(f"two combinations of levels have the same label with sep={sep!r}. Pass another sep")
    cells[is_known] = np.searchsorted(enumerated, cells[is_known])
    return FactorSpecification(build_labelled_series(to_series(factors[0]), cells, labels))
