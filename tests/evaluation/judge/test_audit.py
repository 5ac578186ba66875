import pytest
import torch

from tests.problems.files import CPU, write_problem
from warpboard.evaluation.judge.audit import checks
from warpboard.evaluation.judge.audit.checks import audit
from warpboard.evaluation.judge.correctness.reference import Reference
from warpboard.evaluation.settings import JudgeSettings
from warpboard.problems.weights import weights_of

UNIFORM = "return [torch.rand(64, 512)]"
TWO = "return [torch.randn(64, 512), torch.randn(64, 512)]"
LINEAR = "self.linear = nn.Linear(512, 512)"


@pytest.fixture
def findings(tmp_path):
    def run(*parts, **named):
        problem = write_problem(tmp_path, *parts, **named)
        result = audit(Reference(problem, JudgeSettings(backend="cpp"), CPU), problem)
        return {finding.kind: finding for finding in result.findings}

    return run


def fatal(found):
    return {kind for kind, finding in found.items() if finding.fatal}


def test_a_sound_problem_has_no_findings(findings):
    assert findings(init=LINEAR, forward="return self.linear(x).tanh()") == {}


def test_a_slow_reference_is_not_run_once_for_each_of_many_inputs(findings, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "_INPUTS_S", 0.1)
    note = f"open({str(tmp_path / 'calls')!r}, 'a').write('.'); __import__('time').sleep(0.02)"
    inputs = "return [torch.randn(64, 512) for _ in range(100)]"
    assert not fatal(findings(inputs, f"{note}\nreturn sum(x)", arguments="*x"))
    assert len((tmp_path / "calls").read_text()) < 30


def test_a_crash_is_reported_with_its_line(findings):
    found = findings(forward="return x @ x")
    assert fatal(found) == {"problem_error"}
    assert "problem.py:9" in found["problem_error"].message


def test_a_crash_on_only_some_drawn_shapes_is_found(findings):
    inputs = "return [torch.randn(popcorn_pri.jitter_int(64), 512)]"
    sizes = "self.first = getattr(self, 'first', len(x))\nassert len(x) == self.first\nreturn -x"
    assert fatal(findings(inputs, sizes)) == {"problem_error"}


@pytest.mark.parametrize("noise", ["torch.rand_like(x)", "random.random()"])
def test_a_random_reference_is_unsound(findings, noise):
    assert fatal(findings(forward=f"return x + {noise}")) == {"random"}


def test_dropout_is_noted_and_harmless(findings):
    found = findings(init="self.dropout = nn.Dropout(0.5)", forward="return self.dropout(x).tanh()")
    assert fatal(found) == set()
    assert "random" in found["training_mode"].message


def test_an_output_that_cancels_to_zero_is_unsound(findings):
    forward = "y = self.linear(x).amax(1, keepdim=True)\nreturn y - y.mean(1, keepdim=True)"
    found = findings(init=LINEAR, forward=forward)
    assert fatal(found) == {"constant_output", "trivial_answer"}
    assert "zeros" in found["trivial_answer"].message
    assert "ignores_weights" in found


def test_an_output_that_is_rounding_noise_around_zero_is_unsound(findings):
    forward = "return nn.functional.layer_norm(x, (512,)).mean(1)"
    assert "trivial_answer" in fatal(findings(forward=forward))


def test_the_identity_is_unsound(findings):
    assert "input[0]" in findings(forward="return x * 1")["trivial_answer"].message


@pytest.mark.parametrize(
    ("inputs", "forward", "answer"),
    [
        (UNIFORM, "return x.relu()", "input[0]"),
        ("return [torch.rand(4, 40000)]", "return x.softmax(1)", "zeros"),
        ("return [torch.rand(2000, 2000)]", "return x.mean() / 9", "the mean"),
    ],
)
def test_what_fools_kernelbench_is_noted_but_does_not_fool_us(findings, inputs, forward, answer):
    found = findings(inputs, forward)
    assert fatal(found) == set()
    assert answer in found["trivial_for_kernelbench"].message


def test_an_unused_input_is_named(findings):
    found = findings(TWO, "return x.tanh() + 0 * y", "x, y")
    assert found["ignores_input"].message == "The output does not depend on input[1]."


def test_a_reference_that_works_in_place_is_sound(findings):
    assert fatal(findings(TWO, "return x.add_(y)", "x, y")) == set()


def test_a_python_loop_is_a_weak_baseline(findings):
    assert "weak_baseline" in findings(forward="return torch.stack([row.tanh() for row in x])")


def test_a_trifle_is_too_short_to_time(findings):
    assert "too_short" in findings("return [torch.randn(8)]", "return -x")


def test_inputs_beyond_the_machines_memory_are_never_made(findings):
    assert fatal(findings("return [torch.randn(2**22, 2**22)]")) == {"too_large"}


def test_the_reference_is_left_as_it_was(tmp_path):
    init = "self.net = nn.Sequential(nn.BatchNorm1d(512), nn.Dropout())"
    problem = write_problem(tmp_path, init=init, forward="return self.net(x)")
    reference = Reference(problem, JudgeSettings(backend="cpp"), CPU)
    audit(reference, problem)
    assert not reference.model.training
    torch.testing.assert_close(weights_of(reference.model), reference.weights, rtol=0, atol=0)


def test_an_output_that_is_zero_only_with_the_initial_weights_is_noted_and_sound(findings):
    found = findings(init="self.norm = nn.LayerNorm(512)", forward="return self.norm(x).mean(1)")
    assert fatal(found) == set()
    assert "zeros" in found["trivial_for_kernelbench"].message


@pytest.mark.parametrize(
    "forward",
    [
        "return torch.cat([x.tanh(), x.new_empty(1, 512)])",
        "return torch.cat([x.long(), torch.empty(1, 512, dtype=torch.int64)])",
        "return torch.linalg.eigh(x @ x.T).eigenvectors",
        "return torch.linalg.qr(x).R",
        "return x.topk(9, sorted=False).values",
        "return torch.zeros(64, 9).scatter(1, (x > 0).long(), x)",
        "y = torch.zeros(2, 512)\ny[(x[:, 0] > 0).long()] = x\nreturn y",
        "y = torch.zeros(2, 2)\ny[(x[0] > 0).long(), (x[1] > 0).long()] = x[2]\nreturn y",
        "y = torch.zeros(64, 2)\ny[:, (x[0] > 0).long()] = x\nreturn y",
        "return torch.zeros(2, 512).index_put(((x[:, 0] > 0).long(),), x)",
        "return torch.zeros(2, 512).index_copy(0, (x[:, 0] > 0).long(), x)",
        "return torch.zeros(64, 9).scatter(dim=1, index=(x > 0).long(), src=x)",
        "return x[(x[:, 0] > 0).long().argsort()]",
        "return torch.linalg.eigvals(x[:8, :8]).real",
    ],
)
def test_an_answer_that_pytorch_leaves_open_is_unsound(findings, forward):
    assert fatal(findings(forward=forward)) == {"ambiguous"}


@pytest.mark.parametrize(
    "forward",
    [
        "return torch.tanh(x, out=torch.empty_like(x))",
        "u, s, v = torch.linalg.svd(x, full_matrices=False)\nreturn u * s.sqrt() @ v",
        "return x.topk(9, sorted=False).values.sum(1)",
        "return torch.zeros_like(x).scatter(1, x.argsort(1), x)",
        "return torch.zeros(2, 512).index_put(((x[:, 0] > 0).long(),), x, accumulate=True)",
        "y = x.tanh()\ny[1:3, torch.tensor([5, 2])] = x[0, :2]\nreturn y",
        "return x[(x[:, 0] > 0).long().argsort(stable=True)].tanh()",
        "return x.long().sort(descending=True).indices",
        "return x.unsqueeze_(0).transpose_(1, 2).tanh()",
    ],
)
def test_an_open_choice_that_leaves_the_answer_alone_is_sound(findings, forward):
    assert fatal(findings(forward=forward)) == set()


def test_a_weight_that_is_never_initialised_gets_random_values(findings):
    found = findings(init="self.w = nn.Parameter(torch.Tensor(512))", forward="return x * self.w")
    # These depend on the machine, and on what the memory held: KernelBench leaves it as it is.
    assert found.keys() <= {"too_short", "trivial_for_kernelbench"}


def test_a_scale_that_is_nearly_the_same_in_every_draw_is_not_ignored(findings):
    inputs = "return [torch.randn(64, 512), 1 + torch.rand(()) * 1e-7]"
    forward = "return (x * y).tanh()"
    assert "ignores_input" not in findings(inputs, forward, arguments="x, y")
