"""The validated arguments of the plots."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from glmkit._inference.result_tables import validate_count
from glmkit._messages import validate_choice
from glmkit._model.options import Seed
from glmkit._reporting.labels import LabelMapping
from glmkit.exceptions import DataError

type Jitter = bool | float | Sequence[float] | None
type ColorLike = str | tuple[float, ...]
type Palette = str | Sequence[ColorLike] | Mapping[Hashable, ColorLike]
type AxisLimits = Literal["data"] | Sequence[float] | None


@dataclass(frozen=True)
class Style:
    """The arguments that change the text and the colors of any plot."""

    labels: LabelMapping | None = None
    color: ColorLike | None = None
    palette: Palette | None = None
    show_note: bool = True


@dataclass(frozen=True)
class PlotOptions:
    column_names: Mapping[str, str | None]  # by role: x, hue, col and row
    at: Mapping[str, object]
    scale: str | None
    part: str | None
    random_effects: str | None
    interval: str
    weight: float | None  # of a new observation, for a prediction interval
    bin_count: int | None
    jitter: Jitter
    show_residuals: bool
    show_data: bool
    log_x: bool | None
    log_y: bool
    y_limits: AxisLimits
    style: Style
    level: float
    seed: Seed

    def __post_init__(self) -> None:
        validate_choice("interval", self.interval, ("confidence", "prediction"))
        validate_choice("logx", self.log_x, (None, True, False))
        validate_choice("logy", self.log_y, (True, False))
        if self.bin_count is not None:
            validate_count("bins", self.bin_count)
        amounts = np.asarray(False if self.jitter is None else self.jitter)
        if amounts.dtype.kind not in "biuf" or amounts.shape not in ((), (2,)) or not (amounts >= 0).all():
            raise DataError(f"jitter={self.jitter!r} must be True, a distance such as 0.05, or a pair for x and y.")
        if self.weight is not None and (np.ndim(self.weight) or self.interval != "prediction"):
            raise DataError('weights must be one number, the weight of a new observation, with interval="prediction".')
        validate_limits(self.y_limits, 0 if self.log_y else -np.inf)

    @property
    def has_jitter(self) -> bool:
        return self.jitter is not None and bool(np.any(self.jitter))


@dataclass(frozen=True)
class ForestOptions:
    exp: bool
    ci: str
    level: float
    show_intercept: bool
    per_sd: bool
    part: str | None
    seed: Seed


def validate_limits(limits: AxisLimits, minimum: float = -np.inf) -> None:
    if limits is None or (isinstance(limits, str) and limits == "data"):
        return
    values = np.asarray(limits)
    if values.dtype.kind not in "iuf" or values.shape != (2,) or not minimum < values[0] < values[1] < np.inf:
        raise DataError(f'ylim={limits!r} must be "data" or two increasing numbers, which are positive if logy=True.')
