"""Has a release's programs write what later versions must keep reading: make_release.py PROGRAMS FOLDER.

It needs numpy and onnx. The folder's caller.c and user.cpp are written by hand, against that release's headers.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnx.reference

MODEL = """
<ir_version: 9, opset_import: ["": 17]>
net (float[1,4,8,8] x) => (float[8,16] y) {
  features = Conv<pads = [1, 1, 1, 1]>(x, kernel)
  active = Relu(features)
  rows = Reshape(active, shape)
  mixed = MatMul(rows, mixing)
  soft = Softplus(mixed)
  normal = LayerNormalization(soft, scale, bias)
  y = MatMul(normal, projection)
}
"""
WEIGHTS = {"kernel": (8, 4, 3, 3), "mixing": (64, 24), "scale": (24,), "bias": (24,), "projection": (24, 16)}
PLATFORM = "--target x86-64-v3 --threads 1"


def write_model(folder):
    model = onnx.parser.parse_model(MODEL)
    random = np.random.default_rng(1)
    values = {name: random.uniform(-0.5, 0.5, shape).astype(np.float32) for name, shape in WEIGHTS.items()}
    for name, value in {**values, "shape": np.array([8, 64])}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    onnx.save(model, folder / "net.onnx")
    x = (np.arange(256, dtype=np.float32) % 7 - 3).reshape(1, 4, 8, 8)  # as in caller.c
    np.save(folder / "y.npy", onnx.reference.ReferenceEvaluator(model).run(None, {"x": x})[0])


def outline(value):
    """The fields of some JSON and their types, with one element of each list."""
    if isinstance(value, dict):
        return {name: outline(field) for name, field in value.items()}
    if isinstance(value, list):
        return [outline(element) for element in value[:1]]
    return {str: "", int: 0, float: 0, bool: False}.get(type(value))


def main(programs, folder):
    write_model(folder)
    with tempfile.TemporaryDirectory() as work:
        shutil.copy(folder / "net.onnx", work)
        environment = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}", "XDG_CACHE_HOME": work}

        def run(command):
            return subprocess.check_output(command, shell=True, cwd=work, env=environment, text=True)

        tuned = json.loads(run(f"tilesmith tune net.onnx {PLATFORM} --db records.db --trials 48 --json"))
        trials = [json.loads(line) for line in run("tilesmith records export --db records.db").splitlines()]
        for task in (tuned["tasks"][0], tuned["tasks"][1]):
            rivals = [t for t in trials if t["task"] == task["key"] and t["ms"] and t["choices"] and not t["best"]]
            run(f"tilesmith pin {rivals[0]['id']} --db records.db")
        run("tilesmith records export --db records.db -o records.jsonl")
        run("tilesmith tasks net.onnx --all --db records.db --save tasks.json")
        for name in ("records.db", "records.jsonl", "tasks.json"):
            shutil.copy(Path(work) / name, folder)

        model = f"net.onnx {PLATFORM} --db records.db"
        commands = [
            f"tasks {model}",
            f"trials {model}",
            f"export {model} -o out",
            f"check {model}",
            f"bench {model} --time 0.1s",
            "show 1 --db records.db",
            "compare 1 2 --db records.db",
            "records import records.jsonl --db records.db",
            f"tune {model} --trials 1",
            "workloads",
        ]
        fields = {f"tilesmith {line} --json": json.loads(run(f"tilesmith {line} --json")) for line in commands}
        fields["cat out/manifest.json"] = json.loads(run("cat out/manifest.json"))
        lines = [json.dumps([command, outline(result)]) for command, result in fields.items()]
        (folder / "fields.json").write_text("[" + ",\n".join(lines) + "]\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
