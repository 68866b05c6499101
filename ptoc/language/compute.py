"""The ops that compute and have a signature of their own. The rest are rows of `table`."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, VectorType, i16, i32

from ptoc.dialects.pto.ops.sort import TMrgSortOp
from ptoc.language.binding import attributes, element, emit_on, issue, issue_named
from ptoc.language.emitter import emit, expect, intrinsic, require
from ptoc.language.names import AccPhase, CastMode, FillPadMode, QuantMode
from ptoc.language.scalars import Numeric, Whole, as_type
from ptoc.language.tiles import Tile, reinterpret

_MASK_PATTERNS = ("P0101", "P1010", "P0001", "P0010", "P0100", "P1000", "P1111")


@intrinsic
def select(out: Tile, mask: Tile, lhs: Tile, rhs: Tile | Numeric, tmp: Tile | None = None) -> None:
    """Takes `lhs` where a comparison's mask is set, and `rhs`, a tile or a number, elsewhere."""
    if isinstance(rhs, Tile):
        issue("tsel", out, mask, lhs, rhs, tmp)
    else:
        scalar = element(rhs, lhs)
        issue_named("tsels", {"mask": mask, "src": lhs, "tmp": tmp, "scalar": scalar, "dst": out})


@intrinsic
def expands(out: Tile, scalar: Numeric) -> None:
    """Fills a tile's valid region with a number."""
    issue("texpands", out, as_type(scalar, expect(out, Tile).dtype.scalar_type))


@intrinsic
def fill_index(out: Tile, start: Whole) -> None:
    """out[0, j] = start + j."""
    issue("tci", out, as_type(start, expect(out, Tile).dtype.scalar_type))


@intrinsic
def fillpad(out: Tile, src: Tile, *, mode: FillPadMode = FillPadMode.NORMAL) -> None:
    """Copies the valid region, and fills the rest with out's `pad`. The tiles imply the mode."""
    issue("tfillpad", out, src)


@intrinsic
def cast(
    out: Tile, src: Tile, *, mode: CastMode = CastMode.CAST_ROUND, saturate: bool = True
) -> None:
    """Converts to out's element type."""
    satmode = f"#pto<saturation_mode {'ON' if saturate else 'OFF'}>"
    issue("tcvt", out, src, rmode=f"#pto<round_mode {CastMode(mode)}>", satmode=satmode)


@intrinsic
def gather(
    out: Tile, src: Tile, idx: Tile, *more: Tile, cmp_mode: int | None = None, offset: int = 0
) -> None:
    """`(out, src, idx, tmp)` picks by flat indices.

    `(out, src, k, counts, tmp, cmp_mode=)` lists, from `offset`, where src == k (0) or src > k (4).
    """
    if len(more) < 2:
        require(not cmp_mode and not offset, "`cmp_mode` and `offset` need tiles k, counts and tmp")
        return issue("tgather", out, src, idx, *more)
    require(cmp_mode in (0, 4), f"`cmp_mode` is 0 for == or 4 for >, not {cmp_mode!r}")
    counts, tmp = more
    is_resigned = idx.dtype is not src.dtype and idx.dtype.signless is src.dtype.signless
    k = reinterpret(idx, src.dtype, idx.shape) if is_resigned else idx
    operands = {"src": src, "k": k, "tmp": tmp, "dst": out, "counts": counts}
    mode = f"#pto<cmp {'gt' if cmp_mode else 'eq'}>"
    return issue_named("tgather", operands, cmpMode=mode, offset=f"{offset} : i32")


@intrinsic
def gathermask(out: Tile, src: Tile, *, pattern_mode: int) -> None:
    """Keeps, of each row: 1 `0::2`, 2 `1::2`, 3 `0::4`, 4 `1::4`, 5 `2::4`, 6 `3::4`, 7 all."""
    require(pattern_mode in range(1, 8), f"`pattern_mode` is 1 to 7, not {pattern_mode!r}")
    pattern = f"#pto.mask_pattern<{_MASK_PATTERNS[pattern_mode - 1]}>"
    issue("tgather", out, src, maskPattern=pattern, axis='"row"')


@intrinsic
def mrgsort(dst: Tile, src: Tile, *, block_len: Whole) -> None:
    """Merges every four sorted runs of pairs. `block_len` counts a run's elements of the tile."""
    issue("tmrgsort", dst, src, as_type(block_len, i32))


@intrinsic
def mrgsort2(
    src0: Tile,
    src1: Tile,
    dst: Tile,
    tmp: Tile | None = None,
    *more_srcs: Tile,
    exhausted: bool = False,
) -> None:
    """Merges two to four sorted lists of pairs, and keeps as many as `dst` holds."""
    ins = [src0, src1, *more_srcs, *([tmp] if tmp else [])]
    zeros = DenseIntOrFPElementsAttr.from_list(VectorType(i16, [4]), [0] * 4)
    outs = [expect(dst, Tile).value, emit(arith.ConstantOp(zeros)).result]
    entries = attributes(exhausted=str(bool(exhausted)).lower())
    op = TMrgSortOp.of([expect(t, Tile).value for t in ins], outs, entries, no_tmp=tmp is None)
    emit_on(op, dst, *ins)


@intrinsic
def quant(
    out: Tile,
    src: Tile,
    scale: Tile,
    *,
    mode: QuantMode = QuantMode.SYM,
    offset: Tile | None = None,
) -> None:
    """Rounds src * scale to i8, or with ASYM adds `offset` for ui8. Both have one for each row."""
    is_offset = QuantMode(mode) is QuantMode.ASYM
    operands = {"src": src, "scale": scale, "offset": expect(offset, Tile) if is_offset else None}
    issue_named("tquant", operands | {"dst": out}, quant_type=f"#pto<quant_type {mode}>")


@intrinsic
def dequant(out: Tile, src: Tile, scale: Tile, offset: Tile) -> None:
    """out = (src - offset) * scale, with an offset and a scale for each row."""
    issue("tdequant", out, src, scale, offset)


@intrinsic
def histogram(dst: Tile, src: Tile, idx: Tile, *, is_msb: bool) -> None:
    """dst[i, b] counts the values in row i whose highest byte is at most b.

    Without `is_msb` it goes by the lowest byte, of the values whose other bytes are as `idx` says.
    """
    byte = expect(src, Tile).dtype.size - 1 if is_msb else 0
    issue("thistogram", dst, src, idx, byte=f"{byte} : i32")


def _phase(phase: AccPhase | None) -> str | None:
    return phase and f"#pto<acc_phase {AccPhase(phase)}>"


@intrinsic
def matmul(
    dst_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    bias_tile: Tile | None = None,
    *,
    phase: AccPhase | None = None,
) -> None:
    """dst = lhs @ rhs + bias."""
    op = "tmatmul" if bias_tile is None else "tmatmul.bias"
    issue(op, dst_tile, lhs_tile, rhs_tile, bias_tile, accPhase=_phase(phase))


@intrinsic
def matmul_acc(
    dst_tile: Tile, acc_tile: Tile, lhs_tile: Tile, rhs_tile: Tile, *, phase: AccPhase | None = None
) -> None:
    """dst = acc + lhs @ rhs."""
    issue("tmatmul.acc", dst_tile, acc_tile, lhs_tile, rhs_tile, accPhase=_phase(phase))


@intrinsic
def matmul_mx(
    dst_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    scale_a: Tile,
    scale_b: Tile,
    *,
    phase: AccPhase | None = None,
) -> None:
    """dst = lhs @ rhs, where every 32 steps of k in each have a scale."""
    issue("tmatmul.mx", dst_tile, lhs_tile, scale_a, rhs_tile, scale_b, accPhase=_phase(phase))


@intrinsic
def matmul_mx_acc(
    dst_tile: Tile,
    acc_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    scale_a: Tile,
    scale_b: Tile,
    *,
    phase: AccPhase | None = None,
) -> None:
    """dst = acc + lhs @ rhs, scaled as in `matmul_mx`."""
    factors = lhs_tile, scale_a, rhs_tile, scale_b
    issue("tmatmul.mx.acc", dst_tile, acc_tile, *factors, accPhase=_phase(phase))
