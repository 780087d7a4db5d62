"""Forms of recent operators that ONNX's cases leave out, answered by its reference code."""

import io
import itertools

import numpy as np
from casekit import Case, build_model, case, f32, i64, node, noise
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from PIL import Image


def answered(nodes, inputs, consts=None, opset=29):
    """A case whose outputs are all the results that no node reads."""
    read = {name for item in nodes for name in item.input}
    names = [name for item in nodes for name in item.output if name and name not in read]
    draft = Case(nodes, inputs, dict.fromkeys(names, f32(0)), consts or {}, opset)
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(build_model("draft", "", draft)).run(None, inputs)
    draft.outputs = dict(zip(names, map(np.asarray, results), strict=True))
    return draft


@case
def every_gguf_format(rng):
    """Random bytes reach each field, most rows of each codebook, and scales that are not finite."""
    nodes, inputs = [], {}
    for identifier, kind in GGUF_FORMATS.items():
        name, (elements, size) = identifier.split(":")[1], GGUF_BLOCK_SIZES[kind]
        blocks = 128 if name.startswith(("iq1", "iq2", "iq3")) else 12
        inputs[name] = rng.randint(0, 256, blocks * size).astype(np.uint8)
        shape = [2, blocks // 2 * elements]
        nodes.append(node("DequantizePacked", name, f"y_{name}", format=identifier, shape=shape))
    return answered(nodes, inputs)


@case
def gguf_weights_in_a_product(rng):
    """Constant blocks, which a rewrite turns into integers and scales."""
    payload = np.insert(rng.randint(0, 256, (4, 16), np.uint8), [0, 0], [0x00, 0x30], axis=1)
    nodes = [
        node("DequantizePacked", "payload", "w", format="gguf:q4_0", shape=[2, 64]),
        node("Gemm", "x w", "y", transB=1),
    ]
    return answered(nodes, {"x": noise(rng, 3, 64)}, {"payload": payload.ravel()})


@case
def packing_of_every_width(rng):
    """Fields of up to 63 bits straddle bytes and words, along each axis."""
    forms = [{"bits": bits} for bits in range(1, 9)]
    forms += [
        {"radix": r, "group_size": g} for r, g in ((3, 5), (3, 39), (2, 62), (256, 7), (7, 1))
    ]
    nodes, inputs, dims = [], {}, (3, 70, 2)
    for n, (form, storage) in enumerate(itertools.product(forms, (2, 12))):
        axis = (1, -2, 0, -1, 1)[n % 5]
        inputs[f"x{n}"] = rng.randint(0, form.get("radix") or 2 ** form["bits"], dims, np.uint8)
        nodes += [
            node("Pack", f"x{n}", f"p{n}", axis=axis, output_type=storage, **form),
            node("Identity", f"p{n}", f"words{n}"),
            node("Unpack", f"p{n} count{axis % 3}", f"codes{n}", axis=axis, **form),
        ]
    return answered(nodes, inputs, {f"count{axis}": i64(dim) for axis, dim in enumerate(dims)})


@case
def grouped_matmul_with_uneven_groups(rng):
    """One group has most of the tokens, one has two and one has none."""
    groups = np.concatenate([rng.choice([0, 3], 58, p=[0.9, 0.1]), [1, 1]]).reshape(20, 3)
    weights = noise(rng, 4, 37, 21)
    return answered(
        [
            node("GroupedMatMul", "x w groups bias", "y"),
            node("GroupedMatMul", "x transposed groups", "z", transB=1),
        ],
        {"x": noise(rng, 20, 37), "groups": i64(groups)},
        {"w": weights, "transposed": weights.swapaxes(1, 2), "bias": noise(rng, 4, 21)},
    )


@case
def gemm_of_any_rank_on_every_kernel(rng):
    """Packed, 8-bit and blockwise weights, whose kernels once took A only as a matrix."""
    nodes = [
        node("DequantizeLinear", "levels unit zero", "bytes"),
        node("DequantizeLinear", "levels scales", "blocks", axis=0, block_size=32),
    ]
    inputs = {"vector": noise(rng, 64), "stack": noise(rng, 2, 3, 64), "swap": noise(rng, 2, 64, 3)}
    for a in inputs:
        transposed = int(a != "stack")
        nodes += [
            node("QuantizeLinear", f"{a} unit zero", f"{a}_q"),
            node("DequantizeLinear", f"{a}_q unit zero", f"{a}_dq"),
            node("Gemm", f"{a}_dq bytes bias", f"{a}_by_bytes", transA=transposed),
            node("Gemm", f"{a} w bias", f"{a}_sum", transA=transposed, alpha=0.5),
            node("Relu", f"{a}_sum", f"{a}_by_floats"),
        ]
    nodes.append(node("Gemm", "stack blocks bias", "by_blocks"))
    consts = {
        "w": noise(rng, 64, 9),
        "levels": rng.randint(-8, 8, (64, 9)).astype(np.int8),
        "scales": noise(rng, 2, 9),
        "bias": noise(rng, 9),
        "unit": f32(1 / 16),
        "zero": np.int8(0),
    }
    return answered(nodes, inputs, consts)


@case
def scatter_means_of_each_kind(rng):
    """Integers round down, and rows that no index names stay."""
    nodes = []
    inputs = {"rows": rng.randint(-6, -1, (11, 1), np.int32), "at": i64(rng.randint(0, 5, (11, 3)))}
    for name in "float32", "float64", "int8", "uint8", "int64":
        inputs[name] = (rng.randint(-128, 128, (6, 3))).astype(name)
        inputs[f"new_{name}"] = (rng.randint(-128, 128, (11, 3))).astype(name)
        nodes += [
            node("ScatterND", f"{name} rows new_{name}", f"nd_{name}", reduction="mean"),
            node("ScatterElements", f"{name} at new_{name}", f"each_{name}", reduction="mean"),
        ]
    return answered(nodes, inputs)


@case
def linear_attention_states_with_shared_keys(rng):
    """Value heads share keys over a batch, and each token's state is an output."""
    inputs = {"q": 4, "k": 4, "v": 18, "decay": 12, "beta": 6}
    inputs = {name: f32(rng.uniform(0.1, 0.5, (2, 3, size))) for name, size in inputs.items()}
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    attention = node("LinearAttention", "q k v _ decay beta", "y state states", **heads)
    return answered([attention], inputs)


@case
def behaviour_that_was_spelled_out_later(rng):
    """The specification settled these without giving the operators new versions."""
    return answered(
        [
            node("Einsum", "x x", "capitals_first", equation="aB,bA"),
            node("DynamicQuantizeLinear", "zeros", "levels scale zero"),
            node("STFT", "signal step", "whole_signal"),
        ],
        {"x": noise(rng, 2, 3), "zeros": f32([0, 0]), "signal": f32([[[1], [2], [4]]])},
        {"step": i64(1)},
    )


def turned_photo(rng, file_format, **options):
    """A grey picture of 8 by 16 pixels, whose EXIF asks for a quarter turn."""
    # Each block of 8 by 8 is one shade, so every JPEG decoder gives the same numbers.
    pixels = np.uint8(np.kron(rng.permutation(256)[:2], np.ones((8, 8))))
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(pixels).convert("RGB").save(file, file_format, exif=exif, **options)
    encoded = np.frombuffer(file.getvalue(), np.uint8)
    return answered([node("ImageDecoder", "file", "picture")], {"file": encoded})


@case
def image_decoder_leaves_a_jpeg_unturned(rng):
    """The reference ignores the EXIF of a photo."""
    return turned_photo(rng, "JPEG", quality=100)


@case
def image_decoder_leaves_a_png_unturned(rng):
    """It ignores an eXIf chunk too."""
    return turned_photo(rng, "PNG")


@case
def image_decoder_leaves_a_webp_unturned(rng):
    """It ignores an EXIF chunk too."""
    return turned_photo(rng, "WEBP", lossless=True)


@case
def image_decoder_turns_a_tiff(rng):
    """A TIFF's orientation is part of its format."""
    return turned_photo(rng, "TIFF")
