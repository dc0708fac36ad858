"""The caller's variables, as a formula sees them."""

import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

type Scope = Mapping[str, object]


def get_caller_scope(skipped_packages: tuple[str, ...] = ("glmkit",)) -> Scope:
    """The variables of the nearest frame outside `skipped_packages`."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in skipped_packages:
        frame = frame.f_back
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def chain_scopes(*scopes: Scope) -> Scope:
    """A view in which each name has its value from the first scope that has it."""
    return ChainMap(*scopes)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class UpdateScope(Mapping[str, object]):
    """The caller's current variables, and the earlier values that some expressions of an updated formula keep."""

    current: Scope
    bindings: Mapping[str, Scope]  # by `Expression.text`
    array_columns: frozenset[str]  # the columns that earlier formulas made from the caller's arrays

    def __getitem__(self, name: str) -> object:
        return self.current[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.current)

    def __len__(self) -> int:
        return len(self.current)
