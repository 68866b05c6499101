"""Rewrites of ops on the vector unit."""

from dataclasses import replace
from typing import cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import BoolAttr, UnrealizedConversionCastOp, f32
from xdsl.ir import Block, Region, SSAValue

from ptoc.dialects.pto.dtypes import DType, per_block
from ptoc.dialects.pto.extents import constant_of, known
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.op import EffectKind, PipeOp, TileValue
from ptoc.dialects.pto.ops.buffers import ReinterpretOp, SubviewOp
from ptoc.dialects.pto.ops.compare import CmpMode, CmpModeAttr, CompareOp, TCmpOp, TCmpSOp
from ptoc.dialects.pto.ops.convert import TCvtOp, TQuantOp
from ptoc.dialects.pto.ops.elementwise import TAddOp, TAddReluOp, TMaxOp, TMinOp
from ptoc.dialects.pto.ops.expansions import RowExpandOp, TRowExpandOp
from ptoc.dialects.pto.ops.generate import TCIOp
from ptoc.dialects.pto.ops.indexed import Coalesce, CoalesceAttr, MGatherOp, MScatterOp
from ptoc.dialects.pto.ops.move import MoveOp, TMovOp
from ptoc.dialects.pto.ops.pad import TFillPadOp
from ptoc.dialects.pto.ops.part_move import PartMoveOp, TExtractOp, TInsertOp
from ptoc.dialects.pto.ops.sort import TSort32Op
from ptoc.dialects.pto.ops.tile_scalar import TExpandSOp, TMaxSOp, TMinSOp
from ptoc.dialects.pto.ops.unary import TNegOp
from ptoc.dialects.pto.scratch_tiles import scratch_of
from ptoc.dialects.pto.types import Pad, TileBufType
from ptoc.dialects.pto.vector import VectorOp
from ptoc.passes.builder import INDEX
from ptoc.passes.legalize.editor import Editor, need


def _tiles(op: PipeOp) -> dict[str, TileValue]:
    """Its tile operands but for tmp, by name."""
    values = {slot.name: getattr(op, slot.name) for slot in op.slots() if slot.name != "tmp"}
    return {name: v for name, v in values.items() if v and isinstance(v.type, TileBufType)}


def _dst(op: PipeOp) -> TileValue:
    return _tiles(op)["dst"]


def _scratch_for_rows(op: PipeOp, edit: Editor) -> TileValue | None:
    """None, unless the op would then go without: `pto-add-scratch` fits one to the new shapes."""
    tmp = op.given_scratch() if isinstance(op, VectorOp) and not op.default_scratch() else None
    return tmp and edit.as_rows(tmp)


def drop(op: PipeOp, edit: Editor) -> None:
    """Is left out, as it does nothing."""
    written = [v for v, access in op.declared_effects(edit.target) if access is not EffectKind.READ]
    results = [tile for tile in _tiles(op).values() if tile in written] or _tiles(op).values()
    need(not op.results and all(0 in tile.type.valid for tile in results))


def set_valid(op: PipeOp, edit: Editor) -> None:
    """Gives its reshaped tiles their valid shapes."""
    operands = {slot.name: getattr(op, slot.name) for slot in op.slots()}
    unset = (tile for tile in dict.fromkeys(op.operands) if edit.facts().is_unset(tile))
    views = {tile: _with_inherited_valid(cast(TileValue, tile), edit) for tile in unset}
    edit.again(**{name: views[tile] for name, tile in operands.items() if tile in views})


def _with_inherited_valid(tile: TileValue, edit: Editor) -> TileValue:
    view = cast(ReinterpretOp, tile.owner)
    while view.source.type.shape == tile.type.shape and edit.facts().is_unset(view.source):
        view = cast(ReinterpretOp, view.source.owner)
    with edit.before(view):
        is_alike = view.source.type.shape == tile.type.shape
        inherited = (
            edit.ask_valid(view.source) if is_alike else map(edit.constants, tile.type.shape)
        )
    sizes = zip(tile.type.valid, inherited, strict=True)
    rows, cols = (size if static is None else edit.constants(static) for static, size in sizes)
    return edit.with_valid(tile, (rows, cols))


def own_scratch(op: PipeOp, edit: Editor) -> None:
    """Has a larger tmp."""
    edit.again(tmp=None)


def view_as_rows(op: PipeOp, edit: Editor) -> None:
    """Views its column-major tiles as rows."""
    tiles = _tiles(op)
    need(not any(tile.type.is_row_major for tile in tiles.values()))
    views = {tile: edit.as_rows(tile) for tile in dict.fromkeys(tiles.values())}
    changed: dict[str, SSAValue | None] = {name: views[tile] for name, tile in tiles.items()}
    if isinstance(op, PartMoveOp):
        changed |= {"row": op.operands[2], "col": op.operands[1]}
    edit.again(**changed, tmp=_scratch_for_rows(op, edit))


def copy_to_rows(op: PipeOp, edit: Editor) -> None:
    """Goes through row-major copies of its column-major tiles."""
    columns = {name: tile for name, tile in _tiles(op).items() if not tile.type.is_row_major}
    copies = {tile: edit.in_other_order(tile) for tile in dict.fromkeys(columns.values())}
    effects = [effect for effect in op.effects(edit.target) if effect.value in copies]
    for tile, copy in copies.items():
        if any(value is tile and access is not EffectKind.WRITE for value, access in effects):
            edit.reorder(tile, copy)
    edit.again(
        **{name: copies[tile] for name, tile in columns.items()}, tmp=_scratch_for_rows(op, edit)
    )
    if "dst" in columns:
        edit.reorder(copies[columns["dst"]], columns["dst"])


def move_by_transposing(op: TMovOp, edit: Editor) -> None:
    """Changes the layout with pto.ttrans."""
    need(op.src.type.is_row_major != op.dst.type.is_row_major)
    rows, cols = map(edit.least, edit.valid(op.src), edit.valid(op.dst))
    edit.reorder(edit.with_valid(op.src, (rows, cols)), op.dst)


def move_as_part(op: TMovOp, edit: Editor) -> None:
    """Copies with pto.textract or pto.tinsert."""
    need(op.src.type.dtype.size > 1)
    zero, (rows, cols) = edit.constants(0), map(edit.least, edit.valid(op.src), edit.valid(op.dst))
    src, dst = op.src, op.dst
    if src.type.dtype.is_integer:  # ptoas takes only floats of this size.
        same_size = DType.F32 if src.type.dtype.size == 4 else DType.F16
        src, dst = (edit.reinterpreted(tile, dtype=same_size) for tile in (src, dst))
    if edit.facts().tile(op.dst).type.size <= edit.facts().tile(op.src).type.size:
        edit.emit(TExtractOp, [src, zero, zero], edit.with_valid(dst, (rows, cols)))
    else:
        edit.emit(TInsertOp, [edit.with_valid(src, (rows, cols)), zero, zero], dst)


def box_first(op: MoveOp, edit: Editor) -> None:
    """First boxes its source within vec."""
    src, mat = op.source, op.destination.type
    need(TileFormat.of(src.type) is TileFormat.ND and TileFormat.of(mat) is TileFormat.NZ)
    boxed = edit.new(replace(src.type, blayout=mat.blayout, slayout=mat.slayout), edit.valid(src))
    edit.emit(TMovOp, [src], boxed)
    edit.again(src=boxed)


def row_by_row(op: PipeOp, edit: Editor) -> None:
    """Works a row at a time."""
    tiles, zero, one = _tiles(op), edit.constants(0), edit.constants(1)
    rows, cols = edit.valid(_dst(op))
    if isinstance(op, TMovOp):
        rows, cols = map(edit.least, edit.valid(op.src), (rows, cols))
    body = Block([end := scf.YieldOp()], arg_types=[INDEX])
    edit.insert(scf.ForOp(zero, rows, one, [], Region(body)))
    with edit.before(end):
        corner, shape = (body.args[0], zero), (1, min(tile.type.cols for tile in tiles.values()))
        edit.again(**{n: edit.subview(t, corner, shape, (one, cols)) for n, t in tiles.items()})


def match_valid(op: PipeOp, edit: Editor) -> None:
    """Gives its source the valid shape of dst."""
    name, src = next(iter(_tiles(op).items()))
    edit.again(**{name: edit.with_valid(src, edit.valid(_dst(op)))})


def make_dynamic(op: PipeOp, edit: Editor) -> None:
    """Has a run-time valid shape in dst."""
    edit.again(dst=edit.with_valid(_dst(op), edit.ask_valid(_dst(op))), tmp=None)


def work_apart(op: PipeOp, edit: Editor) -> None:
    """Gives its result memory of its own."""
    result = edit.like(_dst(op))
    edit.again(dst=result)
    edit.emit(TMovOp, [result], _dst(op))


def quantise_a_copy(op: TQuantOp, edit: Editor) -> None:
    """Works on a copy of src."""
    edit.emit(TMovOp, [op.src], copy := edit.like(op.src))
    edit.again(src=copy)


def spread_over_a_block(op: RowExpandOp, edit: Editor) -> None:
    """First makes a tile of one block for each row."""
    whole, name = op.sources()
    spread, (rows, _) = op.spread, edit.valid(op.dst)
    width = per_block(spread.type.dtype)
    given = known(op.valid_shape(spread)[1])
    need(given and spread.type.is_row_major and op.tiles()[whole] is not spread)
    valid, zero = (rows, edit.constants(width)), edit.constants(0)
    block = edit.new(scratch_of(spread.type.dtype, spread.type.rows, width), valid)
    if given != 1:
        edit.emit(TMovOp, [edit.subview(spread, (zero, zero), block.type.shape, valid)], block)
    else:
        edit.emit(TRowExpandOp, [edit.with_valid(spread, (rows, edit.constants(1)))], block)
    edit.again(**{name: block})


def narrow_source(op: TRowExpandOp, edit: Editor) -> None:
    """Makes only the first column of src valid."""
    edit.again(src=edit.with_valid(op.src, (edit.valid(op.src)[0], edit.constants(1))))


def compare_by_extreme(op: CompareOp, edit: Editor) -> None:
    """Compares the first source with the lesser or the greater of the two."""
    first, second = SSAValue.get(op.operands[0], type=TileBufType), op.operands[1]
    lesser, greater = (TMinOp, TMaxOp) if isinstance(op, TCmpOp) else (TMinSOp, TMaxSOp)
    extreme = edit.like(first)
    edit.emit(lesser if op.mode in (CmpMode.LE, CmpMode.GT) else greater, [first, second], extreme)
    mode = CmpMode.EQ if op.mode in (CmpMode.LE, CmpMode.GE) else CmpMode.NE
    edit.emit(TCmpOp, [extreme, first], _dst(op), cmpMode=CmpModeAttr(mode))


def compare_in_f32(op: TCmpSOp, edit: Editor) -> None:
    """Compares in f32."""
    need(op.scalar.type == op.src.type.dtype.scalar_type == DType.I16.scalar_type)
    wide = edit.like(op.src, DType.F32)
    edit.emit(TCvtOp, [op.src], wide)
    edit.again(src=wide, scalar=edit.insert(arith.SIToFPOp(op.scalar, f32)).result)


def unsigned_mask(op: TCmpSOp, edit: Editor) -> None:
    """Views the mask as ui8."""
    edit.again(dst=edit.reinterpreted(op.dst, dtype=DType.UI8))


def unsigned_indices(op: TSort32Op, edit: Editor) -> None:
    """Views the indices as ui32."""
    edit.again(idx=edit.reinterpreted(op.idx, dtype=DType.UI32))


def indices_as_row(op: MGatherOp | MScatterOp, edit: Editor) -> None:
    """Views its column of indices as a row."""
    need(op.coalesce == CoalesceAttr(Coalesce.ROW))
    edit.again(idx=edit.as_rows(_tiles(op)["idx"]))


def unpadded_source(op: TFillPadOp, edit: Editor) -> None:
    """Views src without its pad."""
    edit.again(src=edit.reinterpreted(op.src, pad=Pad.NULL))


def pad_every_row(op: TFillPadOp, edit: Editor) -> None:
    """Makes the whole of dst valid."""
    cut = op.dst.owner  # At a run-time offset, only its valid rows need lie within its parent.
    need(not isinstance(cut, SubviewOp) or None not in map(constant_of, cut.offsets))
    rows, cols = map(edit.constants, op.dst.type.shape)
    edit.again(dst=edit.with_valid(op.dst, (rows, cols)))


def add_then_relu(op: TAddReluOp, edit: Editor) -> None:
    """Adds, then takes the maximum with 0."""
    edit.emit(TAddOp, [op.src0, op.src1], op.dst)
    edit.emit(TMaxSOp, [op.dst, edit.zero(op.dst.type.dtype)], op.dst)


def count_signed(op: TCIOp, edit: Editor) -> None:
    """Counts in a signed view of dst."""
    dtype = op.dst.type.dtype.signless
    maker = op.start.owner
    if isinstance(maker, UnrealizedConversionCastOp) and maker.operand_types == (
        dtype.scalar_type,
    ):
        start = maker.operands[0]
    else:
        start = edit.insert(
            UnrealizedConversionCastOp.get([op.start], [dtype.scalar_type])
        ).results[0]
    edit.again(start=start, dst=edit.reinterpreted(op.dst, dtype=dtype))


def count_up_and_negate(op: TCIOp, edit: Editor) -> None:
    """Counts up from -start, then negates."""
    start = edit.sub(edit.constants(0, op.start.type), op.start)
    ins = [start] if op.tmp is None else [start, op.tmp]
    edit.emit(TCIOp, ins, op.dst, descending=BoolAttr.from_bool(False))
    edit.emit(TNegOp, [op.dst], op.dst)


def restore_mask(op: TCIOp, edit: Editor) -> None:
    """Restores the vector mask with a pto.texpands."""
    edit.again()
    edit.emit(TExpandSOp, [edit.zero(DType.F32)], edit.new(scratch_of(DType.F32, 1, 1)))
