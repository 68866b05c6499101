"""What the vector ops tell the passes about the memory that they touch."""

import pytest

import ptoc
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import A3, A3_HIDDEN_SCRATCH, A5

TYPES = {
    "t": "16x64xf32, valid=5x27",
    "i": "16x64xi16, valid=5x27",
    "any": "16x64xf32, valid=?x?",
    "row": "1x64xf32, valid=1x27",
    "col": "16x1xf32, valid=5x1, blayout=col_major",
    "block": "16x8xf32, valid=5x8",
    "rowidx": "1x64xi32, valid=1x27",
    "colidx": "16x1xi32, valid=5x1, blayout=col_major",
    "mask": "16x32xi8, valid=5x4",
}


def build(call, target=A3, attributes=""):
    """The op that `call` describes: its name, the types of its inputs, then that of its output."""
    name, *kinds = call.split()
    types = [f"!pto.tile_buf<vec, {TYPES[kind]}>" if kind in TYPES else kind for kind in kinds]
    names = [f"%v{position}" for position in range(len(types))]
    module = ptoc.parse(
        f"func.func @f({', '.join(map(': '.join, zip(names, types, strict=True)))}) {{\n"
        f"pto.{name} ins({', '.join(names[:-1])} : {', '.join(types[:-1])}) "
        f"outs({names[-1]} : {types[-1]}) {attributes}\nreturn }}",
        target.name,
    )
    return next(op for op in module.walk() if isinstance(op, PipeOp))


@pytest.mark.parametrize(
    "call",
    [
        "trem t t t",
        "trems any f32 any",
        "tprelu t t t",
        "txor i i i",
        "txors i i16 i",
        "tsel mask t t t",
        "tsels mask t f32 t",
        "trowsum any col",
        "trowargmax t colidx",
        "tcolargmin any rowidx",
    ],
)
def test_only_a3_needs_scratch_and_accepts_the_one_offered(call):
    op = build(call)
    tile = op.scratch_type(A3)
    assert isinstance(tile, TileBufType)
    tmp = op.parent.insert_arg(tile, 0)
    completed = op.with_scratch(tmp)
    completed.check(A3)
    assert (tmp, EffectKind.SCRATCH) in completed.effects(A3)
    assert op.scratch_type(A5) is None
    assert (tmp, EffectKind.SCRATCH) not in completed.effects(A5)


def test_a_column_sum_needs_scratch_only_to_add_in_pairs():
    assert build("tcolsum t row").scratch_type(A3) is None
    assert build("tcolsum t row", A5, "{isBinary = true}").scratch_type(A5).shape == (3, 32)


@pytest.mark.parametrize(
    ("call", "target", "hidden"),
    [
        ("trowexpandmul t col t", A3, A3_HIDDEN_SCRATCH),
        ("trowexpandsub col t t", A3, A3_HIDDEN_SCRATCH),
        ("trowexpandmul t col any t", A3, None),
        ("trowexpandmul t block t", A3, None),
        ("trowexpandmul t col t", A5, None),
    ],
)
def test_a3_widens_a_column_in_hidden_scratch_unless_given_a_tmp(call, target, hidden):
    assert build(call, target).hidden_scratch(target) == hidden


@pytest.mark.parametrize(
    ("call", "shares"),
    [
        ("trowexpanddiv t col t", [True, False]),
        ("tcolexpandsub row t t", [False, True]),
        ("tsel mask t t t", [False, True, True]),
        ("trecip t t", [False]),
    ],
)
def test_which_sources_dst_may_lie_on(call, shares):
    op = build(call)
    assert [op.may_share(op.dst, source, A3) for source in op.operands[:-1]] == shares


@pytest.mark.parametrize(
    ("call", "access"),
    [
        ("tcolmax t row", EffectKind.WRITE),
        ("tcolmax t t", EffectKind.UPDATE),
        ("trowsum t any", EffectKind.UPDATE),
        ("taxpy t f32 t", EffectKind.UPDATE),
    ],
)
def test_dst_is_overwritten_only_if_all_of_its_valid_region_is(call, access):
    op = build(call)
    assert (op.dst, access) in op.effects(A3)
