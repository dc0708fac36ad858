"""The bundled example tables."""

import json
from importlib.resources import files

import pandas as pd

from glmkit._messages import format_suggestion
from glmkit.exceptions import DataError


def dataset(name: str | None = None) -> pd.DataFrame:
    """A fresh copy of a bundled table or, with no name, the list of them.

    The list is indexed by name, and gives each table's description, source and licence.
    Columns have R's names, and factors are categoricals with R's order of levels.

    Examples
    --------
    >>> import glmkit as gk
    >>> gk.dataset("cars").head(2)
       speed  dist
    0      4     2
    1      4    10
    >>> gk.dataset().loc["cars", "source"]
    'R package datasets; Ezekiel (1930)'
    """
    folder = files(__name__)
    catalogue = json.loads((folder / "catalogue.json").read_text(encoding="utf-8"))
    if name is None:
        listing = pd.DataFrame.from_dict(catalogue, orient="index").rename_axis("name")
        return listing[["description", "source", "licence"]]
    if not isinstance(name, str) or name not in catalogue:
        raise DataError(f"There is no bundled table {name!r}. {format_suggestion(name, catalogue, 'tables')}")
    entry = catalogue[name]
    with (folder / f"{name}.csv").open("rb") as file:
        table = pd.read_csv(file, index_col=entry["index"])
    return table.astype({column: pd.CategoricalDtype(**spec) for column, spec in entry["factors"].items()})
