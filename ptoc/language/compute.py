"""The ops that compute. A family gives the signature, and each op is a row that names its PTO ops.

The destination comes first. Wherever a `tmp` is left out, the compiler supplies one.
"""

from collections.abc import Callable
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32

from ptoc.dialects.pto.ops.sort import TMrgSortOp
from ptoc.language.binding import attribute, attributes, element, issue, issue_named, op_named
from ptoc.language.builder import emit, intrinsic, require
from ptoc.language.names import AccPhase, FillPadMode, RoundMode
from ptoc.language.scalars import as_type, expect
from ptoc.language.tiles import Tile

_MASK_PATTERNS = ("P0101", "P1010", "P0001", "P0010", "P0100", "P1000", "P1111")

Op = Callable[..., None]


def _plain(name: str, op: str) -> Op:
    """An op whose operands are all tiles, in the order that PTO writes them."""

    def plain(out: Tile, src: Tile, *others: Tile | None, tmp: Tile | None = None) -> None:
        issue(op, out, expect(src, Tile), *others, tmp)

    plain.__doc__ = op_named(op).__doc__
    return intrinsic(plain, name)


def _elementwise(op: str, out: Tile, lhs: Tile, rhs: Any, *tmp: Any, **entries: str | None) -> None:
    if isinstance(rhs, Tile):
        issue(op, out, expect(lhs, Tile), rhs, *tmp, **entries)
    else:
        issue(f"{op}s", out, lhs, element(rhs, lhs), *tmp, **entries)


def _binary(name: str, op: str, **entries: str) -> Op:
    """An op whose right operand is a tile or a number."""

    def binary(out: Tile, lhs: Tile, rhs: Any, tmp: Tile | None = None) -> None:
        _elementwise(op, out, lhs, rhs, tmp, **entries)

    binary.__doc__ = op_named(op).__doc__
    return intrinsic(binary, name)


def _comparison(name: str) -> Op:
    return _binary(name, "tcmp", cmpMode=f"#pto<cmp {name}>")


def _directed(op: str, dim: int) -> str:
    require(dim in (0, 1), f"`dim` is 0 for each row or 1 for each column, not {dim!r}")
    return f"tcol{op}" if dim else f"trow{op}"


def _reduce(op: str, out: Tile, src: Tile, tmp: Tile | None, dim: int) -> None:
    needs_none = dim == 1 and not op.startswith("arg")
    issue(_directed(op, dim), out, expect(src, Tile), None if needs_none else tmp)


def _reduction(name: str) -> Op:
    def reduction(out: Tile, src: Tile, tmp: Tile | None = None, *, dim: int = 0) -> None:
        """Reduces each row if `dim` is 0, and each column if it is 1."""
        _reduce(name, out, src, tmp, dim)

    return intrinsic(reduction, name)


def _extreme(name: str, op: str) -> Op:
    def extreme(out: Tile, lhs: Tile, rhs: Any = None, *, dim: int | None = None) -> None:
        """Compares two operands. With `dim` it reduces instead, and `rhs` is the tmp."""
        if dim is None:
            _elementwise(f"t{op}", out, lhs, rhs)
        else:
            _reduce(op, out, lhs, rhs, dim)

    return intrinsic(extreme, name)


def _broadcast(op: str) -> Op:
    def broadcast(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
        """`scalar` has an element for each row if `dim` is 0, and for each column if it is 1."""
        issue(_directed(f"expand{op}", dim), out, expect(src, Tile), expect(scalar, Tile))

    return intrinsic(broadcast, f"expand_{op}")


neg = _plain("neg", "tneg")
abs = _plain("abs", "tabs")
exp = _plain("exp", "texp")
log = _plain("log", "tlog")
sqrt = _plain("sqrt", "tsqrt")
rsqrt = _plain("rsqrt", "trsqrt")
recip = _plain("recip", "trecip")
relu = _plain("relu", "trelu")
not_ = _plain("not_", "tnot")
add_relu = _plain("add_relu", "taddrelu")
addc = _plain("addc", "taddc")
partadd = _plain("partadd", "tpartadd")
partmul = _plain("partmul", "tpartmul")
partmax = _plain("partmax", "tpartmax")
partmin = _plain("partmin", "tpartmin")
transpose = _plain("transpose", "ttrans")
sort32 = _plain("sort32", "tsort32")
gather = _plain("gather", "tgather")
gatherb = _plain("gatherb", "tgatherb")
scatter = _plain("scatter", "tscatter")

add = _binary("add", "tadd")
sub = _binary("sub", "tsub")
mul = _binary("mul", "tmul")
div = _binary("div", "tdiv")
and_ = _binary("and_", "tand")
or_ = _binary("or_", "tor")
xor = _binary("xor", "txor")
shl = _binary("shl", "tshl")
shr = _binary("shr", "tshr")
eq, ne, lt, le, gt, ge = map(_comparison, ("eq", "ne", "lt", "le", "gt", "ge"))

maximum = _extreme("maximum", "max")
minimum = _extreme("minimum", "min")
sum, argmax, argmin = map(_reduction, ("sum", "argmax", "argmin"))

expand_add, expand_sub, expand_mul, expand_div = map(_broadcast, ("add", "sub", "mul", "div"))
expand_max, expand_min = map(_broadcast, ("max", "min"))


@intrinsic
def select(out: Tile, mask: Tile, lhs: Tile, rhs: Any, tmp: Tile | None = None) -> None:
    """Takes `lhs` where a comparison's mask is set, and `rhs`, a tile or a number, elsewhere."""
    if isinstance(rhs, Tile):
        issue("tsel", out, mask, lhs, rhs, tmp)
    else:
        scalar = element(rhs, lhs)
        issue_named("tsels", {"mask": mask, "src": lhs, "tmp": tmp, "scalar": scalar, "dst": out})


@intrinsic
def expands(out: Tile, scalar: Any) -> None:
    """Fills a tile's valid region with a number."""
    issue("texpands", out, element(scalar, out))


@intrinsic
def axpy(out: Tile, src: Tile, alpha: Any) -> None:
    """out += alpha * src."""
    issue("taxpy", out, src, element(alpha, src))


@intrinsic
def fill_index(out: Tile, start: Any) -> None:
    """out[0, j] = start + j."""
    issue("tci", out, as_type(start, expect(out, Tile).dtype.scalar_type))


@intrinsic
def fillpad(out: Tile, src: Tile, *, mode: FillPadMode = FillPadMode.NORMAL) -> None:
    """Copies the valid region, and fills the rest with out's `pad`. The tiles imply the mode."""
    issue("tfillpad", out, src)


@intrinsic
def cast(
    out: Tile, src: Tile, *, mode: RoundMode = RoundMode.CAST_ROUND, saturate: bool = True
) -> None:
    """Converts to out's element type."""
    satmode = f"#pto<saturation_mode {'ON' if saturate else 'OFF'}>"
    issue("tcvt", out, src, rmode=f"#pto<round_mode {RoundMode(mode)}>", satmode=satmode)


@intrinsic
def gathermask(out: Tile, src: Tile, *, pattern_mode: int) -> None:
    """Keeps, of each row: 1 `0::2`, 2 `1::2`, 3 `0::4`, 4 `1::4`, 5 `2::4`, 6 `3::4`, 7 all."""
    require(pattern_mode in range(1, 8), f"`pattern_mode` is 1 to 7, not {pattern_mode!r}")
    pattern = f"#pto.mask_pattern<{_MASK_PATTERNS[pattern_mode - 1]}>"
    issue("tgather", out, src, maskPattern=pattern, axis='"row"')


@intrinsic
def mrgsort(dst: Tile, src: Tile, *, block_len: Any) -> None:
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
    zeros: Any = attribute("dense<0> : vector<4xi16>")
    outs = [expect(dst, Tile).value, emit(arith.ConstantOp(zeros)).result]
    entries = attributes(exhausted=str(bool(exhausted)).lower())
    emit(TMrgSortOp.of([expect(t, Tile).value for t in ins], outs, entries, no_tmp=tmp is None))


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
