"""Agents in whole runs."""

import json
import sys

import pytest

import warpboard
from tests.agents.fakes import kernel
from tests.flows.driving import PLAYERS, QUICK, outcome_of, sweep_file
from warpboard.warehouse.database import query

SHELL = """#!/bin/sh
set -e
grep -q 'class Model(' TASK.md
warpboard tool benchmark_kernel --file "$1"
warpboard tool submit_kernel --kernel-id k1
"""
MCP_CLIENT = """
import asyncio, sys
from mcp import Client, StdioServerParameters

async def main():
    async with Client(StdioServerParameters(command="warpboard", args=["mcp"])) as client:
        print(*(tool.name for tool in (await client.list_tools()).tools))
        wrong = await client.call_tool("run_correctness", {"kernel_code": "pass"})
        right = await client.call_tool("submit_kernel", {"kernel_file": sys.argv[1]})
        print(wrong.is_error, right.is_error, right.content[0].text, flush=True)

asyncio.run(main())
"""


def test_a_shell_script_and_an_mcp_client_play_to_the_leaderboard(tmp_path, home, prefect_url):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    (tmp_path / "kernel.py").write_text((PLAYERS / "cpp/softmax_plain.py").read_text())
    (tmp_path / "client.py").write_text(MCP_CLIENT)
    (tmp_path / "solve.sh").write_text(SHELL)
    (tmp_path / "solve.sh").chmod(0o755)
    models = [
        {"model": "agent/shell", "command": "./solve.sh kernel.py"},
        {"model": "agent/mcp", "command": [sys.executable, "client.py", "kernel.py"]},
    ]
    sweep = sweep_file(tmp_path, models=models, problems="softmax")
    with temporary_settings({PREFECT_API_URL: prefect_url}):
        code, ending = outcome_of(home, "run", sweep)
    assert (code, ending["state"]) == (0, "finished")

    mcp, shell = query("from episodes order by model", home)
    print(mcp["agent_output"], shell["agent_output"])
    for row, name in ((mcp, "mcp"), (shell, "shell")):
        assert (row["agent"], row["stop_reason"], row["outcome"]) == (name, "submitted", "correct")
        assert (row["turns"], row["agent_version"][:7]) == (2, "sha256:")
    assert mcp["agent_output"].splitlines()[0].split() == mcp["tools"]
    assert "True False [k2] correct" in mcp["agent_output"]
    ranked = query("select model, board from leaderboard where score > 0", home)
    assert len(ranked) == 2 and ranked[0]["board"] == ranked[1]["board"]
    assert len(query("from tool_calls", home)) == 4


def test_a_python_player_plays_each_experiment_once(tmp_path, home, evaluator):
    tasks = []

    async def mine(task, tools):
        tasks.append(task)
        await tools["submit_kernel"](kernel_code=kernel(10 if "Use tiles." in task else 100))

    experiments = [{"label": "plain"}, {"label": "hint", "add_to_prompt": "Use tiles."}]
    sweep = warpboard.Sweep(
        models="agent/mine", problems=["relu", "softmax"], experiments=experiments, **QUICK
    )
    with pytest.raises(warpboard.UsageError, match="must map names to functions"):
        warpboard.run_sweep(sweep, home=home, players=mine)
    for _ in range(2):
        run = warpboard.run_sweep(sweep, home=home, players={"mine": mine}, only_new=True)
    assert (run.state, run.planned_episodes, len(tasks)) == ("finished", 0, 4)
    ranked = query("select model from leaderboard order by score desc", home)
    assert [row["model"] for row in ranked] == ["agent/mine [hint]", "agent/mine [plain]"]
    code, compared = outcome_of(home, "compare", "agent/mine [hint]", "agent/mine [plain]")
    assert code == 0 and "agent/mine [hint]" in json.dumps(compared)


def test_a_python_player_that_raises_is_a_warning(home, evaluator, caplog):
    async def mine(task, tools):
        await tools["submit"](kernel_code=kernel(10))

    sweep = warpboard.Sweep(models="agent/mine", problems="relu", **QUICK)
    warpboard.run_sweep(sweep, home=home, players={"mine": mine})
    assert [it.levelname for it in caplog.records if "agent_crashed" in it.message] == ["WARNING"]
