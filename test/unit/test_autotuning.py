"""`@pl.autotune`."""

import pickle

import numpy as np
import pytest

import ptoc
import ptoc.language as pl

Rows = pl.Tensor[[pl.DYNAMIC, 256], pl.DT_FP32]


@pl.jit
def scale(x: Rows, y: Rows, gain: float, rows: pl.STATIC):
    for top in pl.range(pl.get_block_idx() * rows, x.shape[0], pl.get_block_num() * rows):
        tile = pl.make_tile(pl.TileType([rows, 256], pl.DT_FP32))
        pl.load(tile, x, [top, 0])
        pl.mul(tile, tile, gain)
        pl.store(y, tile, [top, 0])


@pl.autotune(pl.Config.product(rows=[1, 16], blocks=[1, 8]))
@pl.jit
def tuned(x: Rows, y: Rows, gain: float, rows: pl.STATIC):
    scale(x, y, gain, rows)


def arrays(rows=256):
    return np.ones((rows, 256), np.float32), np.zeros((rows, 256), np.float32)


def over(*rows, **options):
    return pl.autotune(pl.Config.product(rows=rows), **options)(scale)


def test_it_runs_the_config_that_the_model_finds_fastest():
    x, y = arrays()
    timings = tuned.tune(x, y, 3.0).timings
    assert not y.any()
    times = [scale.profile(x, y, 3.0, **t.config.kwargs, blocks=t.config.blocks) for t in timings]
    assert [t.microseconds for t in timings] == sorted(each.microseconds for each in times)
    tuned(x, y=y, gain=3.0, check=False)
    assert (y == 3).all()
    assert tuned.best_config == timings[0].config == pl.Config({"rows": 16}, 8)


def test_what_does_not_fit_is_skipped_and_shown_with_the_reason():
    table = str(over(256, 100, 16).tune(*arrays(), 1.0)).splitlines()
    assert table[1].startswith("rows=16, blocks=1 ")
    assert "skipped: vec overflows" in table[2]
    assert "skipped: bounds" in table[3]


def test_if_nothing_fits_the_error_gives_each_reason():
    with pytest.raises(ptoc.CompileError, match=r"(?s)no config.*rows=256.*overflows.*rows=100"):
        over(256, 100)(*arrays(), 1.0)


def test_a_launch_may_give_the_blocks_or_work_them_out():
    x, y = arrays()
    tuned[3](x, y, 2.0)
    assert (y == 2).all()
    assert tuned.best_config.blocks == 3
    assert len(tuned.tune(x, y, 2.0, blocks=3).timings) == 2
    tuned[lambda given: len(given["x"]) // given["rows"]](x, y, 2.0)
    assert tuned.best_config == pl.Config({"rows": 16}, 16)


def test_the_key_says_when_to_search_again():
    by_shapes, never = over(1, 16), over(1, 16, key=[])
    assert by_shapes.tune(*arrays(), 1.0) is by_shapes.tune(*arrays(), 2.0)
    assert by_shapes.tune(*arrays(), 1.0) is not by_shapes.tune(*arrays(32), 1.0)
    assert never.tune(*arrays(), 1.0) is never.tune(*arrays(32), 1.0)
    by_x = over(1, 16, key=["x"])
    assert by_x.tune(*arrays(), 1.0) is not by_x.tune(*arrays(32), 1.0)


def test_keep_spares_the_search_some_configs():
    kernel = over(1, 16, keep=lambda given: given["rows"] <= len(given["x"]) // 32)
    assert [t.config.kwargs for t in kernel.tune(*arrays(), 1.0).timings] == [{"rows": 1}]
    with pytest.raises(ptoc.ArgumentError, match="leaves no config"):
        kernel(*arrays(8), 1.0)


def test_each_target_is_tuned_apart_and_pickles_by_name():
    kernel = pl.autotune(pl.Config.product(rows=[16, 224]))(scale)
    assert [len(kernel.on(a).tune(*arrays(448), 1.0).skipped) for a in ("a3", "a5")] == [1, 0]
    assert all(pickle.loads(pickle.dumps(each)) is each for each in (tuned, tuned.on("a5")))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: tuned(x, y, 1.0, 4), "`rows` is tuned"),
        (lambda x, y: tuned(x, y), "missing a required argument: 'gain'"),
        (lambda x, y: tuned(x, y, 1.0, other=1), "unexpected keyword"),
        (lambda x, y: tuned(x[:, :8], y, 1.0), "`x` must be"),
        (lambda x, y: tuned[0](x, y, 1.0), "a launch has 1 to"),
        (lambda x, y: over(1, key=["z"])(x, y, 1.0), "`key` names `z`"),
        (lambda x, y: pl.autotune([pl.Config({"gain": 1})])(scale)(x, y), "no STATIC parameter"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(ptoc.ArgumentError, match=message):
        call(*arrays())


def test_bad_decorations_are_refused():
    with pytest.raises(TypeError, match=r"at least one pl\.Config"):
        pl.autotune([{"rows": 1}])
    with pytest.raises(TypeError, match=r"above @pl\.jit"):
        pl.autotune([pl.Config()])(lambda: None)
