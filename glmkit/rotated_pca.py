"""The result of rotating principal components."""

import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from glmkit._data.tables import AnyTable, TableLike
from glmkit._pca.model import require_table
from glmkit._pca.report import build_rotation_report
from glmkit._pca.rotation import Rotation
lazy from glmkit._plotting.pca.loadings import plot_loadings
lazy from glmkit._storage.files import FilePath, save_pca


class RotatedPCA:
    """The result of `PCAFit.rotate_components`. The components are RC1, RC2, ..., largest first.

    Examples
    --------
    >>> gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).rotate_components(2).loadings.shape
    (7, 2)
    """

    def __init__(self, rotation: Rotation, table: AnyTable | None) -> None:
        self._rotation, self._table = rotation, table

    @property
    def loadings(self) -> pd.DataFrame:
        """The coefficients of the standardised components in each variable: the pattern matrix.

        Returns
        -------
        DataFrame
            Variables × components. Each column has a positive sum.

        Examples
        --------
        >>> rotated = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).rotate_components(2, "promax")
        >>> rotated.loadings["RC2"].idxmax()
        'javelin'
        """
        return self._rotation.build_loadings()

    @property
    def correlations(self) -> pd.DataFrame:
        """Each variable's correlation with each component: the structure matrix.

        Returns
        -------
        DataFrame
            Variables × components.

        Examples
        --------
        >>> rotated = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).rotate_components(2, "promax")
        >>> rotated.correlations.shape
        (7, 2)
        """
        return self._rotation.compute_correlations()

    @property
    def component_correlations(self) -> pd.DataFrame:
        """The correlations between the components.

        Returns
        -------
        DataFrame
            Components × components. It is the identity for varimax.

        Examples
        --------
        >>> rotated = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).rotate_components(2, "promax")
        >>> rotated.component_correlations.shape
        (2, 2)
        """
        return self._rotation.compute_component_correlations()

    @property
    def summary(self) -> pd.DataFrame:
        """The variance that each component accounts for, with the rows of `PCAFit.summary`.

        Returns
        -------
        DataFrame
            A column for each component. The squared standard deviations are psych's SS loadings.

        Examples
        --------
        >>> rotated = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).rotate_components(2, "promax")
        >>> round(float(rotated.summary.iloc[-1, -1]), 3)
        0.808
        """
        return self._rotation.build_summary()

    @property
    def scores(self) -> pd.DataFrame:
        """The coordinates of each complete row, with unit variance.

        Returns
        -------
        DataFrame
            Rows × components, with the index of the data.

        Examples
        --------
        >>> rotated = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).rotate_components(2, "promax")
        >>> rotated.scores.std().round(6).tolist()
        [1.0, 1.0]
        """
        return self._rotation.build_projection().apply(require_table(self._table, "scores"), drop_incomplete=True)

    def transform(self, new: TableLike | ArrayLike) -> pd.DataFrame:
        """Compute the rotated scores of new rows.

        Parameters
        ----------
        new : DataFrame, dict or array_like
            The rows, as for `PCAFit.transform`.

        Returns
        -------
        DataFrame
            Rows × components, NaN in an incomplete row. It is lazy if `new` is a Dask DataFrame.

        Examples
        --------
        >>> rotated = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True).rotate_components(2, "promax")
        >>> rotated.transform(gk.dataset("heptathlon").head(3)).shape
        (3, 2)
        """
        return self._rotation.build_projection().transform_rows(new)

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
        >>> ax = pca.rotate_components(2).plot_loadings()
        """
        return plot_loadings(self.loadings, ax=ax)

    def save_model(self, path: FilePath) -> None:
        """Write the rotated components, without the data or the scores, to a JSON file that `load_model` reads.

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
        ...     pca.rotate_components(2).save_model(f"{directory}/pca.json")
        ...     gk.load_model(f"{directory}/pca.json").loadings.shape
        (7, 2)
        """
        save_pca(self._rotation, path)

    def __repr__(self) -> str:
        return build_rotation_report(self._rotation).format_text()

    def _repr_html_(self) -> str:
        return build_rotation_report(self._rotation).format_html()
