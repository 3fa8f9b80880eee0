"""Reads pages with RapidOCR, a client that was written for ONNX Runtime, once with its sessions and once with ours.

It needs the packages tilesmith, onnxruntime and rapidocr. It fails unless both read the same words in the same boxes.
Ratios are ONNX Runtime's time over ours, as the median over turns.
"""

import argparse
import contextlib
import functools
import statistics
import sys
import time

import numpy as np
from engines import Contestant, alternate
from PIL import Image, ImageDraw, ImageFont

SENTENCE = "the quick brown fox jumps over a lazy dog while 42 invoices total 1,280.50 euros in March 2031"
PAGES = [(640, 480, 5), (900, 300, 3), (500, 1000, 14), (1400, 700, 9)]  # width, height and lines


def page(width, height, lines):
    random, image = np.random.default_rng(lines), Image.new("RGB", (width, height), "white")
    for line in range(lines):
        font = ImageFont.truetype("DejaVuSans.ttf", int(random.integers(20, 32)))
        text = " ".join(random.choice(SENTENCE.split(), random.integers(1, width // 130)))
        ImageDraw.Draw(image).text((20, 15 + line * height // lines), text, "black", font)
    return np.array(image)


class Reader:
    def __init__(self, runtime, pages, _threads, tune):
        if runtime == "tilesmith":
            import onnxruntime
            import tilesmith

            onnxruntime.InferenceSession = functools.partial(tilesmith.InferenceSession, tune=tune)  # the only change
        from rapidocr import RapidOCR

        self.reader, self.pages = RapidOCR(params={"Global.log_level": "error"}), pages

    def run(self):
        self.results = [self.reader(image) for image in self.pages.values()]

    def outputs(self):
        return [(result.txts, result.boxes, result.scores) for result in self.results]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tune", metavar="TIME", help="for each of the three models; default: no tuning")
    parser.add_argument("--rounds", type=int, default=3, help="0 only compares what is read")
    options = parser.parse_args()
    pages = {str(sizes): page(*sizes) for sizes in PAGES}
    with contextlib.ExitStack() as stack:
        readers = []
        for runtime in ("tilesmith", "onnxruntime"):
            start = time.perf_counter()
            readers.append(stack.enter_context(Contestant(Reader, runtime, pages, 0, options.tune)))
            print(f"{runtime} started and read {len(pages)} pages in {time.perf_counter() - start:.1f} s", flush=True)
        for name, ours, theirs in zip(pages, *(reader.outputs for reader in readers), strict=True):
            if not ours[0] or ours[0] != theirs[0] or abs(ours[1] - theirs[1]).max() > 1:
                sys.exit(f"page {name} differs:\n{ours}\n{theirs}")
            pixels, score = abs(ours[1] - theirs[1]).max(), abs(np.subtract(ours[2], theirs[2])).max()
            print(f"page {name}: the same {len(ours[0])} texts; boxes differ by {pixels:g} and scores by {score:.0e}")
        if options.rounds:
            own, other = alternate(readers, options.rounds, 0)
            ratio = statistics.median(theirs / ours for ours, theirs in zip(own, other, strict=True))
            print(
                f"all pages: {statistics.median(own):.2f} s, onnxruntime {statistics.median(other):.2f} s, {ratio:.2f}x"
            )


if __name__ == "__main__":
    main()
