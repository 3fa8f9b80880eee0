"""A model's copy in the cache. A session may compile long after it opens, when the caller's files are gone or new."""

import hashlib
import math
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ._cache import Cache, key_of, stamp_of
from ._commands import run_command
from ._errors import Error, InvalidArgument, NoSuchFile, Unsupported
from ._options import PathLike
from ._program import PROGRAM, Json
from ._signature import Signature, read_declarations

_NEEDS_VALUE = "depends on the value of "
_MOST_DECIDING_ELEMENTS = 64  # a larger input is data, and would be compiled in again in every call


def deciding_inputs(causes: list[str], signature: Signature) -> set[str]:
    """The inputs that `inspect` asks to have fixed, since their values decide a shape or a branch."""
    asked = " ".join(cause.partition(_NEEDS_VALUE)[2].partition("; fix it")[0] for cause in causes)
    return {port.name for port in signature.inputs if f"'{port.name}'" in asked}


class Model:
    def __init__(self, source: PathLike | bytes | bytearray | memoryview, cache: Cache) -> None:
        self._cache = cache
        self._engine = [cache.digest(PROGRAM), cache.digest(PROGRAM.with_name("tilesmith-builder"))]
        if isinstance(source, bytes | bytearray | memoryview):
            self._open_bytes(bytes(source))
        elif isinstance(source, str | os.PathLike):
            try:
                self._open_file(Path(source))
            except FileNotFoundError as error:
                raise NoSuchFile(f"cannot read {error.filename}: {error.strerror}") from None
        else:
            raise TypeError(f"a model is a path or bytes, not a {type(source).__name__}")
        self._require_supported()

    def command(self, name: str, options: Mapping[str, Any], watch: Callable[[str], None] | None = None) -> Json:
        try:
            return run_command(name, [self._file], options, watch)
        except Error as error:
            raise type(error)(str(error).replace(str(self._file), self.label)) from None

    def refuse(self, causes: list[str]) -> Unsupported:
        return Unsupported("\n  ".join([f"{self.label} uses what Tilesmith does not support:", *causes]))

    def require_small(self, elements: Mapping[str, int]) -> None:
        """Of inputs whose values must be compiled in."""
        if large := sorted(name for name, count in elements.items() if count > _MOST_DECIDING_ELEMENTS):
            raise self.refuse([f"a shape or a branch depends on the data in {large}", *self._causes])

    def _open_bytes(self, content: bytes) -> None:
        self.label = "model.onnx"
        digest = hashlib.sha256(content).hexdigest()
        self._declare(digest, lambda: content)
        if self.signature.external_files:
            raise InvalidArgument(f"the model has data in {self.signature.external_files[0]}, so give it by its path")
        self._keep([digest], self.label, lambda folder: (folder / self.label).write_bytes(content))

    def _open_file(self, file: Path) -> None:
        self.label = str(file)
        stamps = {file: stamp_of(file)}

        def unchanged(result: Any) -> Any:
            if any(stamp_of(each) != stamp for each, stamp in stamps.items()):
                raise Error(f"{file} changed while it was read")
            return result

        digest = self._cache.digest(file)
        self._declare(digest, lambda: unchanged(file.read_bytes()))
        external = self.signature.external_files
        for name in external:
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise Error(f"{file}: its external data {name!r} is outside its folder")
            stamps[file.parent / name] = stamp_of(file.parent / name)
        own_name = file.stem + ".onnx"  # the program goes by the ending, and the workbench shows the stem

        def copy(folder: Path) -> None:
            for source, name in [(file, own_name), *((file.parent / name, name) for name in external)]:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                unchanged(shutil.copyfile(source, folder / name))

        self._keep([digest, *(self._cache.digest(file.parent / name) for name in external)], own_name, copy)

    def _declare(self, digest: str, read: Callable[[], bytes]) -> None:
        key = key_of("declarations", self._engine, digest)
        if (declared := self._cache.read_note(key)) is None:
            declared = read_declarations(read(), self.label)
            self._cache.write_note(key, declared)
        self.signature = Signature(declared)

    def _keep(self, digests: list[str], name: str, write: Callable[[Path], object]) -> None:
        def fill(folder: Path) -> None:
            (folder / "files").mkdir()
            write(folder / "files")
            (folder / "model").symlink_to(Path("files", name))

        self.key = key_of(self._engine, digests)
        self._entry = self._cache.obtain(key_of("model", digests), fill)
        self._file = self._entry.folder / (self._entry.folder / "model").readlink()

    def _require_supported(self) -> None:
        """As far as that can be told without sizes and values."""
        key = key_of("inspection", self.key)
        if (found := self._cache.read_note(key)) is None:
            inspection = self.command("inspect", {})
            found = {part: inspection[part] for part in ("unsupported", "outputs")}
            self._cache.write_note(key, found)
        self._causes: list[str] = found["unsupported"]
        self.deciding = deciding_inputs(self._causes, self.signature)
        if self._causes and not self.deciding:
            raise self.refuse(self._causes)
        self.require_small(
            {
                port.name: math.prod(size for size in port.shape or [] if isinstance(size, int))
                for port in self.signature.inputs
                if port.name in self.deciding
            }
        )
        self.signature.complete_outputs(found["outputs"])
