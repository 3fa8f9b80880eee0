"""Measures how long `tilesmith tasks` and an untuned `tilesmith export` take, and their memory with their workers'.

It also times chains of 1,000 and 10,000 nodes, to show how the time grows.
"""

import argparse
import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from peers import TILESMITH, network_file


def resident_bytes(process):
    """Of a process and all under it. Pages that several share count once for each."""
    total = 0
    with contextlib.suppress(OSError):
        total += int(Path(f"/proc/{process}/statm").read_text().split()[1]) * 4096
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(map(resident_bytes, children.read_text().split()))
    return total


def measure(command):
    """Seconds, and the most memory that was seen, looking every 20 ms."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.02)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def write_chain(path, nodes):
    """Residual blocks of a MatMul, an Add, a Relu and an Add."""
    random, steps, weights, value = np.random.default_rng(0), [], [], "input"
    for block in range(nodes // 4):
        for name, shape in [(f"w{block}", (16, 16)), (f"b{block}", (16,))]:
            weights.append(numpy_helper.from_array(random.normal(0, 1e-3, shape).astype(np.float32), name))
        steps += [
            helper.make_node("MatMul", [value, f"w{block}"], [f"m{block}"]),
            helper.make_node("Add", [f"m{block}", f"b{block}"], [f"a{block}"]),
            helper.make_node("Relu", [f"a{block}"], [f"r{block}"]),
            helper.make_node("Add", [f"r{block}", value], [value := f"s{block}"]),
        ]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4, 16])] for name in ("input", value)]
    graph = helper.make_graph(steps, "chain", *ends, weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="bert_base", help="an ONNX file, or a network of networks.py")
    parser.add_argument("--networks", type=Path, default=Path(tempfile.gettempdir()) / "models", metavar="FOLDER")
    parser.add_argument("--tilesmith", type=Path, default=TILESMITH, metavar="PROGRAM")
    options = parser.parse_args()
    model = Path(options.model) if Path(options.model).exists() else network_file(options.model, options.networks)
    with tempfile.TemporaryDirectory() as folder:
        for path in [model, *(write_chain(Path(folder, f"chain_{nodes}.onnx"), nodes) for nodes in (1000, 10000))]:
            for command in (["tasks"], ["export", "--no-cache", "-o", f"{folder}/export"]):
                seconds, peak = measure([options.tilesmith, *command, path, "--db", f"{folder}/records.db"])
                share = f", {peak / path.stat().st_size:.2f}x the file" if path == model else ""
                print(f"{path.stem:12} {command[0]:6} {seconds:6.2f} s {peak / 1e6:6.0f} MB{share}", flush=True)


if __name__ == "__main__":
    main()
