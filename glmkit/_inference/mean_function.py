"""The map from linear predictors to the means that a call reports, as `part` and `random_effects` select it."""

from dataclasses import dataclass

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family
from glmkit._inference.population_average import AverageMeans, compute_average_means, validate_random_effects
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel

RANDOM_EFFECT_MODES = ("conditional", "zero", "average")


@dataclass(frozen=True)
class MeanFunction:
    family: Family  # of the selected part
    auxiliary: Array
    random_effects: str

    @classmethod
    def from_model(
        cls, model: FittedModel, part: str | None = None, random_effects: str = "conditional"
    ) -> MeanFunction:
        """Validate both arguments. A `part` of None selects the overall mean."""
        family = model.family.select_part(part)
        validate_choice("random_effects", random_effects, RANDOM_EFFECT_MODES)
        if model.solution.random_effects is not None:
            validate_random_effects(family, random_effects)
        return cls(family, model.auxiliary, random_effects)

    def compute_means(
        self, eta: Array, divergence: Array | None, marginal_variance: Array | float | None = None
    ) -> AverageMeans:
        """`eta` is predictors × rows. The means are integrated over random effects of `marginal_variance`, if given."""
        if marginal_variance is not None:
            return compute_average_means(self.family, eta, self.auxiliary, divergence, marginal_variance)
        state = self.family.compute_state(eta, self.auxiliary, divergence)
        mean = self.family.compute_mean(state, self.auxiliary)
        return AverageMeans(mean, self.family.compute_jacobian(state, self.auxiliary), np.zeros(mean.shape))
