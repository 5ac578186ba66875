"""From a suite's files to problems, with nothing run."""

import json
import shutil
from pathlib import Path

import duckdb
import pytest

from tests.problems.files import at, problem_text
from warpboard.errors import UsageError
from warpboard.evaluation import api
from warpboard.problems.select import select_problems

FIXTURES = Path(__file__).with_name("fixtures")
SOL, TASKS = FIXTURES / "sol/scaled_rows", FIXTURES / "gpumode/problems/demo"
IDS = ["flashinfer/square_gain", "gpumode/demo/axpy", "gpumode/demo/order", "sol/scaled_rows"]


@pytest.fixture
def suites(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "suites")


def by_id(folder, **options):
    return {problem.id: problem for problem in select_problems([str(folder)], **options)}


def test_a_folder_gives_its_problems_and_none_of_its_other_files(suites):
    (suites / "own.py").write_text(problem_text())
    (suites / "package.json").write_text("{}")
    assert sorted(by_id(suites)) == sorted([*IDS, "own"])
    assert at(f"{suites}:axpy") == at(suites / "gpumode/problems/demo/axpy/task.yml")


def test_a_stored_source_reads_as_the_same_problem(tmp_path):
    for problem in by_id(FIXTURES, workloads=["2"]).values():
        (file := tmp_path / "stored.py").write_text(problem.source)
        same = {"version", "format", "entry_point", "workloads", "has_checker"}
        assert at(file).model_dump(include=same) == problem.model_dump(include=same)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_version_is_the_same_however_and_wherever_the_files_are_saved(suites, encoding):
    for file in filter(Path.is_file, suites.rglob("*.[jyp][smy]*")):
        if file.suffix != ".pyc":
            file.write_text(
                file.read_text() + "\n" * (file.suffix != ".py"), encoding, newline="\r\n"
            )
    assert [p.version for p in by_id(suites).values()] == [
        p.version for p in by_id(FIXTURES).values()
    ]


def test_four_workloads_are_timed_by_size_and_a_flag_picks_others():
    usual, other = at(SOL), by_id(SOL, workloads=["2", "5-9"])["sol/scaled_rows"]
    timed = [each.name.partition(",")[0] for each in usual.workloads if each.timed]
    assert timed == ["rows=3", "rows=32", "rows=64", "rows=200"]
    assert other.timed == [2, 5, 6] and other.version != usual.version
    assert other.statement.count("(timed)") == 3
    assert by_id(SOL, workloads=["ALL"])["sol/scaled_rows"].timed == [1, 2, 3, 4, 5, 6]
    assert at(TASKS / "axpy").timed == [2, 3]  # its benchmarks


@pytest.mark.parametrize("choice", ["0", "7", "3-1", "big"])
def test_a_choice_of_no_workload_is_refused(choice):
    with pytest.raises(UsageError, match="workloads: "):
        by_id(SOL, workloads=[choice])


def test_the_data_sets_parquet_files_give_what_their_unpacked_folders_do(tmp_path):
    shutil.copytree(SOL, tmp_path / "unpacked/L1/001_rows")
    row = json.loads((SOL / "definition.json").read_text())
    workloads = [json.loads(line) for line in (SOL / "workload.jsonl").read_text().splitlines()]
    row = row | {"workloads": workloads}
    row = {name: it if isinstance(it, str) else json.dumps(it) for name, it in row.items()}
    columns = ", ".join(f"${name} AS {name}" for name in row)
    duckdb.sql(f"SELECT {columns}", params=row).write_parquet(str(tmp_path / "L1.parquet"))
    packed, unpacked = at(tmp_path / "L1.parquet"), at(f"{tmp_path}/unpacked:1")
    assert (packed.id, packed.level, packed.version) == ("sol/L1/scaled_rows", 1, unpacked.version)
    twice = duckdb.sql(f"SELECT {columns} FROM range(2)", params=row)
    twice.write_parquet(str(tmp_path / "twice.parquet"))
    assert "2 rows have this name" in at(tmp_path / "twice.parquet").fault
    duckdb.sql("SELECT 1").write_parquet(str(tmp_path / "rows 1.parquet"))
    assert at(shutil.copy(tmp_path / "L1.parquet", tmp_path / "rows [1].parquet")).fault is None
    (tmp_path / "train.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in at(tmp_path / "train.parquet").fault


DEFINITION, LINES = "sol/scaled_rows/definition.json", "sol/scaled_rows/workload.jsonl"
TASK = "gpumode/problems/demo/axpy/task.yml"
BLOB = '{"type": "safetensors", "tensor_key": "x", "path": "%s.safetensors"}'


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (DEFINITION, '"int32"', '"int31"', "inputs.order.dtype: Input should be"),
        (DEFINITION, '"2 * rows"', '"2 * row"', "axes.half_rows: '2 * row': there is no axis"),
        (DEFINITION, '"2 * rows"', '"half_rows"', "it depends on itself"),
        (DEFINITION, '"2 * rows"', '"rows / 2"', "1.5, which is not a size"),
        (DEFINITION, '"2 * rows"', '"9 ** 9 ** 9"', "axes.half_rows"),
        (DEFINITION, '"2 * rows"', '"exit()"', "only numbers, axes and"),
        (DEFINITION, '"reference"', '"code"', "reference: Field required"),
        (DEFINITION, '"axes":', '"axes"', "not valid JSON"),
        (DEFINITION, "def run(", "def runs(", "reference: it defines no `run`"),
        (LINES, '"rows": 17', '"rows": 17, "width": 8', ":3: axes.width: the definition fixes it"),
        (LINES, '{"rows": 17}', "{}", ":3: axes.rows: the workload gives it no value"),
        (LINES, '"value": 1.5', '"value": "big"', ":1: inputs.factor"),
        (LINES, '{"type": "random"}', BLOB % "absent", "absent.safetensors is missing"),
        (LINES, '{"type": "random"}', BLOB % "pointer", "Git LFS pointer"),
        (TASK, "../utils.py", "../absent.py", "absent.py: cannot be read"),
        (TASK.replace("task.yml", "reference.py"), "ref_kernel", "ref_kernel_2", "no `ref_kernel`"),
        (TASK, "tests:", "tests: 3\nothers:", "tests: Input should be a valid list"),
        (TASK, "lang:", "multi_gpu: true\nlang:", "needs several GPUs"),
        (TASK, "lang:", "\tlang:", "not valid YAML"),
    ],
)
def test_a_faulty_problem_gives_its_reason_and_the_others_go_on(suites, file, old, new, words):
    (suites / "pointer.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    (suites / file).write_text((suites / file).read_text().replace(old, new))
    problems = by_id(suites)
    (faulty,) = [problem for problem in problems.values() if problem.fault]
    assert sorted(problems) == IDS
    assert words in faulty.fault and str(suites) in faulty.fault


def test_workloads_alone_are_no_problem_and_a_definition_says_where_it_looked_for_them(suites):
    with pytest.raises(UsageError, match="Give a definition"):
        by_id(suites / LINES)
    shutil.rmtree(suites / "flashinfer/workloads")
    assert "flashinfer/workloads holds no square_gain.jsonl" in at(suites / "flashinfer").fault


def test_a_task_may_give_the_submission_any_name(suites):
    (suites / TASK).write_text((suites / TASK).read_text().replace("submission.py", "kernel.py"))
    assert at(suites / TASK).version == at(FIXTURES / TASK).version


@pytest.mark.parametrize(
    ("spec", "path", "words"),
    [
        ({"languages": ["cutile"]}, "a.py", "no backend for cutile"),
        ({}, "b.py", "a.py is not among the sources"),
        ({}, "../a.py", "not a path inside the solution"),
        ({"entry_point": "a.py"}, "a.py", "spec.entry_point: write it as FILE::FUNCTION"),
        ({"entry_point": "a.py::go"}, "a.py", "a.py defines no `go`"),
    ],
)
def test_a_faulty_solution_file_names_the_cause(tmp_path, spec, path, words):
    solution = {"spec": {"entry_point": "a.py::run"} | spec}
    solution["sources"] = [{"path": path, "content": "run = abs"}]
    (file := tmp_path / "solution.json").write_text(json.dumps(solution))
    with pytest.raises(UsageError, match=words):
        api.read_kernel(file)


@pytest.mark.parametrize(
    ("spec", "body", "fast_math", "linked"),
    [
        ({"languages": ["cuda_cpp"]}, "cudaFree(0);", False, []),
        ({"languages": ["cuda_cpp"], "compile_options": {}}, "cuInit(0);", True, ["-lcuda"]),
        ({"language": "cpp"}, "cublasCreate(0);", False, ["-lcublas"]),
    ],
)
def test_a_solution_is_built_as_its_suite_builds_it(tmp_path, spec, body, fast_math, linked):
    solution = {"spec": {"entry_point": "a.cu::run"} | spec}
    solution["sources"] = [{"path": "a.cu", "content": f"void run() {{ {body} }}"}]
    (file := tmp_path / "solution.json").write_text(json.dumps(solution))
    code = api.read_kernel(file)
    assert ("--use_fast_math" in code) == fast_math and f"'extra_ldflags': {linked}" in code
    assert api.backend_of([file]) in ("cuda", None)


def test_only_the_files_that_a_problem_names_travel_with_it_and_change_its_version(tmp_path):
    for name in ("table_1.txt", "other.txt", ".env", "random.py"):
        (tmp_path / name).write_text("1")
    source = problem_text(init="self.names = f'table_{1 + 0}.txt', '.env', '../other.txt'")
    (file := tmp_path / "problem.py").write_text(source)
    before = at(file)
    assert [name for name, _ in before.files] == ["table_1.txt"]
    (tmp_path / "table_1.txt").write_text("2")
    assert at(file).version != before.version
