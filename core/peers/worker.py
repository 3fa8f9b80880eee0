"""Holds one model in another runtime, inside the user's Python, and answers Tilesmith on standard input and output.

A message is a list of pieces, each after its length: first JSON, then any tensors as .npy files.
"""

from __future__ import annotations

import io
import json
import os
import statistics
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

PROFILED_RUNS = 7
MOST_SAMPLES = 500


def varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


# ONNX Runtime comes without the onnx package, and these two are all that is needed of protobuf.
def fields(message: memoryview, number: int) -> Iterator[memoryview]:
    at = 0
    while at < len(message):
        key, at = varint(message, at)
        size = {1: 8, 5: 4}.get(key & 7)
        if size is None:
            value, at = varint(message, at)
            size = value if key & 7 == 2 else 0
        if key >> 3 == number:
            yield message[at : at + size]
        at += size


def nodes_in(path: str) -> tuple[bytes, list[memoryview]]:
    with open(path, "rb") as file:
        content = file.read()
    return content, [node for graph in fields(memoryview(content), 7) for node in fields(graph, 1)]


def texts(message: memoryview, number: int) -> list[str]:
    return [bytes(text).decode(errors="replace") for text in fields(message, number)]


def field(number: int, content: bytes) -> bytes:
    size, head = len(content), [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + content


class OnnxRuntime:
    SETTINGS = ("default", "dynamic blocks", "no layout changes")

    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self.ort, self.version = onnxruntime, onnxruntime.__version__

    def load(
        self, path: str, inputs: dict[str, Any], threads: int, setting: str, inner: list[str], varying: bool, **_: Any
    ) -> list[str]:
        options = self.options = self.ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        if setting == "dynamic blocks":
            options.add_session_config_entry("session.dynamic_block_base", "4")
        if setting == "no layout changes":
            options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        if setting == "as written":
            options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if setting == "unsigned weights":  # the rewrite that avoids saturation runs only at this level
            options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            options.add_session_config_entry("session.x64quantprecision", "1")
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        self.model: str | bytes = path
        if inner:
            content, nodes = nodes_in(path)
            made = {name for node in nodes for name in texts(node, 2)}
            # Messages that follow each other merge, so this adds outputs to the graph.
            outputs = [field(12, field(1, name.encode())) for name in inner if name in made]
            self.model = content + field(7, b"".join(outputs))
            folder = os.path.dirname(os.path.abspath(path))
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        self.inputs, self.session = inputs, self.open()
        shapes = [(tensor.shape, inputs[tensor.name].shape) for tensor in self.session.get_inputs()]
        symbols = {name: size for names, sizes in shapes for name, size in zip(names, sizes) if isinstance(name, str)}
        if symbols and not inner and not varying:  # it folds more once it knows the sizes, as Tilesmith does
            for name, size in symbols.items():
                options.add_free_dimension_override_by_name(name, size)
            del self.session
            self.session = self.open()
        return [tensor.name for tensor in self.session.get_outputs()]

    def open(self) -> Any:
        return self.ort.InferenceSession(self.model, self.options, ["CPUExecutionProvider"])

    def feed(self, inputs: dict[str, Any]) -> None:
        self.inputs = inputs

    def run(self) -> list[Any]:
        return self.session.run(None, self.inputs)

    def profile(self) -> list[tuple[list[str], float]]:
        with tempfile.TemporaryDirectory() as folder:
            self.options.enable_profiling, self.options.profile_file_prefix = True, os.path.join(folder, "profile")
            # Some fused nodes, such as BiasGelu, keep no name but their output's, which only the rewritten graph tells.
            self.options.optimized_model_filepath = os.path.join(folder, "fused.onnx")
            self.options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
            del self.session
            self.session = self.open()
            _, nodes = nodes_in(self.options.optimized_model_filepath)
            outputs = {name: texts(node, 2) for node in nodes for name in texts(node, 3)}
            for _ in range(PROFILED_RUNS):
                self.run()
            with open(self.session.end_profiling(), encoding="utf-8", errors="replace") as file:
                events = json.load(file, strict=False)
        runs: dict[str, list[float]] = {}
        for event in events:
            if event["name"].endswith("_kernel_time"):
                runs.setdefault(event["name"][: -len("_kernel_time")], []).append(event["dur"] * 1e-6)
        return [
            ([name, *outputs.get(name, [])], statistics.median(times) * len(times) / PROFILED_RUNS)
            for name, times in runs.items()
        ]


class OpenVino:
    SETTINGS = ("default", "pinned", "unpinned")

    def __init__(self) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or it would report usage
        import openvino

        self.core, self.version = openvino.Core(), openvino.get_version().split("-")[0]

    def load(
        self,
        path: str,
        inputs: dict[str, Any],
        threads: int,
        setting: str,
        inner: list[str],
        bfloat16: bool,
        varying: bool,
    ) -> list[str]:
        self.network, self.inputs = self.core.read_model(path), inputs
        if not varying:
            self.network.reshape({name: list(array.shape) for name, array in inputs.items()})
        made = {name for node in self.network.get_ops() for output in node.outputs() for name in output.get_names()}
        self.network.add_outputs([name for name in inner if name in made])
        # Left alone, it may compute in bfloat16, or use fewer threads than it is given.
        self.options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32"}
        self.options.update(INFERENCE_NUM_THREADS=str(threads), ENABLE_HYPER_THREADING="YES")
        if setting != "default":
            self.options["ENABLE_CPU_PINNING"] = "YES" if setting == "pinned" else "NO"
        self.open()
        self.places = [(name, i) for i, output in enumerate(self.network.outputs) for name in output.get_names()]
        return [name for name, _ in self.places]

    def open(self) -> None:
        self.compiled = self.core.compile_model(self.network, "CPU", self.options)
        self.request = self.compiled.create_infer_request()
        self.feed(self.inputs)

    def feed(self, inputs: dict[str, Any]) -> None:
        self.inputs = inputs
        for name, array in inputs.items():
            tensor = self.request.get_tensor(name)
            tensor.shape = list(array.shape)
            tensor.data[...] = array

    def run(self) -> list[Any]:
        outputs = self.request.infer(share_outputs=True)
        return [outputs[place] for _, place in self.places]

    def profile(self) -> list[tuple[list[str], float]]:
        self.options["PERF_COUNT"] = "YES"
        self.open()
        for _ in range(PROFILED_RUNS):
            self.run()
        nodes = self.compiled.get_runtime_model().get_ops()
        sources = {node.get_friendly_name(): node.get_rt_info()["originalLayersNames"].astype(str) for node in nodes}
        return [
            ([node.node_name, *sources.get(node.node_name, "").split(",")], node.real_time.total_seconds())
            for node in self.request.profiling_info
        ]


def resident_bytes() -> int:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def arrays_of(names: list[str], tensors: list[bytes]) -> dict[str, Any]:
    import numpy

    return {name: numpy.load(io.BytesIO(content)) for name, content in zip(names, tensors)}


class Service:
    """A method takes a request's fields and its tensors, and returns those of the answer."""

    def greet(self, _tensors: list[bytes], runtime: str) -> tuple[Any, list[bytes]]:
        self.runtime: OnnxRuntime | OpenVino = OnnxRuntime() if runtime == "onnxruntime" else OpenVino()
        return {"version": self.runtime.version, "settings": self.runtime.SETTINGS}, []

    def load(self, tensors: list[bytes], names: list[str], **request: Any) -> tuple[Any, list[bytes]]:
        inputs = arrays_of(names, tensors)
        before = resident_bytes()
        self.outputs = self.runtime.load(inputs=inputs, **request)
        self.runtime.run()
        return {"outputs": self.outputs, "memory_bytes": resident_bytes() - before}, []

    def feed(self, tensors: list[bytes], names: list[str]) -> tuple[Any, list[bytes]]:
        self.runtime.feed(arrays_of(names, tensors))
        return None, []

    def run(self, _tensors: list[bytes], names: list[str]) -> tuple[Any, list[bytes]]:
        import numpy

        values = dict(zip(self.outputs, self.runtime.run()))
        files = [io.BytesIO() for _ in names]
        for name, file in zip(names, files):
            numpy.save(file, values[name], allow_pickle=False)
        return None, [file.getvalue() for file in files]

    def time(self, _tensors: list[bytes], seconds: float) -> tuple[Any, list[bytes]]:
        """The first fifth of a turn wakes the threads and warms the caches."""
        start = time.perf_counter()
        self.runtime.run()
        while time.perf_counter() < start + seconds / 5:
            self.runtime.run()
        samples: list[float] = []
        while not samples or (time.perf_counter() < start + seconds and len(samples) < MOST_SAMPLES):
            before = time.perf_counter()
            self.runtime.run()
            samples.append(time.perf_counter() - before)
        return samples, []

    def profile(self, _tensors: list[bytes]) -> tuple[Any, list[bytes]]:
        return self.runtime.profile(), []


def read_pieces(source: BinaryIO) -> list[bytes]:
    count = source.read(8)
    return [source.read(*struct.unpack("<q", source.read(8))) for _ in range(*struct.unpack("<q", count or bytes(8)))]


def main() -> None:
    # Neither the user's folder nor anything that a runtime prints may get in the way.
    sys.path[:] = [folder for folder in sys.path if folder]
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    answers.write(b"\0tilesmith peer\0")
    answers.flush()
    service = Service()
    while pieces := read_pieces(sys.stdin.buffer):
        request = json.loads(pieces[0])
        try:
            value, tensors = getattr(service, request.pop("do"))(pieces[1:], **request)
            pieces = [json.dumps({"value": value}).encode(), *tensors]
        except Exception as error:  # noqa: BLE001  # each runtime has types of its own
            pieces = [json.dumps({"error": str(error), "missing": isinstance(error, ImportError)}).encode()]
        answers.write(struct.pack("<q", len(pieces)))
        for piece in pieces:
            answers.write(struct.pack("<q", len(piece)))
            answers.write(piece)
        answers.flush()


main()
