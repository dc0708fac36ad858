"""One expression of a formula, such as `log(x)`, with the state that it fits to the training data."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import cloudpickle
import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import build_series_like, get_column_kind, to_float_array
from glmkit._data.tables import Table
from glmkit._data.text_normalization import normalize_text
from glmkit._formula import operands
from glmkit._formula.call_sites import CallEvaluator, FittedCalls, Site, TransformNotFitted, TransformState
from glmkit._formula.compiler import CompiledExpression, compile_expression
from glmkit._formula.encoders import Encoder
from glmkit._formula.functions import find_overridden_names
from glmkit._formula.operands import Value
from glmkit._formula.smooths.call import SmoothCall
from glmkit._formula.syntax import COLUMN_PREFIX, find_column_indices, get_function_name, parse_source, strip_identity
from glmkit._formula.transforms import StatefulTransform
from glmkit.exceptions import DataError, FormulaError, GlmkitError

_POLYNOMIAL_TRANSFORMS = ("poly", "center", "scale", "standardize")
_SIGNATURE_ERROR = re.compile(r"^(?P<function>[\w.<>]+\(\) )(?=.*argument)")
_OPERATOR_HELPERS = {
    "_to_operand": operands.to_operand,
    "_get_values": operands.get_values,
    "_apply_logical_operator": operands.apply_logical_operator,
    "_apply_bounded_operator": operands.apply_bounded_operator,
    "_is_member": operands.is_member,
    "_select_columns": operands.select_columns,
}


@dataclass(eq=False)
class Expression:
    name: str  # as coefficients and messages show it
    source: str  # Python, in which `_column0` is `columns[0]`
    columns: tuple[str, ...]
    namespace: dict[str, object] = field(default_factory=dict)  # the functions and constants of the compiled code
    text: str = ""  # the spelling that parses to this expression
    variables: dict[str, object] = field(default_factory=dict)  # copies of the caller's variables, by name
    fitted: FittedCalls = field(default_factory=FittedCalls)
    is_row_independent: bool = True  # false if a row's value depends on other rows in a way that `fitted` lacks
    smooth: SmoothCall | None = None  # the keyword arguments of s(), whose `source` has only the variables

    def __getstate__(self) -> bytes:
        # Plain pickle cannot transfer a notebook's functions, or modules, to another process.
        return cloudpickle.dumps({name: value for name, value in vars(self).items() if name != "compiled"})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    @cached_property
    def compiled(self) -> CompiledExpression:
        return compile_expression(self.source, find_overridden_names(self.variables))

    @property
    def is_column(self) -> bool:
        return self.source == f"{COLUMN_PREFIX}0"

    @property
    def factor_columns(self) -> set[str]:
        """The columns that the expression declares to be factors."""
        return set() if self.is_column else {self.columns[index] for index in self.compiled.factor_indices}

    @property
    def logged_columns(self) -> set[str]:
        """The columns that are inside a logarithm."""
        return {self.columns[index] for index in self.compiled.logged_indices}

    @cached_property
    def function_name(self) -> str | None:
        """The function of the outermost call, ignoring `I()` and `np.`. None if it is no call, or the caller's."""
        if self.is_column:
            return None
        name = get_function_name(strip_identity(parse_source(self.source)))
        return None if callable(self.variables.get(name or "")) else name

    @property
    def argument(self) -> Expression | None:
        """The first argument of the outermost call. It shares the fitted state of this expression."""
        call = strip_identity(parse_source(self.source))
        if not isinstance(call, ast.Call) or not call.args:
            return None
        source = ast.unparse(call.args[0])
        # Columns and call sites are numbered from the left, so those of the first argument keep their numbers.
        columns = self.columns[: max(find_column_indices(call.args[0]), default=-1) + 1]
        name = re.sub(rf"\b{COLUMN_PREFIX}(\d+)\b", lambda match: columns[int(match[1])], source)
        return replace(self, name=name, source=source, columns=columns, text=name)

    @property
    def transforms(self) -> Mapping[Site, object]:
        """The fitted transforms, by call site."""
        return self.fitted.transforms

    @property
    def constants(self) -> Mapping[Site, Value]:
        """The stored summaries of the training data, such as `mean(x)`, by call site."""
        return self.fitted.constants

    @property
    def is_span_invariant(self) -> bool:
        """Whether its columns and a constant span the same space, whichever rows fit its state."""
        return self.function_name in _POLYNOMIAL_TRANSFORMS and len(self.transforms) == 1 and not self.constants

    def copy_unfitted(self) -> Expression:
        """A copy that fits its transforms again. It keeps its levels and bins, so that any row can be encoded."""
        return replace(self, fitted=FittedCalls(encoders=dict(self.fitted.encoders)), is_row_independent=True)

    def fit_transform_state(self, site: Site, transform: StatefulTransform | Encoder, x: Array, weights: Array) -> None:
        """Fit a transform to the concatenated points of all partitions."""
        self.fitted.fit_site(site, transform, x, weights)

    def evaluate_constant(self, node: ast.expr) -> Value:
        """The value of a part of the syntax tree, or None if that part uses a column."""
        if find_column_indices(node):
            return None
        return replace(self, source=ast.unparse(node), columns=()).evaluate(Table({}))

    def evaluate(self, table: Table, training: TransformState | None = None) -> Value:
        if self.is_column:
            return table.get_column(self.columns[0])
        calls = CallEvaluator(self.name, self.fitted, table, training)
        namespace = {
            **self.namespace,
            **_OPERATOR_HELPERS,
            **{f"{COLUMN_PREFIX}{i}": _get_value_column(table, self.columns[i]) for i in self.compiled.value_indices},
            "_get_factor_column": lambda index: _get_factor_column(table, self.columns[index]),
            "_constants": self.fitted.constants,
            "_apply_transform": calls.apply_transform,
            "_call_function": calls.call_function,
        }
        try:
            with np.errstate(all="ignore"):
                return eval(self.compiled.code, namespace)
        except TransformNotFitted, MemoryError:
            raise
        except GlmkitError as error:
            raise type(error)(f"In {self.name}: {str(error).rstrip('.')}.") from None
        except Exception as error:
            failure = self._build_evaluation_error(error, table)
        raise failure  # outside the handler, so that the traceback omits the generated code

    def _build_evaluation_error(self, error: Exception, table: Table) -> GlmkitError:
        message = str(error).replace("_function_", "")
        is_signature_error = isinstance(error, TypeError) and _SIGNATURE_ERROR.search(message)
        if is_signature_error and not any(map(callable, self.variables.values())):
            message = _SIGNATURE_ERROR.sub("a function ", message)  # the implementation has another name
        summary = f"{self.name} cannot be computed ({type(error).__name__}: {message})."
        text_columns = [name for name in self.columns if get_column_kind(table.get_column(name)) == "label"]
        if is_signature_error or not text_columns:
            return FormulaError(f"{summary} Check its names and arguments.")
        examples = table.get_column(text_columns[0]).dropna().head(3).tolist()
        return DataError(
            f"{summary} {text_columns[0]!r} holds text or labels, such as {examples}. "
            "If it should hold numbers, convert it with pd.to_numeric."
        )


def _get_value_column(table: Table, name: str) -> pd.Series:
    column = table.get_column(name)
    return operands.to_operand(column) if get_column_kind(column) == "number" else normalize_text(column)


def _get_factor_column(table: Table, name: str) -> pd.Series:
    """A column whose integers keep their dtype, so that the level 4 is not named 4.0."""
    raw_column, column = table.get_raw_column(name), table.get_column(name)
    if get_column_kind(column) != "number":
        return column
    if pd.api.types.infer_dtype(raw_column, skipna=True) == "integer":
        return raw_column
    return build_series_like(column, to_float_array(column))
