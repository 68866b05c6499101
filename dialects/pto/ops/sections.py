"""Code for one kind of core."""

from typing import ClassVar

from xdsl.ir import Operation
from xdsl.irdl import region_def, traits_def
from xdsl.traits import NoTerminator

from ptoc.dialects.pto.attributes import KernelKind, KernelKindAttr
from ptoc.dialects.pto.op import PTOOp


class SectionOp(PTOOp):
    body = region_def()

    KIND: ClassVar[KernelKind]

    traits = traits_def(NoTerminator())

    assembly_format = "$body attr-dict"


class SectionCubeOp(SectionOp):
    """Code for the cube core."""

    name = "pto.section.cube"
    KIND: ClassVar = KernelKind.CUBE


class SectionVectorOp(SectionOp):
    """Code for the vector core."""

    name = "pto.section.vector"
    KIND: ClassVar = KernelKind.VECTOR


def declared_kind(op: Operation | None) -> KernelKind | None:
    """That of the section, function or module that the op is or is in."""
    while op is not None:
        if isinstance(op, SectionOp):
            return op.KIND
        if isinstance(kind := op.attributes.get(KernelKindAttr.name), KernelKindAttr):
            return kind.data
        op = op.parent_op()
    return None
