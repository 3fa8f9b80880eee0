"""A plan says which calls one export serves: a range for each size, and the values that are compiled in."""

import base64
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import InvalidArgument
from ._options import Range, Size, range_of
from ._signature import Arrays, Port, Signature, numpy_type

# The least that a generous range reaches.
_BATCH, _IMAGE_BATCH, _LENGTH, _PAST, _SIDE = 16, 8, 512, 2048, 1024
# Below this, a network's last layers have sizes of 1 or 0, and each of those is another case to compile.
_LEAST_SIDE = 32


@dataclasses.dataclass
class Plan:
    """Its parts are as JSON has them."""

    shapes: dict[str, list[list[int]]]  # the low and high end of each size of each input
    constants: dict[str, list[Any]] = dataclasses.field(default_factory=dict)  # a type, a shape and Base64
    typical: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    def varies(self) -> bool:
        return any(low != high for shape in self.shapes.values() for low, high in shape)

    def covers(self, other: "Plan") -> bool:
        return self.is_kin(other) and all(
            low <= least and most <= high
            for name, shape in self.shapes.items()
            for (low, high), (least, most) in zip(shape, other.shapes[name], strict=True)
        )

    def is_kin(self, other: "Plan") -> bool:
        """Whether they differ only in their ranges."""
        ranks = [{name: len(shape) for name, shape in plan.shapes.items()} for plan in (self, other)]
        return self.constants == other.constants and ranks[0] == ranks[1]

    def serves(self, arrays: Arrays) -> bool:
        return self.covers(exact_plan(arrays, set(self.constants)))

    def constant_arrays(self) -> Arrays:
        return {
            name: np.frombuffer(base64.b64decode(content), numpy_type(dtype)).reshape(shape)
            for name, (dtype, shape, content) in self.constants.items()
        }


def exact_plan(arrays: Arrays, constants: set[str]) -> Plan:
    plan = Plan({})
    for name, array in arrays.items():
        if name in constants:
            plan.constants[name] = [array.dtype.name, list(array.shape), base64.b64encode(array.tobytes()).decode()]
        else:
            plan.shapes[name] = [[size, size] for size in array.shape]
    return plan


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _tight(value: int) -> Range:
    high = _power_of_two(value)
    return (high // 2 + 1, high) if value > 0 else (0, 0)


def _is_batch(rank: int, axis: int, name: str) -> bool:
    return (axis == 0 and rank > 1 and "seq" not in name.lower()) or name.lower().startswith("batch")


def _has_past(port: Port, name: str) -> bool:
    return "past" in (port.name + name).lower() or "total" in name.lower()


def _generous(port: Port, shape: list[int], axis: int, name: str) -> tuple[Range, list[int]]:
    """A range by the kind of size, and the values to tune at. With none, the program spreads them over the range."""
    value, has_past = shape[axis], _has_past(port, name)
    is_image = len(shape) >= 4 and not has_past
    if _is_batch(len(shape), axis, name):
        sizes = min(value, 1), max(_IMAGE_BATCH if is_image else _BATCH, _power_of_two(2 * value))
        # One schedule serves any number of images, but not both one row and many.
        is_rows = len(shape) <= 2 and all(isinstance(size, int) for size in (port.shape or [None] * 2)[1:])
        return sizes, [value] if is_image else [1, value, sizes[1] // 2] if is_rows else [1, value]
    if is_image:
        least = _SIDE if len(shape) == 4 else 0
        return (_LEAST_SIDE if value >= _LEAST_SIDE else min(value, 1), max(least, _power_of_two(2 * value))), [value]
    low, usual = (0 if port.name.startswith("past") else min(value, 1)), _PAST if has_past else _LENGTH
    return ((low, usual), []) if value <= usual else ((low, _power_of_two(2 * value)), [value])


class Planner:
    """Chooses the ranges that the caller has not given."""

    def __init__(self, signature: Signature, dims: Mapping[str, Size], shapes: Mapping[str, Sequence[Size]]) -> None:
        self._ports = {port.name: port for port in signature.inputs}
        self.dims = {name: range_of(name, size) for name, size in dims.items()}
        self.shapes = {name: [range_of(name, size) for size in shape] for name, shape in shapes.items()}
        symbols = {size for port in signature.inputs for size in port.shape or [] if isinstance(size, str)}
        for kind, given, known in (("size", dims, symbols), ("input", shapes, self._ports)):
            for name in given:
                if name not in known:
                    raise InvalidArgument(f"the model has no {kind} named {name!r}; it has {sorted(known)}")

    def given_plan(self) -> Plan | None:
        """None unless the file and the caller leave no size open."""
        plan = Plan({})
        for port in self._ports.values():
            declared = self.shapes.get(port.name, port.shape)
            ranges = [self._given(port, axis) for axis in range(len(declared or []))]
            if declared is None or None in ranges:
                return None
            plan.shapes[port.name] = [list(each) for each in ranges if each]
        return plan

    def guessed_plan(self) -> Plan | None:
        """For tuning before any call. None unless each open size is a batch or the length of a text."""
        least = Plan({})
        for port in self._ports.values():
            declared = self.shapes.get(port.name, port.shape)
            if declared is None:
                return None
            least.shapes[port.name] = []
            for axis in range(len(declared)):
                given, name = self._given(port, axis), self._symbol(port, axis)
                is_length = len(declared) == 2 and "seq" in name.lower() and not _has_past(port, name)
                if not (given or is_length or _is_batch(len(declared), axis, name)):
                    return None
                least.shapes[port.name].append([given[0] if given else 1] * 2)
        return self._ranged(least, None, True)

    def require_allowed(self, arrays: Arrays) -> None:
        for port in self._ports.values():
            shape = list(arrays[port.name].shape)
            if len(self.shapes.get(port.name, shape)) != len(shape):
                raise InvalidArgument(f"the input {port.name!r} is given {shape}, but `shapes` has another rank for it")
            for axis, size in enumerate(shape):
                low, high = self._given(port, axis) or (size, size)
                if not low <= size <= high:
                    raise InvalidArgument(
                        f"the input {port.name!r} is given {shape}, but the session was opened for"
                        f" {self._symbol(port, axis) or f'axis {axis}'} from {low} to {high}"
                    )

    def ranged_plans(self, exact: Plan, earlier: Plan | None) -> list[Plan]:
        """The best first: generous ranges that include the `earlier` ones, then without those, then tight ones."""
        plans: list[Plan] = []
        for plan in (self._ranged(exact, earlier, True), *(self._ranged(exact, None, way) for way in (True, False))):
            if plan.varies() and plan not in plans:
                plans.append(plan)
        return plans

    def options(self, plan: Plan) -> dict[str, Any]:
        """What the caller gave is passed on as it is, so the tasks are those of a command with the same options."""
        if plan == self.given_plan():
            return {"dims": self.dims, "shapes": self.shapes}
        is_open = {
            name: port.shape is None or not all(isinstance(size, int) for size in port.shape)
            for name, port in self._ports.items()
        }
        shapes = {name: shape for name, shape in plan.shapes.items() if is_open[name]}
        return {"shapes": shapes, "typical": plan.typical, "constants": plan.constant_arrays()}

    def _given(self, port: Port, axis: int) -> Range | None:
        if port.name in self.shapes:
            return self.shapes[port.name][axis]
        size = port.shape[axis] if port.shape else None
        return (size, size) if isinstance(size, int) else self.dims.get(size or "")

    @staticmethod
    def _symbol(port: Port, axis: int) -> str:
        size = port.shape[axis] if port.shape else None
        return size if isinstance(size, str) and size != "?" else ""

    def _ranged(self, exact: Plan, earlier: Plan | None, is_generous: bool) -> Plan:
        plan = Plan({}, exact.constants)
        # The program takes sizes of one name and one range for one size, unless they are of the same input.
        firsts: dict[str, tuple[int, Range]] = {}
        for name, sizes in exact.shapes.items():
            port, shape = self._ports[name], [size for size, _ in sizes]
            symbols = [self._symbol(port, axis) for axis in range(len(shape))]
            plan.shapes[name] = []
            for axis, (value, symbol) in enumerate(zip(shape, symbols, strict=True)):
                is_first_here = bool(symbol) and symbol not in symbols[:axis]
                if is_first_here and symbol in firsts and firsts[symbol][0] == value:
                    plan.shapes[name].append(list(firsts[symbol][1]))
                    continue
                (low, high), typical = _generous(port, shape, axis, symbol)
                if not is_generous:
                    (low, high), typical = _tight(value), [value]
                if earlier:
                    least, most = earlier.shapes[name][axis]
                    low, high = (least, most) if least <= value <= most else (min(low, least), max(high, most))
                if given := self._given(port, axis):
                    (low, high), typical = given, []
                elif symbol in firsts and firsts[symbol][1] == (low, high) and is_first_here:
                    high += 1  # its value shows that it is another size
                plan.shapes[name].append([low, high])
                variable = symbol if symbol and symbol not in firsts else f"{name}.{axis}"
                firsts.setdefault(symbol, (value, (low, high)))
                if (typical := sorted({size for size in typical if max(low, 1) <= size <= high})) and low != high:
                    plan.typical[variable] = typical
        return plan
