import pytest

from tests.agents.fakes import kernel, played
from warpboard.agents.providers.registry import open_provider
from warpboard.agents.spending import Suspended
from warpboard.config.model import ModelSettings
from warpboard.errors import UsageError

SCRIPT = """\
episodes:
  - problem: square_*
    backend: [cpp, triton]
    sample: 1
    turns:
      - calls: [{tool: submit_kernel, kernel: "{backend}/{problem}.py"}]
turns:
  - calls: {tool: submit_kernel, kernel: slow.py}
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "cpp").mkdir()
    (tmp_path / "cpp" / "square_add.py").write_text(kernel(1))
    (tmp_path / "slow.py").write_text(kernel(50))
    (tmp_path / "player.yaml").write_text(SCRIPT)
    return tmp_path / "player.yaml"


@pytest.mark.parametrize(
    ("backend", "sample", "time"), [("cpp", 1, 1), ("cpp", 0, 50), ("cuda", 1, 50)]
)
async def test_the_first_matching_entry_is_played(script, backend, sample, time):
    log = await played(f"scripted/{script}", backend=backend, sample=sample)
    assert log.events()[0].scripted
    assert (log.end.verdict.runtime_us, log.replies[0].usage.cost_usd) == (time, None)


async def test_a_script_and_its_kernel_may_be_saved_as_powershell_saves_them(script):
    script.write_text(SCRIPT, "utf-16", newline="\r\n")
    script.with_name("slow.py").write_text(kernel(50), "utf-16", newline="\r\n")
    assert (await played(f"scripted/{script}")).end.verdict.runtime_us == 50


async def test_a_missing_kernel_file_is_not_the_players_failure(script):
    with pytest.raises(Suspended, match=r"triton/square_add\.py"):
        await played(f"scripted/{script}", backend="triton", sample=1)
    script.with_name("slow.py").unlink()
    with pytest.raises(UsageError, match=r"slow\.py"):
        await open_provider(ModelSettings(model=f"scripted/{script}")).preflight()


@pytest.mark.parametrize(
    ("text", "said"),
    [(SCRIPT.replace("    turns:", "    truns:"), r"player\.yaml:5: `truns`"), ("", "no turns")],
)
def test_a_mistake_in_a_script_is_named(script, text, said):
    script.write_text(text)
    with pytest.raises(UsageError, match=said):
        open_provider(ModelSettings(model=f"scripted/{script}"))


def test_a_mistyped_tool_is_a_doubt(script):
    settings = ModelSettings(model=f"scripted/{script}")
    assert list(open_provider(settings).doubts([])) == []
    script.write_text(SCRIPT.replace("submit_kernel", "submit", 1))
    (doubt,) = open_provider(settings).doubts([])
    assert "'submit' is none of" in doubt and "submit_kernel" in doubt
