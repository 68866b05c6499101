"""Transfers between GM and the chip."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from ptoc.dialects.op import TileOp, reads, reads_gm, writes, writes_gm
from ptoc.target import Pipe, Space, Target


@irdl_op_definition
class TLoadOp(TileOp):
    """Copies a window of GM into the valid region of dst."""

    name = "pto.tload"

    src = reads_gm()
    dst = writes()

    PIPE: ClassVar = Pipe.MTE2


@irdl_op_definition
class TStoreOp(TileOp):
    """Copies the valid region of src into a window of GM."""

    name = "pto.tstore"

    src = reads()
    dst = writes_gm()

    def pipe(self, target: Target) -> Pipe:
        return Pipe.FIX if self.src.type.space is Space.ACC else Pipe.MTE3
