"""What sessions keep on disk: entries, which are folders, and notes, which are small JSON files.

1. Both appear by a rename, so a reader needs no lock and never sees a part of one.
2. An entry never changes. One process makes it while any others wait.
3. An entry that a process holds is not trimmed.
4. A note only saves time, so one that cannot be read or written is no error.
"""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import shutil
import tempfile
import time
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

DEFAULT_LIMIT = 10 << 30

# File times are coarse, so a file that is this new could change again and keep them.
_SETTLED_SECONDS = 2
_NOTE_SECONDS = 90 * 24 * 3600


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def xdg_folder(variable: str, in_home: str) -> Path:
    """As the program finds it."""
    return Path(os.environ.get(variable) or os.path.expanduser(f"~/{in_home}"), "tilesmith")


def stamp_of(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class Entry:
    """Holds a folder for as long as it lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(self, os.close, descriptor)
        with contextlib.suppress(OSError):  # some file systems have no locks, or are read-only
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            os.utime(descriptor)
        if not os.path.samestat(os.fstat(descriptor), folder.stat()):
            raise FileNotFoundError(f"{folder} was trimmed meanwhile")


def _remove(folder: Path) -> None:
    """It first loses its name, so that nobody takes the rest for an entry."""
    grave = tempfile.mkdtemp(".gone", dir=folder.parent)
    try:
        folder.rename(Path(grave, "entry"))
    finally:
        shutil.rmtree(grave, ignore_errors=True)


def _remove_unless_held(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _remove(folder)
    finally:
        os.close(descriptor)


@functools.cache
def _stand_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    warnings.warn(f"{folder} cannot be written, so what Tilesmith compiles lasts only for this process", stacklevel=2)
    return tempfile.TemporaryDirectory(prefix="tilesmith-")


class Cache:
    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit

    def read_note(self, key: str) -> Any:
        """None if there is none."""
        try:
            return json.loads((self._folder / "notes" / key).read_bytes())
        except (OSError, ValueError):
            return None

    def write_note(self, key: str, value: Any) -> None:
        notes = self._folder / "notes"
        with contextlib.suppress(OSError):
            notes.mkdir(parents=True, exist_ok=True)
            partial = notes / f"{key}.{os.urandom(8).hex()}"
            partial.write_text(json.dumps(value))
            partial.replace(notes / key)

    def digest(self, file: Path) -> str:
        """Of the content, which is read only if the file has changed since the last time."""
        stamp = stamp_of(file)
        key = key_of("digest", stamp)
        if known := self.read_note(key):
            return str(known)
        is_settled = time.time() - stamp[-1] * 1e-9 > _SETTLED_SECONDS
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        if is_settled and stamp_of(file) == stamp:
            self.write_note(key, digest)
        return digest

    def lock(self, key: str) -> contextlib.AbstractContextManager[Any]:
        """Among threads and processes. The system releases it if its holder dies."""
        from filelock import FileLock  # a start from the cache does without it

        return FileLock(self._writable() / "locks" / key)

    def find(self, key: str) -> Entry | None:
        try:
            return Entry(self._folder / "entries" / key)
        except OSError:
            return None

    def obtain(self, key: str, fill: Callable[[Path], object]) -> Entry:
        """If the entry is missing, `fill` writes it into an empty folder."""
        if entry := self.find(key):
            return entry
        folder = self._writable() / "entries" / key
        with self.lock(key):
            with contextlib.suppress(FileNotFoundError):
                return Entry(folder)
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)  # of a process that was killed
            partial.mkdir()
            entry = Entry(partial)
            try:
                fill(partial)
                entry.folder = partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        with contextlib.suppress(OSError):
            self._trim(folder.parent)
        return entry

    def discard(self, entry: Entry) -> None:
        with contextlib.suppress(OSError):
            _remove(entry.folder)

    def _writable(self) -> Path:
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
        folder = self._folder if os.access(f"{self._folder}/.", os.W_OK) else Path(_stand_in(self._folder).name)
        for part in ("entries", "locks"):
            (folder / part).mkdir(exist_ok=True)
        return folder

    def _trim(self, entries: Path) -> None:
        total = 0
        for folder in sorted(entries.iterdir(), key=os.path.getmtime, reverse=True):
            total += sum(file.stat().st_size for file in folder.rglob("*"))
            if total > self._limit:
                with contextlib.suppress(OSError):
                    _remove_unless_held(folder)
        for note in entries.parent.glob("notes/*"):
            if time.time() - max(note.stat().st_atime, note.stat().st_mtime) > _NOTE_SECONDS:
                note.unlink()
