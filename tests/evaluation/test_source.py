import pytest

from warpboard.evaluation.source import fault, strip_fences

CODE = "import torch\n\nclass ModelNew:\n    pass\n"


@pytest.mark.parametrize(
    "text",
    [
        CODE,
        f"```python\n{CODE}```",
        f"```\n{CODE}```\n",
        f"{CODE}```",
        f"```py\n{CODE}",
        f"Here is ModelNew, as asked:\n\n```python\n{CODE}```\nIt's fast.",
        f"```cpp\nint x;\n```\nand\n```python\n{CODE}```\n```bash\npython run.py\n```",
        f"\ufeff~~~python\n{CODE}~~~".replace("\n", "\r\n"),
    ],
)
def test_fences_and_talk_are_stripped(text):
    assert strip_fences(text) == CODE


def test_a_fence_inside_a_string_is_kept():
    code = f'NOTE = """\n```\nexample\n```\n"""\n{CODE}'
    assert strip_fences(code) == code
    assert strip_fences(f"```python\n{code}```") == code


def test_a_syntax_error_names_its_line():
    assert fault(CODE + "def broken(:\n").startswith("candidate.py:5: SyntaxError")


@pytest.mark.parametrize("code", ["", "# class ModelNew\n", "print(ModelNew)"])
def test_a_file_without_model_new_is_refused(code):
    assert "no `ModelNew`" in fault(code)


@pytest.mark.parametrize("code", [CODE, "ModelNew = int", "from torch.nn import ReLU as ModelNew"])
def test_any_binding_of_model_new_counts(code):
    assert fault(code) is None


@pytest.mark.parametrize("code", [CODE + "\0", CODE + "'\ud800'", "(" * 5000, "#" * 2**21])
def test_text_that_python_cannot_read_is_a_fault(code):
    assert fault(code)
