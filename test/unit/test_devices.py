"""Ops between devices are ordered and checked within one, and prefetches run."""

import numpy as np
import pytest
from official import assert_accepted

import ptoc

LOAD = "pto.tload ins(%a : !w) outs(%t : !t)"
STORE = "pto.tstore ins(%t : !t) outs(%b : !w)"
PUT = "pto.comm.tput(%c, %b, buf(%u) : !w, !w, !t)"
NOTIFY = "pto.comm.tnotify(%s, %one : !s, i32) {notifyOp = #pto<notify_op set>}"
WAIT = "pto.comm.twait(%s, %one : !s, i32) {cmp = #pto<wait_cmp ge>}"
DRAIN = "pto.barrier <PIPE_ALL>"
SESSION = "%q = pto.comm.build_async_session(%u, %work : !t, !pto.ptr<i8>) -> !pto.async_session"
FINISH = "%done = pto.comm.wait_async_event(%e, %q : !pto.async_event, !pto.async_session) -> i1"
TRANSFERS = [
    PUT,
    "pto.comm.tget(%c, %b, buf(%u, %v) : !w, !w, !t, !t)",
    "pto.comm.tbroadcast(%b, recv(%u), group(%c, %c) : !w, !t, !w, !w) {root = 1 : i32}",
    "pto.comm.tscatter(%b, recv(%u, %v), group(%c) : !w, !t, !t, !w) {root = 0 : i32}",
    "pto.comm.tgather(%c, recv(%u), group(%b) : !w, !t, !w) {root = 0 : i32}",
    "pto.comm.treduce(%c, %u, recv(%v), group(%a, %b) : !w, !t, !t, !w, !w) "
    "{reduceOp = #pto<reduce_op sum>, root = 0 : i32}",
]
OTHERS = [
    NOTIFY,
    WAIT,
    "%up = pto.comm.ttest(%s, %one : !s, i32) {cmp = #pto<wait_cmp eq>} -> i1",
    f"{SESSION}\n%e = pto.comm.tput_async(%c, %b, %q : !w, !w, !pto.async_session) "
    f"-> !pto.async_event\n{FINISH}",
]


def text(*lines):
    def window(name, size, dtype):
        view = f"!pto.tensor_view<1x{size}x{dtype}>"
        return (
            f"%{name}.view = pto.make_tensor_view %{name}.gm, shape = [%c1, %c{size}], "
            f"strides = [%c{size}, %c1] : {view}\n%{name} = pto.partition_view %{name}.view, "
            f"offsets = [%c0, %c0], sizes = [%c1, %c{size}] : {view}"
        )

    return "\n".join(
        [
            "!t = !pto.tile_buf<vec, 1x64xf32>",
            "!w = !pto.partition_tensor_view<1x64xf32>",
            "!s = !pto.partition_tensor_view<1x1xi32>",
            "func.func @f(%a.gm: !pto.ptr<f32>, %b.gm: !pto.ptr<f32>, %c.gm: !pto.ptr<f32>,",
            "    %s.gm: !pto.ptr<i32>, %work: !pto.ptr<i8>) {",
            *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 64)),
            "%one = arith.constant 1 : i32",
            *(window(name, 64, "f32") for name in "abc"),
            window("s", 1, "i32"),
            *(f"%{name} = pto.alloc_tile : !t" for name in "tuv"),
            *lines,
            "return }",
        ]
    )


def arrays():
    return *np.arange(192, dtype="f4").reshape(3, 64), np.zeros(1, "i4"), np.zeros(64, "i1")


def looped(*lines):
    return "scf.for %i = %c0 to %c64 step %c1 {", *lines, "}"


def op_names(kernel):
    return [word.partition("(")[0] for word in kernel.ir.split() if word.startswith("pto.")]


@pytest.mark.parametrize("op", TRANSFERS + OTHERS, ids=lambda op: op.split("comm.")[-1][:8])
def test_an_op_compiles_and_is_checked_but_does_not_run(op):
    kernel = ptoc.compile(text(*looped(LOAD, STORE, op, LOAD.replace("%a", "%c"))))
    kernel.check()
    assert str(ptoc.parse(kernel.ir)) == kernel.ir
    assert_accepted(kernel.ir)
    given = arrays()
    with pytest.raises(ptoc.Unsupported, match="needs several devices"):
        kernel(*given)
    np.testing.assert_array_equal(given[1], arrays()[1])


def check(*lines):
    ptoc.compile(text(*lines, DRAIN), mode="manual").check()


@pytest.mark.parametrize("op", TRANSFERS, ids=lambda op: op[9:15])
def test_a_transfer_races_with_the_store_that_fills_its_source(op):
    check(LOAD, DRAIN, STORE, DRAIN, op)
    with pytest.raises(ptoc.KernelFault, match=r"race: pto\.comm\.\w+ on PIPE_MTE2 reads"):
        check(LOAD, DRAIN, STORE, op)


def test_later_loads_follow_a_transfer_but_later_stores_do_not():
    check(PUT, LOAD.replace("%a", "%c"))
    with pytest.raises(ptoc.KernelFault, match="race"):
        check(LOAD, DRAIN, PUT, STORE.replace("%b", "%c"))


def test_a_transfer_uses_flags_of_its_own():
    flag = "_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]"
    with pytest.raises(ptoc.KernelFault, match="twice"):
        check(f"pto.set{flag}", PUT, f"pto.wait{flag}")
    assert flag not in ptoc.compile(text(LOAD, STORE, PUT)).ir


def test_a_payload_is_written_back_and_fenced_before_its_signal():
    scalar = "pto.store %one, %s.gm[%c64] : !pto.ptr<i32>, index, i32"
    names = op_names(ptoc.compile(text(LOAD, STORE, scalar, NOTIFY)))
    at = names.index("pto.comm.tnotify")
    assert names[at - 2 : at] == ["pto.cmo.cacheinvalid", "pto.fence.barrier_all"]


def test_no_load_goes_ahead_of_the_wait_for_its_data():
    names = op_names(ptoc.compile(text(*looped(WAIT, LOAD, STORE))))
    assert names.index("pto.comm.twait") < names.index("pto.tload")


PREFETCH = f"""
%x = pto.make_prefetch_async_context(%work : !pto.ptr<i8>) -> !pto.prefetch_async_context
%e = pto.tprefetch_async(%a, %x : !w, !pto.prefetch_async_context) -> !pto.async_event
%q = pto.get_prefetch_async_session %x : !pto.prefetch_async_context -> !pto.async_session
{FINISH}"""


def test_a_prefetch_runs_and_its_scratch_is_kept_clear():
    store = f"scf.if %done {{ {STORE} }}"
    kernel, given = ptoc.compile(text(LOAD, PREFETCH, "pto.tsync ins(%t : !t)", store)), arrays()
    kernel(*given)
    np.testing.assert_array_equal(given[1], given[0])
    assert_accepted(kernel.ir)
    at_zero = text(LOAD, DRAIN, PREFETCH, store, DRAIN).replace(
        "%t = pto.alloc_tile", "%zero = arith.constant 0 : i64\n%t = pto.alloc_tile addr = %zero"
    )
    with pytest.raises(ptoc.KernelFault, match="uninit"):
        ptoc.compile(at_zero, mode="manual")(*arrays())
