"""The losses and ranks of a model without some of its terms."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from glmkit._formula.contrasts import Subterm
from glmkit._inference.model_terms import ModelTerm, get_coefficient_indices, is_mixed
from glmkit._linalg.matrices import to_dense
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.aliasing import find_reparameterization
from glmkit._optimize.batch_refits import BATCH_SIZE, build_constrained_refit, solve_refits, supports_batch_refits
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.solver import compute_loss, solve_problem
from glmkit._progress import create_progress_bar
from glmkit.exceptions import FitError

type TermSet = frozenset[ModelTerm]

_RELATIVE_TOLERANCE = 1e-9  # of a likelihood-ratio statistic
_MIN_STATISTIC = 0.1  # a smaller statistic has the absolute tolerance of this one


class SubmodelFit(NamedTuple):
    loss: float  # NaN if it cannot be fitted
    coefficient_count: int


def fit_submodels(
    model: ModelWithData, subterms: Sequence[Subterm], comparisons: Collection[tuple[TermSet, TermSet]]
) -> dict[TermSet, SubmodelFit]:
    """Fit `subterms` without each set of terms. `comparisons` holds the pairs whose losses will be subtracted."""
    is_shape_fixed = model.family.is_shape_conditioned and not is_mixed(model)
    problem = model.build_fixed_shape_problem() if is_shape_fixed else model.problem
    fits = {frozenset[ModelTerm](): SubmodelFit(model.statistics.loss, model.parameter_layout.coefficient_count)}
    if subterms is model.design.subterms and _supports_constraints(model):
        for batch in batched(comparisons, BATCH_SIZE, strict=False):
            fits |= _fit_constrained_submodels(model, batch, fits.keys())
    remaining = dict.fromkeys(excluded for pair in comparisons for excluded in pair if excluded not in fits)
    for excluded in create_progress_bar("Testing terms", list(remaining), "fit"):
        kept = [subterm for subterm in subterms if (subterm.part, subterm.term) not in excluded]
        fits[excluded] = _fit_submodel(problem.with_subterms(kept))
    return fits


def _fit_submodel(problem: Problem) -> SubmodelFit:
    try:
        solution = solve_problem(problem)
    except FitError:  # for example, no coefficients give valid means under an inverse link
        return SubmodelFit(np.nan, find_reparameterization(problem)[0].parameter_layout.coefficient_count)
    with np.errstate(all="ignore"):
        return SubmodelFit(
            compute_loss(problem, solution), solution.reparameterization.parameter_layout.coefficient_count
        )


def _supports_constraints(model: ModelWithData) -> bool:
    """Whether dropping a term is the same as setting its coefficients to zero, and no faster."""
    reparameterization, family = model.solution.reparameterization, model.family
    can_aggregate = family.supports_aggregation and not (
        model.matrix_layout.has_numeric_columns or model.problem.has_offset
    )
    return (
        supports_batch_refits(model.problem, model.solution)
        and reparameterization.residual_columns is None
        and not reparameterization.aliased.any()
        and (family.conditions_on_shape or not family.estimates_shape)
        and (family.is_least_squares or not can_aggregate)
    )


def _fit_constrained_submodels(
    model: ModelWithData, comparisons: Sequence[tuple[TermSet, TermSet]], known: Collection[TermSet]
) -> dict[TermSet, SubmodelFit]:
    """The submodels that converge as a batch of constrained refits."""
    parameters, covariance = model.solution.parameters, model.statistics.unscaled_covariance
    refits, counts = {}, {}
    for excluded in dict.fromkeys(excluded for pair in comparisons for excluded in pair):
        constraints = to_dense(model.working_to_coefficients[get_coefficient_indices(model, sorted(excluded))])
        refits[excluded] = build_constrained_refit(parameters, covariance, constraints, np.zeros(len(constraints)))
        counts[excluded] = model.parameter_layout.coefficient_count - len(constraints)
    if model.family.is_least_squares:  # the quadratic approximation is exact
        return {
            key: SubmodelFit(model.statistics.loss + r.previous_decrement, counts[key]) for key, r in refits.items()
        }
    for pair in comparisons:
        # The difference is known in advance only if one of the two models is the full one.
        difference = 0.0 if all(pair) else max(refits[excluded].previous_decrement for excluded in pair)
        tolerance = _RELATIVE_TOLERANCE * max(difference, _MIN_STATISTIC * model.dispersion)
        for excluded in pair:
            refits[excluded] = replace(refits[excluded], loss_tolerance=min(tolerance, refits[excluded].loss_tolerance))
    pending = [excluded for excluded in refits if excluded not in known]
    objective = Objective(model.problem, model.solution.reparameterization)
    results = solve_refits(objective, [refits[excluded] for excluded in pending])
    return {key: SubmodelFit(result.loss, counts[key]) for key, result in zip(pending, results) if result}
