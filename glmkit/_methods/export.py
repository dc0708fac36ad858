"""Conversion of a fit to a file, or to objects that other libraries use."""

lazy from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper

from glmkit._methods.base import FitBase, RowFrame
lazy from glmkit._inference.design_matrix import build_design_matrix
lazy from glmkit._inference.statsmodels_export import to_statsmodels
lazy from glmkit._storage.files import FilePath, save_regression


class ExportMethods(FitBase):
    def design_matrix(self) -> RowFrame:
        """Build the labelled model matrix.

        Returns
        -------
        pandas.DataFrame
            A column for each coefficient, including the basis functions of smooths but no random effects. With a
            second formula, the columns are labelled by part and term. It is a Dask DataFrame for Dask data.

        Examples
        --------
        >>> list(fit.design_matrix().columns[:3])
        ['Intercept', 'age', 'lwt']
        """
        return build_design_matrix(self._get_model_with_data("design_matrix"))

    def to_statsmodels(self) -> GLMResultsWrapper:
        """Convert the fit to a statsmodels result.

        Returns
        -------
        statsmodels.genmod.generalized_linear_model.GLMResultsWrapper
            The same model, without any aliased columns. It has the formula, so it predicts from a frame.

        Examples
        --------
        >>> fit.to_statsmodels().params.round(2)["smoke"].item()
        1.05
        """
        return to_statsmodels(self._get_model_with_data("to_statsmodels"))

    def save_model(self, path: FilePath, include_coordinates: bool = False) -> None:
        """Write the model, without its rows of data, to a JSON file that `load_model` reads.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to write. It is replaced in one step, so a failure leaves an existing file unchanged.
        include_coordinates : bool, default False
            Whether the file may hold the predictor values of single rows, as the knots of a thin-plate surface do.

        Returns
        -------
        None

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     fit.save_model(f"{directory}/model.json")
        ...     gk.load_model(f"{directory}/model.json").nobs
        189
        """
        save_regression(self._model, path, include_coordinates)
