"""Encodes the summaries of the predictor columns, from which grids and marginal means are built."""

import pandas as pd

from glmkit._data.factors import LevelCounts
from glmkit._data.summaries import ColumnSummary, ResponseSummary
from glmkit._model.nesting import Nesting
from glmkit._storage.fields import Field, Record
from glmkit._storage.values import decode_index, decode_levels, encode_index, encode_values


def encode_column_summary(summary: ColumnSummary) -> Record:
    counts = summary.level_counts
    record: Record = {"factor": summary.is_factor, "count": summary.count}
    if not summary.is_factor:
        record |= {"minimum": summary.minimum, "maximum": summary.maximum, "sum": summary.total}
    if counts is not None:
        record["frequencies"] = {
            "levels": encode_index(counts.values),
            "counts": counts.totals,
            "order": None if counts.order is None else encode_index(counts.order),
            "ordered": counts.ordered,
        }
    return record


def decode_column_summary(field: Field) -> ColumnSummary:
    count = field["count"].read_number()
    if field["factor"].read_boolean():
        return ColumnSummary(count=count, level_counts=_decode_level_counts(field["frequencies"]), is_factor=True)
    minimum, maximum, total = (field[name].read_number() for name in ("minimum", "maximum", "sum"))
    return ColumnSummary(minimum, maximum, total, count, field["frequencies"].read_optional(_decode_level_counts))


def _decode_level_counts(field: Field) -> LevelCounts:
    values, order = decode_index(field["levels"]), field["order"].read_optional(decode_index)
    return LevelCounts(values, field["counts"].read_array(len(values)), order, field["ordered"].read_boolean())


def encode_response_summary(summary: ResponseSummary) -> Record:
    return {
        "minimum": summary.minimum,
        "maximum": summary.maximum,
        "weight_sum": summary.weight_sum,
        "weighted_sum": summary.weighted_sum,
        "non_integers": summary.non_integer_count,
        "weighted_non_integers": summary.weighted_non_integer_count,
    }


def decode_response_summary(field: Field) -> ResponseSummary:
    return ResponseSummary(
        minimum=field["minimum"].read_number(),
        maximum=field["maximum"].read_number(),
        weight_sum=field["weight_sum"].read_number(),
        weighted_sum=field["weighted_sum"].read_number(),
        non_integer_count=field["non_integers"].read_integer(),
        weighted_non_integer_count=field["weighted_non_integers"].read_integer(),
    )


def encode_nesting(nesting: Nesting) -> Record:
    return {
        "factors": [{"column": name, "levels": encode_values(levels)} for name, levels in nesting.levels.items()],
        "combinations": [
            [{"column": name, "codes": frame[name].to_numpy()} for name in frame]
            for frame in nesting.combinations.values()
        ],
    }


def decode_nesting(field: Field) -> Nesting:
    levels = {
        factor["column"].read_string(): decode_levels(factor["levels"]) for factor in field["factors"].read_list()
    }
    combinations = {}
    for table in field["combinations"].read_list():
        columns = {column["column"].read_choice(levels): column["codes"] for column in table.read_list()}
        frame = pd.DataFrame({name: codes.read_indices(len(levels[name])) for name, codes in columns.items()})
        combinations[frame.columns[-1]] = frame
    return Nesting(levels, combinations)
