"""Models as converters, optimisers and graph editors write them, which onnxruntime runs."""

import numpy as np
from casekit import Case, case, conv, f32, node, noise, ramp
from onnx import numpy_helper

MICROSOFT = "com.microsoft"


@case
def fused_conv_with_hard_swish(rng):
    """A model that onnxruntime has optimised and saved."""
    x, w = noise(rng, 1, 2, 4, 4), noise(rng, 3, 2, 1, 1)
    y = conv(x, w)
    return Case(
        [node("FusedConv", "x w", "y", domain=MICROSOFT, activation="HardSwish")],
        inputs={"x": x},
        consts={"w": w},
        outputs={"y": f32(y * np.clip(y / 6 + 0.5, 0, 1))},
        domains={MICROSOFT: 1},
    )


@case
def image_scaler(rng):
    """Models converted from Core ML begin with this operator, which left the standard."""
    x = ramp(1, 3, 2, 2)
    return Case(
        [node("ImageScaler", "x", "y", scale=0.5, bias=[-1.0, 0.0, 2.0])],
        inputs={"x": x},
        outputs={"y": x * f32(0.5) + f32([-1, 0, 2])[:, None, None]},
        opset=7,
    )


@case
def inverse_of_a_batch(rng):
    """PyTorch users export torch.inverse as this operator."""
    x = noise(rng, 2, 3, 3) + 5 * np.eye(3, dtype=np.float32)
    return Case(
        [node("Inverse", "x", "y", domain=MICROSOFT)],
        inputs={"x": x},
        outputs={"y": np.linalg.inv(x)},
        domains={MICROSOFT: 1},
    )


@case
def domain_that_is_not_imported(rng):
    """Graph editors add a com.microsoft node and forget the import."""
    x = noise(rng, 2, 3)
    return Case(
        [node("QuickGelu", "x", "y", domain=MICROSOFT, alpha=1.0)],
        inputs={"x": x},
        outputs={"y": x / (1 + np.exp(-x))},
    )


@case
def initializer_listed_twice(rng):
    """Merging two graphs that share a weight lists it twice."""
    x, w = noise(rng, 2, 3), noise(rng, 3)
    return Case(
        [node("Add", "x w", "y")],
        inputs={"x": x},
        consts={"w": w, "again": numpy_helper.from_array(w, "w")},
        outputs={"y": x + w},
    )
