"""The assignment of observations to cross-validation folds, which several models share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows, RowSource
from glmkit._data.tables import Table, require_columns
from glmkit._inference.group_resampling import find_outer_grouping
from glmkit._inference.resampling import MAX_ENUMERATED_OBSERVATIONS, validate_resampling_unit
from glmkit._inference.residuals import resolve_seed
from glmkit._messages import format_count
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import RowValues, Seed
from glmkit.exceptions import DataError

MAX_REFIT_COUNT = 20_000


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validation splitter."""

    def split(self, X: Array, y: Array | None, groups: Array | None, /) -> Iterable[tuple[Array, Array]]: ...
    def get_n_splits(self, X: Array, y: Array | None, groups: Array | None, /) -> int: ...


type CrossValidation = int | str | Splitter
type FoldCounter = Callable[[int, EncodedRows], Array]  # for a fold, a count for each row in use; boolean for 0 or 1


@dataclass(frozen=True)
class Folds:
    count: int
    count_held_out: FoldCounter
    count_omitted: FoldCounter | None = None  # the observations outside the training set, if not only the held-out
    is_leave_one_out: bool = False

    def count_training(self, fold: int, rows: EncodedRows) -> Array:
        omitted = (self.count_omitted or self.count_held_out)(fold, rows)
        return ~omitted if omitted.dtype == bool and rows.freq is None else rows.get_frequencies() - omitted

    def select_training_rows(self, fold: int, rows: EncodedRows) -> EncodedRows:
        return rows.with_frequencies(self.count_training(fold, rows))

    def select_omitted_rows(self, fold: int, rows: EncodedRows) -> EncodedRows:
        return rows.with_frequencies((self.count_omitted or self.count_held_out)(fold, rows))

    def select_test_rows(self, fold: int, rows: EncodedRows) -> EncodedRows:
        counts = self.count_held_out(fold, rows)
        # With freq, leaving out any one copy of a row gives the same fit, so one fit scores all of its copies.
        return rows.with_frequencies(counts * rows.get_frequencies() if self.is_leave_one_out else counts)


class _Units(NamedTuple):
    """Sets of rows that a fold holds entirely or not at all."""

    noun: str
    names: tuple[str, ...]  # of the columns that define them
    unit_count: int
    get_codes: Callable[[EncodedRows], Array]  # for each row in use


def build_folds(models: list[ModelWithData], cv: CrossValidation, seed: Seed, groups: RowValues | None) -> Folds:
    """Assign observations to folds, keeping whole any `groups`, or else the clusters or groups of a model."""
    if isinstance(cv, type):
        raise DataError(f"cv={cv.__name__} is a class. Pass an instance, such as cv=KFold(5).")
    model = next((model for model in models if model.design.cluster_levels or model.design.groupings), models[0])
    rows, units = model.problem.rows, _find_units(model)
    codes = units.get_codes(rows) if units and isinstance(rows, EncodedRows) else None
    if groups is not None:
        codes = _encode_groups(model, groups)
    if isinstance(cv, Splitter):
        return _build_splitter_folds(model, cv, codes if groups is not None or _requests_groups(cv) else None)
    if groups is not None and codes is not None:
        noun, unit_count = "groups", int(codes.max()) + 1
    else:
        for other in models:
            validate_resampling_unit(other, "Cross-validation")
        noun, unit_count = (units.noun, units.unit_count) if units else ("observations", model.training.nobs)
    is_leave_one_out = isinstance(cv, str) and cv == "loo"
    if not (is_leave_one_out or (isinstance(cv, Integral) and 2 <= int(cv) <= unit_count)):
        raise DataError(
            f'cv={cv!r} must be "loo", a scikit-learn splitter, or a number of folds from 2 to the '
            f"{unit_count:,} {noun}."
        )
    if codes is None and units is None:
        return (
            Folds(rows.row_count, _hold_out_one, is_leave_one_out=True)
            if is_leave_one_out
            else _build_random_folds(rows, int(cv), resolve_seed(seed))
        )
    fold_count = unit_count if is_leave_one_out else int(cv)
    unit_folds = np.random.default_rng(resolve_seed(seed)).permutation(unit_count) % fold_count
    if codes is not None:
        return Folds(fold_count, partial(_hold_out_assigned, unit_folds[codes]))
    if units is None or any((own := _find_units(other)) is None or own.names != units.names for other in models):
        raise DataError("To share folds on Dask data, give every model the same cluster= or grouping factors.")
    return Folds(fold_count, partial(_hold_out_units, unit_folds, units.get_codes))


def _build_random_folds(rows: RowSource, fold_count: int, seed: int) -> Folds:
    if isinstance(rows, EncodedRows) and rows.freq is None:
        return Folds(fold_count, partial(_hold_out_assigned, _assign_folds(seed, fold_count, rows.row_count, rows)))
    return Folds(fold_count, partial(_hold_out_at_random, seed, fold_count))


def _find_units(model: ModelWithData) -> _Units | None:
    """The clusters, or the outermost groups of the random effects, or the first of crossed groups."""
    design = model.design
    if design.cluster_levels:
        return _Units("clusters", design.specification.clusters, len(design.cluster_levels[0]), _get_cluster_codes)
    if not design.groupings:
        return None
    index, names = find_outer_grouping(model) or 0, tuple(grouping.name for grouping in design.groupings)
    return _Units(
        f"groups in {names[index]!r}", names, design.groupings[index].level_count, partial(_get_group_codes, index)
    )


def _get_cluster_codes(rows: EncodedRows) -> Array:
    return rows.clusters[0][rows.get_indices()]


def _get_group_codes(grouping_index: int, rows: EncodedRows) -> Array:
    return rows.groups[grouping_index][rows.get_indices()]


def _encode_groups(model: ModelWithData, groups: RowValues) -> Array:
    """The code of each row in use, in the sorted order of the labels."""
    table, rows = model.training.source_table or model.table, model.problem.rows.cached_sample
    if not isinstance(table, Table):
        raise DataError("groups= needs data in memory. On Dask data, fit with cluster= to keep groups whole in folds.")
    if isinstance(groups, str):
        require_columns(table, [groups], "data")
        groups = table.get_raw_column(groups)
    elif isinstance(groups, pd.Series) and len(groups) == len(table):
        groups = table.with_column("(groups)", groups, "groups").get_raw_column("(groups)")
    if np.ndim(groups) != 1 or len(labels := pd.Series(groups)) not in (rows.table_length, rows.row_count):
        raise DataError(f"groups= must be a column name, or one label for each of the {rows.table_length:,} rows.")
    codes, _ = pd.factorize(labels.iloc[rows.get_indices()] if len(labels) > rows.row_count else labels, sort=True)
    if missing_count := np.count_nonzero(codes < 0):
        raise DataError(f"groups= is missing in {format_count(missing_count, 'fitted row')}. Label or drop them.")
    return codes


def _build_splitter_folds(model: ModelWithData, splitter: Splitter, codes: Array | None) -> Folds:
    """The splitter receives the fitted observations in order, with each row repeated `freq` times."""
    name = type(splitter).__name__
    rows = model.problem.rows.require_in_memory(
        DataError(f"cv={name} needs data in memory. On Dask data, pass a number of folds.")
    )
    if rows.freq is not None and model.training.nobs > MAX_ENUMERATED_OBSERVATIONS:
        raise DataError(
            f"cv={name} would enumerate {model.training.nobs:,} observations, and the limit with freq= is "
            f"{MAX_ENUMERATED_OBSERVATIONS:,}. Pass a number of folds."
        )
    if codes is None and _requests_groups(splitter):
        raise DataError(f'cv={name} needs groups=, such as groups="subject".')
    observation_rows = np.repeat(np.arange(rows.row_count), rows.get_frequencies().astype(int))
    assert rows.y is not None
    y = rows.y[rows.get_indices()][observation_rows]
    arguments = (np.empty((len(y), 0)), y, None if codes is None else codes[observation_rows])
    held_out, omitted = [], []
    try:
        if (fold_count := splitter.get_n_splits(*arguments)) > MAX_REFIT_COUNT:
            raise ValueError(f"it has {fold_count:,} splits, and the limit is {MAX_REFIT_COUNT:,}")
        for training, test in splitter.split(*arguments):
            held_out.append(observation_rows[test])
            omitted.append(np.delete(observation_rows, training))
        if not held_out:
            raise ValueError("it has no splits")
    except (ValueError, IndexError) as error:
        raise DataError(
            f"cv={name} cannot split the {len(y):,} fitted observations: {str(error).rstrip('.')}."
        ) from None
    return Folds(len(held_out), partial(_count_listed_rows, held_out), partial(_count_listed_rows, omitted))


def _requests_groups(splitter: Splitter) -> bool:
    get_routing = getattr(splitter, "get_metadata_routing", None)
    return get_routing is not None and bool(get_routing().consumes("split", ["groups"]))


def _count_listed_rows(row_indices: list[Array], fold: int, rows: EncodedRows) -> Array:
    counts = np.bincount(row_indices[fold], minlength=rows.row_count)
    return counts.astype(bool) if rows.freq is None else counts


def _hold_out_one(fold: int, rows: EncodedRows) -> Array:
    return np.eye(1, rows.row_count, fold)[0]


def _hold_out_assigned(row_folds: Array, fold: int, rows: EncodedRows) -> Array:
    return row_folds == fold if rows.freq is None else rows.get_frequencies() * (row_folds == fold)


def _hold_out_units(
    unit_folds: Array, get_codes: Callable[[EncodedRows], Array], fold: int, rows: EncodedRows
) -> Array:
    return _hold_out_assigned(unit_folds[get_codes(rows)], fold, rows)


def _assign_folds(seed: int, fold_count: int, observation_count: int, rows: EncodedRows) -> Array:
    # The partition's index rotates the folds, so that the remainders do not all fall in the first.
    return (rows.create_generator(seed).permutation(observation_count) + (rows.partition_index or 0)) % fold_count


def _hold_out_at_random(seed: int, fold_count: int, fold: int, rows: EncodedRows) -> Array:
    freq = rows.get_frequencies().astype(np.int64)
    if freq.sum() > max(MAX_ENUMERATED_OBSERVATIONS, 2 * rows.row_count):
        generator = rows.create_generator(seed)
        for earlier_fold in range(fold):  # a multinomial split, as successive binomial draws
            freq -= generator.binomial(freq, 1 / (fold_count - earlier_fold))
        return generator.binomial(freq, 1 / (fold_count - fold))
    is_held_out = _assign_folds(seed, fold_count, int(freq.sum()), rows) == fold
    if rows.freq is None:
        return is_held_out
    return np.bincount(np.repeat(np.arange(rows.row_count), freq), is_held_out, rows.row_count)
