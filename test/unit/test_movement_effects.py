"""What sorts, gathers, rearrangements and conversions tell the passes."""

import pytest

import ptoc
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.target import A3, A5, Pipe

TYPES = {
    "row": "1x64xf32",
    "tail": "1x64xf32, valid=1x40",
    "pairs": "1x128xf32",
    "runs": "1x256xf32",
    "ints": "1x64xi32",
    "square": "32x32xf32",
    "corner": "32x32xf32, valid=5x27",
    "bytes": "32x32xi8, valid=5x27",
    "col": "32x1xf32, valid=5x1, blayout=col_major",
}


def build(call, target=A3):
    """`call` is `name ins > outs`, by their types, and then any attributes."""
    head, brace, attributes = call.partition("{")
    name, *kinds = head.replace(" > ", " ").split()
    inputs = len(head.split(" > ")[0].split()) - 1
    types = [f"!pto.tile_buf<vec, {TYPES[kind]}>" if kind in TYPES else kind for kind in kinds]
    names = [f"%v{position}" for position in range(len(types))]
    marker = "no_tmp" if name == "tmrgsort" else ""
    module = ptoc.parse(
        f"func.func @f({', '.join(map(': '.join, zip(names, types, strict=True)))}) {{\n"
        f"pto.{name} ins({', '.join(names[:inputs])} {marker} : {', '.join(types[:inputs])}) "
        f"outs({', '.join(names[inputs:])} : {', '.join(types[inputs:])}) {brace}{attributes}\n"
        "return }",
        target.name,
    )
    return next(op for op in module.walk() if isinstance(op, PipeOp))


@pytest.mark.parametrize(
    ("call", "access"),
    [
        ("tsort32 row ints > pairs", EffectKind.WRITE),
        ("tsort32 row ints > runs", EffectKind.UPDATE),
        ("tmrgsort row row > pairs vector<4xi16>", EffectKind.WRITE),
        ("tmrgsort row tail > pairs vector<4xi16>", EffectKind.UPDATE),
        ("tmrgsort row row > pairs vector<4xi16> {exhausted = true}", EffectKind.UPDATE),
        ("ttrans square > square", EffectKind.WRITE),
        ("ttrans corner > square", EffectKind.UPDATE),
        ("tconcat row row > pairs", EffectKind.WRITE),
        ("tconcat row tail > pairs", EffectKind.UPDATE),
        ("tgather pairs ints > row", EffectKind.WRITE),
        ("tgather row f32 > ints ints", EffectKind.UPDATE),
        ("tscatter row ints > pairs", EffectKind.WRITE),
    ],
)
def test_dst_is_overwritten_only_if_the_sources_fill_it(call, access):
    op = build(call)
    assert [found for value, found in op.effects(A3) if value is op.dst] == [access]


@pytest.mark.parametrize(
    ("call", "targets"),
    [
        ("tsort32 row ints > pairs", []),
        ("tsort32 tail ints > pairs", [A3, A5]),
        ("tmrgsort row row > pairs vector<4xi16>", [A3, A5]),
        ("ttrans square > square", [A3]),
        ("tgather pairs ints > row", [A3]),
        ("tci i32 > ints", [A3]),
        ("tcvt corner > bytes", []),
        ("tquant corner col > bytes {quant_type = #pto<quant_type INT8_SYM>}", [A3]),
    ],
)
@pytest.mark.parametrize("target", [A3, A5], ids=str)
def test_scratch_is_offered_where_it_is_used(call, targets, target):
    op = build(call, target)
    tile = op.scratch_type(target)
    assert (tile is not None) == (target in targets)
    if tile is not None:
        tmp = op.parent.insert_arg(tile, 0)
        completed = op.with_scratch(tmp)
        completed.check(target)
        assert (tmp, EffectKind.SCRATCH) in completed.effects(target)


@pytest.mark.parametrize(
    ("call", "on_a3", "on_a5"),
    [("tci i32 > ints", Pipe.V, Pipe.S), ("tscatter row ints > pairs", Pipe.S, Pipe.V)],
)
def test_some_ops_change_pipe_with_the_target(call, on_a3, on_a5):
    assert (build(call).pipe(A3), build(call, A5).pipe(A5)) == (on_a3, on_a5)


def test_quantising_overwrites_its_source_on_a3():
    op = build("tquant corner col > bytes {quant_type = #pto<quant_type INT8_SYM>}")
    assert (op.src, EffectKind.UPDATE) in op.effects(A3)
    assert (op.src, EffectKind.UPDATE) not in op.effects(A5)
