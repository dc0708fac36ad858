"""The columns of a random term."""

from dataclasses import dataclass

from glmkit._formula.contrasts import Subterm


@dataclass(frozen=True)
class RandomDesign:
    """The columns whose coefficients vary between the levels of one grouping factor, with a full covariance."""

    name: str  # such as "(Days | Subject)"
    group_index: int  # into `Design.groupings` and `EncodedRows.groups`
    subterms: tuple[Subterm, ...]  # over `Design.predictors`
    column_names: tuple[str, ...]
