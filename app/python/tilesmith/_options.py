"""Turns keywords into the command's options."""

import operator
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import InvalidArgument

PathLike = str | os.PathLike[str]
Size = int | tuple[int, int]  # a value, or the least and the most
Range = tuple[int, int]

_SECONDS = {
    "": 1,
    "ms": 0.001,
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
}
_TIME_PART = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*")


def seconds_of(time: str | float) -> float:
    """Reads 90, "90s", "1h30m" or "2 minutes"."""
    text = time.lower() if isinstance(time, str) else f"{time:f}"
    parts = [
        (number, unit if unit in _SECONDS else unit.removesuffix("s")) for number, unit in _TIME_PART.findall(text)
    ]
    if isinstance(time, bool) or not parts or _TIME_PART.sub("", text) or any(u not in _SECONDS for _, u in parts):
        raise InvalidArgument(f"{time!r} is no time; write it as in 90, '90s' or '5m'")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def range_of(name: str, size: Size) -> Range:
    try:
        low, high = map(operator.index, size if isinstance(size, Sequence) else (size, size))
    except (TypeError, ValueError):
        raise InvalidArgument(f"a size of {name!r} is {size!r}; give a whole number, or (low, high)") from None
    if not 0 <= low <= high:
        raise InvalidArgument(f"{name!r} cannot range from {low} to {high}")
    return low, high


def _size_text(name: str, size: Size) -> str:
    low, high = range_of(name, size)
    return str(low) if low == high else f"{low}..{high}"


def _tensor_file(value: Any, scratch: Path) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    file = scratch / f"{len(os.listdir(scratch))}.npy"
    np.save(file, value)
    return str(file)


def _named_words(keyword: str, values: Mapping[str, Any], scratch: Path) -> list[str]:
    def word(name: str, value: Any) -> str:
        match keyword:
            case "dims":
                return f"--dim={name}={_size_text(name, value)}"
            case "shapes":
                return f"--shape={name}={'x'.join(_size_text(name, size) for size in value) or 'scalar'}"
            case "constants":
                return f"--const={name}={_tensor_file(value, scratch)}"
            case "inputs":
                return f"--input={name}={_tensor_file(value, scratch)}"
        return f"--{keyword}={name}={','.join(map(str, np.atleast_1d(value)))}"

    return [word(name, value) for name, value in values.items()]


def option_words(options: Mapping[str, Any], scratch: Path) -> list[str]:
    """A keyword is an option's name. True gives a flag, and a list repeats the option. Arrays go into `scratch`."""
    words = []
    for keyword, value in options.items():
        option = "--" + keyword.replace("_", "-")
        if value is True:
            words.append(option)
        elif isinstance(value, Mapping):
            words += _named_words(keyword, value, scratch)
        elif value is not None and value is not False:
            for each in value if isinstance(value, list | tuple) else [value]:
                words.append(f"{option}={os.fspath(each) if isinstance(each, os.PathLike) else each}")
    return words
