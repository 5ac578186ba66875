import json
import subprocess
import sys


def problems(*arguments):
    command = [sys.executable, "-m", "warpboard", "problems", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_list_gives_the_suite_with_its_labels():
    rows = {row["id"]: row for row in json.loads(problems("list", "--json").stdout)}
    assert len(rows) == 48
    assert (rows["swiglu"]["level"], rows["swiglu"]["family"]) == (2, "activation")
    assert rows["swiglu"]["variants"] == ["tiny", "standard", "large", "awkward"]


def test_show_prints_the_statement_at_the_chosen_variant():
    assert "\nrows = 4099\n" in problems("show", "relu", "--variant", "awkward").stdout


def test_an_unknown_problem_is_one_line_and_exit_2():
    done = problems("show", "sofmax", "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "Did you mean softmax?" in done.stderr


def test_new_never_overwrites(tmp_path):
    (tmp_path / "mine.py").write_text("precious")
    assert problems("new", tmp_path / "mine").returncode == 2
    assert (tmp_path / "mine.py").read_text() == "precious"


def test_the_template_is_sound_and_broken_neighbours_do_not_stop_its_audit(tmp_path):
    assert problems("new", tmp_path / "3_mine").returncode == 0
    (tmp_path / "1_syntax.py").write_text("print('noise')\nclass Model(:\n")
    (tmp_path / "2_dies.py").write_text("import os\nprint('noise', flush=True)\nos.abort()\n")
    done = problems("audit", tmp_path, "--backend", "cpp", "--json")
    syntax, dies, mine = json.loads(done.stdout)
    assert done.returncode == 1
    assert (syntax["sound"], dies["sound"], mine["sound"]) == (False, False, True)
    assert "1_syntax.py:2: SyntaxError" in syntax["findings"][0]["message"]
    assert "2_dies.py" in dies["findings"][0]["message"]
