"""The cells of one model in the body of a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.result_tables import build_wald_columns
from glmkit._inference.smooth_terms import build_smooth_table
from glmkit._inference.wald import compute_wald_test
from glmkit._linalg.matrices import to_dense
from glmkit._model.fitted_model import FittedModel
from glmkit._reporting.coefficient_rows import CoefficientRow
from glmkit._reporting.quantities import Quantity, get_quantity
from glmkit._reporting.tables.cells import format_coefficients, format_p_value, format_ratios, format_stars


@dataclass(frozen=True)
class NumberStyle:
    exp: bool
    uses_stars: bool
    level: float
    digits: int | None


class Entry(NamedTuple):
    """The two texts of an estimate: with its interval, and a p-value; or with its stars, and a standard error."""

    primary: str = ""
    secondary: str = ""
    note: str | None = None  # a footnote that the entry requires


@dataclass(frozen=True)
class EntryFormatter:
    model: FittedModel
    style: NumberStyle

    @cached_property
    def _columns(self) -> dict[str, Array]:
        model = self.model
        return build_wald_columns(
            model.solution.estimates, model.standard_errors, model.coefficient_df, self.style.level
        )

    @cached_property
    def _smooth_table(self) -> pd.DataFrame:
        return build_smooth_table(self.model).set_index("term")

    def get_quantity(self, row: CoefficientRow) -> Quantity:
        return Quantity("Coefficient") if row.kind == "cut" else get_quantity(self.model, self.style.exp, row.part)

    def format_entry(self, row: CoefficientRow) -> Entry:
        if row.kind == "reference":
            return Entry("Reference")
        if row.subterm is not None and row.subterm.smooth_name is not None:
            edf, p_value = self._smooth_table.loc[row.subterm.smooth_name, ["edf", "p_value"]]
            smooth_note = "edf: the effective degrees of freedom of a smooth; its p-value tests the whole curve."
            return self._format_test(f"edf {edf:.2f}", p_value, smooth_note)
        if row.kind == "basis":
            basis_note = "A spline or polynomial has no single ratio; its p-value tests all of its coefficients."
            return self._format_test("—", self._test_jointly(list(row.indices)), basis_note)
        values = {name: float(column[row.indices[0]]) for name, column in self._columns.items()}
        if np.isnan(values["estimate"]):
            return Entry("Not estimable", note="Not estimable: the data do not determine the coefficient.")
        is_ratio = self.style.exp and row.kind != "cut"
        if np.isinf(values["estimate"]):
            limit = "∞" if values["estimate"] > 0 else "0" if is_ratio else "-∞"
            return Entry(f"{limit} (separation)", note="Separation: the coefficient has no finite estimate.")
        note = None
        if is_ratio and row.kind in ("intercept", "baseline"):
            note = f"{row.variable}: baseline values, not ratios."
        estimate, low, high, error = self._format_numbers(values, self.get_quantity(row) if is_ratio else None)
        if np.isnan(values["std_error"]):
            return Entry(estimate, note="An estimate that stands alone has no estimable standard error.")
        p_value = np.nan if row.kind == "cut" else values["p_value"]  # no hypothesis puts a cut point at 0
        if self.style.uses_stars:
            return Entry(estimate + format_stars(p_value), f"({error})", note)
        return Entry(f"{estimate} ({low}, {high})", format_p_value(p_value), note)

    def _format_numbers(self, values: dict[str, float], ratio: Quantity | None) -> list[str]:
        """The estimate, its limits and its standard error."""
        numbers, error = [values[name] for name in ("estimate", "conf_low", "conf_high")], values["std_error"]
        if ratio is None:
            return format_coefficients([*numbers, error], error, self.style.digits)
        with np.errstate(over="ignore"):
            estimate, low, high = np.exp(ratio.log_factor * np.array(numbers)).tolist()
        error *= abs(ratio.log_factor) * estimate
        error_text = format_coefficients([error], error, self.style.digits)[0] if np.isfinite(error) else "∞"
        return [*format_ratios(estimate, low, high, self.style.digits), error_text]

    def _format_test(self, text: str, p_value: float, note: str) -> Entry:
        p_text = format_p_value(p_value)
        if self.style.uses_stars and p_text:
            p_text = f"(p < {p_text[1:]})" if p_text.startswith("<") else f"(p = {p_text})"
        return Entry(text, p_text, note)

    def _test_jointly(self, indices: list[int]) -> float:
        solution = self.model.solution
        indices = [index for index in indices if not solution.coefficient_map.is_aliased[index]]
        if not np.isfinite(solution.estimates[indices]).all():
            return np.nan
        return compute_wald_test(self.model, to_dense(self.model.working_to_coefficients[indices]))["p_value"]
