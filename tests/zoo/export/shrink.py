"""Gives a float32 model smaller weights, with the tools that Transformers.js models come from.

usage: shrink.py MODEL 4-bit|float16 OUTPUT_FOLDER
"""

import logging
import sys
from pathlib import Path

import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16


def main(source: str, form: str, folder: str) -> None:
    logging.disable(logging.INFO)
    model = onnx.load(source)
    if form == "float16":
        model = convert_float_to_float16(model, keep_io_types=True)
    else:
        quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        quantizer.process()
        model = quantizer.model.model
    Path(folder).mkdir()
    onnx.save(model, Path(folder, "model.onnx"))


if __name__ == "__main__":
    main(*sys.argv[1:])
