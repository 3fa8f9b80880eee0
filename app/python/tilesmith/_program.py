"""Runs the bundled `tilesmith` program, and reads its JSON."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ._errors import Error, Interrupted, InvalidArgument, Unsupported

PROGRAM = Path(os.path.abspath(__file__)).parent / "bin" / "tilesmith"

Json = dict[str, Any]

_ERRORS: dict[int, type[Error]] = {2: InvalidArgument, 3: Unsupported, 130: Interrupted}
_POLL_SECONDS = 0.01
_POLLS_IN_TICK = 25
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


@contextlib.contextmanager
def _started(words: list[str], result: int, messages: int) -> Iterator[subprocess.Popen[bytes]]:
    """If Python is killed, the program's standard input closes, and the system then sends it SIGTERM."""
    theirs, ours = os.pipe()
    try:
        process = subprocess.Popen(words, stdin=theirs, stdout=result, stderr=messages)
        try:
            with contextlib.suppress(OSError):  # it may have ended already, and some sandboxes lack these
                fcntl.fcntl(theirs, fcntl.F_SETOWN, process.pid)
                fcntl.fcntl(theirs, fcntl.F_SETSIG, signal.SIGTERM)
                fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)
            yield process
        except BaseException:
            _stop(process)
            raise
    finally:
        os.close(theirs)
        os.close(ours)


def _wait(process: subprocess.Popen[bytes], tick: Callable[[], None]) -> None:
    """Popen.wait would delay a Ctrl+C, and a program that has had the terminal's would take ours for a second."""
    polls = 0
    while process.poll() is None:
        time.sleep(_POLL_SECONDS)
        if (polls := polls + 1) % _POLLS_IN_TICK == 0:
            tick()


def _text_of(descriptor: int) -> str:
    """It leaves the position alone, which the program shares."""
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")


def call(
    command: str, models: Sequence[str], options: Sequence[str], watch: Callable[[str], None] | None = None
) -> Json:
    """`watch` gets all of the messages so far, several times a second. Without it, the program is quiet."""
    words = [str(PROGRAM), command, "--json", *([] if watch else ["--quiet"]), *options]
    words += [f"./{model}" if model.startswith("-") else model for model in models]
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as messages:
        with _started(words, result.fileno(), messages.fileno()) as process:
            _wait(process, lambda: watch(_text_of(messages.fileno())) if watch else None)
        output, said = _text_of(result.fileno()), "\n" + _text_of(messages.fileno())
    # A host that ignores SIGCHLD sees every status as 0, so a result is required as well.
    if process.returncode == 0 and output:
        return dict(json.loads(output))
    if process.returncode < 0:
        kind = Error if -process.returncode in (signal.SIGSEGV, signal.SIGABRT) else Interrupted
        raise kind(f"tilesmith {command} ended: {signal.strsignal(-process.returncode)}{said.rstrip()}")
    reason = said.rpartition("\ntilesmith: ")[2].strip()
    raise _ERRORS.get(process.returncode, Error)(reason or f"tilesmith {command} ended with {process.returncode}")
