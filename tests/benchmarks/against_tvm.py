"""Gives TVM's MetaSchedule --minutes on a model, with weight packing on, and Tilesmith a twentieth of that.

Both results are then timed in alternating rounds. Give it an environment without torch, which TVM's workers would
import in every round. TVM 0.27 crashes with apache-tvm-ffi 0.1.16.

    pip install apache-tvm apache-tvm-ffi==0.1.14.post1 xgboost-cpu scipy onnx psutil cloudpickle pytest
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from engines import Contestant, Tilesmith, alternate
from peers import TILESMITH, error_in_tolerances, network_file
from search import THREADS, Lab, inputs_of


def let_clip_fuse():
    """TVM cannot change the layout of a Clip with scalar bounds, and would leave it unfused between two transposes."""
    from tvm import relax
    from tvm.relax.frontend.onnx.onnx_frontend import Clip

    def convert(_builder, inputs, _attributes, _parameters):
        low, high = (relax.const(bound.value.numpy().reshape([1] * inputs[0].ty.ndim)) for bound in inputs[1:])
        return relax.op.minimum(relax.op.maximum(inputs[0], low), high)

    Clip._impl_v13 = staticmethod(convert)


def import_model(model):
    """The module as the static_shape_tuning pipeline has it just before tuning, and this machine as a target.

    Convolutions are made channels-last, as TVM advises for its tuners on CPUs.
    """
    os.environ["TVM_NUM_THREADS"] = str(THREADS)
    import onnx
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "num-cores": THREADS})
    passes = [
        relax.transform.DecomposeOpsForInference(),
        relax.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]}),
        relax.transform.CanonicalizeBindings(),
        relax.get_pipeline("zero"),
        relax.transform.AttachAttrLayoutFreeBuffers(),
    ]
    let_clip_fuse()
    module = from_onnx(onnx.load(model))
    module["main"] = module["main"].with_attr("num_input", len(module["main"].params))
    with target:
        return tvm.transform.Sequential(passes)(module), target


def tune_with_tvm(model, folder, options, ready):
    os.setsid()  # so that its workers end with it
    module, target = import_model(model)
    import tvm.s_tir.tensor_intrin  # noqa: F401 - slow, so it is done before the clock starts
    from tvm.s_tir.meta_schedule.builder import LocalBuilder
    from tvm.s_tir.meta_schedule.relax_integration import tune_relax
    from tvm.s_tir.meta_schedule.search_strategy import EvolutionarySearch

    def build(candidate, its_target, _weights):
        """TVM's own, less that import, which would cost each round's new workers 18 seconds."""
        import tvm

        return tvm.build(tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(True)(candidate), target=its_target)

    parts = {"builder": LocalBuilder(f_build=build), "strategy": EvolutionarySearch(population_size=options.population)}
    ready.set()
    with open(folder / "tvm.log", "w") as log:
        os.dup2(log.fileno(), 1)
        tune_relax(module, {}, target, str(folder), 10**6, num_trials_per_iter=options.round_trials, **parts)


class Tvm:
    """An engine for Contestant, built from the schedules that tuning left in a folder."""

    def __init__(self, source, inputs, _threads, _setting):
        model, folder = source
        module, target = import_model(model)
        import tvm
        from tvm import relax

        with target:
            passes = [
                relax.transform.MetaScheduleApplyDatabase(str(folder)),
                relax.transform.SplitLayoutRewritePreproc(),
                relax.transform.FoldConstant(),
            ]
            module = tvm.transform.Sequential(passes)(module)
        self.machine = relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())
        self.arguments = [tvm.runtime.tensor(array) for array in inputs.values()]
        self.main = self.machine["main"]

    def run(self):
        self.result = self.main(*self.arguments)

    def outputs(self):
        return [self.result.numpy()] if hasattr(self.result, "numpy") else [part.numpy() for part in self.result]


def tasks_of_records(folder):
    whole_lines = (folder / "database_tuning_record.json").read_text().split("\n")[:-1]
    return [json.loads(line)[0] for line in whole_lines]


def any_untuned(folder):
    return len(set(tasks_of_records(folder))) < (folder / "database_workload.json").read_text().count("\n")


def give_tvm_its_time(model, folder, options):
    """And more, until each task has a record: it writes none before its first pass over the tasks has ended."""
    context = multiprocessing.get_context("spawn")
    ready = context.Event()
    tuner = context.Process(target=tune_with_tvm, args=(model, folder, options, ready))
    tuner.start()
    try:
        while not ready.wait(1):
            if not tuner.is_alive():
                raise SystemExit("TVM cannot import the model")
        start = time.monotonic()
        tuner.join(60 * options.minutes)
        while tuner.is_alive() and any_untuned(folder):
            tuner.join(2)
        if not tuner.is_alive():
            raise SystemExit(f"TVM's tuner ended early, with status {tuner.exitcode}")
        print(f"  TVM tuned for {(time.monotonic() - start) / 60:.1f} minutes")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(tuner.pid, signal.SIGKILL)


def compare(model, tvm_folder, folder, options):
    if not tvm_folder.exists():
        tvm_folder.mkdir(parents=True)
        give_tvm_its_time(model, tvm_folder, options)
    their_trials = len(tasks_of_records(tvm_folder))

    lab = Lab(model, folder, options.tilesmith)
    our_trials = lab.tune("ours", f"--time={60 * options.minutes / 20}s")["trials"]
    inputs = inputs_of(export := lab.export("ours"))
    with (
        Contestant(Tilesmith, export, inputs, THREADS, "") as ours,
        Contestant(Tvm, (model, tvm_folder), inputs, THREADS, "") as theirs,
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
    parser.add_argument("--round-trials", type=int, default=16, help="TVM's own 64 would leave tasks untuned")
    parser.add_argument("--population", type=int, default=128, help="TVM's own 512 takes 30 s a round on two cores")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep TVM's records here, and reuse them")
    parser.add_argument("--networks", type=Path, default=Path(tempfile.gettempdir()) / "models", metavar="FOLDER")
    parser.add_argument("--tilesmith", type=Path, default=TILESMITH, metavar="PROGRAM")
    options = parser.parse_args()
    for model in options.models:
        print(f"{model}:", flush=True)
        file = Path(model) if Path(model).exists() else network_file(model, options.networks)
        with tempfile.TemporaryDirectory() as scratch:
            compare(file, (options.keep or Path(scratch)) / file.stem, Path(scratch), options)


if __name__ == "__main__":
    main()
