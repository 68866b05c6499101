"""Code for one kind of core."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from xdsl.ir import Block, Region

from ptoc.dialects.pto.ops.sections import SectionCubeOp, SectionOp, SectionVectorOp
from ptoc.language.emitter import emit, emitter, intrinsic


@dataclass(frozen=True)
class Section(AbstractContextManager[None, None]):
    op: type[SectionOp]

    def build(self, body: Callable[[], None]) -> None:
        if pypto := emitter().pypto:
            pypto.sections.add(self.op)
            emitter().section = emitter().section or self.op
            if emitter().section is self.op:
                body()
            return
        outer, emitter().section = emitter().section, self.op
        with emitter().inside(block := Block()):
            body()
        emitter().section = outer
        emit(self.op.create(regions=[Region(block)]))

    def __exit__(self, *_: object) -> None:
        raise emitter().error("a section belongs directly in a `with` statement of a kernel")


@intrinsic
def section_vector() -> Section:
    """Opens, in a `with` statement, code for the vector core."""
    return Section(SectionVectorOp)


@intrinsic
def section_cube() -> Section:
    """Opens, in a `with` statement, code for the cube core."""
    return Section(SectionCubeOp)


def build_each_core(body: Callable[[], None]) -> None:
    """As PyPTO does, reads the whole kernel once for each kind of core that has a section."""
    pypto, state = emitter().pypto, dict(emitter().state)
    assert pypto is not None
    blocks = dict[type[SectionOp] | None, Block]()
    while not blocks or emitter().section:
        with emitter().inside(block := Block()):
            body()
        blocks[emitter().section] = block
        emitter().section = next(iter(pypto.sections - blocks.keys()), None)
        emitter().state, emitter().restrided = dict(state), set()
    for section, block in blocks.items():
        if section:
            emit(section.create(regions=[Region(block)]))
        for op in [] if section else [*block.ops]:
            op.detach()
            emitter().place(op)
