"""Compiles ONNX models for this CPU, and runs them in the place of ONNX Runtime.

import tilesmith
outputs = tilesmith.InferenceSession("model.onnx").run(None, {"input": array})
"""

from ._commands import bench, export, tune
from ._errors import Error, FixedSizesWarning, InvalidArgument, NoSuchFile, Unsupported
from ._native import version as __version__
from ._runtime_names import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._session import InferenceSession
from ._signature import ModelMetadata, NodeArg

__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FixedSizesWarning",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "Unsupported",
    "__version__",
    "bench",
    "disable_telemetry_events",
    "export",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "tune",
]
