"""The matrix product kernel."""

import ptoc.language as pl
from ptoc.language.autotuning import Arguments
from ptoc.ops.kernels import Constant, Matrix, cube_tile

Space = pl.MemorySpace

_SLOT_BYTES = 32 << 10
"""Half of L0A or of L0B."""

_ENOUGH_TILES = 96
"""With this many of the largest, smaller tiles cannot spread the work much better."""

_LARGEST = 128 * 256


def tiles_of(arguments: Arguments) -> int:
    m, n = arguments["c"].shape
    return -(-m // arguments["rows"]) * -(-n // arguments["cols"])


def _suits(arguments: Arguments) -> bool:
    (m, n), rows, cols = arguments["c"].shape, arguments["rows"], arguments["cols"]
    is_plenty = min(m, n) >= 256 and m * n >= _ENOUGH_TILES * _LARGEST
    is_too_large = rows >= 2 * max(m, 64) or cols >= 2 * max(n, 64)
    is_too_flat = rows < 64 <= m
    return rows * cols >= _LARGEST if is_plenty else not (is_too_large or is_too_flat)


@pl.autotune(
    [
        pl.Config({"rows": rows, "cols": cols, "panel_bytes": panel_bytes})
        for rows, cols, panel_bytes in [
            (256, 256, 256),  # A5's accumulator alone holds it.
            (128, 256, 512),
            (256, 128, 512),
            (128, 128, 512),
            (64, 64, 512),
            (32, 256, 512),
        ]
    ],
    keep=_suits,
)
@pl.jit
def matmul(
    a: Matrix, b: Matrix, c: Matrix, rows: Constant, cols: Constant, panel_bytes: Constant
) -> None:
    """Each load into L1 takes `panel_bytes` along k.

    Loads limit a product, so a block goes along a band of rows and keeps its first panel of `a`.
    """
    (height, width), depth, dtype = c.shape, a.shape[1], a.dtype
    panel, step = panel_bytes // dtype.size, _SLOT_BYTES // max(rows, cols, 128) // dtype.size
    across = pl.max(1, (width + cols - 1) // cols)
    tiles = (height + rows - 1) // rows * across
    first, last = (tiles * (pl.get_block_idx() + n) // pl.get_block_num() for n in (0, 1))
    with pl.section_cube():
        kept = cube_tile([rows, panel], dtype, Space.Mat, [-1, -1])
        for task in pl.range(first, last):
            top, left = task // across * rows, task % across * cols
            m, n = pl.min(rows, height - top), pl.min(cols, width - left)
            if task == first or left == 0:
                pl.set_validshape(kept, [m, pl.min(panel, depth)])
                pl.load(kept, a, [top, 0])
            total = cube_tile([rows, cols], c.dtype, Space.Acc, [m, n])
            for start in pl.range(0, depth, panel):
                held = pl.min(panel, depth - start)
                a_l1 = cube_tile([rows, panel], dtype, Space.Mat, [m, held])
                b_l1 = cube_tile([panel, cols], dtype, Space.Mat, [held, n])
                if start > 0:
                    pl.load(a_l1, a, [top, start])
                pl.load(b_l1, b, [start, left])
                for at in pl.range(0, held, step):
                    k = pl.min(step, held - at)
                    a_l0 = cube_tile([rows, step], dtype, Space.Left, [m, k])
                    b_l0 = cube_tile([step, cols], dtype, Space.Right, [k, n])
                    if start > 0:
                        pl.move(a_l0, a_l1, offset=[0, at])
                    else:
                        pl.move(a_l0, kept, offset=[0, at])
                    pl.move(b_l0, b_l1, offset=[at, 0])
                    if start + at == 0:
                        pl.matmul(total, a_l0, b_l0)
                    else:
                        pl.matmul_acc(total, total, a_l0, b_l0)
            pl.store(c, total, [top, left])
