"""Whole programs: what they compute, and the faults that lie between their tasks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pypto_programs import INOUT, NEW, NONE, OUT, Model, X, rows, sizes

from ptoc import ArgumentError, ExecutionError, KernelFault
from ptoc.dialects.pto.dtypes import DType
from ptoc.pypto.orchestration import Apply, Carry, DispatchTest, If, Manual, Variable
from ptoc.pypto.task_launch import TaskLaunch


@pytest.fixture
def m(tmp_path):
    return Model(tmp_path)


@pytest.fixture
def launches(monkeypatch):
    """The kernel of each run of the interpreter, and how many tasks it was for."""
    seen, run = [], TaskLaunch.run

    def spy(launch, *arguments, **options):
        seen.append((launch.kernel.name, len(launch.tasks)))
        return run(launch, *arguments, **options)

    monkeypatch.setattr(TaskLaunch, "run", spy)
    return seen


def fault(m, kind, **options):
    with pytest.raises(KernelFault) as raised:
        m.run(**options)
    assert raised.value.kind == kind
    return str(raised.value)


def manually(m, build):
    m.add(Manual(m.body(build)))


def test_independent_tasks_run_in_lock_step_on_tensors_of_their_own(m, launches):
    def trip(i):
        scratch = m.create(height=16)
        m.task("scale", rows(m.x, i, 16), scratch, 0, Apply("cast", [i, DType.F32]), blocks=2)
        m.task("rescale", scratch, rows(m.y, i, 16), blocks=2)

    m.loop(64, 16, trip)
    assert_array_equal(m.run(), 2 * X * (np.arange(64) // 16 * 16)[:, None])
    assert launches == [("scale", 4), ("rescale", 4)]
    header, *table = (line.split() for line in m.session.summary())
    assert header == ["kernel", "launches", "blocks", "modelled", "us", "each"]
    assert sorted(row[:3] for row in table) == [["rescale", "4", "8"], ["scale", "4", "8"]]
    assert all(float(row[3]) > 0 for row in table)


def test_tasks_that_wait_for_each_other_run_in_turn(m, launches):
    m.loop(3, 1, lambda _: m.task("scale", m.y, m.y, blocks=8, intent=INOUT))
    assert_array_equal(m.run(y=X.copy(), intent=INOUT), 8 * X)
    assert launches == [("scale", 1)] * 3


@pytest.mark.parametrize("blocks, lanes", [(100, 1), (50, 2)])
def test_a_task_of_many_blocks_or_two_vector_cores(m, blocks, lanes):
    m.task("scale", m.x, m.y, blocks=blocks, lanes=lanes)
    x = np.arange(6400, dtype=np.float32).reshape(-1, 8)
    assert_array_equal(m.run(x), 2 * x)


def test_a_task_in_lock_step_cannot_reach_its_neighbours_tensor(m):
    m.loop(64, 32, lambda i: m.task("scale", m.x, m.create(height=32), Apply("sub", [32, i])))
    report = fault(m, "bounds")
    assert "model.py:11:5: error: bounds: pto.tstore writes elements 256..320 of scratch" in report
    assert "model.py:101:1: note: task 1 (scale, i = 0) is submitted here" in report


def test_arguments_are_staged_as_the_runtime_stages_them(m):
    m.task("scale", m.x, m.x, blocks=8, intent=INOUT)
    m.task("scale", m.x, m.y, blocks=7)
    x = X.copy()
    assert_array_equal(m.run(x), np.vstack([4 * X[:56], np.zeros((8, 8))]))
    assert_array_equal(x, X)
    assert "warning: nothing writes y[56, 0]" in m.session.summary()[0]
    assert_array_equal(m.run(x, x)[:56], 4 * X[:56])


def test_arguments_that_do_not_fit_are_refused(m):
    with pytest.raises(ArgumentError, match="takes 2 tensors and 0 scalars, not 1 tensors and 1"):
        m.run(y=1)
    with pytest.raises(ArgumentError, match="y must be a contiguous tensor of f32"):
        m.run(y=np.zeros(8, np.float16))


def test_the_orchestrator_reads_results_and_steers_by_them(m):
    m.task("scale", m.x, scratch := m.create())
    read = Apply("tensor.read", [scratch, sizes(0, 3)])
    branches = (m.body(lambda n=n: [n]) for n in (8, 0))
    m.add(If(Apply("eq", [read, 6]), *branches, [row := Variable("row")]))
    m.task("scale", m.x, m.y, row)
    m.let(Apply("tensor.write", [m.y, sizes(9, 1), Apply("floordiv", [-7, 2])]))
    expected = np.zeros_like(X)
    expected[8:16], expected[9, 1] = 2 * X[8:16], -3
    assert_array_equal(m.run(), expected)


@pytest.mark.parametrize(
    "operator, operands, error, message",
    [
        ("floormod", lambda x: [1, 0], ExecutionError, "division by zero"),
        ("tensor.read", lambda x: [x, sizes(64, 0)], KernelFault, r"\[64, 0\] is outside x"),
        ("tensor.reshape", lambda x: [x, sizes(3)], ExecutionError, "cannot be reshaped from"),
        ("array.get_element", lambda x: [sizes(1), -1], ExecutionError, "outside an array of 1"),
    ],
)
def test_the_orchestrators_errors_have_a_place(m, operator, operands, error, message):
    m.let(Apply(operator, operands(m.x)))
    with pytest.raises(error, match=f"model.py:100:1: error: .*{message}"):
        m.run()


def test_a_predicate_is_read_when_its_task_is_ready(m):
    first = m.task("scale", m.x, scratch := m.create())
    for row, operator in (0, "gt"), (8, "le"):
        test = DispatchTest(operator, scratch, sizes(0, 1), 1)
        m.task("rescale", m.x, m.y, row, predicate=test, after=[first])
    assert_array_equal(m.run()[:16], np.vstack([2 * X[:8], np.zeros((8, 8))]))
    m.task("half", m.x, m.y, 16, predicate=test)
    assert "the predicate in task 4 (half) reads scratch[0, 1]" in fault(m, "race")


def test_a_missing_dependency_in_a_manual_scope_is_a_race(m):
    scratch = m.create()
    manually(m, lambda: (m.task("scale", m.x, scratch, 8), m.task("half", scratch, m.y, 12)))
    assert fault(m, "race").splitlines() == [
        "model.py:20:5: error: race: pto.tload in task 2 (half) reads scratch[12, 0], "
        "and nothing orders it after task 1 (scale)",
        "model.py:11:5: note: pto.tstore in task 1 (scale) writes scratch[12, 0]",
        "model.py:101:1: note: task 1 (scale) is submitted here",
        "model.py:102:1: note: task 2 (half) is submitted here",
        "help: name task 1 in the `deps` of the later one",
    ]


@pytest.mark.parametrize("gathers", [True, False])
def test_a_parallel_loop_gathers_the_ids_of_all_its_tasks(m, gathers):
    scratch, carry = m.create(fill=0), Carry(0, Variable("id"), Variable("ids"), gathers)

    def scope():
        m.loop(64, 8, lambda i: [m.task("add", m.x, scratch, 0, blocks=8)], [carry])
        barrier = m.let(Apply("system.task_dummy", [carry.result]))
        m.task("scale", scratch, m.y, blocks=8, after=[barrier])

    manually(m, scope)
    if gathers:
        assert_array_equal(m.run(), 32 * X)
    else:
        assert "in task 1 (add, i = 0) adds to scratch[0, 0]" in fault(m, "race")


def test_the_runtime_does_not_order_a_write_after_a_read(m):
    m.task("scale", m.x, scratch := m.create())
    m.task("rescale", scratch, m.y)
    m.task("half", m.x, scratch, intent=INOUT)
    assert "does not make a writer wait for earlier readers" in fault(m, "race")


@pytest.mark.parametrize(
    "intent, is_tracked, races", [(NEW, False, False), (NONE, True, True), (OUT, False, True)]
)
def test_only_a_tracked_tensor_or_its_creator_orders_tasks(m, intent, is_tracked, races):
    m.task("scale", m.x, scratch := m.create(is_tracked=is_tracked), intent=intent, blocks=8)
    m.task("rescale", scratch, m.y, blocks=8)
    if races:
        fault(m, "race")
    else:
        assert_array_equal(m.run(), 4 * X)


def test_a_kernel_that_strays_from_its_view_escapes_the_runtimes_order(m):
    m.task("scale", m.x, rows(scratch := m.create(), 0, 8), 8)
    m.task("rescale", rows(scratch, 8, 8), m.y)
    assert "scratch[8, 0]" in fault(m, "race")


@pytest.mark.parametrize("apart, races", [(15, True), (16, False)])
def test_scalar_stores_of_two_tasks_must_not_share_a_cache_line(m, apart, races):
    for element in 0, apart:
        m.task("poke", m.x, m.y, element)
    if races:
        assert "64-byte lines" in fault(m, "race")
    else:
        assert np.flatnonzero(m.run()).tolist() == [0, 16]


def test_the_orchestrator_does_not_wait_for_a_manual_task(m):
    manually(m, lambda: m.task("scale", m.x, m.y))
    m.let(Apply("tensor.read", [m.y, sizes(1, 2)]))
    assert "model.py:101:1: error: race: the orchestrator reads y[1, 2]" in fault(m, "race")


TASKS = st.tuples(st.sampled_from(["scale", "add"]), st.integers(0, 5), st.sets(st.integers(0, 4)))


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(TASKS, min_size=2, max_size=5))
def test_races_are_those_that_comparing_all_pairs_finds(tmp_path_factory, session, tasks):
    m, expected, before = Model(tmp_path_factory.getbasetemp()), X.copy(), []
    m.session = session

    def scope():
        ids = []
        for number, (name, place, named) in enumerate(tasks):
            named, at = [n for n in named if n < number], slice(6 * place, 6 * place + 8)
            ids.append(m.task(name, m.x, m.y, at.start, number, after=[ids[n] for n in named]))
            before.append({*named}.union(*(before[n] for n in named)))
            expected[at] = number * X[at] + (expected[at] if name == "add" else 0)

    manually(m, scope)
    if any(
        abs(place - other) < 2 and "scale" in (name, kind) and earlier not in before[later]
        for later, (name, place, _) in enumerate(tasks)
        for earlier, (kind, other, _) in enumerate(tasks[:later])
    ):
        fault(m, "race", y=X.copy(), intent=INOUT)
    else:
        assert_array_equal(m.run(y=X.copy(), intent=INOUT), expected)


@pytest.fixture(scope="module")
def session():
    return Model(None).session


@pytest.mark.parametrize("first", ["padded", "half"])
def test_rows_with_no_value_are_harmless_in_scratch(m, launches, first):
    m.task(first, m.x, scratch := m.create())
    m.task("scale", scratch, more := m.create("more"))
    m.task("half", more, m.y)
    assert_array_equal(m.run()[:4], 8 * X[:4])
    assert launches.count(("scale", 1)) == 2
    assert launches[-2:] == [("scale", 1), ("half", 1)]


def test_doubt_ends_where_it_is_overwritten(m):
    m.task("padded", m.x, m.y)
    m.task("half", m.x, m.y, 4, intent=INOUT)
    assert_array_equal(m.run()[:8], 2 * X[:8])


def test_a_tile_with_no_value_that_reaches_an_output_is_blamed(m):
    m.task("padded", m.x, scratch := m.create())
    m.task("scale", scratch, m.y)
    report = fault(m, "uninit", y=(y := X.copy()), intent=INOUT)
    assert "model.py:31:5: error: uninit: pto.tstore reads %tstore_tile" in report
    assert "and that changes y[4, 0]" in report and "task 1 (padded)" in report
    assert_array_equal(y, X)


def test_of_two_causes_the_one_that_does_harm_is_blamed(m):
    m.task("padded", m.x, harmless := m.create("harmless"))
    m.task("half", m.x, scratch := m.create(), 8)
    m.task("rescale", harmless, both := m.create("both"))
    m.task("scale", scratch, both, 8, intent=INOUT)
    m.task("half", both, m.y, 12)
    report = fault(m, "uninit")
    assert "reads scratch[12, 0], which nothing has written, and that changes y[12, 0]" in report
    assert "model.py:102:1: note: scratch starts with no value" in report


def test_a_soft_barrier_needs_its_count_written(m):
    m.task("meet", m.create(), m.y, blocks=4)
    report = fault(m, "uninit")
    assert "model.py:60:5" in report and "reads scratch[0, 0], which nothing has written" in report


def test_a_soft_barrier_may_count_in_zeros_that_a_task_stored(m):
    m.task("scale", m.x, count := m.create(), number=0.0)
    m.task("meet", count, m.create("unused"), blocks=4)
    m.task("scale", m.x, m.y, blocks=8)
    assert_array_equal(m.run(), 2 * X)


def test_adding_to_an_output_reads_it(m):
    m.task("add", m.x, m.y, blocks=8)
    assert "reads y[0, 0], which nothing has written" in fault(m, "uninit")
    assert_array_equal(m.run(intent=INOUT), 2 * X + 7)


@pytest.mark.parametrize(
    "first, message", [("half", "nothing has written it"), ("padded", "which steers the tasks")]
)
def test_the_orchestrator_must_not_read_what_is_in_doubt(m, first, message):
    m.task(first, m.x, scratch := m.create())
    m.let(Apply("tensor.read", [scratch, sizes(5, 0)]))
    assert message in fault(m, "uninit")
