"""A parsed formula: its response, predictors and typed terms."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from glmkit._formula.expressions import Expression
from glmkit._formula.response import Response, classify_response, get_log_base
from glmkit._formula.terms import FixedTerm, OffsetTerm, RandomTerm, SmoothTerm, Term

# The part of the model that each argument of `glm` gives a formula for, in the order of their columns.
PART_BY_OPTION = {"zero_inflation": "zero", "hurdle": "zero", "dispersion": "dispersion"}


@dataclass(frozen=True)
class PartFormula:
    """The one-sided formula of a part other than the mean. Its terms index `Formula.predictors`."""

    option: str  # the argument of `glm` that gave it
    text: str
    terms: tuple[FixedTerm, ...]
    offsets: tuple[Expression, ...]
    intercept: bool


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression | None
    predictors: tuple[Expression, ...]
    all_terms: tuple[Term, ...]  # of the mean, with main effects first
    intercept: bool
    array_columns: frozenset[str] = frozenset()  # the columns of the table that came from the caller's arrays
    group_expressions: tuple[Expression, ...] = ()  # those after the bars of the random terms
    parts: dict[str, PartFormula] = field(default_factory=dict)  # "zero" and then "dispersion", if they have formulas

    @cached_property
    def terms(self) -> tuple[FixedTerm, ...]:
        """The terms of the model matrix, without the intercept."""
        return tuple(term for term in self.all_terms if isinstance(term, FixedTerm))

    @cached_property
    def smooth_terms(self) -> tuple[SmoothTerm, ...]:
        """The members of `terms` that are smooths."""
        return tuple(term for term in self.terms if isinstance(term, SmoothTerm))

    @cached_property
    def offsets(self) -> tuple[Expression, ...]:
        return tuple(term.expression for term in self.all_terms if isinstance(term, OffsetTerm))

    @cached_property
    def random_terms(self) -> tuple[RandomTerm, ...]:
        return tuple(term for term in self.all_terms if isinstance(term, RandomTerm))

    @cached_property
    def grouping_terms(self) -> dict[frozenset[int], RandomTerm]:
        """The first random term of each distinct grouping factor, by its set of group expressions."""
        first_terms: dict[frozenset[int], RandomTerm] = {}
        for term in self.random_terms:
            first_terms.setdefault(frozenset(term.group), term)
        return first_terms

    @cached_property
    def all_offsets(self) -> tuple[Expression, ...]:
        """The offsets of the mean, and then those of the other parts."""
        return (*self.offsets, *(offset for part in self.parts.values() for offset in part.offsets))

    @cached_property
    def typed_response(self) -> Response | None:
        return None if self.response is None else classify_response(self.response)

    @cached_property
    def response_log_base(self) -> float | None:
        """The base of the response's outermost logarithm, whatever its argument. None if it has none."""
        return None if self.response is None else get_log_base(self.response)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """The expressions of both sides."""
        right_side = (*self.predictors, *self.all_offsets, *self.group_expressions)
        return right_side if self.response is None else (self.response, *right_side)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        right_side = (*self.predictors, *self.all_offsets)
        return tuple(dict.fromkeys(name for expression in right_side for name in expression.columns))

    @cached_property
    def group_variables(self) -> tuple[str, ...]:
        """The columns that only grouping factors use. They are optional in a prediction."""
        names = dict.fromkeys(name for expression in self.group_expressions for name in expression.columns)
        return tuple(name for name in names if name not in self.variables)

    @cached_property
    def offset_variables(self) -> set[str]:
        """The columns that only offsets use."""
        return set(self.variables) - {name for predictor in self.predictors for name in predictor.columns}

    @cached_property
    def factor_variables(self) -> set[str]:
        """The columns that are declared to be factors, whatever their dtype."""
        declared = {name for predictor in self.predictors for name in predictor.factor_columns}
        grouped = {
            name
            for expression in self.group_expressions
            for name in (expression.columns if expression.is_column else expression.factor_columns)
        }
        return declared | grouped.intersection(self.group_variables)

    @property
    def caller_variables(self) -> dict[str, object]:
        """The copies of the caller's variables. If expressions differ on a name, the last one's value."""
        return {name: value for expression in self.expressions for name, value in expression.variables.items()}

    @property
    def left(self) -> str:
        return "" if self.response is None else self.response.text

    @property
    def right(self) -> str:
        """The right side, with every `.` and every operator but `+` and `:` expanded."""
        others = [term.text for term in self.random_terms] + [offset.text for offset in self.offsets]
        return format_right_side([*map(self.get_term_text, self.terms), *others], self.intercept)

    def get_term_text(self, term: tuple[int, ...]) -> str:
        return ":".join(expression.text for expression in self._get_written_factors(term))

    def get_term_name(self, term: tuple[int, ...]) -> str:
        return ":".join(expression.name for expression in self._get_written_factors(term)) or "Intercept"

    def _get_written_factors(self, term: tuple[int, ...]) -> list[Expression]:
        """The `by` of a smooth is written inside its call."""
        expressions = [self.predictors[index] for index in term]
        return expressions[:1] if expressions and expressions[0].smooth else expressions

    def with_offset(self, expression: Expression) -> Formula:
        """A copy with one more offset. Its `text` is unchanged."""
        return replace(self, all_terms=(*self.all_terms, OffsetTerm(expression)))

    def without_offset(self, expression: Expression) -> Formula:
        removed = OffsetTerm(expression)
        return replace(self, all_terms=tuple(term for term in self.all_terms if term != removed))

    def copy_unfitted(self) -> Formula:
        """A copy whose right side fits its transforms again, with the same values of the caller's variables."""
        terms = (
            OffsetTerm(term.expression.copy_unfitted()) if isinstance(term, OffsetTerm) else term
            for term in self.all_terms
        )
        predictors = tuple(predictor.copy_unfitted() for predictor in self.predictors)
        parts = {
            name: replace(part, offsets=tuple(offset.copy_unfitted() for offset in part.offsets))
            for name, part in self.parts.items()
        }
        groups = tuple(expression.copy_unfitted() for expression in self.group_expressions)
        return replace(self, predictors=predictors, all_terms=tuple(terms), group_expressions=groups, parts=parts)


def format_right_side(terms: list[str], intercept: bool) -> str:
    return " + ".join(terms if intercept else ["0", *terms]) or "1"
