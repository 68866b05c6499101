"""Pieces of text from which the tests build kernels for a cube and its two vector cores."""

from itertools import count

import numpy as np

_BOXED = "blayout=col_major, slayout=row_major"
_names = count()


def tile(space, rows=32, cols=32, dtype="f32", arch="a3"):
    layout = {
        "vec": "",
        "boxed": _BOXED,
        "mat": _BOXED,
        "left": _BOXED if arch == "a5" else "slayout=row_major",
        "right": "slayout=col_major",
        "acc": f"{_BOXED}, fractal=1024",
    }[space]
    fields = ["vec" if space == "boxed" else space, f"{rows}x{cols}x{dtype}", layout]
    return f"!pto.tile_buf<{', '.join(filter(None, fields))}>"


def transfer(op, name, type, pointer, row="%c0", col="%c0", attributes=""):
    """Loads or stores a tile at a row and column of a matrix that is 32 wide."""
    rows, cols, dtype = type.split(", ")[1].rstrip(">").split("x")
    id, view = next(_names), f"!pto.tensor_view<?x?x{dtype}>"
    window = f"%w{id} : !pto.partition_tensor_view<{rows}x{cols}x{dtype}>"
    ends = (window, f"{name} : {type}")[:: 1 if op == "tload" else -1]
    return f"""
      %v{id} = pto.make_tensor_view {pointer}, shape = [%c4096, %c32],
        strides = [%c32, %c1] : {view}
      %w{id} = pto.partition_view %v{id}, offsets = [{row}, {col}],
        sizes = [%c{rows}, %c{cols}] : {view}
      pto.{op} ins({ends[0]}) outs({ends[1]}) {attributes}"""


PRELUDE = (
    "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 8, 16, 32, 4096))
    + """
    %zero = arith.constant 0 : i32
    %one = arith.constant 1.0 : f32
    %block64 = pto.get_block_idx
    %block = arith.index_cast %block64 : i64 to index
    """
)
LANE = """
    %lane64 = pto.get_subblock_idx
    %lane = arith.index_cast %lane64 : i64 to index
    %half = arith.muli %lane, %c16 : index
"""


def product(arch, left=None):
    """`%acc` becomes 32 rows of `%a` from `%top` on, or the L1 tile `left`, times `%b`."""
    mat, a0, b0 = (tile(space, dtype="f16", arch=arch) for space in ("mat", "left", "right"))
    return f"""
      %a1 = pto.alloc_tile : {mat}
      %b1 = pto.alloc_tile : {mat}
      %a0 = pto.alloc_tile : {a0}
      %b0 = pto.alloc_tile : {b0}
      %acc = pto.alloc_tile : {tile("acc")}
      {"" if left else transfer("tload", "%a1", mat, "%a", "%top")}
      {transfer("tload", "%b1", mat, "%b")}
      pto.tmov ins({left or "%a1"} : {mat}) outs(%a0 : {a0})
      pto.tmov ins(%b1 : {mat}) outs(%b0 : {b0})
      pto.tmatmul ins(%a0, %b0 : {a0}, {b0}) outs(%acc : {tile("acc")})"""


def rounds(body, trips="%n"):
    """Each block has `%n` rounds of 32 rows."""
    return f"""
    scf.for %i = %c0 to {trips} step %c1 {{
      %before = arith.muli %block, %n : index
      %round = arith.addi %before, %i : index
      %top = arith.muli %round, %c32 : index
      {body}
    }}"""


ARGUMENTS = {
    "%a": "!pto.ptr<f16>",
    "%b": "!pto.ptr<f16>",
    "%out": "!pto.ptr<f32>",
    "%work": "!pto.ptr<f32>",
    "%ffts": "!pto.ptr<i64>",
    "%n": "index",
}
SIGNATURE = ", ".join(f"{name}: {type}" for name, type in ARGUMENTS.items())


def in_sections(cube, vector):
    return f"""
  func.func @kernel({SIGNATURE}) {{
    {PRELUDE}
    pto.set_ffts %ffts : !pto.ptr<i64>
    pto.section.cube {{ {cube} }}
    pto.section.vector {{ {vector} }}
    return
  }}"""


def in_functions(cube, vector, entry=True):
    """Without an entry they are a pair as PyPTO writes it, whose launch slices the ring."""
    call = f"({', '.join(ARGUMENTS)}) : ({', '.join(ARGUMENTS.values())}) -> ()"
    caller = f"""
  func.func @kernel({SIGNATURE}) attributes {{pto.entry}} {{
    {PRELUDE}
    %size = arith.constant 16384 : index
    %offset = arith.muli %block, %size : index
    %ring = pto.addptr %work, %offset : !pto.ptr<f32> -> !pto.ptr<f32>
    func.call @kernel_aic{call.replace("%work", "%ring")}
    func.call @kernel_aiv{call.replace("%work", "%ring")}
    return
  }}"""
    return caller * entry + "".join(
        f"""
  func.func {"private" * entry} @kernel_{name}({SIGNATURE})
      attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{
    {PRELUDE} {body}
    return
  }}"""
        for name, kind, body in (("aic", "cube", cube), ("aiv", "vector", vector))
    )


def arrays(seed=0):
    """Small whole numbers, so that every sum is exact."""
    a, b = np.random.default_rng(seed).integers(-3, 4, (2, 4096, 32)).astype(np.float16)
    out, work = np.zeros((2, 4096, 32), np.float32)
    return a, b, out, work, np.zeros(1, np.int64)


def expected(a, b, rows):
    return a[:rows].astype(np.float32) @ b[:32].astype(np.float32)
