"""The derivatives of scientific code are found and judged, with no hint."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

from gradcheck import (
    Call,
    GradientError,
    Spec,
    UsageError,
    audit,
    floats,
    methods_of,
    record,
    save_test,
)
from gradcheck.discover import Config, find, load_config, modules
from gradcheck.pipeline import audit_spec
from gradcheck.runner.selection import select
from tests.discover.test_styles import STYLES, checked_by, layer, planted
from tests.engine.layers import unshrunk

RIGHT = {
    "fun": "x",
    "jac": "x",
    "wave_residual": "p",
    "squares_fun": "x",
    "pendulum_rhs": "y",
    "decay_model": "height rate",
    "logistic_loss": "pred",
    "Log": "p",
    "Log.deriv": "p",
    "Log.inverse": "z",
    "Cauchy.rho": "z",
    "Logit.loglike": "params",
    "Logit.score": "params",
    "Plane.evaluate": "slope_x slope_y level",
}
PLANTED = [
    ("fun", "slope[1:] += 2 * a", "slope[1:] += 2 * b"),
    ("jac", "diagonal[1:] += 2 * a", "diagonal[1:] += a"),
    ("wave_residual", "t * swing, swing", "swing, t * swing"),
    ("squares_fun", "A.T @ (A @ x - b)", "A.T @ (A @ x + b)"),
    ("pendulum_rhs", "[[0, 1], [-np.cos(y[0]), -drag]]", "[[0, -np.cos(y[0])], [1, -drag]]"),
    ("decay_model", "x**2 * bell**2", "x**2 * bell"),
    ("logistic_loss", "p * (1 - p)", "p * (1 + p)"),
    ("logistic_loss", "return p - y", "return y - p"),
    ("Log.deriv", "return -1 /", "return 1 /"),
    ("Log.inverse", "z: np.exp(z)", "z: np.expm1(z)"),
    ("Cauchy.rho", "z / (1 + (z / self.c) ** 2)", "z / (1 + (z / 2) ** 2)"),
    ("Logit.loglike", "(self.y - self._mean(params))", "(self.y + self._mean(params))"),
    ("Logit.score", "mean * (1 - mean)", "mean"),
    ("Plane.evaluate", "[x, y, 1.0]", "[y, x, 1.0]"),
]
OWN = """
import numpy as np

class Spring:
    def energy(self, x):
        return np.cosh(x)

    def pull(self, x):
        return 2 * np.sinh(x)
"""


def judged(*pair, **options):
    return unshrunk(Spec(*pair, **options), max_examples=5)


def imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_every_derivative_is_found_and_nothing_else():
    found = find(*modules(str(STYLES / "formulas.py")))
    assert {each.name.partition(":")[2] for each in found} == set(RIGHT)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_derivative_passes(name):
    spec = layer(f"formulas:{name}")
    report = audit_spec(spec, max_examples=6)
    assert report.verdict == "pass", report
    assert checked_by(spec) == set(RIGHT[name].split())


@pytest.mark.parametrize(("name", "right", "wrong"), PLANTED)
def test_a_planted_fault_is_found(name, right, wrong, tmp_path):
    report = unshrunk(planted(f"formulas:{name}", right, wrong, tmp_path), max_examples=15)
    assert report.verdict == "wrong", report


@pytest.mark.parametrize(("name", "fault"), [("jac", PLANTED[0]), ("Logit.score", PLANTED[11])])
def test_a_right_hessian_is_not_blamed_for_its_gradient(name, fault, tmp_path):
    report = audit_spec(planted(f"formulas:{name}", *fault[1:], tmp_path))
    assert (report.verdict, "correct that first" in report.reason) == ("inconclusive", True)


def test_a_gradient_that_counts_on_symmetry_is_neither_passed_nor_accused():
    def fun(x, A):
        return x @ A @ x / 2

    def jac(x, A):
        return A @ x

    report = judged(fun, jac)
    assert (report.verdict, "symmetric A" in report.reason) == ("inconclusive", True)


def test_the_derivative_by_another_argument_does_not_pass():
    def residual(x, p):
        return x - p

    def jac(x, p):
        return -np.eye(len(x))

    assert judged(residual, jac).verdict != "pass"
    assert judged(residual, jac, wrt=["p"]).verdict == "pass"


def test_a_misshapen_hessian_is_not_cleared_at_length_one():
    def jac(x):
        return x**3

    def hess(x):
        return np.diag(3 * x**2)[:1]

    assert judged(jac, hess).verdict == "inconclusive"
    assert judged(jac, hess, inputs={"x": floats("3")}).verdict == "wrong"


def test_finite_differences_need_a_tolerance():
    def jac(x):
        return np.sin(x)

    def hess(x):
        return (jac(x + 1e-5) - jac(x - 1e-5)) / 2e-5

    assert "finite differences" in judged(jac, hess).reason
    assert judged(jac, hess, inputs={"x": floats("n", -1, 1)}, rtol=1e-6).verdict == "pass"


class Tails:
    def __call__(self, p):
        return -np.abs(p)

    def deriv(self, p):
        return -np.sign(p)

    def inverse(self, z):
        return np.abs(z)

    def inverse_deriv(self, z):
        return -np.ones_like(z)

    def bell(self, z):
        return np.exp(-z * z)

    def bell_deriv(self, z):
        return -2 * np.clip(z, -7, 7) * np.exp(-np.minimum(z * z, 49))


@pytest.mark.parametrize(("name", "span"), [("inverse", "-1000, -1e-09"), ("bell", "-3.25, 3.25")])
def test_unmeant_inputs_are_left_out_and_named(name, span):
    report = audit(*methods_of(Tails, name, f"{name}_deriv"), max_examples=8)
    assert any(f"[{span}]" in note for note in report.notes), report.notes


def test_a_class_says_which_derivatives_its_result_leaves_out():
    assert "bell_deriv, inverse_deriv" in " ".join(judged(Tails).notes)
    with pytest.raises(UsageError, match="no method named 'nope'"):
        methods_of(Tails, "bell", "nope")


def test_recorded_models_keep_their_data_and_their_number_of_unknowns(monkeypatch):
    monkeypatch.setitem(sys.modules, "formulas", module := imported(STYLES / "formulas.py"))
    rng = np.random.default_rng(0)
    model, t = module.Logit(rng.integers(2, size=6) * 1.0, rng.normal(size=(6, 2))), np.arange(5.0)
    with record() as specs:
        for params in rng.normal(size=(2, 2)):
            model.score(params), model.hessian(params)
        module.wave_jacobian(np.arange(1.0, 5), t, t)
    names = [spec.name.rpartition(":")[2] for spec in specs]
    assert names == ["Logit.loglike", "Logit.score", "wave_residual"]
    assert [audit_spec(spec, max_examples=8).verdict for spec in specs] == ["pass"] * 3


class Guarded:
    def __init__(self):
        self.data = np.array([[1, 300.0], [1, -100], [1, 200]])

    def loglike(self, params):
        return np.sum(np.log(np.maximum(np.exp(self.data @ params), 1e-9)))

    def score(self, params):
        return self.data.sum(0)


def test_real_coefficients_are_not_moved_into_a_models_clips():
    model = Guarded()
    call = Call({"params": np.array([0.5, 0.01])})
    assert audit(model.loglike, model.score, calls=[call], max_examples=15).verdict == "pass"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.gradcheck]\npairs = { energy = "pull" }')
    (tmp_path / "springs.py").write_text(OWN)
    return tmp_path


def test_own_pairs_are_seen_in_the_source_and_found(project):
    assert select([str(project)], Config()).sources == []
    (source,) = select([str(project)], load_config(project)).sources
    (found,) = find(source)
    report = unshrunk(found.spec, max_examples=2)
    assert (found.name, report.verdict) == ("springs:Spring.energy", "wrong")
    saved = save_test(report, f"{project / 'springs.py'}:Spring.energy", project)
    (test,) = (v for name, v in vars(imported(saved)).items() if name.startswith("test_"))
    with pytest.raises(GradientError):
        test()


def test_own_pairs_are_recorded(project):
    (project / "use.py").write_text("import springs\nsprings.Spring().pull(springs.np.ones(1))")
    command = [sys.executable, "-m", "gradcheck", "run", "--list", "-j", "1", "use.py"]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert "springs:Spring.energy" in done.stdout, done.stderr


@pytest.mark.parametrize("pairs", ['["rho"]', "{ rho = 1 }", '{ rho = "rho" }', '{ "a b" = "c" }'])
def test_bad_pairs_are_refused(pairs, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f"[tool.gradcheck]\npairs = {pairs}")
    with pytest.raises(UsageError, match="pairs"):
        load_config(tmp_path)
