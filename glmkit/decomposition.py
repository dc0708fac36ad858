"""`pca`, `pca_pipeline` and their results, which delegate to the private packages."""

from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy from matplotlib.axes import Axes
lazy from sklearn.pipeline import Pipeline

from glmkit._data.tables import AnyTable, TableLike
from glmkit._equivalents import EquivalentHints
from glmkit._model.options import Seed
from glmkit._pca.model import PCAModel, fit_pca, require_table
from glmkit._pca.parallel_analysis import run_parallel_analysis
from glmkit._pca.report import build_pca_report
from glmkit._pca.rotation import rotate_components
from glmkit._pca.variables import ColumnSelection
from glmkit.rotated_pca import RotatedPCA
lazy from glmkit._pca.pipeline import build_fitted_pipeline, build_pipeline
lazy from glmkit._plotting.pca.loadings import plot_loadings
lazy from glmkit._plotting.pca.views import draw_biplot, draw_principal_axes, draw_reconstructions, draw_scree
lazy from glmkit._storage.files import FilePath, save_pca


def pca(
    data: TableLike | ArrayLike,
    columns: ColumnSelection = None,
    *,
    scale: bool = False,
    n_components: int | float | None = None,
    ddof: int = 1,
    missing: str = "drop",
    supplementary: ColumnSelection = None,
) -> PCAFit:
    """Compute the principal components of a table or a 2-D array.

    Parameters
    ----------
    data : DataFrame, dict or array_like
        A pandas, Polars or Dask DataFrame, an Arrow table, a dict of columns or a 2-D array.
    columns : list or str, optional
        The variables, as column labels or a one-sided formula such as ``"~ . - id"``. The default is all columns.
    scale : bool, default False
        Whether to scale each variable to unit variance. Variables are always centred.
    n_components : int or float, optional
        The number of components to keep or, if below 1, the proportion of the variance that they must reach.
        The default is all.
    ddof : {1, 0}, default 1
        Variances divide by n − `ddof`. With 1 the results equal R's ``prcomp``, and with 0 its ``princomp``.
    missing : {"drop", "raise"}, default "drop"
        Whether to drop incomplete rows, or to raise `DataError`.
    supplementary : list, optional
        Columns that are projected but not fitted: numbers as correlations, and factors as centroids.

    Returns
    -------
    PCAFit
        The components. The largest loading of each is positive.

    Examples
    --------
    >>> pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True, n_components=2)
    >>> pca.summary.round(3)
                              PC1    PC2
    Standard deviation      2.112  1.093
    Proportion of Variance  0.637  0.171
    Cumulative Proportion   0.637  0.808
    """
    return PCAFit(*fit_pca(data, columns, scale, n_components, ddof, missing, supplementary))


def pca_pipeline(scale: bool = False, n_components: int | float | None = None, ddof: int = 1) -> Pipeline:
    """Build an unfitted scikit-learn Pipeline that gives the scores of `pca`.

    Parameters
    ----------
    scale : bool, default False
        Whether to scale each variable to unit variance.
    n_components : int or float, optional
        The number of components to keep or, if below 1, the proportion of the variance that they must reach.
    ddof : {1, 0}, default 1
        Variances divide by n − `ddof`.

    Returns
    -------
    sklearn.pipeline.Pipeline
        A pipeline with the steps ``scaler`` and ``pca``.

    Examples
    --------
    >>> events = gk.dataset("heptathlon").drop(columns="score")
    >>> gk.pca_pipeline(scale=True, n_components=2).fit_transform(events).shape
    (25, 2)
    """
    return build_pipeline(scale, n_components, ddof)


class PCAFit(EquivalentHints):
    """The result of `pca`.

    With Dask data, results that have a row for each observation are lazy.

    Attributes
    ----------
    nobs : int
        The number of complete rows.

    Examples
    --------
    >>> gk.pca(gk.dataset("heptathlon"), "~ . - score").nobs
    25
    """

    def __init__(self, model: PCAModel, table: AnyTable | None = None) -> None:
        self._model, self._table = model, table
        self.nobs = model.components.row_count

    @property
    def summary(self) -> pd.DataFrame:
        """Each component's standard deviation and its proportion of the total variance.

        Returns
        -------
        DataFrame
            A column for each component. The rows are those of R's ``summary(prcomp(...))``.

        Examples
        --------
        >>> gk.pca(gk.dataset("heptathlon"), "~ . - score").summary["PC1"].round(3).tolist()
        [8.365, 0.821, 0.821]
        """
        return self._model.build_summary()

    @property
    def loadings(self) -> pd.DataFrame:
        """The coefficients of the variables in each component.

        Returns
        -------
        DataFrame
            Variables × components. Each column has length 1.

        Examples
        --------
        >>> gk.pca(gk.dataset("heptathlon"), "~ . - score").loadings["PC1"].idxmax()
        'run800m'
        """
        return self._model.build_loadings()

    @property
    def correlations(self) -> pd.DataFrame:
        """Each variable's correlation with each component.

        Returns
        -------
        DataFrame
            Variables × components. The row of a constant variable is NaN.

        Examples
        --------
        >>> gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).correlations["PC2"].idxmax()
        'javelin'
        """
        return self._model.compute_correlations()

    @property
    def contributions(self) -> pd.DataFrame:
        """Each variable's share of each component.

        Returns
        -------
        DataFrame
            Variables × components. Each column sums to 1.

        Examples
        --------
        >>> pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True)
        >>> pca.contributions["PC2"].idxmax()
        'javelin'
        """
        return self._model.build_loadings() ** 2

    @property
    def squared_cosines(self) -> pd.DataFrame:
        """The proportion of each variable's variance that each component represents.

        Returns
        -------
        DataFrame
            Variables × components. A row sums to 1 over all components.

        Examples
        --------
        >>> pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True)
        >>> pca.squared_cosines["PC1"].idxmax()
        'longjump'
        """
        return self._model.compute_correlations() ** 2

    @property
    def supplementary_correlations(self) -> pd.DataFrame:
        """Each numeric supplementary column's correlation with each component.

        Returns
        -------
        DataFrame
            Columns × components, from the fitted rows in which the column is not missing.

        Examples
        --------
        >>> pca = gk.pca(gk.dataset("heptathlon"), scale=True, supplementary=["score"])
        >>> pca.supplementary_correlations["PC1"].round(2).tolist()
        [0.99]
        """
        return self._model.supplementary.correlations.copy()

    @property
    def supplementary_centroids(self) -> pd.DataFrame:
        """The mean scores of each level of the supplementary factors.

        Returns
        -------
        DataFrame
            (variable, level) × components.

        Examples
        --------
        >>> gk.pca(gk.dataset("quine"), ["Days"], supplementary=["Sex"]).supplementary_centroids.shape
        (2, 1)
        """
        return self._model.supplementary.centroids.copy()

    @property
    def scores(self) -> pd.DataFrame:
        """The coordinates of each complete row on the components, computed on first use.

        Returns
        -------
        DataFrame
            Rows × components, with the index of the data.

        Examples
        --------
        >>> gk.pca(gk.dataset("heptathlon"), "~ . - score", n_components=3).scores.shape
        (25, 3)
        """
        return self._scores.copy(deep=False)

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self._model.build_projection().apply(require_table(self._table, "scores"), drop_incomplete=True)

    @property
    def pipeline(self) -> Pipeline:
        """The equivalent fitted scikit-learn Pipeline.

        Returns
        -------
        sklearn.pipeline.Pipeline
            A pipeline whose input is the variables alone, in the order of `loadings`.

        Examples
        --------
        >>> list(gk.pca(gk.dataset("heptathlon"), "~ . - score").pipeline.named_steps)
        ['scaler', 'pca']
        """
        return self._pipeline

    @cached_property
    def _pipeline(self) -> Pipeline:
        return build_fitted_pipeline(self._model)

    def transform(self, new: TableLike | ArrayLike) -> pd.DataFrame:
        """Compute the scores of new rows.

        Parameters
        ----------
        new : DataFrame, dict or array_like
            The rows. A table's columns are matched by name, and an array's by position.

        Returns
        -------
        DataFrame
            Rows × components, NaN in an incomplete row. It is lazy if `new` is a Dask DataFrame.

        Examples
        --------
        >>> athletes = gk.dataset("heptathlon")
        >>> gk.pca(athletes.iloc[:20], "~ . - score", n_components=2).transform(athletes.iloc[20:]).shape
        (5, 2)
        """
        return self._model.build_projection().transform_rows(new)

    def reconstruct(self, k: int | float | None = None, add_mean: bool = True) -> pd.DataFrame:
        """Reconstruct the data from the first components.

        Parameters
        ----------
        k : int or float, optional
            The number of components or, if between 0 and 1, the proportion of the variance that they must reach.
            The default is the number kept.
        add_mean : bool, default True
            Whether to add the column means back.

        Returns
        -------
        DataFrame
            Complete rows × variables, in the units of the data.

        Examples
        --------
        >>> events = gk.dataset("heptathlon").drop(columns="score")
        >>> np.allclose(gk.pca(events, scale=True).reconstruct(7), events)
        True
        """
        return self._model.reconstruct_rows(require_table(self._table, "reconstruct"), k, add_mean)

    def rotate_components(self, k: int | float | None = None, method: str = "varimax") -> RotatedPCA:
        """Rotate the first components, as R's ``psych::principal`` does.

        Parameters
        ----------
        k : int or float, optional
            The number of components, or a proportion of the variance. The default is the number kept.
        method : {"varimax", "promax", "oblimin"}, default "varimax"
            Varimax leaves the components uncorrelated, and the others do not.

        Returns
        -------
        RotatedPCA
            The rotated components.

        Examples
        --------
        >>> pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True)
        >>> pca.rotate_components(2).loadings["RC2"].idxmax()
        'javelin'
        """
        return RotatedPCA(rotate_components(self._model, k, method), self._table)

    def run_parallel_analysis(self, n: int = 200, *, quantile: float = 0.95, seed: Seed = None) -> pd.DataFrame:
        """Compare each component's variance with that in data whose variables are independent.

        Parameters
        ----------
        n : int, default 200
            The number of simulated data sets.
        quantile : float, default 0.95
            The quantile of the simulated variances that is the threshold.
        seed : int or numpy.random.Generator, optional
            The seed of the simulation.

        Returns
        -------
        DataFrame
            For each component: `variance`, `threshold`, and `retained`, which is true until one fails to exceed it.

        Examples
        --------
        >>> pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True)
        >>> int(pca.run_parallel_analysis(seed=0)["retained"].sum())
        1
        """
        return run_parallel_analysis(self._model.components, n, quantile, seed)

    def plot_loadings(self, *, ax: Axes | None = None) -> Axes:
        """Plot the loadings as a heat map.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True)
        >>> ax = pca.plot_loadings()
        """
        return plot_loadings(self.loadings, ax=ax)

    def plot_scree(self, *, parallel: bool = False, seed: Seed = 0, ax: Axes | None = None) -> Axes:
        """Plot each component's proportion of the variance as a bar, and the cumulative proportion as a line.

        Parameters
        ----------
        parallel : bool, default False
            Whether to draw the thresholds of `run_parallel_analysis`, in place of the cumulative proportion.
        seed : int or numpy.random.Generator, default 0
            The seed of the parallel analysis.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).plot_scree()
        """
        return draw_scree(self._model, self.run_parallel_analysis(seed=seed) if parallel else None, ax)

    def plot_biplot(
        self,
        hue: Hashable | ArrayLike = None,
        *,
        components: tuple[int, int] = (1, 2),
        labels: bool | None = None,
        ellipse: bool = False,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the scores on two components, with an arrow for each variable's loadings.

        Of more than 5,000 rows, a stratified sample is drawn.

        Parameters
        ----------
        hue : str or array_like, optional
            The column that colours the points, or a value for each row.
        components : tuple of int, default (1, 2)
            The components on the horizontal and vertical axes, counted from 1.
        labels : bool, optional
            Whether to label points with the index. By default they are if it is text and there are at most 50.
        ellipse : bool, default False
            Whether to draw a 95% data ellipse for each level of `hue`.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).plot_biplot(hue="score")
        """
        return draw_biplot(self._model, require_table(self._table, "plot_biplot"), hue, components, labels, ellipse, ax)

    def plot_axes(self, x: Hashable = None, y: Hashable = None, *, ax: Axes | None = None) -> Axes:
        """Plot two variables, the principal axes, and the projection of each point on PC1.

        Parameters
        ----------
        x, y : str, optional
            The variables on the horizontal and vertical axes. The default is the first two.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.

        Examples
        --------
        >>> ax = gk.pca(gk.dataset("heptathlon"), ["hurdles", "run200m"]).plot_axes()
        """
        return draw_principal_axes(self._model, require_table(self._table, "plot_axes"), x, y, ax)

    def plot_reconstruction(
        self,
        k: int | Iterable[int] | None = None,
        *,
        add_mean: bool = True,
        original: bool = False,
        ax: Axes | None = None,
    ) -> Axes | NDArray[np.object_]:
        """Plot the data as an image, reconstructed from each of several numbers of components.

        Parameters
        ----------
        k : int or iterable of int, optional
            The number of components in each panel. The default is 1, 4 and 16.
        add_mean : bool, default True
            Whether to add the column means back.
        original : bool, default False
            Whether to add a last panel of the data themselves.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes or numpy.ndarray
            The axes of a single panel, or an array of the axes of several.

        Examples
        --------
        >>> image = np.add.outer(np.arange(40), np.arange(60)) % 17
        >>> gk.pca(image).plot_reconstruction([1, 4, 16]).shape
        (3,)
        """
        return draw_reconstructions(
            self._model, require_table(self._table, "plot_reconstruction"), k, add_mean, original, ax
        )

    def save_model(self, path: FilePath) -> None:
        """Write the components, without the data or the scores, to a JSON file that `load_model` reads.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to write. It is replaced in one step, so a failure leaves an existing file unchanged.

        Returns
        -------
        None

        Examples
        --------
        >>> import tempfile
        >>> pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", n_components=2)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     pca.save_model(f"{directory}/pca.json")
        ...     gk.load_model(f"{directory}/pca.json").loadings.shape
        (7, 2)
        """
        save_pca(self._model, path)

    def __repr__(self) -> str:
        return build_pca_report(self._model).format_text()

    def _repr_html_(self) -> str:
        return build_pca_report(self._model).format_html()
