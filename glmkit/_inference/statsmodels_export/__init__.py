"""A fit as a statsmodels result that knows its formula."""

lazy from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper

from glmkit._families.statsmodels_import import import_statsmodels
from glmkit._model.model_with_data import ModelWithData


def to_statsmodels(model: ModelWithData) -> GLMResultsWrapper:
    """statsmodels is slow to import, so the modules that subclass it are loaded here."""
    import_statsmodels()
    from glmkit._inference.statsmodels_export.builder import build_results

    return build_results(model)
