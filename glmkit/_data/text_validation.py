"""Detects text columns that hold numbers, dates or inconsistently spelled labels."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from itertools import islice

from glmkit._messages import format_values
from glmkit.exceptions import DataError

_NUMBER = re.compile(r"[\s'<>~(]*[-+−]?[$€£¥]?\s*[-+−]?[.,]?\d[\d\s.,'’_]*([eE][-+]?\d+)?\s*[%$€£¥]?[\s)]*")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\s*((\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([T ]\s*\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?)\s*",
    re.IGNORECASE,
)
_INVISIBLE_CHARACTERS = "[\\s\u200b-\u200d\u2060\ufeff]"
MAX_INSPECTED_LABELS = 20_000
_MAX_NUMERIC_LABELS = 5  # more than this, and more than half of the labels, indicate a numeric column


def describe_non_numeric_values(name: str, labels: Iterable[object]) -> str:
    """The `labels` that make a column non-numeric, and how to convert it."""
    labels = list(labels)
    non_numeric = [label for label in labels if not _PLAIN_NUMBER.fullmatch(str(label))]
    if not non_numeric:
        return f"Its values are {format_values(labels, 5)}. Convert them with pd.to_numeric(data[{name!r}])."
    return (
        f"These values are not plain numbers: {format_values(non_numeric, 5)}. Correct them, or read the file with "
        "pd.read_csv's decimal=, thousands= or na_values=."
    )


def validate_text_labels(name: str, counts: Mapping[Hashable, float], remedy: str | None = None) -> None:
    """Refuse text that is more likely to be numbers, dates or misspelt labels than a factor."""
    counts = dict(islice(counts.items(), MAX_INSPECTED_LABELS))
    half_count = sum(counts.values()) / 2
    remedy = remedy or (
        f"If the values are labels as they stand, write C({name}), or use a pandas categorical dtype or a Polars Enum."
    )
    dates = [label for label in counts if _DATE.fullmatch(str(label))]
    if sum(counts[label] for label in dates) > half_count:
        raise DataError(
            f"{name!r} is text, but its values look like dates or times: {format_values(dates, 3)}. "
            f"Convert them with pd.to_datetime(data[{name!r}]). {remedy}"
        )
    numeric_labels = [label for label in counts if _NUMBER.fullmatch(str(label))]
    if sum(counts[label] for label in numeric_labels) > half_count or len(numeric_labels) > max(
        len(counts) / 2, _MAX_NUMERIC_LABELS
    ):
        raise DataError(
            f"{name!r} is text, but most of its values are numbers. "
            f"{describe_non_numeric_values(name, counts)} {remedy}"
        )
    label_groups: dict[str, list[Hashable]] = {}
    for label in counts:
        label_groups.setdefault(_normalize_label(str(label)), []).append(label)
    if "" in label_groups:
        raise DataError(
            f"{name!r} has blank values ({format_values(label_groups[''])}). If they are missing, replace them "
            f"with None. {remedy}"
        )
    equivalent_labels = [label for group in label_groups.values() if len(group) > 1 for label in group]
    if equivalent_labels:
        raise DataError(
            f"{name!r} has levels that differ only in case or spaces: {format_values(equivalent_labels)}. "
            f"Merge them, for instance with data[{name!r}]{_suggest_cleanup(equivalent_labels)}. {remedy}"
        )


def _suggest_cleanup(labels: list[Hashable]) -> str:
    """The shortest pandas method chain that merges the equivalent `labels`."""
    stripped = {str(label).strip().lower() for label in labels}
    if len(stripped) == len({_normalize_label(str(label)) for label in labels}):
        return ".str.strip().str.lower()"
    return f".str.normalize('NFKC').str.casefold().str.replace({_INVISIBLE_CHARACTERS!r}, '', regex=True)"


def _normalize_label(label: str) -> str:
    """A label without its case, its spaces and its invisible characters."""
    return re.sub(_INVISIBLE_CHARACTERS, "", unicodedata.normalize("NFKC", label).casefold())
