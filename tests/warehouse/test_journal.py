import subprocess
import sys

import pytest

from tests.warehouse.homes import HOSTILE, files_limited_to
from warpboard.errors import UsageError
from warpboard.warehouse.disk import CannotWrite
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.lines import Damaged, NewerFormat
from warpboard.warehouse.records import Reply

_CLAIM = """
import sys
from warpboard.warehouse.journal import Journal
with Journal(sys.argv[1]).claim("run"):
    print("claimed", flush=True)
    sys.stdin.read()
"""


async def test_events_come_back_exactly_whatever_their_text(scene):
    events = scene.events(text=HOSTILE + "\r\n\u2028")
    events.insert(1, Reply(turn=1, native={HOSTILE: [HOSTILE, 1.5, None]}, model_s=1))
    log = scene.journal.episode("run", "e")
    for event in events:
        await log.append(event)
    assert scene.journal.episode("run", "e").events() == events
    assert scene.journal.episode_ids("run") == ["e"]


@pytest.mark.parametrize("debris", [b"", b"\0" * 40, b"\xff\0\n"])
def test_a_file_cut_anywhere_keeps_its_whole_lines_and_can_be_continued(scene, debris):
    events = scene.events()
    file = scene.write(events)
    content = file.path.read_bytes()
    ends = [place for place, byte in enumerate(content) if byte == ord("\n")]
    for cut in sorted({*range(0, len(content), 211), *(end + 1 for end in ends[:-1])}):
        file.path.write_bytes(content[:cut] + debris)
        resumed = scene.journal.episode("run", events[0].episode_id)
        kept = resumed.events()
        assert kept == events[: content[:cut].count(b"\n")]
        for event in events[len(kept) :]:
            resumed.write(event)
        assert file.path.read_bytes() == content


def test_a_line_that_lacks_only_its_newline_counts(scene):
    *events, end = scene.events()
    file = scene.write(events)
    file.path.write_bytes(file.path.read_bytes().rstrip())
    resumed = scene.journal.episode("run", events[0].episode_id)
    assert resumed.events() == events
    resumed.write(end)
    assert resumed.events() == [*events, end]


def test_a_full_disk_leaves_the_journal_whole(scene):
    *events, end = scene.events()
    file = scene.write(events)
    before = file.path.read_bytes()
    with files_limited_to(len(before) + 50), pytest.raises(CannotWrite, match="free some space"):
        file.write(end)
    with files_limited_to(50), pytest.raises(CannotWrite):
        scene.journal.write_run(scene.run.model_copy(update={"sweep": "other"}))
    assert file.path.read_bytes() == before
    assert scene.journal.read_run("run") == scene.run
    assert not list(scene.journal.root.rglob(".draft*"))
    file.write(end)
    assert file.events() == [*events, end]


def test_damage_before_the_last_line_is_named_and_not_skipped(scene):
    file = scene.add()
    file.path.write_bytes(file.path.read_bytes().replace(b'"type":"reply"', b"garbage"))
    with pytest.raises(Damaged, match="line 2"):
        file.events()


def test_a_newer_format_is_refused_but_a_newer_field_is_not(scene):
    file = scene.add()
    events, content = file.events(), file.path.read_bytes()
    file.path.write_bytes(content.replace(b'"outcome":', b'"novelty":1,"outcome":'))
    assert file.events() == events
    file.path.write_bytes(content.replace(b'"format":1', b'"format":3'))
    with pytest.raises(NewerFormat, match=r"format version 3.*upgrade"):
        file.events()


def test_a_claim_excludes_others_and_dies_with_its_process(scene, home):
    scene.journal.write_run(scene.run.model_copy(update={"state": "running"}))
    command = [sys.executable, "-c", _CLAIM, home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as player:
        assert player.stdout.readline() == b"claimed\n"
        assert scene.journal.read_run("run").state == "running"
        with pytest.raises(UsageError, match="another process"), scene.journal.claim("run"):
            pass
        player.kill()
    assert scene.journal.read_run("run").state == "interrupted"
    with scene.journal.claim("run"):
        assert [run.state for run in scene.journal.runs()] == ["running"]


@pytest.mark.parametrize("name", ["", "..", "a/b", "/abs", ".hidden", "a\nb", "\ud800", "é" * 101])
def test_a_name_that_is_no_plain_file_name_is_refused(home, name):
    with pytest.raises(UsageError, match="cannot be a run name"), Journal(home).claim(name):
        pass
    assert not home.exists()


def test_an_unknown_run_is_answered_with_the_nearest(scene):
    with pytest.raises(UsageError, match="did you mean 'run'"):
        scene.journal.read_run("runn")


def test_a_file_in_the_place_of_a_folder_is_named(scene):
    scene.journal.folder("other").parent.mkdir(parents=True, exist_ok=True)
    scene.journal.folder("other").touch()
    with pytest.raises(CannotWrite, match="other is a file, not a folder; choose a folder"):
        scene.journal.write_run(scene.run.model_copy(update={"name": "other"}))
