"""What every PTO op can say about itself. Passes ask these questions, never an op's name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from threading import RLock
from typing import Any, ClassVar, NamedTuple, Self, cast

from xdsl.dialects.builtin import AnyFloat, DenseArrayBase, IndexType, IntegerType, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrConstraint,
    IRDLOperation,
    OpDef,
    OptionalDef,
    VerificationContext,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.asm.internals import constraint_of, quick_accessor
from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.arch import target_of
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.concrete import Concrete
from ptoc.dialects.pto.conditions import Facts, builds, condition
from ptoc.dialects.pto.extents import WHOLE, Corner, fills, valid_shape_at
from ptoc.dialects.pto.synchronisation import Flag, Handshake
from ptoc.dialects.pto.types import PartitionType, TileBufType
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import Pipe, Space, Target

SEGMENTS = "operandSegmentSizes"

_DEFINING = RLock()

TileValue = SSAValue[TileBufType]
WindowValue = SSAValue[PartitionType]


class EffectKind(Enum):
    READ = "reads"
    WRITE = "overwrites"
    """Surely defines the whole valid region: what the tile held before is dead."""
    UPDATE = "updates"
    """Writes, but keeps or reads some of what was there."""
    SCRATCH = "uses as scratch"
    """Writes, and nothing before or after depends on the contents."""


class MaskUse(Enum):
    """What an op does with A3's vector mask, which is meant to be full between ops."""

    ASSUMES = "assumes"
    SETS = "sets"
    """Sets its own, and leaves it full."""
    IGNORES = "ignores"


V_TO_S, S_TO_V = Flag(Pipe.V, Pipe.S), Flag(Pipe.S, Pipe.V)

SCALAR_DETOUR = V_TO_S, S_TO_V
"""The flags with which the library hands part of a vector op to the scalar unit."""


class Effect(NamedTuple):
    value: SSAValue
    """A tile, a window or a pointer."""
    access: EffectKind


@dataclass(frozen=True)
class Role(AttrConstraint):
    """The constraint on an operand, which also says what the op does with it."""

    types: Any
    expected: str
    access: EffectKind | None = None
    in_outs: bool = False

    def verify(self, attr: Attribute, constraint_context: VerificationContext) -> None:
        if not isinstance(attr, self.types):
            raise VerifyException(f"expected {self.expected}, not {attr}")

    def mapping_type_vars(self, type_var_mapping: object) -> Self:
        return self


def _memory(types: Any, access: EffectKind, in_outs: bool = False) -> Role:
    expected = {TileBufType: "a tile", PartitionType: "a partition view"}.get(
        types, "a tile or view"
    )
    return Role(types, expected, access, in_outs)


def reads() -> TileValue:
    return cast(TileValue, operand_def(_memory(TileBufType, EffectKind.READ)))


def may_read() -> TileValue | None:
    return cast(TileValue, opt_operand_def(_memory(TileBufType, EffectKind.READ)))


def writes() -> TileValue:
    return cast(TileValue, operand_def(_memory(TileBufType, EffectKind.WRITE, in_outs=True)))


def updates() -> TileValue:
    return cast(TileValue, operand_def(_memory(TileBufType, EffectKind.UPDATE, in_outs=True)))


def scratch(*, in_outs: bool = False) -> TileValue | None:
    """The optional `tmp` operand."""
    return cast(TileValue, opt_operand_def(_memory(TileBufType, EffectKind.SCRATCH, in_outs)))


def reads_gm() -> WindowValue:
    return cast(WindowValue, operand_def(_memory(PartitionType, EffectKind.READ)))


def writes_gm() -> WindowValue:
    return cast(WindowValue, operand_def(_memory(PartitionType, EffectKind.UPDATE, in_outs=True)))


INTEGER = Role(IntegerType | IndexType, "an integer or an index")
FIXED_INTEGER = Role(IntegerType, "an integer")
NUMBER = Role(IntegerType | AnyFloat, "an integer or a float")
SCALAR = Role(IntegerType | IndexType | AnyFloat, "a scalar")
INDEX = Role(IndexType, "an index")


class OperandSlot(NamedTuple):
    """One declared operand."""

    name: str
    access: EffectKind | None
    in_outs: bool
    optional: bool


@cache
def _segment_sizes(*sizes: int) -> Attribute:
    return DenseArrayBase.from_list(i32, sizes)


class PTOOp(IRDLOperation, metaclass=Concrete):
    """A subclass with a `name` is an op. It needs no `irdl_op_definition`."""

    @classmethod
    def get_irdl_definition(cls) -> OpDef:
        """Defines the op when it is first used, as a kernel uses few. xDSL then overrides this."""
        with _DEFINING:
            if "get_irdl_definition" not in vars(cls):
                definition = irdl_op_definition(cls).get_irdl_definition()
                sizes = SEGMENTS if SEGMENTS in definition.properties else ""
                for index, (name, _) in enumerate(definition.operands):
                    if accessor := quick_accessor(definition.operands, index, sizes):
                        setattr(cls, name, accessor)
        return cls.get_irdl_definition()

    def check(self, target: Target) -> None:
        """Raises VerifyException unless the op is legal on the target."""

    @property
    def has_custom_syntax(self) -> bool:
        """Whether ptoas can read this op in its custom form, and not only the generic one."""
        return True

    @classmethod
    def from_parsed(
        cls,
        operands: Sequence[SSAValue | Sequence[SSAValue] | None],
        entries: dict[str, Attribute],
        result_types: Sequence[Attribute] = (),
    ) -> Self:
        """Builds the op, telling its properties from other entries of an attribute dictionary."""
        declared = cls.get_irdl_definition().properties
        groups = [[o] if isinstance(o, SSAValue) else o or () for o in operands]
        if SEGMENTS in declared:
            entries = entries | {SEGMENTS: _segment_sizes(*map(len, groups))}
        return cls.create(
            operands=[value for group in groups for value in group],
            result_types=result_types,
            properties={key: value for key, value in entries.items() if key in declared},
            attributes={key: value for key, value in entries.items() if key not in declared},
        )

    def entries(self) -> dict[str, Attribute]:
        """What the op's attribute dictionary shows."""
        entries = self.properties | self.attributes
        entries.pop(SEGMENTS, None)
        return entries


class DeclaredEffects(MemoryEffect):
    """A pipe op's `effects`, for xDSL's own passes."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, PipeOp)
        target, found = target_of(op), set[EffectInstance]()
        for value, access in op.effects(target):
            if access in (EffectKind.READ, EffectKind.UPDATE):
                found.add(EffectInstance(MemoryEffectKind.READ, value))
            if access is not EffectKind.READ:
                found.add(EffectInstance(MemoryEffectKind.WRITE, value))
        if not found or op.depends_on_block_order or op.hidden_scratch(target):
            found.add(EffectInstance(MemoryEffectKind.WRITE))  # What no operand names.
        return found


class PipeOp(PTOOp):
    """An op that runs on one of the pipes, and touches memory."""

    traits = traits_def(DeclaredEffects())

    PIPE: ClassVar[Pipe] = Pipe.V

    IN_PLACE: ClassVar[bool] = True
    """Whether a destination may be exactly one of the sources."""

    INSTRUCTIONS: ClassVar[str] = "add"
    """On the vector pipe, the rates in `ptoc.costs` of what it runs over its largest tile."""

    BUILDS: ClassVar = builds()
    """For its first source, or else its destination."""

    MASK: ClassVar[MaskUse] = MaskUse.ASSUMES

    A3_FLAGS: ClassVar[tuple[Flag, ...]] = ()
    """The internal flags of every form on A3."""

    def pipe(self, target: Target) -> Pipe:
        return self.PIPE

    def mask_use(self) -> MaskUse:
        return self.MASK

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        """The flags whose id 0 the library surely sets, and waits on, inside the op."""
        return () if target.works_in_registers else self.A3_FLAGS

    @property
    def handshake(self) -> Handshake | None:
        return None

    @property
    def drains_core(self) -> bool:
        """Whether the library waits for every pipe first, and has finished when it returns."""
        return False

    @property
    def first_tile(self) -> TileValue | None:
        tiles = (value for value in self.operands if isinstance(value.type, TileBufType))
        return cast(TileValue | None, next(tiles, None))

    @condition(
        "uses a reshape or a bitcast whose valid shape ptoas's C++ leaves unset",
        "follow that with pto.set_validshape",
    )
    def has_unset_shape(self, facts: Facts) -> bool:
        return any(map(facts.is_unset, self.operands))

    @condition(
        "does not build for {first_tile}: {target}'s library lacks that element type",
        "use a signed or wider type; docs/ops.md lists those of each op",
    )
    def lacks_type(self, facts: Facts) -> bool:
        tile = self.first_tile if self.BUILDS[facts.target] else None
        return tile is not None and not self.BUILDS.allows(facts.target, tile.type.dtype)

    @condition(
        "does not build, as the type of one of its tiles has a valid extent of 0",
        "leave the op out, or give the tile a valid shape of ?x?",
    )
    def is_statically_empty(self, facts: Facts) -> bool:
        return any(isinstance(v.type, TileBufType) and 0 in v.type.valid for v in self.operands)

    @condition(
        "cannot run on a {core} core, which does not have {first_tile}",
        "move it to a section or function for the other kind of core",
    )
    def is_on_other_core(self, facts: Facts) -> bool:
        return self.core_kind not in (None, facts.core) and facts.core is not None

    @property
    def core_kind(self) -> KernelKind | None:
        """The kind of core that runs it: the one that has its first tile. None if any can."""
        tile = self.first_tile
        return tile and (KernelKind.VECTOR if tile.type.space is Space.VEC else KernelKind.CUBE)

    @property
    def depends_on_block_order(self) -> bool:
        """Whether what it leaves outside the core depends on which block gets there first."""
        return self.is_atomic

    @property
    def is_atomic(self) -> bool:
        """Whether the op combines its data with GM atomically, so that cores may overlap there."""
        return False

    @classmethod
    @cache
    def slots(cls) -> tuple[OperandSlot, ...]:
        slots = list[OperandSlot]()
        for name, definition in cls.get_irdl_definition().operands:
            role = constraint_of(definition)
            access, in_outs = (
                (role.access, role.in_outs) if isinstance(role, Role) else (None, False)
            )
            slots.append(OperandSlot(name, access, in_outs, isinstance(definition, OptionalDef)))
        return tuple(slots)

    def uses_scratch(self, target: Target) -> bool:
        """Whether the target touches `tmp`, if there is one."""
        return True

    def effects(self, target: Target) -> Iterator[Effect]:
        """Every operand that the op may touch. It never touches bytes outside them."""
        for effect in self.declared_effects(target):
            if effect.access is EffectKind.WRITE:
                tile = cast(TileValue, effect.value)
                if not fills(self, self.produced(tile), tile):
                    effect = Effect(tile, EffectKind.UPDATE)
            yield effect

    def produced(self, dst: TileValue) -> Corner:
        """The part of a `writes()` operand that the op is sure to write."""
        return WHOLE

    def valid_shape(self, tile: TileValue) -> Corner:
        return valid_shape_at(self, tile)

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        """The effects, were each destination filled."""
        for name, access, _, _ in self.slots():
            if access is None or (value := getattr(self, name)) is None:
                continue
            if access is not EffectKind.SCRATCH or self.uses_scratch(target):
                yield Effect(value, access)

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        """What the op costs, given the tiles that it reads and those that it writes."""
        if pipe is Pipe.S:
            yield "scalar", max((tile.rows * tile.cols for tile in results), default=1)
        elif pipe is Pipe.V:
            for name in self.INSTRUCTIONS.split():
                yield name, max((tile.repeats_of(name) for tile in sources + results), default=1)
        else:
            path = (side[0].type.space if side else Space.GM for side in (sources, results))
            # An extract moves what its destination holds, and an insert what its source does.
            yield "->".join(path), min((end.bytes for end in sources[:1] + results[:1]), default=0)

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        """Whether a destination may lie exactly on a source. Scratch never shares."""
        return self.IN_PLACE

    def differs_in_place(self, target: Target) -> bool:
        """Whether its result has other bits if it lies on its source."""
        return False

    def may_overlap(self, written: SSAValue, read: SSAValue) -> bool:
        """Whether a destination that may share a source may also lie on it at an offset."""
        return False

    def tied_operands(self) -> tuple[SSAValue, ...]:
        """Operands that the hardware takes to be the same memory."""
        return ()

    def hidden_scratch(self, target: Target) -> range | None:
        """UB bytes that the op overwrites without naming them."""
        return None

    def scratch_type(self, target: Target) -> TileBufType | None:
        """The `tmp` that the compiler must supply if the author gave none."""
        return None

    def with_scratch(self, tmp: SSAValue) -> Self:
        return self.with_operands(tmp=tmp)

    def with_operands(self, **changed: SSAValue | None) -> Self:
        operands = [changed.get(slot.name, getattr(self, slot.name)) for slot in self.slots()]
        return self.from_parsed(operands, self.entries(), self.result_types)


class TileOp(PipeOp):
    """An op spelt `ins(values : types) outs(values : types) {attributes}`.

    Operands are written in the order of their declaration. Where some are optional, the first of
    those are the ones present.
    """

    GENERIC_OPERANDS: ClassVar[str] = ""
    """Their order in ptoas's generic form, where it differs. `a|b` counts as one segment."""

    GENERIC_NAMES: ClassVar[dict[str, str]] = {}
    """Properties that have another name in the generic form, by that name."""

    @classmethod
    def of(
        cls, ins: Sequence[SSAValue], outs: Sequence[SSAValue], entries: dict[str, Attribute]
    ) -> Self:
        """Builds the op from its operands as they are written. Raises VerifyException."""
        found = dict(cls._match(ins, in_outs=False)) | dict(cls._match(outs, in_outs=True))
        return cls.from_parsed([found.get(slot.name) for slot in cls.slots()], entries)

    @classmethod
    def _match(cls, values: Sequence[SSAValue], in_outs: bool) -> Iterable[tuple[str, SSAValue]]:
        slots = [slot for slot in cls.slots() if slot.in_outs == in_outs]
        optional = [slot for slot in slots if slot.optional]
        absent = len(slots) - len(values)
        if not 0 <= absent <= len(optional):
            names = ", ".join(f"[{slot.name}]" if slot.optional else slot.name for slot in slots)
            group = "outs" if in_outs else "ins"
            raise VerifyException(f"expects {group}({names}), not {len(values)} operands")
        present = [slot for slot in slots if slot not in optional[len(optional) - absent :]]
        return zip((slot.name for slot in present), values, strict=True)

    def written(self, in_outs: bool) -> list[SSAValue]:
        """The operands inside `outs(...)`, or inside `ins(...)`."""
        values = (getattr(self, slot.name) for slot in self.slots() if slot.in_outs == in_outs)
        return [value for value in values if value is not None]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ins, entries = syntax.parse_group(parser, "ins")
        outs, _ = syntax.parse_group(parser, "outs")
        return cls.of(ins, outs, entries | parser.parse_optional_attr_dict())

    def is_inline(self, key: str) -> bool:
        """Whether an attribute is written inside `ins(...)`, before the colon."""
        return False

    def print(self, printer: Printer) -> None:
        entries = self.entries()
        inline = {key: entries.pop(key) for key in [*entries] if self.is_inline(key)}
        syntax.print_group(printer, "ins", self.written(in_outs=False), inline)
        syntax.print_group(printer, "outs", self.written(in_outs=True))
        printer.print_op_attributes(entries)
