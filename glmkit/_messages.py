"""Phrases that error messages share, and validation of arguments that hold a name or a choice."""

import difflib
from collections.abc import Hashable, Iterable, Mapping
from typing import SupportsFloat

from glmkit.exceptions import DataError

_MAX_SUGGESTION_CANDIDATES = 5000
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-140, 1e140  # sums of squares stay finite and nonzero between these


def format_values(values: Iterable[object], max_count: int = 12) -> str:
    """Format values as they would be typed, truncated to the first `max_count`."""
    items = list(values)
    text = ", ".join(repr(str(item)) if isinstance(item, str) else str(item) for item in items[:max_count])
    return text if len(items) <= max_count else f"{text} and {len(items) - max_count:,} more"


def format_count(count: SupportsFloat, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def format_suggestion(name: object, known: Iterable[object], plural_noun: str) -> str:
    """Suggest the closest match to `name`, if there is one, and list the `known` values."""
    options = list(known)
    normalized = {str(option).strip().casefold(): option for option in reversed(options[:_MAX_SUGGESTION_CANDIDATES])}
    matches = difflib.get_close_matches(str(name).strip().casefold(), normalized, n=1)
    suggestion = f"Did you mean {format_values([normalized[matches[0]]])}? " if matches else ""
    return f"{suggestion}The {plural_noun} are: {format_values(options) or 'none'}."


def describe_missing_values(missing_counts: Mapping[str, int]) -> str:
    """Describe the number of missing rows in each column. The result is empty if there are none."""
    clauses = [f"{name!r} in {format_count(count, 'row')}" for name, count in missing_counts.items() if count]
    return f"Values are missing: {', '.join(clauses)}." if clauses else ""


def build_missing_error(missing_counts: Mapping[str, int]) -> DataError:
    """Build the error for `missing="raise"`."""
    return DataError(f'{describe_missing_values(missing_counts)} Impute them, or pass missing="drop" to drop the rows.')


def build_magnitude_error(name: str) -> DataError:
    return DataError(f"The values of {name} are too large or too small to be squared. Change its units.")


def validate_magnitude(name: str, max_absolute_value: float) -> None:
    """Reject a variable whose squares would overflow or underflow."""
    if max_absolute_value and not _MIN_MAGNITUDE < max_absolute_value < _MAX_MAGNITUDE:
        raise build_magnitude_error(name)


def validate_choice(argument: str, value: object, options: Iterable[object]) -> None:
    """Reject a value that is not one of an argument's options."""
    options = list(options)
    if not isinstance(value, str | int | float | None):
        raise DataError(f"{argument} cannot be a {type(value).__name__}. The choices are: {format_values(options)}.")
    if value not in options:
        raise DataError(f"{argument}={value!r} is not known. {format_suggestion(value, options, 'choices')}")


def validate_name(**arguments: object) -> None:
    """Reject a collection in an argument that takes one name. None is accepted."""
    for argument, value in arguments.items():
        if not _is_scalar(value):
            raise DataError(f"{argument} takes one name, as a string, and cannot be a {type(value).__name__}.")


def _is_scalar(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, Hashable) and not isinstance(value, Iterable))
