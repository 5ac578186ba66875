"""Where the published kernels lie. They are outside material, and not part of the project."""

import csv
import os
from pathlib import Path

_BESIDE_THE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared" / "cases"
CASES = Path(os.environ.get("WARPBOARD_CASES", _BESIDE_THE_CHECKOUT)).resolve()


def expected_verdicts() -> list[dict[str, str]]:
    """Rows of kernel, problem, outcome and message_contains."""
    if not (CASES / "expected.csv").is_file():
        raise SystemExit("Set WARPBOARD_CASES to the folder that holds expected.csv.")
    return list(csv.DictReader((CASES / "expected.csv").read_text().splitlines()))
