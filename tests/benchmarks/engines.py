"""Times exports from outside Tilesmith. Each engine lives in its own process, which is frozen while another is timed."""

import contextlib
import ctypes
import json
import multiprocessing
import os
import signal
import statistics
import subprocess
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
        self.run_function = library[f"{name}_run"]

    def run(self):
        if status := self.run_function(*self.arguments):
            raise RuntimeError(f"run gave status {status}")

    def outputs(self):
        return self.results


def build_library(name, library):
    """Compiles the C file of this name beside the script, for this machine."""
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, Path(__file__).with_name(f"{name}.c"), "-o", library], check=True)


def compiled(name):
    """The function of this name, from the C file of this name."""
    with tempfile.TemporaryDirectory() as folder:
        build_library(name, library := f"{folder}/{name}.so")
        return ctypes.CDLL(library)[name]


class FmaLoop:
    """Its one output is the number of operations in a run."""

    ROUNDS = 6_000_000

    def __init__(self, _model, _inputs, threads, _setting):
        self.loop = compiled("fma_loop")
        self.loop.argtypes, self.loop.restype = [ctypes.c_long], ctypes.c_double
        self.threads, self.pool, self.operations = threads, ThreadPoolExecutor(threads), 0

    def run(self):
        self.operations = sum(self.pool.map(self.loop, [self.ROUNDS] * self.threads))

    def outputs(self):
        return [self.operations]


class ReadLoop:
    """Reads this many bytes, each thread its own part. NumPy puts large arrays on huge pages."""

    def __init__(self, size, _inputs, threads, _setting):
        self.loop, self.pool = compiled("read_loop"), ThreadPoolExecutor(threads)
        self.loop.argtypes = [ctypes.c_void_p, ctypes.c_long]
        self.parts = [aligned([size // threads], np.uint8) for _ in range(threads)]
        for part in self.parts:
            part[...] = 1

    def run(self):
        list(self.pool.map(lambda part: self.loop(part.ctypes.data, part.size // 64), self.parts))

    def outputs(self):
        return []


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
        "generate": lambda *counts: engine.generate(*counts),  # only a decoder has it
        "memory": lambda: {"running": memory_bytes("VmRSS") - before, "peak": memory_bytes("VmHWM") - before},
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
