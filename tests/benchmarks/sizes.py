"""Times one export whose sizes vary, in turns with its peers, at sizes that need not be those it was tuned at.

    sizes.py model.onnx --dim batch=1..8 --dim length=1..512 --tune 2m --at batch=1,length=7 --at batch=3,length=90
    sizes.py decoder.onnx --dim ... --state 'present.*=past_key_values.*' --prompt 64 --prompt 256 --gguf q4_0.gguf

Options that it does not know go to tilesmith. Ratios are the peer's time over ours, as the median over turns.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from engines import Contestant, ReadLoop, alternate
from peers import TILESMITH, error_in_tolerances, random_input

FIRST_TOKEN = 100


class Export:
    """Through the export's own Python module, as ONNX Runtime is through its."""

    def __init__(self, folder, inputs, threads, _setting):
        name = json.loads((folder / "manifest.json").read_text())["name"]
        spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.model, self.inputs = module.Model(threads), inputs
        self.names = [tensor[0] for tensor in module.INPUTS]

    def run(self):
        self.results = list(self.model.run(self.inputs).values())

    def outputs(self):
        return self.results


class OnnxRuntime:
    def __init__(self, path, inputs, threads, _setting):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session, self.inputs = onnxruntime.InferenceSession(path, options), inputs

    def run(self):
        self.results = self.session.run(None, self.inputs)

    def outputs(self):
        return self.results


class Decoder:
    """Feeds a prompt and then single tokens. They are the same for every engine, so all do the same work."""

    def run(self):
        pass

    def outputs(self):
        return []

    def feed(self, tokens, past):
        positions = np.arange(past, past + len(tokens))[None]
        mask = np.ones((1, past + len(tokens)), np.int64)
        known = {"input_ids": np.array([tokens]), "position_ids": positions, "attention_mask": mask}
        return {name: known[name] for name in self.names}

    def generate(self, prompt, count):
        """The seconds of the prompt and of the median token, and the last logits."""
        self.reset()
        times = []
        for past, length in [(0, prompt), *((prompt + token, 1) for token in range(count))]:
            tokens = list(range(FIRST_TOKEN + past, FIRST_TOKEN + past + length))
            start = time.perf_counter()
            logits = self.step(tokens, past)
            times.append(time.perf_counter() - start)
        return times[0], statistics.median(times[1:]), logits


class ExportDecoder(Decoder, Export):
    def reset(self):
        self.model.reset()

    def step(self, tokens, past):
        return self.model.run(self.feed(tokens, past))["logits"][0, -1]


class OnnxRuntimeDecoder(Decoder, OnnxRuntime):
    """GroupQueryAttention appends in place when one buffer is both its past and its present."""

    def __init__(self, path, inputs, threads, cache_shape):
        import onnx

        super().__init__(path, inputs, threads, "")
        nodes = onnx.load(path, load_external_data=False).graph.node
        self.in_place = any(node.op_type == "GroupQueryAttention" for node in nodes)
        self.pasts = [tensor.name for tensor in self.session.get_inputs() if tensor.name.startswith("past")]
        self.names = [tensor.name for tensor in self.session.get_inputs() if tensor.name not in self.pasts]
        self.presents = [tensor.name for tensor in self.session.get_outputs()[1:]]
        self.shape = [1, cache_shape[1], cache_shape[2] if self.in_place else 0, cache_shape[3]]

    def reset(self):
        from onnxruntime import OrtValue

        self.binding = self.session.io_binding()
        self.binding.bind_output("logits")
        for past, present in zip(self.pasts, self.presents, strict=True):
            cache = OrtValue.ortvalue_from_numpy(np.zeros(self.shape, np.float32))
            self.binding.bind_ortvalue_input(past, cache)
            if self.in_place:
                self.binding.bind_ortvalue_output(present, cache)

    def step(self, tokens, past):
        feeds = self.feed(tokens, past)
        for name, array in feeds.items():
            self.binding.bind_cpu_input(name, array)
        for name in ["logits", *([] if self.in_place else self.presents)]:
            self.binding.bind_output(name)
        self.session.run_with_iobinding(self.binding)
        logits, *caches = self.binding.get_outputs()
        if not self.in_place:
            for name, cache in zip(self.pasts, caches, strict=True):
                self.binding.bind_ortvalue_input(name, cache)
        return logits.numpy()[0, -1]


class LlamaCppDecoder(Decoder):
    """It computes a prompt's logits for the last token only, so its prompt is less work than the others'."""

    def __init__(self, path, _inputs, threads, cache_shape):
        from llama_cpp import Llama

        self.model = Llama(str(path), n_ctx=cache_shape[2], n_threads=threads, n_threads_batch=threads, verbose=False)

    def reset(self):
        self.model.reset()

    def step(self, tokens, _past):
        self.model.eval(tokens)


def ratio_text(ours, theirs):
    ratios = sorted(other / own for own, other in zip(ours, theirs, strict=True))
    return f"{1e3 * statistics.median(theirs):9.3f} ms {statistics.median(ratios):5.2f}x"


def inputs_at(manifest, sizes):
    random = np.random.default_rng(0)
    inputs = {}
    for tensor in manifest["inputs"]:
        shape = [sizes[name] if name else size for name, size in zip(tensor["dims"], tensor["shape"], strict=True)]
        inputs[tensor["name"]] = random_input(tensor | {"shape": shape}, random)
    return inputs


def sweep(options, manifest, export):
    ratios = []
    for text in options.at:
        sizes = {name: int(size) for name, size in (pair.split("=") for pair in text.split(","))}
        inputs = inputs_at(manifest, sizes)
        rivals = {"onnxruntime": (OnnxRuntime, options.model)}
        if options.fixed:
            rivals["fixed export"] = (
                Export,
                export(text, [f"--dim={pair}" for pair in text.split(",")], options.fixed),
            )
        with contextlib.ExitStack() as stack:
            entries = [(Export, options.export), *rivals.values()]
            ours, *others = [stack.enter_context(Contestant(*entry, inputs, options.threads, "")) for entry in entries]
            if (error := error_in_tolerances(ours.outputs, others[0].outputs)) > 1:
                print(f"the outputs differ at {text}, by {error:.1f} tolerances")
            own, *times = alternate([ours, *others], options.rounds, 0.25)
            line = f"{text:36} {1e3 * statistics.median(own):9.3f} ms [{ours.ask('memory')['running'] / 1e6:.0f} MB]"
            for name, other, theirs in zip(rivals, others, times, strict=True):
                line += f"  {name} {ratio_text(own, theirs)} [{other.ask('memory')['running'] / 1e6:.0f} MB]"
        print(line, flush=True)
        ratios.append(statistics.median(other / one for one, other in zip(own, times[0], strict=True)))
    print(f"over onnxruntime: geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


def decode(options, manifest):
    cache = manifest["states"][0]["shape"]
    entries = {"tilesmith": (ExportDecoder, options.export), "onnxruntime": (OnnxRuntimeDecoder, options.model)}
    if options.gguf:
        entries["llama.cpp"] = (LlamaCppDecoder, options.gguf)
    with contextlib.ExitStack() as stack:
        engines = [stack.enter_context(Contestant(*entry, {}, options.threads, cache)) for entry in entries.values()]
        reader = stack.enter_context(Contestant(ReadLoop, options.file_bytes, {}, options.threads, ""))
        for prompt in options.prompt:
            rounds, reading = [], []
            for _ in range(options.rounds):
                reading.append(reader.ask("time", 0.2))
                rounds.append([engine.ask("generate", prompt, options.tokens) for engine in engines])
            turns = list(zip(*rounds, strict=True))
            for part, what in enumerate([f"a prompt of {prompt}", "a token after it"]):
                own, *times = [[turn[part] for turn in engine] for engine in turns]
                others = "".join(
                    f"  {name} {ratio_text(own, one)}" for name, one in zip(list(entries)[1:], times, strict=True)
                )
                print(f"{what:20} {1e3 * statistics.median(own):9.3f} ms{others}", flush=True)
            print(f"{'reading as much as the file':20} {ratio_text([turn[1] for turn in turns[0]], reading)}")
            ours, theirs = turns[0][0][2], turns[1][0][2]
            print(f"the last logits differ from onnxruntime's by {abs(ours - theirs).max() / abs(theirs).max():.1e}")
        print(
            "memory:",
            *(
                f"{name} {one.ask('memory')['running'] / 1e6:.0f} MB"
                for name, one in zip(entries, engines, strict=True)
            ),
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--tune", metavar="TIME", help="default: no tuning")
    parser.add_argument("--at", action="append", default=[], metavar="NAME=N,NAME=N")
    parser.add_argument(
        "--fixed", metavar="TIME", help="also time an export for each size alone, tuned this long; 0 for none"
    )
    parser.add_argument("--prompt", action="append", default=[], type=int, metavar="TOKENS")
    parser.add_argument("--tokens", type=int, default=48, help="after each prompt")
    parser.add_argument("--gguf", type=Path, help="the same decoder for llama-cpp-python")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--db", type=Path, help="use and keep this store; default: an empty one")
    parser.add_argument("--tilesmith", type=Path, default=TILESMITH, metavar="PROGRAM")
    options, bindings = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:

        def export(name, sizes, tune):
            folder = Path(scratch) / name
            common = [
                options.model,
                *sizes,
                "--db",
                options.db or f"{scratch}/records.db",
                f"--threads={options.threads}",
            ]
            for command in [*([["tune", "--time", tune]] if tune not in (None, "0") else []), ["export", "-o", folder]]:
                done = subprocess.run(
                    [options.tilesmith, *command, *common], capture_output=True, text=True, check=False
                )
                if done.returncode != 0:
                    raise RuntimeError(f"tilesmith {command[0]} failed: {done.stderr[-2000:]}")
            return folder

        options.export = export("varying", bindings, options.tune)
        manifest = json.loads((options.export / "manifest.json").read_text())
        options.file_bytes = sum(path.stat().st_size for path in options.model.parent.glob(f"{options.model.name}*"))
        print(
            f"the weights are {(options.export / manifest['weights']).stat().st_size / options.file_bytes:.2f}x the file"
        )
        if options.at:
            sweep(options, manifest, export)
        if options.prompt:
            decode(options, manifest)


if __name__ == "__main__":
    main()
