"""What an ONNX file declares: its inputs, outputs, metadata and external data."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._errors import Error, InvalidArgument, Unsupported
from ._program import Json

Arrays = dict[str, np.ndarray]

_NUMPY_NAMES = {"float": "float32", "double": "float64", "int4": "int8", "uint4": "uint8"}


@dataclasses.dataclass
class NodeArg:
    """An input or output. A size is a number, a name, or None. A tensor of unknown rank has no sizes."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]


@dataclasses.dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


@functools.cache
def numpy_type(name: str) -> np.dtype:
    """Takes ONNX's names and the manifest's."""
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name.replace("float8e", "float8_e"))
        return np.dtype(scalar)
    return np.dtype(_NUMPY_NAMES.get(name, name))


@dataclasses.dataclass
class Port:
    name: str
    element: str  # ONNX's name, in lower case
    shape: list[int | str | None] | None

    def node_arg(self) -> NodeArg:
        return NodeArg(self.name, f"tensor({self.element})", list(self.shape or []))

    def dense(self, value: Any) -> np.ndarray:
        """A list takes the input's type, and an array must have it."""
        if self.element in ("int4", "uint4"):
            raise Unsupported(f"the input {self.name!r} is {self.element}, which a session cannot be given")
        dtype = numpy_type(self.element)
        try:
            array = np.asarray(value, None if hasattr(value, "dtype") else dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(f"the input {self.name!r} is no array of {dtype}: {error}") from None
        if value is None or (array.dtype != dtype and array.dtype.newbyteorder() != dtype):
            given = None if value is None else array.dtype
            raise InvalidArgument(f"the input {self.name!r} is {dtype}, tensor({self.element}), but is given {given}")
        if self.shape == [] and array.shape == (1,):
            array = array.reshape(())
        if self.shape is not None and not (
            len(self.shape) == array.ndim
            and all(size == own for size, own in zip(array.shape, self.shape, strict=True) if isinstance(own, int))
        ):
            raise InvalidArgument(
                f"the input {self.name!r} has the shape {self.shape}, but is given {list(array.shape)}"
            )
        is_dense = array.flags.c_contiguous and array.flags.aligned and array.dtype == dtype
        return array if is_dense else np.array(array, dtype, order="C")


class Signature:
    def __init__(self, declared: Json) -> None:
        self.inputs = [Port(*port) for port in declared["inputs"]]
        self.outputs = [Port(*port) for port in declared["outputs"]]
        self.initializers = [Port(*port) for port in declared["initializers"]]  # which a call may override
        self.metadata = ModelMetadata(**declared["metadata"])
        self.external_files: list[str] = declared["external_files"]
        self._ports = {port.name: port for port in self.inputs + self.initializers}

    def complete_outputs(self, inferred: list[Json]) -> None:
        """With what `inspect` has worked out. A file may leave out a type, and may name a size that is fixed."""
        elements = {"float32": "float", "float64": "double"}
        ports = {port.name: port for port in self.outputs}
        for tensor in inferred:
            port = ports[tensor["name"]]
            if tensor["dtype"] and port.element == "undefined":
                port.element = elements.get(tensor["dtype"], tensor["dtype"].replace("_", ""))
            if tensor["shape"] is not None and "dims" not in tensor:
                port.shape = tensor["shape"]

    def arrays(self, feed: Mapping[str, Any]) -> Arrays:
        """The feed as a library takes it, or an error that names what is wrong."""
        names = [port.name for port in self.inputs]
        if not isinstance(feed, Mapping):
            raise InvalidArgument(f"the feed must be a dict with the inputs {names}, not a {type(feed).__name__}")
        unknown = [name for name in feed if name not in self._ports]
        missing = [name for name in names if name not in feed]
        if unknown or missing:
            faults = [f"the model has no input {name!r}" for name in unknown]
            faults += [f"the input {name!r} is missing" for name in missing]
            raise InvalidArgument(f"{', and '.join(faults)}; the inputs are {names}")
        return {name: port.dense(feed[name]) for name, port in self._ports.items() if name in feed}


def _external_files(message: Any) -> Iterator[str]:
    """Tensors may lie in attributes, subgraphs and functions too."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None and field.message_type.name != "ValueInfoProto":
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _external_files(part)


def _size(dimension: Any) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    return dimension.dim_param or None


def read_declarations(content: bytes, label: str) -> Json:
    """What a Signature is made from."""
    import onnx  # a start from the cache does without it
    from google.protobuf.message import DecodeError

    def port(value: Any) -> list[Any]:
        tensor = value.type.tensor_type
        shape = [_size(dimension) for dimension in tensor.shape.dim] if tensor.HasField("shape") else None
        known = tensor.elem_type in onnx.TensorProto.DataType.values()
        return [value.name, onnx.TensorProto.DataType.Name(tensor.elem_type if known else 0).lower(), shape]

    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        raise Error(f"{label} is no ONNX model: {error}") from None
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer} | {
        tensor.values.name for tensor in graph.sparse_initializer
    }
    metadata = ModelMetadata(
        model.producer_name,
        graph.name,
        graph.doc_string,
        model.domain,
        model.doc_string,
        model.model_version,
        {entry.key: entry.value for entry in model.metadata_props},
    )
    return {
        "inputs": [port(value) for value in graph.input if value.name not in weights],
        "outputs": [port(value) for value in graph.output],
        # Before version 4, a file had to list every weight as an input.
        "initializers": [port(value) for value in graph.input if value.name in weights and model.ir_version >= 4],
        "metadata": dataclasses.asdict(metadata),
        "external_files": sorted(set(_external_files(model))),
    }
