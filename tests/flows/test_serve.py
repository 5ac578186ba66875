import asyncio
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.flows.driving import ask_prefect, command, family, survivors, sweep_file, until
from warpboard.warehouse.database import query
from warpboard.warehouse.journal import Journal

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def test_a_schedule_and_a_trigger_each_land_in_duckdb_and_nothing_outlives_a_kill(tmp_path):
    home, output = tmp_path / "results", tmp_path / "output"
    sweep = sweep_file(tmp_path, name="nightly", models=["scripted/novice"], problems=["swiglu"])
    flags = ["--cron", "* * * * *", "--only-new", "--port", 0, "--home", home]

    with command("serve", sweep, *flags, output=output, PREFECT_HOME="") as serving:
        url = until(lambda: re.search("PREFECT_API_URL=(.+)\n", output.read_text()), serving)[1]
        deployment = ask_prefect(url, "/deployments/name/warpboard/nightly")
        deployment_path = f"/deployments/{deployment['id']}"

        def begun():
            runs = ask_prefect(url, "/flow_runs/filter", {})
            return [run for run in runs if run["state_type"] != "SCHEDULED"]

        def ended(run):
            def state():
                now = ask_prefect(url, f"/flow_runs/{run['id']}")
                return now if now["state_type"] in ENDED else None

            return until(state, serving, every_s=1)

        until(begun, serving, every_s=1)
        ask_prefect(url, f"{deployment_path}/pause_deployment", {})
        scheduled = begun()  # on a slow machine it has fired twice, and one run finds nothing new
        parameters = {
            "models": ["scripted/steady"],
            "problems": ["softmax"],
            "tier": "all",
            "samples": 2,
        }
        triggered = ask_prefect(
            url, f"{deployment_path}/create_flow_run", {"parameters": parameters}
        )
        runs = [ended(run) for run in (*scheduled, triggered)]
        artifacts = ask_prefect(url, "/artifacts/filter", {})

        endless = tmp_path / "endless.yaml"
        endless.write_text("turns: [{delay_s: 3600}]")
        parameters = {"models": [f"scripted/{endless}"]}
        ask_prefect(url, f"{deployment_path}/create_flow_run", {"parameters": parameters})
        until(lambda: len(list(home.glob("journal/*/episodes/*"))) == 4, serving)
        processes = family(serving)
        serving.kill()

    assert survivors(processes) == []
    assert Journal(home).runs()[-1].state == "interrupted"
    assert {run["state_type"] for run in runs} == {"COMPLETED"}
    assert {it["flow_run_id"] for it in artifacts} == {run["id"] for run in runs}
    started_by = {run["name"]: "clock" if run["auto_scheduled"] else "hand" for run in runs}
    rows = query("select run_name, model, problem, tier, outcome from episodes order by 2", home)
    assert [(started_by[row.pop("run_name")], *row.values()) for row in rows] == [
        ("clock", "scripted/novice", "swiglu", "default", "correct"),
        *[("hand", "scripted/steady", "softmax", "all", "correct")] * 2,
    ]
    assert (home / "report" / "index.html").is_file()
    typed = deployment["parameter_openapi_schema"]["properties"]
    assert typed["tier"]["anyOf"][0]["enum"] == ["single", "default", "all"]
    assert typed["samples"]["anyOf"][0] == {"type": "integer", "minimum": 1}


def test_runs_that_fell_due_while_nothing_served_are_skipped_unless_asked_for_by_hand(
    shared_server, evaluator
):
    from warpboard.flows.serve import skip_missed_runs

    url = shared_server.url
    flow = ask_prefect(url, "/flows/", {"name": "missed"})
    deployment = ask_prefect(url, "/deployments/", {"name": "missed", "flow_id": flow["id"]})["id"]
    due = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2020-01-01T00:00:00Z"}}
    runs = [
        ask_prefect(url, f"/deployments/{deployment}/create_flow_run", {"name": it, "state": due})
        for it in ("by the clock", "by hand")
    ]
    with closing(sqlite3.connect(shared_server.log.with_name("prefect.db"))) as history, history:
        history.execute("update flow_run set auto_scheduled = true where name = 'by the clock'")

    asyncio.run(skip_missed_runs(deployment))

    states = [ask_prefect(url, f"/flow_runs/{run['id']}")["state_type"] for run in runs]
    assert states == ["CANCELLED", "SCHEDULED"]


def test_prefect_yaml_deploys_the_flow_to_a_work_pool(prefect_url):
    # Prefect's database is kept in the cache, with the pool of the last time that this ran.
    for pool in ask_prefect(prefect_url, "/work_pools/filter", {}):
        ask_prefect(prefect_url, f"/work_pools/{pool['name']}", method="DELETE")
    ask_prefect(prefect_url, "/work_pools/", {"name": "warpboard", "type": "process"})
    subprocess.run(
        [sys.executable, "-m", "prefect", "deploy", "--name", "nightly"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PREFECT_API_URL": prefect_url, "PREFECT_CLI_PROMPT": "false"},
        check=True,
    )

    deployment = ask_prefect(prefect_url, "/deployments/name/warpboard/nightly")
    assert deployment["work_pool_name"] == "warpboard"
    assert (
        deployment["parameters"].keys()
        <= deployment["parameter_openapi_schema"]["properties"].keys()
    )
    assert [it["schedule"]["cron"] for it in deployment["schedules"]] == ["0 3 * * *"]
