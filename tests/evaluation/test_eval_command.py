import json
import shutil
import subprocess
import sys

import pytest

import warpboard
from tests.evaluation.kernels import candidate, problem_text

RIGHT = candidate("print('noise'); return ops.affine(x, 2.0, 1.0)")


@pytest.fixture
def files(tmp_path):
    (tmp_path / "problem.py").write_text(problem_text("return 2 * x + 1"))
    (tmp_path / "right.py").write_text(RIGHT)
    (tmp_path / "wrong.py").write_text(candidate("return ops.affine(x, 2.0, 0.0)"))
    (tmp_path / "typo.py").write_text(RIGHT + "def (")
    return tmp_path


def command(folder, *arguments):
    argv = [sys.executable, "-m", "warpboard", *arguments]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=False)


def test_several_kernels_give_a_list_and_exit_1_if_one_is_wrong(files):
    kernels = ["right.py", "wrong.py", "typo.py"]
    options = ["--backend", "cpp", "--no-compile-baseline", "--json"]
    done = command(files, "eval", "problem.py", *kernels, *options)
    assert [v["outcome"] for v in json.loads(done.stdout)] == [
        "correct",
        "incorrect",
        "compile_fail",
    ]
    assert done.returncode == 1


def test_build_reports_its_route(files):
    done = command(files, "build", "right.py", "--backend", "cpp", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["ok"], found["path"]) == (0, True, "slim")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["eval", "problem.py", "absent.py", "--backend", "cpp"], "absent.py"),
        (["eval", "sofmax", "right.py", "--backend", "cpp"], "softmax"),
        (["eval", "problem.py", "right.py", "--backend", "cpp", "--timeout", "-1"], "greater"),
        (["build", "right.py", "--arch", "hopper"], "compute capability"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(files, arguments, words):
    done = command(files, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
def test_cuda_without_a_gpu_names_the_cpp_backend(files):
    done = command(files, "eval", "problem.py", "right.py")
    assert (done.returncode, "--backend cpp" in done.stderr) == (2, True)


async def test_evaluate_works_inside_a_running_loop(files):
    verdict = warpboard.evaluate(files / "problem.py", files / "wrong.py", backend="cpp")
    assert verdict.outcome == "incorrect"


def test_the_orchestrator_never_imports_torch():
    modules = "warpboard.cli.app, warpboard.evaluation.api, warpboard.flows.api"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_compiler_error_with_accents_survives_an_ascii_locale(files, monkeypatch):
    broken = RIGHT.replace("torch::Tensor affine", "#error Größe\ntorch::Tensor affine", 1)
    (files / "accents.py").write_text(broken)
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    done = command(files, "build", "accents.py", "--backend", "cpp", "--json")
    assert (done.returncode, "Größe" in json.loads(done.stdout)["message"]) == (1, True)
