"""Copy the caller's variables, so that later assignments change no prediction."""

import dis
import io
import pickle
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, LazyImportType, ModuleType

import cloudpickle
import numpy as np
import pandas as pd

_LIBRARY_PREFIXES = (sysconfig.get_path("stdlib"), "<frozen ")
_MODULE_ATTRIBUTES = ("__builtins__", "__name__", "__package__")


def copy_variable(value: object) -> object:
    """A deep copy. A function is copied with the globals that it reads, and so are the functions that it calls."""
    return _VariableCopier().copy_value(value)


def is_same_value(copied: object, current: object) -> bool:
    """Whether `current` still equals a result of `copy_variable`."""
    return _compare_values(copied, copy_variable(current), set())


def _compare_values(first: object, second: object, visited: set[int]) -> bool:
    if first is second or id(first) in visited:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, pd.Series | pd.DataFrame | pd.Index | pd.Categorical):
        return bool(first.equals(second))
    if isinstance(first, FunctionType) and isinstance(second, FunctionType):
        visited.add(id(first))
        return first.__code__ == second.__code__ and all(
            _compare_values(*pair, visited) for pair in zip(_list_references(first), _list_references(second))
        )
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.shape == second.shape and pd.Series(first.ravel()).equals(pd.Series(second.ravel()))
    with suppress(Exception):  # == can raise, or return an array
        if first == second:
            return True
    with suppress(Exception):
        return cloudpickle.dumps(first) == cloudpickle.dumps(second)
    return False


def _list_references(function: FunctionType) -> list[object]:
    """The values that a function reads, other than its arguments."""
    references: list[object] = [function.__defaults__, function.__kwdefaults__]
    references += [function.__globals__.get(name) for name in _find_global_names(function.__code__)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is empty
            references.append(cell.cell_contents)
    return references


def _find_global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_global_names(constant)


def _is_user_function(value: object) -> bool:
    if not isinstance(value, FunctionType):
        return False
    path, package = value.__code__.co_filename, str(value.__globals__.get("__name__")).partition(".")[0]
    return not ("-packages" in path or path.startswith(_LIBRARY_PREFIXES) or package == "glmkit")


class _VariableCopier:
    """Copies data through pickle, and functions by hand: pickle imports them by name, or evaluates annotations."""

    def __init__(self) -> None:
        self.copies: dict[int, object] = {}  # by the id of the original function or class

    def copy_value(self, value: object) -> object:
        if isinstance(value, LazyImportType):
            value = value.resolve()
        if isinstance(value, ModuleType | int | float | str | None):
            return value
        if isinstance(value, FunctionType | type):
            return self._copy_definition(value)
        if hasattr(value, "cache_info") and _is_user_function(wrapped := getattr(value, "__wrapped__", None)):
            return self.copy_value(wrapped)  # functools.cache pickles its wrapper by name
        try:
            return self._copy_through_pickle(value)
        except Exception:  # it holds a resource, such as an open file or a lock
            return value

    def _copy_through_pickle(self, value: object) -> object:
        definitions: list[object] = []
        copy_definition = self._copy_definition

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, part: object) -> int | None:
                if not isinstance(part, FunctionType | type):
                    return None
                definitions.append(copy_definition(part))
                return len(definitions) - 1

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> object:
                return definitions[index]

        buffer = io.BytesIO()
        Pickler(buffer).dump(value)
        buffer.seek(0)
        return Unpickler(buffer).load()

    def _copy_definition(self, definition: FunctionType | type) -> object:
        if id(definition) in self.copies:
            return self.copies[id(definition)]
        if isinstance(definition, type):
            return self._copy_class(definition)
        return self._copy_function(definition) if _is_user_function(definition) else definition

    def _copy_class(self, original: type) -> type:
        """A subclass with copied methods, if formulas call the class's instances. Otherwise the class itself."""
        members = {name: member for base in reversed(original.__mro__) for name, member in vars(base).items()}
        if not any(_is_user_function(members.get(name)) for name in ("__call__", "transform")):
            return original
        subclass = type(original.__name__, (original,), {"__module__": original.__module__})
        self.copies[id(original)] = subclass
        for name, member in members.items():
            if _is_user_function(member) and not name.startswith("__annotate"):
                setattr(subclass, name, self._copy_definition(member))
        return subclass

    def _copy_function(self, original: FunctionType) -> FunctionType:
        code = original.__code__
        namespace = {name: original.__globals__[name] for name in _MODULE_ATTRIBUTES if name in original.__globals__}
        cells = tuple(CellType() for _ in code.co_freevars)
        function = FunctionType(code, namespace, original.__name__, None, cells)
        self.copies[id(original)] = function  # before its references, which can be recursive
        for name in _find_global_names(code):
            if name in original.__globals__ and name not in namespace:
                namespace[name] = self.copy_value(original.__globals__[name])
        for name, cell, source in zip(code.co_freevars, cells, original.__closure__ or ()):
            with suppress(ValueError):  # the cell is empty
                is_defining_class = name == "__class__"  # super() must start after the original class
                cell.cell_contents = (
                    source.cell_contents if is_defining_class else self.copy_value(source.cell_contents)
                )
        function.__defaults__ = tuple(map(self.copy_value, original.__defaults__ or ())) or None
        function.__kwdefaults__ = {k: self.copy_value(v) for k, v in (original.__kwdefaults__ or {}).items()} or None
        vars(function).update({name: self.copy_value(value) for name, value in vars(original).items()})
        return function
