"""The progress bar of tuning."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterator

# What `tilesmith tune` prints to a pipe: "0:15 searching: 120 trials, default 9.1 ms > estimated 7.2 ms".
_STANDING = re.compile(r"^[\d:]+ (.+?: (\d+) trial.*)$", re.MULTILINE)


@contextlib.contextmanager
def tuning_bar(title: str, seconds: float | None, trials: int | None) -> Iterator[Callable[[str], None]]:
    """Gives what watches the program's messages. The bar follows the budget that is nearer to its end."""
    from tqdm.auto import tqdm  # a start from the cache does without it

    start = time.monotonic()
    layout = "{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}{postfix}"
    pause = 0 if sys.stderr and sys.stderr.isatty() else 2  # a log keeps every redrawing
    with tqdm(desc=title, total=1.0, bar_format=layout, mininterval=pause, miniters=0, disable=not sys.stderr) as bar:

        def watch(messages: str) -> None:
            text, done = (_STANDING.findall(messages) or [("", "0")])[-1]
            shares = [(time.monotonic() - start) / seconds if seconds else 0, int(done) / trials if trials else 0]
            bar.n = min(max(shares), 0.99)
            bar.set_postfix_str(text, refresh=False)
            bar.update(0)

        yield watch
        bar.n = 1.0
        bar.set_postfix_str((getattr(bar, "postfix", None) or "").partition(": ")[2], refresh=False)
