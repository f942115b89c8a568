import json as stdlib_json
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import click
import numpy as np
import pytest
from markdown_it import MarkdownIt

from gradcheck.model.example import Example
from gradcheck.render import github, html, json, junit, markdown, terminal, testcase
from gradcheck.report import Diagnosis, Mismatch, Report
from gradcheck.report.results import Result, Run
from gradcheck.report.values import told_apart
from tests.cli.project import ROOT

ODD = "<script>x</script> ``` | [a](b) *c* 100%0A, é\x00\x1b[2J\r\udc80\ufffe\n::error::y\n```"
EXAMPLE = Example({"x": np.array([[0.0, 1.0]]), "axis": -1}, (np.array([1.0]),))
WRONG = Report(
    "layers:norm",
    "wrong",
    "mpmath",
    0.41,
    reason="dx is off by 41%",
    location="layers.py:41",
    counterexample=EXAMPLE,
    mismatch=Mismatch("x", (0, 1), -0.7071, -0.5, np.array([[1, -0.7071]]), np.array([[1, -0.5]])),
    diagnosis=Diagnosis(
        "the sign is flipped",
        "axis = 0",
        ("w",),
        replace(EXAMPLE, inputs={**EXAMPLE.inputs, "axis": 0}),
    ),
    shrunk=True,
)
ODD_REPORT = replace(
    WRONG,
    name=ODD,
    reason=ODD,
    location=f"{ODD}:3",
    notes=(ODD,),
    modes={ODD: "wrong"},
    counterexample=Example({ODD: ODD}, mode=ODD),
    mismatch=replace(WRONG.mismatch, input=ODD),
    diagnosis=Diagnosis(ODD, ODD, (ODD,)),
)
ODD_RUN = Run([Result(ODD_REPORT, "failed", "new fault", ODD, ODD)], {ODD: ODD}, [ODD])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_failure_reads_at_a_glance():
    assert str(WRONG).splitlines() == [
        "WRONG  layers.py:41  layers:norm   dx is off by 41%  (mpmath)",
        "",
        "  smallest failing input  x = [[0., 1.]]   axis = -1   dy = [1.]",
        "  nearest passing input   axis = 0",
        "  dx[0, 1]                yours -0.7071   true -0.5",
        "  likely slip             the sign is flipped",
        "  passes when             axis = 0",
        "  right                   dw",
        "  replay                  with seed=0, or keep it with gradcheck.save_test",
    ]


def test_a_failure_of_a_large_network_still_fits_one_screen():
    def example(seed):
        random = np.random.default_rng(seed)
        return Example({f"w[{i}]": random.normal(size=(i, 3)) for i in range(60)})

    diagnosis = Diagnosis("slip " * 20, "when " * 20, tuple(example(0).inputs), example(1))
    report = replace(WRONG, location="/deep" * 20 + "/layers.py:41", diagnosis=diagnosis)
    lines = str(replace(report, counterexample=example(0))).splitlines()
    assert len(lines) <= 22
    assert max(map(len, lines)) <= 80


def test_close_numbers_show_the_digit_at_which_they_differ():
    assert told_apart(2.000000002, 2.0) == ("2.000000002", "2")


@pytest.mark.parametrize("renderer", [terminal, github, json, junit, markdown, html])
def test_no_control_character_gets_through(renderer):
    output = renderer.render(ODD_RUN)
    assert "\x1b[2J" not in output
    assert click.unstyle(output).replace("\n", "").isprintable()


def test_json_is_strict_and_keeps_text_exactly():
    nan = replace(ODD_REPORT, error=np.inf, mismatch=Mismatch("x", None, np.nan, 1.0))
    output = json.render(Run([Result(nan, "failed")]))
    (result,) = stdlib_json.loads(output, parse_constant=pytest.fail)["results"]
    assert result["name"] == ODD
    assert result["error"] > 1e308


def test_every_json_field_is_documented():
    def keys(node):
        return {*node, *(key for v in node.values() if isinstance(v, dict) for key in v)}

    document = stdlib_json.loads(json.render(Run([Result(WRONG, "failed")])))
    page = (ROOT / "docs/reports.md").read_text()
    assert not {
        key for key in keys(document) | keys(document["results"][0]) if f"`{key}`" not in page
    }


def test_junit_shows_nothing_but_a_pass_or_an_excuse_as_green():
    outcomes = ("failed", "undecided", "excused", "passed")
    run = replace(ODD_RUN, results=[Result(ODD_REPORT, outcome) for outcome in outcomes])
    suite = ElementTree.fromstring(junit.render(run)).find("testsuite")
    tags = [[child.tag for child in case] for case in suite]
    assert tags == [["failure"], ["error"], ["skipped"], [], ["error"]]
    assert [suite.get(total) for total in ("tests", "failures", "errors")] == ["5", "1", "2"]
    for unfinished in (Run([]), Run([Result(WRONG, "passed")], interrupted=True)):
        assert 'errors="1"' in junit.render(unfinished)


def test_users_text_is_never_a_workflow_command():
    annotation, error, stop, *log, resume = github.render(ODD_RUN).split("\n")
    assert re.fullmatch(r"::error file=[^:,]*,line=3,title=[^:,]*::.*100%250A.*", annotation)
    assert re.fullmatch(r"::error title=[^:,]*::.*", error)
    assert resume == f"::{stop.removeprefix('::stop-commands::')}::"
    assert resume not in log


def test_users_text_is_never_markdown():
    page = Page(MarkdownIt().enable("table").render(markdown.render(ODD_RUN)))
    tags = [tag for tag, _ in page.tags]
    assert set(tags) == {"h2", "p", "table", "thead", "tbody", "tr", "th", "td", "pre", "code"}
    assert (tags.count("td"), tags.count("pre")) == (6, 2)
    assert page.text.count("<script>x</script> ``` | [a](b) *c*") > 3


def test_the_page_is_self_contained_and_users_text_is_never_html():
    page = Page(html.render(ODD_RUN))
    assert "script" not in dict(page.tags)
    assert "<script>x</script>" in page.text
    assert all("src" not in a and a.get("href", "#")[0] == "#" for _, a in page.tags)


def shades(yours, true):
    report = replace(WRONG, mismatch=Mismatch("x", None, 0, 0, yours, true))
    cells = Page(html.render(Run([Result(report, "failed")]))).tags
    return [a["class"] for tag, a in cells if tag == "td" and "title" in a]


def test_the_map_shades_the_wrong_entries_alone():
    yours = np.array([[1.0, 2.0], [np.nan, 1 + 1e-15]])
    assert shades(yours, np.ones((2, 2))) == ["shade-5", "shade-0", "shade-0", "shade-5"]
    assert shades(np.array([1 + 1e-9, 1 + 1e-15]), np.ones(2)) == ["shade-0", "shade-5"]
    assert shades(np.array([np.inf, 1 + 1e-12]), np.ones(2)) == ["shade-0", "shade-5"]
    assert shades(np.array(2.0), np.array(1.0)) == ["shade-0"]


def test_the_map_of_a_large_gradient_is_bounded_and_loses_no_error():
    yours = np.ones((300, 200))
    yours[-1, -1] = 2
    assert shades(yours, np.ones((300, 200))) == ["shade-5"] * (48 * 48 - 1) + ["shade-0"]


def test_users_text_is_never_code_in_a_saved_test():
    namespace = {}
    exec(testcase.render(ODD_REPORT, ODD_REPORT.counterexample, "odd", print, ODD), namespace)
    assert namespace["EXAMPLE"]["inputs"] == {ODD: ODD}


def test_long_names_stay_within_80_columns_and_apart():
    package = "a_long_library.neural_networks"
    names = [
        f"{package}.layers:Dense",
        f"{package}.first.of_two_modules_with_one_name:Twin",
        f"{package}.second.of_two_modules_with_one_name:Twin",
        "layers:" + "Long" * 17,
    ]
    results = [Result(replace(WRONG, name=name), "failed", "new fault") for name in names[:3]]
    output = click.unstyle(
        terminal.render(Run([*results, Result(replace(WRONG, name=names[3]), "failed")]))
    )
    table = output[output.index("verdict  error") :]
    assert max(map(len, output.splitlines())) <= 80
    assert "mpmath  ...layers:Dense (new fault)" in table
    assert all(name in table for name in names[1:])
