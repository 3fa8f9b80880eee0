"""Runs the bundled `tilesmith` program, and reads its JSON."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ._errors import Error, Interrupted, InvalidArgument, Unsupported

PROGRAM = Path(os.path.abspath(__file__)).parent / "bin" / "tilesmith"

Json = dict[str, Any]

_ERRORS: dict[int, type[Error]] = {2: InvalidArgument, 3: Unsupported, 130: Interrupted}
_TICK_SECONDS = 0.25
_STOP_SECONDS = 30


def _stop(process: subprocess.Popen[bytes]) -> None:
    """The program keeps what it has and ends its workers. A second Ctrl+C does not wait for that."""
    try:
        process.send_signal(signal.SIGINT)
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()
        process.wait()


def _wait(process: subprocess.Popen[bytes], tick: Callable[[], None]) -> None:
    try:
        while process.returncode is None:
            try:
                process.wait(_TICK_SECONDS)
            except subprocess.TimeoutExpired:
                tick()
    except BaseException:
        _stop(process)
        raise


def _text_of(descriptor: int) -> str:
    """It leaves the position alone, which the program shares."""
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")


def call(command: str, models: Sequence[str], options: Sequence[str], watch: Callable[[str], None] | None = None) -> Json:
    """`watch` gets all of the messages so far, several times a second. Without it, the program is quiet."""
    words = [str(PROGRAM), command, "--json", *([] if watch else ["--quiet"]), *options]
    words += [f"./{model}" if model.startswith("-") else model for model in models]
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as messages:
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=result, stderr=messages)
        _wait(process, lambda: watch(_text_of(messages.fileno())) if watch else None)
        output, said = _text_of(result.fileno()), "\n" + _text_of(messages.fileno())
    # A host that ignores SIGCHLD sees every status as 0, so a result is required as well.
    if process.returncode == 0 and output:
        return dict(json.loads(output))
    if process.returncode < 0:
        kind = Error if -process.returncode in (signal.SIGSEGV, signal.SIGABRT) else Interrupted
        raise kind(f"tilesmith {command} ended: {signal.strsignal(-process.returncode)}{said.rstrip()}")
    raise _ERRORS.get(process.returncode, Error)(said.rpartition("\ntilesmith: ")[2].strip())
