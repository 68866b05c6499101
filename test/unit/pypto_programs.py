"""Programs as the bridge to PyPTO gives them, with kernels in the text that PyPTO writes."""

from itertools import count

import numpy as np

from ptoc.diagnostics import Location
from ptoc.dialects.pto.dtypes import DType
from ptoc.pypto.orchestration import (
    Apply,
    Argument,
    Body,
    Create,
    For,
    Intent,
    KernelSource,
    Let,
    Orchestration,
    ProgramParameter,
    Submit,
    Variable,
)
from ptoc.pypto.script_session import Session

IN, OUT, INOUT, NEW, NONE = Intent
X = np.arange(64 * 8, dtype=np.float32).reshape(64, 8)

TILE = "!pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=?, v_col=?>"
_VIEW = "!pto.tensor_view<?x?xf32>"


def transfer(op, pointer, rows, line, attributes=""):
    """The first rows of the tile, at the task's own."""
    window = f"%{op}_window : !pto.partition_tensor_view<{rows}x8xf32>"
    ends = (window, f"%{op}_tile : {TILE}")[:: 1 if op == "tload" else -1]
    return f"""
    %{op}_tile = pto.alloc_tile addr = %zero valid_row = %c{rows} valid_col = %c8 : {TILE}
    %{op}_view = pto.make_tensor_view {pointer}, shape = [%c4096, %c8], strides = [%c8, %c1]
      : {_VIEW}
    %{op}_window = pto.partition_view %{op}_view, offsets = [%top, %c0], sizes = [%c{rows}, %c8]
      : {_VIEW}
    pto.{op} ins({ends[0]}) outs({ends[1]}) {attributes} loc("model.py":{line}:5)"""


def kernel(name, body):
    """It takes two tensors, a row and a number. Each core has 8 rows, from `%top`."""
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 8, 4096))
    return f"""module attributes {{pto.target_arch = "a2a3"}} {{
  func.func @{name}(%src: !pto.ptr<f32>, %dst: !pto.ptr<f32>, %row: index, %number: f32,
      %__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32, %__pypto_spmd_subblock_idx: i32)
      attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
    {constants}
    %zero = arith.constant 0 : i64
    %lanes_before = arith.muli %__pypto_spmd_subblock_idx, %__pypto_spmd_block_num : i32
    %core32 = arith.addi %lanes_before, %__pypto_spmd_block_idx : i32
    %core = arith.index_cast %core32 : i32 to index
    %offset = arith.muli %core, %c8 : index
    %top = arith.addi %row, %offset : index
    {body}
    return
  }}
}}"""


def scaling(loaded=8, stored=8, line=10, attributes=""):
    return f"""{transfer("tload", "%src", loaded, line)}
    pto.tmuls ins(%tload_tile, %number : {TILE}, f32) outs(%tload_tile : {TILE})
    {transfer("tstore", "%dst", stored, line + 1, attributes)}"""


KERNELS = {
    "scale": scaling(),
    "rescale": scaling(),
    "half": scaling(4, 4, line=20),
    "padded": scaling(4, 8, line=30),
    "add": scaling(line=40, attributes="{atomicType = #pto<atomic_type atomic_add>}"),
    "meet": """%count = pto.castptr %src : !pto.ptr<f32> -> !pto.ptr<i32>
    pto.syncall(%count : !pto.ptr<i32>) mode = #pto.sync_all_mode<soft>,
      core_type = #pto.sync_core_type<aiv_only> loc("model.py":60:5)""",
    "poke": 'pto.store_scalar %number, %dst[%row] : !pto.ptr<f32>, f32 loc("model.py":50:5)',
}


def sizes(*numbers):
    return Apply("tuple", numbers)


def rows(tensor, start, count):
    return Apply("tensor.slice", [tensor, sizes(count, 8), sizes(start, 0)])


class Model:
    """Its parameters are `x` and `y`. Each statement is on a line of its own, from 100."""

    def __init__(self, folder):
        self.x, self.y = Variable("x"), Variable("y")
        self.session = Session()
        self._folder, self._statements, self._lines = folder, [], count(100)

    def _location(self):
        return Location("model.py", next(self._lines), 1)

    def let(self, value, name=""):
        self._statements.append(Let(variable := Variable(name), value, self._location()))
        return variable

    def create(self, name="scratch", height=64, **options):
        return self.let(Create(name, sizes(height, 8), DType.F32, **options), name)

    def task(self, name, src, dst, row=0, number=2.0, *, intent=OUT, lanes=1, **options):
        (path := self._folder / f"{name}.pto").write_text(kernel(name, KERNELS[name]))
        arguments = [Argument(src, IN), Argument(dst, intent), Argument(row), Argument(number)]
        return self.let(Submit(KernelSource(path, (name,), lanes), arguments, **options))

    def body(self, build):
        """Of the statements that `build` makes, and the values that it returns."""
        outer, self._statements = self._statements, []
        yields = build()
        inner, self._statements = self._statements, outer
        return Body(inner, yields if isinstance(yields, list) else [])

    def add(self, statement):
        self._statements.append(statement)

    def loop(self, stop, step, build, carries=()):
        index = Variable("i")
        self.add(For(index, (0, stop, step), self.body(lambda: build(index)), carries))

    def orchestration(self, intent=OUT):
        parameters = [
            ProgramParameter(self.x, DType.F32, IN),
            ProgramParameter(self.y, DType.F32, intent),
        ]
        return Orchestration("main", parameters, Body(self._statements))

    def run(self, x=X, y=None, intent=OUT):
        y = np.full_like(x, 7) if y is None else y
        self.session.execute(self.orchestration(intent), "a3", [x, y])
        return y
