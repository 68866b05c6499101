"""Pipes between a cube and its vector cores."""

import json
import re

import numpy as np
import pytest
from chip_kernels import LANE, arrays, expected, in_functions, product, rounds, tile, transfer

import ptoc
from ptoc.interp.timing import export

ARCHS = pytest.mark.parametrize("arch", ["a3", "a5"])
PARTS = {
    1: (tile("vec", 16, 32), "%low", "%c0"),
    2: (tile("vec", 32, 16), "%top", "%half"),
}


def ends(arch, space, slots, size=None, fields=""):
    """What opens the pipe on the cube, and on the vector cores."""
    mask, consumer = (1, "aiv") if space == "vec" else (2, "aic")
    reserve = f"""%slots = pto.reserve_buffer {{name = "slots", size = {size or slots * 4096},
        location = #pto.address_space<{space}>, auto = true}} -> i32"""
    borrow = f"""%slots = pto.import_reserved_buffer {{name = "slots",
        peer_func = @kernel_{consumer}}} -> i32"""
    rings = ("%slots", "%zero")[:: 1 if space == "vec" else -1]
    return [
        f"""{reserve if side == consumer else borrow}
        pto.{side}_initialize_pipe {{id = 0, dir_mask = {mask}, slot_size = 4096,
            slot_num = {slots}{fields}}}
            ({"gm_slot_buffer = %work : !pto.ptr<f32>," * (arch == "a3")}
            c2v_consumer_buf = {rings[0]} : i32, v2c_consumer_buf = {rings[1]} : i32)"""
        for side in ("aic", "aiv")
    ]


def to_vector(arch, split=1, slots=2, size=None, pops="%n", entry=True, fields=""):
    """out = a @ b. The vector cores store what they pop."""
    (cube, vector), (part, row, col) = ends(arch, "vec", slots, size, fields), PARTS[split]
    push = f"pto.tpush_to_aiv(%acc : {tile('acc')}) {{id = 0, split = {split}}}"
    pop = f"""
      %low = arith.addi %top, %half : index
      %t = pto.tpop_from_aic {{id = 0, split = {split}}} -> {part}
      {transfer("tstore", "%t", part, "%out", row, col)}
      pto.tfree_from_aic {{id = 0, split = {split}}}"""
    cube += rounds(f"{product(arch)}\n{push}")
    return in_functions(cube, vector + LANE + rounds(pop, pops), entry)


def to_cube(arch, boxed):
    """out = a @ b. The vector cores load `a`."""
    (cube, vector), part = ends(arch, "mat", 2), tile("vec", 16, 32, "f16")
    pushed = tile("boxed", 16, 32, "f16") if boxed else part
    push = f"""
      %low = arith.addi %top, %half : index
      %x = pto.alloc_tile : {part}
      %y = pto.alloc_tile : {pushed}
      {transfer("tload", "%x", part, "%a", "%low")}
      pto.tmov ins(%x : {part}) outs(%y : {pushed})
      pto.tpush_to_aic(%y : {pushed}) {{id = 0, split = 1}}"""
    pop = f"""
      %t = pto.tpop_from_aiv {{id = 0, split = 1}} -> {tile("mat", dtype="f16")}
      {product(arch, "%t")}
      pto.tfree_from_aiv {{id = 0, split = 1}}
      {transfer("tstore", "%acc", tile("acc"), "%out", "%top")}"""
    return in_functions(cube + rounds(pop), vector + LANE + rounds(push))


def run(text, arch, n=7, blocks=3):
    a, b, out, work, ffts = arrays()
    ptoc.compile(text, arch)[blocks](a, b, out, work, ffts, n)
    return out[: 32 * n * blocks], expected(a, b, 32 * n * blocks)


def fault(text, arch, **sizes):
    with pytest.raises(ptoc.KernelFault) as caught:
        run(text, arch, **sizes)
    return caught.value


@ARCHS
@pytest.mark.parametrize("split", [1, 2])
@pytest.mark.parametrize("slots", [1, 2, 4, 8])
@pytest.mark.parametrize("n", [0, 1, 11])
def test_to_vector(arch, split, slots, n):
    np.testing.assert_array_equal(*run(to_vector(arch, split, slots), arch, n))


@ARCHS
def test_to_cube(arch):
    np.testing.assert_array_equal(*run(to_cube(arch, boxed=arch == "a5"), arch))


@ARCHS
def test_pair_with_no_entry(arch):
    np.testing.assert_array_equal(*run(to_vector(arch, entry=False), arch))


@ARCHS
def test_epilogue(arch):
    fields = """, acc_push_epilogue = #pto.acc_push_epilogue<layout = nz2nd, quant = no_convert,
        relu = normal_relu>"""
    got, plain = run(to_vector(arch, fields=fields), arch)
    np.testing.assert_array_equal(got, np.maximum(plain, 0))


@ARCHS
def test_compiled_text_runs_as_manual(arch):
    text = str(ptoc.compile(to_vector(arch), arch).module)
    assert "set_flag" in text
    np.testing.assert_array_equal(*run(text, arch))


def test_a5_push_must_be_boxed():
    error = fault(to_cube("a5", boxed=False), "a5")
    assert error.kind == "device"
    assert "boxed vec tile" in str(error)


@ARCHS
def test_ring_too_small(arch):
    assert fault(to_vector(arch, slots=4, size=8192), arch).kind == "bounds"


@ARCHS
def test_deadlock_shows_every_core(arch):
    error = fault(to_vector(arch, pops="%c8"), arch, n=7)
    assert error.kind == "deadlock"
    for words in "the cube", "vector core 0", "vector core 1", "pto.tpush_to_aiv":
        assert words in str(error)


@ARCHS
def test_producer_waits_for_its_credits_at_exit(arch):
    assert fault(to_vector(arch, pops="%c1"), arch, n=2).kind == "deadlock"


def test_a5_slots_come_back_only_with_a_free():
    text = to_vector("a5").replace("pto.tfree_from_aic", "// ")
    assert fault(text, "a5").kind == "deadlock"
    np.testing.assert_array_equal(*run(to_vector("a3").replace("pto.tfree_from_aic", "// "), "a3"))


def test_a5_free_must_follow_the_store():
    lines = str(ptoc.compile(to_vector("a5"), "a5").module).splitlines()
    text = "\n".join(line for line in lines if "<PIPE_MTE3>, <PIPE_V>" not in line)
    error = fault(text, "a5")
    assert error.kind == "race"
    assert "the cube" in str(error)


def test_blocks_may_not_share_a_ring():
    text = to_vector("a3").replace("constant 16384", "constant 0")
    assert fault(text, "a3").kind == "race"


@ARCHS
def test_ends_must_agree_on_the_split(arch):
    text = to_vector(arch).replace(
        "fractal=1024>) {id = 0, split = 1}", "fractal=1024>) {split = 2}"
    )
    assert fault(text, arch).kind == "device"


@ARCHS
def test_check(arch):
    assert not ptoc.compile(to_vector(arch), arch).check().errors
    with pytest.raises(ptoc.KernelFault, match="deadlock"):
        ptoc.compile(to_vector(arch, pops="%c1"), arch).check()


@ARCHS
def test_profile_has_lanes_and_arrows(arch):
    profile = ptoc.compile(to_vector(arch), arch).profile(4)
    events = json.loads(export.as_trace(profile))["traceEvents"]
    lanes = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert {"cube.M", "cube.FIX", "vec0.MTE3", "vec1.MTE3"} <= {*lanes.values()}
    starts, finishes = ([lanes[e["tid"]] for e in events if e["ph"] == phase] for phase in "sf")
    assert starts.count("cube.FIX") == 8
    assert all(a[:4] != b[:4] for a, b in zip(starts, finishes, strict=True))


@ARCHS
@pytest.mark.parametrize("entry", [True, False])
def test_a_load_after_a_pop_sees_what_was_stored_before_the_push(arch, entry):
    text, part = to_vector(arch, entry=entry), PARTS[1][0]
    stored = transfer("tstore", "%acc", tile("acc"), "%out", "%top")
    loaded = f"%u = pto.alloc_tile : {part} {transfer('tload', '%u', part, '%out', '%low')}"
    text = text.replace("pto.tpush_to_aiv", f"{stored}\npto.tpush_to_aiv")
    text = re.sub("tpop_from_aic.*", lambda pop: f"{pop[0]}\n{loaded}\n", text)
    text = text.replace(f"pto.tstore ins(%t : {part})", f"pto.tstore ins(%u : {part})")
    np.testing.assert_array_equal(*run(text, arch))


@pytest.mark.parametrize(("split", "valid"), [(1, "31x32"), (2, "32x16")])
def test_a5_cannot_halve_just_any_accumulator(split, valid):
    ragged = f"{tile('acc')[:-1]}, valid={valid}>"
    text = to_vector("a5", split).replace(
        f"pto.tpush_to_aiv(%acc : {tile('acc')})",
        f"%part = pto.treshape %acc : {tile('acc')} -> {ragged}\n"
        f"pto.tpush_to_aiv(%part : {ragged})",
    )
    with pytest.raises(ptoc.KernelFault, match=r"device: .* can be halved on chip"):
        run(text, "a5")


def test_a3_has_no_pipe_on_chip():
    text = to_vector("a3").replace("gm_slot_buffer = %work : !pto.ptr<f32>,", "")
    with pytest.raises(ptoc.CompileError, match="its pipe has no slots there"):
        run(text, "a3")


def test_a_pipe_that_another_core_initialises():
    opening = r"pto\.aic_initialize_pipe[^)]*\)"
    text = re.sub(opening, r"pto.section.vector { \g<0> }", to_vector("a5"))
    with pytest.raises(ptoc.KernelFault, match="a pipe that this core has not initialised"):
        run(text, "a5")
