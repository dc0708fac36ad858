"""`make_table`, and the table that it returns."""

import re
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral

import pandas as pd

from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit._reporting.labels import LabelMapping, resolve_labels
from glmkit.exceptions import DataError
from glmkit.results import Fit
lazy from glmkit._reporting.tables.estimates import NumberStyle
lazy from glmkit._reporting.tables.layout import RowSelection, TableLayout, build_layout
lazy from glmkit._reporting.tables.rendering import build_frame, render_html, render_latex, render_markdown, render_text

type TableFits = Fit | Iterable[Fit] | Mapping[Hashable, Fit | Iterable[Fit]]

_MAX_DIGITS = 15


def make_table(
    fits: TableFits,
    *,
    exp: bool = False,
    labels: LabelMapping | None = None,
    style: str = "interval",
    level: float = 0.95,
    digits: int | None = None,
    intercept: bool | None = None,
    omit: str | Iterable[str] = (),
    statistics: str | Iterable[str] | None = None,
    caption: str | None = None,
) -> RegressionTable:
    """Build a table of coefficients for a paper, with the models side by side.

    Parameters
    ----------
    fits : Fit, or list or dict of Fit
        The models. The keys of a dict name the columns. A value may be a list of fits with no term in common, such as
        one crude model for each predictor, which then share a column.
    exp : bool, default False
        Whether to show ratios. The heading names the ratio that the link gives.
    labels : dict, optional
        The text to show for a column of the data, a term, a level, or a ``(variable, level)`` pair.
    style : {"interval", "stars"}, default "interval"
        An estimate with its confidence interval and a p-value, or with stars and its standard error beneath.
    level : float, default 0.95
        The confidence level of the Wald intervals.
    digits : int, optional
        The number of decimals. By default it is two, or more where that would hide an effect.
    intercept : bool, optional
        Whether to show the intercept. By default it is shown unless `exp` is true.
    omit : str or list of str, optional
        Variables or terms to leave out, such as fixed effects. A note lists them.
    statistics : str or list of str, optional
        The entries of `Fit.stats` to show in the foot, in place of the default ones.
    caption : str, optional
        The title of the table, as plain text.

    Returns
    -------
    RegressionTable
        The table, which displays in a notebook and converts to HTML, LaTeX, Markdown or a DataFrame.

    Examples
    --------
    >>> fit = gk.glm("low ~ smoke", gk.dataset("birthwt"), "binomial")
    >>> gk.make_table(fit, exp=True, labels={"smoke": "Smoker"}).to_frame().loc["Smoker"].tolist()
    ['2.02 (1.08, 3.78)', '0.028']
    """
    validate_choice("style", style, ("interval", "stars"))
    if digits is not None and not (isinstance(digits, Integral) and 0 <= digits <= _MAX_DIGITS):
        raise DataError(f"digits={digits!r} must be a whole number from 0 to {_MAX_DIGITS}, or None.")
    if not isinstance(caption, str | None):
        raise DataError(f"caption must be a string, not a {type(caption).__name__}.")
    models = _name_columns(fits)
    layout = build_layout(
        models,
        resolve_labels(labels, (model for column in models.values() for model in column)),
        NumberStyle(bool(exp), style == "stars", level, digits),
        RowSelection(not exp if intercept is None else intercept, _to_name_list("omit", omit)),
        None if statistics is None else _to_name_list("statistics", statistics),
        caption,
    )
    return RegressionTable(layout)


def _name_columns(fits: TableFits) -> dict[str, list[FittedModel]]:
    if isinstance(fits, Mapping) and fits:
        columns = {str(name): _list_models(value) for name, value in fits.items()}
        if len(columns) < len(fits):
            raise DataError(f"The keys of fits must differ as text, but are {list(fits)!r}. Rename one.")
        return columns
    models = _list_models(fits)
    return {"": models} if len(models) == 1 else {f"Model {k}": [model] for k, model in enumerate(models, 1)}


def _list_models(fits: object) -> list[FittedModel]:
    values = list(fits) if isinstance(fits, Iterable) else [fits]
    models = [value._model for value in values if isinstance(value, Fit)]
    if not models or len(models) < len(values):
        raise DataError('make_table takes a fit from gk.glm, or a list or a dict of them, as in {"Crude": a}.')
    return models


def _to_name_list(argument: str, names: str | Iterable[str]) -> list[str]:
    values = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(value, str) for value in values):
        raise DataError(f"{argument}={names!r} must be a name or a list of names.")
    return values


class RegressionTable:
    """The result of `make_table`. It prints as text, and displays as HTML in a notebook.

    Examples
    --------
    >>> table = gk.make_table(gk.glm("dist ~ speed", gk.dataset("cars")))
    >>> "3.93 (3.10, 4.77)" in str(table)
    True
    """

    def __init__(self, layout: TableLayout) -> None:
        self._layout = layout

    def to_frame(self) -> pd.DataFrame:
        """Return the cells as unescaped strings.

        Returns
        -------
        DataFrame
            The index holds the row labels, with levels indented by two spaces. Named models give the columns a first
            level. ``attrs["notes"]`` holds the notes.

        Examples
        --------
        >>> gk.make_table(gk.glm("dist ~ speed", gk.dataset("cars"))).to_frame().columns.tolist()
        ['Coefficient (95% CI)', 'p-value']
        """
        return build_frame(self._layout)

    def to_html(self) -> str:
        """Render the table as HTML, which Word can open.

        Returns
        -------
        str
            A fragment that includes its styles.

        Examples
        --------
        >>> "<table" in gk.make_table(gk.glm("dist ~ speed", gk.dataset("cars"))).to_html()
        True
        """
        return render_html(self._layout)

    def to_latex(self, label: str | None = None) -> str:
        r"""Render the table as LaTeX, for a document that loads the ``booktabs`` package.

        Parameters
        ----------
        label : str, optional
            The key for ``\ref``, such as ``"tab:odds"``.

        Returns
        -------
        str
            A ``table`` environment.

        Examples
        --------
        >>> print(gk.make_table(gk.glm("dist ~ speed", gk.dataset("cars"))).to_latex().splitlines()[0])
        \begin{table}[htbp]
        """
        if label is not None and not (isinstance(label, str) and re.fullmatch(r"[\w:./-]+", label)):
            raise DataError(f'label={label!r} must consist of letters, digits and ":._/-", as in "tab:odds".')
        return render_latex(self._layout, label)

    def to_markdown(self) -> str:
        """Render the table as Markdown.

        Returns
        -------
        str
            A pipe table, as GitHub and Pandoc read it, and then the notes.

        Examples
        --------
        >>> "| speed" in gk.make_table(gk.glm("dist ~ speed", gk.dataset("cars"))).to_markdown()
        True
        """
        return render_markdown(self._layout)

    def __repr__(self) -> str:
        return render_text(self._layout)

    def _repr_html_(self) -> str:
        return self.to_html()
