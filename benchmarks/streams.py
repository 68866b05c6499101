"""Seeded first drafts of streaming loops. `python benchmarks/streams.py SEED` prints one."""

import random
import sys

ITERATIONS = 64
COLUMNS = 256
UNARY = ["texp", "tabs", "tsqrt", "trelu"]
WITH_SCALAR = ["tmuls", "tadds"]
BINARY = ["tadd", "tsub", "tmul", "tmax", "tdiv"]


def stream(seed: int) -> str:
    """One or two loads, 2 to 10 vector ops in place or into fresh tiles, and one store."""
    draw = random.Random(seed)
    rows, loads = draw.choice([2, 4, 8, 16]), draw.randint(1, 2)
    tiles = [f"%t{i}" for i in range(loads)]
    body = [f"pto.tload ins(%part{i} : !part) outs(%t{i} : !tile)" for i in range(loads)]
    value = tiles[0]
    for position in range(draw.randint(2, 10)):
        joins_loads = position == 0 and loads == 2
        op = draw.choice(BINARY if joins_loads else UNARY + WITH_SCALAR + BINARY)
        if op in BINARY:
            ins = f"{value}, {tiles[1] if joins_loads else draw.choice(tiles)} : !tile, !tile"
        else:
            ins = f"{value} : !tile" if op in UNARY else f"{value}, %half : !tile, f32"
        if draw.random() < 0.5:
            tiles.append(value := f"%t{len(tiles)}")
        body.append(f"pto.{op} ins({ins}) outs({value} : !tile)")
    body.append(f"pto.tstore ins({value} : !tile) outs(%part{loads} : !part)")

    arrays = range(loads + 1)
    views = [
        f"%view{i} = pto.make_tensor_view %gm{i}, shape = [%end, %cols], strides = [%cols, %c1]"
        " : !view"
        for i in arrays
    ]
    parts = [
        f"%part{i} = pto.partition_view %view{i}, offsets = [%row, %c0], sizes = [%rows, %cols]"
        " : !view -> !part"
        for i in arrays
    ]
    allocs = [f"{tile} = pto.alloc_tile : !tile" for tile in tiles]
    before, inside = (allocs, []) if draw.random() < 0.5 else ([], allocs)
    setup, loop = "\n    ".join(views + before), "\n      ".join(parts + inside + body)
    return f"""\
!tile = !pto.tile_buf<vec, {rows}x{COLUMNS}xf32>
!view = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<{rows}x{COLUMNS}xf32>
module {{
  func.func @stream{seed}({", ".join(f"%gm{i}: !pto.ptr<f32>" for i in arrays)}) {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %rows = arith.constant {rows} : index
    %cols = arith.constant {COLUMNS} : index
    %end = arith.constant {rows * ITERATIONS} : index
    %half = arith.constant 0.5 : f32
    {setup}
    scf.for %row = %c0 to %end step %rows {{
      {loop}
    }}
    return
  }}
}}
"""


if __name__ == "__main__":
    print(stream(int(sys.argv[1])), end="")
