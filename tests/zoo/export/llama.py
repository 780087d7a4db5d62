"""Writes a Llama-style model with 4-bit weights, in the form that onnxruntime-genai gives one.

usage: llama.py CONFIG SAFETENSORS ACCURACY_LEVEL OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

BLOCK = 32
POSITIONS = 2048

Array: TypeAlias = NDArray[Any]


def read_weights(path: Path) -> dict[str, Array]:
    """The tensors of a safetensors file of bfloat16, as their bits."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    data = np.frombuffer(content, np.uint8, offset=start)
    return {
        name: data[slice(*entry["data_offsets"])].view(np.uint16).reshape(entry["shape"])
        for name, entry in header.items()
    }


def two_to_a_byte(levels: Array) -> Array:
    even = np.pad(levels.astype(np.uint8), [(0, 0), (0, levels.shape[1] % 2)])
    return even[:, ::2] | even[:, 1::2] << 4


def quantize(matrix: Array) -> tuple[Array, Array, Array]:
    """The levels, scales and zero points of each row's blocks."""
    blocks = matrix.reshape(len(matrix), -1, BLOCK)
    low, high = np.minimum(blocks.min(2), 0), np.maximum(blocks.max(2), 0)
    scales = (high - low) / 15
    zeros = np.rint(-low / scales)
    levels = np.clip(np.rint(blocks / scales[..., None]) + zeros[..., None], 0, 15)
    return two_to_a_byte(levels.reshape(matrix.shape)), scales, two_to_a_byte(zeros)


class Builder:
    def __init__(self, config: dict[str, Any], weights: dict[str, Array], accuracy: int) -> None:
        self.config, self.weights, self.accuracy = config, weights, accuracy
        self.head_size = config["hidden_size"] // config["num_attention_heads"]
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def weight(self, name: str) -> Array:
        return (self.weights[f"model.{name}.weight"].astype(np.uint32) << 16).view(np.float32)

    def constant(self, value: Array) -> str:
        self.initializers.append(numpy_helper.from_array(value, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def add(self, operator: str, inputs: list[str], *more_outputs: str, **attributes: Any) -> str:
        domain, _, name = operator.rpartition(".")
        output = f"v{len(self.nodes)}"
        outputs = [output, *more_outputs]
        self.nodes.append(helper.make_node(name, inputs, outputs, domain=domain, **attributes))
        return output

    def project(self, x: str, *names: str) -> str:
        matrix = np.concatenate([self.weight(name) for name in names])
        levels, scales, zeros = quantize(matrix)
        parts = [levels.reshape(len(matrix), -1, BLOCK // 2), scales, zeros]
        return self.add(
            "com.microsoft.MatMulNBits",
            [x, *map(self.constant, parts)],
            K=matrix.shape[1],
            N=matrix.shape[0],
            bits=4,
            block_size=BLOCK,
            accuracy_level=self.accuracy,
        )

    def normalize(self, stream: str, change: str | None, name: str) -> tuple[str, str]:
        """The stream plus the change, normalised and as it is."""
        gain, epsilon = self.constant(self.weight(name)), self.config["rms_norm_eps"]
        if change is None:
            return self.add("SimplifiedLayerNormalization", [stream, gain], epsilon=epsilon), stream
        operator = "com.microsoft.SkipSimplifiedLayerNormalization"
        return self.add(operator, [stream, change, gain], "", "", name, epsilon=epsilon), name

    def positions(self) -> list[str]:
        """GroupQueryAttention's lengths, and its tables of cosines and sines."""
        one = self.constant(np.array([1]))
        lengths = self.add("ReduceSum", ["attention_mask", one], keepdims=0)
        shape = self.add("Shape", ["attention_mask"])
        total = self.add("Gather", [shape, self.constant(np.array(1))])
        counts = [self.add("Sub", [lengths, one]), total]
        rates = self.config["rope_theta"] ** -(np.arange(0, self.head_size, 2) / self.head_size)
        angles = np.outer(np.arange(POSITIONS), rates)
        return [self.add("Cast", [count], to=TensorProto.INT32) for count in counts] + [
            self.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)
        ]

    def attend(self, x: str, layer: int, positions: list[str]) -> str:
        prefix = f"layers.{layer}.self_attn"
        packed = self.project(x, *(f"{prefix}.{part}_proj" for part in "qkv"))
        mixed = self.add(
            "com.microsoft.GroupQueryAttention",
            [packed, "", "", *cache_names("past_key_values", layer), *positions],
            *cache_names("present", layer),
            num_heads=self.config["num_attention_heads"],
            kv_num_heads=self.config["num_key_value_heads"],
            do_rotary=1,
        )
        return self.project(mixed, f"{prefix}.o_proj")

    def feed_forward(self, x: str, layer: int) -> str:
        gate, up = (self.project(x, f"layers.{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        swish = self.add("Mul", [gate, self.add("Sigmoid", [gate])])
        return self.project(self.add("Mul", [swish, up]), f"layers.{layer}.mlp.down_proj")

    def caches(self, prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        dims = ["batch", self.config["num_key_value_heads"], length, self.head_size]
        return [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)
            for layer in range(self.config["num_hidden_layers"])
            for name in cache_names(prefix, layer)
        ]

    def build(self) -> onnx.ModelProto:
        table, *rest = map(self.constant, quantize(self.weight("embed_tokens")))
        stream = self.add(
            "com.microsoft.GatherBlockQuantized", [table, "input_ids", *rest], block_size=BLOCK
        )
        positions, change = self.positions(), None
        for layer in range(self.config["num_hidden_layers"]):
            x, stream = self.normalize(stream, change, f"layers.{layer}.input_layernorm")
            change = self.attend(x, layer, positions)
            x, stream = self.normalize(stream, change, f"layers.{layer}.post_attention_layernorm")
            change = self.feed_forward(x, layer)
        self.project(self.normalize(stream, change, "norm")[0], "embed_tokens")
        self.nodes[-1].output[0] = "logits"

        declare = helper.make_tensor_value_info
        inputs = [
            declare("input_ids", TensorProto.INT64, ["batch", "length"]),
            declare("attention_mask", TensorProto.INT64, ["batch", "total"]),
            *self.caches("past_key_values", "past"),
        ]
        logits = declare("logits", TensorProto.FLOAT, ["batch", "length", "vocabulary"])
        outputs = [logits, *self.caches("present", "total")]
        graph = helper.make_graph(self.nodes, "llama", inputs, outputs, self.initializers)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def cache_names(prefix: str, layer: int) -> list[str]:
    return [f"{prefix}.{layer}.key", f"{prefix}.{layer}.value"]


def main(config: str, weights: str, accuracy: str, folder: str) -> None:
    settings = json.loads(Path(config).read_text())
    model = Builder(settings, read_weights(Path(weights)), int(accuracy)).build()
    Path(folder).mkdir()
    onnx.save(model, Path(folder, "model.onnx"))


if __name__ == "__main__":
    main(*sys.argv[1:])
