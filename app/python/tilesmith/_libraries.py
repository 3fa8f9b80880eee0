"""The libraries of one session, and how it comes by another for a call that none of them takes."""

import dataclasses
import os
import threading
import warnings
import weakref
from collections.abc import Generator, Iterator

from . import _native
from ._cache import Cache, key_of
from ._compiler import Compiler
from ._errors import Error, FixedSizesWarning, Interrupted, InvalidArgument, Unsupported
from ._model import Model, deciding_inputs
from ._plan import Plan, Planner, exact_plan
from ._signature import Arrays

_MOST_LOADED = 8  # each has its own weights
_MOST_REMEMBERED = 256
_USUAL_VALUES = 2  # of an input that is compiled in, such as a switch or a sample rate


class Libraries:
    def __init__(self, model: Model, planner: Planner, compiler: Compiler, cache: Cache) -> None:
        self._model, self._planner, self._compiler, self._cache = model, planner, compiler, cache
        self._plans_key = key_of("plans", compiler.key)
        self._loaded: list[tuple[Plan, _native.Library]] = []  # the newest first; it is replaced, and never changed
        self._lock = threading.Lock()
        _all.add(self)

    def prepare(self) -> _native.Library | None:
        """Compiles at once if no call is needed to tell for what."""
        if self._model.deciding:
            return None
        if (plan := self._planner.given_plan()) is None:
            return self._tune_ahead() if self._compiler.tunes else None
        try:
            return self._load(plan)
        except Unsupported as error:
            if not plan.varies() and not deciding_inputs([str(error)], self._model.signature):
                raise
            return None  # a call's own sizes or values may do

    def _tune_ahead(self) -> _native.Library | None:
        """Tuning is slow, so it is better done at the start than in a call. A fault is left for that call to meet."""
        plan = next((plan for plan in self._remembered() if plan.varies()), None) or self._planner.guessed_plan()
        try:
            return self._load(plan) if plan else None
        except Interrupted:
            raise
        except Error:
            return None

    def candidates(self, arrays: Arrays) -> Generator[_native.Library, None, None]:
        """Libraries that may take the call, the cheapest first. Other calls go on meanwhile."""
        seen = self._loaded
        yield from (library for _, library in seen)
        self._planner.require_allowed(arrays)
        with self._lock:
            yield from (library for plan, library in self._loaded if not any(plan is old for old, _ in seen))
            for plan in self._remembered():
                if plan.serves(arrays) and all(plan != old for old, _ in self._loaded):
                    yield self._load(plan)
            yield from self._new_libraries(self._checked_plan(arrays))

    def _checked_plan(self, arrays: Arrays) -> Plan:
        """The plan for this call alone. It imports the model, so that shapes which it does not take compile nothing."""
        signature = self._model.signature
        overridden = {port.name for port in signature.initializers if port.name in arrays}
        constants = self._model.deciding | overridden
        while True:
            self._model.require_small({name: arrays[name].size for name in constants - overridden})
            plan = exact_plan(arrays, constants)
            try:
                causes = self._model.command("inspect", self._planner.options(plan))["unsupported"]
            except Interrupted:
                raise
            except Error as error:
                given = ", ".join(f"{name!r} is {list(array.shape)}" for name, array in arrays.items())
                raise InvalidArgument(f"{error}; {given}") from None
            if not causes:
                return plan
            if not (more := deciding_inputs(causes, signature) - constants):
                raise self._model.refuse(causes)
            constants |= more

    def _new_libraries(self, exact: Plan) -> Iterator[_native.Library]:
        plans = [plan for plan, _ in self._loaded]
        plans += [plan for plan in self._remembered() if plan not in plans]
        known = [plan for plan in plans if plan.varies() and plan.is_kin(exact)]
        if exact.constants and sum(plan.constants not in ({}, exact.constants) for plan in plans) >= _USUAL_VALUES:
            text = f"{self._model.label} is compiled again for each new value of {sorted(exact.constants)}"
            warnings.warn(text, FixedSizesWarning, stacklevel=5)
        reasons: list[str] = []
        refusals: dict[str, str] = {}
        for plan in self._planner.ranged_plans(exact, next(iter(known), None)):
            key = key_of("refusal", self._compiler.key, plan.shapes, list(plan.constants))
            if refusal := self._cache.read_note(key):
                reasons.append(refusal)
                continue
            if all(plan.shapes != old.shapes for old in known):
                try:
                    library = self._load(plan)
                except Interrupted:
                    raise
                except Error as error:
                    reasons.append(refusals.setdefault(key, str(error)))
                    continue
                self._keep(refusals)
                yield library
            reasons = ["the library for a range refuses these sizes"]
            break
        library = self._load(exact)
        self._keep(refusals)
        if reasons:
            text = f"{self._model.label} is compiled again for each new shape of this kind, because {reasons[0]}"
            warnings.warn(text, FixedSizesWarning, stacklevel=5)
        yield library

    def _keep(self, refusals: dict[str, str]) -> None:
        """Only once another plan has compiled is it clear that the ranges were at fault, and not a full disk."""
        for key, reason in refusals.items():
            self._cache.write_note(key, reason)

    def _remembered(self) -> list[Plan]:
        return [Plan(**plan) for plan in self._cache.read_note(self._plans_key) or []]

    def _load(self, plan: Plan) -> _native.Library:
        library = self._compiler.library(plan)

        def is_superseded(old: Plan) -> bool:
            return old == plan or (old.varies() and plan.covers(old))

        self._loaded = [(plan, library), *(pair for pair in self._loaded if not is_superseded(pair[0]))][:_MOST_LOADED]
        if plan not in (remembered := self._remembered()):
            plans = [plan, *(old for old in remembered if not is_superseded(old))][:_MOST_REMEMBERED]
            self._cache.write_note(self._plans_key, [dataclasses.asdict(each) for each in plans])
        return library


_all: weakref.WeakSet[Libraries] = weakref.WeakSet()


def _unlock_in_child() -> None:
    """A thread that was compiling does not exist after a fork."""
    for libraries in _all:
        libraries._lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_child)
