import re
import shutil
import subprocess
import sys
from html import unescape

import pytest

from benchmarks import synthetic
from tests.report.awkward import PROBLEM
from warpboard.errors import UsageError
from warpboard.report import links
from warpboard.report.site import write_report
from warpboard.warehouse.journal import Journal


@pytest.fixture
def copy(home, tmp_path):
    return shutil.copytree(home, tmp_path / "copy")


def text_of(home, path="index.html"):
    page = (home / "report" / path).read_text()
    return " ".join(unescape(re.sub("<[^>]+>", " ", page)).split())


def files(folder):
    return {
        str(path.relative_to(folder)): (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in folder.rglob("[!.]*.*")
    }


@pytest.mark.parametrize("results", ["home", "awkward_home"])
def test_every_link_leads_to_a_page_and_every_page_is_linked(results, request):
    site = request.getfixturevalue(results) / "report"
    pages = set(site.rglob("*.html"))
    linked = {
        (page.parent / target).resolve()
        for page in pages
        for target in re.findall(r'<a [^<>]*href="([^"#]+)', page.read_text())
    }
    assert linked == pages


def test_only_changed_pages_are_written_again(copy):
    site = write_report(copy).parent
    before = files(site)
    write_report(copy)
    assert files(site) == before

    journal, player, problem = Journal(copy), synthetic.PLAYERS[0], synthetic.make_problem(0)
    (run,) = journal.runs()
    events = synthetic.play(run, player, problem, "default", 1, max_turns=6, seed=0)
    with journal.claim(run.name):
        synthetic.store(journal, events)
    write_report(copy)
    written = {path for path, _ in files(site).items() - before.items()}
    assert {path for path in written if not path.startswith(("models/", "boards/"))} == {
        "index.html",
        links.problem(problem.id),
        links.episode(events[0].episode_id),
    }


def test_our_stale_pages_go_and_nothing_else_does(copy, awkward_home):
    site = copy / "report"
    episode = next(site.glob("episodes/*"))
    kept = [shutil.copy(episode, site / "episodes" / "saved.html"), site / "notes.html"]
    kept[1].write_text("mine")
    write_report(awkward_home, site)
    assert not episode.exists()
    assert all(path.exists() for path in kept)


def test_a_file_of_the_users_is_never_replaced(home, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UsageError, match="was not written by warpboard"):
        write_report(home, tmp_path)
    assert list(files(tmp_path)) == ["index.html"]
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_deleted_or_emptied_page_comes_back(copy):
    deleted, emptied, *_ = (copy / "report").glob("episodes/*")
    deleted.unlink()
    emptied.write_text("")
    write_report(copy)
    assert all(page.read_text().endswith("</html>") for page in (deleted, emptied))


def test_two_reports_at_once_leave_one_whole_site_and_import_no_torch(home, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "warpboard", "report", "--home", home]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([*command, "--out", tmp_path], **pipes) for _ in range(2)]
    for process in both:
        printed, imports = process.communicate()
        assert (process.returncode, printed) == (0, f"{tmp_path / 'index.html'}\n")
        assert not re.search(r"\| +(torch|prefect|plotly)$", imports, re.MULTILINE)
    assert files(tmp_path).keys() == files(home / "report").keys()
    for path in files(tmp_path):
        assert (tmp_path / path).read_bytes() == (home / "report" / path).read_bytes()


def test_bad_folders_are_usage_errors(home, tmp_path):
    with pytest.raises(UsageError, match="no results"):
        write_report(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="cannot write"):
        write_report(home, tmp_path / "file")


def test_a_run_with_no_finished_episode_has_a_front_page(tmp_path):
    Journal(tmp_path).write_run(synthetic.make_run("early", 8))
    write_report(tmp_path)
    assert re.search("No episode has finished yet.* early .* 0 of 8", text_of(tmp_path))


def test_a_report_can_be_made_from_the_database_alone(copy):
    shutil.rmtree(copy / "journal")
    write_report(copy)
    episode = next((copy / "report").glob("episodes/*"))
    assert "missing or damaged" in episode.read_text()


@pytest.mark.parametrize(
    ("skills", "conclusion"),
    [
        ((6, -6), "chat/m0 comes first over 12 problems, clearly ahead"),
        ((1, 1), "is not clearly ahead of chat/m"),
        ((1,), "chat/m0 is the only one ranked"),
    ],
)
def test_the_front_page_claims_a_lead_only_when_the_tests_show_one(tmp_path, skills, conclusion):
    players = [synthetic.Player(f"chat/m{i}", skill, 1.0) for i, skill in enumerate(skills)]
    synthetic.write_home(tmp_path, models=players, tiers=["single"], samples=1)
    write_report(tmp_path)
    assert conclusion in text_of(tmp_path)


def test_what_could_mislead_is_labelled(awkward_home):
    front = text_of(awkward_home)
    for label in ("There is too little data", "weak baseline", "not scored", "left out 1 problem"):
        assert label in front
    assert "4,000× 1 flagged" in front
    assert "scripted/a" not in front
    (scripted,) = (awkward_home / "report").glob("boards/scripted*")
    for path in (scripted, links.model("scripted/a"), links.problem(PROBLEM)):
        assert "Scripted players, not language models" in text_of(awkward_home, path)
    for episode, label in {
        "silent": "scripted player, not a model",
        "outage": "not the model's fault",
        "unseen": "fails on an unseen shape",
        "marked": "Truncation 2 tool results cut",
    }.items():
        assert label in text_of(awkward_home, links.episode(episode))
