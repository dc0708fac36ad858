"""Encodes a PCA and any rotation of it. Scores are never stored."""

import pandas as pd

from glmkit._formula.expressions import Expression
from glmkit._pca.components import Components
from glmkit._pca.model import PCAModel, build_component_names
from glmkit._pca.rotation import Rotation
from glmkit._pca.supplementary import Supplementary
from glmkit._pca.variables import Variable, Variables
from glmkit._storage.expressions import UserFunctions, decode_expression, encode_expression
from glmkit._storage.fields import Field, Record
from glmkit._storage.values import decode_value, decode_values, encode_value, encode_values


def encode_pca(source: PCAModel | Rotation) -> Record:
    model = source.model if isinstance(source, Rotation) else source
    components, correlations, centroids = (
        model.components,
        model.supplementary.correlations,
        model.supplementary.centroids,
    )
    return {
        "variables": [
            {"label": encode_value(label)}
            | (encode_expression(term, components.row_count) if isinstance(term, Expression) else {"column": term})
            for label, term in zip(model.variables.labels.tolist(), model.variables.terms)
        ],
        "rows": components.row_count,
        "dropped": model.dropped_count,
        "ddof": components.ddof,
        "scaled": model.is_scaled,
        "retained": model.component_count,
        "means": components.mean,
        "standard_deviations": components.variable_std,
        "scales": components.scale,
        "component_standard_deviations": components.component_std,
        "loadings": components.loadings,
        "supplementary": {
            "variables": encode_values(correlations.index.tolist()),
            "correlations": correlations.to_numpy(dtype=float),
            "levels": list(map(encode_values, centroids.index.tolist())),
            "centroids": centroids.to_numpy(dtype=float),
        },
        "rotation": {"method": source.method, "matrix": source.matrix} if isinstance(source, Rotation) else None,
    }


def decode_pca(document: Field, functions: UserFunctions) -> PCAModel | Rotation:
    fields = document["variables"].read_list()
    variables = Variables(
        tuple(_decode_variable(field, functions) for field in fields),
        pd.Index([decode_value(field["label"]) for field in fields]),
    )
    component_std = document["component_standard_deviations"].read_array(None)
    components = Components(
        row_count=document["rows"].read_integer(1),
        ddof=document["ddof"].read_integer(0, 2),
        mean=document["means"].read_array(len(fields)),
        variable_std=document["standard_deviations"].read_array(len(fields)),
        scale=document["scales"].read_array(len(fields)),
        component_std=component_std,
        loadings=document["loadings"].read_array(len(fields), len(component_std)),
    )
    count = document["retained"].read_integer(1, len(component_std) + 1)
    model = PCAModel(
        variables=variables,
        components=components,
        component_count=count,
        is_scaled=document["scaled"].read_boolean(),
        dropped_count=document["dropped"].read_optional(Field.read_integer),
        projected_columns=_decode_supplementary(document["supplementary"], count),
    )
    if (rotation := document["rotation"]).is_null:
        return model
    matrix = rotation["matrix"].read_array(None, None)
    if not 0 < len(matrix) == matrix.shape[1] <= len(component_std):
        raise rotation["matrix"].build_error(f"a square matrix of 1 to {len(component_std)} rows")
    return Rotation(model, rotation["method"].read_choice(("varimax", "promax", "oblimin")), matrix)


def _decode_variable(field: Field, functions: UserFunctions) -> Variable:
    return field["column"].read_string() if field["expression"].is_null else decode_expression(field, functions)


def _decode_supplementary(field: Field, component_count: int) -> Supplementary:
    columns, labels = pd.Index(build_component_names(component_count)), decode_values(field["variables"])
    keys = [tuple(decode_values(pair, 2)) for pair in field["levels"].read_list()]
    return Supplementary(
        pd.DataFrame(field["correlations"].read_array(len(labels), component_count, finite=False), labels, columns),
        pd.DataFrame(
            field["centroids"].read_array(len(keys), component_count, finite=False),
            pd.MultiIndex.from_tuples(keys, names=["variable", "level"]),
            columns,
        ),
    )
