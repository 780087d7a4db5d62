"""Cuts a model after its only node of one operator.

usage: cut.py MODEL OPERATOR OUTPUT_FOLDER

The node's float32 result becomes the output `before_cut`, and its readers take the input
`after_cut` instead.
"""

import sys
from pathlib import Path

import onnx


def main(source: str, operator: str, folder: str) -> None:
    model = onnx.load(source)
    graph = model.graph
    [node] = [node for node in graph.node if node.op_type == operator]
    for reader in graph.node:
        reader.input[:] = ["after_cut" if name == node.output[0] else name for name in reader.input]
    node.output[0] = "before_cut"
    for values, name in [(graph.output, "before_cut"), (graph.input, "after_cut")]:
        values.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    Path(folder).mkdir()
    onnx.save(model, Path(folder, "model.onnx"))


if __name__ == "__main__":
    main(*sys.argv[1:])
