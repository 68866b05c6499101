"""The language's constants, under the names that PyPTO gives them."""

from enum import Enum, IntEnum, StrEnum

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.target import Pipe, Space

DT_INT8, DT_INT16, DT_INT32, DT_INT64 = DType.I8, DType.I16, DType.I32, DType.I64
DT_UINT8, DT_UINT16, DT_UINT32, DT_UINT64 = DType.UI8, DType.UI16, DType.UI32, DType.UI64
DT_FP16, DT_BF16, DT_FP32 = DType.F16, DType.BF16, DType.F32
DT_FP8E4M3FN, DT_FP8E5M2, DT_FP8E8M0, DT_HF8 = DType.F8E4M3, DType.F8E5M2, DType.F8E8M0, DType.HIF8
DT_FP4E2M1, DT_FP4E1M2 = DType.F4E2M1X2, DType.F4E1M2X2


class TruthType(Enum):
    """A truth value. In memory it is a byte."""

    BOOL = DType.UI8


DT_BOOL = TruthType.BOOL
DataType = DType
PipeType = Pipe
ND, DN, NZ, ZN, ZZ, NN = (
    TileFormat.ND,
    TileFormat.DN,
    TileFormat.NZ,
    TileFormat.ZN,
    TileFormat.ZZ,
    TileFormat.NN,
)


class Binding(Enum):
    """When an extent, an element type or a parameter gets its value."""

    DYNAMIC = "at each launch"
    STATIC = "at compile time: the kernel is compiled once for each value"


DYNAMIC, STATIC = Binding.DYNAMIC, Binding.STATIC


class MemorySpace(StrEnum):
    Vec = Space.VEC
    Mat = Space.MAT
    Left = Space.LEFT
    Right = Space.RIGHT
    Acc = Space.ACC
    Bias = Space.BIAS
    Scaling = Space.SCALING
    ScaleLeft = Space.LEFT_SCALES
    ScaleRight = Space.RIGHT_SCALES


class TilePad(IntEnum):
    null = 0
    zero = 1
    max = 2
    min = 3


class CastMode(StrEnum):
    """`pl.RoundMode`: the dialect's ways to round, as PyPTO spells them."""

    CAST_NONE = "NONE"
    CAST_RINT = "RINT"
    CAST_ROUND = "ROUND"
    CAST_FLOOR = "FLOOR"
    CAST_CEIL = "CEIL"
    CAST_TRUNC = "TRUNC"
    CAST_ODD = "ODD"


class FillPadMode(StrEnum):
    NORMAL = "normal"
    EXPAND = "expand"
    INPLACE = "inplace"


class AtomicMode(StrEnum):
    """`pl.AtomicType`: what a store does with the data in GM, as PyPTO spells it."""

    AtomicNone = "atomic_none"
    AtomicAdd = "atomic_add"


class ReluPreMode(StrEnum):
    NormalRelu = "normal_relu"


class AccPhase(StrEnum):
    Unspecified = "unspecified"
    Partial = "partial"
    Final = "final"


STPhase = AccPhase


class AccToVecMode(StrEnum):
    SingleModeVec0 = "single_mode_vec0"
    SingleModeVec1 = "single_mode_vec1"
    DualModeSplitM = "dual_mode_split_m"
    DualModeSplitN = "dual_mode_split_n"


class QuantMode(StrEnum):
    SYM = "INT8_SYM"
    ASYM = "INT8_ASYM"


class CrossCoreSyncMode(IntEnum):
    """Whom a flag joins."""

    INTER_BLOCK = 0
    """All the cores of one kind."""
    INTER_SUBBLOCK = 1
    """The two vector cores of a block."""
    INTRA_BLOCK = 2
    """A cube and both of its vector cores."""
    UNICAST_BLOCK = 3
    """A cube and one of them: it adds 16 to the id for the second."""


class SyncCoreType(StrEnum):
    AIV_ONLY = "aiv_only"
    AIC_ONLY = "aic_only"
    MIX = "mix"


CacheLine = Enum("CacheLine", "SINGLE_CACHE_LINE ENTIRE_DATA_CACHE")
DcciDst = Enum("DcciDst", "AUTO CACHELINE_OUT CACHELINE_UB CACHELINE_ALL CACHELINE_ATOMIC")
