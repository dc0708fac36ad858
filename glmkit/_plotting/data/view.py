"""How one model is displayed: its scale, its fixed predictors and its reference exposure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._families.base import Family, Outcomes
from glmkit._formula.design import Design
from glmkit._formula.evaluation import evaluate_expression
from glmkit._formula.response import CbindResponse, FactorResponse, TransformedResponse
from glmkit._inference.grid import get_typical_value, get_unit_exposures
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.mean_function import MeanFunction
from glmkit._inference.population_average import validate_random_effects
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit._plotting.data.dimensions import get_part_variables, to_value_list
from glmkit._reporting.labels import Labels
from glmkit.exceptions import DataError, GlmkitError

_LINK_ROUND_TRIP_TOLERANCE = 1e-6
MAX_RARE_FREQUENCY = 0.15


class RowResponses(NamedTuple):
    observed: Array  # outputs × rows
    fitted: Array  # outputs × rows
    weights: Array


@dataclass(frozen=True)
class ModelView:
    """It references no training data, so it is cheap to serialize for a Dask worker."""

    design: Design
    evaluator: MeanEvaluator
    scale: str
    back_transform: TransformedResponse | None  # of the response; it is applied only if `scale` is "original"
    is_binary: bool  # whether each observation is a success or a failure
    rare_event_count: float | None  # the total of the rarer outcome, if most responses are equal
    fixed_values: dict[str, object]  # of the predictors that are not displayed, averaged or in `offset_values`
    averaged_factors: tuple[str, ...]  # nested factors and their parents, which cannot be fixed independently
    offset_values: dict[str, float]  # of the offset's variables; the observations are rescaled to these
    unit_exposures: Mapping[str, float]  # the value of each exposure variable at which a mean is a rate
    labels: Labels
    family: Family  # of `part`
    part: str | None  # None for the overall mean
    random_effects: str
    omitted_groups: tuple[str, ...]  # the grouping factors whose own effects are not in the curves
    group_values: pd.DataFrame  # of the variables that take each group's own value, as `find_group_values` returns

    @classmethod
    def from_model(
        cls,
        model: FittedModel,
        displayed: Collection[str],
        at: Mapping[str, object],
        labels: Labels,
        *,
        scale: str | None = None,
        part: str | None = None,
        random_effects: str | None = None,
        group_values: pd.DataFrame | None = None,
    ) -> ModelView:
        validate_choice("scale", scale, (None, "response", "link", "original"))
        design, group_values = model.design, pd.DataFrame() if group_values is None else group_values
        displayed = [*displayed, *group_values]
        groupings = design.groupings if part in (None, "mean") else ()
        shown_groups = [grouping for grouping in groupings if set(grouping.columns) <= {*displayed, *at}]
        if random_effects is None:
            random_effects = _choose_random_effects(model, bool(shown_groups) or not groupings)
        family = MeanFunction.from_model(model, part, random_effects).family
        if part == "mean" and "zero" not in model.family.predictor_parts:
            part = None  # it is the overall mean
        omitted_groups = tuple(g.name for g in groupings if random_effects != "conditional" or g not in shown_groups)
        response = design.formula.typed_response
        is_invertible = isinstance(response, TransformedResponse) and not family.is_categorical and part is None
        back_transform = cast(TransformedResponse, response) if is_invertible else None
        averaged_factors = tuple(model.nesting.get_dependent_factors([*displayed, *at]))
        fixed_values = {
            name: _get_single_value(name, at[name]) if name in at else get_typical_value(model, name)
            for name in (*design.formula.variables, *(name for name in design.formula.group_variables if name in at))
            if name not in displayed and name not in averaged_factors
        }
        unit_exposures = get_unit_exposures(model)
        offset_values: dict[str, float] = {}
        if part in (None, "mean") and _has_multiplicative_offset(family, back_transform):
            for name in sorted(design.formula.offset_variables & fixed_values.keys()):
                if design.dtypes[name].kind in "iuf" or name in unit_exposures:
                    offset_values[name] = cast(float, fixed_values.pop(name))
        return cls(
            design=design,
            evaluator=MeanEvaluator.from_model(model),
            scale=scale or ("original" if back_transform else "response"),
            back_transform=back_transform,
            is_binary=family.is_probability and not family.is_categorical and not model.response.non_integer_count,
            rare_event_count=_count_rare_events(model),
            family=family,
            part=part,
            random_effects=random_effects,
            omitted_groups=omitted_groups,
            group_values=group_values,
            fixed_values=fixed_values,
            averaged_factors=averaged_factors,
            offset_values=offset_values,
            unit_exposures=unit_exposures,
            labels=labels,
        )

    @property
    def is_observable(self) -> bool:
        """Whether the observed responses can be drawn on the same scale."""
        has_zero_part = "zero" in self.evaluator.family.predictor_parts
        return self.part is None and not (self.scale == "link" and (self.is_categorical or has_zero_part))

    @property
    def typical_groups(self) -> tuple[str, ...]:
        """The grouping factors whose effects are zero, if the curve then differs from the mean over their levels."""
        is_average = self.random_effects == "average" and self.scale != "link"
        return () if is_average or self.family.link.is_identity else self.omitted_groups

    @property
    def relevant_fixed_values(self) -> dict[str, object]:
        """Those of `fixed_values` on which the selected part depends."""
        names = {*get_part_variables(self.design, self.part), *self.design.formula.group_variables}
        return {name: value for name, value in self.fixed_values.items() if name in names}

    @property
    def outcomes(self) -> Outcomes | None:
        return self.family.outcomes

    @property
    def is_categorical(self) -> bool:
        return self.family.is_categorical

    @property
    def is_probability(self) -> bool:
        return self.is_categorical or self.family.is_probability

    @property
    def is_back_transformed(self) -> bool:
        return self.back_transform is not None and self.scale == "original"

    @property
    def response_name(self) -> str:
        """The response, without a call such as ordered() that only declares its levels."""
        response = self.design.formula.typed_response
        return response.column if isinstance(response, FactorResponse) else self.design.specification.response.name

    @property
    def response_label(self) -> str:
        if self.back_transform and self.is_back_transformed:
            return self.labels.get_name(self.back_transform.column)
        if isinstance(self.design.formula.typed_response, FactorResponse):
            return self.labels.get_name(self.response_name)
        return self.labels.get_expression(self.design.specification.response)

    @property
    def quantity(self) -> str:
        """The quantity on the vertical axis. Models with the same one share their observations."""
        name = self.response_label
        if self.part is not None:
            name = self._format_part(name)
        if self.offset_values.keys() - self.unit_exposures.keys():
            name += ", rescaled to " + ", ".join(f"{key} = {value:.4g}" for key, value in self.offset_values.items())
        elif self.offset_values:
            name += " per " + " × ".join(map(self._format_exposure, self.offset_values))
        if self.scale == "link" and not self.family.link.is_identity:
            return f"{name}, on the {self.family.link.name} scale"
        return f"Probability of each level of {name}" if self.is_categorical else name

    @property
    def axis_label(self) -> str:
        groups = " and ".join(map(self.labels.get_name, self.typical_groups))
        return f"{self._format_event()}, for a typical {groups}" if groups else self._format_event()

    def _format_part(self, response_label: str) -> str:
        if self.part == "zero":
            is_hurdle = self.design.formula.parts["zero"].option == "hurdle"
            return f"P({response_label} = 0)" if is_hurdle else f"P(extra zero in {response_label})"
        if self.part == "dispersion":
            return f"{response_label}, {self.evaluator.family.dispersion_quantity}"
        return f"{response_label}, {self.part} part"

    def _format_event(self) -> str:
        """`quantity`, or the event whose probability is drawn."""
        response, levels = self.design.specification.response, self.design.outcomes
        if not self.is_probability or self.is_categorical or self.scale == "link" or self.part:
            return self.quantity
        if isinstance(typed_response := self.design.formula.typed_response, CbindResponse):
            success_label = self.labels.get_name(typed_response.success_column or response.name)
            return self.labels.entries.get(response.name, f"Proportion: {success_label}")
        if not self.is_binary:
            return self.quantity
        is_labeled = self.response_name in self.labels.entries
        if (levels is None and is_labeled) or (levels is not None and levels[-1] is True):
            return f"P({self.response_label})"
        return f"P({self.response_label} = {self.labels.get_level(self.response_name, levels[-1] if levels else 1)})"

    def _format_exposure(self, name: str) -> str:
        amount, unit = self.offset_values[name], self.labels.get_name(name)
        if self.unit_exposures[name] == 0:  # the column holds the logarithm of the exposure
            amount, unit = np.exp(amount), f"exp({name.strip('()')})"
        return unit if amount == 1 else f"{amount:,g} {unit}"

    def compute_row_responses(self, table: Table, rows: EncodedRows) -> RowResponses:
        """Return the values of the rows in use, rescaled to `offset_values`. Average them before `to_axis_scale`."""
        assert rows.y is not None
        indices = rows.get_indices()
        fitted = self.evaluator.compute_means(rows)[:, indices]
        weights = rows.get_frequencies() if rows.weights is None else rows.get_frequencies() * rows.weights[indices]
        observed = rows.y[indices] == np.arange(len(fitted))[:, None] if self.is_categorical else rows.y[indices]
        observed = np.atleast_2d(observed).astype(float)
        if not self.offset_values:
            return RowResponses(observed, fitted, weights)
        reference_table = table.with_series(
            {name: pd.Series(float(value), table.index) for name, value in self.offset_values.items()}
        )
        offset_difference = self._compute_offset(table, indices) - self._compute_offset(reference_table, indices)
        if self.back_transform is not None:
            return RowResponses(observed - offset_difference, fitted - offset_difference, weights)
        exposure = np.exp(offset_difference)
        return RowResponses(observed / exposure, fitted / exposure, weights * exposure)

    def _compute_offset(self, table: Table, indices: Array) -> Array:
        offsets = [evaluate_expression(offset, table).columns[0][indices] for offset in self.design.formula.offsets]
        return np.sum(offsets, axis=0, dtype=float)

    def to_axis_scale(self, means: Array) -> Array:
        """Transform means to `scale`. A mean outside the link's domain becomes NaN."""
        with np.errstate(all="ignore"):
            if self.scale == "link" and not self.is_categorical:
                link = self.family.get_link(self.evaluator.auxiliary)
                eta = link.compute_eta(means)
                # A link clips its argument, and a clipped value must not be drawn as an observation.
                is_valid = np.abs(link.compute_mean(eta) - means) <= _LINK_ROUND_TRIP_TOLERANCE * np.abs(means)
                if self.is_probability and np.isinf(link.eta_at_one):
                    is_valid &= means < 1
                return np.where(is_valid & np.isfinite(eta), eta, np.nan)
            if self.back_transform and self.is_back_transformed:
                return self.back_transform.compute_inverse(means)
        return means


def _choose_random_effects(model: FittedModel, has_shown_group: bool) -> str:
    """Pooled data estimate the mean over the groups, so that is the default wherever it exists."""
    if has_shown_group or not model.design.groupings:
        return "conditional"
    try:
        validate_random_effects(model.family, "average")
    except GlmkitError:
        return "zero"
    return "average"


def _count_rare_events(model: FittedModel) -> float | None:
    family, response = model.family, model.response
    if family.is_categorical or not (family.is_discrete or family.is_probability):
        return None
    count = response.weighted_sum
    if family.is_probability:
        count = min(count, response.weight_sum - count)
    return count if count < MAX_RARE_FREQUENCY * min(model.nobs, response.weight_sum) else None


def _has_multiplicative_offset(family: Family, back_transform: TransformedResponse | None) -> bool:
    """Whether the offset multiplies the untransformed response."""
    if back_transform is None:
        return family.link.is_log and not family.is_probability
    return family.link.is_identity and back_transform.function == "log" and back_transform.shift == 0


def _get_single_value(name: str, requested: object) -> object:
    values = to_value_list(requested)
    if len(values) != 1:
        raise DataError(
            f"at gives {name!r} {len(values)} values, and the plot has no unused role for it. Give it one value, "
            "or show it as hue, col or row."
        )
    return values[0]
