"""Bad or odd input gives the right result, or a quick error with its place and cause."""

import io
import json
import os
import random
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from command_tools import RUN, SCALE, X, capped, command, prepare, refusal

import ptoc
from ptoc.dialects.asm import limits

READERS = ["ptoc-opt", "ptoc compile", "ptoc run", "ptoc check", "ptoc profile"]
PRODUCT = "pto.tmuls ins(%a, %two : !tile, f32) outs(%b : !tile)"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    prepare(tmp_path, monkeypatch)


def function(*lines):
    """Its lines start at line 4."""
    constants = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index"
    return "\n".join(["func.func @f(%n: index) {", constants, *lines, "return }"])


def calls(depth, each=1, leaf=""):
    """Functions that each call the one before."""
    bodies = [leaf, *(f"call @f{i}() : () -> () " * each for i in range(depth))]
    return "\n".join(f"func.func @f{i}() {{ {body} return }}" for i, body in enumerate(bodies))


def aliases(count, spelling):
    return "#a0 = 1\n" + "".join(f"#a{i + 1} = {spelling.format(f'#a{i}')}\n" for i in range(count))


BAD_TEXTS = {
    "empty": ("", "1:1: error: expected a module"),
    "only comments": ("// nothing", "1:11: error: expected a module"),
    "truncated": (SCALE[: SCALE.index("outs(%b")], r"20:\d+: error: .*outs"),
    "unclosed string": ('module attributes {a = "' + "x" * 1000, "1:24: error: this string"),
    "binary": (b"\x93NUMPY\x01\x00" + random.Random(0).randbytes(999), "1:1: error: .*not UTF-8"),
    "UTF-16": (SCALE.encode("utf-16"), "1:1: error: this is not UTF-8 text"),
    "Latin-1 name": (function("%caf\xe9 = a").encode("latin-1"), "4:5: error: .*not UTF-8"),
    "undefined value": (SCALE.replace("%a, %two", "%a, %three"), "20:23: .*undefined value %three"),
    "value out of scope": (SCALE.replace("return", "return %row : index"), "23:10: .*undefined"),
    "undefined alias": (
        function("pto.alloc_multi_tile : !pto.multi_tile_buf<!t, count=2>"),
        "4:.*undefined alias !t",
    ),
    "undefined function": (function("call @g() : () -> ()"), "4:1: error: .*@g"),
    "empty shape": (SCALE.replace("vec, 8x", "vec, 0x"), "2:22: error: .*positive"),
    "unreadable shape": (SCALE.replace("vec, 8x", f"vec, {10**30}x"), "2:22: .*expected a size"),
    "long number": (function(f"arith.constant {'9' * 9999} : index"), "4:.*number cannot be read"),
    "wide integer": (function("arith.constant 1 : i99999999999"), "4:20: .*1 to 128 bits"),
    "huge constant": (function(f"arith.constant dense<0> : vector<{10**12}xi16>"), "4:27: .*4,096"),
    "deep regions": (function("scf.execute_region {" * 5000), "4:.*nested more than 64 deep"),
    "deep modules": ("module {" * 5000, "1:.*nested more than 64 deep"),
    "deep attribute": ("#a = " + "[" * 5000, "1:.*nested"),
    "deep type": ("!a = " + "tuple<" * 5000, "1:.*nested"),
    "deep location": (function("arith.constant true loc(" + '"a"(' * 5000), "4:.*nested"),
    "circular location": (function("arith.constant true loc(#a)") + "\n#a = loc(#a)", "6:.*nested"),
    "deep aliases": (aliases(5000, "[{}]"), "66:1: error: #a65 is nested more than 64 deep"),
    "doubling aliases": (aliases(60, "[{0}, {0}]"), r"\d+:1: error: .* over 65,536 characters"),
    "deep calls": (calls(500), r"\d+:\d+: error: calls and regions are nested more than 64 deep"),
    "repeated block": (function("cf.br ^a", "^a: return", "^a:"), r"6:1: .*\^a is defined twice"),
    "unknown predicate": (
        function('"arith.cmpi"(%n, %n) <{predicate = 10}> : (index, index) -> i1'),
        "4:1: error: arith.cmpi has an unknown predicate",
    ),
    "many lines": ("//\n" * 3_000_000, "1:1: error: .*2,000,000 lines"),
    "long name": ("a" * 100_000, "1:1: error: unknown op"),
    "long type": (f"!a = !pto.ptr<{'1x' * 1_000_000}>", "1:14: error: .*4,096 characters"),
    "many blocks": (function(*(f"cf.br ^b{i} ^b{i}:" for i in range(1000))), "1:.*1,000 blocks"),
}


@pytest.mark.parametrize("name", BAD_TEXTS)
def test_bad_text_is_refused_by_the_api_and_each_command(name):
    text, report = BAD_TEXTS[name]
    Path("bad.mlir").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(ptoc.CompileError, match=f"^bad.mlir:{report}"):
        ptoc.compile(Path("bad.mlir"))
    for reader in READERS if len(text) < 5000 else READERS[:1]:
        message = refusal(f"{reader} bad.mlir", 1)
        assert re.match(f"bad.mlir:{report}", message) and len(message) < 600


def test_a_kernel_cut_off_anywhere_is_refused():
    for end in range(0, SCALE.rindex("}"), 3):
        with pytest.raises(ptoc.CompileError, match=r"^<kernel>:\d+:\d+: error"):
            ptoc.parse(SCALE[:end])


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("file", "cause"), [("none.mlir", "No such file"), (".", "Is a directory")]
)
def test_a_file_that_cannot_be_read(reader, file, cause):
    assert f"cannot read {file}: {cause}" in refusal(f"{reader} {file}", 2)


ENDLESS = "%t = arith.constant true scf.while : () -> () { scf.condition(%t) } do { scf.yield }"
STUCK = """scf.while (%i = %c1, %other = %c0) : (index, index) -> (index, index) {
  %go = arith.cmpi ne, %i, %c0 : index
  scf.condition(%go) %other, %i : index, index
} do {
^body(%a: index, %j: index):
  %next = arith.addi %j, %n : index
  %more = arith.addi %a, %c1 : index
  scf.yield %next, %more : index, index
}"""
BAD_KERNELS = {
    "absurd shape": (SCALE.replace("8x1024", f"{10**9}x1024"), r"1\d:\d+: error"),
    "absurd address": (
        function(
            f"%a = arith.constant {1 << 62} : i64",
            "%t = pto.alloc_tile addr = %a : !pto.tile_buf<vec, 8x8xf32>",
            "pto.tabs ins(%t : !pto.tile_buf<vec, 8x8xf32>) outs(%t : !pto.tile_buf<vec, 8x8xf32>)",
        ),
        f"[56]:1: error: .*{1 << 62}",
    ),
    "recursion": (function("call @f(%n) : (index) -> ()"), "4:1: error: @f calls itself"),
    "doubling calls": (calls(50, 2, "pto.barrier <PIPE_V>"), r"\d+:.*more than 200,000 ops"),
    "division by zero": (function("arith.divsi %c1, %n : index"), "4:1: error: .*by zero"),
    "remainder by zero": (function("arith.remui %c1, %c0 : index"), "4:1: error: .*by zero"),
    "zero step": (function("scf.for %i = %c0 to %c1 step %n {}"), "4:1: error: .*step"),
    "long loop": (
        function(f"%m = arith.constant {1 << 62} : index", "scf.for %i = %c0 to %m step %c1 {}"),
        "5:1: error: .*100,000,000",
    ),
    "endless while": (function(ENDLESS), "4:26: error: .*never end"),
    "stuck counter": (function(STUCK), "4:1: error: .*never end"),
    "endless branch": (function("cf.br ^a", "^a: cf.br ^a", "^b:"), "5:5: error: .*2,000,000"),
}


@pytest.mark.parametrize("name", BAD_KERNELS)
def test_a_kernel_that_cannot_finish_is_stopped(name):
    text, report = BAD_KERNELS[name]
    Path("bad.mlir").write_text(text)
    assert re.match(f"bad.mlir:{report}", capped("ptoc run bad.mlir --in n=0", 1))


def test_a_check_refuses_absurd_strides_and_tiles_in_gm():
    far = SCALE.replace("strides = [%cols,", "strides = [%far,").replace("step %c8", "step %c1")
    far = far.replace("  %two =", f"  %far = arith.constant {2**33 + 1} : index %two =")
    Path("far.mlir").write_text(far)
    assert "far.mlir:21:5: error: ptoc cannot check" in capped("ptoc check far.mlir --in rows=9", 1)
    with pytest.raises(ptoc.Unsupported, match="cannot check a function that takes"):
        ptoc.compile("func.func @f(%t: !pto.tile_buf<gm, 8x8xf32>) { return }").check()


def test_a_value_that_may_be_any_of_too_many_tiles():
    merge = "%t{0} = pto.alloc_tile : !tile %m{1} = arith.select %go, %m{0}, %t{0} : !tile"
    first = "%go = arith.cmpi eq, %rows, %c0 : index %m0 = pto.alloc_tile : !tile"
    product = chain(first, merge, 300) + PRODUCT.replace("%a", "%m300")
    with pytest.raises(ptoc.Unsupported, match=r"%m\d+ may be any of more than 256 buffers"):
        ptoc.compile(SCALE.replace(PRODUCT, product))


def test_a_text_that_is_too_long_is_not_read_to_its_end():
    with open("huge.mlir", "wb") as sparse:
        sparse.truncate(1 << 33)
    assert "at most 67,108,864 characters" in capped("ptoc-opt huge.mlir --split-input-file", 1)
    os.remove("huge.mlir")


def test_the_limit_on_ops(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPS", 4)
    ptoc.parse(function())
    with pytest.raises(ptoc.CompileError, match="5:1: error: a module holds at most 4 ops"):
        ptoc.parse(function("arith.constant true"))
    with pytest.raises(ptoc.CompileError, match="5:1: error: a module holds at most 4 aliases"):
        ptoc.parse(aliases(4, "1"))


def test_a_tile_whose_size_would_outgrow_64_bits_is_refused():
    with pytest.raises(ptoc.CompileError, match="a tile has at most 1,099,511,627,776 elements"):
        ptoc.parse(function(f"pto.alloc_tile : !pto.tile_buf<vec, {2**63 - 1}x16xf32>"))


def test_the_manual_gives_the_limits():
    manual = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    for name, value in vars(limits).items():
        assert not name.startswith("MAX_") or f"| {value:,}" in manual


def chain(first, step, count):
    return "\n".join([first, *(step.format(i, i + 1) for i in range(count)), ""])


DEPTH, MANY = limits.MAX_NESTING - 4, 1100
ODD_PRODUCTS = {
    "nested loops": chain("", "scf.for %i{} = %c0 to %c1 step %c1 {{" + PRODUCT, DEPTH)
    + "}" * DEPTH,
    "nested branches": "%t = arith.cmpi ne, %rows, %c0 : index\n"
    + f"scf.if %t {{ {PRODUCT}" * DEPTH
    + f"}} else {{ {PRODUCT} }}" * DEPTH,
    "a chain of views": chain(
        "%v0 = pto.treshape %a : !tile -> !tile",
        "%v{1} = pto.treshape %v{0} : !tile -> !tile",
        MANY,
    )
    + PRODUCT.replace("%a", f"%v{MANY}"),
    "a chain of squares": chain(
        "%s0 = arith.constant 3 : index", "%s{1} = arith.muli %s{0}, %s{0} : index", MANY
    )
    + f"%t = arith.cmpi ne, %s{MANY}, %c0 : index scf.if %t {{ {PRODUCT} }}",
    "many tiles live at once": chain(
        "",
        "%t{0} = pto.alloc_tile : !small pto.texpands ins(%two : f32) outs(%t{0} : !small)",
        MANY,
    )
    + chain(PRODUCT, "pto.tabs ins(%t{0} : !small) outs(%t{0} : !small)", MANY),
}


@pytest.mark.parametrize("name", ODD_PRODUCTS)
def test_odd_but_legal_kernels_give_the_right_result(name):
    small = "!small = !pto.tile_buf<vec, 1x8xf32>\n"
    Path("scale.mlir").write_text(small + SCALE.replace(PRODUCT, ODD_PRODUCTS[name]))
    capped(f"{RUN} --in x=x.npy --out y=y.npy:16x1024")
    assert np.array_equal(np.load("y.npy"), 2 * X)


COMMENTED = SCALE.replace("  return", "  // 把结果写回全局内存，表\n  return")  # noqa: RUF001
SAVED_AS = {
    "CRLF": SCALE.replace("\n", "\r\n").encode(),
    "CR": SCALE.replace("\n", "\r").encode(),
    "BOM": SCALE.encode("utf-8-sig"),
    "Chinese comments": COMMENTED.encode(),
    "GBK comments": COMMENTED.encode("gbk"),
    "tabs": SCALE.replace(" ", "\t").encode(),
    "no final newline": SCALE.rstrip().encode(),
    "a comment at the very end": SCALE.encode() + b"// end",
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it(name):
    path, clean = Path("内核", "缩放é.pto"), ptoc.compile(SCALE).ir
    path.parent.mkdir()
    path.write_bytes(SAVED_AS[name])
    assert ptoc.compile(path).ir == clean
    assert command(f"ptoc compile {path}").stdout == clean
    assert command("ptoc compile -", input=SAVED_AS[name]).stdout == clean
    located = command(f"ptoc-opt {path} --print-debuginfo").stdout
    assert ptoc.compile(located).ir == clean


def test_a_path_that_is_not_utf8():
    name = os.fsdecode("缩放.pto".encode("gbk"))
    Path(name).write_text(SCALE)
    assert "proved" in command(f"ptoc check {name}").stdout
    assert ".pto" in command(f"ptoc-opt {name} --print-debuginfo").stdout


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (read_only(np.zeros_like(X)), "read-only"),
        (np.zeros((16, 2048), "f4")[:, ::2], "a strided one"),
        (np.zeros_like(X, order="F"), "a Fortran-ordered one"),
        (np.zeros_like(X, ">f4"), "byte order"),
        (np.zeros_like(X, object), "an array of object"),
        ([0.0] * X.size, "not list"),
    ],
)
def test_an_array_that_a_kernel_cannot_write(y, cause):
    with pytest.raises(ptoc.PtocError, match=rf"^<kernel>:\d+:\d+: error: .*{cause}"):
        ptoc.compile(SCALE)(X, y, 16)
    assert not np.any(y)


def test_a_read_only_or_unaligned_array_may_be_read():
    x = np.frombuffer(b"\0" + X.tobytes(), "f4", offset=1)
    ptoc.compile(SCALE)(x, y := np.zeros_like(X), 16)
    assert np.array_equal(y, 2 * X)


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">f4")])
def test_a_file_in_another_order_is_read_as_numpy_reads_it(x):
    np.save("x.npy", x)
    command(f"{RUN} --in x=x.npy --out y=y.npy:16x1024")
    assert np.array_equal(np.load("y.npy"), 2 * X)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(("save", "file"), [(np.save, "p.npy"), (np.savez, "p.npz")])
def test_a_pickle_is_never_loaded(save, file):
    save(file, np.array([Trap()]))
    assert f"cannot read {file}" in refusal(f"{RUN} --in x={file}", 2)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(("save", "file"), [(np.save, "d.npy"), (np.savez_compressed, "d.npz")])
def test_damaged_array_files(save, file):
    save(stream := io.BytesIO(), X[0, :8])
    whole, rng = stream.getvalue(), random.Random(0)
    Path("k.mlir").write_text("func.func @f(%x: !pto.ptr<f32>, %unset: index) { return }")
    for _ in range(60):
        at = rng.randrange(len(whole))
        Path(file).write_bytes(whole[:at] + rng.choice([b"", rng.randbytes(1) + whole[at + 1 :]]))
        message = command(f"ptoc run k.mlir --in x={file}", 2).stderr
        assert f"cannot read {file}" in message or "unset (index) has no value" in message


def test_a_raw_file_with_half_an_element():
    Path("x.bin").write_bytes(bytes(6))
    assert "6 bytes are not a whole number of elements" in refusal(f"{RUN} --in x=x.bin", 2)


WRITERS = [
    "ptoc compile scale.mlir -o {}",
    "ptoc-opt scale.mlir -o {}",
    f"{RUN} --in x=x.npy --out x=first.npy --out y={{}}:16x1024",
    "ptoc profile scale.mlir --in rows=16 --trace first.json --html {}",
]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("./scale.mlir", "is an input"),
        ("soft", "is an input"),
        ("hard", "is an input"),
        (".", "it is a folder"),
        ("none/out", "its folder does not exist"),
        ("x.npy/out", "its folder does not exist"),
        ("n" * 300, "too long"),
    ],
)
def test_an_output_that_must_not_or_cannot_be_written(writer, output, cause):
    os.symlink("scale.mlir", "soft")
    os.link("scale.mlir", "hard")
    assert cause in refusal(writer.format(output), 2)


def test_an_output_never_replaces_an_array_that_is_read():
    assert "is an input" in refusal(f"{RUN} --in x=x.npy --out y=x.npy:16x1024", 2)
    assert "is an input" in refusal(f"{RUN} --expect y=x.npy --out y=x.npy", 2)


def test_names_from_a_kernel_stay_text_in_the_page_and_the_trace():
    def tags(name):
        text = SCALE.replace("@scale", f'@"{name}"').replace(
            PRODUCT, f'{PRODUCT} loc("{name}":1:1)'
        )
        line = "ptoc profile - --in rows=16 --html page.html --trace trace.json"
        command(line, input=text.replace("outs(%a : !tile)", f"outs(%a : !tile) // {name}"))
        assert name in json.dumps(json.loads(Path("trace.json").read_text()))
        parser, found = HTMLParser(), []
        parser.handle_starttag = lambda tag, _: found.append(tag)
        parser.feed(Path("page.html").read_text("utf-8"))
        return found

    assert tags("</script></title><b>bold</b><!--") == tags("plain")


def test_a_generic_loop_with_no_operands():
    with pytest.raises(ptoc.CompileError, match=r"scf\.for"):
        ptoc.parse('func.func @f() {\n"scf.for"() : () -> ()\nreturn\n}')


def test_a_tile_that_claims_more_than_any_memory():
    text = """
    !t = !pto.tile_buf<vec, 2147483648x64xf32, valid=1x64>
    func.func @f() {
      %at = arith.constant 0 : i64
      %zero = arith.constant 0.0 : f32
      %t = pto.alloc_tile addr = %at : !t
      pto.texpands ins(%zero : f32) outs(%t : !t)
      return
    }"""
    assert ptoc.compile(text, mode="manual")() is None


def test_a_scalar_of_f64():
    text = "func.func @f(%x: f64) -> f64 {\n%y = arith.addf %x, %x : f64\nreturn %y : f64\n}"
    assert ptoc.compile(text)(0.1).tolist() == [0.2]
