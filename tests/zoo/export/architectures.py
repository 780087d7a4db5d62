"""Exports small, untrained models of Transformers' architectures, with one of PyTorch's exporters.

usage: architectures.py dynamo|torchscript eager|sdpa [CLASS...] OUTPUT_FOLDER

Each NAME.onnx has a dynamic batch, and beside it NAME.json describes its feeds.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers

TEXT = {
    "input_ids": {"type": "int64", "dims": [2, 11], "fill": "tokens", "min": 3, "max": 99},
    "attention_mask": {
        "type": "int64",
        "dims": [2, 11],
        "fill": "list",
        "values": [1] * 19 + [0] * 3,
    },
}


def uniform(name: str, *dims: int) -> dict[str, Any]:
    return {name: {"type": "float32", "dims": dims, "fill": "uniform", "min": -1, "max": 1}}


IMAGE = uniform("pixel_values", 2, 3, 64, 64)
LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
ENCODER = {**LAYERS, "intermediate_size": 48}
WORDS = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {**ENCODER, **WORDS, "num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
PATCHES = {"image_size": 64, "patch_size": 16}
SPEECH = {"conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [10, 3]}

# By the name of the class: feeds and settings.
ARCHITECTURES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "BertModel": (TEXT, {**ENCODER, **WORDS}),
    "DistilBertModel": (TEXT, {**LAYERS, **WORDS, "hidden_dim": 48}),
    "MPNetModel": (TEXT, {**ENCODER, **WORDS}),
    "DebertaV2Model": (
        TEXT,
        {**ENCODER, **WORDS, "relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    ),
    "ModernBertModel": (TEXT, {**ENCODER, **WORDS, "local_attention": 4}),
    "CLIPTextModel": (TEXT, {**ENCODER, **WORDS}),
    "T5EncoderModel": (TEXT, {**LAYERS, **WORDS, "d_kv": 8, "d_ff": 48}),
    "GPT2Model": (TEXT, {**LAYERS, **WORDS, "use_cache": False}),
    "LlamaModel": (TEXT, DECODER),
    "Qwen3Model": (TEXT, DECODER),
    "Gemma2Model": (TEXT, {**DECODER, "sliding_window": 4}),
    "Dinov2Model": (IMAGE, {**LAYERS, **PATCHES}),
    "SwinModel": (
        IMAGE,
        {
            "embed_dim": 16,
            "depths": [2, 2],
            "num_heads": [2, 4],
            "window_size": 4,
            "image_size": 64,
        },
    ),
    "ConvNextModel": (IMAGE, {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    "SegformerModel": (IMAGE, {"depths": [1, 1, 1, 1], "hidden_sizes": [8, 16, 20, 32]}),
    "MobileViTModel": (IMAGE, {"hidden_sizes": [16, 24, 32], "image_size": 64}),
    "Wav2Vec2Model": (uniform("input_values", 2, 400), {**ENCODER, **SPEECH}),
}


class Features(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export(name: str, dynamo: bool, attention: str, folder: Path) -> None:
    feed, settings = ARCHITECTURES[name]
    architecture = getattr(transformers, name)
    # The dynamo exporter fails on the form that these two give it.
    has_sdpa = architecture._supports_sdpa and not (
        dynamo and name in ("T5EncoderModel", "SwinModel")
    )
    if attention == "sdpa" and not has_sdpa:
        return
    model = architecture(architecture.config_class(**settings, attn_implementation=attention))
    # Fresh biases are 0 and gains 1, which would hide a fault in applying them.
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    torch.onnx.export(
        Features(model, list(feed)).eval(),
        tuple(torch.ones(one["dims"], dtype=getattr(torch, one["type"])) for one in feed.values()),
        folder / f"{name}.onnx",
        input_names=list(feed),
        output_names=["features"],
        dynamo=dynamo,
        # Opset 14 has no LayerNormalization, so that is spelled out.
        opset_version=None if dynamo else 14,
        dynamic_shapes=(tuple({0: "batch"} for _ in feed),) if dynamo else None,
        dynamic_axes=None if dynamo else {input_name: {0: "batch"} for input_name in feed},
        external_data=False,
        verbose=False,
    )
    (folder / f"{name}.json").write_text(json.dumps({"feed": feed}))


def main(exporter: str, attention: str, *rest: str) -> None:
    *names, folder = rest
    warnings.simplefilter("ignore")
    torch.manual_seed(1)
    Path(folder).mkdir()
    for name in names or ARCHITECTURES:
        export(name, exporter == "dynamo", attention, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
