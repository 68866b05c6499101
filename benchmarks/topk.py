"""Top-k of 4800 x 1024 on 48 blocks, with checks on, against NumPy's stable argsort and take.

The exit status is 1 if a result is wrong, or if a kernel takes over half of NumPy's time.
"""

import sys
import time
import timeit
from functools import partial

import ptoc
from ptoc import kernels
from ptoc.kernels.problems import TopK

ROWS, BLOCKS = 4800, 48
LIMIT = 0.5
REPEATS = 5


def seconds(work):
    return min(timeit.repeat(work, timer=time.process_time, repeat=REPEATS, number=1))


def main():
    passed = True
    print(f"{'kernel':<22}{'ptoc ms':>9}{'NumPy ms':>10}{'ratio':>7}")
    for dtype in kernels.TOPK_K:
        for mode in ("manual", "auto"):
            problem, path = TopK(dtype, ROWS), kernels.topk(mode, dtype)
            ours = seconds(partial(ptoc.compile(path)[BLOCKS], *problem.arguments))
            theirs = seconds(problem.by_numpy)
            ratio = ours / theirs
            right = problem.holds(*problem.by_numpy())
            verdict = "  WRONG" if not right else f"  over {LIMIT}" if ratio > LIMIT else ""
            print(f"{path.name:<22}{ours * 1e3:9.1f}{theirs * 1e3:10.1f}{ratio:7.2f}{verdict}")
            passed = passed and not verdict
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
