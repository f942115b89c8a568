import pytest

from gradcheck import Spec, UsageError
from gradcheck.discover import load_config, modules

SETTINGS = """
[tool.gradcheck]
targets = ["net", "installed.module"]
exclude = ["net/old", "net.scratch", "*:Legacy*"]

[tool.gradcheck.layers]
FastGelu = { rtol = 1e-3 }
"net.layers:Sign" = { waive = "straight-through, by désign" }
"""


def config_in(folder, text, encoding="utf-8"):
    (folder / "pyproject.toml").write_bytes(text.encode(encoding))
    return load_config(folder)


@pytest.mark.parametrize("text", [SETTINGS, "\ufeff" + SETTINGS.replace("\n", "\r\n")])
def test_settings_apply_from_a_subfolder(tmp_path, monkeypatch, text):
    (tmp_path / "net/old").mkdir(parents=True)
    for name in ("layers.py", "scratch.py", "old/layers.py"):
        (tmp_path / "net" / name).touch()
    config_in(tmp_path, text)
    monkeypatch.chdir(tmp_path / "net/old")
    config = load_config(tmp_path / "net/old")

    assert config.targets == ("..", "installed.module")
    assert [s.label for s in modules("..") if not config.excludes(s)] == ["net.layers"]
    assert config.excludes("net.layers:LegacyConv")
    assert not config.excludes("net.layers:Conv")
    assert config.apply(Spec(abs, name="net.layers:FastGelu")).rtol == 1e-3
    assert config.apply(Spec(abs, name="net.layers:Gelu")).rtol == 0
    assert config.waiver("net.layers:Sign") == "straight-through, by désign"
    assert config.waiver("other:Sign") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target = []", "unknown key 'target'. Did you mean 'targets'"),
        ("targets = 'net'", "Give a list"),
        ("layers.A = { atol = 1 }", "unknown key 'atol'"),
        ("layers.A = { rtol = '1e-3' }", "Give a number"),
        ("layers.A = { waive = true }", "Give the reason"),
        ("layers.A = { waive = ' ' }", "Give the reason"),
        ("order = 3", "Give 1 or 2"),
        ("layers.A = { jvp = 1 }", "Give true or false"),
        ("layers = ['A']", "Make it a table"),
        ("targets = [", "not valid TOML"),
    ],
)
def test_bad_settings_name_the_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        config_in(tmp_path, f"[tool.gradcheck]\n{text}")


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(UsageError, match="not UTF-8"):
        config_in(tmp_path, SETTINGS, "utf-16")
