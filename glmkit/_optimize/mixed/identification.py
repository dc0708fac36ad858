"""Rejects random terms that the data cannot identify, or that exceed the size limit."""

import numpy as np

from glmkit._linalg.block_matrix import BlockMatrix, BlockPattern
from glmkit._optimize.mixed.covariance_structure import CovarianceStructure
from glmkit._optimize.problem import Problem
from glmkit.exceptions import DataError

MAX_CROSSED_EFFECTS = 8_000  # they form a dense matrix, which then takes 512 MB
_DEPENDENCE_TOLERANCE = 1e-10


def describe_terms(problem: Problem) -> str:
    return " + ".join(design.name for design in problem.random_designs) or "the smooths"


def validate_family(problem: Problem) -> None:
    family = problem.family
    if not family.has_likelihood:
        raise DataError(
            f"The {family.name} family has no likelihood to integrate over {describe_terms(problem)}. For counts use "
            'family="negbin"; for proportions use family="binomial" with a random intercept for each row.'
        )
    if family.coefficient_outcomes is not None:
        raise DataError(
            f"{describe_terms(problem)} is ambiguous in a {family.name} model, which has a linear predictor for each "
            'outcome. Use family="ordinal" or family="binomial", or replace the term with cluster=.'
        )


def validate_replication(problem: Problem, observation_count: float) -> None:
    """For a response whose own noise would be confounded with an effect for each observation."""
    for design in problem.random_designs:
        level_count, column_count = problem.group_level_counts[design.group_index], len(design.column_names)
        if level_count * column_count >= observation_count:
            raise DataError(
                f"{design.name} is not identified: it has {level_count:,} groups × {column_count} effects for "
                f"{observation_count:,.0f} observations, so its variance is confounded with the residual variance. "
                f"Remove {'a slope from it' if column_count > 1 else 'it'}, or group the rows more coarsely."
            )


def validate_crossed_size(problem: Problem, pattern: BlockPattern) -> None:
    remaining = pattern.elimination_order[1]
    if (count := sum(map(pattern.get_dimension, remaining))) > MAX_CROSSED_EFFECTS:
        names = " + ".join(design.name for design in problem.random_designs if design.group_index in remaining)
        raise DataError(
            f"{names} has {count:,} effects crossed with the largest grouping factor, and the limit is "
            f"{MAX_CROSSED_EFFECTS:,}. Merge or drop rare levels, or remove a term. Nested factors have no limit."
        )


def validate_columns(problem: Problem, structure: CovarianceStructure, gram: BlockMatrix) -> None:
    for design, (_, placed) in zip(problem.random_designs, structure.iterate_unstructured()):
        total = gram.stacks[placed.factor, placed.factor][placed.columns, placed.columns].sum(axis=2)
        norms = np.sqrt(np.abs(total.diagonal()))
        if not norms.all() or np.abs(np.linalg.eigvalsh(total / np.outer(norms, norms))).min() < _DEPENDENCE_TOLERANCE:
            raise DataError(
                f"{design.name} is not identified: its columns ({', '.join(design.column_names)}) are linearly "
                "dependent, as when a slope's variable is constant. Remove that variable from the term."
            )
