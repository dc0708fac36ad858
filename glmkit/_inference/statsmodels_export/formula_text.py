"""The formula and the data of an exported model, in the forms that marginaleffects accepts."""

import re
from typing import Self

import pandas as pd
from formulaic import Formula as FormulaicFormula
from formulaic.errors import FormulaicError

from glmkit._arrays import Array
from glmkit._data.tables import Table
from glmkit._formula.design import Design
from glmkit._inference.statsmodels_export.encoder import FormulaEncoder


class CallableFormula(str):
    """A formula's text that is also a function of the data. marginaleffects parses only a formula that is not."""

    encoder: FormulaEncoder

    @classmethod
    def from_encoder(cls, text: str, encoder: FormulaEncoder) -> Self:
        formula = cls(text)
        formula.encoder = encoder
        return formula

    def __call__(self, data: object) -> tuple[None, Array]:
        return self.encoder(data)


def build_model_data(design: Design, table: Table, index: Array) -> pd.DataFrame:
    """The rows in `index`, with text predictors as categoricals whose first level is the baseline."""
    frame = table.to_frame().iloc[index].rename(columns=str)
    levels = {
        expression.columns[0]: predictor.levels
        for expression, predictor in zip(design.formula.predictors, design.predictors)
        if len(expression.columns) == 1 and predictor.levels is not None
    }
    for name in design.formula.variables:
        column = table.get_column(name).iloc[index]
        if column.dtype.kind == "O" and pd.api.types.infer_dtype(column.to_numpy()) == "string":
            column = column.astype("category").cat.remove_unused_categories()
            if set(levels.get(name, ())) == set(column.cat.categories):
                column = column.cat.reorder_categories(list(levels[name]))
        frame[name] = column.array
    return frame


def describe_formula(encoder: FormulaEncoder, frame: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """The model's `formula` and `data.frame`. The formula is plain text if marginaleffects can parse it."""
    formula = encoder.design.formula
    texts = [formula.text, f"{formula.left} ~ {formula.right}"]
    for text in texts:
        if _is_parseable(text, formula.variables, frame):
            return text, frame
    # marginaleffects finds the predictors by name in the text.
    text = next((text for text in texts if all(name in text for name in formula.variables)), texts[0])
    # It takes every column for a variable of a callable formula, and drops the rows in which any is missing.
    used = {*encoder.design.specification.response.columns, *formula.variables}
    is_label = [column.dtype.kind != "f" and not column.hasnans for _, column in frame.items()]
    return CallableFormula.from_encoder(text, encoder), frame.loc[:, frame.columns.isin(used) | is_label]


def _is_parseable(text: str, variables: tuple[str, ...], frame: pd.DataFrame) -> bool:
    """marginaleffects refuses scale(), center(), C() of anything but a categorical column, and R's syntax."""
    if "scale(" in text or "center(" in text:
        return False
    if not set(re.findall(r"C\(\s*([^,)\s]+)", text)) <= set(frame.select_dtypes("category").columns):
        return False
    try:
        return set(variables) <= FormulaicFormula(text).required_variables
    except FormulaicError, SyntaxError, ValueError, TypeError:
        return False
