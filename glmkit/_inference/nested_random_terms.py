"""The likelihood-ratio test between models of which at least one has random effects."""

from scipy import special

from glmkit._formula.design import Design
from glmkit._inference.result_tables import JointTest

_ZERO_STATISTIC = 1e-6


def has_nested_random_terms(reduced: Design, full: Design) -> bool:
    """Whether the columns of each random term of `reduced` are in one term of `full` with the same groups."""
    full_terms = _describe_random_terms(full)
    return all(
        any(group == full_group and columns <= full_columns for full_group, full_columns in full_terms)
        for group, columns in _describe_random_terms(reduced)
    )


def _describe_random_terms(design: Design) -> list[tuple[tuple[frozenset[str], int], frozenset[str]]]:
    keys = [(frozenset(grouping.columns), grouping.level_count) for grouping in design.groupings]
    return [(keys[term.group_index], frozenset(term.column_names)) for term in design.random_designs]


def count_variances(design: Design) -> int:
    return sum(len(term.column_names) for term in design.random_designs)


def build_boundary_test_row(chi_square: float, df: float) -> JointTest:
    """The test of a null hypothesis with a variance of zero, against an equal mixture of χ²(df - 1) and χ²(df).

    That is the asymptotic distribution for one variance and its covariances, and is conservative for several.
    """
    chi_square = max(chi_square, 0.0)
    lower_tail = special.chdtrc(df - 1, chi_square) if df > 1 else 0.0
    p_value = 1.0 if chi_square < _ZERO_STATISTIC else (lower_tail + special.chdtrc(df, chi_square)) / 2
    return {"df": df, "statistic": chi_square, "p_value": p_value}
