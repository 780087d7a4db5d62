"""Control flow, functions and ways of storing a graph."""

import numpy as np
from casekit import LOCAL, Case, case, f32, function, i64, node, noise, sparse, subgraph, typed
from onnx import AttributeProto, TensorProto


@case
def loop_zero_trips(rng):
    """A Loop with a trip count of 0 returns its initial values; one of 3 reads the outer scope."""
    x, step = noise(rng, 2), f32([0.5, -3])

    def loop(trips, result):
        body = subgraph(
            "body",
            [node("Identity", "go", "again"), node("Add", "sum step", "next")],
            [("i", np.int64, []), ("go", bool, []), ("sum", np.float32, [2])],
            [("again", bool, []), ("next", np.float32, [2])],
        )
        return node("Loop", f"{trips} start x", result, body=body)

    return Case(
        [
            node("Cast", "raw_step", "step", to=TensorProto.FLOAT),
            loop("none", "y"),
            loop("three", "z"),
        ],
        inputs={"x": x, "raw_step": step, "none": i64(0), "three": i64(3)},
        consts={"start": np.array(True)},
        outputs={"y": x, "z": x + 3 * step},
    )


@case
def function_forwards_attribute(rng):
    """An attribute passes through two local functions under a different name at each level."""
    x = noise(rng, 6)
    leak = node("LeakyRelu", "x", "y", refs={"alpha": ("slope", AttributeProto.FLOAT)})
    call = node("Leak", "x", "t", domain=LOCAL, refs={"slope": ("amount", AttributeProto.FLOAT)})
    first = x + np.where(x < 0, x * 0.5, x)
    return Case(
        [
            node("Block", "x", "t", domain=LOCAL, amount=0.5),
            node("Block", "t", "y", domain=LOCAL, amount=3.0),
        ],
        functions=[
            function("Leak", "x", "y", [leak], attributes=["slope"]),
            function("Block", "x", "y", [call, node("Add", "x t", "y")], attributes=["amount"]),
        ],
        domains={LOCAL: 1},
        inputs={"x": x},
        outputs={"y": first + np.where(first < 0, first * 3, first)},
    )


@case
def lenient_nodes_out_of_order(rng):
    """Nodes run in dependency order; the IR asks for a sorted list, so this is a leniency."""
    x, w = noise(rng, 2, 3), noise(rng, 3, 3)
    return Case(
        [
            node("Sub", "positive product", "y"),
            node("Relu", "product", "positive"),
            node("MatMul", "x w", "product"),
        ],
        inputs={"x": x},
        consts={"w": w},
        outputs={"y": np.maximum(x @ w, 0) - x @ w},
    )


@case
def lenient_sparse_initializer(rng):
    """A sparse initializer reads as a dense tensor; a leniency, as inference calls it sparse."""
    x, w = noise(rng, 2, 3), f32([[0, 2, 0, 0], [0, 0, 0, 0], [-1, 0, 0, 0.5]])
    return Case(
        [node("MatMul", "x w", "y")],
        inputs={"x": x},
        consts={"w": sparse("w", w, linear=False)},
        outputs={"y": x @ w},
    )


@case
def float16_in_int32_data(rng):
    """int32_data holds the bit patterns of float16 values, one value in each entry."""
    x, w = f32([1, 1, 2, 1024, 1]), np.array([1, -2.5, 65504, 2**-14, -np.inf], np.float16)
    return Case(
        [node("Cast", "w", "wide", to=TensorProto.FLOAT), node("Mul", "x wide", "y")],
        inputs={"x": x},
        consts={"w": typed("w", w, "int32_data")},
        outputs={"y": x * f32(w)},
    )
