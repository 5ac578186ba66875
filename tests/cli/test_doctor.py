import json
import os
import shlex
import subprocess
import sys

from warpboard.cli.checks import bytecode, cublas_headers
from warpboard.evaluation.sandbox.policy import PACKAGE


def doctor(folder, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
    environment |= {"PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), *sys.path[1:]])}
    command = [sys.executable, "-m", "warpboard", "doctor", *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=folder, env=environment | variables
    )


def test_a_fit_machine_is_ready_and_keys_are_never_shown(tmp_path):
    (tmp_path / ".env").write_text("ANTHROPIC_API_KEY=hush-hush\n")
    done = doctor(tmp_path, "--backend", "cpp", "--json")
    report = json.loads(done.stdout)
    checks = {check["name"]: check for check in report["checks"]}
    assert (done.returncode, report["ok"], report["selftest"]) == (0, True, None)
    assert checks["ANTHROPIC_API_KEY"]["found"] == "set in .env"
    assert checks["OPENAI_API_KEY"]["found"] == "not set"
    assert checks["triton"]["found"].startswith("triton 3.")
    assert {"tilelang", "cute", "helion"} <= checks.keys()
    assert "no_privileges" in report["protections"]
    assert all((check["status"] == "ok") == (check["remedy"] is None) for check in checks.values())
    assert "hush-hush" not in done.stdout + done.stderr


def test_an_unfit_machine_hears_every_remedy_and_is_not_tested(tmp_path):
    (tmp_path / "file").touch()
    unfit = {"CXX": "no-such-compiler", "CUDA_VISIBLE_DEVICES": ""}
    cache = str(tmp_path / "file" / "cache")
    done = doctor(tmp_path, "--backend", "cuda", "--selftest", WARPBOARD_CACHE=cache, **unfit)
    assert done.returncode == 1
    for text in ("Install g++", "--backend cpp", "WARPBOARD_CACHE", "cannot run here"):
        assert text in done.stdout


def test_a_torch_without_bytecode_is_a_warning_that_its_remedy_mends(tmp_path):
    (folder := tmp_path / "site packages" / "torch" / "_inductor").mkdir(parents=True)
    (folder / "compile_fx.py").touch()
    check = bytecode(folder.parent)
    assert check.status == "warn"
    subprocess.run(shlex.split(check.remedy.partition("Run: ")[2]), check=True)
    assert bytecode(folder.parent).status == "ok"


def test_a_toolkit_without_cublas_is_a_warning(tmp_path):
    assert cublas_headers(tmp_path).status == "warn"
    (tmp_path / "cublas_v2.h").touch()
    assert cublas_headers(tmp_path / "absent", tmp_path).status == "ok"
