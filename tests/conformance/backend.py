"""Gathers ONNX's backend cases, a folder for each suite. Usage: python backend.py OLDER OUTDIR

The package holds its node cases only as code. OLDER is an older release's folder of suites: those
that the package no longer has are kept, and so is each case that differs from today's, as it does
when its operator has gained a version.
"""

import json
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, ValueInfoProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

USUAL_TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}
ENCODERS = {
    "tensor_type": numpy_helper.from_array,
    "sequence_type": numpy_helper.from_list,
    "optional_type": numpy_helper.from_optional,
    "map_type": numpy_helper.from_dict,
}


def encoded(value: object, declared: ValueInfoProto) -> bytes:
    if not isinstance(value, TensorProto):
        value = ENCODERS[declared.type.WhichOneof("value")](value, declared.name)
    return value.SerializeToString()


def write_node_cases(target: Path) -> None:
    warnings.simplefilter("ignore")
    np.random.seed(0)
    for case in collect_testcases():
        graph = case.model.graph
        for number, (inputs, outputs) in enumerate(case.data_sets):
            folder = target / case.name / f"test_data_set_{number}"
            folder.mkdir(parents=True)
            sides = ("input", inputs, graph.input), ("output", outputs, graph.output)
            for prefix, values, declarations in sides:
                for index, (value, declared) in enumerate(zip(values, declarations, strict=False)):
                    (folder / f"{prefix}_{index}.pb").write_bytes(encoded(value, declared))
        (target / case.name / "model.onnx").write_bytes(case.model.SerializeToString())
        if (tolerance := {"rtol": case.rtol, "atol": case.atol}) != USUAL_TOLERANCE:
            (target / case.name / "data.json").write_text(json.dumps(tolerance))


def contents(case: Path) -> dict[Path, bytes]:
    return {path.relative_to(case): path.read_bytes() for path in case.glob("**/*.*")}


def main(older: Path, target: Path) -> None:
    write_node_cases(target / "node")
    shutil.copytree(Path(onnx.__file__).parent / "backend/test/data/simple", target / "simple")
    for suite in "pytorch-converted", "pytorch-operator":
        shutil.copytree(older / suite, target / suite)
    for suite in "node", "simple":
        for case in (older / suite).iterdir():
            if contents(case) != contents(target / suite / case.name):
                shutil.copytree(case, target / f"older-{suite}" / case.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
