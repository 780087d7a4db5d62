"""Expand, ConstantOfShape, SplitToSequence, Pad, Tile and Resize."""

import numpy as np
from casekit import Case, case, f32, i64, node, ramp, strings


@case
def expand_broadcasts_both_ways(rng):
    """A 1 in Expand's run-time shape keeps the input's extent, and the shape may be shorter."""
    x = ramp(2, 3, 1)
    return Case(
        [node("Expand", "x longer", "y"), node("Expand", "x shorter", "z")],
        inputs={"x": x, "longer": i64([2, 1, 1, 4]), "shorter": i64([1, 2])},
        outputs={"y": np.broadcast_to(x, (2, 2, 3, 4)), "z": np.broadcast_to(x, (2, 3, 2))},
        opset=13,
    )


@case
def expand_one_against_zero(rng):
    """Broadcasting 1 against 0 gives 0, whichever side of Expand holds the 0."""
    return Case(
        [node("Expand", "row to_none", "y"), node("Expand", "empty to_wide", "z")],
        inputs={"row": ramp(1, 3), "empty": ramp(0, 1)},
        consts={"to_none": i64([0, 1]), "to_wide": i64([2, 1, 4])},
        outputs={"y": ramp(0, 3), "z": ramp(2, 0, 4)},
        opset=13,
    )


@case
def constantofshape_of_scalar(rng):
    """An empty shape makes ConstantOfShape give a scalar, by default a float32 zero."""
    return Case(
        [
            node("Shape", "x", "shape"),
            node("ConstantOfShape", "shape", "zero"),
            node("ConstantOfShape", "shape", "big", value=i64([2**53 + 1])),
        ],
        inputs={"x": f32(5)},
        outputs={"zero": f32(0), "big": i64(2**53 + 1)},
        opset=9,
    )


@case
def splittosequence_short_last_chunk(rng):
    """A scalar split that does not divide a negative axis leaves a shorter last chunk."""
    x = ramp(2, 7, 2)
    return Case(
        [node("SplitToSequence", "x split", "parts", axis=-2)],
        inputs={"x": x, "split": i64(3)},
        outputs={"parts": [x[:, :3], x[:, 3:6], x[:, 6:]]},
        opset=11,
    )


@case
def splittosequence_scalar_split_ignores_keepdims(rng):
    """keepdims=0 is ignored when split is given, even when split is the scalar 1."""
    x = ramp(2, 3)
    return Case(
        [
            node("SplitToSequence", "x split", "parts", axis=1, keepdims=0),
            node("SequenceAt", "parts last", "y"),
            node("SequenceLength", "parts", "count"),
        ],
        inputs={"x": x},
        consts={"split": i64(1), "last": i64(-1)},
        outputs={"y": x[:, 2:], "count": i64(3)},
    )


@case
def pad_negative_crops(rng):
    """Negative pads remove elements while positive pads on the same axes add them."""
    x = ramp(4, 5)
    return Case(
        [node("Pad", "x pads value", "y")],
        inputs={"x": x, "pads": i64([-1, 2, 1, -3])},
        consts={"value": f32(-7)},
        outputs={"y": np.pad(x[1:, :-3], [(0, 1), (2, 0)], constant_values=-7)},
        opset=13,
    )


@case
def pad_reflect_wider_than_axis(rng):
    """Reflection continues back and forth, as in numpy.pad, when the pad outgrows the axis."""
    x = ramp(2, 3)
    return Case(
        [node("Pad", "x pads", "y", mode="reflect")],
        inputs={"x": x},
        consts={"pads": i64([2, 3, 0, 5])},
        outputs={"y": np.pad(x, [(2, 0), (3, 5)], "reflect")},
    )


@case
def pad_opset2_attributes(rng):
    """Before opset 11 Pad takes its amounts and its fill value from attributes."""
    x = ramp(3, 4)
    return Case(
        [
            node("Pad", "x", "filled", pads=[0, 2, 1, 0], value=1.5),
            node("Pad", "x", "mirrored", pads=[2, 0, 0, 1], mode="reflect"),
        ],
        inputs={"x": x},
        outputs={
            "filled": np.pad(x, [(0, 1), (2, 0)], constant_values=1.5),
            "mirrored": np.pad(x, [(2, 0), (0, 1)], "reflect"),
        },
        opset=9,
    )


@case
def tile_zero_repeats(rng):
    """A repeat count of 0 empties that axis while the other axes are still tiled."""
    x = ramp(2, 3)
    return Case(
        [node("Tile", "x repeats", "y"), node("Concat", "y tail", "z", axis=0)],
        inputs={"x": x, "repeats": i64([0, 2]), "tail": ramp(1, 6)},
        outputs={"y": ramp(0, 6), "z": ramp(1, 6)},
        opset=13,
    )


@case
def tile_strings(rng):
    """Tile repeats strings, including empty, long and non-ASCII ones."""
    x = strings([["", "größe"], ["a string of well over thirty-two bytes", "猫"]])
    return Case(
        [node("Tile", "x repeats", "y")],
        inputs={"x": x},
        consts={"repeats": i64([2, 3])},
        outputs={"y": np.tile(x, (2, 3))},
        opset=13,
    )


@case
def resize_nearest_on_a_tie(rng):
    """From 14 to 19, output 9 lies midway between inputs 6 and 7; the default takes the lower."""
    x = ramp(1, 1, 1, 14)
    sources = -((2 * 19 - (2 * np.arange(19) + 1) * 14) // (2 * 19))
    return Case(
        [node("Resize", "x _ _ sizes", "y", mode="nearest")],
        inputs={"x": x},
        consts={"sizes": i64([1, 1, 1, 19])},
        outputs={"y": x[..., sources]},
    )
