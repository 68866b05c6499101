"""Flash attention for any lengths, as one sequential program. No address, flag or workspace."""

import numpy as np

import ptoc.language as pl

ROWS, KEYS, HEAD = 64, 128, 128
F16, F32, Space = pl.DT_FP16, pl.DT_FP32, pl.MemorySpace
Heads = pl.Tensor[[pl.DYNAMIC, HEAD], F16]


def tile(shape, valid, dtype, space=Space.Vec, **layout):
    compact = int(space in (Space.Left, Space.Right, Space.Acc))  # As a ragged product needs.
    return pl.make_tile(pl.TileType(shape, dtype, space, valid, compact=compact, **layout))


@pl.jit
def attention(q: Heads, k: Heads, v: Heads, out: pl.Tensor[[pl.DYNAMIC, HEAD], F32]):
    for i in pl.range(pl.get_block_idx() * ROWS, q.shape[0], pl.get_block_num() * ROWS):
        m = min(ROWS, q.shape[0] - i)
        q_l1, q_l0 = [tile([ROWS, HEAD], [m, HEAD], F16, at) for at in (Space.Mat, Space.Left)]
        total = tile([ROWS, HEAD], [m, HEAD], F32)
        columns = [tile([ROWS, 1], [m, 1], F32) for _ in range(4)]
        peak, scale, mass, added = columns
        peaks, scales, masses, addeds = [pl.reinterpret(t, F32, [1, ROWS]) for t in columns]
        old_peaks = tile([1, ROWS], None, F32)
        pl.load(q_l1, q, [i, 0])
        pl.move(q_l0, q_l1)
        pl.expands(old_peaks, -1e30)
        pl.expands(masses, 0.0)
        pl.expands(total, 0.0)
        for j in pl.range(0, k.shape[0], KEYS):
            n = min(KEYS, k.shape[0] - j)
            k_l1 = tile([HEAD, KEYS], [HEAD, n], F16, Space.Mat, layout=pl.ZN)
            k_l0 = tile([HEAD, KEYS], [HEAD, n], F16, Space.Right)
            v_l1, v_l0 = [tile([KEYS, HEAD], [n, HEAD], F16, at) for at in (Space.Mat, Space.Right)]
            s_acc, s = [tile([ROWS, KEYS], [m, n], F32, at) for at in (Space.Acc, Space.Vec)]
            p, p_l1, p_l0 = [
                tile([ROWS, KEYS], [m, n], F16, at) for at in (Space.Vec, Space.Mat, Space.Left)
            ]
            pv_acc, pv = [tile([ROWS, HEAD], [m, HEAD], F32, at) for at in (Space.Acc, Space.Vec)]

            pl.load(k_l1, k, [j, 0], order=[1, 0])
            pl.move(k_l0, k_l1)
            pl.matmul(s_acc, q_l0, k_l0)
            pl.move(s, s_acc)  # From the cube to a vector core.

            pl.mul(s, s, HEAD**-0.5)
            pl.maximum(peak, s, dim=0)
            pl.maximum(peaks, peaks, old_peaks)
            pl.sub(scales, old_peaks, peaks)
            pl.exp(scales, scales)
            pl.move(old_peaks, peaks)
            pl.expand_sub(s, s, peak)
            pl.exp(s, s)
            pl.sum(added, s, dim=0)
            pl.mul(masses, masses, scales)
            pl.add(masses, masses, addeds)
            pl.cast(p, s, mode=pl.RoundMode.CAST_RINT)
            pl.move(p_l1, p)  # And back.

            pl.load(v_l1, v, [j, 0])
            pl.move(p_l0, p_l1)
            pl.move(v_l0, v_l1)
            pl.matmul(pv_acc, p_l0, v_l0)
            pl.move(pv, pv_acc)
            pl.expand_mul(total, total, scale)
            pl.add(total, total, pv)
        pl.expand_div(total, total, mass)
        pl.store(out, total, [i, 0])


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((n, HEAD)).astype(np.float16) for n in (333, 517, 517))
    weights = np.exp(q.astype(np.float64) @ k.T.astype(np.float64) * HEAD**-0.5)
    for target in "a3", "a5":
        out = np.empty(q.shape, np.float32)
        attention.on(target)[4](q, k, v, out)
        np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True) @ v, atol=1e-3)
    print("attention matches NumPy")
