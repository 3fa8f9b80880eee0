"""Tuning from a session, and the commands as functions."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tilesmith
from models import assert_close, dense, dense_answer, floats, saved
from tilesmith._options import seconds_of

X = floats(2, 8)


def command(*words):
    return subprocess.run([sys.executable, "-m", "tilesmith", *words], capture_output=True, text=True, check=False)


def schedules():
    """Of the newest export."""
    manifest = max(Path("cache").rglob("manifest.json"), key=lambda file: file.stat().st_mtime_ns)
    return {task["schedule"] for task in json.loads(manifest.read_text())["tasks"]}


@pytest.mark.parametrize(("time", "seconds"), [(90, 90), ("1h30m", 5400), ("2 minutes", 120), ("500ms", 0.5), ("7", 7)])
def test_times_are_written_as_for_the_command(time, seconds):
    assert seconds_of(time) == seconds


def test_a_session_tunes_once_into_the_shared_store(commands, capsys):
    saved(dense(2), "a.onnx")
    assert_close(tilesmith.InferenceSession("a.onnx", tune="1s").run(None, {"x": X}), dense_answer(X))
    assert "Tuning a.onnx: 100%" in capsys.readouterr().err
    assert "tuned" in schedules()
    assert json.loads(command("trials", "a.onnx", "--json").stdout)["trials"]
    commands.clear()
    tilesmith.InferenceSession("a.onnx", tune="1s")
    assert commands == []


def test_the_export_follows_the_schedules_of_its_own_tasks(commands):
    dims = {"rows": (2, 4)}
    tilesmith.InferenceSession(saved(dense(), "a.onnx"), dims=dims)
    tilesmith.tune("matmul(4,4,4)", trials=1, progress=False)
    tilesmith.InferenceSession("a.onnx", dims=dims)
    assert (commands.count("export"), schedules()) == (1, {"default"})
    result = tilesmith.tune("a.onnx", dims=dims, trials=2, no_confirm=True, progress=False)
    assert result["trials"] == 2
    assert_close(tilesmith.InferenceSession("a.onnx", dims=dims).run(None, {"x": X}), dense_answer(X))
    assert commands.count("export") == 2
    assert "tuned" in schedules()


def test_a_session_with_an_open_batch_tunes_when_it_opens(commands):
    session = tilesmith.InferenceSession(saved(dense(), "a.onnx"), tune=0.5, progress=False)
    assert "tune" in commands
    commands.clear()
    assert_close(session.run(None, {"x": X}), dense_answer(X))
    assert commands == []


def test_a_session_borrows_from_other_ranges_of_its_own_layers(commands):
    saved(dense(), "a.onnx")
    tilesmith.tune("matmul(4,4,4)", trials=1, progress=False)
    tilesmith.InferenceSession("a.onnx").run(None, {"x": X})
    assert schedules() == {"default"}
    tilesmith.tune("a.onnx", dims={"rows": (1, 9)}, trials=4, no_confirm=True, progress=False)
    assert_close(tilesmith.InferenceSession("a.onnx").run(None, {"x": X}), dense_answer(X))
    assert commands.count("export") == 2


TUNING = """import os, signal, tilesmith
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    tilesmith.InferenceSession("a.onnx", tune="10m")
except KeyboardInterrupt:
    print("children:", open(f"/proc/self/task/{os.getpid()}/children").read())"""


@contextlib.contextmanager
def python_that_tunes():
    """Once the store has a trial."""
    saved(dense(64), "a.onnx")
    with subprocess.Popen(
        [sys.executable, "-c", TUNING], stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        while process.poll() is None and not command("records", "export").stdout:
            time.sleep(0.2)
        yield process


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["notebook", "terminal"])
def test_ctrl_c_ends_the_tuner_and_keeps_its_trials(send):
    with python_that_tunes() as process:
        send(process.pid, signal.SIGINT)
        assert process.communicate()[0].strip() == "children:"
    assert command("records", "export").stdout


def test_the_tuner_ends_when_python_is_killed():
    with python_that_tunes() as process:
        (tuner,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        ending = os.pidfd_open(int(tuner))
        process.kill()
    assert select.select([ending], [], [], 120)[0], "it would have gone on for ten minutes"
    os.close(ending)


def test_the_functions_return_the_commands_json():
    saved(dense(), "a.onnx")
    exported = tilesmith.export("a.onnx", "out", name="net", inputs={"x": X}, threads=1)
    printed = command("export", "a.onnx", "-o", "out", "--name=net", "--dim=rows=2", "--threads=1", "--json").stdout
    assert exported | {"cached_kernels": 0} == json.loads(printed) | {"cached_kernels": 0}
    result = tilesmith.bench(dense(2).SerializeToString(), time="50ms", against="onnxruntime")
    assert result["tuned_ms"] > 0
    assert result["peers"][0]["matches"]


def test_a_commands_failure_is_raised_with_its_message():
    with pytest.raises(tilesmith.InvalidArgument, match="--no-such-thing"):
        tilesmith.export("matmul(4,4,4)", "out", no_such_thing=True)
    with pytest.raises(tilesmith.Error, match="not tuned"):
        tilesmith.export("matmul(4,4,4)", "out", strict=True)
    assert command("export").returncode == 2
