"""statsmodels' GLM and its result, with glmkit's design in place of a patsy or formulaic one.

The overriding methods keep statsmodels' signatures, which are not typed.
"""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base._prediction_inference import PredictionResultsBase
from statsmodels.genmod.generalized_linear_model import GLM, GLMResults, GLMResultsWrapper
from statsmodels.iolib.summary import Summary
from statsmodels.stats.contrast import MultiCompResult, WaldTestResults, t_test_multi

from glmkit._arrays import Array
from glmkit._data.tables import TableLike
from glmkit._inference.statsmodels_export.encoder import FormulaEncoder
from glmkit._inference.statsmodels_export.term_contrasts import build_pairwise_contrasts, build_term_constraints

type Exog = TableLike | ArrayLike | None  # new data, or a model matrix


class FormulaGLM(GLM):
    encoder: FormulaEncoder

    def predict(
        self,
        params: Array,
        exog: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        which: str = "mean",
    ) -> Array:
        if isinstance(exog, np.ndarray) and exog.ndim == 2 and exog.shape[1] == len(params) + 1:
            exog, offset = exog[:, :-1], exog[:, -1]  # from `FormulaEncoder.__call__`
        return super().predict(params, exog, exposure, offset, which)

    def fit(self, *args: object, **kwargs: object) -> GLMResultsWrapper:
        """A refit by statsmodels, whose result also knows the formula."""
        wrapper = super().fit(*args, **kwargs)
        wrapper._results.__class__ = FormulaResults
        return wrapper


class FormulaResults(GLMResults):
    def predict(
        self,
        exog: Exog = None,
        transform: bool = True,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        which: str = "mean",
    ) -> Array | pd.Series:
        """As statsmodels'. The formula's offset applies, unless `offset` or `exposure` replaces it."""
        exog, offset, row_labels = self._encode_exog(exog, transform, exposure, offset)
        predictions = super().predict(exog, False, exposure=exposure, offset=offset, which=which)
        return predictions if row_labels is None else pd.Series(predictions, row_labels)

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
        """As statsmodels'. The formula's offset applies, unless `offset` or `exposure` replaces it."""
        exog, offset, index = self._encode_exog(exog, transform, exposure, offset)
        row_labels = index if row_labels is None else row_labels
        # statsmodels' delta method ignores transform=False, so it is given a model that has no formula.
        results = copy(self)
        results.model = copy(self.model)
        del results.model.formula
        return GLMResults.get_prediction(
            results, exog, exposure, offset, False, which, average, agg_weights, row_labels
        )

    def _encode_exog(
        self, exog: Exog, transform: bool, exposure: ArrayLike | None, offset: ArrayLike | None
    ) -> tuple[Exog, ArrayLike | None, pd.Index | None]:
        """The model matrix, the offset and the row labels. An `exog` that is a model matrix already is kept."""
        encoder = self.model.encoder
        variables = encoder.design.formula.variables
        if isinstance(exog, pd.Series):
            exog = exog.to_frame() if exog.name in variables else pd.DataFrame([exog.to_dict()], index=[exog.name])
        if not transform or not (isinstance(exog, Mapping) or hasattr(exog, "columns")):
            return exog, offset, None
        if isinstance(exog, pd.DataFrame):
            names = set(map(str, exog.columns))
            if names >= set(self.model.exog_names) and not names >= set(variables):
                return exog[self.model.exog_names], offset, None
        has_explicit_offset = offset is not None or exposure is not None
        encoded = encoder.encode_frame(exog, has_explicit_offset)
        if not has_explicit_offset:
            offset = encoded.offset
        return encoded.exog, None if offset is None else np.asarray(offset), encoded.row_labels

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Array]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """As statsmodels'. A term is tested by those of its columns that are not aliased."""
        by_term = build_term_constraints(self.model.encoder)
        constraints = [(name, matrix) for name, matrix in by_term.items() if len(matrix) > 1 or not skip_single]
        for pattern in combine_terms or ():
            constraints.append((pattern, np.vstack([matrix for name, matrix in by_term.items() if pattern in name])))
        # With no terms of its own to find, statsmodels tests only the extra constraints.
        return super().wald_test_terms(True, [*constraints, *(extra_constraints or ())], scalar=scalar)

    def t_test_pairwise(
        self,
        term_name: str,
        method: str | list[str] = "hs",
        alpha: float = 0.05,
        factor_labels: Sequence[object] | None = None,
    ) -> MultiCompResult:
        """As statsmodels'. A difference that is not estimable is NaN."""
        pairs = build_pairwise_contrasts(self.model.encoder, term_name, factor_labels)
        labels = [label for label, is_estimable in zip(pairs.labels, pairs.is_estimable) if is_estimable]
        frame = t_test_multi(self, pairs.matrix[pairs.is_estimable], method, alpha, contrast_names=labels)
        return MultiCompResult(
            result_frame=frame if pairs.is_estimable.all() else frame.reindex(pairs.labels),
            contrasts=pairs.matrix,
            term=term_name,
            contrast_labels=pairs.labels,
            term_encoding_matrix=pairs.coding,
        )

    def summary(self, *args: object, **kwargs: object) -> Summary:
        """As statsmodels', with a note that describes a robust covariance."""
        summary = super().summary(*args, **kwargs)
        if self.cov_type != "nonrobust":
            summary.add_extra_txt([self.cov_kwds["description"]])
        return summary
