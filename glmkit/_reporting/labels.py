"""The display labels of variables and levels, from the `labels=` argument."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from glmkit._formula.binning import format_interval_level
from glmkit._formula.expressions import Expression
from glmkit._formula.functions import FACTOR_FUNCTIONS
from glmkit._messages import format_suggestion
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import DataError

type LabelMapping = Mapping[Hashable, str]
type _Key = str | tuple[str, ...]


@dataclass(frozen=True)
class Labels:
    """Keys are names of columns, terms or coefficients; levels; or (variable, level) pairs."""

    entries: Mapping[_Key, str] = field(default_factory=dict)

    def get_name(self, name: str) -> str:
        return self.entries.get(name, name)

    def get_level(self, variable: str, level: Hashable) -> str:
        text = format_level(level)
        return self.entries.get((variable, text), self.entries.get(text, text))

    def get_expression(self, expression: Expression) -> str:
        """The label of the whole expression, or else its name with each column replaced by its label."""
        name = get_variable_name(expression)
        for key in (expression.name, name):
            if key in self.entries:
                return self.entries[key]
        columns = sorted((column for column in expression.columns if column in self.entries), key=len, reverse=True)
        if not columns:
            return name
        pattern = rf"(?<![\w.])`?({'|'.join(map(re.escape, columns))})`?(?![\w.(])"
        return re.sub(pattern, lambda match: self.entries[match[1]], name)


def resolve_labels(labels: LabelMapping | None, models: Iterable[FittedModel]) -> Labels:
    """Validate `labels`: each key must occur in at least one of `models`."""
    if labels is None:
        return Labels()
    if not isinstance(labels, Mapping):
        raise DataError(f'labels must be a dict, such as {{"age": "Age (years)"}}, not a {type(labels).__name__}.')
    known = dict.fromkeys(key for model in models for key in _list_keys(model))
    entries: dict[_Key, str] = {}
    for key, label in labels.items():
        normalized = tuple(map(format_level, key)) if isinstance(key, tuple) else format_level(key)
        if normalized not in known:
            candidates = (candidate for candidate in known if isinstance(candidate, type(normalized)))
            suggestion = format_suggestion(normalized, candidates, "valid keys")
            raise DataError(
                f"labels has the key {key!r}, which is no variable, term or level of the model. {suggestion}"
            )
        if not isinstance(label, str):
            raise DataError(
                f"labels[{key!r}] must be a string, not a {type(label).__name__}. To label one level of a factor, "
                "use the key (variable, level)."
            )
        entries[normalized] = label
    return Labels(entries)


def format_level(level: object) -> str:
    if isinstance(level, float) and level.is_integer() and abs(level) < 1e15:
        return str(int(level))
    return str(format_interval_level(level))


def get_variable_name(expression: Expression) -> str:
    """The name without any calls that only declare a factor: `race` for `C(race, Sum)`."""
    if expression.is_column:
        return expression.columns[0]
    if expression.function_name in FACTOR_FUNCTIONS and (argument := expression.argument) is not None:
        return get_variable_name(argument)
    return expression.name


def _list_keys(model: FittedModel) -> Iterator[_Key]:
    design, response = model.design, model.design.specification.response
    yield from design.formula.variables
    yield from (response.name, *response.columns, *design.specification.clusters)
    yield from (*design.formula.group_variables, *(grouping.name for grouping in design.groupings))
    factors = [(get_variable_name(response), design.outcomes)]
    for expression, predictor in zip(design.formula.predictors, design.predictors):
        yield from (expression.name, get_variable_name(expression))
        factors.append((get_variable_name(expression), predictor.levels))
    for name, levels in factors:
        for level in map(format_level, levels or ()):
            yield from (level, (name, level))
    for subterm in design.subterms:
        yield ":".join(design.predictors[index].name for index in subterm.predictors) or "Intercept"
    yield from design.column_names
