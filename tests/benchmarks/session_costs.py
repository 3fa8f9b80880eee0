"""Measures what a session costs beside its model: the time to start, the time of a call, and each instance's memory.

    session_costs.py minilm.onnx --at sequence_length=128 [--dim batch_size=1..64 --dim sequence_length=1..512]

It needs the package tilesmith. Sizes that `--at` does not give are 1.
"""

import argparse
import importlib
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import tilesmith
from engines import memory_bytes
from onnx import parser as onnx_parser
from serving import feed_at, named_range

START = """import pickle, sys, tilesmith
model, options, feed = pickle.load(sys.stdin.buffer)
tilesmith.InferenceSession(model, **options).run(None, feed)"""

# As many inputs as a text encoder has, and next to no work.
TINY = """<ir_version: 9, opset_import: ["" : 19]>
tiny (float[b, n] p, float[b, n] q, float[b, n] r) => (float[b, n] y) { y = Sum(p, q, r) }"""


def start_seconds(*arguments):
    """Of a whole Python, from its start to its exit after one call."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", START], input=pickle.dumps(arguments), check=True)
    return time.perf_counter() - start


def call_seconds(folders):
    """Of a whole call, so the C function's own time is included."""
    session = tilesmith.InferenceSession(onnx_parser.parse_model(TINY).SerializeToString(), **folders)
    feed = {name: np.ones((1, 8), np.float32) for name in "pqr"}
    session.run(None, feed)
    return [
        statistics.median(timeit.repeat(lambda names=names: session.run(names, feed), number=2000, repeat=15)) / 2000
        for names in (None, ["y"])
    ]


def instance_bytes(model, dims, feed, scratch):
    """What one more instance adds to the process after a run, by the way in which it is made."""
    tilesmith.export(model, scratch / "net", name="net", dims=dims, db=scratch / "records.db")
    sys.path.insert(0, str(scratch / "net"))
    net = importlib.import_module("net")
    kept = [net.Model(1)]
    kept[0].run(feed)
    ways = {"create": lambda: net.Model(1), "share": kept[0].share, "create_mapped": lambda: net.Model(1, mapped=True)}
    for way, make in ways.items():
        before = memory_bytes("RssAnon")
        for _ in range(4):
            kept.append(make())
            kept[-1].run(feed)
        yield way, (memory_bytes("RssAnon") - before) / 4


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--at", action="append", default=[], type=named_range, metavar="NAME=N")
    parser.add_argument(
        "--dim",
        action="append",
        default=[],
        type=named_range,
        metavar="NAME=LOW..HIGH",
        help="also measure the instances of an export with these ranges",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {"cache": f"{scratch}/cache", "db": f"{scratch}/records.db"}
        session = tilesmith.InferenceSession(options.model, cache=f"{scratch}/other")
        feed = feed_at(session, {name: size for name, (size, _) in options.at}, np.random.default_rng(0))
        first, *later = [start_seconds(options.model, folders, feed) for _ in range(8)]
        print(
            f"first start {first:.2f} s, second {later[0]:.2f} s, median of later ones {statistics.median(later):.2f} s"
        )
        print(
            "a call of a tiny model: {:.1f} us, and {:.1f} us with named outputs".format(
                *1e6 * np.array(call_seconds(folders))
            )
        )
        if options.dim:
            for way, size in instance_bytes(options.model, dict(options.dim), feed, Path(scratch)):
                print(f"an instance from {way}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
