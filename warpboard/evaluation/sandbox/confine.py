"""Confining a process that is already running."""

from warpboard.evaluation.sandbox.layers import enter
from warpboard.evaluation.sandbox.layout import plan_for
from warpboard.evaluation.sandbox.policy import Policy


def confine(policy: Policy) -> tuple[str, ...]:
    """Return, in a confined descendant, the protections that are in force there.

    Call it in a fresh fork with one thread, of a process started with `clean_environment()`.
    Open files stay open. The calling pid never returns: it enforces the limits, and ends with the
    confined process's exit code or signal. Killing it kills everything inside; after SIGTERM it
    waits until they are gone. Orphans become children of the confined process.
    """
    return enter(plan_for(policy))
