"""Runs, as Prefect flows: by hand, on a schedule, resumed or judged again."""

import os

# Prefect reads these when it is first imported, and only this package imports it.
os.environ["DO_NOT_TRACK"] = "1"
os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
os.environ["PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"] = "false"
os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")  # INFO is a line for every task
# While its server is down or behind, Prefect would keep task history in memory without limit.
os.environ.setdefault("PREFECT_EVENTS_WORKER_MAX_QUEUE_SIZE", "20000")
