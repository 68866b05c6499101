"""Times examples/attention.py on 16 blocks, with every check on, against whole-array NumPy.

Run it with OPENBLAS_NUM_THREADS=1, so that both are on one thread. Exits with 1 over the target.
"""

import sys
from pathlib import Path
from runpy import run_path

import numpy as np
from operators import milliseconds

LENGTH, HEAD, BLOCKS, TARGET = 2048, 128, 16, 6


def numpy_attention(q, k, v):
    scores = q.astype(np.float32) @ k.astype(np.float32).T * np.float32(HEAD**-0.5)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights @ v.astype(np.float32) / weights.sum(1, keepdims=True)


def main():
    attention = run_path(str(Path(__file__).parents[1] / "examples/attention.py"))["attention"]
    q, k, v = np.random.default_rng(0).standard_normal((3, LENGTH, HEAD)).astype(np.float16)
    print("| Target | First call, ms | Later call, ms | NumPy, ms | Ratio |\n|---|---|---|---|---|")
    ratios = []
    for arch in "a3", "a5":
        launch, out = attention.on(arch)[BLOCKS], np.zeros(q.shape, np.float32)
        first, *later = (milliseconds(launch, q, k, v, out) for _ in range(5))
        theirs = min(milliseconds(numpy_attention, q, k, v) for _ in range(5))
        np.testing.assert_allclose(out, numpy_attention(q, k, v), atol=1e-3)
        ratios.append(min(later) / theirs)
        print(f"| {arch} | {first:.0f} | {min(later):.0f} | {theirs:.0f} | {ratios[-1]:.1f} |")
    return max(ratios) > TARGET


if __name__ == "__main__":
    sys.exit(main())
