"""Serves requests of mixed sizes on every core, in each arrangement of Tilesmith and of ONNX Runtime, in turns.

    serving.py minilm.onnx --dim batch_size=1..8 --dim sequence_length=1..512 --mix sequence_length=8..256 --tune 2m

It needs the packages tilesmith and onnxruntime. Each caller sends its next request when the last is answered, and all
send the same ones in their own order. Ratios are requests a second over those of ONNX Runtime's best arrangement, as
the median over turns.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from engines import Contestant
from peers import error_in_tolerances, random_input


@dataclass(frozen=True)
class Arrangement:
    runtime: str
    name: str
    threads: int = 1  # of a call
    callers: int = 1  # in a process
    sessions: int = 1  # in a process
    processes: int = 1
    mapped: bool = False


def arrangements(cores):
    for runtime in ("tilesmith", "onnxruntime"):
        yield Arrangement(runtime, "a caller a core, one session", callers=cores)
        if runtime == "tilesmith":
            yield Arrangement(runtime, "the same, mapped", callers=cores, mapped=True)
        else:
            yield Arrangement(runtime, "a caller and a session a core", callers=cores, sessions=cores)
        yield Arrangement(runtime, "a process a core", processes=cores, mapped=True)
        yield Arrangement(runtime, "a caller a core, all threads", threads=cores, callers=cores)
        yield Arrangement(runtime, "one caller, all threads", threads=cores)


def open_session(arrangement, model, options):
    if arrangement.runtime == "tilesmith":
        import tilesmith

        return tilesmith.InferenceSession(model, threads=arrangement.threads, mapped=arrangement.mapped, **options)
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = arrangement.threads
    return onnxruntime.InferenceSession(model, settings)


def feed_at(session, sizes, random):
    """A size that is not given is 1."""
    feed = {}
    for tensor in session.get_inputs():
        shape = [size if isinstance(size, int) else sizes.get(size, 1) for size in tensor.shape]
        dtype = {"float": "float32", "double": "float64"}.get(element := tensor.type[len("tensor(") : -1], element)
        feed[tensor.name] = random_input({"name": tensor.name, "shape": shape, "dtype": dtype}, random)
    return feed


class Server:
    def __init__(self, model, _inputs, _threads, setting):
        arrangement, options, mix = setting
        self.sessions = [open_session(arrangement, model, options) for _ in range(arrangement.sessions)]
        random = np.random.default_rng(0)
        self.requests = [feed_at(self.sessions[0], sizes, random) for sizes in mix]
        self.callers, self.pool = arrangement.callers, ThreadPoolExecutor(arrangement.callers)

    def run(self):
        self.results = [output for request in self.requests[:8] for output in self.sessions[0].run(None, request)]

    def outputs(self):
        return self.results

    def call(self, caller, seed):
        session, times = self.sessions[caller % len(self.sessions)], []
        for position in np.random.default_rng([caller, seed]).permutation(len(self.requests)):
            start = time.perf_counter()
            session.run(None, self.requests[position])
            times.append(time.perf_counter() - start)
        return times

    def generate(self, seed):
        """The seconds of each request of a turn."""
        return [
            each for times in self.pool.map(self.call, range(self.callers), [seed] * self.callers) for each in times
        ]


def turn(processes):
    """Requests a second, and the seconds of each."""
    with ThreadPoolExecutor(len(processes)) as pool:
        start = time.perf_counter()
        times = np.concatenate(list(pool.map(lambda n: processes[n].ask("generate", n), range(len(processes)))))
        return len(times) / (time.perf_counter() - start), times


def memory_bytes(processes):
    """A page that several processes share is counted once among them."""
    pages = {}
    for process in processes:
        for line in Path(f"/proc/{process.process.pid}/smaps").read_text().splitlines():
            words = line.split()
            if not words[0].endswith(":"):
                place = (words[2], *words[3:5]) if words[4] != "0" else (process, words[0])
            elif words[0] == "Rss:":
                resident = int(words[1])
            elif words[0] == "Anonymous:":
                pages[process, "own"] = pages.get((process, "own"), 0) + int(words[1])
                pages[place] = max(pages.get(place, 0), resident - int(words[1]))
    return 1024 * sum(pages.values())


def named_range(text):
    name, _, sizes = text.partition("=")
    return name, (int(sizes.split("..")[0]), int(sizes.split("..")[-1]))


def mixed_sizes(ranges, count):
    """Spread evenly on a logarithmic scale, so that short requests are many and long ones few."""
    random = np.random.default_rng(0)
    spreads = {name: random.permutation(np.geomspace(*ends, count)) for name, ends in ranges}
    return [{name: round(sizes[position]) for name, sizes in spreads.items()} for position in range(count)]


def compete(servers, rounds):
    order = list(servers)
    rates, times = {each: [] for each in order}, {each: [] for each in order}
    for first in range(rounds + 1):  # the first round only warms up
        for each in order[first % len(order) :] + order[: first % len(order)]:
            rate, seconds = turn(servers[each])
            if first > 0:
                rates[each].append(rate)
                times[each].extend(seconds)
    best = max((each for each in order if each.runtime != "tilesmith"), key=lambda one: statistics.median(rates[one]))
    for each in order:
        ratios = [own / theirs for own, theirs in zip(rates[each], rates[best], strict=True)]
        p50, p99 = 1e3 * np.percentile(times[each], [50, 99])
        print(
            f"{each.runtime:12} {each.name:30} {statistics.median(rates[each]):7.1f}/s"
            f" {statistics.median(ratios):5.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
            f"  p50 {p50:6.2f} ms  p99 {p99:6.2f} ms  {memory_bytes(servers[each]) / 1e6:4.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--dim", action="append", default=[], type=named_range, metavar="NAME=LOW..HIGH")
    parser.add_argument(
        "--mix",
        action="append",
        default=[],
        type=named_range,
        metavar="NAME=LOW..HIGH",
        help="the sizes of requests; others are 1",
    )
    parser.add_argument("--tune", metavar="TIME", help="for one thread and for all; default: no tuning")
    parser.add_argument("--requests", type=int, default=100, help="of each caller in a turn")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--db", type=Path, help="use and keep this store; default: an empty one")
    options = parser.parse_args()
    mix = mixed_sizes(options.mix, options.requests)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        ours = {"dims": dict(options.dim), "tune": options.tune, "db": options.db or f"{scratch}/records.db"}
        servers = {
            each: [
                stack.enter_context(Contestant(Server, options.model, {}, 0, (each, ours, mix)))
                for _ in range(each.processes)
            ]
            for each in arrangements(options.cores)
        }
        expected = list(servers.values())[-1][0].outputs
        for each, processes in servers.items():
            if (error := error_in_tolerances(processes[0].outputs, expected)) > 1:
                raise SystemExit(f"the outputs of {each} differ by {error:.1f} tolerances")
        compete(servers, options.rounds)


if __name__ == "__main__":
    main()
