"""A script for ONNX Runtime keeps working."""

import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import tilesmith
from models import assert_close, dense, dense_answer, floats, parsed, saved


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("session")
    content = dense().SerializeToString()
    return tilesmith.InferenceSession(content, dims={"rows": (1, 64)}, cache=folder, db=folder / "records.db")


def script(ort, path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(path, sess_options=options, providers=[("CPUExecutionProvider", {})])
    meta = session.get_modelmeta()
    facts = [(each.name, each.type, each.shape) for each in session.get_inputs() + session.get_outputs()]
    facts += [meta.custom_metadata_map, meta.producer_name, meta.graph_name, meta.version, meta.description]
    feed = {"x": floats(3, 8)}
    return [*facts, session.get_providers()], session.run(None, feed) + session.run(["z", "y", "z"], feed)


def test_a_script_gives_the_same_with_either_import():
    model = dense()
    model.producer_name, model.model_version, model.doc_string = "tests", 7, "a layer"
    model.metadata_props.add(key="labels", value="é\nb")
    path = saved(model, "-a model.bin")
    (facts, outputs), (their_facts, their_outputs) = script(tilesmith, path), script(onnxruntime, path)
    assert facts == their_facts
    assert_close(outputs, their_outputs)


@pytest.mark.parametrize(
    "x",
    [
        floats(8, 5).T,
        floats(10, 16)[::-2, ::2],
        np.broadcast_to(floats(8), (3, 8)),
        np.frombuffer(b"\0" + floats(2, 8).tobytes(), np.float32, offset=1).reshape(2, 8),
        floats(2, 8).astype(">f4"),
        floats(2, 8).tolist(),
    ],
    ids=["transposed", "strided", "broadcast", "unaligned", "big-endian", "list"],
)
def test_an_input_may_have_any_layout(session, x):
    assert_close(session.run(None, types.MappingProxyType({"x": x})), dense_answer(np.array(x, np.float32)))
    assert_close(session.run(None, {"x": x}), dense_answer(np.array(x, np.float32)))


@pytest.mark.parametrize(
    ("outputs", "feed", "words"),
    [
        (None, {}, "'x' is missing"),
        (None, {"x": floats(1, 8), "extra": floats(1)}, "no input 'extra'"),
        (None, [floats(1, 8)], "must be a dict"),
        (None, {"x": np.zeros((1, 8))}, "'x' is float32.*float64"),
        (None, {"x": np.zeros((1, 8), np.int32)}, "'x' is float32.*int32"),
        (None, {"x": None}, "'x' is float32.*None"),
        (None, {"x": [["a"] * 8]}, "'x' is no array of float32"),
        (None, {"x": floats(8)}, r"'x' has the shape \['rows', 8\], but is given \[8\]"),
        (None, {"x": floats(2, 7)}, r"'x' has the shape \['rows', 8\], but is given \[2, 7\]"),
        (None, {"x": floats(65, 8)}, "'x' is given.*rows from 1 to 64"),
        (["w"], {"x": floats(1, 8)}, "no output 'w'"),
        ("y", {"x": floats(1, 8)}, "is a list"),
    ],
)
def test_a_wrong_call_names_its_fault_and_compiles_nothing(session, commands, outputs, feed, words):
    with pytest.raises(tilesmith.InvalidArgument, match=words):
        session.run(outputs, feed)
    assert_close(session.run(None, {"x": floats(2, 8)}), dense_answer(floats(2, 8)))
    assert commands == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dims": {"columns": 3}}, "no size named 'columns'"),
        ({"dims": {"rows": (5, 2)}}, "'rows' cannot range"),
        ({"dims": {"rows": "many"}}, "give a whole number"),
        ({"shapes": {"y": [1, 4]}}, "no input named 'y'"),
        ({"tune": "soon"}, "is no time"),
        ({"threads": -1}, "threads is -1"),
        ({"precision": "int8"}, "precision"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(tilesmith.InvalidArgument, match=words):
        tilesmith.InferenceSession(dense().SerializeToString(), **options)


def test_a_model_that_cannot_run_is_refused_when_it_opens():
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        tilesmith.InferenceSession("absent.onnx")
    with pytest.raises(tilesmith.Error, match="is no ONNX model"):
        tilesmith.InferenceSession(b"\xff\xff text")
    odd = saved(parsed("odd (float[n] x) => (float[n] y) { y = Frobnicate(x) }"), "odd.onnx")
    with pytest.raises(tilesmith.Error, match="(?s)^odd.onnx.*Frobnicate"):
        tilesmith.InferenceSession(odd)


def test_types_scalars_and_an_index_out_of_range():
    graph = """pick (bfloat16[3] table, int64 at, bool[2] flags) => (bfloat16 picked, bool[2] flipped) {
        picked = Gather(table, at) flipped = Not(flags) }"""
    session = tilesmith.InferenceSession(parsed(graph).SerializeToString())
    feed = {"table": np.array([1.5, -2, 3], ml_dtypes.bfloat16), "flags": np.array([True, False])}
    for at in (1, np.int64(1), np.array(1), np.array([1], np.longlong)):
        picked, flipped = session.run(None, feed | {"at": at})
        assert (picked.dtype, picked.shape, picked, flipped.tolist()) == (ml_dtypes.bfloat16, (), -2, [False, True])
    with pytest.raises(tilesmith.InvalidArgument, match="Gather.*is given 3"):
        session.run(None, feed | {"at": 3})


def test_a_call_keeps_no_reference(session):
    good, bad = floats(2, 8), floats(2, 7)
    before = sys.getrefcount(good), sys.getrefcount(bad)
    output = session.run(None, {"x": good})[0]
    assert session._latest.run({"x": bad}) is None
    assert (sys.getrefcount(good), sys.getrefcount(bad), sys.getrefcount(output)) == (*before, 2)


def test_threads_run_at_once_and_get_their_own_answers():
    weights = floats(256, 256)
    model = parsed("wide (float[rows, 256] x) => (float[rows, 256] y) { y = MatMul(x, w) }", w=weights)
    session = tilesmith.InferenceSession(model.SerializeToString(), threads=1)
    start = threading.Barrier(6)

    def serve(number):
        start.wait()  # so that all meet the first compilation
        for rows in range(number + 1, 500, 23):
            x = floats(rows, 256)
            assert_close(session.run(None, {"x": x}), [x @ weights])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(serve, range(6)))


def test_a_call_releases_the_gil(session):
    """A second instance is made only while the first is in a call, and no thread is made to give way here."""
    feed, library, interval = {"x": floats(64, 8)}, session._latest, sys.getswitchinterval()

    def call(_):
        for _ in range(2_000_000):
            if library.instances() > 1:
                break
            session.run(None, feed)

    assert library.instances() == 1
    sys.setswitchinterval(1000)
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(call, range(2)))
    finally:
        sys.setswitchinterval(interval)
    assert library.instances() == 2


def test_a_child_of_fork_runs_the_session_on_threads_of_its_own():
    session, x = tilesmith.InferenceSession(dense(40).SerializeToString(), threads=3), floats(40, 8)
    expected = dense_answer(x)[0]
    session.run(None, {"x": x})
    if (child := os.fork()) == 0:
        try:
            is_right = np.allclose(session.run(None, {"x": x})[0], expected, atol=1e-4)
            os._exit(len(os.listdir("/proc/self/task")) if is_right else 0)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
