"""The commands as functions, which return what `--json` prints.

Any further keyword is an option of the command: `no_winograd=True`, `target="haswell"`, `runner=["ssh a ..."]`,
`typical={"length": [16, 128]}`, `state={"present.*": "past.*"}`, `constants={"rate": array}`, `inputs={"x": array}`.
"""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._options import PathLike, Size, option_words, seconds_of
from ._program import Json, call
from ._progress import tuning_bar

Model = PathLike | bytes  # a file, a workload such as "matmul(64,64,64)", or the content of an ONNX file

_DEFAULT_SECONDS = 120


def run_command(
    command: str, models: Sequence[Model], options: Mapping[str, Any], watch: Callable[[str], None] | None = None
) -> Json:
    with tempfile.TemporaryDirectory(prefix="tilesmith-") as scratch:
        sources = []
        for position, model in enumerate(models):
            if isinstance(model, bytes):
                file = Path(scratch, f"model{position or ''}.onnx")
                file.write_bytes(model)
                model = file
            sources.append(os.fspath(model))
        return call(command, sources, option_words(options, Path(scratch)), watch)


def tune(
    *models: Model,
    time: str | float | None = None,
    trials: int | None = None,
    threads: int | None = None,
    dims: Mapping[str, Size] | None = None,
    shapes: Mapping[str, Sequence[Size]] | None = None,
    db: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Json:
    """Searches for faster schedules, continuing from the store. Ctrl+C keeps every trial, and raises as usual."""
    seconds = seconds_of(time) if time is not None else _DEFAULT_SECONDS if trials is None else None
    options |= {"time": seconds, "trials": trials, "threads": threads, "dims": dims, "shapes": shapes, "db": db}
    title = ", ".join("a model" if isinstance(model, bytes) else Path(model).name for model in models)
    with tuning_bar(f"Tuning {title}", seconds, trials) if progress else contextlib.nullcontext() as watch:
        return run_command("tune", models, options, watch)


def export(
    model: Model,
    output: PathLike,
    *,
    name: str | None = None,
    threads: int | None = None,
    dims: Mapping[str, Size] | None = None,
    shapes: Mapping[str, Sequence[Size]] | None = None,
    db: PathLike | None = None,
    **options: Any,
) -> Json:
    """Writes a library with the store's best schedules into the folder `output`, and checks it."""
    options |= {"output": output, "name": name, "threads": threads, "dims": dims, "shapes": shapes, "db": db}
    return run_command("export", [model], options)


def bench(
    model: Model,
    *,
    time: str | float | None = None,
    against: str | Sequence[str] = (),
    threads: int | None = None,
    dims: Mapping[str, Size] | None = None,
    shapes: Mapping[str, Sequence[Size]] | None = None,
    db: PathLike | None = None,
    **options: Any,
) -> Json:
    """Times the default and the tuned build in turns, and beside them the runtimes `against`, from this Python."""
    if against:
        peers = against if isinstance(against, str) else ",".join(against)
        options = {"against": peers, "python": sys.executable} | options
    options |= {"time": time, "threads": threads, "dims": dims, "shapes": shapes, "db": db}
    return run_command("bench", [model], options)
