"""Exports a Transformers image classifier with one of PyTorch's exporters.

usage: classifier.py MODEL_FOLDER dynamo|torchscript OUTPUT_FOLDER
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForImageClassification


def main(source: str, exporter: str, folder: str) -> None:
    model = AutoModelForImageClassification.from_pretrained(source).eval()
    dynamo = exporter == "dynamo"
    Path(folder).mkdir()
    torch.onnx.export(
        model,
        (torch.zeros(2, 3, 224, 224),),
        Path(folder, "model.onnx"),
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamo=dynamo,
        dynamic_shapes=({0: "batch"},) if dynamo else None,
        dynamic_axes=None if dynamo else {"pixel_values": {0: "batch"}},
        external_data=False,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
