"""The functions that can be launched, and the arguments that a launch supplies by itself."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IndexType, IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import clone, location_of, set_name
from ptoc.dialects.module import ENTRY, INLINED, functions
from ptoc.dialects.pto.arch import target_of
from ptoc.dialects.pto.ops.pipe_setup import InitializePipeOp
from ptoc.dialects.pto.ops.scalar import GetBlockIdxOp, GetBlockNumOp, GetSubblockIdxOp, IdentityOp
from ptoc.dialects.pto.ops.views import AddPtrOp
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.pto.types import PtrType

_WORKSPACE = "ptoc.bytes_per_block"
"""On a pointer that the compiler has added: how much zeroed GM a launch must give it."""

_IDENTITIES: dict[str | None, type[IdentityOp]] = {
    "__pypto_spmd_block_idx": GetBlockIdxOp,
    "__pypto_spmd_block_num": GetBlockNumOp,
    "__pypto_spmd_subblock_idx": GetSubblockIdxOp,
}
_OF_BLOCKS = GetBlockIdxOp, GetBlockNumOp
_HALVES = "_aic", "_aiv"


def add_workspace(function: FuncOp, type: PtrType, bytes_per_block: int, name: str) -> SSAValue:
    """Gives a function a last argument that points to GM of its own."""
    block = function.body.blocks[0]
    marks = [*(function.arg_attrs or [DictionaryAttr({})] * len(block.args))]
    marks.append(DictionaryAttr({_WORKSPACE: IntegerAttr(bytes_per_block, i64)}))
    set_name(argument := block.insert_arg(type, len(block.args)), name)
    function.arg_attrs = ArrayAttr(marks)
    function.update_function_type()
    return argument


def workspace_bytes(argument: BlockArgument) -> int | None:
    """For each block, if the argument is a workspace."""
    function = argument.block.parent_op()
    if not isinstance(function, FuncOp) or not isinstance(argument.type, PtrType):
        return None
    marks = (
        function.arg_attrs.data[argument.index : argument.index + 1] if function.arg_attrs else ()
    )
    size = marks[0].data.get(_WORKSPACE) if marks else None
    return max(size.value.data, 0) if isinstance(size, IntegerAttr) else None


def identity_of(argument: BlockArgument) -> type[IdentityOp] | None:
    """PyPTO passes a core its identity in arguments."""
    return None if isinstance(argument.type, PtrType) else _IDENTITIES.get(argument.name_hint)


def is_supplied(argument: BlockArgument) -> bool:
    """Whether a launch may leave it out."""
    return identity_of(argument) is not None or workspace_bytes(argument) is not None


def kernels(module: ModuleOp) -> list[FuncOp]:
    """The functions that may be launched: those marked `pto.entry`, and those that none calls.

    PyPTO's pairs `X_aic` and `X_aiv` are given as one `X` that calls both, in a copy of the module.
    """
    defined = list(functions(module))
    called = {
        op.callee.string_value()
        for function in defined
        for op in function.walk()
        if isinstance(op, CallOp) and op.callee.string_value() != function.sym_name.data
    }
    helpers = {f for f in defined if f.sym_name.data in called or INLINED in f.attributes}
    roots = [f for f in defined if f not in helpers or ENTRY in f.attributes] or defined
    named = {function.sym_name.data: function for function in roots}
    for stem in [name.removesuffix(_HALVES[0]) for name in named if name.endswith(_HALVES[0])]:
        if stem + _HALVES[1] in named and stem not in named:
            named[stem] = joined(module, stem, [named.pop(stem + half) for half in _HALVES])
    return [*named.values()] if len(named) < len({f.sym_name for f in roots}) else roots


def entry_function(module: ModuleOp, name: str | None = None) -> FuncOp:
    """The function with this name; else the one marked `pto.entry`; else the one not called."""
    defined = list(functions(module))
    if name is not None:
        wanted = name.removeprefix("@")
        candidates = [f for f in defined if f.sym_name.data == wanted]
        candidates = candidates or [f for f in kernels(module) if f.sym_name.data == wanted]
    else:
        candidates = [f for f in defined if ENTRY in f.attributes]
        candidates = candidates if len(candidates) == 1 else kernels(module)
    if len(candidates) == 1:
        return candidates[0]
    names = ", ".join(f.sym_name.data for f in defined) or "none"
    problem = f"no function is called '{name}'" if name else "it is not clear which function to run"
    raise CompileError(
        location_of(module), problem, help=f"name the entry; the functions are: {names}"
    )


def joined(module: ModuleOp, name: str, halves: list[FuncOp], takes_blocks: bool = False) -> FuncOp:
    """What PyPTO's wrapper does: it gives each block a ring of its own, and each core its index.

    If it `takes_blocks`, a launch may give the block's index and count, as it may to a half.
    """
    home = ModuleOp([], dict(module.attributes))
    home.body.block.add_ops(clone(function, {}) for function in functions(module))
    given = max(([a for a in half.args if not identity_of(a)] for half in halves), key=len)
    counting = {k: a for half in halves for a in half.args if (k := identity_of(a)) in _OF_BLOCKS}
    given += counting.values() if takes_blocks else ()
    block = Block(arg_types=[argument.type for argument in given])
    for argument, model in zip(block.args, given, strict=True):
        set_name(argument, model.name_hint)

    def emit(op: Operation) -> SSAValue:
        op.location = halves[0].location
        block.add_op(op)
        return op.results[0]

    def identity(kind: type[IdentityOp], type: Attribute) -> SSAValue:
        value = emit(arith.IndexCastOp(emit(kind.create(result_types=[i64])), IndexType()))
        return value if type == IndexType() else emit(arith.IndexCastOp(value, type))

    shared: list[SSAValue] = [*block.args]
    for position, size in ring_bytes(halves[0]).items():
        ring = shared[position]
        assert isinstance(ring.type, PtrType)
        step = emit(arith.ConstantOp(IntegerAttr(-(-size // ring.type.dtype.size), IndexType())))
        offset = emit(arith.MuliOp(identity(GetBlockIdxOp, IndexType()), step))
        shared[position] = emit(AddPtrOp.create(operands=[ring, offset], result_types=[ring.type]))
    taken = {identity_of(argument): argument for argument in block.args}
    for half in halves:
        passed = iter(shared)
        values = [
            (taken.get(kind) or identity(kind, a.type))
            if (kind := identity_of(a))
            else next(passed)
            for a in half.args
        ]
        if [value.type for value in values] != [argument.type for argument in half.args]:
            message = f"@{name}_aic and @{name}_aiv must start with the same arguments"
            raise CompileError(location_of(half), message)
        block.add_op(call := CallOp(half.sym_name.data, values, half.function_type.outputs.data))
        call.location = half.location
    block.add_op(ReturnOp())
    home.body.block.add_op(entry := FuncOp(name, (block.arg_types, ()), Region(block)))
    entry.location = halves[0].location
    return entry


def ring_bytes(function: FuncOp) -> dict[int, int]:
    """For each argument that holds rings in GM, how many bytes of it one block uses."""
    sizes, target = dict[int, int](), target_of(function)
    for op in function.walk():
        if isinstance(op, InitializePipeOp) and (ring := op.gm_ring(target)):
            offset = 0
            if isinstance(ring.owner, AddPtrOp):
                offset = (constant_of(ring.owner.offset) or 0) * ring.owner.ptr.type.dtype.size
                ring = ring.owner.ptr
            if isinstance(ring, BlockArgument) and isinstance(ring.type, PtrType):
                end = offset + len(op.directions) * op.slots * op.slot_bytes
                sizes[ring.index] = max(sizes.get(ring.index, 0), end)
    return sizes
