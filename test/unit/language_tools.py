"""What the tests of the Python front end share."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

from ptoc.language.arrays import type_code

BF16 = np.dtype(ml_dtypes.bfloat16)


def assert_ptoas_accepts(kernel):
    """Gives ptoas the text of everything that a `pl` kernel has compiled."""
    assert kernel.compiled
    ptoas = Path(sys.executable).with_name("ptoas")
    command = [ptoas, "-", "--pto-level=level3", f"--pto-arch={kernel.target.name}"]
    for compiled in kernel.compiled.values():
        done = subprocess.run(command, input=compiled.ir, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr


class Foreign:
    """A tensor that only speaks DLPack, and labels bf16 as PyTorch does."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        if self._array.dtype != BF16:
            return self._array.__dlpack__(**options)
        capsule = self._array.view(np.uint16).__dlpack__(**options)
        type_code(capsule).value = 4
        return capsule
