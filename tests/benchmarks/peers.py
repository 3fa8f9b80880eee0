"""Times Tilesmith's exported library, ONNX Runtime and OpenVINO in alternating rounds, and checks the outputs.

A MODEL is an ONNX file, a folder that holds model.onnx (and perhaps test_data_set_0), matmul(M,N,K), or a network of
networks.py. Ratios are the peer's time over ours, as the median over rounds.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from engines import Contestant, FmaLoop, OnnxRuntime, OpenVino, Tilesmith, alternate, at_its_best

FIVE_NETWORKS = ["resnet50", "mobilenet_v2", "resnet3d_18", "dcgan", "bert_base"]
PEERS = {"onnxruntime": OnnxRuntime, "openvino": OpenVino}
TILESMITH = Path(__file__).resolve().parents[2] / "build/bin/tilesmith"


@dataclass
class Case:
    name: str
    onnx: Path
    ours: list  # how tilesmith is told of it
    inputs: dict = field(default_factory=dict)  # those that it comes with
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
    return Case(text, scratch / "matmul.onnx", [text], flops=2.0 * m * n * k)


def folder_case(folder):
    """The stored inputs fix the sizes, and whole-number scalars, such as a sample rate, become constants."""
    import onnx
    from onnx.numpy_helper import to_array

    case = Case(folder.name, folder / "model.onnx", [folder / "model.onnx"])
    graph = onnx.load(case.onnx, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    for number, name in enumerate(tensor.name for tensor in graph.input if tensor.name not in weights):
        if (path := folder / f"test_data_set_0/input_{number}.pb").exists():
            array = case.inputs[name] = to_array(onnx.load_tensor(path))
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
    return Case(path.stem, path, [path, *bindings])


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


def build_export(case, options, scratch):
    """Tunes, exports to scratch/export, and returns the number of trials and the tuner's estimate."""
    common = [*case.ours, "--db", options.db or scratch / "records.db", "--threads", str(options.threads)]
    common += ["--target", options.target] if options.target else []

    def tilesmith(command, *arguments):
        done = subprocess.run(
            [options.tilesmith, command, *common, *arguments], capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"tilesmith {command} failed: {done.stderr[-2000:]}")
        return done.stdout

    tuned = json.loads(tilesmith("tune", "--time", options.tune, "--json")) if options.tune else {}
    tilesmith("export", "-o", scratch / "export")
    return {"trials": tuned.get("trials", 0), "estimated_ms": tuned.get("estimated_ms")}


def compete(case, options, scratch):
    result = {"model": case.name, **build_export(case, options, scratch), "engines": {}}
    manifest = json.loads((scratch / "export/manifest.json").read_text())
    result["workspace_over_peak"] = manifest["workspace_bytes"] / max(manifest["peak_live_bytes"], 1)
    random = np.random.default_rng(0)
    inputs = {tensor["name"]: random_input(tensor, random) for tensor in manifest["inputs"]} | case.inputs
    with contextlib.ExitStack() as stack:
        entrants = {"tilesmith": at_its_best(stack, Tilesmith, scratch / "export", inputs, options.threads, 1)}
        for name in options.peers:
            try:
                settings = 1 if options.quick else None
                entrants[name] = at_its_best(stack, PEERS[name], case.onnx, inputs, options.threads, settings)
            except (EOFError, ConnectionError):
                print(f"{name} cannot run {case.name}", file=sys.stderr)
        if case.flops:
            entrants["fma loop"] = at_its_best(stack, FmaLoop, None, {}, options.threads, 1)
        reference = entrants.get("onnxruntime") or stack.enter_context(
            Contestant(OnnxRuntime, case.onnx, inputs, options.threads, "all")
        )
        result["error"] = error_in_tolerances(entrants["tilesmith"].outputs, reference.outputs)
        times = alternate(list(entrants.values()), options.rounds, options.turn)
        for (name, entrant), own in zip(entrants.items(), times):
            scale = case.flops / entrant.outputs[0] if name == "fma loop" else 1  # to the same number of operations
            ratios = sorted(scale * theirs / ours for theirs, ours in zip(own, times[0]))
            result["engines"][name] = {
                "ms": 1e3 * scale * statistics.median(own),
                "ratio": statistics.median(ratios),
                "ratio_range": [ratios[0], ratios[-1]],
                "setting": entrant.setting,
                "memory": entrant.ask("memory"),
                "profile": entrant.ask("profile") if options.profile else [],
            }
    return result


def report(result, options):
    verdict = "match" if result["error"] <= 1 else "DIFFER"
    print(f"{result['model']}: {result['trials']} trials; outputs {verdict} ({result['error']:.2g} of the tolerance)")
    for name, engine in result["engines"].items():
        line = f"  {name:12} {engine['ms']:10.3f} ms"
        if name != "tilesmith":
            low, high = engine["ratio_range"]
            line += f"  {engine['ratio']:5.2f}x ({low:.2f} to {high:.2f})  {engine['setting']}"
        elif estimate := result["estimated_ms"]:
            line += f"  the tuner's estimate is {estimate / engine['ms'] - 1:+.1%}"
        if options.memory and name != "fma loop":
            line += "  [{:.0f} MB running, {:.0f} MB at peak]".format(
                *(size / 1e6 for size in engine["memory"].values())
            )
        print(line)
        for kernel, calls, seconds, flops in sorted(engine["profile"], key=lambda row: -row[2])[: options.profile]:
            rate = f"{flops / seconds / 1e9:6.1f} GFLOP/s" if flops and seconds else ""
            print(f"      {seconds * 1e3:9.3f} ms {calls:4} calls {rate:14}  {kernel}")
    if options.memory:
        print(f"  the workspace is {result['workspace_over_peak']:.2f}x the live tensors' peak")
    sys.stdout.flush()


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=FIVE_NETWORKS, metavar="MODEL", help="default: the five networks")
    parser.add_argument("--tune", metavar="TIME", help="tune each model first, such as 60s; default: no tuning")
    parser.add_argument("--db", type=Path, help="use and keep this store; default: an empty one for each model")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--target", help="for tilesmith, such as x86-64-v3")
    parser.add_argument("--batch", type=int, default=1, help="for the networks of networks.py")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=SIZE")
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1x3x224x224")
    parser.add_argument("--peers", type=lambda text: text.split(","), default=list(PEERS), help=",".join(PEERS))
    parser.add_argument("--quick", action="store_true", help="do not search for each peer's best setting")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--turn", type=float, default=0.25, metavar="SECONDS", help="each engine's share of a round")
    parser.add_argument("--memory", action="store_true", help="show what each engine adds to its process")
    parser.add_argument(
        "--profile", type=int, nargs="?", const=40, default=0, metavar="N", help="show the N slowest kernels"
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
    for peer in options.peers:
        if len(ratios := [one["engines"][peer]["ratio"] for one in results if peer in one["engines"]]) > 1:
            print(f"over {peer}: geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")
    return int(failed or any(result["error"] > 1 for result in results))


if __name__ == "__main__":
    sys.exit(main())
