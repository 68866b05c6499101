"""What the verifier takes for granted of pipes and shared scalars, and where it must not."""

import pytest
from chip_kernels import arrays, in_sections
from test_cores import FENCE, FLUSH
from test_pipes import fault, to_cube, to_vector

import ptoc
from ptoc.passes.proof.prover import prove

RING = to_vector("a3", slots=4)
POP = "%t = pto.tpop_from_aic"


def proof(text, arch="a3", n=None):
    function = ptoc.compile(text, arch).function
    return prove(function, {function.args[-1]: n} if n else {})


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("slots", [1, 2, 3, 4, 8])
def test_plain_pipes_are_proved_as_queues(arch, slots):
    found = proof(to_vector(arch, slots=slots), arch)
    assert found.model.has_queues and not found.obstacle


BROKEN = {
    "a slot in no batch": to_vector("a3", slots=5),
    "ends that differ": RING.replace("slot_num = 4", "slot_num = 8", 1),
    "too few pops": to_vector("a3", slots=4, pops="%c2"),
    "a store in the ring": RING.replace("view %out", "view %work"),
    "a credit by hand": RING.replace(POP, f"pto.sync.set <PIPE_MTE2>, 1\n{POP}"),
    "both cores in one half": to_cube("a3", boxed=False).replace("split = 1", "split = 0"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_ring_that_can_fail_is_no_queue(name):
    text = BROKEN[name].replace("%slots = ", "pto.set_ffts %ffts : !pto.ptr<i64>\n%slots = ")
    assert fault(text, "a3", n=11, blocks=1).kind in ("race", "flag", "leak", "deadlock")
    assert proof(text).obstacle


def test_blocks_that_share_a_queue_are_not_proved_apart():
    shared = RING.replace("arith.constant 16384", "arith.constant 2048")
    assert fault(shared, "a3").kind == "race"
    assert proof(shared, n=7).between_blocks and not proof(RING, n=7).between_blocks


def agreeing(between, at="%c0"):
    """The cube signals if a number is positive, and the vector cores then wait if it is."""

    def branch(at, body):
        return f"""
        %x = pto.load %out[{at}] : !pto.ptr<f32>, index -> f32
        %is_large = arith.cmpf oge, %x, %one : f32
        pto.barrier <PIPE_ALL>
        {body}"""

    cube = f"""{between}
        pto.sync.set <PIPE_FIX>, 0
        pto.sync.wait <PIPE_FIX>, 1
        scf.if %is_large {{ pto.sync.set <PIPE_FIX>, 2 }}
        pto.store %one, %out[%c0] : !pto.ptr<f32>, index, f32"""
    vector = """pto.sync.set <PIPE_MTE3>, 1
        scf.if %is_large { pto.sync.wait <PIPE_MTE3>, 2 }"""
    text = in_sections(branch("%c0", cube), "pto.sync.wait <PIPE_MTE3>, 0" + branch(at, vector))
    return ptoc.compile(text, "a3", "manual")


def test_cores_agree_on_a_number_only_if_it_is_the_same_one():
    assert not prove(agreeing("").function).obstacle
    rewritten = agreeing(f"pto.store %one, %out[%c0] : !pto.ptr<f32>, index, f32\n{FLUSH}\n{FENCE}")
    for kernel in rewritten, agreeing("", at="%c1"):
        (given := arrays())[2][0, 1] = 1
        with pytest.raises(ptoc.KernelFault, match="deadlock"):
            kernel(*given, 0)
        assert prove(kernel.function).obstacle
