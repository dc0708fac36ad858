"""Compile the Python source of one expression to code that computes what R would."""

import ast
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

import numpy as np

from glmkit._data.text_normalization import normalize_string
from glmkit._formula.binning import BIN_NUMBERS
from glmkit._formula.encoders import EncodingFunction
from glmkit._formula.functions import CORE_FUNCTIONS, FACTOR_FUNCTIONS, MISSING_CONSTANTS, VECTOR_FUNCTIONS
from glmkit._formula.syntax import ALL_ROWS, find_column_indices, get_column_index, get_function_name, parse_source
from glmkit._formula.transforms import STATEFUL_TRANSFORMS
from glmkit.exceptions import FormulaError

_MISSING_AWARE_NAMES = frozenset(
    {"is_na", "isna", "isnull", "notna", "notnull", "isnan", "is_finite"}
    | {"fillna", "nan_to_num", "combine_first", "ffill", "bfill"}
)
_BOUNDED_OPERATORS = {ast.Pow: "pow", ast.Mult: "mul", ast.Mod: "mod"}
_LOGARITHMS = ("log", "log2", "log10")
_FACTOR_CONVERSIONS = ("as_ordered", "as_character")


@dataclass(frozen=True)
class CompiledExpression:
    code: CodeType
    function_names: frozenset[str]  # the bare names that are called
    variable_names: frozenset[str]  # the other bare names that are not columns
    attribute_names: frozenset[str]
    factor_indices: frozenset[int]  # of the columns that are direct arguments of C() or a similar function
    value_indices: frozenset[int]  # of the columns that are used in any other way
    compared_indices: frozenset[int]  # of the columns that are operands of a comparison
    logged_indices: frozenset[int]  # of the columns inside a logarithm
    is_elementwise: bool  # whether each row's value is known to depend on that row alone
    has_division: bool

    @property
    def handles_missing(self) -> bool:
        """Whether it can compute a value from a missing one, as `is.na(x)` does."""
        return not _MISSING_AWARE_NAMES.isdisjoint(self.function_names | self.attribute_names)

    @property
    def produces_missing(self) -> bool:
        """Whether it uses `NA`, so that a NaN in its result is a missing value and no error."""
        return not self.variable_names.isdisjoint(MISSING_CONSTANTS)


@lru_cache(maxsize=1024)
def compile_expression(source: str, overridden_names: frozenset[str] = frozenset()) -> CompiledExpression:
    """`overridden_names` are the functions of the formula language that the caller's own replace."""
    tree = parse_source(source)
    if isinstance(tree, ast.Tuple):
        raise SyntaxError("a comma is outside any call")
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name) and get_column_index(node) is None]
    local_names = {ALL_ROWS, *_find_local_names(tree)}
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    if any(isinstance(callee, ast.Constant) for callee in callees):
        raise SyntaxError("a constant is called. For a product, write * before the parenthesis")
    function_names = frozenset(node.id for node in names if node in callees) - local_names
    logarithms = [node for node in nodes if get_function_name(node) in _LOGARITHMS]
    logged_indices = frozenset(index for node in logarithms for index in find_column_indices(node))
    rewriter = _Rewriter(overridden_names)
    rewritten = ast.fix_missing_locations(ast.Expression(rewriter.visit(tree)))
    return CompiledExpression(
        code=compile(rewritten, "<formula>", "eval"),
        function_names=function_names,
        variable_names=frozenset(node.id for node in names if node not in callees) - local_names,
        attribute_names=frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute)),
        factor_indices=frozenset(rewriter.factor_indices),
        value_indices=frozenset(find_column_indices(rewritten)),
        compared_indices=frozenset(rewriter.compared_indices),
        logged_indices=logged_indices,
        # A sequence can have one value for each row. c() nearly always lists levels or knots.
        is_elementwise=rewriter.is_elementwise and function_names.isdisjoint(VECTOR_FUNCTIONS - {"c"}),
        has_division=any(isinstance(node, ast.Div) for node in nodes),
    )


def _build_call(name: str, *arguments: ast.expr | int | str) -> ast.Call:
    nodes = [argument if isinstance(argument, ast.expr) else ast.Constant(argument) for argument in arguments]
    return ast.Call(ast.Name(name, ast.Load()), nodes, [])


def _is_string(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


class _Rewriter(ast.NodeTransformer):
    """Converts operands to floating point, and numbers the call sites that can store state from the training data.

    The helpers that it calls, such as `_to_operand`, are supplied by `Expression.evaluate`.
    """

    def __init__(self, overridden_names: frozenset[str]) -> None:
        self.overridden_names = overridden_names
        self.site_count = 0
        self.factor_indices: set[int] = set()
        self.compared_indices: set[int] = set()
        self.is_elementwise = True

    def _skip_nested_scope(self, node: ast.AST) -> ast.AST:
        self.is_elementwise = False
        local_names = _find_local_names(node)
        for child in ast.walk(node):  # the namespace has functions only under their prefixed names
            if isinstance(child, ast.Call) and isinstance(child.func, ast.Name) and child.func.id not in local_names:
                child.func = ast.Name(f"_function_{child.func.id}", ast.Load())
        return node

    visit_Lambda = visit_ListComp = visit_GeneratorExp = visit_DictComp = visit_SetComp = _skip_nested_scope

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant(normalize_string(node.value))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match node.slice:
            case ast.Tuple(elts=[ast.Name(id=row_index), numbers]) if row_index == ALL_ROWS:
                return _build_call("_select_columns", self.visit(node.value), self.visit(numbers))
        function = self._get_language_function(node.value)
        is_default_quantile = function == "quantile" and len(getattr(node.value, "args", ())) == 1
        if function in ("seq", "_colon") or is_default_quantile:
            raise FormulaError(
                "a subscript counts from 0 in Python and from 1 in R, so this one is ambiguous. "
                "Ask for the values directly, as in quantile(x, c(0.25, 0.5)) or c(2, 3)"
            )
        self.is_elementwise = False
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.is_elementwise &= isinstance(node.value, ast.Name) and node.value.id == "np"
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        operands = (node.left, node.right, getattr(node.left, "right", None))
        is_concatenation = isinstance(node.op, ast.Add) and any(map(_is_string, operands))
        self.generic_visit(node)
        if not is_concatenation:
            node.left, node.right = _build_call("_to_operand", node.left), _build_call("_to_operand", node.right)
        if name := _BOUNDED_OPERATORS.get(type(node.op)):
            return _build_call("_apply_bounded_operator", name, node.left, node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        operand = _build_call("_to_operand", self.visit(node.operand))
        if isinstance(node.op, ast.Not | ast.Invert):
            return ast.Compare(operand, [ast.Eq()], [ast.Constant(0)])
        return ast.UnaryOp(node.op, operand)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        operator = "and_" if isinstance(node.op, ast.And) else "or_"
        return _build_call("_apply_logical_operator", operator, *map(self.visit, node.values))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        operands = [node.left, *node.comparators]
        self.compared_indices |= {index for operand in operands if (index := get_column_index(operand)) is not None}
        operands = [_build_call("_get_values", self.visit(operand)) for operand in operands]
        comparisons: list[ast.expr] = []
        for left, operator, right in zip(operands, node.ops, operands[1:]):
            if isinstance(operator, ast.In | ast.NotIn):
                self.is_elementwise &= not _uses_columns(right)
                expected = ast.Constant(isinstance(operator, ast.In))
                comparisons.append(ast.Compare(_build_call("_is_member", left, right), [ast.Eq()], [expected]))
            else:
                comparisons.append(ast.Compare(left, [operator], [right]))
        return comparisons[0] if len(comparisons) == 1 else _build_call("_apply_logical_operator", "and_", *comparisons)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, uses_columns = self._get_language_function(node), _uses_columns(node)
        if name == "cut":
            _translate_cut_arguments(node)
        self.generic_visit(node)
        self._read_factor_arguments(name, node)
        if _is_numpy_ufunc(node.func):
            node.args = [_build_call("_to_operand", argument) for argument in node.args]
            return node
        if isinstance(node.func, ast.Name):  # prefixed, so that `scale` can be a function and a variable at once
            node.func = ast.Name(f"_function_{node.func.id}", ast.Load())
        is_stateless = name in CORE_FUNCTIONS and not isinstance(CORE_FUNCTIONS[name], EncodingFunction)
        if not uses_columns or is_stateless or name == "s":  # the Design holds the state of a smooth
            return node
        self.is_elementwise &= name in STATEFUL_TRANSFORMS or name in CORE_FUNCTIONS
        return self._build_call_site(node, name in STATEFUL_TRANSFORMS)

    def _get_language_function(self, node: ast.AST) -> str:
        """The name that `node` calls, or an empty string if that is a method or the caller's override."""
        is_bare_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        name = get_function_name(node) if is_bare_call else None
        return "" if name is None or name in self.overridden_names else name

    def _read_factor_arguments(self, name: str, node: ast.Call) -> None:
        """Pass the columns that the call declares to be factors with their own dtype."""
        if name not in (*FACTOR_FUNCTIONS, *_FACTOR_CONVERSIONS, "interaction"):
            return
        for position, argument in enumerate(node.args if name == "interaction" else node.args[:1]):
            if (index := get_column_index(argument)) is not None:
                self.factor_indices.add(index)
                node.args[position] = _build_call("_get_factor_column", index)

    def _build_call_site(self, node: ast.Call, is_transform: bool) -> ast.expr:
        self.site_count += 1
        call = _build_call(
            "_apply_transform" if is_transform else "_call_function", self.site_count, node.func, *node.args
        )
        call.keywords = node.keywords
        if is_transform:
            return call
        # A stored constant replaces the call, which might fail on a few new rows.
        site, constants = ast.Constant(self.site_count), ast.Name("_constants", ast.Load())
        return ast.IfExp(ast.Compare(site, [ast.In()], [constants]), ast.Subscript(constants, site, ast.Load()), call)


def _find_local_names(node: ast.AST) -> set[str]:
    """The parameters of lambdas, and the targets of comprehensions."""
    nodes = list(ast.walk(node))
    targets = {child.id for child in nodes if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store)}
    return targets | {child.arg for child in nodes if isinstance(child, ast.arg)}


def _uses_columns(node: ast.AST) -> bool:
    """Whether it has a column, before or after rewriting."""
    is_factor_column = (get_function_name(child) == "_get_factor_column" for child in ast.walk(node))
    return bool(find_column_indices(node)) or any(is_factor_column)


def _is_numpy_ufunc(callee: ast.expr) -> bool:
    match callee:
        case ast.Attribute(value=ast.Name(id="np"), attr=name):
            return isinstance(vars(np).get(name), np.ufunc)
    return False


def _translate_cut_arguments(call: ast.Call) -> None:
    """Translate the arguments of `cut` whose spelling shows whether they are R's or pandas'."""
    match call.args:
        case [x, bins, ast.Constant(value=bool()) as right, *others]:  # pandas' order of positional arguments
            call.args = [x, bins]
            call.keywords += [ast.keyword(name, value) for name, value in zip(("right", "labels"), (right, *others))]
        case [_, _, ast.Name(id="FALSE" | "F"), *_]:
            call.args[2] = ast.Constant(BIN_NUMBERS)
    for keyword in call.keywords:
        if keyword.arg == "labels" and isinstance(keyword.value, ast.Name) and keyword.value.id in ("FALSE", "F"):
            keyword.value = ast.Constant(BIN_NUMBERS)
