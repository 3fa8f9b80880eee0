"""Gives TVM's MetaSchedule --minutes on a model, with weight packing on, and Tilesmith a twentieth of that.

It needs apache-tvm, xgboost, onnx, psutil and cloudpickle. Both results are then timed in alternating rounds.
"""

import argparse
import contextlib
import multiprocessing
import os
import signal
import statistics
import tempfile
from pathlib import Path

import numpy as np
from engines import Contestant, Tilesmith, alternate
from peers import TILESMITH, error_in_tolerances, network_file
from search import THREADS, Lab, inputs_of


def import_model(model):
    """The module as the static_shape_tuning pipeline has it just before tuning, and this machine as a target."""
    os.environ["TVM_NUM_THREADS"] = str(THREADS)
    import onnx
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "num-cores": THREADS})
    passes = [
        relax.transform.DecomposeOpsForInference(),
        relax.transform.CanonicalizeBindings(),
        relax.get_pipeline("zero"),
        relax.transform.AttachAttrLayoutFreeBuffers(),
    ]
    module, weights = relax.frontend.detach_params(from_onnx(onnx.load(model), keep_params_in_input=True))
    with target:
        return tvm.transform.Sequential(passes)(module), weights["main"], target


def tune_with_tvm(model, folder, round_trials, ready):
    os.setsid()  # so that its workers end with it
    module, _, target = import_model(model)
    import tvm.s_tir.tensor_intrin  # noqa: F401 - slow, so it is done before the clock starts
    from tvm.s_tir.meta_schedule.relax_integration import tune_relax

    ready.set()

    with open(folder / "tvm.log", "w") as log:
        os.dup2(log.fileno(), 1)
        tune_relax(module, {}, target, str(folder), max_trials_global=10**6, num_trials_per_iter=round_trials)


class Tvm:
    """An engine for Contestant, built from the schedules that tuning left in a folder."""

    def __init__(self, source, inputs, _threads, _setting):
        model, folder = source
        module, weights, target = import_model(model)
        import tvm
        from tvm import relax

        with target:
            passes = [
                relax.transform.MetaScheduleApplyDatabase(str(folder)),
                relax.transform.SplitLayoutRewritePreproc(),
                relax.transform.LiftTransformParams(),
                relax.transform.FoldConstant(),
            ]
            module = tvm.transform.Sequential(passes)(module)
        self.machine = relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())
        packed = self.machine["main_transform_params"](weights)
        self.arguments = [*(tvm.runtime.tensor(array) for array in inputs.values()), *packed]
        self.main = self.machine["main"]

    def run(self):
        self.result = self.main(*self.arguments)

    def outputs(self):
        return [self.result.numpy()] if hasattr(self.result, "numpy") else [part.numpy() for part in self.result]


def compare(model, folder, options):
    context = multiprocessing.get_context("spawn")
    ready = context.Event()
    tuner = context.Process(target=tune_with_tvm, args=(model, folder, options.round_trials, ready))
    tuner.start()
    try:
        while not ready.wait(1):
            if not tuner.is_alive():
                raise SystemExit("TVM cannot import the model")
        tuner.join(60 * options.minutes)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(tuner.pid, signal.SIGKILL)
    their_trials = len((folder / "database_tuning_record.json").read_text().splitlines())

    lab = Lab(model, folder, options.tilesmith)
    our_trials = lab.tune("ours", f"--time={60 * options.minutes / 20}s")["trials"]
    inputs = inputs_of(export := lab.export("ours"))
    with (
        Contestant(Tilesmith, export, inputs, THREADS, "") as ours,
        Contestant(Tvm, (model, folder), inputs, THREADS, "") as theirs,
    ):
        error = error_in_tolerances(ours.outputs, theirs.outputs)
        our_times, their_times = alternate([ours, theirs], 9, 0.25)
    print(f"  TVM        {their_trials:5} trials {1e3 * statistics.median(their_times):9.3f} ms")
    print(f"  Tilesmith  {our_trials:5} trials {1e3 * statistics.median(our_times):9.3f} ms")
    ratio = statistics.median(np.divide(their_times, our_times))
    print(f"  {ratio:.2f}x TVM's speed; outputs {'match' if error <= 1 else 'DIFFER'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "mobilenet_v2"], metavar="MODEL")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--round-trials", type=int, default=8, help="TVM's own 64 would leave most tasks untuned")
    parser.add_argument("--networks", type=Path, default=Path(tempfile.gettempdir()) / "models", metavar="FOLDER")
    parser.add_argument("--tilesmith", type=Path, default=TILESMITH, metavar="PROGRAM")
    options = parser.parse_args()
    for model in options.models:
        print(f"{model}:", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(model) if Path(model).exists() else network_file(model, options.networks)
            compare(file, Path(folder), options)


if __name__ == "__main__":
    main()
