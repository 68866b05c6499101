"""The top-k kernels.

The vector unit sorts pairs of a value and its index, descending and stably. A core sorts a chunk
of a row at a time, and keeps the best pairs so far. Where that is not enough, cores sort segments
of a row into runs in GM, which are merged two by two. No branch depends on the data.
"""

from dataclasses import dataclass

import ptoc.language as pl
from ptoc.dialects.pto.ops.sort import MERGE_WAYS, PAIR_BYTES, SORTED_BLOCK
from ptoc.language.scalars import Whole
from ptoc.ops.kernels import Matrix, new_tile, share_of
from ptoc.ops.kernels.pointwise import converted

CHUNKS = (64, 96, 128, 256, 384, 512, 1024, 1536, 2048)
"""The lengths that end in one merge of two to four equal runs."""

_VALUE_LANES = {pl.DT_FP32: 1, pl.DT_FP16: 3, pl.DT_BF16: 4}
"""The mask that finds each type's values among pairs. A bf16 is the upper half of its f32."""

_INDEX_LANES = 2


@dataclass(frozen=True)
class Tiling:
    key: pl.DataType
    """The type that values are sorted as."""
    batch: int
    """Rows that are sorted together. With more than one, a row must be one chunk."""
    chunk: int
    keep: int

    @property
    def lanes(self) -> int:
        """The elements of a tile that one pair fills."""
        return PAIR_BYTES // self.key.size


def _padded_chunk(x: pl.Tensor, row: Whole, column: Whole, tiling: Tiling) -> pl.Tile:
    shape = [tiling.batch, tiling.chunk]
    cols = pl.max(0, pl.min(tiling.chunk, x.shape[1] - column))
    valid = [pl.min(tiling.batch, x.shape[0] - row), cols]
    loaded = new_tile(shape, x.dtype, valid)
    if cols > 0:
        pl.load(loaded, x, [row, column])
    # The greatest unsigned integer is the least float: a negative NaN, which beats nothing.
    bits = pl.DT_UINT32 if tiling.key.size == 4 else pl.DT_UINT16
    padded = pl.make_tile(pl.TileType(shape, bits, pad=pl.TilePad.max))
    pl.fillpad(padded, pl.reinterpret(converted(loaded, tiling.key, valid), bits))
    return pl.reinterpret(padded, tiling.key, shape)


def _best_of_chunk(values: pl.Tile, indices: pl.Tile, tiling: Tiling) -> pl.Tile:
    key, batch, lanes = tiling.key, tiling.batch, tiling.lanes
    width, run = tiling.chunk * lanes, SORTED_BLOCK * lanes
    blocks = new_tile([batch, width], key)
    pl.sort32(blocks, values, pl.reinterpret(indices, pl.DT_UINT32))
    runs = pl.reinterpret(blocks, key, [1, batch * width])
    while run * MERGE_WAYS < width:
        longer = new_tile(runs.shape, key)
        pl.mrgsort(longer, runs, block_len=run)
        runs, run = longer, run * MERGE_WAYS
    kept = tiling.keep * lanes
    best = new_tile([1, batch * kept], key)
    for row in pl.range(batch) if batch > 1 else [0]:
        starts = [row * width + start for start in range(0, width, run)]
        first, second, *more = [pl.part(runs, [0, at], [1, min(run, kept)]) for at in starts]
        pl.mrgsort2(first, second, pl.part(best, [0, row * kept], [1, kept]), None, *more)
    return pl.reinterpret(best, key, [batch, kept])


def _best_of_columns(
    x: pl.Tensor, row: Whole, start: Whole, stop: Whole, indices: pl.Tile, tiling: Tiling
) -> pl.Tile:
    """`indices` counts from `start`, for one chunk."""
    best = _best_of_chunk(_padded_chunk(x, row, start, tiling), indices, tiling)
    if tiling.batch == 1:
        for column in pl.range(start + tiling.chunk, stop, tiling.chunk):
            later = new_tile(indices.shape, indices.dtype)
            pl.add(later, indices, column - start)
            rivals = _best_of_chunk(_padded_chunk(x, row, column, tiling), later, tiling)
            pl.mrgsort2(best, rivals, best)
    return best


def _counting_from(start: Whole, length: int) -> pl.Tile:
    indices = new_tile([1, length], pl.DT_INT32)
    pl.fill_index(indices, start)
    return indices


def _field(pairs: pl.Tile, dtype: pl.DataType, mask: int) -> pl.Tile:
    rows, count = pairs.shape[0], pairs.shape[1] * pairs.dtype.size // PAIR_BYTES
    field = new_tile([rows, count], dtype)
    lanes = pl.reinterpret(pairs, dtype, [rows, count * PAIR_BYTES // dtype.size])
    pl.gathermask(field, lanes, pattern_mode=mask)
    return field


def _store_result(pairs: pl.Tile, values: pl.Tensor, indices: pl.Tensor, at: list[Whole]) -> None:
    numbers = _field(pairs, values.dtype, _VALUE_LANES[values.dtype])
    places = converted(_field(pairs, pl.DT_INT32, _INDEX_LANES), indices.dtype)
    valid = [pl.min(numbers.shape[axis], values.shape[axis] - at[axis]) for axis in (0, 1)]
    pl.store(values, pl.part(numbers, [0, 0], numbers.shape, valid), at)
    pl.store(indices, pl.part(places, [0, 0], places.shape, valid), at)


@pl.jit
def topk_rows(x: Matrix, values: Matrix, indices: Matrix, tiling: Tiling) -> None:
    """Each core takes whole rows."""
    with pl.section_vector():
        positions = _counting_from(0, tiling.chunk)
        for row in share_of(x.shape[0], tiling.batch):
            best = _best_of_columns(x, row, 0, x.shape[1], positions, tiling)
            _store_result(best, values, indices, [row, 0])


@pl.jit
def sort_runs(x: Matrix, runs: Matrix, segments: int, span: int, tiling: Tiling) -> None:
    """Each core takes one segment, `span` columns wide, of some rows. Each gives a run."""
    segment = pl.get_block_idx() % segments
    with pl.section_vector():
        start = segment * span
        positions = _counting_from(start, tiling.chunk)
        stop = pl.min(start + span, x.shape[1])
        for run in share_of(runs.shape[0]):
            best = _best_of_columns(x, run // segments, start, stop, positions, tiling)
            pl.store(runs, best, [run, 0])


def _count_before(pairs: pl.Tile, boundary: Whole) -> Whole:
    """How many of the pairs have an index below the boundary."""
    beyond = _field(pairs, pl.DT_INT32, _INDEX_LANES)
    pl.add(beyond, beyond, 1 - boundary)
    pl.maximum(beyond, beyond, 0)
    pl.minimum(beyond, beyond, 1)
    total = new_tile([1, 8], pl.DT_INT32, [1, 1])
    pl.sum(total, beyond)
    return beyond.shape[1] - pl.getval(total, 0)


@pl.jit
def merge_runs(
    runs: Matrix, merged: Matrix, spill: Matrix, segments: int, span: int, tiling: Tiling
) -> None:
    """Merges each two runs, which cover `span` columns each, a block at a time.

    The next block of the result lies within the next block of each run. Near a run's end its window
    is moved back, to stay whole, so the merge starts with pairs that are done. Going through GM,
    which has no rule of alignment, skips them.
    """
    block, core = tiling.keep * tiling.lanes, pl.get_block_idx()
    last_block = runs.shape[1] - block
    with pl.section_vector():
        for couple in share_of(merged.shape[0]):
            boundary = (2 * couple % segments + 1) * span
            taken = 0
            for done in pl.range(0, merged.shape[1], block):
                i, j = pl.min(taken, last_block), pl.min(done - taken, last_block)
                first, second = new_tile([1, block], tiling.key), new_tile([1, block], tiling.key)
                both, fresh = new_tile([1, 2 * block], tiling.key), new_tile([1, block], tiling.key)
                pl.load(first, runs, [2 * couple, i])
                pl.load(second, runs, [2 * couple + 1, j])
                pl.mrgsort2(first, second, both)
                pl.store(spill, both, [core, 0])
                pl.load(fresh, spill, [core, done - i - j])
                pl.store(merged, fresh, [couple, done])
                taken += _count_before(fresh, boundary) * tiling.lanes


@pl.jit
def unpack_runs(runs: Matrix, values: Matrix, indices: Matrix, tiling: Tiling) -> None:
    with pl.section_vector():
        for row in share_of(values.shape[0]):
            for column in pl.range(0, values.shape[1], tiling.keep):
                pairs = new_tile([1, tiling.keep * tiling.lanes], tiling.key)
                pl.load(pairs, runs, [row, column * tiling.lanes])
                _store_result(pairs, values, indices, [row, column])
