"""Flags and barriers between cores, direct moves, and the scalar cache."""

import random
from collections import Counter

import numpy as np
import pytest
from chip_kernels import (
    LANE,
    PRELUDE,
    SIGNATURE,
    arrays,
    in_sections,
    product,
    rounds,
    tile,
    transfer,
)
from test_checks import agrees_with_slow_checker
from test_pipes import ARCHS, fault, run

import ptoc

ACC, HALF, ROW = tile("acc"), tile("vec", 16, 32), tile("vec", 1, 32)
FLUSH = "pto.cmo.cacheinvalid all #pto.address_space<gm>"
FENCE = "pto.fence.barrier_all #pto.fence_scope<gm>"
ADD = "{atomicType = #pto<atomic_type atomic_add>}"


def syncall(mode="hard", cores="aiv_only"):
    workspace = "%counter : !pto.ptr<i32>" * (mode == "soft")
    return f"""pto.syncall({workspace}) mode = #pto.sync_all_mode<{mode}>,
        core_type = #pto.sync_core_type<{cores}>"""


def through_gm(arch, set="pto.sync.set <PIPE_FIX>, 3", wait="pto.sync.wait <PIPE_MTE2>, 3"):
    cube = f"{product(arch)} {transfer('tstore', '%acc', ACC, '%work', '%top')}\n{set}"
    vector = f"""
      %low = arith.addi %top, %half : index
      %t = pto.alloc_tile : {HALF}
      {wait} {transfer("tload", "%t", HALF, "%work", "%low")}
      {transfer("tstore", "%t", HALF, "%out", "%low")}"""
    return in_sections(rounds(cube), LANE + rounds(vector))


def as_written(text, arch):
    """With the flags within each core, and no others than it has."""
    return str(ptoc.compile(text, arch).module)


def without(text, *ops):
    return "\n".join(line for line in text.splitlines() if not any(op in line for op in ops))


@ARCHS
def test_flag_hands_over(arch):
    np.testing.assert_array_equal(*run(through_gm(arch), arch))


@ARCHS
@pytest.mark.parametrize(
    ("dropped", "kind"),
    [(["sync.set", "sync.wait"], "race"), (["sync.set"], "deadlock")],
)
def test_missing_flags(arch, dropped, kind):
    assert fault(without(as_written(through_gm(arch), arch), *dropped), arch).kind == kind


@ARCHS
def test_signal_covers_only_its_own_pipe(arch):
    text = as_written(through_gm(arch), arch).replace("set <PIPE_FIX>", "set <PIPE_MTE2>")
    assert fault(text, arch).kind == "race"


@pytest.mark.parametrize("waits", [1, 2])
def test_signals_from_two_pipes_arrive_in_either_order(waits):
    text = as_written(through_gm("a3"), "a3")
    set, wait = "pto.sync.set <PIPE_FIX>, 3", "pto.sync.wait <PIPE_MTE2>, 3"
    text = text.replace(set, f"{set}\npto.sync.set <PIPE_MTE2>, 3")
    if waits == 2:
        text = text.replace(wait, f"{wait}\n{wait}")
        np.testing.assert_array_equal(*run(text, "a3", n=1))
    else:
        text = text.replace("    return", f"pto.section.vector {{ {wait} }}\n return")
        assert fault(text, "a3", n=1).kind == "race"


def test_vector_cores_can_meet_with_no_cube_work():
    body = f"""{LANE}
      %t = pto.alloc_tile : {HALF}
      %other = arith.subi %c16, %half : index
      {transfer("tload", "%t", HALF, "%out", "%half")}
      {transfer("tstore", "%t", HALF, "%work", "%half")}
      pto.sync.set <PIPE_MTE3>, 1 {{ffts_mode = 1 : i32}}
      pto.sync.wait <PIPE_MTE2>, 1 {{ffts_mode = 1 : i32}}
      {transfer("tload", "%t", HALF, "%work", "%other")}
      {transfer("tstore", "%t", HALF, "%out", "%half")}"""
    a, b, out, work, ffts = arrays()
    out[:] = a
    ptoc.compile(vector_kernel(body))(a, b, out, work, ffts, 0, np.zeros(16, np.int32))
    np.testing.assert_array_equal(out[:32], np.roll(a[:32], 16, axis=0))


def test_a5_wait_stalls_only_its_own_pipe():
    for arch in "a3", "a5":
        text = as_written(through_gm(arch), arch).replace("wait <PIPE_MTE2>", "wait <PIPE_V>")
        if arch == "a3":
            np.testing.assert_array_equal(*run(text, arch))
        else:
            assert fault(text, arch).kind == "race"


def test_counter_holds_fifteen():
    np.testing.assert_array_equal(*run(through_gm("a3"), "a3", n=15))
    assert fault(through_gm("a3"), "a3", n=16).kind == "flag"


def test_count_may_not_outlive_the_kernel():
    text = in_sections("pto.sync.set <PIPE_FIX>, 3", "")
    assert fault(text, "a3").kind == "leak"


def test_cube_waits_for_both_vector_cores():
    vector = """
      %first = arith.cmpi eq, %lane, %c0 : index
      scf.if %first { pto.sync.set <PIPE_MTE3>, 1 }"""
    error = fault(in_sections("pto.sync.wait <PIPE_MTE2>, 1", LANE + vector), "a3")
    assert error.kind == "deadlock"
    assert "vector core 1" in str(error)


def test_both_vector_cores_run_the_section():
    vector = f"""
      %t = pto.alloc_tile : {HALF}
      pto.texpands ins(%one : f32) outs(%t : {HALF})
      {transfer("tstore", "%t", HALF, "%out", attributes=ADD)}"""
    a, b, out, work, ffts = arrays()
    ptoc.compile(in_sections("", vector), "a3", mode="manual")[1](
        a, b, out, work, ffts, 0, check=False
    )
    np.testing.assert_array_equal(out[:16], 2)


@pytest.mark.parametrize("signals", [(1, 17), (1,)])
def test_a5_moves_halves_directly(signals):
    move = f"""
      pto.tmov ins(%acc : {ACC}) outs(%t : {HALF})
        {{accToVecMode = #pto.acc_to_vec_mode<dual_mode_split_m>}}"""
    sets = "".join(f"\npto.set_intra_block <PIPE_FIX>, {id}" for id in signals)
    text = in_sections(
        f"%top = arith.constant 0 : index {product('a5')} {move} {sets}",
        f"{LANE} pto.wait_intra_block <PIPE_MTE3>, 1 "
        + transfer("tstore", "%t", HALF, "%out", "%half"),
    ).replace("pto.set_ffts", f"%t = pto.alloc_tile : {HALF}\npto.set_ffts")
    if len(signals) == 2:
        np.testing.assert_array_equal(*run(text, "a5", n=1, blocks=1))
    else:
        assert fault(text, "a5", n=1, blocks=1).kind == "deadlock"


def vector_kernel(body):
    return f"""
  func.func @kernel({SIGNATURE}, %counter: !pto.ptr<i32>) {{
    {PRELUDE}
    pto.set_ffts %ffts : !pto.ptr<i64>
    %blocks64 = pto.get_block_num
    %blocks = arith.index_cast %blocks64 : i64 to index
    %after = arith.addi %block, %c1 : index
    %next = arith.remui %after, %blocks : index
    {body}
    return
  }}"""


def rotate(barrier, blocks):
    """Each block publishes its row, and then reads its neighbour's."""
    body = f"""
      %t = pto.alloc_tile : {ROW}
      %u = pto.alloc_tile : {ROW}
      {transfer("tload", "%t", ROW, "%out", "%block")}
      {transfer("tstore", "%t", ROW, "%work", "%block")}
      {barrier}
      {transfer("tload", "%u", ROW, "%work", "%next")}
      {transfer("tstore", "%u", ROW, "%out", "%block")}"""
    a, b, out, work, ffts = arrays()
    out[:] = a
    ptoc.compile(vector_kernel(body))[blocks](a, b, out, work, ffts, 0, np.zeros(16, np.int32))
    np.testing.assert_array_equal(out[:blocks], np.roll(a[:blocks], -1, axis=0))


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_barrier_joins_the_blocks(mode):
    rotate(syncall(mode), 48)


@pytest.mark.parametrize(
    ("barrier", "blocks", "kind"), [("", 4, "race"), (syncall(), 49, "deadlock")]
)
def test_barrier_faults(barrier, blocks, kind):
    with pytest.raises(ptoc.KernelFault) as caught:
        rotate(barrier, blocks)
    assert caught.value.kind == kind


def test_no_block_may_skip_a_barrier():
    body = f"%some = arith.cmpi ne, %block, %c2 : index scf.if %some {{ {syncall()} }}"
    with pytest.raises(ptoc.KernelFault, match="1 of 4 cores") as caught:
        ptoc.compile(vector_kernel(body))[4](*arrays(), 0, np.zeros(16, np.int32))
    assert caught.value.kind == "deadlock"


def scalars(step, between):
    """Each block stores a scalar, and then loads its neighbour's."""
    body = f"""
      %own = arith.muli %block, %c{step} : index
      %other = arith.muli %next, %c{step} : index
      pto.store_scalar %one, %work[%own] : !pto.ptr<f32>, f32
      {between}
      %x = pto.load_scalar %work[%other] : !pto.ptr<f32> -> f32"""
    ptoc.compile(vector_kernel(body))[4](*arrays(), 0, np.zeros(16, np.int32))


def test_scalar_cache():
    scalars(16, f"{FLUSH}\n{FENCE}\n{syncall()}\n{FLUSH}")
    for step, between in (16, syncall()), (1, f"{FLUSH}\n{FENCE}\n{syncall()}\n{FLUSH}"):
        with pytest.raises(ptoc.KernelFault, match="cache") as caught:
            scalars(step, between)
        assert caught.value.kind == "race"


@pytest.mark.parametrize(("fence", "mode"), [(FENCE, "hard"), ("", "soft"), ("", "hard")])
def test_a_flush_has_finished_only_after_a_fence(fence, mode):
    body = f"""
      %low = arith.muli %lane, %c32 : index
      pto.store_scalar %one, %work[%low] : !pto.ptr<f32>, f32
      {FLUSH} {fence} {syncall(mode)}
      %t = pto.alloc_tile : {ROW} {transfer("tload", "%t", ROW, "%work")}"""
    kernel = ptoc.compile(vector_kernel(LANE + body), mode="manual")
    if fence or mode == "soft":
        kernel(*arrays(), 0, np.zeros(16, np.int32))
        assert kernel.check(blocks=1).proved
        return
    with pytest.raises(ptoc.KernelFault, match="fence") as caught:
        kernel.check(blocks=1)
    assert caught.value.kind == "race"


@pytest.mark.parametrize(
    ("arch", "cores", "id", "clashes"),
    [
        ("a3", "aiv_only", 14, True),
        ("a3", "aiv_only", 11, False),
        ("a3", "mix", 12, True),
        ("a5", "mix", 11, True),
        ("a5", "mix", 12, False),
    ],
)
def test_a_hard_barrier_keeps_some_ids_to_itself(arch, cores, id, clashes):
    barrier = syncall(cores=cores)
    ends = f"pto.sync.set <PIPE_FIX>, {id} {barrier}", f"{barrier} pto.sync.wait <PIPE_V>, {id}"
    kernel = ptoc.compile(in_sections(*ends), arch, "manual")
    if clashes:
        with pytest.raises(ptoc.KernelFault, match=f"flag: .* flag {id}, and so may open"):
            kernel.check(blocks=1)
    else:
        assert kernel.check(blocks=1).proved


def random_work(rng, kind, arch):
    """One op on a core, on few enough tiles and rows that many pairs meet."""
    row = f"%row{rng.randrange(3)}"
    atomic = rng.choice(["", ADD, ADD])
    if kind == "vector":
        index, pointer = f"%at{rng.randrange(3)}", "!pto.ptr<f32>"
        scalar = rng.choice(
            [
                f"pto.store_scalar %one, %work[{index}] : {pointer}, f32",
                f"%x{rng.getrandbits(32)} = pto.load_scalar %work[{index}] : {pointer} -> f32",
            ]
        )
        scalar = "\n".join([FLUSH * rng.randrange(2), scalar, FLUSH * (rng.random() < 0.8)])
        scalar += f"\n{FENCE}" * (rng.random() < 0.8)
        t, u = (f"%t{rng.randrange(2)}" for _ in range(2))
        return rng.choice(
            [
                ("TLOAD", transfer("tload", t, ROW, "%work", row)),
                ("scalar", scalar),
                ("TVEC", f"pto.tabs ins({t} : {ROW}) outs({u} : {ROW})"),
                ("TSTORE_VEC", transfer("tstore", t, ROW, "%work", row, attributes=atomic)),
            ]
        )
    a0, b0 = (tile(space, dtype="f16", arch=arch) for space in ("left", "right"))
    return rng.choice(
        [
            ("TMATMUL", f"pto.tmatmul ins(%a0, %b0 : {a0}, {b0}) outs(%acc : {ACC})"),
            ("TSTORE_ACC", transfer("tstore", "%acc", ACC, "%work", row, attributes=atomic)),
        ]
    )


PIPES = {"TLOAD": "MTE2", "TVEC": "V", "TSTORE_VEC": "MTE3", "TMATMUL": "M", "TSTORE_ACC": "FIX"}


def random_mixed_kernel(rng, arch):
    """Random work, most of it ordered by locks within a core, and by flags and barriers between."""
    drain = "pto.barrier <PIPE_ALL>"
    fill = "".join(
        f"%t{i} = pto.alloc_tile : {ROW}\npto.texpands ins(%one : f32) outs(%t{i} : {ROW})\n"
        for i in range(2)
    )
    drained = product(arch).replace("pto.tm", f"{drain}\npto.tm")
    code = {"cube": [f"%top = arith.constant 0 : index {drained}"], "vector": [LANE, fill]}
    for kind, lines in code.items():
        lines.append(drain)
        for i in range(3):
            step = rng.choice(["%c0", "%c32", "%c32", "%c32"])
            lines.append(f"%base{i} = arith.muli %block, {step} : index")
            own = "%lane" if kind == "vector" and rng.random() < 0.95 else "%c0"
            lines.append(f"%row{i} = arith.addi %base{i}, {own} : index")
            lines.append(f"%at{i} = arith.muli %row{i}, %c{rng.choice([1, 32, 32, 32])} : index")
    last = None
    for _ in range(rng.randint(2, 5)):
        kind = rng.choice([*code])
        name, op = random_work(rng, kind, arch)
        if rng.random() < 0.5:
            for lines in code.values():
                lines.append(syncall(cores="mix"))
        elif last and last[0] != kind and {name, last[1]} <= {*PIPES} and rng.random() < 0.8:
            code[last[0]].append(f"pto.sync.set <PIPE_{PIPES[last[1]]}>, 0")
            code[kind].append(f"pto.sync.wait <PIPE_{PIPES[name]}>, 0")
        if arch == "a5" and name in PIPES and rng.random() < 0.8:
            op = f"pto.get_buf[<{name}>, 0, 0]\n{op}\npto.rls_buf[<{name}>, 0, 0]"
        code[kind] += [op, drain * (arch == "a3" and rng.random() < 0.7)]
        last = kind, name
    return in_sections(*("\n".join(lines) for lines in code.values()))


def test_checkers_agree_on_several_cores(seeds=range(60)):
    outcomes = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        arch = rng.choice(["a3", "a5"])
        kernel = ptoc.compile(random_mixed_kernel(rng, arch), arch, mode="manual")
        outcomes[agrees_with_slow_checker(kernel, lambda: [*arrays(), 0], rng.randint(1, 3))] += 1
    assert min(outcomes[True], outcomes[False]) >= len(seeds) // 6
