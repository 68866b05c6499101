import numpy as np

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops.statistics import BINS, THistogramOp, TRandomOp
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.target import REPEAT_BYTES

_WORD = np.uint64(0xFFFFFFFF)
_LANES = REPEAT_BYTES // 4
_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


@semantics(THistogramOp)
def histogram(op: THistogramOp, bind: Binder) -> Action:
    src, rows = bind.read(op.src), bind.tile(op.src).valid[0]
    src, dst, higher = (
        src.view(f"u{src.itemsize}"),
        bind.write(op.dst, (rows, BINS)),
        op.higher_bytes,
    )
    by_row = src.itemsize == 2
    idx = bind.read(op.idx, (rows if by_row else higher, 1)).view(np.uint8) if higher else None
    first_bins = np.arange(bind.cores * rows).reshape(bind.cores, rows, 1) * BINS

    def action() -> None:
        upper = src >> 8 * op.chosen_byte
        bins = first_bins + (upper & 0xFF)
        if idx is not None:
            places = 8 * np.arange(higher)[::-1, None]
            prefix = idx if by_row else (idx << places).sum(1, keepdims=True)
            bins = bins[upper >> 8 == prefix]
        dst[...] = np.bincount(bins.ravel(), minlength=dst.size).reshape(dst.shape).cumsum(2)

    return action


def _philox(words: list[Array], keys: list[Array], rounds: int) -> list[Array]:
    """Each word is held in 64 bits, so that a product keeps both of its halves."""
    for count in range(rounds):
        key = [each + count * step & _WORD for each, step in zip(keys, _KEY_STEPS, strict=True)]
        low, high = words[0] * _MULTIPLIERS[0], words[2] * _MULTIPLIERS[1]
        words = [high >> 32 ^ words[1] ^ key[0], high, low >> 32 ^ words[3] ^ key[1], low]
        words = [word & _WORD for word in words]
    return words


@semantics(TRandomOp)
def random(op: TRandomOp, bind: Binder) -> Action:
    dst, (rows, cols) = bind.write(op.dst), bind.tile(op.dst).valid
    given = [bind.scalar(value, DType.I32).view(np.uint32) for value in op.operands[:6]]
    # The library moves the counter on by this for each row, which is not always what the row used.
    step = (cols - 1) // (4 * _LANES) * _LANES + (cols - 1) % _LANES + 1
    offsets = (np.arange(rows)[:, None] * step + np.arange(-(-cols // 4))).astype(np.uint64)

    def action() -> None:
        key0, key1, *start = (word.astype(np.uint64) for word in given)
        counter, total = list[Array](), offsets << 32
        for word in start:
            total: Array = word + (total >> 32)
            counter.append(total & _WORD)
        words = np.stack(np.broadcast_arrays(*_philox(counter, [key0, key1], op.round_count)), 3)
        dst[...] = words.reshape(len(words), rows, 4 * offsets.shape[1])[:, :, :cols]

    return action
