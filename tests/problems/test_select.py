import subprocess
import sys

import pytest

from tests.problems.files import at, draw, problem_text
from warpboard.errors import UsageError
from warpboard.problems.load import load
from warpboard.problems.records import ProblemError
from warpboard.problems.select import at_variant, select_problems

CONTRACT = '''contract = """
def get_inputs():
    return [torch.randn(5, 7, dtype=torch.float16).cuda()]
"""
distributed_world_size = 8
'''


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def kernelbench(tmp_path):
    names = ["level1/1_Add", "level1/2_Mul", "level1/10_ReLU", "level2/2_Fused"]
    files = {f"KernelBench/{name}.py": problem_text() for name in names}
    return write(tmp_path, files | {"setup.py": "", "scripts/run.py": ""})


@pytest.fixture
def popcornbench(tmp_path):
    translation = "KernelBench/level5/hardware_translation"
    return write(
        tmp_path,
        {
            "KernelBench/level1/original/1_Add.py": problem_text(),
            "KernelBench/level1/popcorn/1_Scan.py": problem_text(),
            "KernelBench/stress_refs/xl/level1/popcorn/1_Scan.py": f"# xl\n{problem_text()}",
            "KernelBench/level2/popcorn/2_Reduce.py": f"import torch.distributed\n{problem_text()}",
            f"{translation}/io/03_norm.toml": CONTRACT,
            f"{translation}/oracle/03_norm.py": problem_text(),
            f"{translation}_stub/03_norm.py": "",
            "KernelBench/level5/kernels/8xa100/03_norm.cu": "__global__ void norm() {}",
        },
    )


def names(*patterns, **options):
    problems = select_problems([str(pattern) for pattern in patterns], **options)
    return [problem.id.rpartition("/")[2] for problem in problems]


def test_built_in_problems_go_by_id_glob_and_level_and_come_once():
    assert names("relu", "*_spmm", "csr_spmm") == ["relu", "csr_spmm", "multihead_spmm"]
    assert names("*_block") == names(levels=[3])


def test_each_variant_has_its_own_version_and_a_statement_that_hides_the_rest():
    tiny, awkward = select_problems(["csr_spmm"], ["tiny", "awkward"])
    assert (tiny.variant, awkward.variant) == ("tiny", "awkward")
    assert tiny.version != awkward.version
    assert at_variant(tiny, "awkward") == awkward
    assert "\nnodes = 512\n" in tiny.statement
    for hidden in ("50021", "VARIANTS", "ModelVectorised", "get_cost", "LEVEL"):
        assert hidden not in tiny.statement


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        ("", ["1_Add", "2_Mul", "10_ReLU", "2_Fused"]),
        ("/KernelBench/level1:2-10", ["2_Mul", "10_ReLU"]),
        ("/KernelBench/level1:10, 1", ["10_ReLU", "1_Add"]),
        (":level2/2", ["2_Fused"]),
        (":level1/1", ["1_Add"]),
        (":*ReLU", ["10_ReLU"]),
        ("/KernelBench/level*/2_*", ["2_Mul", "2_Fused"]),
    ],
)
def test_a_checkout_is_selected_by_folder_range_name_and_glob(kernelbench, ending, wanted):
    assert names(f"{kernelbench}{ending}") == wanted


def test_a_public_file_keeps_its_id_and_text_whatever_variant_is_asked(kernelbench):
    (problem,) = select_problems([str(kernelbench)], ["tiny", "large"], levels=[2])
    assert (problem.id, problem.variant) == ("kernelbench/level2/2_Fused", None)
    assert problem.statement == problem_text()
    assert at_variant(problem, "large") is None


def test_popcornbench_has_sets_stress_shapes_and_multi_gpu_problems(popcornbench):
    assert names(popcornbench) == ["1_Add", "1_Scan", "2_Reduce", "03_norm"]
    scan, reduce = select_problems([str(popcornbench)], ["popcorn"])
    assert (scan.gpus, reduce.gpus) == (1, 2)
    (larger,) = select_problems([str(popcornbench)], ["popcorn", "xl"], levels=[1])
    assert larger == at_variant(scan, "xl")
    assert (larger.id, larger.variant, larger.source[:4]) == (scan.id, "xl", "# xl")


def test_a_translation_shows_the_contract_and_the_kernel_but_not_the_reference(popcornbench):
    (problem,) = select_problems([str(popcornbench)], levels=[5])
    assert "__global__ void norm()" in problem.statement
    assert "def get_inputs" in problem.statement
    assert "tanh" not in problem.statement
    assert draw(load(problem))[0].shape == (5, 7)


def test_a_translation_needs_its_ranks_only_if_they_communicate(popcornbench):
    oracle = popcornbench / "KernelBench/level5/hardware_translation/oracle/03_norm.py"
    assert at(oracle).gpus == 1
    oracle.write_text(f"import torch.distributed as dist\n{problem_text()}")
    assert at(oracle).gpus == 8


def test_a_broken_contract_fails_at_load_with_its_cause(popcornbench):
    contract = popcornbench / "KernelBench/level5/hardware_translation/io/03_norm.toml"
    contract.write_text("contract = ")
    with pytest.raises(ProblemError, match=r"03_norm\.toml.*not a contract"):
        load(at(contract))


def test_a_folder_gives_a_file_whose_suffix_is_in_capitals(tmp_path):
    (tmp_path / "UP.PY").write_text(select_problems(["relu"])[0].source)
    assert [problem.id for problem in select_problems([str(tmp_path)])] == ["UP"]


def test_files_of_one_name_are_told_apart_and_kernels_beside_them_are_skipped(tmp_path):
    files = {"a/p.py": problem_text(), "b/p.py": problem_text(), "k.py": "class ModelNew: ..."}
    assert [p.id for p in select_problems([str(write(tmp_path, files))])] == ["a/p", "b/p"]


@pytest.mark.parametrize(
    ("patterns", "options", "message"),
    [
        (["sofmax"], {}, "Unknown problem 'sofmax'. Did you mean softmax?"),
        (["softmax, swiglu"], {}, "Repeat --problem for each, or in a sweep write a list"),
        ([""], {}, "Unknown problem ''"),
        (["~no_such_user/p.py"], {}, "Unknown problem '~no_such_user"),
        (["relu"], {"variants": ["huge"]}, "Unknown variant 'huge'. Choose from tiny, "),
        (["relu"], {"levels": [3]}, "No problem of relu has level 3"),
        (["{}:7-9"], {}, "matches '7-9'"),
        (["{}/KernelBench/level1/2_Mull.py"], {}, "Did you mean .*/2_Mul.py"),
    ],
)
def test_a_bad_selection_says_what_is_wrong(kernelbench, patterns, options, message):
    with pytest.raises(UsageError, match=message):
        select_problems([pattern.format(kernelbench) for pattern in patterns], **options)


def test_one_problem_is_wanted_where_one_is_asked_for():
    with pytest.raises(UsageError, match="matches 3 problems"):
        at("csr_*")


def test_selecting_does_not_import_torch():
    code = (
        "import sys; from warpboard.problems.select import select_problems as select; "
        "select([]); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
