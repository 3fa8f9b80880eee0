from collections.abc import Callable
from typing import Any, Self, TypeAlias

version: str
BAD_INDEX: int
NO_MEMORY: int
NO_THREADS: int

# A name, a NumPy type and a rank. An input that was compiled in adds its shape as int64s, followed by its elements.
_Port: TypeAlias = tuple[str, Any, int] | tuple[str, Any, int, bytes]

class StatusError(Exception): ...

class Library:
    def __new__(
        cls,
        path: bytes,
        prefix: str,
        weights: bytes,
        mapped: bool,
        threads: int,
        cores: int,
        inputs: tuple[_Port, ...],
        outputs: tuple[_Port, ...],
        empty: Callable[..., Any],
        /,
    ) -> Self: ...
    def run(self, feed: object, /) -> list[Any] | None: ...
    def instances(self) -> int: ...
