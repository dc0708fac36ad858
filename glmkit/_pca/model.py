"""A fitted PCA, and the tables computed from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmkit._arrays import Array
from glmkit._data.tables import AnyTable, TableLike
from glmkit._messages import validate_choice
from glmkit._pca.components import Components, compute_components
from glmkit._pca.projection import Projection
from glmkit._pca.supplementary import Supplementary, project_supplementary
from glmkit._pca.variables import ColumnSelection, Variables, select_variables
from glmkit.exceptions import FitError

_SUMMARY_LABELS = pd.Index(["Standard deviation", "Proportion of Variance", "Cumulative Proportion"])


@dataclass(frozen=True)
class PCAModel:
    """What was learned. It holds no rows of data."""

    variables: Variables
    components: Components
    component_count: int  # the number that `n_components` retains
    is_scaled: bool
    dropped_count: int | None  # None for lazy data, whose rows are not counted
    projected_columns: Supplementary | None  # None if none were requested

    @cached_property
    def supplementary(self) -> Supplementary:
        return self.projected_columns or Supplementary.from_values({}, {}, self.component_names)

    @cached_property
    def component_names(self) -> pd.Index:
        return pd.Index(build_component_names(self.component_count))

    def build_summary(self) -> pd.DataFrame:
        components, kept = self.components, slice(self.component_count)
        return build_variance_summary(
            components.component_std[kept], components.variance_ratios[kept], self.component_names
        )

    def build_loadings(self) -> pd.DataFrame:
        loadings = self.components.loadings[:, : self.component_count]
        return pd.DataFrame(loadings, index=self.variables.labels, columns=self.component_names, copy=True)

    def compute_correlations(self) -> pd.DataFrame:
        components = self.components
        component_std = components.component_std[: self.component_count]
        return (self.build_loadings() * component_std / components.scaled_std[:, None]).clip(-1, 1)

    def build_projection(self) -> Projection:
        """The map from rows to scores."""
        return _build_score_projection(self.variables, self.components, self.component_count)

    def reconstruct_rows(self, table: AnyTable, k: float | None, add_mean: bool) -> pd.DataFrame:
        components = self.components
        count = self.component_count if k is None else components.resolve_count(k, "k", min_count=0)
        projection = Projection(
            self.variables,
            components.mean,
            components.compute_score_matrix(count),
            self.variables.labels,
            inverse_matrix=components.loadings[:, :count].T * components.scale,
            offset=components.mean if add_mean else 0.0,
        )
        return projection.apply(table, drop_incomplete=True)


def _build_score_projection(variables: Variables, components: Components, count: int) -> Projection:
    names = pd.Index(build_component_names(count))
    return Projection(variables, components.mean, components.compute_score_matrix(count), names)


def build_variance_summary(component_std: Array, variance_ratios: Array, names: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(
        np.array([component_std, variance_ratios, np.minimum(variance_ratios.cumsum(), 1)]),
        index=_SUMMARY_LABELS.copy(),
        columns=names,
    )


def build_component_names(count: int) -> list[str]:
    return [f"PC{index + 1}" for index in range(count)]


def require_table(table: AnyTable | None, operation: str) -> AnyTable:
    if table is None:
        raise FitError(f"{operation} needs the rows of data, which this PCA does not hold. Use transform(data).")
    return table


def validate_options(scale: object, ddof: object) -> None:
    for argument, value, choices in (("scale", scale, (False, True)), ("ddof", ddof, (0, 1))):
        validate_choice(argument, value.item() if isinstance(value, np.generic) else value, choices)


def fit_pca(
    data: TableLike | ArrayLike,
    columns: ColumnSelection,
    scale: bool,
    n_components: float | None,
    ddof: int,
    missing: str,
    supplementary: ColumnSelection,
) -> tuple[PCAModel, AnyTable]:
    validate_options(scale, ddof)
    validate_choice("missing", missing, ("drop", "raise"))
    variables, supplementary_names, table = select_variables(data, columns, supplementary)
    components = compute_components(variables, table, bool(scale), int(ddof), allow_missing=missing == "drop")
    count, table_length = components.resolve_count(n_components, "n_components"), table.get_row_count()
    projected = None
    if supplementary_names:
        projection = _build_score_projection(variables, components, count)
        projected = project_supplementary(projection, table, supplementary_names)
    dropped_count = None if table_length is None else table_length - components.row_count
    return PCAModel(variables, components, count, bool(scale), dropped_count, projected), table
