"""For each of the device's conditions, the rewrites that avoid it, best first."""

from collections.abc import Callable, Container
from typing import Any, Literal

from ptoc.dialects.pto.conditions import Condition, Facts, Predicate
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops import (
    bitwise,
    compare,
    convert,
    elementwise,
    expansions,
    gather,
    generate,
    indexed,
    matmul,
    move,
    pad,
    part_move,
    partial,
    rearrange,
    reductions,
    sort,
    tile_scalar,
    transfer,
    unary,
)
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import ElementwiseOp, OneSourceOp
from ptoc.passes.legalize import conversions, cube, gathers, transfers, vector
from ptoc.passes.legalize.editor import Editor

Rewrite = Callable[[Any, Editor], None]
"""Emits what takes an op's place. Its docstring says what the op then does, for `--explain`."""


def _overwrites_source(op: PipeOp, facts: Facts) -> bool:
    if not isinstance(op, convert.TCvtOp | rearrange.TTransOp | tile_scalar.TDivSOp):
        return False
    src = next(value for value in op.operands if isinstance(value.type, TileBufType))
    is_in_place = facts.tile(src).address == facts.tile(op.dst).address
    return is_in_place and not op.may_share(op.dst, src, facts.target)


IN_PLACE = Condition(_overwrites_source, "overwrites its source", "give dst memory of its own")
"""A run reports this as an alias fault."""

_AS_ROWS = vector.view_as_rows, vector.copy_to_rows
_NEED_ROWS = ElementwiseOp, unary.TRecipOp, tile_scalar.TAxpyOp, tile_scalar.TExpandSOp
_ASSUME_ROWS = OneSourceOp, convert.TCvtOp, move.TMovOp, pad.TFillPadOp, rearrange.TTransOp

_OF_FAILURES: dict[Predicate, tuple[Rewrite, ...]] = {
    # No build.
    PipeOp.is_statically_empty: (vector.drop,),
    **{op.takes_only_rows: _AS_ROWS for op in (*_NEED_ROWS, partial.PartialOp)},
    compare.SelectOp.takes_only_rows: (vector.copy_to_rows,),
    indexed.IndexedOp.takes_only_rows: (vector.indices_as_row,),
    move.TMovOp.has_unlike_shapes: (vector.move_as_part, vector.row_by_row),
    expansions.TRowExpandOp.has_wide_source: (vector.narrow_source,),
    convert.TCvtOp.lacks_pair: (conversions.convert_in_steps,),
    compare.TCmpSOp.has_signed_mask: (vector.unsigned_mask,),
    sort.TSort32Op.has_signed_indices: (vector.unsigned_indices,),
    generate.TCIOp.lacks_type: (vector.count_signed,),
    elementwise.TAddReluOp.is_not_lowered: (vector.add_then_relu,),
    gather.TGatherOp.lacks_type: (gathers.compare_first,),
    transfer.TransferOp.changes_layout: (
        transfers.view_as_window,
        transfers.declare_layout,
        transfers.transpose_on_chip,
    ),
    transfer.TransferOp.has_unlike_types: (transfers.view_as_window, transfers.move_common_corner),
    # Holes in the result.
    PipeOp.has_unset_shape: (vector.set_valid,),
    expansions.ColumnExpandOp.overflows_fields: (vector.make_dynamic,),
    OneSourceOp.skips_repeats: (vector.row_by_row,),
    pad.TFillPadOp.trusts_padding: (vector.unpadded_source,),
    generate.TCIOp.leaves_mask: (vector.restore_mask,),
    # Damage to other data.
    IN_PLACE.predicate: (vector.work_apart,),
    convert.TCvtOp.overtakes_tails: (vector.work_apart,),
    convert.TQuantOp.destroys_source: (vector.quantise_a_copy,),
    reductions.RowReductionOp.overruns_scratch: (vector.own_scratch,),
    expansions.RowExpandOp.overruns_scratch: (vector.own_scratch,),
    rearrange.TTransOp.overruns_scratch: (vector.own_scratch,),
    generate.TCIOp.overruns_scratch: (vector.own_scratch,),
    gather.TGatherOp.overruns_scratch: (gathers.leave_room_after_scratch,),
    gather.TGatherOp.overruns_result: (gathers.gather_into_more_rows,),
}
"""Here the device gives nothing that a program could use."""

_OF_OTHER_MEANINGS: dict[Predicate, tuple[Rewrite, ...]] = {
    # Layouts.
    **{op.takes_only_rows: _AS_ROWS for op in (*_ASSUME_ROWS, part_move.PartMoveOp)},
    compare.CompareOp.takes_only_rows: (vector.copy_to_rows,),
    rearrange.TConcatOp.takes_only_rows: (vector.copy_to_rows,),
    move.TMovOp.changes_layout: (vector.move_by_transposing,),
    move.MoveOp.does_not_box: (vector.box_first,),
    # Valid shapes and pitches.
    ElementwiseOp.skips_unlike_shapes: (vector.match_valid,),
    tile_scalar.ScalarBetweenOp.skips_unlike_shapes: (vector.match_valid,),
    expansions.RowExpandOp.swaps_sources: (vector.match_valid,),
    expansions.ColumnExpandOp.swaps_sources: (vector.match_valid,),
    tile_scalar.TExpandSOp.fills_one_run: (vector.make_dynamic,),
    bitwise.ScalarLogicOp.fills_one_run: (vector.make_dynamic,),
    expansions.RowExpandOp.reads_a_block: (vector.spread_over_a_block,),
    expansions.RowExpandOp.misses_rows: (vector.spread_over_a_block,),
    pad.TFillPadOp.leaves_rows: (vector.pad_every_row,),
    # Comparing and counting.
    compare.CompareOp.orders_i32: (vector.compare_by_extreme,),
    compare.TCmpSOp.compares_as_f16: (vector.compare_in_f32,),
    generate.TCIOp.negates_start: (vector.count_up_and_negate,),
    gather.TGatherOp.takes_k_for_an_integer: (gathers.compare_first,),
    gather.TGatherOp.miscompares_16_bits: (gathers.compare_first,),
    gather.TGatherOp.misnumbers_rows: (gathers.compare_first,),
    # Loads and stores.
    transfer.TransferOp.ignores_stride: (transfers.declare_layout, transfers.transpose_on_chip),
    transfer.TransferOp.has_unlike_shapes: (transfers.view_as_window, transfers.move_common_corner),
    # The cube.
    matmul.ProductOp.misreads_left: (cube.compact_left, cube.match_rows),
    matmul.ProductOp.misreads_unused_rows: (cube.compact_left, cube.match_rows),
    matmul.ProductOp.misreads_right: (cube.compact_right, cube.match_columns),
    matmul.ProductOp.mispacks_result: (cube.compact_result, cube.match_rows),
    matmul.ProductOp.misreads_transposed_f32: (cube.zero_pad_depth,),
}
"""Here it gives some other result, which a program that was tried on the chip may rely on."""

REWRITES = _OF_FAILURES | _OF_OTHER_MEANINGS

Repairs = Literal["all", "failures", "none"]

REPAIRED: dict[Repairs, Container[Predicate]] = {
    "all": REWRITES,
    "failures": _OF_FAILURES,
    "none": (),
}

CAUSED_BY_SCRATCH = (
    generate.TCIOp.lacks_type,
    generate.TCIOp.negates_start,
    generate.TCIOp.leaves_mask,
)
"""With no `tmp` the library has another loop, which is right. So whoever adds one must repair."""
