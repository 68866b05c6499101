"""The verifier, judged by runs: of kernels whose flags are deleted, moved or made conditional.

For a long run, give this file a range of seeds: `python test/unit/test_proof_campaign.py 0 2000`.
Each seed makes ten kernels. With `mixed` after the range, they are for both kinds of core.
"""

import gc
import random
import sys
from collections import Counter
from copy import deepcopy

from mixed_kernels import TRIPS, MixedKernel, RoundTripKernel
from random_kernels import RandomKernel
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

import ptoc
from ptoc.checking import check
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, CrossCoreOp
from ptoc.dialects.pto.ops.pipe_setup import InitializePipeOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.dialects.pto.ops.sync import BarrierOp, FlagOp
from ptoc.passes.proof.prover import prove
from ptoc.target import CROSS_CORE_IDS

MUTANTS = 10
SYNC_FAULTS = "race", "flag", "leak", "deadlock"
SMALL_INPUTS = (0, 0), (1, 2), (2, 1), (3, 0), (5, 3), (9, 0), (2, -1)
MIXED_INPUTS = (TRIPS - 3, 1), (3, 3), (0, 0), (1, 2), (2, 4), (8, 2), (5, 0), (0, 5)


class SmallKernel(RandomKernel):
    def block(self, length):
        if not self.lines:
            self.shape = self.random.choice([(16, 32), (16, 64)])
            self.budget = length = self.random.randint(3, 8)
        super().block(length)


class Mutant:
    """A compiled kernel with one more argument, `%rare`, on which conditions may turn."""

    def __init__(self, module, rng):
        self.module, self.rng, self.triggers = deepcopy(module), rng, [0]
        self.kernel = ptoc.Kernel(self.module)
        self.rare = next(arg for arg in self.kernel.function.args if arg.name_hint == "rare")
        self.mutate([*self.module.walk()])

    def mutate(self, ops):
        self.disturb([op for op in ops if isinstance(op, BarrierOp | FlagOp)])

    def disturb(self, syncs):
        victim = (rng := self.rng).choice(syncs)
        alike = [op for op in syncs if self.flag_of(op) == self.flag_of(victim)]
        together = alike if self.flag_of(victim) and rng.random() < 0.6 else [victim]
        match rng.randrange(3):
            case 0:
                for op in together:
                    Rewriter.erase_op(op)
            case 1:
                self.move(victim)
            case _:
                self.guard(together)

    @staticmethod
    def flag_of(op):
        return isinstance(op, FlagOp) and (op.pipes, isinstance(op.event, int) and op.event)

    def move(self, op):
        """Past a few of its neighbours, or out of its region."""
        anchor, way = op, self.rng.choice(["prev_op", "next_op"])
        for _ in range(self.rng.randint(1, 8)):
            beyond = getattr(anchor, way)
            if beyond is None or (way == "next_op" and beyond.next_op is None):
                beyond = anchor.parent_op()
                if op.operands or isinstance(beyond, func.FuncOp):
                    break
            if any(result in op.operands for result in beyond.results):
                break
            anchor = beyond
        if anchor is not op:
            op.detach()
            Rewriter.insert_op(
                op, (InsertPoint.after if way == "next_op" else InsertPoint.before)(anchor)
            )

    def guard(self, ops):
        """Skips them for one value of `%rare` or one residue of it, or in one late iteration."""
        rng = self.rng
        loop = ops[0].parent_op()
        in_loop = isinstance(loop, scf.ForOp) and rng.random() < 0.5
        if in_loop:
            subject, ops = loop.body.block.args[0], [op for op in ops if loop.is_ancestor(op)]
            modulus, value = rng.choice([(0, 0), (0, 3), (0, 7), (4, 3), (7, 6)])
        else:
            modulus, value = rng.choice([(0, rng.randrange(10**6)), (97, 96), (12, 11)])
            subject, self.triggers = self.rare, [0, value]
        for op in ops:
            made = [arith.ConstantOp(IntegerAttr(n, IndexType())) for n in (modulus, value)]
            made += [arith.RemUIOp(subject, made[0])] * bool(modulus)
            made.append(arith.CmpiOp(made[-1] if modulus else subject, made[1], "ne"))
            made.append(scf.IfOp(made[-1], [], Region(body := Block())))
            Rewriter.insert_op(made, InsertPoint.before(op))
            op.detach()
            body.add_ops([op, scf.YieldOp()])


class MixedMutant(Mutant):
    """May also lose a signal between cores or an op of a pipe, or get a pipe of another form."""

    def mutate(self, ops):
        kinds = BarrierOp | FlagOp | CacheFlushOp, CrossCoreOp, PipeTrafficOp, InitializePipeOp
        groups = [own for kind in kinds if (own := [op for op in ops if isinstance(op, kind)])]
        group = self.rng.choice(groups)
        (self.reshape if isinstance(group[0], InitializePipeOp) else self.disturb)(group)

    @staticmethod
    def flag_of(op):
        if isinstance(op, CrossCoreOp):
            return location_of(op), op.sync.id % CROSS_CORE_IDS
        return location_of(op) if isinstance(op, PipeTrafficOp) else Mutant.flag_of(op)

    def guard(self, ops):
        """A section that has become a function cannot see `%rare`, so there they are moved."""
        if all(map(self.kernel.function.is_ancestor, ops)):
            return super().guard(ops)
        return self.move(ops[0])

    def reshape(self, ends):
        """At one end of a pipe, or at both."""
        victim = (rng := self.rng).choice(ends)
        alike = [end for end in ends if end.flag_base == victim.flag_base]
        choices = {
            "slot_num": range(victim.local_slots if victim.local_slot_num else 1, victim.slots + 1),
            "slot_size": [victim.slot_bytes // 2],
            "flag_base": range(0, 10, 2),
        } | ({"local_slot_num": [1]} if victim.local_slot_num else {})
        key = rng.choice([*choices])
        value = IntegerAttr(rng.choice(choices[key]), 32)
        for end in alike if rng.random() < 0.7 else [victim]:
            end.properties[key] = value


def faults(kernel, blocks, arrays, *scalars):
    try:
        kernel[blocks](*arrays, *scalars)
    except ptoc.KernelFault as fault:
        return fault.kind in SYNC_FAULTS
    except ptoc.PtocError:
        pass
    return False


def outcomes(seed):
    """For each mutant: whether a run faults, and the verdict."""
    rng = random.Random(seed)
    source = SmallKernel(rng, placed=seed % 3 == 0)
    text = source.text.replace("%m: index", "%m: index, %rare: index", 1)
    module = ptoc.compile(text, rng.choice(["a3", "a3", "a5"])).module
    arrays = source.arrays(3)
    for _ in range(MUTANTS):
        mutant = Mutant(module, rng)
        verdict = check(mutant.kernel.function, {})
        launches = [(n, m, rare) for n, m in SMALL_INPUTS for rare in mutant.triggers]
        for problem in verdict.problems[:1]:
            given = dict(problem.inputs)
            launches.insert(0, [given.get(name, 1) for name in ("%n", "%m", "%rare")])
        is_faulty = any(faults(mutant.kernel, 3, arrays, *scalars) for scalars in launches)
        # Not `verdict.proved`, in which the runs that `check` makes would hide a false proof.
        said = "proved" if not verdict.obstacle else "fault" if verdict.errors else "not proved"
        yield "faulty" if is_faulty else "sound", said


def mixed_outcomes(seed):
    rng = random.Random(seed)
    source = (RoundTripKernel if seed % 2 else MixedKernel)(rng, rng.choice(["a3", "a3", "a5"]))
    text = source.text.replace("%valid: index", "%valid: index, %rare: index", 1)
    module = ptoc.compile(text, source.arch).module
    for _ in range(MUTANTS):
        mutant = MixedMutant(module, rng)
        try:
            said = "not proved" if prove(mutant.kernel.function, blocks=1).obstacle else "proved"
        except ptoc.CompileError:  # Two pipes that go opposite ways have got the same flags.
            continue
        launches = [(n, m, rare) for n, m in MIXED_INPUTS for rare in mutant.triggers]
        is_faulty = any(
            faults(mutant.kernel, 1, source.arrays(1), n, m, source.rows - n % 2, rare)
            for n, m, rare in launches
        )
        yield "faulty" if is_faulty else "sound", said


def test_no_mixed_kernel_that_a_run_faults_is_proved():
    tally = Counter(outcome for seed in range(4, 7) for outcome in mixed_outcomes(seed))
    assert tally["faulty", "proved"] == 0
    assert min(tally["faulty", "not proved"], tally["sound", "proved"]) >= 8


def test_runs_agree_with_the_verdicts():
    tally = Counter(outcome for seed in range(12) for outcome in outcomes(seed))
    assert tally["faulty", "proved"] == 0
    assert tally["faulty", "fault"] >= 50 > 20 * tally["faulty", "not proved"]
    assert tally["sound", "proved"] >= 20 > 10 * tally["sound", "not proved"]


if __name__ == "__main__":
    gc.freeze()
    gc.set_threshold(500_000)
    tally, is_mixed = Counter(), sys.argv[3:] == ["mixed"]
    expected = ("faulty", "not proved" if is_mixed else "fault"), ("sound", "proved")
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        for number, outcome in enumerate((mixed_outcomes if is_mixed else outcomes)(seed)):
            tally[outcome] += 1
            if outcome not in expected:
                print(f"seed {seed}, kernel {number}:", *outcome, flush=True)
        if seed % 20 == 19:
            print(f"to seed {seed}:", dict(tally), flush=True)
    print(dict(tally))
    sys.exit(tally["faulty", "proved"] > 0)
