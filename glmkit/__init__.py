"""Generalized linear models and PCA from R-style formulas."""

import typing

from glmkit._equivalents import build_attribute_error as _build_attribute_error
from glmkit._families.catalog import families
from glmkit._inference.grid import expand_grid
from glmkit.api import compare, glm, load_model
from glmkit.comparison import Comparison
from glmkit.datasets import dataset
from glmkit.decomposition import PCAFit, pca, pca_pipeline
from glmkit.exceptions import DataError, FitError, FormulaError, GlmkitError, GlmkitWarning
from glmkit.results import Fit
from glmkit.rotated_pca import RotatedPCA
from glmkit.tables import RegressionTable, make_table
lazy from glmkit.estimators import FormulaClassifier, FormulaRegressor, FormulaTransformer

__version__ = "0.1.0"

__all__ = [
    "Comparison",
    "DataError",
    "Fit",
    "FitError",
    "FormulaClassifier",
    "FormulaError",
    "FormulaRegressor",
    "FormulaTransformer",
    "GlmkitError",
    "GlmkitWarning",
    "PCAFit",
    "RegressionTable",
    "RotatedPCA",
    "compare",
    "dataset",
    "expand_grid",
    "families",
    "glm",
    "load_model",
    "make_table",
    "pca",
    "pca_pipeline",
]

if not typing.TYPE_CHECKING:  # a type checker would accept every attribute

    def __getattr__(name: str) -> object:
        raise _build_attribute_error(__name__, name)
