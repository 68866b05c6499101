"""The matrix product kernel."""

import ptoc.language as pl
from ptoc.language.autotuning import Arguments
from ptoc.ops.kernels import Constant, Matrix, cube_tile, share_of

Space = pl.MemorySpace

_PANEL_BYTES = 512
"""Along k, in each load into L1."""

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
    return rows * cols == _LARGEST if is_plenty else not (is_too_large or is_too_flat)


@pl.autotune(
    [
        pl.Config({"rows": rows, "cols": cols, "panels": panels})
        for rows, cols, panels in [
            (128, 256, 2),
            (256, 128, 1),
            (128, 128, 1),
            (64, 64, 1),
            (32, 256, 2),
        ]
    ],
    keep=_suits,
)
@pl.jit
def matmul(
    a: Matrix, b: Matrix, c: Matrix, rows: Constant, cols: Constant, panels: Constant
) -> None:
    """One load of `a` serves this many `panels` of `b`, which saves starting some."""
    (height, width), depth, dtype = c.shape, a.shape[1], a.dtype
    panel, step = _PANEL_BYTES // dtype.size, _SLOT_BYTES // max(rows, cols, 128) // dtype.size
    across = pl.max(1, (width + cols - 1) // cols)
    with pl.section_cube():
        for task in share_of((height + rows - 1) // rows * across):
            top, left = task // across * rows, task % across * cols
            m, n = pl.min(rows, height - top), pl.min(cols, width - left)
            total = cube_tile([rows, cols], c.dtype, Space.Acc, [m, n])
            for start in pl.range(0, depth, panels * panel):
                a_depth = pl.min(panels * panel, depth - start)
                a_l1 = cube_tile([rows, panels * panel], dtype, Space.Mat, [m, a_depth])
                pl.load(a_l1, a, [top, start])
                for first in pl.range(0, a_depth, panel) if panels > 1 else [0]:
                    b_depth = pl.min(panel, a_depth - first)
                    b_l1 = cube_tile([panel, cols], dtype, Space.Mat, [b_depth, n])
                    pl.load(b_l1, b, [start + first, left])
                    for at in pl.range(0, b_depth, step):
                        k = pl.min(step, b_depth - at)
                        a_l0 = cube_tile([rows, step], dtype, Space.Left, [m, k])
                        b_l0 = cube_tile([step, cols], dtype, Space.Right, [k, n])
                        pl.move(a_l0, a_l1, offset=[0, first + at])
                        pl.move(b_l0, b_l1, offset=[at, 0])
                        if start + first + at == 0:
                            pl.matmul(total, a_l0, b_l0)
                        else:
                            pl.matmul_acc(total, total, a_l0, b_l0)
            pl.store(c, total, [top, left])
