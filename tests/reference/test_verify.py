import json

import numpy as np
import pytest
from click.testing import CliRunner

from gradcheck.commands import main
from gradcheck.reference import (
    Activation,
    BatchNorm,
    Dense,
    Design,
    Feedforward,
    Model,
    Network,
    Residual,
)
from gradcheck.report import FAULTS as FAULT_VERDICTS
from gradcheck.strategies import FeedforwardCase, NetworkCase
from gradcheck.verify import FAMILIES, gradients, laws
from tests.reference.planting import FAULTS, LAW_BREAKERS

BY_NAME = {family.name: family for family in FAMILIES}


def first_failure(reports):
    return next(report for report in reports if report.verdict != "pass")


def test_a_hundred_networks_pass_and_mpmath_judges_them_all(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["verify", "--format", "json"])
    assert result.exit_code == 0, result.output
    results = json.loads(result.stdout)["results"]
    assert {(r["name"], r["verdict"], r["method"], r["judged"]) for r in results} == {
        (family.name, "pass", "mpmath", family.percent) for family in FAMILIES
    }
    assert sum(family.percent for family in FAMILIES if family.by_layer) == 100
    assert not list(tmp_path.iterdir())


def test_the_smallest_budget_still_reaches_every_family():
    assert [family.verify(max_examples=1).judged for family in FAMILIES] == [1] * len(FAMILIES)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught_at_the_default_budget(fault, monkeypatch):
    fault.plant(monkeypatch)
    assert BY_NAME[fault.family].verify(shrink=False).verdict in FAULT_VERDICTS


@pytest.mark.parametrize("fault", LAW_BREAKERS, ids=lambda fault: fault.family)
def test_each_law_can_fail(fault, monkeypatch):
    fault.plant(monkeypatch)
    assert BY_NAME[fault.family].verify(shrink=False).verdict == "wrong"


def test_a_failure_shrinks_to_the_smallest_network(monkeypatch):
    FAULTS["tanh' at the wrong scale"].plant(monkeypatch)
    report = BY_NAME["feedforward"].verify()
    assert "layer 0, tanh" in report.reason
    assert "[tanh 1->1] with the quadratic cost, for x of shape (1, 1)" in report.notes[0]


def test_the_command_exits_1_on_a_fault(monkeypatch):
    FAULTS["paths averaged"].plant(monkeypatch)
    result = CliRunner().invoke(main, ["verify", "--max-examples", "1"])
    assert result.exit_code == 1
    assert "Residual(" in result.output


def test_the_culprit_is_the_first_wrong_layer_going_backwards(monkeypatch):
    FAULTS["softplus' mirrored"].plant(monkeypatch)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 3))
    names = ["softplus", "tanh", "softplus", "sigmoid"]

    case = FeedforwardCase(Feedforward.random([3] * 5, names), x, x)
    assert first_failure(gradients.feedforward_by_layer(case, 0)).name == "layer 2, softplus"

    blocks = [Residual([Dense(3, 3, rng), Activation(name), Dense(3, 3, rng)]) for name in names]
    reports = gradients.network_by_layer(NetworkCase(Network(blocks), x), 0)
    assert first_failure(reports).name == "layer 2.branch.1, softplus"


def test_a_block_is_blamed_when_its_parts_are_right(monkeypatch):
    FAULTS["shortcut dropped"].plant(monkeypatch)
    network = Network([Activation("tanh"), Residual([Activation("tanh")]), Activation("tanh")])
    reports = gradients.network_by_layer(NetworkCase(network, np.ones((1, 1))), 0)
    assert first_failure(reports).name == "layer 1, Residual([tanh])"


@pytest.mark.parametrize("law", [laws.r1, laws.r2])
@pytest.mark.parametrize(("preactivation", "verdict"), [(True, "pass"), (False, "wrong")])
def test_r1_and_r2_hold_only_while_f_is_the_identity(law, preactivation, verdict):
    rng = np.random.default_rng(0)
    design = Design(preactivation=preactivation, norm=None, kernel=None)
    network = Network(layer for _ in range(3) for layer in design.block(3, 3, rng))
    *_, from_the_input = law(NetworkCase(network, rng.normal(size=(4, 3))), 0)
    assert from_the_input.verdict == verdict


def test_batch_norm_ends_the_mean_of_online_gradients():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 4, 3))

    def gap(*layers):
        model = Model(Network([Dense(3, 3, rng), *layers]), "identity", "quadratic")
        online = [model.gradients(x[[i]], y[[i]])[1]["0.w"] for i in range(len(x))]
        return np.abs(model.gradients(x, y)[1]["0.w"] - np.mean(online, axis=0)).max()

    assert gap() < 1e-14
    assert gap(BatchNorm(3)) > 1e-2
