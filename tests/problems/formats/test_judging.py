"""Each format on the real judge."""

import json
import shutil
import statistics
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from tests.problems.files import at
from warpboard.evaluation import api
from warpboard.evaluation.host import jobs
from warpboard.evaluation.host.evaluator import LocalEvaluator
from warpboard.evaluation.instruments.workspace import Subject, workspace
from warpboard.evaluation.settings import JudgeSettings

FIXTURES = Path(__file__).with_name("fixtures")
SOL, TASKS = FIXTURES / "sol/scaled_rows", FIXTURES / "gpumode/problems/demo"
SQUARE = (FIXTURES / "flashinfer/kernel.py").read_text()
MODULE = "import torch\nfrom torch import nn\nclass {}(nn.Module):\n"


@pytest.fixture(scope="module")
async def evaluator():
    settings = JudgeSettings(backend="cpp", compile_baseline=False)
    async with LocalEvaluator(settings) as evaluator:
        yield evaluator


@pytest.fixture(scope="module")
async def lenient():
    """For kernels in plain PyTorch, which need no build."""
    settings = JudgeSettings(backend="cpp", compile_baseline=False, require_own_kernel=False)
    async with LocalEvaluator(settings) as evaluator:
        yield evaluator


def reasons(audit):
    return " ".join(finding.message for finding in audit.findings if finding.fatal)


async def test_the_speedup_is_the_geometric_mean_of_the_timed_workloads(evaluator):
    verdict = await evaluator.judge(at(SOL), api.read_kernel(SOL / "solution.json"), "benchmark")
    assert verdict.outcome == "correct" and verdict.suite_correct, verdict.message
    assert [each.number for each in verdict.workloads] == [1, 3, 4, 6]
    speedups = [each.baseline_us / each.runtime_us for each in verdict.workloads]
    assert verdict.speedup == pytest.approx(statistics.geometric_mean(speedups))
    assert verdict.speedup == pytest.approx(verdict.baseline_us / verdict.runtime_us)


@pytest.mark.parametrize(
    ("error", "suite_correct", "workload"),
    [("1e-3", True, 5), ("1e-3 if len(x) == 5 else 1", False, 5), ("len(x) == 40", False, 40)],
)
async def test_our_check_decides_and_the_suites_is_stored_for_all_workloads(
    evaluator, error, suite_correct, workload
):
    code = SQUARE.replace("gain, 0)", f"gain, {error})")
    verdict = await evaluator.judge(at(FIXTURES / "flashinfer"), code, "check")
    assert (verdict.outcome, verdict.suite_correct) == ("incorrect", suite_correct)
    assert f"workload tokens={workload}," in verdict.message


async def test_a_timed_workload_cannot_be_left_to_pytorch(evaluator):
    code = SQUARE.replace("gain, 0)", "gain, 0) if len(x) > 5 else x * x * gain")
    verdict = await evaluator.judge(at(FIXTURES / "flashinfer"), code, "check")
    assert verdict.outcome == "rejected" and "tokens=5" in verdict.message


SCALED = "x[order.long()].float() * factor"
RETURNS = f"def run(x, order, factor):\n    y = {SCALED}\n    return y, y.view(-1, 32)[:, 0] + 0"
WRITES = f"def run(x, order, factor, y, z):\n    y[:] = {SCALED}\n    z[:] = y.view(-1, 32)[:, 0]"


@pytest.mark.parametrize(
    ("code", "outcome", "words"),
    [
        (RETURNS, "correct", ""),
        (WRITES, "correct", ""),
        (f"{RETURNS}\n{MODULE.format('ModelNew')}    forward = staticmethod(run)", "correct", ""),
        (WRITES.replace("z[:] =", "z[:] +="), "incorrect", "never written"),
        (RETURNS.replace("* factor", "* factor * (len(x) != 17)"), "incorrect", "rows=17"),
        ("def run(x, order):\n    pass", "runtime_error", "run must take (x, order, factor)"),
        (f"{RETURNS}\nDESTINATION_PASSING_STYLE = True", "runtime_error", "style is True"),
        ("def custom_kernel(data):\n    pass", "compile_fail", "or `run`"),
    ],
)
async def test_a_definition_is_answered_in_each_way(lenient, code, outcome, words):
    verdict = await lenient.judge(at(SOL), code, "check")
    assert verdict.outcome == outcome and words in verdict.message, verdict.message


async def test_a_kernelbench_problem_still_wants_a_module(lenient):
    verdict = await lenient.judge(at("relu"), "def run(x):\n    return x.relu()", "check")
    assert verdict.outcome == "compile_fail" and "no `ModelNew`" in verdict.message


@pytest.mark.parametrize(
    "files",
    [
        {"solution.py": "from a.b import run as entry", "a/b.py": WRITES, "a/__init__.py": ""},
        {"solution.py": WRITES.replace("run", "entry") + "\nclass ModelNew: pass"},
    ],
)
async def test_a_python_solution_is_judged_by_its_entry_point(lenient, tmp_path, files):
    sources = [{"path": path, "content": content} for path, content in files.items()]
    spec = {"languages": ["pytorch"], "entry_point": "solution.py::entry"}
    (file := tmp_path / "solution.json").write_text(json.dumps({"spec": spec, "sources": sources}))
    verdict = await lenient.judge(at(SOL), api.read_kernel(file), "check")
    assert verdict.outcome == "correct", verdict.message


async def test_an_error_in_a_solution_of_several_files_names_its_file_and_line(lenient, tmp_path):
    files = {"main.py": "from a import run", "a.py": "def run(*_):\n    return 1 / 0"}
    sources = [{"path": path, "content": content} for path, content in files.items()]
    spec = {"languages": ["pytorch"], "entry_point": "main.py::run"}
    (file := tmp_path / "solution.json").write_text(json.dumps({"spec": spec, "sources": sources}))
    verdict = await lenient.judge(at(SOL), api.read_kernel(file), "check")
    assert "\na.py:2 in run: return 1 / 0\nZeroDivisionError" in verdict.message


async def test_a_number_takes_its_outputs_type_and_an_optional_input_is_drawn(lenient, tmp_path):
    definition = {
        "name": "count",
        "axes": {},
        "inputs": {"x": {"shape": ["999"], "dtype": "float32", "optional": True}},
        "outputs": {"count": {"shape": None, "dtype": "int32"}},
        "reference": "def run(x):\n    return int((x > 0).sum())",
    }
    (tmp_path / "definition.json").write_text(json.dumps(definition))
    (tmp_path / "workload.jsonl").write_text('{"axes": {}}')
    code = "def run(x, count):\n    count.copy_((x > 0).sum())"
    verdict = await lenient.judge(at(tmp_path), code, "check")
    assert verdict.outcome == "correct", verdict.message


async def test_stored_tensors_are_read_and_checked_against_the_definition(lenient, tmp_path):
    folder = shutil.copytree(SOL, tmp_path / "L1/rows")
    order = {"type": "safetensors", "path": "data/blob/order.safetensors", "tensor_key": "k"}
    inputs = {"order": order, "factor": {"type": "scalar", "value": 2}}
    (folder / "workload.jsonl").write_text(json.dumps({"axes": {"rows": 3}, "inputs": inputs}))
    (tmp_path / "blob").mkdir()
    save_file({"k": torch.tensor([2, 0, 1]).int()}, tmp_path / "blob/order.safetensors")
    code = RETURNS.replace("order.long()", "[2, 0, 1]")
    assert (await lenient.judge(at(folder), code, "check")).outcome == "correct"
    with workspace(Subject(at(folder), code, lenient.settings, None)) as space:  # as for a profile
        assert (
            space.run(["/usr/bin/test", "-r", tmp_path / "blob/order.safetensors"]).returncode == 0
        )
    save_file({"k": torch.tensor([2, 0]).int()}, tmp_path / "blob/order.safetensors")
    moved = at(folder).model_copy(update={"id": "again"})
    assert "is [2] of torch.int32, where [3] of int32" in reasons(await lenient.audit(moved))
    (tmp_path / "blob/order.safetensors").write_bytes(b"cut short")
    cut = at(folder).model_copy(update={"id": "cut"})
    assert f"cannot read k from {tmp_path}/blob/order" in reasons(await lenient.audit(cut))


@pytest.mark.parametrize(
    ("stated", "written", "words"),
    [
        ('"scaled": picked,', '"scaled": picked.half(),', "of torch.float16, where [64, 64] of"),
        ("[:, 0]", "[:256, 0]", "halves is [256] of torch.float32, where [400] of float32"),
        ('return {"s', 'return picked, picked, picked\n    {"s', "returns 3, where 2 are defined"),
    ],
)
async def test_a_reference_must_give_the_outputs_that_are_defined(
    lenient, tmp_path, stated, written, words
):
    file = shutil.copytree(SOL, tmp_path / "rows") / "definition.json"
    fields = json.loads(file.read_text())
    fields["reference"] = fields["reference"].replace(stated, written)
    file.write_text(json.dumps(fields))
    assert words in reasons(await lenient.audit(at(file.parent)))


async def test_a_sound_audit_is_remembered_until_the_auditor_changes(
    lenient, tmp_path, monkeypatch
):
    monkeypatch.setattr(jobs, "cache_folder", lambda: tmp_path)
    audit = await lenient.audit(at(SOL))
    (stored,) = tmp_path.glob("audits/*")
    stored.write_text(audit.model_copy(update={"problem": "from the cache"}).model_dump_json())
    assert audit.sound and (await lenient.audit(at(SOL))).problem == "from the cache"
    monkeypatch.setattr(jobs, "_auditor", lambda: "newer code")
    assert await lenient.audit(at(SOL)) == audit


@pytest.mark.parametrize(
    ("task", "body", "outcome", "words"),
    [
        ("axpy", "return data[2].copy_(2 * data[0] + data[1])", "correct", ""),
        ("axpy", "return data[2]", "incorrect", "NaN"),
        ("order", "return data.argsort(descending=True)", "correct", ""),
        ("order", "return data.argsort()", "incorrect", "a positive value comes late"),
        ("order", "return data.argsort() + 1", "incorrect", "IndexError"),
    ],
)
async def test_a_task_is_judged_by_comparison_or_by_its_checker(
    lenient, task, body, outcome, words
):
    code = f"from task import *\ndef custom_kernel(data: input_t):\n {body}"
    verdict = await lenient.judge(at(TASKS / task), code, "check")
    assert verdict.outcome == outcome and words in verdict.message, verdict.message
    assert verdict.suite_correct == (outcome == "correct")


def task_with(folder, reference):
    shutil.copytree(TASKS, folder / "demo")
    start = "import torch\ndef generate_input(size, seed):\n    return torch.randn(size)\n"
    (folder / "demo/axpy/reference.py").write_text(start + reference)
    return at(folder / "demo/axpy")


async def test_a_checker_that_allows_for_an_open_order_decides(lenient, tmp_path):
    problem = task_with(
        tmp_path,
        "def ref_kernel(data):\n    return data.topk(8, sorted=False).values\n"
        "def check_implementation(data, output):\n"
        "    return '' if output.sort()[0].equal(ref_kernel(data).sort()[0]) else 'other values'\n",
    )
    assert (await lenient.audit(problem)).sound
    for places, outcome in (("-8:", "correct"), (":8", "incorrect")):
        code = f"def custom_kernel(data):\n    return data.sort()[0][{places}]"
        assert (await lenient.judge(problem, code, "check")).outcome == outcome


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("import absent_package\nref_kernel = abs", "reference.py:4: ModuleNotFoundError"),
        ("def ref_kernel(x):\n    return x.view(torch.float4_e2m1fn_x2)", "capability 10.0"),
        ("ref_kernel = abs\ncheck_implementation = lambda x, y: (False, 'no')", "rejects the ref"),
        ("ref_kernel = abs\ncheck_implementation = lambda x, y: (True, '')", "passes every trial"),
        ("def ref_kernel(x):\n    return x.view(-1, 2).exp()", "(workload size=37)"),
    ],
)
async def test_the_audit_gives_the_true_reason(lenient, tmp_path, reference, words):
    assert words in reasons(await lenient.audit(task_with(tmp_path, reference)))


OWN = (
    MODULE.format("Model")
    + """\
    def forward(self, x):
        return x.argmax(-1) if x.dim() > 1 else None
WORKLOADS = [{"rows": 9}, {"rows": 30}]
def get_inputs(rows):
    return [torch.randint(3, (rows, 40))]
def get_init_inputs():
    return []
def check_answer(answer, expected, x):
    assert x.gather(1, answer[:, None]).equal(x.gather(1, expected[:, None])), "not a maximum"
"""
)


async def test_a_problem_of_ones_own_can_have_workloads_and_a_checker(lenient, tmp_path):
    (file := tmp_path / "any_maximum.py").write_text(OWN)
    for choice, outcome in (("39 - x.flip(1).argmax(1)", "correct"), ("x.argmin(1)", "incorrect")):
        code = f"{MODULE.format('ModelNew')}    def forward(self, x):\n        return {choice}"
        verdict = await lenient.judge(at(file), code, "check")
        assert verdict.outcome == outcome, verdict.message
    assert "rows=9" in verdict.message and "not a maximum" in verdict.message


def scaling(name, top="", given="[3]"):
    return f"""{MODULE.format(name)}\
    def __init__(self, factor, shift=0):
        super().__init__()
        self.factor, self.shift = factor, shift
    def forward(self, x):
        return x.tanh() * self.factor + self.shift
from pathlib import Path
{top}
def get_inputs():
    return {{"x": torch.randn(64, 64)}}
def get_init_inputs():
    return {given}
"""


@pytest.mark.parametrize(
    ("top", "given"),
    [
        ("", "{'shift': 2, 'factor': 3}"),
        ("", "[[3], {'shift': 2}]"),
        ("", "[int((Path(__file__).parent / 'data' / 'factor.txt').read_text()), 2]"),
        ("N = int(open('data/factor.txt').read())", "[N, 2]"),
        ("from helper import N", "[N, 2]"),
    ],
)
async def test_a_constructor_takes_keywords_and_values_from_files(lenient, tmp_path, top, given):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/factor.txt").write_text("3")
    helper = "import os\nN = int(open(os.path.dirname(__file__) + '/data/factor.txt').read())"
    (tmp_path / "helper.py").write_text(helper)
    (file := tmp_path / "scaling.py").write_text(scaling("Model", top, given))
    code = scaling("ModelNew").replace("self.shift\n", "2\n").replace("* self.factor", "* 3")
    verdict = await lenient.judge(at(file), code, "check")
    assert verdict.outcome == "correct", verdict.message


async def test_a_file_that_no_sandbox_has_is_the_problems_fault(lenient, tmp_path):
    (far := tmp_path / "factor.txt").write_text("3")
    (tmp_path / "problems").mkdir()
    (file := tmp_path / "problems/scaling.py").write_text(
        scaling("Model", given=f"[int(open({str(far)!r}).read())]")
    )
    assert "factor.txt" in reasons(await lenient.audit(at(file)))
