"""Tunes models, and has `tilesmith bench --against` time each in turns with ONNX Runtime and OpenVINO.

A MODEL is an ONNX file, a folder that holds model.onnx (and perhaps test_data_set_0), matmul(M,N,K), or a network of
networks.py. Ratios are the peer's time over ours, as the median over turns.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from engines import Contestant, FmaLoop, Tilesmith, alternate, build_library

FIVE_NETWORKS = ["resnet50", "mobilenet_v2", "resnet3d_18", "dcgan", "bert_base"]
PEERS = ["onnxruntime", "openvino"]
TILESMITH = Path(__file__).resolve().parents[2] / "build/bin/tilesmith"


@dataclass
class Case:
    name: str
    ours: list  # how tilesmith is told of it
    flops: float = 0  # for matmul


def network_file(name, folder, batch=1):
    path = folder / (f"{name}.onnx" if batch == 1 else f"{name}_batch{batch}.onnx")
    if not path.exists():  # PyTorch stays out of this process
        script = Path(__file__).with_name("networks.py")
        subprocess.run([sys.executable, script, folder, name, f"--batch={batch}"], check=True, stdout=sys.stderr)
    return path


def matmul_case(text, sizes, scratch):
    from onnx import TensorProto, helper, save

    m, n, k = sizes
    a, b, c = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in [("A", [m, k]), ("B", [k, n]), ("C", [m, n])]
    )
    graph = helper.make_graph([helper.make_node("MatMul", ["A", "B"], ["C"])], "matmul", [a, b], [c])
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), scratch / "matmul.onnx")
    return Case(text, [scratch / "matmul.onnx"], flops=2.0 * m * n * k)


def folder_case(folder):
    """The stored inputs fix the sizes, and whole-number scalars, such as a sample rate, become constants."""
    import onnx
    from onnx.numpy_helper import to_array

    case = Case(folder.name, [folder / "model.onnx"])
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    for number, name in enumerate(tensor.name for tensor in graph.input if tensor.name not in weights):
        if (path := folder / f"test_data_set_0/input_{number}.pb").exists():
            array = to_array(onnx.load_tensor(path))
            if array.ndim > 0:
                case.ours += ["--shape", f"{name}={'x'.join(map(str, array.shape))}"]
            elif array.dtype.kind == "i":
                case.ours += ["--const", f"{name}={path}"]
    return case


def find_case(text, options, scratch):
    if sizes := re.fullmatch(r"matmul\((\d+),(\d+),(\d+)\)", text):
        return matmul_case(text, map(int, sizes.groups()), scratch)
    if Path(text).is_dir():
        return folder_case(Path(text).resolve())
    path = Path(text) if Path(text).exists() else network_file(text, options.networks, options.batch)
    bindings = [f"--{kind}={value}" for kind in ("dim", "shape") for value in getattr(options, kind)]
    return Case(path.stem, [path, *bindings])


def random_input(tensor, random):
    shape, dtype = tensor["shape"], np.dtype(tensor["dtype"])
    if dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(dtype)
    if "mask" in tensor["name"]:
        return np.ones(shape, dtype)
    return random.integers(0, 2 if dtype.kind == "b" or "type" in tensor["name"] else 100, shape).astype(dtype)


def error_in_tolerances(actual, expected):
    """At most 1 if every element is within 1e-5 + 1e-3 * max|expected|."""
    worst = 0.0
    for ours, theirs in zip(actual, expected, strict=True):
        if ours.shape != theirs.shape:
            return np.inf
        if ours.size:
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            error = np.abs(ours - theirs).max() / (1e-5 + 1e-3 * np.abs(theirs).max())
            worst = max(worst, float(np.nan_to_num(error, nan=np.inf)))
    return worst


def look_from_outside(export, case, options):
    """What the export adds to a process, and for matmul its share of a bare FMA loop."""
    manifest = json.loads((export / "manifest.json").read_text())
    random = np.random.default_rng(0)
    inputs = {tensor["name"]: random_input(tensor, random) for tensor in manifest["inputs"]}
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(Contestant(Tilesmith, export, inputs, options.threads, ""))
        found = {
            "memory_bytes": ours.ask("memory")["running"],
            "workspace_over_peak": manifest["workspace_bytes"] / max(manifest["peak_live_bytes"], 1),
        }
        if case.flops:
            loop = stack.enter_context(Contestant(FmaLoop, None, {}, options.threads, ""))
            shares = [bare / own * case.flops / loop.outputs[0] for own, bare in zip(*alternate([ours, loop], 9, 0.25))]
            found["share_of_fma_loop"] = statistics.median(shares)
    return found


def peers_python(options, scratch):
    if not options.avx2:
        return sys.executable
    build_library("only_avx2", library := scratch / "only_avx2.so")
    script = scratch / "python"
    script.write_text(f'#!/bin/sh\nLD_PRELOAD={shlex.quote(str(library))} exec {shlex.quote(sys.executable)} "$@"\n')
    script.chmod(0o755)
    return script


def compete(case, options, scratch):
    common = [*case.ours, "--db", options.db or scratch / "records.db", "--threads", str(options.threads), "--json"]
    common += ["--target", target] if (target := options.target or (options.avx2 and "x86-64-v3")) else []
    common += ["--precision", options.precision]

    def tilesmith(command, *arguments):
        done = subprocess.run(
            [options.tilesmith, command, *common, *arguments], capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"tilesmith {command} failed: {done.stderr[-2000:]}")
        return json.loads(done.stdout)

    start = time.monotonic()
    result = {"model": case.name, "tuning": tilesmith("tune", "--time", options.tune) if options.tune else {}}
    result["tuning_seconds"] = time.monotonic() - start
    against = ["--against", ",".join(options.peers), "--python", peers_python(options, scratch)]
    result |= tilesmith("bench", "--time", options.time, *against, *([] if options.quick else ["--best-setting"]))
    if not all(peer["matches"] for peer in result["peers"]):
        # Ties make a quantised model's outputs differ. This fails unless they explain it, layer by layer.
        tilesmith("check", "--against", "onnxruntime", "--python", sys.executable)
    if options.memory or case.flops:
        tilesmith("export", "-o", scratch / "export")
        result |= look_from_outside(scratch / "export", case, options)
    return result


def report(result, options):
    def memory(engine):
        return f"  [{engine['memory_bytes'] / 1e6:.0f} MB]" if options.memory else ""

    tuning = f"{result['tuning'].get('trials', 0)} trials in {result['tuning_seconds']:.1f} s"
    print(f"{result['model']}: {tuning}{'; BUSY machine' if result['busy'] else ''}")
    line = f"  {'tilesmith':12} {result['tuned_ms']:10.3f} ms{memory(result)}"
    if result["speedup"]:
        line += f"  {result['speedup']['ratio']:.2f}x the default's speed"
    if estimate := result["tuning"].get("estimated_ms"):
        line += f"  the tuner's estimate is {estimate / result['tuned_ms'] - 1:+.1%}"
    if share := result.get("share_of_fma_loop"):
        line += f"  {share:.0%} of a bare FMA loop"
    print(line)
    for peer in result["peers"]:
        ratio = f"{peer['ratio']:5.2f}x ({peer['ratio_low']:.2f} to {peer['ratio_high']:.2f})"
        verdict = "match" if peer["matches"] else "differ, but ours pass `check --against onnxruntime`"
        print(f"  {peer['name']:12} {peer['ms']:10.3f} ms{memory(peer)}  {ratio}  {peer['setting']}; outputs {verdict}")
    for kernel in sorted(result["kernels"], key=lambda one: -one["weight"] * one["tuned_ms"])[: options.profile]:
        times = "".join(f"{kernel['weight'] * kernel.get(side, np.nan):9.3f} ms" for side in ("tuned_ms", "peer_ms"))
        print(f"    {times} {kernel['weight']:4} calls  {kernel['name']}")
    if options.memory:
        print(f"  the workspace is {result['workspace_over_peak']:.2f}x the live tensors' peak")
    sys.stdout.flush()


def summarise(results, options):
    ratios = {
        peer: [one["ratio"] for result in results for one in result["peers"] if one["name"] == peer]
        for peer in options.peers
    }
    if len(options.peers) > 1:
        ratios["the faster of them"] = [min(one["ratio"] for one in result["peers"]) for result in results]
    if options.tune:
        ratios["the default"] = [result["speedup"]["ratio"] if result["speedup"] else 1 for result in results]
    for name, values in ratios.items():
        if len(values) > 1:
            print(f"over {name}: geometric mean {statistics.geometric_mean(values):.2f}x, least {min(values):.2f}x")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=FIVE_NETWORKS, metavar="MODEL", help="default: the five networks")
    parser.add_argument("--tune", metavar="TIME", help="tune each model first, such as 60s; default: no tuning")
    parser.add_argument("--db", type=Path, help="use and keep this store; default: an empty one for each model")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--target", help="for tilesmith, such as x86-64-v3")
    parser.add_argument("--avx2", action="store_true", help="hold every engine to AVX2, on a CPU that has more")
    parser.add_argument("--precision", default="float32", help="bfloat16 applies to OpenVINO too")
    parser.add_argument("--batch", type=int, default=1, help="for the networks of networks.py")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=SIZE")
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1x3x224x224")
    parser.add_argument("--peers", type=lambda text: text.split(","), default=PEERS, help=",".join(PEERS))
    parser.add_argument("--quick", action="store_true", help="do not search for each peer's best setting")
    parser.add_argument("--time", default="3s", help="for each engine")
    parser.add_argument("--memory", action="store_true", help="show what each engine adds to its process")
    parser.add_argument(
        "--profile",
        type=int,
        nargs="?",
        const=40,
        default=0,
        metavar="N",
        help="show the N slowest kernels, beside the first peer's",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--networks", type=Path, default=Path(tempfile.gettempdir()) / "models", metavar="FOLDER")
    parser.add_argument("--tilesmith", type=Path, default=TILESMITH, metavar="PROGRAM")
    return parser.parse_args()


def main():
    options = parse_options()
    results, failed = [], False
    for text in options.models:
        with tempfile.TemporaryDirectory() as folder:
            try:
                results.append(compete(find_case(text, options, Path(folder)), options, Path(folder)))
            except RuntimeError as error:
                print(f"{text}: {error}", flush=True)
                failed = True
                continue
        report(results[-1], options)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    summarise(results, options)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
