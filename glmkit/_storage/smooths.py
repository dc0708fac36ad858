"""Encodes the fitted basis of a smooth."""

from glmkit._formula.smooths.bases import Basis, PiecewiseCubic, RadialBasis, TensorBasis
from glmkit._formula.smooths.call import SmoothCall
from glmkit._formula.smooths.options import SmoothOptions
from glmkit._formula.smooths.smooth import Smooth
from glmkit._storage.fields import Field, Record


def encode_smooth(call: SmoothCall, smooth: Smooth, omits_reference_level: bool) -> Record:
    return {
        "bs": call.options.kind,
        "k": call.options.sizes,
        "given_knots": call.options.knots,
        "by": call.by_name,
        "omits_reference_level": omits_reference_level,
        "limited_by_data": smooth.is_limited_by_data,
        "basis": _encode_basis(smooth.basis),
        "penalties": smooth.penalties,
    }


def decode_smooth_call(field: Field) -> SmoothCall:
    options = SmoothOptions(
        field["bs"].read_string(),
        tuple(size.read_integer(1) for size in field["k"].read_list()),
        tuple(field["given_knots"].read_array(None).tolist()),
    )
    return SmoothCall(options, field["by"].read_optional(Field.read_string))


def decode_smooth(field: Field, column_count: int) -> Smooth:
    penalties = tuple(tuple(penalty.read_array(column_count).tolist()) for penalty in field["penalties"].read_list())
    return Smooth(_decode_basis(field["basis"], column_count), penalties, field["limited_by_data"].read_boolean())


def _encode_basis(basis: Basis) -> Record:
    record: Record
    match basis:
        case PiecewiseCubic():
            record = {"type": "piecewise_cubic", "origin": basis.origin, "width": basis.width}
            record |= {"cyclic": basis.is_cyclic, "breaks": basis.breaks}
        case RadialBasis():
            record = {"type": "thin_plate_surface", "origin": basis.origin, "knots": basis.knots}
        case TensorBasis():
            record = {"type": "tensor_product", "margins": list(map(_encode_basis, basis.margins))}
    return record | {"combinations": basis.coefficients}


def _decode_basis(field: Field, column_count: int) -> Basis:
    kind = field["type"].read_choice(("piecewise_cubic", "thin_plate_surface", "tensor_product"))
    if kind == "piecewise_cubic":
        return _decode_piecewise_cubic(field, column_count)
    if kind == "thin_plate_surface":
        knots = field["knots"].read_array(2, None)
        coefficients = field["combinations"].read_array(knots.shape[1] + 3, column_count)
        return RadialBasis(origin=field["origin"].read_array(2), knots=knots, coefficients=coefficients)
    first, second = (_decode_piecewise_cubic(margin, None) for margin in field["margins"].read_list(2))
    product_count = first.column_count * second.column_count
    return TensorBasis(
        margins=(first, second), coefficients=field["combinations"].read_array(product_count, column_count)
    )


def _decode_piecewise_cubic(field: Field, column_count: int | None) -> PiecewiseCubic:
    breaks = field["breaks"].read_array(None)
    if len(breaks) < 2 or (breaks[1:] < breaks[:-1]).any():
        raise field["breaks"].build_error("two or more increasing numbers")
    return PiecewiseCubic(
        field["origin"].read_number(),
        field["width"].read_number(),
        breaks,
        field["combinations"].read_array(len(breaks) + 1, 4, column_count),
        field["cyclic"].read_boolean(),
    )
