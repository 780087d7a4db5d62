"""Chains of nodes that only resemble a simpler computation."""

import numpy as np
from casekit import (
    Case,
    batch_norm,
    case,
    conv,
    f32,
    i64,
    node,
    noise,
    pad_hw,
    ramp,
    sigmoid,
    windows,
)


@case
def zero_pad_then_maxpool(rng):
    """Zeros added by Pad take part in MaxPool, unlike MaxPool's own padding."""
    x = -ramp(1, 1, 4, 4)
    return Case(
        [
            node("Pad", "x pads", "padded"),
            node("MaxPool", "padded", "y", kernel_shape=[2, 2], strides=[2, 2]),
        ],
        inputs={"x": x},
        consts={"pads": i64([0, 0, 1, 1, 0, 0, 1, 1])},
        outputs={"y": windows(pad_hw(x, (1, 1), (1, 1)), (2, 2), (2, 2)).max((4, 5))},
        opset=13,
    )


@case
def conv_batchnorm_shared_weights(rng):
    """Two Convs share one weight tensor and each has its own BatchNormalization."""
    a, b, w = noise(rng, 1, 2, 3, 3), noise(rng, 1, 2, 3, 3), noise(rng, 2, 2, 2, 2)
    first = {"s1": f32([2, -0.5]), "b1": f32([1, 3]), "m1": f32([0.5, -1]), "v1": f32([4, 0.25])}
    second = {"s2": f32([0.25, 3]), "b2": f32([-2, 1]), "m2": f32([2, 0.5]), "v2": f32([1, 9])}
    return Case(
        [
            node("Conv", "a w", "ca"),
            node("BatchNormalization", "ca s1 b1 m1 v1", "y"),
            node("Conv", "b w", "cb"),
            node("BatchNormalization", "cb s2 b2 m2 v2", "z"),
        ],
        inputs={"a": a, "b": b},
        consts={"w": w, **first, **second},
        outputs={
            "y": batch_norm(conv(a, w), *first.values()),
            "z": batch_norm(conv(b, w), *second.values()),
        },
    )


@case
def intermediates_are_also_outputs(rng):
    """Each step of x * Sigmoid(1.702 * x) keeps its own value when it is a graph output."""
    x, alpha = noise(rng, 2, 5), f32(1.702)
    gate = sigmoid(x * alpha)
    return Case(
        [
            node("Mul", "x alpha", "scaled"),
            node("Sigmoid", "scaled", "gate"),
            node("Mul", "x gate", "y"),
        ],
        inputs={"x": x},
        consts={"alpha": alpha},
        outputs={"y": x * gate, "scaled": x * alpha, "gate": gate},
    )


@case
def identity_transpose_before_gemm(rng):
    """Transpose with perm [0, 1] changes nothing, so the Gemm sees the matrix as it was."""
    x, w, b = noise(rng, 3, 3), noise(rng, 3, 2), noise(rng, 2)
    return Case(
        [node("Transpose", "x", "same", perm=[0, 1]), node("Gemm", "same w b", "y")],
        inputs={"x": x},
        consts={"w": w, "b": b},
        outputs={"y": x @ w + b},
        opset=13,
    )


@case
def initializer_is_default_for_weight(rng):
    """An initializer that is also a graph input is only a default, and a fed value replaces it."""
    x, default, fed = noise(rng, 2, 3), noise(rng, 4, 3), noise(rng, 4, 3)
    return Case(
        [node("Transpose", "w", "wt"), node("MatMul", "x wt", "y")],
        inputs={"x": x},
        consts={"w": default},
        outputs={"y": x @ default.T},
        overrides={"w": fed},
        overridden_outputs={"y": x @ fed.T},
    )


@case
def adding_and_removing_a_large_number_rounds(rng):
    """(x + 1.5 * 2**23) - 1.5 * 2**23 is a way to write Round; the two shifts may not be merged."""
    x = f32([[0.3, 1.7, -2.2, 5.4]])
    return Case(
        [node("MatMul", "x eye", "p"), node("Add", "p magic", "q"), node("Sub", "q magic", "y")],
        inputs={"x": x},
        consts={"eye": np.eye(4, dtype=np.float32), "magic": f32(12582912)},
        outputs={"y": np.round(x)},
    )


@case
def clip_without_a_top_is_not_hard_swish(rng):
    """x * Clip(x, 0, the largest float) is a squared Relu, also for small x."""
    x = f32([1e-4, 2e-4, -1e-4, 3e-4])
    return Case(
        [
            node("Clip", "x low high", "c"),
            node("Mul", "x c", "square"),
            node("Sqrt", "square", "root"),
            node("Mul", "root gain", "y"),
        ],
        inputs={"x": x},
        consts={"low": f32(0), "high": f32(np.finfo(np.float32).max), "gain": f32(1e4)},
        outputs={"y": f32([1, 2, 0, 3])},
    )
