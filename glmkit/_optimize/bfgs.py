"""The BFGS approximation of an inverse Hessian, kept as an initial solver and the secant pairs that update it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from glmkit._arrays import Array


@dataclass(frozen=True)
class InverseHessian:
    multiply_initial: Callable[[Array], Array]
    secant_pairs: tuple[tuple[Array, Array], ...] = ()  # each step, and the decrease of the gradient along it

    def update(self, step: Array, gradient_change: Array) -> InverseHessian | None:
        """None if `step` showed no positive curvature."""
        if not step @ gradient_change > 0:
            return None
        return replace(self, secant_pairs=(*self.secant_pairs, (step, gradient_change)))

    def multiply(self, vector: Array) -> Array:
        """The two-loop recursion of L-BFGS."""
        lengths = []
        for step, change in reversed(self.secant_pairs):
            lengths.append(step @ vector / (step @ change))
            vector = vector - lengths[-1] * change
        product = self.multiply_initial(vector)
        for (step, change), length in zip(self.secant_pairs, reversed(lengths)):
            product = product + (length - change @ product / (step @ change)) * step
        return product
