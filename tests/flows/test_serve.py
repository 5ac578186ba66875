import re
import signal

from tests.flows.driving import ask_prefect, command, family, survivors, sweep_file, until
from warpboard.warehouse.database import query

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def test_a_schedule_and_a_trigger_each_land_in_duckdb_and_nothing_outlives_serve(tmp_path):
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

        (scheduled,) = until(begun, serving, every_s=1)
        ask_prefect(url, f"{deployment_path}/pause_deployment", {})
        parameters = {
            "models": ["scripted/steady"],
            "problems": ["softmax"],
            "tier": "all",
            "samples": 2,
        }
        triggered = ask_prefect(
            url, f"{deployment_path}/create_flow_run", {"parameters": parameters}
        )
        scheduled, triggered = ended(scheduled), ended(triggered)
        artifacts = ask_prefect(url, "/artifacts/filter", {})
        processes = family(serving)
        serving.send_signal(signal.SIGTERM)
        assert serving.wait() == 0

    assert survivors(processes) == []
    assert (scheduled["auto_scheduled"], scheduled["state_type"]) == (True, "COMPLETED")
    assert (triggered["auto_scheduled"], triggered["state_type"]) == (False, "COMPLETED")
    rows = query("select run_name, model, problem, tier, outcome from episodes order by 2", home)
    assert [tuple(row.values()) for row in rows] == [
        (scheduled["name"], "scripted/novice", "swiglu", "default", "correct"),
        *[(triggered["name"], "scripted/steady", "softmax", "all", "correct")] * 2,
    ]
    assert {it["flow_run_id"] for it in artifacts} == {scheduled["id"], triggered["id"]}
    assert (home / "report" / "index.html").is_file()
    typed = deployment["parameter_openapi_schema"]["properties"]
    assert typed["tier"]["anyOf"][0]["enum"] == ["single", "default", "all"]
    assert typed["samples"]["anyOf"][0] == {"type": "integer", "minimum": 1}
