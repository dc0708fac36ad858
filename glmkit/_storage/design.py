"""Encodes a Design: the formula, the levels of its factors, and the columns of each term."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import pandas as pd

from glmkit._data.factors import get_code_dtype
from glmkit._formula.contrasts import ContrastCoding, PredictorInfo, Subterm
from glmkit._formula.design import Design
from glmkit._formula.expressions import Expression
from glmkit._formula.formula import PART_BY_OPTION, Formula, PartFormula
from glmkit._formula.grouping import Grouping
from glmkit._formula.model_frame import ModelSpecification, ResponseKind
from glmkit._formula.random_design import RandomDesign
from glmkit._formula.row_subset import Predicate
from glmkit._formula.term_algebra import MAX_COEFFICIENT_COUNT
from glmkit._formula.terms import FixedTerm, OffsetTerm, RandomTerm, SmoothTerm
from glmkit._reporting.summary import describe_condition
from glmkit._storage.expressions import UserFunctions, decode_expression, encode_expression
from glmkit._storage.fields import Field, Record
from glmkit._storage.smooths import decode_smooth, decode_smooth_call, encode_smooth
from glmkit._storage.values import (
    decode_dtype,
    decode_index,
    decode_levels,
    encode_dtype,
    encode_index,
    encode_values,
)

_MAX_CELL_COUNT = 20_000_000  # the combinations of the levels of one block's factors


def encode_design(design: Design, row_count: int) -> Record:
    specification, formula = design.specification, design.formula
    subterms = [*design.subterms, *(subterm for random in design.random_designs for subterm in random.subterms)]
    # Subterms share a coding by identity, from which centring finds the columns that absorb a mean.
    codings = {id(coding): coding for subterm in subterms for coding in subterm.codings if coding is not None}
    coding_indices = {key: index for index, key in enumerate(codings)}

    def encode_blocks(subterms: Sequence[Subterm]) -> list[Record]:
        return [_encode_subterm(subterm, coding_indices) for subterm in subterms]

    def encode_part(name: str, part: Formula | PartFormula) -> Record:
        return {
            "intercept": part.intercept,
            "terms": part.terms,
            "offsets": [encode_expression(offset, row_count) for offset in part.offsets],
            "blocks": encode_blocks([subterm for subterm in design.subterms if subterm.part == name]),
        }

    return {
        "formula": formula.text,
        "response": encode_expression(specification.response, row_count, needs_new_rows=False),
        "outcomes": design.outcomes and encode_values(design.outcomes),
        "dtypes": {name: encode_dtype(dtype) for name, dtype in design.dtypes.items()},
        "predictors": [_encode_predictor(*pair, row_count) for pair in zip(formula.predictors, design.predictors)],
        "codings": [
            {
                "level_count": coding.level_count,
                "rows": coding.levels,
                "columns": coding.columns,
                "values": coding.values.astype(float),
            }
            for coding in codings.values()
        ],
        "mean": encode_part("mean", formula),
        "parts": [
            {"option": part.option, "formula": part.text} | encode_part(name, part)
            for name, part in formula.parts.items()
        ],
        "group_variables": [encode_expression(expression, row_count) for expression in formula.group_expressions],
        "groupings": list(map(_encode_grouping, design.groupings)),
        "random_terms": [
            {
                "name": term.name,
                "text": term.text,
                "terms": term.terms,
                "group_name": term.group_name,
                "group_variables": term.group,
                "grouping": random.group_index,
                "blocks": encode_blocks(random.subterms),
            }
            for term, random in zip(formula.random_terms, design.random_designs)
        ],
        "options": {
            "weights": specification.weights,
            "freq": specification.freq,
            "case_weights": specification.case_weights,
            "offset": specification.offset_argument is not None,
            "subset": specification.subset and describe_condition(specification.subset),
            "clusters": [
                {"column": name, "count": len(levels)}
                for name, levels in zip(specification.clusters, design.cluster_levels)
            ],
        },
    }


def _encode_predictor(expression: Expression, predictor: PredictorInfo, row_count: int) -> Record:
    record = encode_expression(expression, row_count)
    if predictor.levels is not None:
        return record | {"levels": encode_values(predictor.levels)}
    if expression.smooth is not None and predictor.smooth is not None:
        record["smooth"] = encode_smooth(expression.smooth, predictor.smooth, predictor.omits_reference_level)
    return record | {"width": predictor.column_count}


def _encode_subterm(subterm: Subterm, coding_indices: dict[int, int]) -> Record:
    return {
        "term": subterm.term,
        "factors": [
            {"predictor": index, "width": count, "coding": coding_indices.get(id(coding))}
            for index, count, coding in zip(subterm.predictors, subterm.column_counts, subterm.codings)
        ],
        "names": subterm.column_names,
        "smooth": subterm.smooth_name,
    }


def _encode_grouping(grouping: Grouping) -> Record:
    return {
        "name": grouping.name,
        "group_variables": grouping.components,
        "levels": list(map(encode_index, grouping.component_levels)),
        "combinations": grouping.level_codes or None,
    }


def decode_design(field: Field, response_kind: ResponseKind, functions: UserFunctions) -> Design:
    pairs = [_decode_predictor(predictor, functions) for predictor in field["predictors"].read_list()]
    expressions, predictors = tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
    reader = _TermReader(predictors, list(map(_decode_coding, field["codings"].read_list())), functions)
    groups = tuple(decode_expression(group, functions) for group in field["group_variables"].read_list())
    groupings = tuple(_decode_grouping(grouping, groups) for grouping in field["groupings"].read_list())
    mean, subterms, parts = reader.read_part(field["mean"], "", ""), reader.read_subterms(field["mean"], "mean"), {}
    for part in field["parts"].read_list():
        option = part["option"].read_choice(PART_BY_OPTION)
        parts[PART_BY_OPTION[option]] = reader.read_part(part, option, part["formula"].read_string())
        subterms += reader.read_subterms(part, PART_BY_OPTION[option])
    if (column_count := sum(len(subterm.column_names) for subterm in subterms)) > MAX_COEFFICIENT_COUNT:
        raise field["mean"].build_error(f"a model of at most {MAX_COEFFICIENT_COUNT:,} columns, not {column_count:,}")
    random_fields = field["random_terms"].read_list()
    formula = Formula(
        field["formula"].read_string(),
        decode_expression(field["response"], functions),
        expressions,
        (
            *mean.terms,
            *map(OffsetTerm, mean.offsets),
            *(reader.read_random_term(term, len(groups)) for term in random_fields),
        ),
        mean.intercept,
        group_expressions=groups,
        parts=parts,
    )
    clusters = field["options"]["clusters"].read_list()
    return Design(
        specification=_decode_specification(field["options"], formula, response_kind),
        predictors=predictors,
        terms=((), *mean.terms) if mean.intercept or response_kind == "ordinal" else mean.terms,
        subterms=subterms,
        outcomes=field["outcomes"].read_optional(decode_levels),
        dtypes={
            name: decode_dtype(field["dtypes"][name]) for name in (*field["dtypes"].read_mapping(), *formula.variables)
        },
        cluster_levels=tuple(pd.RangeIndex(cluster["count"].read_integer()) for cluster in clusters),
        part_terms={name: ((), *part.terms) if part.intercept else part.terms for name, part in parts.items()},
        random_designs=tuple(reader.read_random_design(term, len(groupings)) for term in random_fields),
        groupings=groupings,
    )


def _decode_specification(field: Field, formula: Formula, response_kind: ResponseKind) -> ModelSpecification:
    weights, freq, case_weights = (
        field[name].read_optional(Field.read_string) for name in ("weights", "freq", "case_weights")
    )
    clusters = tuple(cluster["column"].read_string() for cluster in field["clusters"].read_list())
    subset = None
    if not field["subset"].is_null:  # only its description is kept, for the summary
        subset = Predicate(Expression(field["subset"].read_string(), "True", ()), is_membership=False)
    offset = formula.offsets[-1] if field["offset"].read_boolean() else None
    return ModelSpecification(formula, response_kind, weights, freq, clusters, case_weights, subset, offset)


def _decode_predictor(field: Field, functions: UserFunctions) -> tuple[Expression, PredictorInfo]:
    expression = decode_expression(field, functions)
    if not field["levels"].is_null:
        return expression, PredictorInfo(expression.name, decode_levels(field["levels"]))
    predictor = PredictorInfo(expression.name, column_count=field["width"].read_integer(0, MAX_COEFFICIENT_COUNT + 1))
    if (smooth := field["smooth"]).is_null:
        return expression, predictor
    return replace(expression, smooth=decode_smooth_call(smooth)), replace(
        predictor,
        smooth=decode_smooth(smooth, predictor.column_count),
        omits_reference_level=smooth["omits_reference_level"].read_boolean(),
    )


def _decode_coding(field: Field) -> ContrastCoding:
    level_count, values = field["level_count"].read_integer(), field["values"].read_array(None)
    columns = field["columns"].read_indices(MAX_COEFFICIENT_COUNT, len(values))
    return ContrastCoding(field["rows"].read_indices(level_count, len(values)), columns, values, level_count)


def _decode_grouping(field: Field, groups: tuple[Expression, ...]) -> Grouping:
    components = field["group_variables"].read_index_tuple(len(groups))
    levels = tuple(map(decode_index, field["levels"].read_list(len(components))))
    if not levels or not all(own.is_unique for own in levels):
        raise field["levels"].build_error("distinct levels for each of one or more variables")
    level_codes = []
    if len(components) > 1:
        combinations = field["combinations"].read_list(len(components))
        count = len(combinations[0].read_indices(len(levels[0])))
        level_codes = [
            codes.read_indices(len(own), count).astype(get_code_dtype(len(own)))
            for codes, own in zip(combinations, levels)
        ]
    columns = tuple(dict.fromkeys(name for index in components for name in groups[index].columns))
    return Grouping(field["name"].read_string(), columns, components, levels, tuple(level_codes))


@dataclass(frozen=True)
class _TermReader:
    predictors: tuple[PredictorInfo, ...]
    codings: list[ContrastCoding]
    functions: UserFunctions

    def read_part(self, field: Field, option: str, text: str) -> PartFormula:
        terms = tuple(
            SmoothTerm(term) if term and self.predictors[term[0]].smooth else FixedTerm(term)
            for term in self._read_terms(field)
        )
        offsets = tuple(decode_expression(offset, self.functions) for offset in field["offsets"].read_list())
        return PartFormula(option, text, terms, offsets, field["intercept"].read_boolean())

    def read_random_term(self, field: Field, group_count: int) -> RandomTerm:
        return RandomTerm(
            field["name"].read_string(),
            field["text"].read_string(),
            self._read_terms(field),
            field["group_name"].read_string(),
            field["group_variables"].read_index_tuple(group_count),
        )

    def read_random_design(self, field: Field, grouping_count: int) -> RandomDesign:
        subterms = self.read_subterms(field, "mean")
        names = tuple(name for subterm in subterms for name in subterm.column_names)
        return RandomDesign(
            field["name"].read_string(), field["grouping"].read_integer(0, grouping_count), subterms, names
        )

    def read_subterms(self, field: Field, part: str) -> tuple[Subterm, ...]:
        return tuple(self._read_subterm(block, part) for block in field["blocks"].read_list())

    def _read_terms(self, field: Field) -> tuple[tuple[int, ...], ...]:
        return tuple(term.read_index_tuple(len(self.predictors)) for term in field["terms"].read_list())

    def _read_subterm(self, field: Field, part: str) -> Subterm:
        factors = list(map(self._read_factor, field["factors"].read_list()))
        indices = tuple(index for index, _, _ in factors)
        widths = tuple(width for _, width, _ in factors)
        codings = tuple(coding for _, _, coding in factors)
        if prod(coding.level_count for coding in codings if coding is not None) > _MAX_CELL_COUNT:
            raise field["factors"].build_error(f"factors with at most {_MAX_CELL_COUNT:,} combinations of levels")
        term, names = field["term"].read_index_tuple(len(self.predictors)), field["names"].read_strings(prod(widths))
        smooth = self.predictors[term[0]].smooth if term else None
        if smooth is None:
            return Subterm(term, indices, widths, codings, names, part)
        return Subterm(term, indices, widths, codings, names, part, field["smooth"].read_string(), smooth.penalties)

    def _read_factor(self, field: Field) -> tuple[int, int, ContrastCoding | None]:
        index = field["predictor"].read_integer(0, len(self.predictors))
        predictor = self.predictors[index]
        if predictor.levels is None:
            return index, field["width"].read_integer(predictor.column_count, predictor.column_count + 1), None
        width, coding = field["width"].read_integer(1), self.codings[field["coding"].read_integer(0, len(self.codings))]
        if coding.level_count != len(predictor.levels) or coding.columns.max(initial=0) >= width:
            raise field["coding"].build_error(f"a coding of {len(predictor.levels)} levels in {width} columns")
        return index, width, coding
