"""Quantises a model of one input statically, with onnxruntime's quantiser.

usage: quantize.py MODEL SAMPLES FORM OUTPUT_FOLDER

SAMPLES is JSON: { name, dims, min, max }, from which calibration inputs are drawn.
FORM is QDQ (int8 activations) or QOperator (uint8), as onnxruntime recommends for each.
"""

import json
import logging
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

SAMPLE_COUNT = 4


class Samples(quantization.CalibrationDataReader):
    def __init__(self, spec: dict[str, Any]) -> None:
        random = np.random.default_rng(1)
        drawn = random.uniform(spec["min"], spec["max"], [SAMPLE_COUNT, *spec["dims"]])
        self.feeds = ({spec["name"]: sample} for sample in drawn.astype(np.float32))

    def get_next(self) -> dict[str, Any] | None:
        return next(self.feeds, None)


def main(source: str, samples: str, form: str, folder: str) -> None:
    logging.disable(logging.WARNING)
    Path(folder).mkdir()
    output = str(Path(folder, "model.onnx"))
    model = onnx.load(source)
    if model.opset_import[0].version < 13:  # which brought a scale for each channel
        model = onnx.version_converter.convert_version(model, 13)
    # The quantiser wants constants folded, and batch normalisation inside the convolutions.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    options.optimized_model_filepath = output
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    types = quantization.QuantType
    quantization.quantize_static(
        output,
        output,
        Samples(json.loads(samples)),
        quant_format=quantization.QuantFormat[form],
        activation_type=types.QInt8 if form == "QDQ" else types.QUInt8,
        per_channel=True,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
