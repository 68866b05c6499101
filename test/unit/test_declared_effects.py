"""Holds the bytes that each op really touches to the effects that it declares."""

import re
from collections import defaultdict

import numpy as np
import pytest

import ptoc
from ptoc.costs import A3_COSTS
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.remote import CallStyleOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import ElementwiseOp
from ptoc.dialects.registry import pto_dialect
from ptoc.interp.semantics.binder import Binder

NZ, ZN = "blayout=col_major, slayout=row_major", "slayout=col_major"
SCALES = "!pto.f8E8M0, fractal=32"
TILES = {
    # A type, then its valid rows and columns, in terms of the case's `r` and `c`.
    "f": ("vec, 16x64xf32", "r", "c"),
    "i": ("vec, 16x64xi32", "r", "c"),
    "s": ("vec, 16x64xi16", "r", "c"),
    "b": ("vec, 16x64xi8", "r", "c"),
    "padded": ("vec, 16x64xf32, pad=1", "r", "c"),
    "turned": ("vec, 64x16xf32", "c", "r"),
    "twice": ("vec, 16x128xf32", "r", "2*c"),
    "dense": ("vec, 16x64xf32", "r", "64"),
    "densei": ("vec, 16x64xi32", "r", "64"),
    "denseu": ("vec, 16x64xui32", "r", "64"),
    "half": ("vec, 16x32xf32", "r", "32"),
    "tall": ("vec, 32x64xf32", "2*r", "64"),
    "mask": ("vec, 16x32xi8", "r", "(c+7)//8"),
    "offsets": ("vec, 16x8xi32", "r", "8"),
    "row": ("vec, 1x64xf32", "1", "c"),
    "rowi": ("vec, 1x64xi32", "1", "c"),
    "list": ("vec, 1x128xf32", "1", "2*c"),
    "runs": ("vec, 1x256xf32", "1", "4*c"),
    "picks": ("vec, 1x16xi32", "1", "r"),
    "counts": ("vec, 1x16xui32", "1", "r"),
    "col": ("vec, 16x1xf32, blayout=col_major", "r", "1"),
    "coli": ("vec, 16x1xi32, blayout=col_major", "r", "1"),
    "mat": (f"mat, 16x64xf32, {NZ}", "r", "c"),
    "left": (f"left, 16x64xf32, {NZ}", "r", "c"),
    "line": (f"left, 16x64xf32, {NZ}", "1", "c"),
    "right": (f"right, 64x64xf32, {ZN}", "c", "c"),
    "acc": (f"acc, 16x64xf32, {NZ}, fractal=1024", "r", "c"),
    "accline": (f"acc, 16x64xf32, {NZ}, fractal=1024", "1", "c"),
    "bias": ("bias, 1x64xf32", "1", "c"),
    "left8": (f"left, 16x64xf8E5M2, {NZ}", "r", "c"),
    "line8": (f"left, 16x64xf8E5M2, {NZ}", "1", "c"),
    "right8": (f"right, 64x64xf8E5M2, {ZN}", "c", "c"),
    "leftscale": (f"scaling, 16x2x{SCALES}, slayout=row_major", "r", "(c+31)//32"),
    "linescale": (f"scaling, 16x2x{SCALES}, slayout=row_major", "1", "(c+31)//32"),
    "rightscale": (f"scaling, 2x64x{SCALES}, blayout=col_major, {ZN}", "(c+31)//32", "c"),
    "all": ("vec, 16x64xf32", "16", "64"),
    "allb": ("vec, 16x64xi8", "16", "64"),
    "prefix": ("vec, 1x64xui8", "1", "c"),
    "bins": ("vec, 16x256xi32", "r", "256"),
    "exponents": ("vec, 1x32xui8", "1", "32"),
    "groups": ("vec, 1x64xf32", "1", "32"),
}
WINDOWS = {"gm": ("r", "c"), "table": ("16", "64")}
SCALARS = {"f32": "1.0", "i32": "1", "i16": "1", "index": "0"}
ARITHMETIC = "add sub mul div max min expdif"


def each(names, form):
    return [form.replace("*", name) for name in names.split()]


FORMS = [
    # `name ins > outs attributes`, or the op's own syntax with `%kind` and `!kind`.
    *each("sum prod max min", "trow* f > col"),
    *each("sum prod max min", "tcol* f > row"),
    "trowsum f f > col",
    *each("max min", "trowarg* f > coli"),
    *each("max min", "trowarg* f > coli col"),
    *each("max min", "tcolarg* f > rowi row"),
    *each(ARITHMETIC, "trowexpand* f col > f"),
    *each(ARITHMETIC, "tcolexpand* f row > f"),
    *each("add mul max min", "tpart* f f > f"),
    *each("max min", "tpartarg* f f i i > f i"),
    "tmatmul left right > acc",
    "tmatmul.acc acc left right > acc",
    "tmatmul.bias left right bias > acc",
    "tgemv line right > accline",
    "tgemv.acc accline line right > accline",
    "tgemv.bias line right bias > accline",
    "tmatmul.mx left8 leftscale right8 rightscale > acc",
    "tmatmul.mx.acc acc left8 leftscale right8 rightscale > acc",
    "tmatmul.mx.bias left8 leftscale right8 rightscale bias > acc",
    "tgemv.mx line8 linescale right8 rightscale > accline",
    "tgemv.mx.acc accline line8 linescale right8 rightscale > accline",
    "tgemv.mx.bias line8 linescale right8 rightscale bias > accline",
    "tquant.mx all > allb exponents groups groups {quant_type = #pto<quant_type MXFP8>}",
    "thistogram i prefix > bins {byte = 2 : i32}",
    "trandom i32 i32 i32 i32 i32 i32 > i",
    "tsync ins(%f : !f)",
    "trowexpand col > f",
    "tcolexpand row > f",
    "tdivs f f32 > f",
    "tdivs f32 f > f",
    "texpands f32 > f",
    "tcmp f f > mask",
    "tcmps f f32 > mask",
    "tsel mask f f > f",
    "tsels mask f f f32 > f",
    "tcvt f > s",
    "tquant f col > b {quant_type = #pto<quant_type INT8_SYM>}",
    "tdequant b col col > f",
    "tload gm > f",
    "tload gm > padded",
    "tload gm > mat",
    "tprefetch gm > f",
    "tstore f > gm",
    "tstore acc > gm",
    "tmov f > f",
    "tmov mat > left",
    "textract f index index > f",
    "tinsert f index index > f",
    "ttrans f > turned",
    "ttrans f f > turned",
    "tconcat f f > twice",
    "tconcatidx f f offsets offsets > twice",
    "tinterleave f f > f f",
    "tdeinterleave f f > f f",
    "tdeinterleave twice > f f",
    "tfillpad f > padded",
    "tci i32 > rowi",
    "ttri i32 > f",
    "tsort32 row rowi > list",
    "tmrgsort runs length > runs",
    "tmrgsort list list runs > runs executed {exhausted = false}",
    "tgather f densei > dense",
    "tgather f f32 > denseu counts",
    "tgather ins(%dense, {maskPattern = #pto.mask_pattern<P0101>} : !dense, "
    '"row") outs(%half : !half)',
    "tgather ins(%tall, {maskPattern = #pto.mask_pattern<P0101>} : !tall, "
    '"col") outs(%dense : !dense)',
    "tgatherb f offsets > f",
    "tscatter f i > f",
    "mgather table picks > f {coalesce = #pto<coalesce row>}",
    "mscatter f i > table",
    "tsetval index f32 > f",
    "tgetval ins(%f, %index : !f, index) outs : f32",
    "load %memory[%index] : !pto.ptr<f32>, index -> f32",
    "store %f32, %memory[%index] : !pto.ptr<f32>, index, f32",
    "tprint ins(%f : !f)",
    'print ins("%%", %f32 : f32)',
    "trap",
]
OPS = {op.name: op for op in pto_dialect().operations if issubclass(op, PipeOp)}
del OPS["pto.tget_scale_addr"]  # It moves a tile, and touches no memory.
del OPS["pto.get_prefetch_async_session"]
OPS = {name: op for name, op in OPS.items() if not issubclass(op, CallStyleOp)}  # See test_devices.


def elementwise_form(op):
    floats = "f32" in op.DTYPES.a3
    tile, scalar = ("f", "f32") if floats else ("s", "i16")
    ins = [tile if s.access else scalar for s in op.slots() if not (s.in_outs or s.optional)]
    return f"{op.name.removeprefix('pto.')} {' '.join(ins)} > {tile}"


LISTED = {f"pto.{form.split()[0]}" for form in FORMS}
FORMS += [
    elementwise_form(op)
    for name, op in OPS.items()
    if issubclass(op, ElementwiseOp) and name not in LISTED
]


class Case:
    """A kernel of one op. `binding` says how its tiles get their valid shapes."""

    def __init__(self, form, binding, extents):
        self.binding, self.extents = binding, extents
        self.lines, self.arguments, self.types, self.ends = [], {}, {}, defaultdict(int)
        name, _, rest = form.partition(" ")
        if " > " in rest:
            kinds, brace, attributes = rest.partition("{")
            ins, outs = (side.split() for side in kinds.split(" > "))
            rest = f"ins({self.group(ins, False)}) outs({self.group(outs, True)})"
            rest += brace + attributes
        else:
            for kind in dict.fromkeys(re.findall(r"%(?!memory)(\w+)", rest)):
                value = self.value(kind, False)
                rest = re.sub(rf"%{kind}\b", value, rest)
                rest = re.sub(rf"!{kind}\b", self.types[value], rest)
        self.lines.append(f"pto.{name} {rest}")

    def group(self, kinds, is_out):
        values = [self.value(kind, is_out) for kind in kinds]
        return f"{', '.join(values)} : {', '.join(map(self.types.get, values))}"

    def define(self, text, type):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text} : {type}")
        self.types[name] = type
        return name

    def constant(self, value, type="index"):
        return self.define(f"arith.constant {value}", type)

    def extent(self, formula, is_out):
        size = eval(formula, dict(zip("rc", self.extents[is_out], strict=True)))
        if self.binding == "static" or formula.isdigit():
            return size, self.constant(size)
        key = formula if self.binding == "shared" else len(self.arguments)
        return size, self.arguments.setdefault(key, (f"%n{len(self.arguments)}", size))[0]

    def value(self, kind, is_out):
        if kind in SCALARS:
            return self.constant(SCALARS[kind], kind)
        if kind in ("length", "executed"):
            length = kind == "length"
            return self.constant(*((64, "i32") if length else ("dense<0>", "vector<4xi16>")))
        formulas = WINDOWS[kind] if kind in WINDOWS else TILES[kind][1:]
        (rows, r), (cols, c) = (self.extent(formula, is_out) for formula in formulas)
        if kind in WINDOWS:
            zero, one, height, width = map(self.constant, (0, 1, 16, 64))
            view = self.define(
                f"pto.make_tensor_view %memory, shape = [{height}, {width}], "
                f"strides = [{width}, {one}]",
                "!pto.tensor_view<?x?xf32>",
            )
            cut = f"pto.partition_view {view}, offsets = [{zero}, {zero}], sizes = [{r}, {c}]"
            window = self.define(cut, "!pto.tensor_view<?x?xf32> -> " + WINDOW)
            self.types[window] = WINDOW
            return window
        space = kind if "scale" in kind else TILES[kind][0].partition(",")[0]
        address = self.constant(self.ends[space], "i64")
        self.ends[space] += 16384
        valid, given = f"{rows}x{cols}", ""
        if self.binding != "static" and not all(map(str.isdigit, formulas)):
            valid, given = "?x?", f"valid_row = {r} valid_col = {c}"
        type = f"!pto.tile_buf<{TILES[kind][0]}, valid={valid}>"
        return self.define(f"pto.alloc_tile addr = {address} {given}", type)

    def run(self, arch):
        names = "".join(f", {name}: index" for name, _ in self.arguments.values())
        body = "\n".join(self.lines)
        text = f"func.func @f(%memory: !pto.ptr<f32>{names}) {{\n{body}\nreturn }}"
        sizes = [size for _, size in self.arguments.values()]
        ptoc.Kernel(ptoc.parse(text, arch))(np.zeros(1024, "f4"), *sizes, check=False)


WINDOW = "!pto.partition_tensor_view<?x?xf32>"
FULL, PART = (16, 64), (5, 28)
MATCHING = [("static", (FULL, FULL)), ("static", (PART, PART)), ("shared", (PART, PART))]
"""How extents are bound, then `r` and `c` for the sources and for the destinations."""
ODD = [
    ("static", (PART, FULL)),
    ("separate", (PART, FULL)),
    ("shared", ((5, 0), (5, 0))),
    ("shared", ((0, 28), (0, 28))),
]
"""An op may refuse these, but must tell the truth about those that it takes."""


def touched(access):
    offsets = np.arange(access.size) + access.start
    for count, stride in zip(access.shape, access.strides, strict=True):
        offsets = np.add.outer(np.arange(count) * stride, offsets)
    return offsets.ravel()


def hold_to_effects(op, target, tiles, accesses):
    declared = defaultdict(set)
    for value, kind in op.effects(target):
        declared[value].add(kind)
    for access in accesses:
        if access.operand is None:
            assert set(touched(access)) <= set(op.hidden_scratch(target))
            continue
        kinds = declared[access.operand]
        needed = {EffectKind.WRITE, EffectKind.SCRATCH} if access.writes else {EffectKind.READ}
        assert kinds & {EffectKind.UPDATE, *needed}, f"{access} is not among {kinds}"
        if tile := tiles.get(access.operand):
            offsets = touched(access) - tile.address
            assert 0 <= offsets.min() <= offsets.max() < tile.type.size
    for value, tile in tiles.items():
        if EffectKind.WRITE in declared[value]:
            writes = [touched(a) for a in accesses if a.operand is value and a.writes]
            valid = [tile.address + tile.layout.offset(*at) for at in np.ndindex(tile.valid)]
            assert np.isin(valid, np.concatenate([[], *writes])).all(), "part of dst is left"


@pytest.fixture
def bound(monkeypatch):
    """The ops that were bound, each held to its effects."""
    ops, bind = [], Binder.bind

    def checked(binder, *options):
        op = binder._op
        tiles = {v: binder.tile(v) for v in op.operands if isinstance(v.type, TileBufType)}
        result = bind(binder, *options)
        hold_to_effects(op, binder.target, tiles, result.accesses)
        ops.append(op)
        return result

    monkeypatch.setattr(Binder, "bind", checked)
    return ops


@pytest.mark.parametrize("form", FORMS)
def test_an_op_touches_what_it_declares(form, bound):
    for shapes in MATCHING + ODD:
        refusals = []
        bound.clear()
        for arch in ("a3", "a5"):
            try:
                Case(form, *shapes).run(arch)
            except ptoc.PtocError as error:
                refusals.append(str(error))
        assert bound or shapes in ODD, refusals


def test_every_op_has_a_form():
    assert {f"pto.{form.split()[0]}" for form in FORMS} == set(OPS) - {"pto.cmo.cacheinvalid"}


def test_every_op_is_charged_at_rates_that_exist():
    assert {name for op in OPS.values() for name in op.INSTRUCTIONS.split()} <= {*A3_COSTS.rates}


def test_a_false_claim_is_caught(bound, monkeypatch):
    monkeypatch.setattr(OPS["pto.tload"], "produced", PipeOp.produced)
    with pytest.raises(AssertionError, match="part of dst is left"):
        Case("tload gm > f", "separate", (PART, FULL)).run("a3")
