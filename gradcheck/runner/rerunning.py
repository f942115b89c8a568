"""Keeping the failure of a recorded layer as a test. Only its program can make the layer again."""

import os
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

from gradcheck.discover import Found, Further, load_config
from gradcheck.discover.config import Config
from gradcheck.errors import UsageError
from gradcheck.model.codec import decode_example
from gradcheck.model.example import Example
from gradcheck.model.paths import relative
from gradcheck.pipeline import replay_spec
from gradcheck.render import testcase
from gradcheck.report import GradientError, Report
from gradcheck.runner.audits import Plan, run_on_layers
from gradcheck.runner.programs import Program, after_program
from gradcheck.runner.tasks import portable_report
from gradcheck.runner.worker import Limits
from gradcheck.saving import write_test

__tracebackhide__ = True
LIMITS = Limits(timeout=300, memory=4096)


def save_rerun(folder: Path, program: Program, report: Report) -> Path:
    assert report.counterexample is not None
    name = testcase.identifier(report.name)
    start = Path(relative(Path.cwd(), folder.resolve())).as_posix()
    target = {"layer": report.name, "folder": start, **vars(program)}
    return write_test(
        folder, name, testcase.render(report, report.counterexample, name, rerun_saved, target)
    )


def rerun_saved(target: dict[str, Any], example: Any, test_file: str) -> Report:
    """What a saved test calls. Saved tests outlive versions, so this signature is fixed."""
    name, folder = target["layer"], Path(test_file).resolve().parent / target["folder"]
    program = Program(target["words"], target["is_module"], target["steps"], target["frameworks"])
    plan = Plan((), load_config(folder), seed=0, max_examples=1, jobs=1, limits=LIMITS)
    job = partial(_replayed, name, decode_example(example))
    answer, aftermath = after_program(
        program, plan, job, os.environ, cwd=folder, stdin=subprocess.DEVNULL
    )
    if not isinstance(answer, Report):
        cause = " ".join(aftermath.errors.values()) or answer or "The program no longer uses it."
        raise UsageError(f"{name} could not be judged again. {cause}")
    if answer.verdict != "pass":
        raise GradientError(answer)
    return answer


def _replayed(name: str, example: Example, plan: Plan) -> Any:
    task = partial(_replay, plan.config, example)
    answers = run_on_layers(plan, {name: task}.get, lambda done, total: None)
    return answers.finished[name].answer if name in answers.finished else answers.errors.get(name)


def _replay(config: Config, example: Example, found: Found) -> Report:
    spec, _ = Further.of(example).added_to(config.apply(found.spec))
    return portable_report(replay_spec(spec, example))
