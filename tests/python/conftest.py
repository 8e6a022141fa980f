"""Fixtures that the Python tests share, and the rule that makes the corpus compulsory in CI."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(scope="session")
def corpus() -> Path:
    """The folder of public models and pictures. A test that asks for it is skipped where it is absent."""
    folder = os.environ.get("STRETTO_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STRETTO_CORPUS does not name the corpus folder")
    return Path(folder).resolve()


@pytest.fixture
def workspace(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty folder, made the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With STRETTO_REQUIRE_CORPUS set, a test that is skipped over the corpus fails."""
    report = yield
    skipped_over_corpus = (
        report.skipped and isinstance(report.longrepr, tuple) and "corpus" in str(report.longrepr).lower()
    )
    if skipped_over_corpus and os.environ.get("STRETTO_REQUIRE_CORPUS"):
        report.outcome = "failed"
        report.longrepr = f"STRETTO_REQUIRE_CORPUS is set, but this test was not run. {report.longrepr[2]}"
    return report
