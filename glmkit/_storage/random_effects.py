"""Encodes the covariance of the random effects, their conditional modes, and the information in those."""

from itertools import combinations

import numpy as np

from glmkit._formula.design import Design
from glmkit._linalg.block_matrix import BlockMatrix, BlockPattern, LevelPairs
from glmkit._optimize.mixed.random_columns import RandomColumns, RandomTerm
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit._storage.fields import Field, Record
from glmkit._storage.solution import restore_matrix_layout


def encode_random_effects(effects: RandomEffects) -> Record:
    pattern, terms = effects.pattern, zip(effects.columns.terms, effects.term_roots, effects.covariance_derivatives)
    return {
        "reml": effects.uses_reml,
        "quadrature_points": effects.quadrature_points,
        "dispersion": effects.dispersion,
        "effect_scale": effects.columns.effect_scale,
        "terms": [
            {"basis": term.whitening, "covariance_root": root, "covariance_derivatives": derivatives}
            for term, root, derivatives in terms
        ],
        "modes": effects.modes,
        "mode_derivatives": effects.mode_derivatives,
        "information": [effects.gram.stacks[factor, factor] for factor in pattern.factors],
        "cross_information": [
            {
                "first_levels": pattern.pairs[pair].first,
                "second_levels": pattern.pairs[pair].second,
                "blocks": effects.gram.stacks[pair],
            }
            for pair in combinations(pattern.factors, 2)
        ],
    }


def decode_random_effects(field: Field, design: Design, parameter_count: int) -> RandomEffects:
    level_counts = tuple(grouping.level_count for grouping in design.groupings)
    sizes = [0] * len(level_counts)
    for random in design.random_designs:
        sizes[random.group_index] += len(random.column_names)
    gram = _decode_information(field, level_counts, sizes)
    mode_derivatives = field["mode_derivatives"].read_array(gram.pattern.dimension, None, finite=False)
    source_count = mode_derivatives.shape[1]
    if source_count < parameter_count:
        raise field["mode_derivatives"].build_error(f"a matrix of {parameter_count} or more columns")
    terms, roots, derivatives = [], [], []
    for random, term in zip(design.random_designs, field["terms"].read_list(len(design.random_designs))):
        size = len(random.column_names)
        layout = restore_matrix_layout(random.subterms, 1, np.zeros(size), np.ones(size), centred=False)
        terms.append(RandomTerm(random, layout, term["basis"].read_array(size, size)))
        roots.append(term["covariance_root"].read_array(size, size))
        derivatives.append(term["covariance_derivatives"].read_array(source_count, size, size, finite=False))
    return RandomEffects(
        columns=RandomColumns(tuple(terms), level_counts, field["effect_scale"].read_number()),
        term_roots=tuple(roots),
        modes=field["modes"].read_array(gram.pattern.dimension),
        gram=gram,
        parameter_count=parameter_count,
        mode_derivatives=mode_derivatives,
        covariance_derivatives=tuple(derivatives),
        dispersion=field["dispersion"].read_number(),
        uses_reml=field["reml"].read_boolean(),
        quadrature_points=field["quadrature_points"].read_integer(1),
    )


def _decode_information(field: Field, level_counts: tuple[int, ...], sizes: list[int]) -> BlockMatrix:
    stacks = {
        (factor, factor): blocks.read_array(sizes[factor], sizes[factor], level_counts[factor])
        for factor, blocks in enumerate(field["information"].read_list(len(sizes)))
    }
    factor_pairs, level_pairs = list(combinations(range(len(sizes)), 2)), {}
    for (first, second), cross in zip(factor_pairs, field["cross_information"].read_list(len(factor_pairs))):
        stack = stacks[first, second] = cross["blocks"].read_array(sizes[first], sizes[second], None)
        level_pairs[first, second] = LevelPairs(
            cross["first_levels"].read_indices(level_counts[first], stack.shape[2]),
            cross["second_levels"].read_indices(level_counts[second], stack.shape[2]),
        )
    return BlockMatrix(BlockPattern(level_counts, sizes, level_pairs), stacks)
