"""A run as JUnit XML, which most CI systems display."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from gradcheck.render import summary
from gradcheck.report import text
from gradcheck.report.results import Outcome, Run
from gradcheck.report.values import one_line, printable

# An undecided layer is no pass, and CI would show a skipped one as green.
TAGS: dict[Outcome, str] = {"failed": "failure", "undecided": "error", "excused": "skipped"}


def render(run: Run) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="gradcheck")
    for result in run.worst_first:
        case = _case(suite, result.report.name, result.seconds)
        if tag := TAGS.get(result.outcome):
            message = one_line(result.remark or text.finding(result.report))
            problem = SubElement(case, tag, type=result.report.verdict, message=message)
            problem.text = summary.describe(result)
    for name, message in _problems(run).items():
        SubElement(_case(suite, name), "error", message=one_line(message)).text = printable(message)
    suite.set("tests", str(len(suite)))
    for total, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(total, str(len(suite.findall(f"*/{tag}"))))
    suite.set("time", f"{run.seconds or 0:.3f}")
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode()


def _case(suite: Element, name: str, seconds: float = 0) -> Element:
    module, _, layer = one_line(name).partition(":")
    return SubElement(
        suite, "testcase", classname=module, name=layer or module, time=f"{seconds:.3f}"
    )


def _problems(run: Run) -> dict[str, str]:
    """All that makes the run fail without being one layer's result."""
    is_unfinished = run.interrupted or (run.exit_code != 0 and not (run.results or run.errors))
    return {**run.errors, **({"run": summary.tally(run)} if is_unfinished else {})}
