"""Measures the search: each experiment tunes a model in several ways, and times the exports in alternating rounds.

pace        trials a second, and the speed after --time against that after ten times as long
estimate    the tuner's estimate against the export's latency
strategies  guided against random search, and the gradient scheduler against round-robin, at equal --trials
threads     the export on all cores against the same schedules on one
busy        tuning beside a busy loop that switches on and off, against a quiet run of as many trials
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from engines import Contestant, Tilesmith, alternate
from peers import TILESMITH, network_file, random_input

THREADS = len(os.sched_getaffinity(0))
RIVALS = {"random": "--search=random", "round-robin": "--policy=round-robin"}


class Lab:
    """One model, with a store and an export for each name."""

    def __init__(self, model, folder, program, threads=THREADS):
        self.model, self.folder, self.program, self.threads = model, folder, program, threads

    def call(self, command, store, *arguments):
        line = [self.program, command, self.model, "--db", self.folder / f"{store}.db", "--json", *arguments]
        done = subprocess.run([*line, f"--threads={self.threads}"], check=False, capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return json.loads(done.stdout)

    def tune(self, store, *arguments):
        return self.call("tune", store, *arguments)

    def export(self, store, name=None):
        self.call("export", store, "-o", self.folder / (name or store))
        return self.folder / (name or store)


def inputs_of(export):
    manifest = json.loads((export / "manifest.json").read_text())
    return {tensor["name"]: random_input(tensor, np.random.default_rng(0)) for tensor in manifest["inputs"]}


def race(exports, options):
    """For each export: its median time in ms, and the median over rounds of the first's time over its own."""
    with contextlib.ExitStack() as stack:
        inputs = inputs_of(exports[0])
        rivals = [stack.enter_context(Contestant(Tilesmith, export, inputs, options.threads, "")) for export in exports]
        times = alternate(rivals, options.rounds, options.turn)
    return [(1e3 * statistics.median(own), statistics.median(np.divide(times[0], own))) for own in times]


def pace(lab, options):
    default = lab.export("store", "default")
    first = lab.tune("store", f"--time={options.time}s")
    print(f"{first['trials']} trials in {first['seconds']:.0f} s: {first['trials'] / first['seconds']:.1f} a second")
    early = lab.export("store", "early")
    lab.tune("store", f"--time={9 * options.time}s")
    _, (_, soon), (_, late) = race([default, early, lab.export("store", "late")], options)
    print(f"over the default: {soon:.3f}x, and {late:.3f}x after ten times as long; {soon / late:.1%} of that speed")


def estimate(lab, options):
    estimated = lab.tune("store", f"--time={options.time}s")["estimated_ms"]
    [(measured, _)] = race([lab.export("store")], options)
    print(f"estimated {estimated:.3f} ms, measured {measured:.3f} ms: {estimated / measured - 1:+.1%}")


def strategies(lab, options):
    flags = {"ours": [], **{name: [RIVALS[name]] for name in options.rivals}}
    default, speedups = lab.export("default"), []
    for seed in range(options.seeds):
        for name, own in flags.items():
            lab.tune(f"{seed}-{name}", f"--trials={options.trials}", f"--seed={seed}", *own)
        exports = [lab.export(f"{seed}-{name}") for name in flags]
        speedups.append([speedup for _, speedup in race([default, *exports], options)[1:]])
    by_strategy = np.transpose(speedups)
    for name, values in zip(flags, by_strategy):
        each = " ".join(f"{value:.3f}" for value in values)
        print(f"{name:12} {statistics.geometric_mean(values):.3f}x the default's speed; by seed: {each}")
    for name, leads in zip(options.rivals, np.log(by_strategy[0] / by_strategy[1:])):
        error = leads.std(ddof=1) / np.sqrt(len(leads))
        print(f"ours leads {name} by {np.expm1(leads.mean()):+.1%}, with a standard error of {error:.1%}", flush=True)


def threads(lab, options):
    if options.time:
        lab.tune("store", f"--time={options.time}s")
    export = lab.export("store")
    inputs = inputs_of(export)
    with (
        Contestant(Tilesmith, export, inputs, 1, "") as one,
        Contestant(Tilesmith, export, inputs, options.threads, "") as every,
    ):
        alone, together = alternate([one, every], options.rounds, options.turn)
    print(f"{options.threads} threads are {statistics.median(np.divide(alone, together)):.2f}x as fast as one")


def disturb():
    while True:
        end = time.perf_counter() + random.uniform(0.1, 2)
        while time.perf_counter() < end:
            pass
        time.sleep(random.uniform(0.1, 2))


def busy(lab, options):
    lab.tune("quiet", f"--trials={options.trials}")
    neighbour = multiprocessing.Process(target=disturb)
    neighbour.start()
    try:
        lab.tune("busy", f"--trials={options.trials}")
    finally:
        neighbour.kill()
    _, (_, quiet), (_, disturbed) = race([lab.export(store) for store in ("default", "quiet", "busy")], options)
    print(f"over the default: quiet {quiet:.3f}x, busy {disturbed:.3f}x, which is {quiet / disturbed - 1:+.1%} in time")


def main():
    experiments = {experiment.__name__: experiment for experiment in (pace, estimate, strategies, threads, busy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("models", nargs="+", metavar="MODEL", help="an ONNX file, or a network of networks.py")
    parser.add_argument("--time", type=float, default=60, metavar="SECONDS")
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--turn", type=float, default=0.05, metavar="SECONDS", help="each export's share of a round")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the stores and exports in this new folder")
    parser.add_argument("--networks", type=Path, default=Path(tempfile.gettempdir()) / "models", metavar="FOLDER")
    parser.add_argument("--tilesmith", type=Path, default=TILESMITH, metavar="PROGRAM")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for number, model in enumerate(options.models):
            print(f"{model}:", flush=True)
            folder = (options.keep or Path(scratch)) / str(number)
            folder.mkdir(parents=True)
            file = Path(model) if Path(model).exists() else network_file(model, options.networks)
            experiments[options.experiment](Lab(file, folder, options.tilesmith, options.threads), options)


if __name__ == "__main__":
    main()
