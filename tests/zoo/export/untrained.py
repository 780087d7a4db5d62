"""Exports a common architecture at its real size, with seeded random weights.

usage: untrained.py NAME DIM... OUTPUT_FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
import transformers


def whisper_base_encoder() -> torch.nn.Module:
    config = transformers.WhisperConfig(
        d_model=512,
        encoder_layers=6,
        encoder_attention_heads=8,
        encoder_ffn_dim=2048,
        decoder_attention_heads=8,
    )
    return transformers.WhisperModel(config).encoder


NETWORKS: dict[str, Callable[[], torch.nn.Module]] = {
    "mobilenet-v2": lambda: transformers.MobileNetV2Model(
        transformers.MobileNetV2Config(tf_padding=False)
    ),
    "convnext-tiny": lambda: transformers.ConvNextModel(transformers.ConvNextConfig()),
    "whisper-base-encoder": whisper_base_encoder,
}


def calibrate(network: torch.nn.Module, example: torch.Tensor) -> None:
    """Without the statistics of a batch, a random CNN's activations fade to nothing."""
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        with torch.no_grad():
            network.train()(example)


def main(name: str, dims: list[int], folder: Path) -> None:
    torch.manual_seed(0)
    network, example = NETWORKS[name](), torch.rand(dims) * 2 - 1
    calibrate(network, example)
    folder.mkdir()
    torch.onnx.export(
        network.eval(), (example,), folder / "model.onnx", input_names=["x"], external_data=False
    )


if __name__ == "__main__":
    main(sys.argv[1], [int(dim) for dim in sys.argv[2:-1]], Path(sys.argv[-1]))
