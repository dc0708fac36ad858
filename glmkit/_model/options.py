"""The options of a fit, and the types of the arguments of `glm`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmkit._data.tables import TableLike
from glmkit._families.base import FamilyOptions
from glmkit._formula.formula import PART_BY_OPTION

type RowValues = str | pd.Series | ArrayLike  # a column name, or one value for each row
type ClusterValues = RowValues | Sequence[str] | TableLike
type Seed = int | np.random.Generator | None

ROW_OPTIONS = ("weights", "freq", "cluster", "offset", "subset")


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `glm`, other than the formula and the data."""

    family: object = "gaussian"  # a name or a statsmodels family
    link: object = None  # a name or a statsmodels link
    weights: RowValues | None = None
    freq: RowValues | None = None
    offset: RowValues | None = None
    subset: RowValues | None = None
    guess: float | str | None = None
    lapse: float | str | None = None
    method: str | None = None
    vcov: str | None = None
    cluster: ClusterValues | None = None
    lags: int | None = None
    missing: str = "drop"
    engine: str = "auto"
    zero_inflation: str | None = None
    hurdle: str | None = None
    dispersion: str | None = None
    quadrature_points: int | None = None

    @property
    def family_options(self) -> FamilyOptions:
        has_formulas = (text is not None for text in (self.zero_inflation, self.hurdle, self.dispersion))
        return FamilyOptions(self.guess, self.lapse, *has_formulas)

    @property
    def part_texts(self) -> dict[str, str]:
        """The one-sided formulas that were given, by the name of their option."""
        return {option: text for option in PART_BY_OPTION if (text := getattr(self, option)) is not None}
