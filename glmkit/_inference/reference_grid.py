"""The reference grid: the cells for which marginal means are estimated, and the values that they average over."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from glmkit._data.factors import FactorCodes
from glmkit._data.rows import NEW_GROUP
from glmkit._data.tables import Table
from glmkit._formula.grouping import evaluate_new_group
from glmkit._inference.grid import (
    GridValues,
    build_value_range,
    get_levels,
    get_typical_values,
    get_unit_exposures,
    is_discrete,
    merge_grid_values,
    to_collection,
    validate_grid_size,
    validate_predictors,
)
from glmkit._messages import format_values
from glmkit._model.fitted_model import FittedModel
from glmkit._model.nesting import Nesting
from glmkit.exceptions import DataError

type TermKey = tuple[int, ...] | None  # a term's predictors, or None for the offsets and random terms


@dataclass(frozen=True)
class ReferenceGrid:
    """The full cross of `cells` and `averaged_values` is never built."""

    cells: pd.DataFrame  # a row for each mean, and a column for each variable that is fixed in it
    averaged_values: Mapping[str, pd.Series]  # of every other variable; a covariate has one value
    nesting: Nesting
    # For unequal weights, the factors of each term's weights. Each is indexed by positions in `averaged_values`, or
    # by the level codes of a parent in `cells`.
    shares: Mapping[TermKey, list[pd.Series]] | None = None
    random_mode: str = "zero"  # how the cells use any random effects

    def has_variable(self, name: str) -> bool:
        return name in self.averaged_values or name in self.cells

    def with_random_mode(self, model: FittedModel, random_mode: str) -> ReferenceGrid:
        """The grid in `random_mode`, which is the same as "zero" if it is conditional on no group."""
        is_unconditional = random_mode == "conditional" and not any(find_named_groupings(model, self))
        return replace(self, random_mode="zero" if is_unconditional else random_mode)

    def select_cells(self, cell_slice: slice) -> ReferenceGrid:
        return replace(self, cells=self.cells.iloc[cell_slice])


def build_reference_grid(model: FittedModel, focal_names: Sequence[str], at: GridValues | None) -> ReferenceGrid:
    """A cell for each combination of the focal variables that can occur, with the first varying slowest.

    A nested focal factor brings its parents into the cells.
    """
    at = merge_grid_values(at, {})
    validate_predictors(model, (*focal_names, *at))
    if len(set(focal_names)) < len(focal_names):
        raise DataError(f"A variable is named twice in {list(focal_names)}. Name each once.")
    formula = model.design.formula
    group_names = [name for name in formula.group_variables if name in (*focal_names, *at)]
    values = _get_reference_values(model, [*formula.variables, *group_names], at)
    _validate_named_groups(model, {name: values[name] for name in group_names})
    nesting = _restrict_nesting(model.nesting, {name: values[name] for name in at})
    for name in nesting.get_dependent_factors(at):
        values[name] = _drop_excluded_parent_levels(nesting, name, values[name], at)
    cell_names = list(dict.fromkeys(name for focal in focal_names for name in (*nesting.get_parents(focal), focal)))
    cells = _expand_cells({name: values.pop(name) for name in cell_names}, nesting)
    cells = _drop_unseen_groups(model, cells) if group_names else cells
    if not len(cells):
        raise DataError(f"No combination of the nested levels in at={at!r} occurs in the data. Give one that does.")
    return ReferenceGrid(cells, values, nesting)


def complete_reference_grid(model: FittedModel, cells: pd.DataFrame) -> ReferenceGrid:
    """The grid with the given cells, which averages over every variable that they omit."""
    omitted_names = [name for name in model.design.formula.variables if name not in cells]
    nesting = _restrict_nesting(model.nesting, {name: cells[name] for name in model.nesting.levels if name in cells})
    return ReferenceGrid(cells, _get_reference_values(model, omitted_names, {}), nesting)


def find_named_groupings(model: FittedModel, grid: ReferenceGrid) -> list[bool]:
    """Whether the grid selects groups of each grouping factor. Fixed predictors alone select none."""
    group_variables = model.design.formula.group_variables
    return [
        all(map(grid.has_variable, grouping.columns)) and any(name in group_variables for name in grouping.columns)
        for grouping in model.design.groupings
    ]


def select_fitted_groups(model: FittedModel, cells: pd.DataFrame) -> pd.DataFrame:
    """The cells whose grouping columns identify fitted groups. A value that is not a level raises DataError."""
    values = {name: cells[name] for name in model.design.formula.group_variables if name in cells}
    _validate_named_groups(model, values)
    return _drop_unseen_groups(model, cells) if values else cells


def _validate_named_groups(model: FittedModel, values: Mapping[str, pd.Series]) -> None:
    available_names = {*model.design.formula.variables, *values}
    for name, column in values.items():
        factor, levels = FactorCodes.from_column(column), get_levels(model, name)
        factor.validate_levels(name, factor.recode(levels), levels)
        groupings = [grouping for grouping in model.design.groupings if name in grouping.columns]
        if not any(available_names.issuperset(grouping.columns) for grouping in groupings):
            missing_names = [other for other in groupings[0].columns if other not in available_names]
            raise DataError(
                f"The random effects are for the groups of {groupings[0].name}, which {name!r} alone does not "
                f"identify. Name {format_values(missing_names)} too, in by= or at=."
            )


def _drop_unseen_groups(model: FittedModel, cells: pd.DataFrame) -> pd.DataFrame:
    """Without the combinations of nested grouping columns that no fitted row has."""
    design, table = model.design, Table(cells)
    factors = [evaluate_new_group(expression, table) for expression in design.formula.group_expressions]
    is_seen = np.ones(len(cells), dtype=bool)
    for grouping in design.groupings:
        if set(grouping.columns) <= set(design.formula.group_variables):
            is_seen &= grouping.encode_groups(factors) != NEW_GROUP
    return cells[is_seen].reset_index(drop=True)


def _get_reference_values(model: FittedModel, names: Sequence[str], at: GridValues) -> dict[str, pd.Series]:
    """The values in `at`, or else all levels of a discrete variable and the typical value of a covariate."""
    exposures = get_unit_exposures(model)
    held_names = [name for name in names if name not in at and (name in exposures or not is_discrete(model, name))]
    values = {name: pd.Series([value]) for name, value in get_typical_values(model, held_names).items()}
    for name in names:
        if name in at:
            values[name] = _to_value_series(name, at[name])
        elif name not in values:
            values[name] = pd.Series(build_value_range(model, name))
    return values


def _to_value_series(name: str, given: object) -> pd.Series:
    values = pd.Series(to_collection(name, given)).reset_index(drop=True)
    if values.hasnans or not len(values):
        raise DataError(f"at gives {name!r} a missing value, or none. Give values for which to estimate.")
    return values


def _restrict_nesting(nesting: Nesting, given_values: Mapping[str, pd.Series]) -> Nesting:
    """The combinations that `given_values` allow of each nested factor.

    A value that is not a level, such as 0.5 for a 0/1 variable, makes its variable a covariate outside the nesting.
    """
    codes = {name: nesting.encode_levels(name, given_values[name]) for name in nesting.levels if name in given_values}
    covariates = {name for name, own_codes in codes.items() if (own_codes < 0).any()}
    combinations = {}
    for child, table in nesting.combinations.items():
        if covariates.isdisjoint(table.columns):
            combinations[child] = table[table[child].isin(codes[child])] if child in codes else table
    related = {name for table in combinations.values() for name in table.columns}
    return Nesting({name: levels for name, levels in nesting.levels.items() if name in related}, combinations)


def _drop_excluded_parent_levels(nesting: Nesting, name: str, values: pd.Series, at: Collection[str]) -> pd.Series:
    """Without the levels that contain none of the nested levels chosen in `at`."""
    for child in at:
        if name in nesting.get_parents(child):
            values = values[np.isin(nesting.encode_levels(name, values), nesting.combinations[child][name])]
    return values.reset_index(drop=True)


def _expand_cells(values: Mapping[str, pd.Series], nesting: Nesting) -> pd.DataFrame:
    """The combinations of `values`, in which parents precede their children, less those that nesting rules out."""
    indices = pd.DataFrame(index=[0])  # into `values`
    for count, name in enumerate(values):
        previous_names = list(values)[:count]
        if parents := nesting.get_parents(name):
            combinations = index_combinations(nesting, name, values)
            validate_grid_size({", ".join(previous_names): len(indices), name: _count_max_children(combinations)})
            indices = indices.merge(combinations, on=list(parents))
        else:
            validate_grid_size({", ".join(previous_names): len(indices), name: len(values[name])})
            indices = indices.merge(pd.DataFrame({name: np.arange(len(values[name]))}), how="cross")
    if nesting.combinations and values:
        indices = indices.sort_values(list(values))
    columns = {name: column.iloc[indices[name]].reset_index(drop=True) for name, column in values.items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(indices)))


def _count_max_children(combinations: pd.DataFrame) -> int:
    return int(combinations.iloc[:, :-1].value_counts().to_numpy().max(initial=0))


def index_combinations(nesting: Nesting, child: str, values: Mapping[str, pd.Series]) -> pd.DataFrame:
    """The child's combinations, with each variable that is in `values` as an index into them, not a level code."""
    table = nesting.combinations[child]
    names = list(table.columns)
    for name in names:
        if name in values:
            indices = pd.Series(np.arange(len(values[name])), nesting.encode_levels(name, values[name]), name=name)
            joined = table.rename(columns={name: 0}).join(indices, on=[0], how="inner")
            table = joined[names]
    return table.reset_index(drop=True)


def get_term_variables(model: FittedModel, grid: ReferenceGrid) -> dict[TermKey, list[str]]:
    """The variables that each term is averaged over, with their parents."""
    formula, nesting = model.design.formula, grid.nesting
    terms = dict.fromkeys(subterm.term for subterm in model.design.subterms)
    expressions = {term: [formula.predictors[index] for index in term] for term in terms}
    shifts = list(formula.all_offsets)
    if grid.random_mode != "zero":
        subterms = (subterm for design in model.design.random_designs for subterm in design.subterms)
        shifts += [formula.predictors[index] for subterm in subterms for index in subterm.term]
    if grid.random_mode == "conditional":
        shifts += formula.group_expressions
    term_variables = {}
    for term, own_expressions in (*expressions.items(), (None, shifts)):
        columns = (column for expression in own_expressions for column in expression.columns)
        names = dict.fromkeys(name for column in columns for name in (*nesting.get_parents(column), column))
        term_variables[term] = [
            name
            for name in names
            if name in grid.averaged_values and (name in nesting.levels or len(grid.averaged_values[name]) > 1)
        ]
    return term_variables
