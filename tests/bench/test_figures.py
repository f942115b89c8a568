"""Ratios, exponents and comparisons, from made-up timings."""

import json

import pytest

from gradcheck import UsageError
from gradcheck.bench import render, saved
from gradcheck.bench.comparison import compare
from gradcheck.bench.results import Goal, Growth, Race, Timings

SIZES = [100, 200, 400, 800, 1600]


def growth(forward, backward, name="layer"):
    return Growth(name, SIZES, *([1e-9 * n**k for n in SIZES] for k in (forward, backward)))


def run_of(seconds, yardstick=1.0):
    return Timings([Race("job", {"gradcheck": seconds, "torch": 100 * seconds})], yardstick)


@pytest.mark.parametrize(
    ("peers", "met", "shown"),
    [({"torch": 2.0}, True, "2x  met"), ({"torch": 1.9}, False, "MISSED"), ({}, None, "not run")],
)
def test_a_target_is_met_missed_or_not_run(peers, met, shown):
    race = Race("job", {"gradcheck": 1.0, "jax": 9.0, **peers}, Goal("torch", 2))
    assert race.met is met
    assert shown in render.as_text(Timings([race], 1.0), {}, [])
    assert json.loads(render.as_json(Timings([race], 1.0), {}, []))["results"][0]["met"] is met


@pytest.mark.parametrize(
    ("forward", "backward", "outgrows"),
    [(1, 1, False), (1, 2, True), (1, 1.5, True), (1.5, 1.5, False), (0.2, 1, False)],
)
def test_a_backward_that_outgrows_its_forward_stands_out(forward, backward, outgrows):
    result = growth(forward, backward)
    assert result.exponent(result.backward) == pytest.approx(backward)
    assert ("GROWS FASTER" in render.as_text(Timings([result], 1.0), {}, [])) == outgrows


@pytest.mark.parametrize(("passes", "met"), [(0.4, False), (0.6, True), (1.1, True)])
def test_native_passes_are_deducted_where_the_target_says_so(passes, met):
    race = Race("job", {"gradcheck": 1, "torch": 1, "passes": passes}, Goal("torch", 2, "passes"))
    assert race.met is met
    assert "torch, net" in render.as_text(Timings([race], 1.0), {}, [])


def test_one_size_gives_no_exponent():
    result = Growth("layer", [3], [1.0], [9.0])
    assert result.exponent(result.backward) is None
    assert not result.backward_outgrows


@pytest.mark.parametrize(
    ("runs", "too_slow"),
    [
        ([run_of(1.2)], False),
        ([run_of(2), run_of(2), run_of(2)], True),
        ([run_of(2), run_of(2), run_of(1.1)], False),  # noise that passes
        ([run_of(2, yardstick=2)], False),  # a slower machine
        ([run_of(1, yardstick=0.5)], False),  # a lucky yardstick
        ([run_of(4, yardstick=2)] * 3, True),
    ],
)
def test_only_a_lasting_slowdown_of_the_code_fails(runs, too_slow):
    later = iter(runs[1:])
    (change,) = compare(run_of(1), runs[0], 30, rerun=lambda names: next(later))
    assert change.too_slow == too_slow
    assert next(later, None) is None


def test_layers_are_compared_at_the_sizes_that_both_runs_reached():
    slower = Timings([Growth("layer", SIZES[:2], [1e-7, 2e-7], [3e-7, 6e-7])], 1.0)
    changes = compare(Timings([growth(1, 1)], 1.0), slower, None, rerun=None)
    assert {c.part: round(c.factor, 9) for c in changes} == {"forward": 1, "backward": 3}
    assert not any(change.too_slow for change in changes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_run_reads_back(tmp_path, encoding):
    run = Timings([*run_of(2).results, growth(1, 2, "couche é")], 0.5)
    path = tmp_path / "saved run.json"
    path.write_text(render.as_json(run, {}, []), encoding=encoding, newline="\r\n")
    assert [change.factor for change in compare(saved.load(path), run, 1, rerun=None)] == [1] * 3


@pytest.mark.parametrize(
    "text", ["", "[]", '{"results": [1], "yardstick": 1}', '{"results": [], "yardstick": 0}']
)
def test_another_file_is_refused(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(UsageError, match="not a saved benchmark"):
        saved.load(tmp_path / "other.json")


@pytest.mark.parametrize("results", [run_of(1).results, [growth(1, 2, r"_a$\b$<c>")]])
def test_plots_take_any_name(tmp_path, results):
    pytest.importorskip("matplotlib")
    render.plot(Timings(results, 1.0), tmp_path / "plot.svg")
    assert results[0].name[:3] in (tmp_path / "plot.svg").read_text()


def test_the_longest_names_fit_80_columns():
    seconds = {"gradcheck": 123e-6, "torch fast_mode": 456e-6}
    race = Race("check torch normalisation 1e6 bfloat16", seconds, Goal("matrix products", 0.8))
    machine = {"cpu": "a processor " * 5, "Python": "3.11.7", "gradcheck": "0.1.0"}
    assert max(map(len, render.as_text(Timings([race], 1.0), machine, []).splitlines())) <= 80
