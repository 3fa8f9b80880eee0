"""Writes the node cases of the installed `onnx` package into a folder, in the layout of ONNX's backend tests.

Cases that pass a sequence, a map or an optional in or out are left out: an export takes plain tensors alone.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases


def write_tensors(folder, kind, values, declarations):
    for i, (value, declared) in enumerate(zip(values, declarations, strict=True)):
        if not isinstance(value, onnx.TensorProto):
            value = onnx.numpy_helper.from_array(np.asarray(value), declared.name)
        (folder / f"{kind}_{i}.pb").write_bytes(value.SerializeToString())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    warnings.simplefilter("ignore")  # The cases overflow and divide by zero on purpose.
    written = 0
    for case in collect_testcases(None):
        graph = case.model.graph
        if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
            continue
        for i, (inputs, outputs) in enumerate(case.data_sets):
            data = folder / case.name / f"test_data_set_{i}"
            data.mkdir(parents=True, exist_ok=True)
            write_tensors(data, "input", inputs, graph.input)
            write_tensors(data, "output", outputs, graph.output)
        onnx.save(case.model, folder / case.name / "model.onnx")
        written += 1
    print(f"Wrote {written} cases of ONNX {onnx.__version__}")


if __name__ == "__main__":
    main()
