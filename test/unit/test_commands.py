"""`ptoc run`, `ptoc compile` and `ptoc-opt`, from the command line to the files they leave."""

import os
import pty
import resource
import shutil
import signal
import stat
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command_tools import EXAMPLES, RUN, SCALE, X, capped, command, files, prepare, refusal, start

import ptoc

SOFTMAX = f"{EXAMPLES}/softmax.py:softmax"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    prepare(tmp_path, monkeypatch)


@pytest.fixture
def racy():
    """The compiled kernel, less the flags that order each store after its product."""
    lines = ptoc.compile(SCALE).ir.splitlines()
    kept = (line for line in lines if "<PIPE_V>, <PIPE_MTE3>" not in line)
    Path("racy.mlir").write_text("\n".join(kept))


@pytest.mark.parametrize(
    "x", ["x.npy", "X.NPY", "x.bin", "x.bin:16x1024", "one.npz", "two.npz", "two.npz:x"]
)
def test_run_reads_each_format(x):
    shutil.copy("x.npy", "X.NPY")
    X.tofile("x.bin")
    np.savez("one.npz", X)
    np.savez_compressed("two.npz", other=X + 1, x=X)
    command(f"{RUN} --in x={x} --out y=y.npy:16x1024")
    assert np.array_equal(np.load("y.npy"), 2 * X)


def test_run_writes_each_format():
    command(f"{RUN} --in arg0=x.npy --out %y=y.bin:16384 --out x=same.npy")
    assert Path("y.bin").read_bytes() == (2 * X).tobytes()
    assert np.array_equal(np.load("same.npy"), X)
    command(f"{RUN} --in x=x.npy --out y=both.npz:file:16x1024 --out x=./both.npz")
    with np.load("both.npz") as both:
        assert np.array_equal(both["file"], 2 * X) and np.array_equal(both["x"], X)


def test_run_sends_only_the_array_to_standard_output():
    np.save("golden.npy", 2 * X)
    result = command(f"{RUN} --in x=x.npy --out y=- --expect y=golden.npy")
    assert result.stdout_bytes == (2 * X).tobytes()


def test_bf16_is_saved_as_its_bits():
    copying = SCALE.replace("f32", "bf16").replace("pto.tmuls", "//").replace("(%b", "(%a")
    np.save("x.npy", x := X.astype(ml_dtypes.bfloat16))
    command("ptoc run - --in rows=16 --in x=x.npy --out y=y.npy:16x1024", input=copying)
    assert np.array_equal(np.load("y.npy"), x.view(np.uint16))
    command("ptoc run - --in rows=16 --in x=y.npy --expect y=x.npy", input=copying)


def test_expect_reports_the_first_differences():
    np.save("golden.npy", golden := 2 * X)
    line = f"{RUN} --in x=x.npy --expect y=golden.npy"
    assert command(line).stdout == "y: all 16384 elements match\n"
    golden[3, 5:25] += 0.001
    np.save("golden.npy", golden)
    count, *shown, store, _, _ = refusal(line, 1).splitlines()
    assert store.startswith("scale.mlir:21:5: note: pto.tstore wrote y[3, 5] from %b")
    assert count == "y: 20 of 16384 elements differ" and len(shown) == 8
    assert shown[0] == f"  y[3, 5] is {2 * X[3, 5]!s}, expected {golden[3, 5]!s}"
    command(f"{line} --tolerance 1e-3")
    command(f"{line} --tolerance 1e-5", 1)


@pytest.mark.parametrize(
    ("golden", "report"),
    [(X.astype("f8"), "expected 16384 of float64"), (X * np.nan, "16384 of 16384 elements differ")],
)
def test_no_tolerance_hides_a_wrong_type_or_a_nan(golden, report):
    np.save("golden.npy", golden)
    assert report in refusal(f"{RUN} --in x=x.npy --expect y=golden.npy --tolerance 100", 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--in x=x.npy", "y (!pto.ptr<f32>) has no value: give --in y=FILE or --out y=FILE:SHAPE"),
        ("--in x=x.npy --out y=y.npy", "y (!pto.ptr<f32>) has no value"),
        ("--out x=a.npy:9 --out y=b.npy:9", "rows (index) has no value: give --in rows=NUMBER"),
        ("--in x=x.npy --out y=y.npy:16,1024", "write a shape as in 64x1024, not as 16,1024"),
        ("--in z=1", "a name among x, y, rows"),
        ("--in x", "expected NAME=VALUE"),
        ("--in x=", "expected the name of a file"),
        ("--in rows=1 --in arg2=2", "gives arg2 twice"),
        ("--in rows=1.5", "rows expects an integer, not '1.5'"),
        ("--out rows=r.npy", "rows (index) is not a pointer"),
        ("--in x=none.npy", "cannot read none.npy as float32 data: No such file"),
        ("--in x=x.npy:3x3", "cannot reshape"),
        ("--in x=x.npy --out x=z.npy:3x3", "different numbers of elements"),
        ("--out x=z.npy:8 --out y=./z.npy:8", "--out names ./z.npy twice"),
        ("--out x=z.npz:y:8 --out y=z.npz:8", "--out names z.npz twice"),
        ("--out y=y.npy:99999999999x99999999999", "do not fit in memory"),
        (
            "--in rows=8 --in x=f64.npy --out y=y.npy:8",
            "an array of f32 as x, not an array of float64",
        ),
        (f"--in rows={1 << 64} --in x=x.npy --out y=y.npy:8", "an integer that fits index"),
        ("--in rows=8 --in x=x.npy --out y=y.npy:8 --blocks 9999999", "1 to 1,048,576 blocks"),
        ("--blocks 0", "--blocks"),
    ],
)
def test_bad_usage_of_run_gives_status_2(options, cause):
    np.save("f64.npy", X.astype("f8"))
    assert cause in refusal(f"ptoc run scale.mlir {options}", 2)


@pytest.mark.parametrize("check", ["", "--no-check"])
def test_an_array_that_is_too_short_is_a_fault(check):
    message = refusal(f"{RUN} --in x=x.npy --out y=y.npy:15x1024 {check}", 1)
    assert message.startswith("scale.mlir:21:5: error: bounds:") and "%y" in message


def test_run_reports_a_race_unless_told_not_to(racy):
    line = "ptoc run racy.mlir --in rows=16 --in x=x.npy --out y=y.npy:16x1024"
    assert "error: race:" in refusal(line, 1)
    command(f"{line} --no-check")
    assert np.array_equal(np.load("y.npy"), 2 * X)


@pytest.mark.parametrize("order", [1, -1])
def test_no_output_appears_if_one_cannot_be_finished(order):
    Path("small.npy").write_text("kept")
    before, outputs = files(), ["--out x=small.npy", "--out y=large.npy:1000x1024"][::order]
    limits = {resource.RLIMIT_FSIZE: 1 << 20}
    assert "cannot write large.npy" in capped(f"{RUN} --in x=x.npy {' '.join(outputs)}", 2, limits)
    assert files() == before


def test_an_output_keeps_its_permissions_and_links():
    Path("private.mlir").touch(0o600)
    Path("link.mlir").symlink_to("private.mlir")
    command("ptoc compile scale.mlir -o link.mlir")
    assert Path("private.mlir").read_text() == ptoc.compile(SCALE).ir
    assert stat.S_IMODE(os.stat("private.mlir").st_mode) == 0o600


def test_a_python_kernel_takes_its_extents_from_the_arrays():
    np.save("golden.npy", np.exp(X) / np.exp(X).sum(axis=1, keepdims=True))
    command(f"ptoc run {SOFTMAX} --blocks 2 --in x=x.npy --expect y=golden.npy --tolerance 1e-5")
    command(f"ptoc profile {SOFTMAX} --in x=x.npy --in y_dim0=16")
    command(f"ptoc run {SOFTMAX} --in x=x.npy --in x_dim0=8 --out y=y.npy:16x1024")
    assert np.load("y.npy").any(axis=1).tolist() == [True] * 8 + [False] * 8
    X.tofile("flat.bin")
    assert "give --in x_dim0=" in refusal(f"ptoc run {SOFTMAX} --in x=flat.bin --in y=x.npy", 2)


def test_a_python_file_that_gives_no_kernel():
    Path("broken.py").write_text("x = 1\nx / 0\n")
    assert "broken.py:2:1: error: ZeroDivisionError" in refusal("ptoc compile broken.py:k", 1)
    assert "its kernels are: softmax" in refusal(f"ptoc compile {SOFTMAX}2", 1)
    assert "No such file" in refusal("ptoc compile none.py:k", 2)


def test_a_python_file_with_one_kernel_needs_no_name():
    named = command(f"ptoc compile {SOFTMAX}").stdout
    shutil.copy(EXAMPLES / "softmax.py", "softmax.PY")
    command("ptoc compile softmax.PY --output built/")
    assert Path("built/softmax.pto").read_text() == named
    assert "kernels.py:NAME" in refusal(f"ptoc compile {EXAMPLES}/bugs/kernels.py", 1)


def test_an_unknown_command_lists_the_known():
    assert "The commands are: check, compile" in refusal("ptoc scale.mlir", 2)


def test_compile_prints_what_the_api_gives():
    result = command("ptoc compile - --arch a5 --explain", input=SCALE)
    assert result.stdout == ptoc.compile(SCALE, "a5").ir
    assert result.stderr.startswith("<stdin>:16:3: remark:")


def test_compile_refuses_a_faulty_manual_kernel(racy):
    assert "error: race:" in refusal("ptoc compile racy.mlir -o out.mlir", 1)
    command("ptoc compile racy.mlir --no-check -o out.mlir")
    assert "error: race:" in refusal("ptoc check out.mlir", 1)
    command("ptoc compile racy.mlir --mode auto -o out.mlir")
    command("ptoc check out.mlir")


def test_compile_emits_cpp_through_ptoas(monkeypatch):
    cpp = command("ptoc compile scale.mlir --emit cpp").stdout
    assert "TMULS(" in cpp and "wait_flag(" in cpp
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert "pip install ptoas" in refusal("ptoc compile scale.mlir --emit cpp -o k.cpp", 1)


def test_opt_runs_the_passes_that_it_is_given():
    passes = "pto-double-buffer,pto-plan-memory,pto-insert-sync,pto-lower"
    result = command(f"ptoc-opt -p {passes} --print-ir-after-all -o out.mlir", input=SCALE)
    assert Path("out.mlir").read_text() == ptoc.compile(SCALE).ir
    headings = [line for line in result.stderr.splitlines() if line.startswith("//")]
    assert headings == [f"// IR after {name}" for name in passes.split(",")]
    assert "remark" in command("ptoc-opt scale.mlir -p pto-double-buffer --explain").stderr
    assert 'loc("scale.mlir":20:5)' in command("ptoc-opt scale.mlir --print-debuginfo").stdout
    manual = command("ptoc-opt scale.mlir -p pto-plan-memory,pto-insert-sync{mode=manual}")
    assert "addr =" in manual.stdout and "set_flag" not in manual.stdout


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("pto-nothing", "pto-nothing"),
        ("pto-lower{fast=1}", "fast"),
        ("pto-insert-sync{mode=never}", "never"),
        ("pto-insert-sync{mode=auto,manual}", "auto"),
        ("pto-insert-sync{mode=", "argument"),
        ("pto-lower;", "token"),
    ],
)
def test_opt_refuses_a_bad_pipeline(spec, cause):
    message = refusal(f"ptoc-opt scale.mlir -p {spec} -o out.mlir", 2)
    assert cause in message and "The passes are: pto-inline" in message


def test_opt_treats_each_part_alone():
    Path("parts.mlir").write_text(f"nonsense\n// -----\n{SCALE}")
    result = command("ptoc-opt parts.mlir --split-input-file", 1)
    assert "parts.mlir:1:1: error" in result.stderr and "@scale" in result.stdout
    refusal("ptoc-opt parts.mlir --split-input-file -o out.mlir", 1)


def test_opt_verifies_diagnostics_both_ways():
    line = "ptoc-opt --verify-diagnostics"
    command(line, input="nonsense // expected-error {{unknown op}}")
    message = command(line, 1, "nonsense // expected-error {{other}}").stderr
    assert "unexpected error: unknown op" in message and '"other" was not produced' in message


@pytest.mark.parametrize("line", ["ptoc run --out x=x.bin:8", "ptoc check --steps 999999999"])
def test_a_terminal_shows_progress_until_ctrl_c(line):
    Path("slow.mlir").write_text("""
        func.func @slow(%x: !pto.ptr<f32>) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %n = arith.constant 90000000 : index
          scf.for %i = %c0 to %n step %c1 { pto.barrier <PIPE_ALL> }
          return
        }""")
    before, (screen, terminal) = files(), pty.openpty()
    with start(f"{line} slow.mlir", stderr=terminal) as process, open(screen, "rb", 0) as shown:
        os.close(terminal)
        assert b"% after" in shown.read(100)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert shown.read(1000).endswith(b"\r\x1b[Kinterrupted\r\n")
    assert files() == before


@pytest.mark.parametrize("line", ["ptoc compile scale.mlir", "ptoc-opt scale.mlir"])
def test_a_closed_pipe_is_quiet(line):
    reader, writer = os.pipe()
    os.close(reader)
    with start(line, stdout=writer) as process:
        os.close(writer)
        assert process.stderr.read() == ""


def test_an_output_may_be_a_pipe():
    with start("ptoc compile scale.mlir -o /dev/stdout") as process:
        assert process.communicate() == (ptoc.compile(SCALE).ir, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["ptoc compile scale.mlir", "ptoc check scale.mlir"])
def test_a_full_disk_is_reported(line):
    with open("/dev/full", "w") as full, start(line, stdout=full) as process:
        message = process.stderr.read()
    assert "No space left" in message and "Traceback" not in message and process.returncode


@pytest.mark.parametrize("key", ["输入", "model.w", "0", "2x8", "a:b", "w/1", "007"])
def test_any_key_of_an_archive(key):
    np.savez("keys.npz", **{key: X, "other": X + 1})
    command(f"{RUN} --in x=keys.npz:{key} --out y=out.npz:{key}:16x1024")
    assert np.array_equal(np.load("out.npz")[key], 2 * X)
    command(f"{RUN} --in x=keys.npz:{key}:16384 --expect y=out.npz:{key}")


def test_many_files_compile_as_each_does_alone():
    Path("half.mlir").write_text(SCALE.replace("2.0", "0.5"))
    alone = [command(f"ptoc compile {name}.mlir").stdout for name in ("scale", "half")]
    assert alone[0] != alone[1]
    assert command("ptoc compile scale.mlir half.mlir").stdout == "// -----\n".join(alone)
    command("ptoc compile scale.mlir half.mlir -o out")
    command("ptoc compile half.mlir -o one/")
    written = [Path(path).read_text() for path in ("out/scale.pto", "out/half.pto", "one/half.pto")]
    assert written == [*alone, alone[1]]


def test_a_bad_file_does_not_stop_the_others():
    Path("bad.mlir").write_text(SCALE.replace("pto.tmuls", "pto.tmulz"))
    assert "bad.mlir:" in command("ptoc compile bad.mlir scale.mlir -o out", 1).stderr
    assert [path.name for path in Path("out").iterdir()] == ["scale.pto"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("scale.mlir scale.pto -o out", "would both be written"),
        ("other.mlir scale.pto -o .", "is an input"),
        ("other.mlir scale.pto -o x.npy", "cannot make the folder"),
        ("absent.mlir other.mlir", "cannot read absent.mlir"),
    ],
)
def test_many_files_overwrite_nothing(arguments, cause):
    for name in "scale.pto", "other.mlir":
        Path(name).write_text(SCALE)
    assert cause in refusal(f"ptoc compile {arguments}", 2)
