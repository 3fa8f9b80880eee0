"""Turns a plan into a loaded library: from the cache, or else by tuning and exporting."""

import contextlib
import dataclasses
import itertools
import json
import os
import time
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._cache import Cache, Entry, key_of
from ._commands import run_command
from ._errors import Error
from ._model import Model
from ._plan import Plan, Planner
from ._program import Json
from ._progress import tuning_bar
from ._signature import numpy_type

_CPU_FIELDS = ("vendor_id", "cpu family", "model", "model name", "cache size", "flags")
_CPU_LIMITS = ("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us")

# Sessions of one export share its library, and so its weights.
_loaded: weakref.WeakValueDictionary[tuple[Path, bool], _native.Library] = weakref.WeakValueDictionary()


@dataclasses.dataclass(frozen=True)
class Settings:
    threads: int | None
    db: Path
    options: dict[str, Any]  # further ones, which every command takes
    tune_seconds: float
    progress: bool
    mapped: bool


def _machine(threads: int | None) -> list[Any]:
    """What decides the program's target and its default for the threads."""
    with open("/proc/cpuinfo") as lines:
        cpu = [line for line in itertools.takewhile(str.strip, lines) if line.split(":")[0].strip() in _CPU_FIELDS]
    limits = [Path(file).read_text() for file in _CPU_LIMITS if os.access(file, os.R_OK)]
    return [cpu, threads or [len(os.sched_getaffinity(0)), limits]]


def _store_stamp(db: Path) -> list[list[int]]:
    """It changes with every write. A reader leaves it alone, though it makes an empty log for a while."""
    stamps = []
    for file in (db, Path(f"{db}-wal")):
        with contextlib.suppress(FileNotFoundError):
            if (status := file.stat()).st_size > 0:
                stamps.append([status.st_ino, status.st_size, status.st_mtime_ns])
    return stamps


def _layer_of(task: Json) -> str:
    """A task's name, less the sizes that it is tuned at."""
    return str(task["name"]).partition(" at ")[0]


def _load(folder: Path, plan: Plan, settings: Settings) -> _native.Library:
    if library := _loaded.get((folder, settings.mapped)):
        return library
    manifest = json.loads((folder / "manifest.json").read_bytes())
    inputs, outputs = (
        [(tensor["name"], numpy_type(tensor["dtype"]), len(tensor["shape"])) for tensor in manifest[side]]
        for side in ("inputs", "outputs")
    )
    constants = [
        (name, array.dtype, array.ndim, np.array(array.shape, np.int64).tobytes() + array.tobytes())
        for name, array in plan.constant_arrays().items()
    ]
    library = _native.Library(
        os.fsencode(folder / manifest["library"]),
        manifest["name"],
        os.fsencode(folder / manifest["weights"]),
        settings.mapped,
        manifest["threads"],
        len(os.sched_getaffinity(0)) if settings.threads else manifest["threads"],  # which heeds a container's limit
        (*inputs, *constants),
        tuple(outputs),
        np.empty,
    )
    return _loaded.setdefault((folder, settings.mapped), library)


class Compiler:
    def __init__(self, model: Model, planner: Planner, cache: Cache, settings: Settings) -> None:
        self._model, self._planner, self._cache, self._settings = model, planner, cache, settings
        self.key = key_of(model.key, planner.dims, planner.shapes, settings.options, _machine(settings.threads))
        self._tuning_key = key_of("tuning", self.key, str(settings.db))
        self.tunes = settings.tune_seconds > 0
        self._has_tuned = False

    def library(self, plan: Plan) -> _native.Library:
        for is_last in (False, True):
            entry = self._export(plan)
            try:
                return _load(entry.folder / "export", plan, self._settings)
            except (OSError, ValueError, KeyError, _native.StatusError) as error:
                is_sound = error.args[0] in (_native.NO_MEMORY, _native.NO_THREADS)
                if is_sound or is_last:
                    raise Error(f"{self._model.label}: cannot load {entry.folder}: {error.args[-1]}") from None
                self._cache.discard(entry)
        raise AssertionError("the last attempt returns or raises")

    def _export(self, plan: Plan) -> Entry:
        """Asking for the schedules takes an import, so the answer is kept until the store changes."""
        settings = self._settings
        plan_key = key_of(self.key, dataclasses.asdict(plan))
        note_key = key_of("export", plan_key, str(settings.db))
        note = self._cache.read_note(note_key)
        is_current = note and note["store"] == _store_stamp(settings.db) and note["tuned"] >= settings.tune_seconds
        if is_current and (entry := self._cache.find(note["entry"])):
            self._has_tuned = True
            return entry

        options = self._planner.options(plan) | settings.options | {"threads": settings.threads, "db": settings.db}
        self._tune(options)
        stamp = _store_stamp(settings.db)
        schedules, borrows = self._schedules(plan, options) if stamp else ([], False)
        key = key_of(plan_key, schedules)
        options |= {"name": "model", "borrow": borrows}
        entry = self._cache.obtain(
            key, lambda into: self._model.command("export", options | {"output": into / "export"})
        )
        self._cache.write_note(note_key, {"store": stamp, "tuned": settings.tune_seconds, "entry": key})
        return entry

    def _schedules(self, plan: Plan, options: Json) -> tuple[list[Any], bool]:
        """What tells this choice of schedules from any other, and whether it includes borrowed ones.

        Ranges are part of a task's key. So where the session chose them, what was tuned with others must be borrowed.
        """
        tasks = self._model.command("tasks", options | {"all": True})["tasks"]
        timed = [[task["key"], task["trial"], task["estimated_ms"]] for task in tasks if task["trial"]]
        if plan == self._planner.given_plan() or 2 * len(timed) > len(tasks):
            return timed, False
        layers = {_layer_of(task) for task in tasks}
        lenders = [[trial["task"], trial["id"]] for trial in self._best_trials() if _layer_of(trial) in layers]
        return timed + lenders, bool(lenders)

    def _best_trials(self) -> list[Json]:
        """Of every task in the store."""
        options = {"top": 1, "threads": self._settings.threads, "db": self._settings.db}
        return list(run_command("trials", [], options)["trials"])

    def _tune(self, options: Json) -> None:
        """The budget is a total, over every start with this model, these options and this store."""
        settings = self._settings
        if not self.tunes or self._has_tuned:
            return
        with self._cache.lock(self._tuning_key):
            spent = self._cache.read_note(self._tuning_key) or 0
            if spent and not self._best_trials():
                spent = 0  # the store is a new one
            if (left := settings.tune_seconds - spent) > 0:
                title, start = f"Tuning {Path(self._model.label).name}", time.monotonic()
                try:
                    with tuning_bar(title, left, None) if settings.progress else contextlib.nullcontext() as watch:
                        result = self._model.command("tune", options | {"time": f"{max(left, 0.001):f}"}, watch)
                except KeyboardInterrupt:
                    self._cache.write_note(self._tuning_key, spent + min(time.monotonic() - start, left))
                    raise
                used = min(result["seconds"], left) if result["ended"] == "stopped" else left
                self._cache.write_note(self._tuning_key, settings.tune_seconds - (left - used))
        self._has_tuned = True
