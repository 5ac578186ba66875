"""Each mistake is one line with its remedy, and exit code 2, before a model is called."""

import socket
import subprocess
import sys

import pytest

from tests.agents.fakes import FakeEvaluator
from tests.agents.server import ModelServer, Say
from tests.flows.driving import printed_by, sweep_file
from warpboard.cli import main
from warpboard.evaluation.hardware.gpus import visible_gpus
from warpboard.flows import server as servers

GOOD = ["--model", "openai/gpt-5", "--problem", "relu", "--backend", "cpp", "--allow-weak-sandbox"]


@pytest.fixture
def refusal(monkeypatch, tmp_path, capsys):
    """Runs the command, checks that it refused and did nothing, and gives its line."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WARPBOARD_HOME", raising=False)
    monkeypatch.setattr(servers, "_started", lambda *_: pytest.fail("Prefect was started"))

    def refused(*arguments):
        monkeypatch.setattr(sys, "argv", ["warpboard", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        assert (ending.value.code, printed.out, server.finished) == (2, "", [])
        assert not (tmp_path / "results").exists()
        (line,) = printed.err.splitlines()
        return line

    with ModelServer([Say(text="Hello.")]) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield refused


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "--model"),
        (["run", "absent.yaml"], "absent.yaml"),
        (["run", *GOOD, "--model", "gpt-5"], "provider/name"),
        (["run", *GOOD, "--model", "opnai/gpt-5"], "openai"),
        (["run", *GOOD, "--model", "opnai/gpt-5", "--dry-run"], "openai"),
        (["run", *GOOD, "--model", "scripted/expret"], "scripted/expert"),
        (["run", *GOOD, "--problem", "sofmax"], "softmax"),
        (["run", *GOOD, "--tier", "every"], "single"),
        (["run", *GOOD, "--variant", "huge"], "standard"),
        (["run", *GOOD, "--level", "9"], "level"),
        (["run", *GOOD, "--samples", "0"], "samples"),
        (["run", *GOOD, "--samples", "100000000"], "limit is 100,000"),
        (["run", *GOOD, "--samples", "100000", "--problem", "*"], "at most 1,000,000"),
        (["run", *GOOD, "--max-turns", "9" * 30, "--dry-run"], "limit is 100,000"),
        (["run", *GOOD, "--model", "scripted/expret", "--dry-run"], "scripted/expert"),
        (["run", *GOOD, "--ray", "auto", "--judge", "http://localhost", "--dry-run"], "choose one"),
        (["import", "~no-such-user/kernels"], "is not a folder"),
        (["cancel", "absent"], "warpboard runs"),
        (["hide", "absent"], "warpboard runs"),
        (["run", *GOOD, "--name", "../up"], "run name"),
        (["resume", "absent"], "warpboard runs"),
        (["rescore", "absent"], "warpboard runs"),
    ],
)
def test_a_bad_argument_is_named_with_its_remedy(refusal, arguments, words):
    assert words in refusal(*arguments)


def test_an_unknown_key_of_the_sweep_is_named_with_the_nearest(refusal, tmp_path):
    line = refusal("run", sweep_file(tmp_path, models=["openai/gpt-5"], max_turn=3))
    assert "max_turns" in line


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"notify": "json://127.0.0.1/secret"}, "name of the variable"),
        ({"notify": "UNSET_HOOK"}, "UNSET_HOOK, which is not set"),
        ({"notify": "BAD_HOOK"}, "BAD_HOOK does not hold an Apprise URL"),
        ({"holdout_variants": "akward"}, "awkward"),
    ],
)
def test_a_bad_setting_is_named_and_no_address_is_repeated(
    refusal, tmp_path, monkeypatch, fields, words
):
    monkeypatch.setenv("BAD_HOOK", "unknown://secret")
    line = refusal("run", sweep_file(tmp_path, models=["openai/gpt-5"], problems="relu", **fields))
    assert words in line and "secret" not in line


@pytest.mark.parametrize(
    ("script", "words"),
    [("turn: []", "`turn`"), ("turns: [{calls: {tool: a, kernel: b.py}}]", "b.py")],
)
def test_a_dry_run_refuses_an_invalid_script(refusal, tmp_path, script, words):
    (tmp_path / "mine.yaml").write_text(script)
    assert words in refusal("run", *GOOD, "--model", "scripted/mine.yaml", "--dry-run")


def test_a_missing_key_names_its_variable(refusal, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "OPENAI_API_KEY" in refusal("run", *GOOD)


@pytest.mark.skipif(bool(visible_gpus()), reason="this machine has a GPU")
def test_cuda_without_a_gpu_points_to_cpp(refusal):
    assert "--backend cpp" in refusal("run", *GOOD, "--backend", "cuda")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--cron", "nightly"], "five fields"),
        (["--cron", "0 3 31 2 *"], "never falls due"),
        (["--cron", "0 3 * * *", "--timezone", "Mars"], "UTC"),
    ],
)
def test_a_bad_schedule_shows_a_good_one(refusal, tmp_path, flags, words):
    assert words in refusal("serve", sweep_file(tmp_path, models=["openai/gpt-5"]), *flags)


def test_a_prefect_address_that_does_not_answer_leaves_no_run(refusal, monkeypatch):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setattr(
        "warpboard.evaluation.host.evaluator.LocalEvaluator", lambda *_, **__: FakeEvaluator()
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        with temporary_settings({PREFECT_API_URL: url}):
            assert "PREFECT_API_URL" in refusal("run", *GOOD)


def test_no_compiler_is_found_out_before_prefect_or_torch_is_imported(tmp_path):
    script = (
        "import sys, warpboard.cli\n"
        "try: warpboard.cli.main()\n"
        "finally: print(sorted({'prefect', 'torch'} & sys.modules.keys()))"
    )
    arguments = ["run", "--model", "scripted/expert", "--backend", "cpp", "--home", tmp_path]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env={"PATH": str(tmp_path), "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "[]\n")
    assert "compiler" in line


def test_a_dry_run_keeps_a_long_name_on_one_line(tmp_path):
    label = "a-provider/with-a-model-whose-name-is-long-2026-01-05"
    sweep = sweep_file(
        tmp_path, models=[{"model": "openai/gpt-5", "label": label}], problems="relu"
    )
    assert f"\n{label} " in printed_by(tmp_path, "run", sweep, "--dry-run")
