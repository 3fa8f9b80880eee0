"""Instances, sessions and processes share their weights, and a new export disturbs none of them."""

import gc
import importlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tilesmith
from models import WEIGHTS, assert_close, dense, dense_answer, floats, parsed

TABLE = floats(1 << 15, 256)  # 32 MiB
LOOKUP = parsed("lookup (int64[n] ids) => (float[n, 256] y) { y = Gather(table, ids) }", table=TABLE)
IDS = np.arange(0, len(TABLE), 300)


def own_bytes():
    """The memory that no other process can share."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("RssAnon"))
    return 1024 * int(line.split()[1])


@pytest.fixture
def import_net(monkeypatch):
    """Imports the export in the folder `out`, or reloads it."""
    monkeypatch.syspath_prepend(os.path.abspath("out"))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def load():
        importlib.invalidate_caches()
        return importlib.reload(sys.modules["net"]) if "net" in sys.modules else importlib.import_module("net")

    yield load
    sys.modules.pop("net", None)


def test_only_an_instance_that_reads_the_weights_pays_for_them(import_net):
    tilesmith.export(LOOKUP.SerializeToString(), "out", name="net", dims={"n": (1, 1 << 20)}, typical={"n": 100})
    net, kept, costs = import_net(), [], []
    for make in (net.Model, lambda: kept[0].share(), lambda: net.Model(mapped=True)):
        before = own_bytes()
        kept.append(make())
        assert_close([kept[-1].run(ids=IDS)["y"]], [TABLE[IDS]])
        costs.append((own_bytes() - before) / TABLE.nbytes)
    assert costs[0] > 0.75 and max(costs[1:]) < 0.25, costs


def test_sessions_of_one_model_share_its_weights():
    Path("a.onnx").write_bytes(LOOKUP.SerializeToString())
    first = tilesmith.InferenceSession("a.onnx", dims={"n": (1, 200)})
    for mapped in (False, True):
        before = own_bytes()
        other = tilesmith.InferenceSession("a.onnx", dims={"n": (1, 200)}, mapped=mapped)
        assert_close(other.run(None, {"ids": IDS}), [TABLE[IDS]])
        assert own_bytes() - before < TABLE.nbytes / 4
    del other
    assert_close(first.run(None, {"ids": IDS}), [TABLE[IDS]])


def test_a_weight_that_several_layers_use_is_stored_once():
    graph = """again (float[16, 256] x) => (float[16, 256] y) {
        a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) d = Tanh(c) e = MatMul(d, w) y = Add(e, x) }"""
    weights = floats(256, 256)
    assert tilesmith.export(parsed(graph, w=weights).SerializeToString(), "out")["weights_bytes"] < 1.1 * weights.nbytes


def test_exporting_again_disturbs_no_run_and_the_process_can_load_the_new_one(import_net):
    def export(rows):
        tilesmith.export(dense(rows, rows * WEIGHTS).SerializeToString(), "out", name="net", threads=1)

    def check(model, rows):
        assert_close(list(model.run(x=floats(rows, 8)).values()), dense_answer(floats(rows, 8), rows * WEIGHTS))

    export(2)
    old, done = import_net().Model(mapped=True), threading.Event()

    def serve():
        while not done.wait(0.002):
            check(old, 2)

    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve)
        try:
            for rows in (3, 4, 5):  # the module keeps its length, and may be written within the same second
                export(rows)
                check(import_net().Model(mapped=True), rows)
        finally:
            done.set()
        serving.result()
    check(old.share(), 2)
    gc.collect()
    held = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    assert held.count(f"{os.getcwd()}/out/net.weights (deleted)") == 1, (
        "only the weights of `old` still take up the disk"
    )
