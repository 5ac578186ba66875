import subprocess
import sys

from warpboard.evaluation.sandbox.policy import clean_environment

PROGRAM = """
from tests.evaluation.sandbox.machines import withhold
from warpboard.evaluation.sandbox.probe import require

withhold({"namespaces", "landlock"})
require(allow_weak=True)
print("allowed")
require(allow_weak=False)
"""


def test_a_weak_sandbox_is_refused_unless_the_flag_allows_it():
    argv = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(argv, capture_output=True, text=True, env=clean_environment())
    refusal = done.stderr.splitlines()[-1]
    assert done.stdout == "allowed\n"
    assert "UsageError" in refusal and "private_files" in refusal
    assert "--allow-weak-sandbox" in refusal
