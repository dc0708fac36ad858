"""The sampling distribution of estimated means, which is symmetric on the scale of a link."""

from dataclasses import dataclass, replace

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family
from glmkit._families.links import LINKS, GuessLapseLink, Link, PowerLink


@dataclass(frozen=True)
class MeanDistribution:
    link: Link
    eta: Array
    std_error: Array  # of eta
    mean_range: tuple[float, float]

    @classmethod
    def from_mean(cls, family: Family, mean: Array, std_error: Array) -> MeanDistribution:
        """For a mean that depends on several estimates: symmetric on the scale of a link that keeps it in range."""
        link = family.link
        if not family.is_single_index:
            link = GuessLapseLink(LINKS["logit"], link.floor, 0.0) if family.is_probability else LINKS["log"]
        eta = link.compute_eta(mean)
        return cls(link, eta, std_error / np.abs(link.compute_derivative(eta, mean)), family.get_mean_range())

    def select_rows(self, index: Array) -> MeanDistribution:
        return replace(self, eta=self.eta[index], std_error=self.std_error[index])

    def compute_mean(self, deviate: float | Array) -> Array:
        """The mean at `deviate` standard errors from `eta`, clipped to `mean_range`."""
        eta = self.eta + deviate * self.std_error
        if isinstance(self.link, PowerLink) and self.link.power != 1:  # its inverse has a pole or a fold at eta = 0
            is_positive = (self.eta > 0) | (self.mean_range[0] >= 0)
            eta = np.where(is_positive, np.maximum(eta, 0), np.where(eta > 0, -0.0, eta))
        return np.clip(self.link.compute_mean(eta), *self.mean_range)

    def compute_limits(self, critical_value: float | Array) -> tuple[Array, Array]:
        limits = self.compute_mean(-critical_value), self.compute_mean(critical_value)
        return np.minimum(*limits), np.maximum(*limits)
