"""Learns the model matrix of a one-sided formula, and builds it for any rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.tables import Table
from glmkit._estimators.inputs import attach_response
from glmkit._formula.design import Design
from glmkit._formula.design_builder import build_design
from glmkit._formula.model_frame import ModelSpecification
from glmkit._formula.parser import parse_formula
from glmkit._formula.scope import Scope
from glmkit._inference.design_matrix import build_dense_matrix
from glmkit._linalg.matrix_layout import MatrixLayout, build_matrix_layout
from glmkit._model.row_options import attach_column
from glmkit.exceptions import FormulaError


@dataclass(frozen=True)
class FeatureEncoder:
    """It holds no rows of data."""

    design: Design
    layout: MatrixLayout  # without the intercept

    def build_frame(self, table: Table) -> pd.DataFrame:
        """A missing value gives NaN only in the columns that depend on it, so that a later step can impute them."""
        rows = self.design.encode_new_rows(table)
        masks = {} if rows.index is None else self.design.find_missing_predictors(table)
        values = list(rows.predictor_values)
        for index, mask in masks.items():
            values[index] = tuple(np.where(mask, 0, column) for column in values[index])
        matrix = build_dense_matrix(self.layout, replace(rows, predictor_values=tuple(values), index=None))
        for term in self.design.terms:
            for index in masks.keys() & term:
                matrix[np.ix_(masks[index], self.layout.get_term_columns(term))] = np.nan
        return pd.DataFrame(matrix, table.index, self.layout.column_names, copy=False)


def fit_feature_encoder(text: str, table: Table, weights: Array | None, scope: Scope) -> FeatureEncoder:
    # A Design needs a response, on which its columns do not depend.
    table, complete_text = attach_response(table, text, np.zeros(len(table)), "(response)")
    formula, source = parse_formula(complete_text, table, scope)
    for expression in (*formula.offsets, *formula.predictors):
        if expression.function_name in ("offset", "s"):
            raise FormulaError(
                f"{expression.name} needs a model, and a transformer gives only columns. Use FormulaRegressor or "
                "FormulaClassifier, or write a plain term such as log(n) or ns(x, df=4)."
            )
    source, weight_name = attach_column(source, "weights", weights)
    training = build_design(ModelSpecification(formula, "number", weight_name), source, allow_missing=True)
    subterms = tuple(subterm for subterm in training.design.subterms if subterm.term)
    if not subterms:
        raise FormulaError(f'{text!r} gives no column other than the intercept. Add a term, as in "~ x".')
    return FeatureEncoder(
        training.design, build_matrix_layout(subterms, training.rows.sample_rows(1), 1, centred=False)
    )
