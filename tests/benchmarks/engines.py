"""The runtimes that peers.py times. Each lives in its own process, which is frozen while another is timed."""

import contextlib
import ctypes
import json
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np


def aligned(shape, dtype):
    """An array that starts on a cache line, as a runtime's own would."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def pointers(arrays):
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class Tilesmith:
    """An export, through its C functions."""

    SETTINGS = ("",)

    def __init__(self, folder, inputs, threads, _setting):
        self.manifest = json.loads((folder / "manifest.json").read_text())
        library, name = ctypes.CDLL(str(folder / self.manifest["library"])), self.manifest["name"]
        self.model = ctypes.c_void_p()
        weights = bytes(folder / self.manifest["weights"])
        if status := library[f"{name}_create"](weights, threads, ctypes.byref(self.model)):
            raise RuntimeError(f"{name}_create gave status {status}")
        self.inputs = [inputs[tensor["name"]] for tensor in self.manifest["inputs"]]
        self.results = [aligned(tensor["shape"], tensor["dtype"]) for tensor in self.manifest["outputs"]]
        self.arguments = (self.model, pointers(self.inputs), pointers(self.results))
        self.run_function, self.profile_function = library[f"{name}_run"], library[f"{name}_profile"]

    def run(self):
        if status := self.run_function(*self.arguments):
            raise RuntimeError(f"run gave status {status}")

    def outputs(self):
        return self.results

    def profile(self):
        """(name, calls, seconds of all calls, FLOPs of all calls) for each task."""
        calls = np.array(self.manifest["calls"])
        runs = np.zeros((15, len(calls)))
        for seconds in runs:
            self.profile_function(*self.arguments, ctypes.c_void_p(seconds.ctypes.data))
        medians = np.median(runs, axis=0)
        return [
            (task["name"], task["weight"], float(medians[calls == number].sum()), task["flops"] * task["weight"])
            for number, task in enumerate(self.manifest["tasks"])
        ]


class OnnxRuntime:
    SETTINGS = ("all", "all, dynamic blocks", "extended")

    def __init__(self, model, inputs, threads, setting):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime as ort

        self.ort, self.model, self.inputs = ort, str(model), inputs
        options = self.options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        if setting == "extended":
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        if "dynamic" in setting:
            options.add_session_config_entry("session.dynamic_block_base", "4")
        self.session = ort.InferenceSession(self.model, options, ["CPUExecutionProvider"])
        symbols = {
            symbol: size
            for tensor in self.session.get_inputs()
            for symbol, size in zip(tensor.shape, inputs[tensor.name].shape)
            if isinstance(symbol, str)
        }
        if symbols:  # it folds more once it knows the sizes, as we do
            for symbol, size in symbols.items():
                options.add_free_dimension_override_by_name(symbol, size)
            del self.session
            self.session = ort.InferenceSession(self.model, options, ["CPUExecutionProvider"])
        self.results = [aligned(result.shape, result.dtype) for result in self.session.run(None, inputs)]
        self.binding = self.session.io_binding()
        for name, array in inputs.items():
            self.binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        for tensor, array in zip(self.session.get_outputs(), self.results):
            self.binding.bind_output(tensor.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def run(self):
        self.session.run_with_iobinding(self.binding)

    def outputs(self):
        return self.results

    def profile(self):
        with tempfile.TemporaryDirectory() as folder:
            self.options.enable_profiling, self.options.profile_file_prefix = True, f"{folder}/profile"
            session = self.ort.InferenceSession(self.model, self.options, ["CPUExecutionProvider"])
            for _ in range(9):
                session.run(None, self.inputs)
            events = json.loads(Path(session.end_profiling()).read_text())
        nodes = {}
        for event in events:
            if event["name"].endswith("_kernel_time"):
                shapes = [shape for tensor in event["args"]["input_type_shape"][:2] for shape in tensor.values()]
                kind = " ".join([event["args"]["op_name"], *("x".join(map(str, shape)) for shape in shapes)])
                nodes.setdefault(kind, {}).setdefault(event["name"], []).append(event["dur"] * 1e-6)
        return [(kind, len(runs), sum(map(statistics.median, runs.values())), 0) for kind, runs in nodes.items()]


class OpenVino:
    SETTINGS = ("pinned", "unpinned")

    def __init__(self, model, inputs, threads, setting):
        sys.modules["openvino_telemetry"] = None  # or importing it would report usage over the network
        import openvino as ov

        core = ov.Core()
        network = core.read_model(model)
        network.reshape({name: list(array.shape) for name, array in inputs.items()})
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": setting == "pinned",
            "CPU_DENORMALS_OPTIMIZATION": True,
        }
        self.request = core.compile_model(network, "CPU", options).create_infer_request()
        for name, array in inputs.items():
            self.request.get_tensor(name).data[...] = array

    def run(self):
        self.request.infer(share_outputs=True)

    def outputs(self):
        return [np.array(tensor.data) for tensor in self.request.output_tensors]


class FmaLoop:
    """Its one output is the number of operations in a run."""

    SETTINGS = ("",)
    ROUNDS = 6_000_000

    def __init__(self, _model, _inputs, threads, _setting):
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_name("fma_loop.c"), f"{folder}/fma_loop.so"
            flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
            subprocess.run(["cc", *flags, source, "-o", library], check=True)
            self.loop = ctypes.CDLL(library).fma_loop
        self.loop.argtypes, self.loop.restype = [ctypes.c_long], ctypes.c_double
        self.threads, self.pool, self.operations = threads, ThreadPoolExecutor(threads), 0

    def run(self):
        self.operations = sum(self.pool.map(self.loop, [self.ROUNDS] * self.threads))

    def outputs(self):
        return [self.operations]


def memory_bytes(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def time_turn(engine, seconds):
    """The median run of a turn, after a fifth of it has warmed the caches."""
    start = time.perf_counter()
    engine.run()
    while time.perf_counter() < start + seconds / 5:
        engine.run()
    samples = []
    while len(samples) < 2 or time.perf_counter() < start + seconds:
        before = time.perf_counter()
        engine.run()
        samples.append(time.perf_counter() - before)
    return statistics.median(samples)


def serve(connection, kind, path, inputs, threads, setting):
    copies = {name: aligned(array.shape, array.dtype) for name, array in inputs.items()}
    for name, array in inputs.items():
        copies[name][...] = array
    before = memory_bytes("VmRSS")
    engine = kind(path, copies, threads, setting)
    engine.run()
    answers = {
        "outputs": engine.outputs,
        "time": lambda seconds: time_turn(engine, seconds),
        "memory": lambda: {"running": memory_bytes("VmRSS") - before, "peak": memory_bytes("VmHWM") - before},
        "profile": lambda: engine.profile() if hasattr(engine, "profile") else [],
    }
    while True:
        request, *arguments = connection.recv()
        connection.send(answers[request](*arguments))


class Contestant(contextlib.AbstractContextManager):
    """An engine in a process that runs only while it is being asked something."""

    def __init__(self, kind, path, inputs, threads, setting):
        self.setting = setting
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, kind, path, inputs, threads, setting))
        self.process.start()
        theirs.close()
        self.outputs = self.ask("outputs")

    def ask(self, *request):
        os.kill(self.process.pid, signal.SIGCONT)
        self.connection.send(request)
        answer = self.connection.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return answer

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()


def alternate(contestants, rounds, seconds):
    """Each contestant's time in each round. The order turns, so that none always follows the same one."""
    times = [[] for _ in contestants]
    for first in range(rounds):
        for step in range(len(contestants)):
            number = (first + step) % len(contestants)
            times[number].append(contestants[number].ask("time", seconds))
    return times


def at_its_best(stack, kind, path, inputs, threads, settings):
    """Enters on `stack` the fastest of the first `settings` of the engine's, and returns it."""
    rivals = [stack.enter_context(Contestant(kind, path, inputs, threads, one)) for one in kind.SETTINGS[:settings]]
    if len(rivals) > 1:
        medians = [statistics.median(times) for times in alternate(rivals, 3, 0.1)]
        rivals = [rivals[number] for number in np.argsort(medians)]
        for loser in rivals[1:]:
            loser.__exit__()
    return rivals[0]
