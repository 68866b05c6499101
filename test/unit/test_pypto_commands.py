"""`ptoc pypto`, the plugin of pytest, and ptoc in the place of ptoas. None needs PyPTO here."""

import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType

import pytest
from command_tools import command
from official import need_ptoas
from pypto_programs import KERNELS, TILE, Model, X, kernel, scaling, transfer

import ptoc
from ptoc.diagnostics import Location, Unsupported
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.pypto import plugin
from ptoc.pypto.kernel_text import read_kernel
from ptoc.pypto.stand_in import assemble, install
from ptoc.tools.commands import pypto

pytest_plugins = ["pytester"]

RUN = """
import sys, pathlib, device
from pypto_programs import Model, X

def run(kernel):
    m = Model(pathlib.Path())
    m.task(kernel, m.x, m.y, blocks=8)
    device.execute(m.orchestration(), "a3", [X, y := X * 0])
    return y
"""


@pytest.fixture
def device(pytester, monkeypatch):
    """In the place of the bridge, a module that takes plain programs."""

    @contextmanager
    def diverted(execute):
        sys.modules["device"].execute = execute
        yield

    monkeypatch.setitem(sys.modules, "device", ModuleType("device"))
    for user in pypto, plugin:
        monkeypatch.setattr(user, "diverted", diverted)


def test_a_script_gets_its_arguments_and_a_table(device):
    Path("s.py").write_text(f"{RUN}\nprint(__name__, sys.argv[1:], run('scale')[1, 0])")
    result = command("ptoc pypto s.py -p a2a3 --help")
    assert result.stdout == "__main__ ['-p', 'a2a3', '--help'] 16.0\n"
    assert result.stderr.splitlines()[1].split()[:3] == ["scale", "1", "8"]
    Path("s.py").write_text("raise SystemExit(3)")
    command("ptoc pypto s.py", 3)


@pytest.mark.parametrize("handler", ["raise", "pass", "sys.exit(0)", "sys.exit(1)"])
def test_a_fault_shows_the_users_line_whatever_the_script_does_with_it(device, handler):
    Path("model.py").write_text("\n" * 30 + "    y[rows] = tile\n")
    Path("s.py").write_text(f"{RUN}\ntry: run('padded')\nexcept Exception: {handler}")
    report = command("ptoc pypto s.py", 1).stderr
    assert "model.py:31:5: error: uninit" in report and "\n    y[rows] = tile\n    ^\n" in report


def test_reports_use_the_users_loops_and_names():
    tile = f"%t_inline3__ssa_v1 = pto.alloc_tile valid_row = %c8 valid_col = %c8 : {TILE}"
    text = kernel("k", f"scf.for %i = %c0 to %c2 step %c1 {{ {tile} }}")
    module = read_kernel(text, "k.pto", loops={"k": [Location("model.py", 7, 1)]})
    [loop] = [op for op in module.walk() if op.name == "scf.for"]
    assert str(location_of(loop)) == "model.py:7:1"
    assert name_of(loop.body.block.first_op.results[0]) == "%t"


def test_tensors_of_four_bits_are_refused_as_the_versions_count_them_differently():
    text = kernel("k", transfer("tload", "%src", 8, 10)).replace("a2a3", "a5")
    text = text.replace("cols=8", "cols=32").replace("%number: f32", "%number: i32")
    with pytest.raises(Unsupported, match="4-bit values in GM"):
        read_kernel(text.replace("f32", "!pto.f4E2M1x2"), "k.pto")


def test_the_plugin_reports_what_a_harness_has_caught(device, pytester):
    tests = """
import pytest

@pytest.fixture(autouse=True)
def check_hardware_availability(): pytest.skip()

def test_right(): assert (run("scale") == 2 * X).all()

def test_caught():
    try: run("padded")
    except Exception: assert False

def test_expected():
    with pytest.raises(Exception): run("padded")

def test_plain(): assert 1 == 2
"""
    pytester.makepyfile(test_model=RUN + tests)
    result = pytester.runpytest_inprocess("-p", "ptoc.pypto")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(
        ["model.py:31:5: error: uninit*", "E *assert 1 == 2", "*= ptoc =*", "padded * 2 * 16 *"]
    )


@pytest.mark.parametrize(
    "module, message", [(None, "PyPTO cannot be imported"), (ModuleType("pypto"), "not as ptoc")]
)
def test_a_missing_or_changed_pypto_is_explained(pytester, monkeypatch, module, message):
    monkeypatch.setitem(sys.modules, "pypto", module)
    Path("s.py").touch()
    report = command("ptoc pypto s.py", 1).stderr
    assert message in report and "commit e2d0f78a" in report
    pytester.runpytest_inprocess("-p", "ptoc.pypto").stderr.fnmatch_lines([f"ERROR: *{message}*"])


def test_the_stand_in_takes_pyptos_flags(pytester):
    need_ptoas()
    root = Path(command("ptoc pypto --stand-in root").stdout.strip())
    flags = [
        "k.pto",
        "-o",
        "k.cpp",
        "--enable-insert-sync",
        "--pto-level=level3",
        "--pto-arch",
        "a3",
    ]

    def build(body):
        Path("k.pto").write_text(kernel("k", body))
        return subprocess.run([root / "ptoas.sh", *flags], capture_output=True, text=True)

    assert build(scaling()).returncode == 0
    cpp = Path("k.cpp").read_text()
    assert "AICORE void k(" in cpp and "set_flag" in cpp and "__global__" not in cpp
    os.remove("k.cpp")
    refused = build(scaling().replace("offsets = [%top,", "offsets = [%c4096,"))
    assert refused.returncode == 1 and "model.py:10:5: error: bounds" in refused.stderr
    assert not Path("k.cpp").exists()


def test_a_barrier_for_several_blocks_is_not_refused():
    barrier = """%six = arith.constant 6 : i32
      %counter = pto.castptr %dst : !pto.ptr<f32> -> !pto.ptr<i32>
      pto.syncall(%counter, %six : !pto.ptr<i32>, i32) mode = #pto.sync_all_mode<soft>,
        core_type = #pto.sync_core_type<aiv_only>"""
    assert "pto.syncall" in str(ptoc.compile(kernel("k", barrier)).export())


def test_the_stand_in_replaces_only_itself(pytester):
    for _ in range(2):
        command("ptoc pypto --stand-in root")
    Path("root/ptoas.sh").write_text("the vendor's")
    assert "holds a ptoas already" in command("ptoc pypto --stand-in root", 2).stderr
    assert Path("root/ptoas.sh").read_text() == "the vendor's"


def test_a_run_has_ptocs_repairs_only_if_the_build_for_hardware_would(device, monkeypatch):
    division = f"pto.tdivs ins(%number, %tload_tile : f32, {TILE}) outs(%tload_tile : {TILE})"
    body = scaling().replace("pto.tmuls", f"{division}\npto.tmuls")
    monkeypatch.setitem(KERNELS, "scale", body)
    Path("s.py").write_text(f"{RUN}\nassert run('scale')[1, 0] == 0.5")
    assert "error: alias: pto.tdivs" in command("ptoc pypto s.py", 1).stderr
    monkeypatch.setenv("PTOAS_ROOT", command("ptoc pypto --stand-in root").stdout.strip())
    command("ptoc pypto s.py")


POKE = "pto.store_scalar %number, %src[%offset] : !pto.ptr<f32>, f32\n"
FLUSH = """pto.cmo.cacheinvalid all #pto.address_space<gm>
pto.fence.barrier_all #pto.fence_scope<gm>"""


@pytest.mark.parametrize("flush", ["", FLUSH])
@pytest.mark.parametrize("stands_in", [False, True])
def test_a_run_has_ptocs_flushes_only_if_the_build_for_hardware_would(
    tmp_path, monkeypatch, flush, stands_in
):
    monkeypatch.setitem(KERNELS, "scale", POKE + flush + scaling())
    if stands_in:
        install(tmp_path)
        monkeypatch.setenv("PTOAS_ROOT", str(tmp_path))
    m = Model(tmp_path)
    m.task("scale", m.x, m.y)
    with nullcontext() if flush or stands_in else pytest.raises(ptoc.KernelFault, match="cache"):
        assert m.run(X.copy())[0, 0] == 4


def test_the_stand_in_changes_no_result_that_a_program_may_rely_on(tmp_path, monkeypatch):
    """The chip stores a column as one run, and a later kernel may read it so."""
    need_ptoas()
    type = TILE.replace("cols=8", "cols=1").replace(">", ", blayout=col_major>")
    store = transfer("tstore", "%dst", 8, 11).replace(TILE, type).replace("8x8x", "8x1x")
    store = store.replace("col = %c8", "col = %c1").replace("[%c8, %c8]", "[%c8, %c1]")
    body = transfer("tload", "%src", 8, 10) + store
    text = kernel("k", body)
    assert "TTRANS" in ptoc.compile(text).cpp
    by_hand = kernel("k", body.replace("pto.tstore", "pto.barrier <PIPE_ALL>\npto.tstore"))
    with pytest.raises(ptoc.KernelFault, match="whatever the stride"):
        ptoc.compile(by_hand, mode="manual").export()
    rare = f"%is = arith.cmpi eq, %row, %c4096 : index\nscf.if %is {{ {body} }}"
    for each in text, kernel("k", rare):
        with pytest.raises(ptoc.KernelFault, match="whatever the stride"):
            assemble(read_kernel(each, "k.pto"), synchronises=True)
    assert "TTRANS" not in assemble(read_kernel(text, "k.pto"), True, checks=False)[0]

    install(tmp_path)
    monkeypatch.setenv("PTOAS_ROOT", str(tmp_path))
    monkeypatch.setitem(KERNELS, "scale", body)
    (m := Model(tmp_path)).task("scale", m.x, m.y)
    with pytest.raises(ptoc.KernelFault, match="whatever the stride"):
        m.run()
