"""What is compiled is kept, and is used only while it is still right."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tilesmith
from models import WEIGHTS, assert_close, dense, dense_answer, floats, saved
from tilesmith import _cache, _compiler

X = floats(2, 8)


def answer(model, **options):
    return tilesmith.InferenceSession(model, **options).run(None, {"x": X})


def exports():
    return list(Path("cache/tilesmith/sessions/entries").glob("*/export"))


def test_the_key_is_the_content_the_options_and_the_cpu(commands, monkeypatch):
    answer(saved(dense(2), "a.onnx"))
    commands.clear()
    for same in ("a.onnx", saved(dense(2), "b.onnx"), dense(2).SerializeToString()):
        assert_close(answer(same), dense_answer(X))
    assert_close(answer("a.onnx", mapped=True), dense_answer(X))
    assert commands == []
    answer("a.onnx", threads=3)
    answer("a.onnx", winograd=False)
    monkeypatch.setattr(_compiler, "_CPU_FIELDS", ("vendor_id",))
    answer("a.onnx")
    assert commands.count("export") == 3


@pytest.mark.parametrize("external", [False, True])
def test_new_weights_in_the_same_files_are_noticed(monkeypatch, external):
    monkeypatch.setattr(_cache, "_SETTLED_SECONDS", 0)
    changing = Path("w.data" if external else "a.onnx")
    saved(dense(2), "a.onnx", save_as_external_data=external, location="w.data", size_threshold=0)
    assert_close(answer("a.onnx"), dense_answer(X))
    before = changing.stat()
    changing.write_bytes(changing.read_bytes().replace(WEIGHTS.tobytes(), (-WEIGHTS).tobytes()))
    os.utime(changing, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_close(answer("a.onnx"), dense_answer(X, -WEIGHTS))


def test_external_data_must_be_there():
    saved(dense(2), "a.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    with pytest.raises(tilesmith.InvalidArgument, match="w.data.*by its path"):
        answer(Path("a.onnx").read_bytes())
    os.remove("w.data")
    with pytest.raises(tilesmith.NoSuchFile, match="w.data"):
        answer("a.onnx")


def test_a_session_outlives_its_file_and_the_limit_of_the_cache():
    session = tilesmith.InferenceSession(saved(dense(), "a.onnx"))
    os.remove("a.onnx")
    for factor in (2, 3):
        answer(dense(2, factor * WEIGHTS).SerializeToString(), cache_limit=0)
    assert len(exports()) == 1
    assert_close(session.run(None, {"x": X}), dense_answer(X))


def test_a_damaged_export_is_made_again():
    answer(saved(dense(2), "a.onnx"))
    for name in ("model.weights", "libmodel.so", "manifest.json"):
        (exports()[0] / name).write_bytes(b"damaged")
        assert_close(answer("a.onnx"), dense_answer(X))


def test_a_cache_that_cannot_be_written_costs_only_a_warning():
    Path("file").touch()
    with pytest.warns(UserWarning, match="cannot be written"):
        assert_close(answer(dense(2).SerializeToString(), cache="file/cache"), dense_answer(X))


def test_processes_that_start_at_once_share_one_export():
    saved(dense(), "a.onnx")
    script = """import sys, tilesmith
print(tilesmith.InferenceSession("a.onnx").run(["y"], {"x": [[1] * 8]})[0].sum())
print(sorted({"onnx", "tqdm", "filelock"} & set(sys.modules)))"""

    def start():
        return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)

    for process in [start() for _ in range(3)]:
        assert float(process.communicate()[0].split()[0]) == pytest.approx(WEIGHTS.sum(), abs=1e-4)
    assert len(exports()) == 1
    assert start().communicate()[0].endswith("[]\n"), "a second start imports only what it needs"
