"""InferenceSession, which stands in for ONNX Runtime's."""

import contextlib
import copy
import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import _native
from ._cache import DEFAULT_LIMIT, Cache, xdg_folder
from ._compiler import Compiler, Settings
from ._errors import Error, InvalidArgument
from ._libraries import Libraries
from ._model import Model
from ._options import PathLike, Size, seconds_of
from ._plan import Planner
from ._runtime_names import PROVIDER, SessionOptions
from ._signature import ModelMetadata, NodeArg

_MOST_THREADS = 1024


def _threads(threads: int | None, sess_options: Any) -> int | None:
    count = operator.index(max(getattr(sess_options, "intra_op_num_threads", 0), 0) if threads is None else threads)
    if not 0 <= count <= _MOST_THREADS:
        raise InvalidArgument(f"threads is {count}, but must be from 1 to {_MOST_THREADS}, or 0 for all")
    return count or None


class InferenceSession:
    """Compiles an ONNX model for this CPU, and runs it. Any number of threads may call `run` at once.

    A model with open sizes is compiled in its first call, for a generous range around that call's sizes.

    Args:
        path_or_bytes: An ONNX file, or its content.
        sess_options: Ours or ONNX Runtime's. Its `intra_op_num_threads` stands for `threads`.
        providers: Accepted, like `provider_options` and `disabled_optimizers`, with no effect.
        threads: The threads of one call. By default, all that the process may use.
        dims: For a named size, its value or (low, high). A call outside it is an error.
        shapes: The same for each size of an input, named or not.
        bound: The most that a size can be where data decides it and nothing else limits it. By default, 4096.
        tune: How long to tune, such as "60s". It is a total over all starts, so a second start does not tune again.
        db: The store of trials. By default, that of the command and the workbench.
        precision: With "bfloat16", products may round their operands.
        winograd: False allows direct convolutions and products only.
        weight_budget: The MiB that faster algorithms may add to the weights. By default, up to about half of them.
        mapped: Map the weights from their file, so that all processes share one copy.
        progress: Whether tuning shows a bar.
        cache: The folder of compiled models. By default, $XDG_CACHE_HOME/tilesmith/sessions.
        cache_limit: The bytes beyond which that folder loses what has gone unused for longest.
    """

    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        threads: int | None = None,
        dims: Mapping[str, Size] | None = None,
        shapes: Mapping[str, Sequence[Size]] | None = None,
        bound: int | None = None,
        tune: str | float | None = None,
        db: PathLike | None = None,
        precision: Literal["float32", "bfloat16"] = "float32",
        winograd: bool = True,
        weight_budget: int | None = None,
        mapped: bool = False,
        progress: bool = True,
        cache: PathLike | None = None,
        cache_limit: int = DEFAULT_LIMIT,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
    ) -> None:
        if precision not in ("float32", "bfloat16"):
            raise InvalidArgument(f"precision is {precision!r}, but must be 'float32' or 'bfloat16'")
        settings = Settings(
            threads=_threads(threads, sess_options),
            db=Path(os.path.realpath(db or xdg_folder("XDG_DATA_HOME", ".local/share") / "records.db")),
            options={
                "precision": precision,
                "no_winograd": not winograd,
                "weight_budget": weight_budget,
                "bound": bound,
            },
            tune_seconds=seconds_of(tune or 0),
            progress=progress,
            mapped=mapped,
        )
        kept = Cache(Path(cache or xdg_folder("XDG_CACHE_HOME", ".cache") / "sessions").absolute(), cache_limit)
        model = Model(path_or_bytes, kept)
        self._options = sess_options or SessionOptions()
        self._signature = model.signature
        self._positions = {port.name: position for position, port in enumerate(model.signature.outputs)}
        symbols = {size for port in model.signature.inputs for size in port.shape or []}
        overrides = {name: size for name, size in getattr(sess_options, "dims", {}).items() if name in symbols}
        planner = Planner(model.signature, {**overrides, **(dims or {})}, shapes or {})
        self._libraries = Libraries(model, planner, Compiler(model, planner, kept, settings), kept)
        self._latest = self._libraries.prepare()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[np.ndarray]:
        """Returns new arrays for the named outputs, or for all. It releases the GIL while the model runs."""
        positions = self._output_positions(output_names) if output_names else None
        try:
            library = self._latest
            outputs = library.run(input_feed) if library else None
            if outputs is None:
                outputs = self._run_on_any(input_feed)
        except _native.StatusError as error:
            status, text = error.args
            raise (InvalidArgument if status == _native.BAD_INDEX else Error)(text) from None
        return outputs if positions is None else [outputs[position] for position in positions]

    def get_inputs(self) -> list[NodeArg]:
        return [port.node_arg() for port in self._signature.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [port.node_arg() for port in self._signature.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """A call may give these too. Each new value is compiled in."""
        return [port.node_arg() for port in self._signature.initializers]

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._signature.metadata)

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """Has no effect."""

    def disable_fallback(self) -> None:
        """Has no effect: there is no other provider."""

    enable_fallback = disable_fallback

    def _output_positions(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise InvalidArgument(f"output_names is a list or None; write [{names!r}]")
        try:
            return [self._positions[name] for name in names]
        except KeyError as error:
            raise InvalidArgument(f"the model has no output {error}; the outputs are {list(self._positions)}") from None

    def _run_on_any(self, feed: Mapping[str, Any]) -> list[np.ndarray]:
        arrays = self._signature.arrays(feed)
        with contextlib.closing(self._libraries.candidates(arrays)) as candidates:
            for library in candidates:
                if (outputs := library.run(arrays)) is not None:
                    self._latest = library
                    return outputs
        raise Error("the library that was compiled for this call refuses it. This is a bug in Tilesmith.")
