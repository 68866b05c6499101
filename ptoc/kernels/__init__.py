"""The hand-written kernels that ship with ptoc. Each file describes its arguments."""

from pathlib import Path

TRANSPOSE = Path(__file__).with_name("transpose.mlir")

TOPK_COLUMNS = 1024
TOPK_PITCH = 1280
"""The elements from one row of `src` to the next."""
TOPK_K = {"f32": 1000, "f16": 1008}


def topk(mode: str, dtype: str) -> Path:
    """The top-k kernel for a mode, "manual" or "auto", and a type, "f32" or "f16"."""
    return Path(__file__).with_name(f"topk_{mode}_{dtype}.mlir")
