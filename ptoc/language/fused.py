"""Ops that PyPTO makes of several. As there, the first source holds the steps between."""

from ptoc.dialects.pto.dtypes import DType
from ptoc.language.binding import issue
from ptoc.language.compute import cast
from ptoc.language.emitter import emitter, expect, intrinsic, require
from ptoc.language.names import CastMode
from ptoc.language.tiles import Tile


@intrinsic
def add_relu(out: Tile, lhs: Tile, rhs: Tile) -> None:
    """out = max(lhs + rhs, 0). This one keeps `lhs`, except under PyPTO's rules."""
    if emitter().pypto:
        issue("tadd", lhs, lhs, rhs)
        issue("trelu", out, lhs)
    else:
        issue("taddrelu", out, lhs, rhs)


@intrinsic
def sub_relu(out: Tile, lhs: Tile, rhs: Tile) -> None:
    """out = max(lhs - rhs, 0)."""
    issue("tsub", lhs, lhs, rhs)
    issue("trelu", out, lhs)


@intrinsic
def mul_add_dst(out: Tile, lhs: Tile, rhs: Tile) -> None:
    """out = lhs * rhs + out."""
    issue("tmul", lhs, lhs, rhs)
    issue("tadd", out, lhs, out)


@intrinsic
def fused_mul_add(out: Tile, lhs: Tile, rhs: Tile) -> None:
    """out = lhs * out + rhs."""
    issue("tmul", lhs, lhs, out)
    issue("tadd", out, lhs, rhs)


@intrinsic
def fused_mul_add_relu(out: Tile, a: Tile, b: Tile) -> None:
    """out = max(a * out + b, 0)."""
    issue("tmul", a, a, out)
    issue("tadd", a, a, b)
    issue("trelu", out, a)


def _then_cast(name: str, op: str, has_relu: bool):
    def call(
        out: Tile, lhs: Tile, rhs: Tile, *, target_type: DType, mode: CastMode = CastMode.CAST_ROUND
    ) -> None:
        """The steps that its name lists. `target_type` is that of `out`."""
        require(expect(out, Tile).dtype is target_type, f"out holds {out.dtype}, not {target_type}")
        issue(op, lhs, lhs, rhs)
        if has_relu:
            issue("trelu", lhs, lhs)
        if out.dtype is lhs.dtype:
            issue("tmov", out, lhs)
        else:
            cast(out, lhs, mode=mode)

    return intrinsic(call, name)


add_relu_cast = _then_cast("add_relu_cast", "tadd", has_relu=True)
sub_relu_cast = _then_cast("sub_relu_cast", "tsub", has_relu=True)
mul_cast = _then_cast("mul_cast", "tmul", has_relu=False)
