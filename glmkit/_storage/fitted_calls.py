"""Encodes what the calls in an expression learned from the training data, such as centres, knots and levels."""

from collections.abc import Iterator

import numpy as np

from glmkit._formula.call_sites import FittedCalls, Site
from glmkit._formula.encoders import Encoder, LevelEncoder, RangeEncoder
from glmkit._formula.patsy_transforms import PatsyState
from glmkit._formula.term_algebra import MAX_COEFFICIENT_COUNT
from glmkit._formula.transforms import (
    BSplineBasis,
    NaturalSplineBasis,
    PolynomialBasis,
    ScaleTransform,
    StatefulTransform,
)
from glmkit._storage.fields import Field, Record
from glmkit._storage.values import decode_levels, decode_value, encode_value, encode_values

_CUBIC_ATTRIBUTES = {"_name", "_cyclic", "_all_knots", "_constraints"}  # of patsy's cr and cc
_TENSOR_ATTRIBUTES = {"_constraints"}  # of patsy's te


def encode_fitted_calls(fitted: FittedCalls) -> list[Record]:
    records = [(site, {"type": "summary", "value": encode_value(value)}) for site, value in fitted.constants.items()]
    records += [(site, _encode_transform(transform)) for site, transform in fitted.transforms.items()]
    records += [(site, _encode_encoder(encoder)) for site, encoder in fitted.encoders.items()]
    return [_encode_site(site) | record for site, record in records]


def list_custom_state(fitted: FittedCalls) -> Iterator[object]:
    """The attributes of the caller's own stateful transforms, which might hold rows."""
    for transform in fitted.transforms.values():
        if isinstance(transform, PatsyState) and _encode_patsy_spline(transform) is None:
            yield from transform.attributes.values()


def _encode_site(site: Site) -> Record:
    return {"call": site} if isinstance(site, int) else {"call": site[0], "position": site[1]}


def _encode_encoder(encoder: Encoder) -> Record:
    if isinstance(encoder, LevelEncoder):
        return {"type": "levels", "levels": encode_values(encoder.levels)}
    assert isinstance(encoder, RangeEncoder)
    return {"type": "range", "minimum": encoder.minimum, "maximum": encoder.maximum}


def _encode_transform(transform: StatefulTransform | PatsyState) -> Record:
    match transform:
        case ScaleTransform():
            return {"type": "scale", "center": float(transform.center), "scale": float(transform.scale)}
        case PolynomialBasis() if transform.raw:
            return {"type": "powers", "degree": transform.degree}
        case PolynomialBasis():
            return {
                "type": "polynomial",
                "origin": transform.origin,
                "centers": transform.centers,
                "norms": transform.norms,
            }
        case BSplineBasis():
            return {
                "type": "natural_spline" if isinstance(transform, NaturalSplineBasis) else "b_spline",
                "degree": transform.degree,
                "origin": transform.origin,
                "width": transform.width,
                "knots": transform.knot_sequence,
                "combinations": transform.coefficients,
            }
    assert isinstance(transform, PatsyState), f"The file format lacks {type(transform).__name__}."
    record = _encode_patsy_spline(transform) or {
        "type": "custom",
        "attributes": {name: encode_value(value) for name, value in transform.attributes.items()},
    }
    return record | {"row_shape": transform.row_shape}


def _encode_patsy_spline(state: PatsyState) -> Record | None:
    attributes = state.attributes
    if attributes.keys() == _TENSOR_ATTRIBUTES:
        return {"type": "tensor_product", "constraints": _to_optional_array(attributes["_constraints"])}
    if attributes.keys() != _CUBIC_ATTRIBUTES:
        return None
    return {
        "type": "cubic_spline",
        "cyclic": attributes["_cyclic"],
        "knots": _to_optional_array(attributes["_all_knots"]),
        "constraints": _to_optional_array(attributes["_constraints"]),
    }


def _to_optional_array(values: object) -> object:
    return None if values is None else np.asarray(values, dtype=float)


def decode_fitted_calls(field: Field) -> FittedCalls:
    fitted = FittedCalls()
    for call in field.read_list():
        site = call["call"].read_integer(1)
        match kind := call["type"].read_string():
            case "summary":
                fitted.constants[site] = decode_value(call["value"])
            case "levels" | "range":
                fitted.encoders[site, call["position"].read_integer()] = _decode_encoder(call, kind)
            case "cubic_spline" | "tensor_product" | "custom":
                shape = call["row_shape"].read_index_tuple(MAX_COEFFICIENT_COUNT + 1)
                fitted.transforms[site] = PatsyState(_decode_patsy_attributes(call, kind), shape)
            case _:
                fitted.transforms[site] = _decode_transform(call, kind)
    return fitted


def _decode_encoder(field: Field, kind: str) -> Encoder:
    if kind == "levels":
        encoder = LevelEncoder()
        encoder.levels = decode_levels(field["levels"])
        return encoder
    extent = RangeEncoder()
    extent.minimum, extent.maximum = field["minimum"].read_number(), field["maximum"].read_number()
    return extent


def _decode_transform(field: Field, kind: str) -> StatefulTransform:
    match kind:
        case "scale":
            return ScaleTransform(field["center"].read_number(), field["scale"].read_number())
        case "powers":
            return PolynomialBasis(field["degree"].read_integer(), raw=True)
        case "polynomial":
            centers = field["centers"].read_array(None)
            polynomial = PolynomialBasis(len(centers) - 1)
            polynomial.origin, polynomial.centers = field["origin"].read_number(), centers.tolist()
            polynomial.norms = field["norms"].read_array(len(centers)).tolist()
            return polynomial
        case "b_spline" | "natural_spline":
            degree = field["degree"].read_integer()
            spline = BSplineBasis(degree=degree) if kind == "b_spline" else NaturalSplineBasis()
            spline.origin, spline.width = field["origin"].read_number(), field["width"].read_number()
            spline.knot_sequence = field["knots"].read_array(None)
            spline.coefficients = field["combinations"].read_array(len(spline.knot_sequence) - spline.degree - 1, None)
            return spline
    raise field["type"].build_error("a type of fitted call that the format defines")


def _decode_patsy_attributes(field: Field, kind: str) -> dict[str, object]:
    if kind == "custom":
        return {name: decode_value(value) for name, value in field["attributes"].read_mapping().items()}
    constraints = field["constraints"].read_optional(lambda matrix: matrix.read_array(None, None))
    if kind == "tensor_product":
        return {"_constraints": constraints}
    knots = field["knots"].read_array(None)
    if len(knots) > MAX_COEFFICIENT_COUNT:
        raise field["knots"].build_error(f"at most {MAX_COEFFICIENT_COUNT:,} knots")
    return {"_cyclic": field["cyclic"].read_boolean(), "_all_knots": knots, "_constraints": constraints}
