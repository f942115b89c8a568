import pytest

from tests.cli.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my projéct"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in ("GITHUB_STEP_SUMMARY", "GITHUB_WORKSPACE", "NO_COLOR", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)
    return Project(folder)
