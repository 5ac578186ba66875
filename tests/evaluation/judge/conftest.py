import secrets

import pytest
import torch

from tests.evaluation.kernels import problem
from warpboard.evaluation.judge.correctness.reference import Reference
from warpboard.evaluation.judge.correctness.trials import Trials
from warpboard.evaluation.settings import JudgeSettings


@pytest.fixture
def judging(tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "token_hex", lambda _: "the same in every test")

    def judge_of(forward, inputs, arguments="x", precision="fp32"):
        made = problem(tmp_path, f"return {forward}", inputs=inputs, arguments=arguments)
        settings = JudgeSettings(backend="cpp", precision=precision)
        series = Trials(Reference(made, settings, torch.device("cpu")), keep_bytes=0)
        trials = [series.plain(), *series.checks()]
        return lambda answer: (
            not any(
                series.reference.compare(trial, [answer(*trial.inputs.args)])[0].fault
                for trial in trials
            )
        )

    return judge_of
