"""Writes and reads model files: the JSON, its header, and the errors for a file that is not one."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from glmkit._data.blas_threads import limit_blas_threads
from glmkit._model.fitted_model import FittedModel
from glmkit._model.loaded_model import LoadedModel
from glmkit._model.model_with_data import require_rows
from glmkit._pca.model import PCAModel
from glmkit._pca.rotation import Rotation
from glmkit._storage.atomic_write import write_atomically
from glmkit._storage.expressions import UserFunctions
from glmkit._storage.fields import Field, Record, to_json
from glmkit._storage.pca import decode_pca, encode_pca
from glmkit._storage.regression import decode_regression, encode_regression, validate_coordinates
from glmkit.exceptions import DataError, FormulaError

FORMAT_NAME, FORMAT_VERSION = "glmkit", 1

type FilePath = str | os.PathLike[str]


def save_regression(model: FittedModel, path: FilePath, include_coordinates: bool) -> None:
    target = _resolve_path(path)
    if not isinstance(include_coordinates, bool):
        raise DataError(f"include_coordinates must be True or False, not {include_coordinates!r}.")
    validate_coordinates(model.design, include_coordinates)
    if isinstance(model, LoadedModel):
        write_atomically(target, model.file_content)
        return
    with limit_blas_threads():
        record = encode_regression(require_rows(model, "save_model"), include_coordinates)
    write_atomically(target, _serialize("regression", record))


def save_pca(source: PCAModel | Rotation, path: FilePath) -> None:
    write_atomically(_resolve_path(path), _serialize("pca", encode_pca(source)))


def _resolve_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"path must be a str or a Path, not {type(path).__name__}.")
    return Path(path).expanduser()


def _serialize(kind: str, record: Record) -> bytes:
    """One top-level field on each line."""
    document = {"format": FORMAT_NAME, "format_version": FORMAT_VERSION, "kind": kind, **record}
    lines = (f'  "{key}": {json.dumps(to_json(value), allow_nan=False)}' for key, value in document.items())
    return f"{{\n{',\n'.join(lines)}\n}}\n".encode()


def read_model(
    path: FilePath, functions: Mapping[str, Callable[..., object]] | None
) -> LoadedModel | PCAModel | Rotation:
    functions = {} if functions is None else functions
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise DataError('functions must map names to functions, as in functions={"f": f}.')
    content, name = _resolve_path(path).read_bytes(), repr(os.fspath(path))
    document = _parse_document(content, name)
    try:
        if document["kind"].read_choice(("regression", "pca")) == "pca":
            return decode_pca(document, UserFunctions(functions))
        return decode_regression(document, UserFunctions(functions), content)
    except FormulaError as error:
        raise FormulaError(f"{name} cannot be loaded. {error}") from None
    except DataError as error:
        raise DataError(
            f"{name} cannot be loaded. {error} If it was edited or damaged, save the model again."
        ) from None
    except (ArithmeticError, AssertionError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise DataError(
            f"{name} cannot be loaded, because its fields are inconsistent ({type(error).__name__}: {error}). "
            "If it was edited or damaged, save the model again."
        ) from error


def _reject_constant(token: str) -> NoReturn:
    raise ValueError(f"strict JSON has no {token}")


def _parse_document(content: bytes, name: str) -> Field:
    try:
        document = json.loads(content, parse_constant=_reject_constant)
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{name} is not valid JSON ({error}). It is truncated, or save_model did not write it. Copy the file "
            "again, or save the model again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise DataError(
            f'{name} is JSON, but not a glmkit model: it lacks "format": "{FORMAT_NAME}". Pass a file that '
            "save_model wrote."
        )
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise DataError(
            f"{name} has format_version {version!r}, which must be an integer from 1. Save the model again."
        )
    if version > FORMAT_VERSION:
        raise DataError(
            f"{name} has format_version {version}, from a newer release, and this release reads versions up to "
            f"{FORMAT_VERSION}. Upgrade glmkit."
        )
    return Field(document)
