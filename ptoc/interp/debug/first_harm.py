"""Finds the first NaN or infinity that matters.

Real kernels make them in lanes that they mask or never store, and a sigmoid is right in spite of
one. So those that a run makes are numbered, and it is repeated with finite numbers in place of all
from some number on. The first that matters is the first whose survival changes the outcome.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Container
from functools import cache

import numpy as np
from xdsl.dialects.func import FuncOp

from ptoc.diagnostics import ExecutionError, KernelFault
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.types import PtrType, ShapedType
from ptoc.interp.checks.runs import bits_of
from ptoc.interp.checks.snapshots import snapshot
from ptoc.interp.debug.non_finite import Allowance, NonFiniteWatch
from ptoc.interp.debug.printing import PrintFilter
from ptoc.interp.debug.probes import ProbedProgram
from ptoc.interp.machine.values import NUMPY_TYPES, Array, HostArray
from ptoc.interp.runtime.array_uses import ArrayUses
from ptoc.interp.runtime.launch import Interpreter, Launch

_NEGLIGIBLE = 1e-30
"""Dividing by the largest number leaves about this, where dividing by an infinity leaves 0."""


def watch_for_first(
    function: FuncOp, launch: Launch, blocks: Container[int] | None
) -> NonFiniteWatch | None:
    """A probe that will stop the launch at it, if there is one. Leaves the arrays as they were."""
    watch = NonFiniteWatch(blocks)
    program = ProbedProgram(function, [PrintFilter(()), watch])
    interpreter, arrays = Interpreter(program), ArrayUses(program).written(launch.values)

    @cache
    def outcome(spared: float) -> tuple[object, int]:
        watch.allowance, digest = Allowance(spared), hashlib.sha1(usedforsecurity=False)
        try:
            ending = bits_of(interpreter.run(launch))
        except (KernelFault, ExecutionError) as error:
            ending = str(error)
        for argument, value in zip(function.args, launch.values, strict=True):
            if isinstance(argument.type, PtrType | ShapedType) and value.buffer in arrays:
                digest.update(_rounded(value.buffer, argument.type.dtype).data)
        before.restore()
        return (ending, digest.digest()), watch.allowance.made

    with snapshot(arrays) as before:
        natural, count = outcome(np.inf)
        if not count or (plain := outcome(0)[0]) == natural:
            return None
        # The first is usually the one, so the search starts there and gallops.
        most = 1
        while most < count and outcome(most)[0] == plain:
            most *= 2
        span = range(most // 2 + 1, min(most, count))
        last = span.start + bisect_left(span, True, key=lambda n: outcome(n)[0] != plain)
    watch.allowance = Allowance(last - 1, stops=True)
    return watch


def _rounded(array: HostArray, dtype: DType) -> Array:
    if dtype not in (DType.F32, DType.BF16):
        return array.bytes
    values = array.bytes[: array.size - array.size % dtype.size].view(NUMPY_TYPES[dtype]).copy()
    with np.errstate(all="ignore"):
        values[abs(values) < _NEGLIGIBLE] = 0
    return values.view(np.uint8)
