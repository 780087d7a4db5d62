"""Windows, empty axes, wide integers, infinities, rounding, recurrence and trees."""

import numpy as np
from casekit import (
    INT64_MAX,
    INT64_MIN,
    ML,
    Case,
    case,
    conv_transpose,
    f32,
    i64,
    lstm_final_state,
    node,
    noise,
    pad_hw,
    ramp,
    softmax,
    windows,
)


@case
def resize_nearest_on_exact_ties(rng):
    """Halving with half_pixel lands midway between pixels, where nearest_mode decides."""
    x = ramp(1, 1, 4, 6)
    low, high = x[:, :, ::2, ::2], x[:, :, 1::2, 1::2]
    expected = {"round_prefer_floor": low, "round_prefer_ceil": high, "floor": low, "ceil": high}
    return Case(
        [node("Resize", "x _ _ sizes", mode, nearest_mode=mode) for mode in expected],
        inputs={"x": x},
        consts={"sizes": i64([1, 1, 2, 3])},
        outputs=expected,
        opset=13,
    )


@case
def averagepool_ceil_overhang(rng):
    """count_include_pad counts the pads but not the part of a ceil_mode window beyond them."""
    x = ramp(1, 1, 6, 6)
    # NaN marks the row and column that the last windows reach beyond the padding.
    padded = pad_hw(pad_hw(x, (1, 1), (1, 1)), (0, 1), (0, 1), np.nan)
    pool = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    return Case(
        [node("AveragePool", "x", "y", ceil_mode=1, count_include_pad=1, **pool)],
        inputs={"x": x},
        outputs={"y": np.nanmean(windows(padded, (3, 3), (2, 2)), (4, 5))},
        opset=17,
    )


@case
def convtranspose_output_shape_odd_padding(rng):
    """With output_shape and no auto_pad, an odd total padding puts the extra one at the start."""
    x, w = noise(rng, 1, 2, 3, 3), noise(rng, 2, 1, 3, 3)
    return Case(
        [node("ConvTranspose", "x w", "y", strides=[2, 2], output_shape=[6, 4])],
        inputs={"x": x},
        consts={"w": w},
        outputs={"y": conv_transpose(x, w, (2, 2))[:, :, 1:, 2:-1]},
        opset=13,
    )


@case
def slice_backward_to_int64_min(rng):
    """Stepping backward, INT64_MAX starts at the last element and INT64_MIN ends past the first."""
    x = ramp(3, 7)
    return Case(
        [node("Slice", "x starts ends axes steps", "y")],
        inputs={"x": x},
        consts={
            "starts": i64([INT64_MAX, -1]),
            "ends": i64([INT64_MIN, INT64_MIN + 1]),
            "axes": i64([-1, 0]),
            "steps": i64([-3, -1]),
        },
        outputs={"y": x[::-1, ::-3]},
        opset=13,
    )


@case
def softmax_opset11_flattens(rng):
    """Before opset 13 Softmax normalises over axis 1, its default, and all later axes together."""
    x = noise(rng, 2, 3, 4)
    return Case(
        [node("Softmax", "x", "y")], inputs={"x": x}, outputs={"y": softmax(x, (1, 2))}, opset=11
    )


@case
def empty_axis_sums_to_zero(rng):
    """MatMul and ReduceSum over an axis of length 0 give zeros, not an empty tensor."""
    return Case(
        [node("MatMul", "a b", "product"), node("ReduceSum", "a axes", "total", keepdims=0)],
        inputs={"a": ramp(2, 0), "b": ramp(0, 3)},
        consts={"axes": i64([1])},
        outputs={"product": np.zeros((2, 3), np.float32), "total": f32([0, 0])},
        dynamic=True,
    )


@case
def int64_arithmetic_beyond_2_53(rng):
    """Add, Mod and ReduceSum on int64 are exact where a double would round."""
    a, b = i64([2**53 + 1, -(2**60) - 3, 2**62 + 5]), i64([2, 196613, -7])
    return Case(
        [node("Add", "a b", "sum"), node("Mod", "a b", "rest"), node("ReduceSum", "a", "total")],
        inputs={"a": a, "b": b},
        outputs={"sum": a + b, "rest": a % b, "total": a.sum(keepdims=True)},
    )


@case
def logsumexp_with_minus_infinity(rng):
    """ReduceLogSumExp skips -inf terms, and a row of nothing else gives -inf rather than NaN."""
    x = f32([[-np.inf, -np.inf, -np.inf], [-np.inf, 1, 2], [-np.inf, -np.inf, -3]])
    return Case(
        [node("ReduceLogSumExp", "x axes", "y", keepdims=0)],
        inputs={"x": x},
        consts={"axes": i64([1])},
        outputs={"y": np.logaddexp.reduce(x, 1)},
    )


@case
def quantize_ties_and_saturation(rng):
    """QuantizeLinear rounds ties to even before adding an odd zero point, then clamps to int8."""
    x = f32([0.25, 0.75, 1.25, 1.75, -0.25, -0.75, -1.25, 61.75, 62.5, 1e6, -65.5, -66, -1e6])
    return Case(
        [node("QuantizeLinear", "x scale zero", "y")],
        inputs={"x": x},
        consts={"scale": f32(0.5), "zero": np.array(3, np.int8)},
        outputs={"y": np.clip(np.rint(x / 0.5) + 3, -128, 127).astype(np.int8)},
        opset=13,
    )


@case
def lstm_stops_at_sequence_lens(rng):
    """The final LSTM state of each batch entry is the state after its own last step."""
    x, lengths = noise(rng, 4, 3, 2), np.array([4, 1, 3], np.int32)
    w, r, b = noise(rng, 1, 8, 2) / 2, noise(rng, 1, 8, 2) / 2, noise(rng, 1, 16) / 2
    zero = f32([0, 0])
    h, c = zip(
        *(lstm_final_state(x[:n, k], w[0], r[0], b[0], zero, zero) for k, n in enumerate(lengths)),
        strict=True,
    )
    return Case(
        [node("LSTM", "x w r b lengths", "_ h c", hidden_size=2)],
        inputs={"x": x, "lengths": lengths},
        consts={"w": w, "r": r, "b": b},
        outputs={"h": f32([h]), "c": f32([c])},
        opset=14,
    )


@case
def tree_regressor_nan_and_equality(rng):
    """NaN follows each node's own flag, and a value on the threshold passes <= but not <."""
    x = f32([[1, 9], [np.nan, 9], [2, 5], [2, 4], [2, np.nan]])
    tree = node(
        "TreeEnsembleRegressor",
        "x",
        "y",
        domain=ML,
        n_targets=1,
        base_values=[0.5],
        nodes_treeids=[0] * 5,
        nodes_nodeids=[0, 1, 2, 3, 4],
        nodes_modes=["BRANCH_LEQ", "LEAF", "BRANCH_LT", "LEAF", "LEAF"],
        nodes_featureids=[0, 0, 1, 0, 0],
        nodes_values=[1.0, 0.0, 5.0, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 3, 0, 0],
        nodes_falsenodeids=[2, 0, 4, 0, 0],
        nodes_missing_value_tracks_true=[1, 0, 0, 0, 0],
        target_treeids=[0] * 3,
        target_nodeids=[1, 3, 4],
        target_ids=[0] * 3,
        target_weights=[10.0, 20.0, 30.0],
    )
    return Case(
        [tree],
        inputs={"x": x},
        outputs={"y": f32([[10], [10], [30], [20], [30]]) + 0.5},
        domains={ML: 3},
    )
