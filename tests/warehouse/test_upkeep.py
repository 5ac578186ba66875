import errno
import json
import random
import shutil
from pathlib import Path

import duckdb
import pytest

from tests.warehouse.homes import Scene, analyst, files_limited_to, rescore
from warpboard.warehouse import database, merging
from warpboard.warehouse.database import FILENAME, load, query
from warpboard.warehouse.journal import Journal


def alter(home, sql):
    load(home)
    with duckdb.connect(home / FILENAME) as connection:
        connection.execute(sql)


def merged(cli, source, home):
    ran = cli("warehouse", "merge", source, "--json", home=home)
    return [(run["run_name"], run["copied"]) for run in json.loads(ran.out)]


@pytest.mark.parametrize(
    "harm",
    [
        "delete from turns",
        "insert into kernels from kernels",
        "update episodes set speedup = 99",
        "drop table evaluations",
    ],
)
def test_check_finds_harm_and_rebuild_mends_it_keeping_the_analysts_work(scene, home, cli, harm):
    scene.add()
    alter(home, f"create table notes as select 1 as n; create view v as from episodes; {harm}")
    found = cli("warehouse", "check", home=home)
    assert found.code == 1 and "warehouse rebuild" in found.out
    assert cli("warehouse", "rebuild", home=home).code == 0
    assert json.loads(cli("warehouse", "check", "--json", home=home).out)["ok"]
    assert query("select n, speedup from notes, v", home) == [{"n": 1, "speedup": 1}]


def test_check_names_a_damaged_line_but_not_a_torn_one(scene, home, cli):
    torn, damaged = scene.add_each("a", [1.0, 1.0])
    torn.path.write_bytes(torn.path.read_bytes() + b'{"format":1,"ty')
    assert cli("warehouse", "check", home=home).code == 0
    damaged.path.write_bytes(b"?\n" + damaged.path.read_bytes())
    found = cli("warehouse", "check", home=home)
    assert found.code == 1 and f"{damaged.path} is damaged at line 1" in found.out


@pytest.mark.parametrize(("lost", "turn"), [({1}, 1), ({2}, 1), ({3, 4}, 2), ({5}, 3)])
def test_check_names_a_turn_that_has_lost_whole_lines(scene, home, cli, lost, turn):
    events = scene.events(before=[1.0, 1.0])
    file = scene.write([event for line, event in enumerate(events) if line not in lost])
    found = cli("warehouse", "check", home=home)
    assert found.code == 1 and f"{file.path} lacks a line of turn {turn};" in found.out


def test_stray_copies_count_for_nothing_and_check_names_every_file_at_fault(scene, home, cli):
    sound, nested = scene.add_each("a", [1.0, 1.0])
    run = scene.journal.folder("run")
    backup = shutil.copytree(run, run.with_name("run.bak"))
    (backup / "hidden").touch()
    orphan = shutil.copytree(run, run.with_name("orphan"), ignore=shutil.ignore_patterns("*.json"))
    twin = shutil.copy(sound.path, sound.path.with_stem("copy (1)"))
    nested.path.write_bytes(b"[" * 100_000 + b"\n" + nested.path.read_bytes())
    (run / "episodes/link.jsonl").symlink_to("nowhere")
    (run / "plan.json").write_text("{")
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()), indent=1))

    assert query("select episode_id from scored_episodes", home) == [
        {"episode_id": sound.path.stem}
    ]
    found = cli("warehouse", "check", home=home)
    assert found.code == 1 and "rebuild" not in found.out
    for fault in (
        f"{backup} holds the run 'run'",
        f"{orphan} has episodes and no run.json",
        f"{twin} holds the episode {sound.path.stem}",
        f"{nested.path} is damaged at line 1",
        f"{run / 'plan.json'} is damaged",
    ):
        assert fault in found.out


def test_a_damaged_run_record_is_to_be_restored_and_not_deleted_or_rebuilt(scene, home, cli):
    scene.add()
    load(home)
    (record := scene.journal.folder("run") / "run.json").write_text("?\n?")
    found = cli("warehouse", "check", home=home)
    assert found.out == f"{record} is damaged; restore it from a copy\n"


def test_a_file_that_cannot_be_read_is_named_and_stops_no_reader(
    scene, home, cli, caplog, monkeypatch
):
    _, failing = scene.add_each("a", [1.0, 1.0])
    read_bytes = Path.read_bytes

    def on_a_bad_disk(path):  # a file's mode would not stop root
        if path == failing.path:
            raise OSError(errno.EIO, "Input/output error")
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", on_a_bad_disk)
    assert len(query("from episodes", home)) == 1
    assert f"{failing.path} cannot be read: Input/output error" in caplog.text
    refused = cli("runs", home=home / ("x" * 300))
    assert refused.code == 2 and "File name too long" in refused.err


@pytest.mark.parametrize("kept", [0, 100, 20_000])
def test_rebuild_puts_a_corrupt_file_aside(scene, home, cli, kept):
    scene.add()
    load(home)
    remains = (home / FILENAME).read_bytes()[:kept]
    (home / FILENAME).write_bytes(remains)
    assert cli("warehouse", "check", home=home).code == 1
    done = json.loads(cli("warehouse", "rebuild", "--json", home=home).out)
    assert done["episodes"] == 1 and (home / done["damaged_file"]).read_bytes() == remains
    assert cli("warehouse", "check", home=home).code == 0


def test_rebuild_drops_a_run_without_a_journal_only_when_told(scene, home, cli):
    scene.add()
    load(home)
    shutil.rmtree(scene.journal.folder("run"))
    refused = cli("warehouse", "rebuild", home=home)
    assert refused.code == 2 and "--prune" in refused.err
    assert len(query("from episodes", home)) == 1
    assert cli("warehouse", "rebuild", "--prune", home=home).code == 0
    assert query("from episodes", home) == []


def test_the_only_good_copy_of_a_result_is_named_and_dropped_only_when_told(scene, home, cli):
    ended, rescored, deleted = files = scene.add_each("a", [1.0] * 3)
    rescored.write(rescore(2.0))
    load(home)
    for file in (ended, rescored):
        file.path.write_bytes(file.path.read_bytes()[:-20] + b"damaged\n")
    deleted.path.unlink()

    found, refused = (cli("warehouse", it, home=home) for it in ("check", "rebuild"))
    assert found.code == 1 and all(f"{it.path} has lost a result" in found.out for it in files)
    assert refused.code == 2 and "and 2 more" in refused.err
    assert len(query("from evaluations", home)) == 4
    assert cli("warehouse", "rebuild", "--prune", home=home).code == 0
    assert query("select episode_id from evaluations", home) == [{"episode_id": rescored.path.stem}]


def test_a_finished_run_that_lacks_episodes_is_a_fault(scene, home, cli, caplog):
    _, cut = scene.add_each("a", [1.0, 1.0])
    cut.path.write_bytes(cut.path.read_bytes()[:-20])
    scene.journal.write_run(scene.run.model_copy(update={"planned_episodes": 3}))
    found = cli("warehouse", "check", home=home)
    assert (
        found.code == 1 and f"{cut.path} lacks its end" in found.out and "2 of the 3" in found.out
    )
    assert query("select state from runs", home) == [{"state": "interrupted"}]
    assert "only 1 of its 3 episodes" in caplog.text


def test_readers_answer_from_the_journal_when_a_block_is_corrupt(scene, home, cli, tmp_path):
    noise = random.Random(0).randbytes(400_000).hex()
    scene.add(text=noise)
    alter(home, "checkpoint")
    with duckdb.connect(home / FILENAME, read_only=True) as connection:
        sql = "select block_id from pragma_storage_info('kernels') where column_name = 'code'"
        block = connection.execute(sql).fetchone()[0]
    content = bytearray((home / FILENAME).read_bytes())
    place = 3 * 4096 + block * 2**18 + 100  # three headers, and then blocks of 256 KiB
    content[place : place + 8] = b"overwrit"
    (home / FILENAME).write_bytes(content)

    def as_a_new_process(*arguments):
        database._corrupt.clear()
        return cli(*arguments, home=home)

    assert noise in as_a_new_process("sql", "select code from kernels", "--csv").out
    assert as_a_new_process("export", tmp_path / "out", "--format", "parquet").code == 0
    assert as_a_new_process("report").code == 0
    assert "warehouse rebuild" in as_a_new_process("warehouse", "check").out
    assert "was damaged" in as_a_new_process("warehouse", "rebuild").out
    assert as_a_new_process("warehouse", "check").code == 0


def test_a_rebuild_on_a_full_disk_says_so(scene, home, cli):
    scene.add()
    load(home)
    with files_limited_to(2000):
        refused = cli("warehouse", "rebuild", home=home)
    assert refused.code == 2 and "File too large" in refused.err
    assert cli("warehouse", "check", home=home).code == 0


def test_check_passes_a_backup_that_it_cannot_write_to(scene, home, cli):
    stored = (home / FILENAME).read_bytes()
    scene.add()
    (home / "journal/.load.lock").mkdir()  # unlike a file's mode, this also stops root
    assert cli("warehouse", "check", home=home).code == 0
    assert (home / FILENAME).read_bytes() == stored


def test_a_merge_that_is_killed_leaves_no_run_and_can_be_repeated(
    scene, home, tmp_path, cli, monkeypatch
):
    scene.add_each("a", [1.0, 1.0])
    scene.journal.set_hidden("run", True)
    target, copy, copies = tmp_path / "target", merging._merge_episode, iter([True])
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(merging, "_merge_episode", lambda *given: next(copies) and copy(*given))
        merging.merge_run(target, home, scene.run)
    assert Journal(target).names() == []
    assert merged(cli, home, target) == [("run", 1)]
    assert Journal(target).read_run("run").hidden and len(query("from episodes", target)) == 2


def test_a_held_file_can_be_checked_but_not_rebuilt(scene, home, cli):
    scene.add()
    load(home)
    with analyst(home, read_only=False):
        assert cli("warehouse", "check", home=home).code == 0
        refused = cli("warehouse", "rebuild", home=home)
    assert refused.code == 2 and "close it there" in refused.err


def test_merge_joins_machines_and_never_doubles(scene, home, tmp_path, cli):
    other = tmp_path / "other"
    scene.add("here")
    Scene(other, "run", day=1).add("same run name")
    Scene(other, "second", day=2).add("new")
    (other / "journal/second/plan.json").write_text("{}")
    (renamed, _), second = merged(cli, other, home)
    assert renamed.startswith("run-") and second == ("second", 1)
    assert (home / "journal/second/plan.json").exists()
    assert merged(cli, other, home) == [(renamed, 0), ("second", 0)]
    assert [copied for _, copied in merged(cli, home, other)] == [1, 0, 0]
    for each in (home, other):
        assert [row["episodes"] for row in query("from leaderboard", each)] == [1, 1, 1]
    assert cli("warehouse", "check", home=home).code == 0


def test_merge_takes_what_went_further_and_keeps_what_differs(scene, home, tmp_path, cli):
    files = scene.add_each("a", [1.0, 1.0])
    there = Scene(shutil.copytree(home, tmp_path / "other"))
    both, differs = (there.journal.episode("run", file.path.stem) for file in files)
    files[0].write(rescore(2.0))
    both.write(rescore(3.0))
    differs.path.write_bytes(differs.path.read_bytes().replace(b'"wall_s":5', b'"wall_s":6'))
    ran = cli("warehouse", "merge", there.journal.home, home=home)
    assert ran.code == 1 and f"left out {differs.path.stem}" in ran.out
    assert {row["speedup"] for row in query("from rescores", home)} == {2, 3}
    assert {row["wall_s"] for row in query("from episodes", home)} == {5}


def test_merge_copies_nothing_if_one_source_is_wrong(nightly, home, tmp_path, cli):
    ran = cli("warehouse", "merge", nightly, tmp_path / "typo", home=home)
    assert ran.code == 2 and "no journal" in ran.err and not home.exists()
    assert "itself" in cli("warehouse", "merge", nightly, home=nightly).err
