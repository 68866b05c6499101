"""What the tests of the Python front end share."""

import ml_dtypes
import numpy as np
from official import assert_accepted

from ptoc.language.host_arrays import type_code

BF16 = np.dtype(ml_dtypes.bfloat16)
_DLPACK_CODES = {BF16: 4, np.dtype(ml_dtypes.float8_e4m3fn): 10}


def assert_ptoas_accepts(kernel):
    """Gives ptoas the text of everything that a `pl` kernel has compiled."""
    assert kernel.compiled
    for compiled in kernel.compiled.values():
        assert_accepted(compiled.ir, kernel.target.name)


class Foreign:
    """A tensor that only speaks DLPack, and labels bf16 and fp8 as PyTorch does."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        if self._array.dtype not in _DLPACK_CODES:
            return self._array.__dlpack__(**options)
        capsule = self._array.view(f"u{self._array.itemsize}").__dlpack__(**options)
        type_code(capsule).value = _DLPACK_CODES[self._array.dtype]
        return capsule
