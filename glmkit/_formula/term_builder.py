"""Builds typed terms from the names that the term algebra returns."""

from collections.abc import Mapping

from glmkit._formula.expressions import Expression
from glmkit._formula.random_syntax import RandomProducts
from glmkit._formula.term_algebra import Product, TermSet
from glmkit._formula.terms import FixedTerm, OffsetTerm, RandomTerm, build_term, is_predictor
from glmkit.exceptions import FormulaError


class TermBuilder:
    """Numbers the predictors and the group expressions of all of a model's formulas, in the order of first use."""

    def __init__(self, expressions: Mapping[str, Expression]) -> None:
        self.expressions = expressions
        self.predictor_indices: dict[str, int] = {}
        self.group_indices: dict[str, int] = {}

    def build_terms(self, term_set: TermSet) -> list[FixedTerm | OffsetTerm]:
        """Main effects are first. Smooths are last, so that a parametric column is kept if the two are aliased."""
        products = sorted(term_set.list_products(), key=lambda names: (self._is_smooth(names[0]), len(names)))
        return [self._build_product(names) for names in products]

    def build_random_terms(self, term_set: TermSet) -> list[RandomTerm]:
        _reject_repeated_effects(term_set.random_terms)
        return [self._build_random_term(term) for term in term_set.random_terms]

    def _is_smooth(self, name: str) -> bool:
        return self.expressions[name].smooth is not None

    def _build_product(self, names: Product) -> FixedTerm | OffsetTerm:
        factors = [self.expressions[name] for name in names]
        for factor in filter(is_predictor, factors):
            self.predictor_indices.setdefault(factor.name, len(self.predictor_indices))
            if factor.smooth and factor.smooth.by_name:
                self.predictor_indices.setdefault(factor.smooth.by_name, len(self.predictor_indices))
        return build_term(factors, self.predictor_indices)

    def _build_random_term(self, term: RandomProducts) -> RandomTerm:
        for name in (*(name for product in term.products for name in product), *term.group_names):
            if self.expressions[name].function_name in ("offset", "s"):
                raise FormulaError(f"{name} cannot be inside the random term {term.format_term()}. Add it with +.")
        products = map(self._build_product, term.products)
        return RandomTerm(
            name=term.format_term(),
            text=term.format_term(lambda name: self.expressions[name].text),
            terms=tuple(tuple(product) for product in products if isinstance(product, FixedTerm)),
            group_name=term.format_group(),
            group=tuple(self.group_indices.setdefault(name, len(self.group_indices)) for name in term.group_names),
        )


def _reject_repeated_effects(terms: list[RandomProducts]) -> None:
    """Only the sum of two variances of one effect is identified."""
    owners: dict[tuple[frozenset[str], frozenset[str]], RandomProducts] = {}
    for term in terms:
        for product in term.products:
            owner = owners.setdefault((frozenset(product), frozenset(term.group_names)), term)
            if owner is term:
                continue
            if owner.key == term.key:
                raise FormulaError(f"The random term {term.format_term()} is repeated. Remove one of the two.")
            raise FormulaError(
                f"The random {f'slope of {":".join(product)}' if product else 'intercept'} is repeated, in "
                f"{owner.format_term()} and {term.format_term()}, so its two variances cannot be identified. Keep "
                "it in one term, as in (x + z | g), or (x | g) + (0 + z | g)."
            )
