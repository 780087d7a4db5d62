"""Values that a narrower type or a faster method would spoil."""

import numpy as np
from casekit import Case, case, conv, f32, i64, node, noise, pad_hw
from onnx import TensorProto


def f16(values):
    return np.array(values, np.float16)


@case
def float16_norm_with_a_cast_on_one_side(rng):
    """The squares of float16 activations pass 65,504, but their root mean square does not."""
    x = f16(noise(rng, 2, 16) * 400)
    wide = f32(x)
    return Case(
        [
            node("Pow", "x two", "squares"),
            node("ReduceMean", "squares", "mean", axes=[-1]),
            node("Sqrt", "mean", "root"),
            node("Cast", "root", "wide_root", to=TensorProto.FLOAT),
            node("Cast", "x", "wide", to=TensorProto.FLOAT),
            node("Div", "wide wide_root", "scaled"),
            node("Cast", "scaled", "y", to=TensorProto.FLOAT16),
        ],
        inputs={"x": x},
        consts={"two": f16(2)},
        outputs={"y": f16(wide / np.sqrt((wide**2).mean(-1, keepdims=True)))},
        opset=14,
    )


@case
def float16_sum_then_divide(rng):
    """Mean pooling whose sum does not fit in float16."""
    x = f16(300 + noise(rng, 1, 512, 4))
    return Case(
        [node("ReduceSum", "x axis", "sum", keepdims=0), node("Div", "sum count", "y")],
        inputs={"x": x},
        consts={"axis": i64([1]), "count": f16(512)},
        outputs={"y": f16(f32(x).mean(1))},
    )


def cast(source, result, to):
    return node("Cast", source, result, to=to)


@case
def float16_mean_of_squares_made_in_float32(rng):
    """Only Pow was left in float32. Its results overflow float16, but the norm's do not."""
    x = f16(noise(rng, 2, 16) * 400)
    return Case(
        [
            cast("x", "x32", TensorProto.FLOAT),
            node("Pow", "x32 two", "squares32"),
            cast("squares32", "squares", TensorProto.FLOAT16),
            node("ReduceMean", "squares", "mean", axes=[-1]),
            node("Sqrt", "mean", "rms"),
            node("Div", "x rms", "y"),
        ],
        inputs={"x": x},
        consts={"two": f32(2)},
        outputs={"y": f16(f32(x) / np.sqrt(np.mean(f32(x) ** 2, -1, keepdims=True)))},
        opset=14,
    )


@case
def float16_residual_gains_a_large_float32_projection(rng):
    """The projection overflows float16, and the LayerNormalization after it brings it back."""
    x, w = f16(noise(rng, 3, 32) * 100), noise(rng, 32, 32) * 200
    stream = np.float64(x) + np.float64(x) @ w
    centred = stream - stream.mean(-1, keepdims=True)
    return Case(
        [
            cast("x", "x32", TensorProto.FLOAT),
            node("MatMul", "x32 w", "projected32"),
            cast("projected32", "projected", TensorProto.FLOAT16),
            node("Add", "projected x", "stream"),
            cast("stream", "stream32", TensorProto.FLOAT),
            node("LayerNormalization", "stream32 gain", "y32"),
            cast("y32", "y", TensorProto.FLOAT16),
        ],
        inputs={"x": x},
        consts={"w": w, "gain": np.ones(32, np.float32)},
        outputs={"y": f16(centred / stream.std(-1, keepdims=True))},
    )


@case
def four_bit_weights_ignore_a_massive_activation(rng):
    """The weights for one input of 60,000 are zero, so only its small neighbours count."""
    x, weights = f32(rng.standard_normal((1, 64)) / 20), rng.randint(-8, 8, (16, 64))
    x[0, 5], weights[:, 5] = 60000, 0
    nibbles = np.uint8(weights + 8).reshape(16, 2, 16, 2)
    attributes = {"K": 64, "N": 16, "bits": 4, "block_size": 32}
    return Case(
        [node("MatMulNBits", "x packed scales", "y", domain="com.microsoft", **attributes)],
        inputs={"x": x},
        consts={"packed": nibbles[..., 0] | nibbles[..., 1] << 4, "scales": f32([1 / 16] * 32)},
        outputs={"y": f32(np.float64(x) @ weights.T / 16)},
        domains={"com.microsoft": 1},
    )


@case
def conv_counts_a_mask_exactly(rng):
    """A partial convolution asks where the count of valid pixels is exactly zero."""
    mask = np.ones((1, 64, 32, 32), np.float32)
    mask[:, :, 5:22, 7:26] = 0
    ones = np.ones((64, 64, 3, 3), np.float32)
    return Case(
        [node("Conv", "mask ones", "count", pads=[1] * 4), node("Equal", "count zero", "hole")],
        inputs={"mask": mask},
        consts={"ones": ones, "zero": f32(0)},
        outputs={"hole": conv(pad_hw(mask, (1, 1), (1, 1)), ones) == 0},
    )


@case
def conv_keeps_nan_inside_its_windows(rng):
    """One missing value in a depth map spoils only the nine outputs that see it."""
    x, w = noise(rng, 1, 64, 32, 32), noise(rng, 64, 64, 3, 3)
    x[0, 3, 14, 17] = np.nan
    return Case(
        [node("Conv", "x w", "y", pads=[1] * 4), node("IsNaN", "y", "spoiled")],
        inputs={"x": x},
        consts={"w": w},
        outputs={"spoiled": np.isnan(conv(pad_hw(x, (1, 1), (1, 1)), w))},
    )
