import os
from functools import partial
from pathlib import Path

import pytest

from warpboard.report import site, workers


@pytest.fixture(autouse=True)
def _two_workers(monkeypatch):
    monkeypatch.setattr(workers, "MIN_SHARE", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def test_workers_write_the_same_site(home, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_run_here", None)
    site.write_report(home, tmp_path)
    for page in (home / "report").rglob("*.html"):
        assert (tmp_path / page.relative_to(home / "report")).read_bytes() == page.read_bytes()


def test_a_workers_error_is_raised_in_the_caller(tmp_path):
    jobs = [partial(Path.touch, tmp_path / name) for name in ("a", "absent/b")]
    with pytest.raises(FileNotFoundError):
        workers.run_all(jobs)
    assert (tmp_path / "a").exists()
