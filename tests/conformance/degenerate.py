"""Empties an axis of the inputs of ONNX's node cases, or makes them scalars.

Usage: python degenerate.py CASES OUTDIR

A variant has expected outputs if ONNX's shape inference and its reference agree on it. The others
may be invalid.
"""

import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

CASES_PER_OPERATOR = 3


def plain_cases(folder):
    """Some cases of each operator that have one node, on tensors alone."""
    by_operator = defaultdict(list)
    for case in sorted(folder.iterdir()):
        model = onnx.load(case / "model.onnx")
        graph = model.graph
        values = [*graph.input, *graph.output]
        if len(graph.node) == 1 and all(value.type.HasField("tensor_type") for value in values):
            by_operator[graph.node[0].op_type].append((case, model))
    for cases in by_operator.values():
        yield from cases[:: -(-len(cases) // CASES_PER_OPERATOR)]


def emptied(array, axes):
    return array[tuple(slice(0 if axis in axes else None) for axis in range(array.ndim))]


def variants(inputs):
    """Which axes belong together is unknown, so this tries equal shapes and equal sizes."""
    shape = inputs[0].shape
    if inputs[0].size:
        yield "scalar", [x.reshape(-1)[:1].reshape(()) if x.shape == shape else x for x in inputs]
    for axis, size in enumerate(shape):
        yield f"first_{axis}", [emptied(inputs[0], [axis]), *inputs[1:]]
        yield f"alike_{axis}", [emptied(x, [axis]) if x.shape == shape else x for x in inputs]
        yield f"all_{axis}", [emptied(x, np.flatnonzero(np.equal(x.shape, size))) for x in inputs]


def declare(model, inputs):
    for value, array in zip(model.graph.input, inputs, strict=True):
        value.type.CopyFrom(
            helper.make_tensor_type_proto(value.type.tensor_type.elem_type, array.shape)
        )
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")


def agreed_outputs(model, inputs):
    feeds = {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)}
    known = onnx.ModelProto()
    known.CopyFrom(model)
    known.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in feeds.items())
    try:
        inferred = shape_inference.infer_shapes(known, strict_mode=True).graph.output
        outputs = [np.asarray(y) for y in ReferenceEvaluator(model).run(None, feeds)]
    except Exception:  # the reference fails in many ways on what it does not expect
        return []
    for value, array in zip(inferred, outputs, strict=True):
        tensor = value.type.tensor_type
        dims = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
        fits = len(dims) == array.ndim and all(map(lambda a, b: a in (b, -1), dims, array.shape))
        if not fits or array.dtype != helper.tensor_dtype_to_np_dtype(tensor.elem_type):
            return []
    return outputs


def write(folder, model, inputs):
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    declare(model, inputs)
    onnx.save(model, folder / "model.onnx")
    for prefix, arrays in ("input", inputs), ("output", agreed_outputs(model, inputs)):
        for index, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{prefix}_{index}.pb")


def main(source, target):
    warnings.simplefilter("ignore")
    for case, model in plain_cases(source):
        paths = [case / f"test_data_set_0/input_{n}.pb" for n in range(len(model.graph.input))]
        inputs = [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
        seen = {tuple(x.shape for x in inputs)}
        for name, changed in variants(inputs) if inputs else ():
            if (shapes := tuple(x.shape for x in changed)) not in seen:
                seen.add(shapes)
                write(target / f"{case.name}.{name}", model, changed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
