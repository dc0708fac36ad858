"""A statsmodels result whose tests take their variance and degrees of freedom from a robust covariance."""

from collections.abc import Sequence
from copy import copy

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.base._prediction_inference import PredictionResultsBase
from statsmodels.formula._manager import FormulaManager
from statsmodels.stats.contrast import ContrastResults

from glmkit._arrays import Array
from glmkit._inference.statsmodels_export.results import Exog, FormulaResults
from glmkit._linalg.matrices import compute_sandwich
from glmkit._model.covariance import Covariance

type Hypotheses = ArrayLike | str | Sequence[str] | tuple[ArrayLike, ArrayLike]  # as statsmodels' `r_matrix`


class RobustResults(FormulaResults):
    """`df_resid_inference` and the NaN entries of `cov_params` describe the coefficients alone.

    Any other combination has its own df, and can be estimable though its coefficients are not.
    """

    covariance: Covariance
    coefficient_map: Array  # coefficients × working parameters

    def t_test(
        self, r_matrix: Hypotheses, cov_p: ArrayLike | None = None, use_t: bool | None = None
    ) -> ContrastResults:
        gradients = self._build_gradients(r_matrix)
        test = self._copy_for_test(self.covariance.compute_table_df(gradients)).t_test(r_matrix, cov_p, use_t)
        if cov_p is None:
            self._mask_inestimable(gradients, test, ("sd", "tvalue", "statistic", "pvalue"))
        return test

    def wald_test(
        self, r_matrix: Hypotheses, cov_p: ArrayLike | None = None, *args: object, **kwargs: object
    ) -> ContrastResults:
        gradients = self._build_gradients(r_matrix)
        scale_factor, df = self.covariance.compute_joint_reference(gradients)
        if np.isnan(scale_factor) or np.isnan(self.covariance.compute_variance(gradients)).any():
            return ContrastResults(F=np.nan, df_denom=df if self.use_t else len(gradients), df_num=len(gradients))
        return self._copy_for_test(df, scale_factor).wald_test(r_matrix, cov_p, *args, **kwargs)

    def get_prediction(
        self,
        exog: Exog = None,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        transform: bool = True,
        which: str | None = None,
        average: bool = False,
        agg_weights: ArrayLike | None = None,
        row_labels: Sequence[object] | pd.Index | None = None,
    ) -> PredictionResultsBase:
        prediction = self._copy_for_test(np.inf).get_prediction(
            exog, exposure, offset, transform, which, average, agg_weights, row_labels
        )
        matrix = self.model.exog if exog is None else self._encode_exog(exog, transform, exposure, offset)[0]
        gradients = np.atleast_2d(np.asarray(matrix, dtype=float)) @ self.coefficient_map
        if len(gradients) != np.size(prediction.predicted):  # an average over the rows
            gradients = gradients.mean(axis=0, keepdims=True)
        df = self.covariance.compute_table_df(gradients)
        for result in (prediction, getattr(prediction, "linpred", None)):
            if result is not None and hasattr(result, "dist_args"):
                if self.use_t:
                    result.df, result.dist, result.dist_args = df, stats.t, (df,)
                self._mask_inestimable(gradients, result, ("var_pred", "linpred_se"))
        return prediction

    def _build_gradients(self, r_matrix: Hypotheses) -> Array:
        constraints = FormulaManager().get_linear_constraints(r_matrix, self.model.data.cov_names)
        return np.asarray(constraints.constraint_matrix) @ self.coefficient_map

    def _copy_for_test(self, df: float | Array, scale_factor: float = 1.0) -> FormulaResults:
        """A shallow copy with statsmodels' own tests, and a covariance without NaN divided by `scale_factor`."""
        results: FormulaResults = copy(self)
        results.__class__, results.df_resid_inference = FormulaResults, df
        results.cov_params_default = compute_sandwich(self.coefficient_map, self.covariance.matrix) / scale_factor
        return results

    def _mask_inestimable(self, gradients: Array, result: object, attribute_names: tuple[str, ...]) -> None:
        mask = np.where(np.isnan(self.covariance.compute_variance(gradients)), np.nan, 1)
        for name in attribute_names:
            if (values := vars(result).get(name)) is not None:
                setattr(result, name, values * mask.reshape(np.shape(values)))
