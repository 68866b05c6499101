"""What a program may do to the arrays that it is given."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ptoc.dialects.entries import workspace_bytes
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.types import PtrType, ShapedType
from ptoc.interp.machine.values import HostArray, Pointer, View
from ptoc.interp.translate.program import Program


def _is_in_gm(value: SSAValue) -> bool:
    return isinstance(value.type, PtrType | ShapedType)


class ArrayUses:
    def __init__(self, program: Program) -> None:
        read, written, fetched = set[SSAValue](), set[SSAValue](), set[SSAValue]()
        for op in program.walk():
            if isinstance(op, PipeOp) and any(map(_is_in_gm, op.operands)):
                for value, access in op.effects(program.target):
                    if access is EffectKind.READ or op.is_atomic:
                        read.add(value)
                    if op.results:
                        fetched.add(value)
                    if access is not EffectKind.READ:
                        written.add(value)
        aliases = {
            argument.index: program.flow.reach([argument], lambda _, value: _is_in_gm(value))
            for argument in filter(_is_in_gm, program.function.args)
        }
        self._read = [index for index, values in aliases.items() if values & read]
        self._written = [index for index, values in aliases.items() if values & written]
        self._fetched = [index for index, values in aliases.items() if values & fetched]
        self._workspaces = [a.index for a in program.function.args if workspace_bytes(a)]

    def results(self, arguments: Sequence[Any]) -> list[HostArray]:
        """The written arrays, less the compiler's own, in which unused rows may hold anything."""
        workspaces = [arguments[index].buffer for index in self._workspaces]
        return [buffer for buffer in self.written(arguments) if buffer not in workspaces]

    def written(self, arguments: Sequence[Any]) -> list[HostArray]:
        buffers: list[HostArray] = [arguments[index].buffer for index in self._written]
        return [buffer for buffer in buffers if buffer.bytes.flags.writeable]

    def watched(self, arguments: Sequence[Any]) -> list[list[HostArray]]:
        """The arrays in which a race is possible, in sets that share no memory with each other."""
        buffers = [value.buffer for value in arguments if isinstance(value, Pointer | View)]
        sets, reach = list[list[HostArray]](), 0
        for buffer in sorted(buffers, key=lambda buffer: buffer.address):
            if buffer.address >= reach:
                sets.append([])
            sets[-1].append(buffer)
            reach = max(reach, buffer.address + buffer.size)
        written = set(self.written(arguments))
        return [each for each in sets if not written.isdisjoint(each)]

    def constants(self, arguments: Sequence[Any]) -> set[HostArray]:
        """The arrays that a launch cannot change, not even through another argument."""
        buffers = {value.buffer for value in arguments if isinstance(value, Pointer | View)}
        return buffers.difference(*self.watched(arguments))

    def fetches_only_constants(self, arguments: Sequence[Any]) -> bool:
        """Whether each scalar that is loaded from GM is one that the launch cannot change."""
        return self.constants(arguments) >= {arguments[index].buffer for index in self._fetched}

    def updated(self, arguments: Sequence[Any]) -> list[HostArray]:
        """The written arrays whose old contents may be read, so that a second run needs them."""
        read = {arguments[index].buffer for index in self._read}
        both = {b for each in self.watched(arguments) if not read.isdisjoint(each) for b in each}
        return [buffer for buffer in self.written(arguments) if buffer in both]
