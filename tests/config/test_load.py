import json
import os
from pathlib import Path

import pytest
from genai_prices import Usage, calc_price

import warpboard.config
from warpboard.config.document import MAX_BYTES
from warpboard.config.load import load_sweep, stored_sweep
from warpboard.config.mistakes import SECTIONS
from warpboard.config.model import ModelSettings
from warpboard.errors import UsageError
from warpboard.problems.layout import built_in

EXAMPLE = Path(warpboard.config.__file__).parent / "examples" / "compare.yaml"
KEY = "0a1b2c3d4e5f6a7b8c9d0e1f"


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home")})
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")


@pytest.fixture
def load(tmp_path):
    def load(content, **overrides):
        path = tmp_path / "s.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_sweep(path, **overrides)

    return load


@pytest.fixture
def refusal(load):
    def refusal(content, **overrides):
        with pytest.raises(UsageError) as caught:
            load(content, **overrides)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


def test_the_example_names_hosted_models_whose_price_is_known():
    sweep = load_sweep(EXAMPLE)
    assert {model.provider for model in sweep.models} == {"openai", "anthropic", "chat"}
    for model in sweep.models:
        if model.provider != "chat":
            price = calc_price(Usage(input_tokens=1000), model.name, provider_id=model.provider)
            assert price.model.id == model.name


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "sweeps.md").read_text()
    assert [key for keys in SECTIONS.values() for key in keys if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_means_the_same_however_it_was_saved(load, encoding, newline):
    text = "# café\n" + EXAMPLE.read_text()
    assert load(text.replace("\n", newline).encode(encoding)) == load(text)


def test_choices_take_any_case_and_lists_take_one_value(load):
    sweep = load("models: OpenAI/GPT-x\ntiers: ALL\nbackend: Cpp\nlevels: 2\njudge: {gpus: 1}")
    assert (sweep.models[0].model, sweep.tiers, sweep.levels) == ("openai/GPT-x", ("all",), (2,))
    assert (sweep.judge_settings().backend, sweep.judge_settings().gpus) == ("cpp", (1,))
    assert load("models: a/b\njudge: {libraries: Forbidden}").judge.libraries == "forbidden"


def test_a_name_keeps_its_slashes_and_colons(load):
    (model,) = load("models: [chat/hf.co/org/qwen3:8b]").models
    assert (model.provider, model.name) == ("chat", "hf.co/org/qwen3:8b")


def test_yaml_does_not_guess_types_for_us(load):
    sweep = load("name: no\nsamples: 010\nmodels: {model: chat/a, label: 1.10}")
    assert (sweep.name, sweep.samples, sweep.models[0].label) == ("no", 10, "1.10")


def test_extra_body_keeps_json_types(load):
    body = "{a: 1e-3, b: 20, c: false, d: '1', e: no, f: null, g: [1], eos_token: x}"
    (model,) = load(f"models: {{model: chat/a, extra_body: {body}}}").models
    assert json.dumps(model.extra_body) == json.dumps(
        dict(a=0.001, b=20, c=False, d="1", e="no", f=None, g=[1], eos_token="x")  # noqa: C408
    )


def test_a_key_without_a_value_takes_its_default(load):
    assert load("models: {model: a/b, headers: }\nproblems:\njudge:\nname:") == load("models: a/b")


def test_models_share_settings_through_an_anchor(load):
    sweep = load("models:\n- &a {model: chat/a, concurrency: 2}\n- <<: *a\n  model: chat/b")
    assert [(it.label, it.concurrency) for it in sweep.models] == [("chat/a", 2), ("chat/b", 2)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("models: a/b\nsamples: 1\nsamples: 2", "s.yaml:3: `samples` is already set on line 2"),
        ("models: a/b\nmax-turn: 3", ":2: unknown key `max-turn`. Did you mean `max_turns`?"),
        ("model: a/b", ":1: unknown key `model`. Did you mean `models`?"),
        ("models:\n- a/b\n- model: a/c\n  lable:", ":4: unknown key `lable`. Did you mean `label`"),
        (
            "models:\n  model: a/c\n  api_key: x",
            ":3: unknown key `api_key`. Did you mean `api_key_",
        ),
        ("models: a/b\ntf32: true", ":2: unknown key `tf32`. It belongs under `judge`"),
        ("models: a/b\njudge: {backend: cpp}", ":2: judge: set backend at the top"),
        ("models:\n- a/b: {label: x}", ":2: unknown key `a/b`. Write `- model: provider/name`"),
        ("models: a/b\ntiers:\n- all\n- best", ":4: tiers: 'best' is not a choice; write 'single'"),
        ("models: a/b\nlevels: 1,2", ":2: levels: write several as a list"),
        ("models: a/b\ntiers: single, all", ":2: tiers: write several as a list"),
        ("models: a/b\njudge:\n  gpus: 0, 1", ":3: judge.gpus: write several as a list"),
        ("models: a/b\nsamples: 1,000", ":2: samples: write a whole number"),
        ("models:\n- name: a/b", ":2: unknown key `name`. Did you mean `model` or `label`?"),
        ("models: a/b\nsamples: 0", ":2: samples: it must be greater than 0"),
        ("models: a/b\nsamples: true", ":2: samples: write a whole number"),
        ("models: a/b\nrun_limits: {cost_usd: $5}", "run_limits.cost_usd: write a number"),
        ("models: a/b\nrun_limits: {cost_usd: nan}", "run_limits.cost_usd: it must be a finite"),
        ("models: gpt", ":1: models.model: write a model as provider/name"),
        ("models: [a/b, a/b]", "two models are both called a/b"),
        ("models: [a/b, {model: a/c, label: a/b}]", "two models are both called a/b"),
        ("models: a/b\nexperiments: {label: x, system_prompt: a.md}", "not the name of a file"),
        ("models: a/b, a/c", ":1: models.model: write several models as a list"),
        ("models:\n\t- a/b", ":2: not valid YAML"),
        ("models: a/b\n---\nmodels: a/c", ":3: a second YAML document"),
        ("models: !!python/name:os.getcwd", ":1: YAML tags are not read"),
        ("models: a/b\nname: caf\xe9".encode("cp1252"), ":2: this is not Unicode text"),
        ("models: \u201ca/b\u201d", ":1: typographic quotes"),
        ("models: a/b\n\0", ":2: a control character"),
        ("models:\n- model:\xa0a/b\n  label: c", "not tabs or no-break spaces"),
        ("```yaml\nmodels: a/b\n```", "Remove the Markdown fences"),
        ("models: {model: a/b, reasoning_effort: high.}", "write one plain word"),
        ("- a/b", ":1: this is not a set of `key: value` lines"),
        ("", "No model is named"),
    ],
)
def test_a_mistake_gives_its_line_and_the_remedy(refusal, text, expected):
    assert expected in refusal(text)


def test_size_nesting_and_aliases_have_limits(refusal):
    assert "over 1 MiB" in refusal("#" * (MAX_BYTES + 1))
    assert "nested over 32 deep" in refusal("models: " + "[" * 5000)
    assert "with its aliases" in refusal("models: &a [*a]")
    assert "with its aliases" in refusal("models: &a {<<: *a}")
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
    assert "with its aliases" in refusal("a0: &a0 x\n" + doubling)
    assert "with its aliases" in refusal(f"a: &a {'x' * 100_000}\nb: [{'*a,' * 1000}]")


def test_a_missing_file_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match=r"Cannot read .*absent\.yaml"):
        load_sweep(tmp_path / "absent.yaml")


def test_a_tilde_that_no_shell_has_read_is_the_home_folder(tmp_path):
    os.environ["HOME"] = str(tmp_path)
    (tmp_path / "mine.yaml").write_text("models: a/b\nproblems: x.py")
    assert load_sweep(Path("~/mine.yaml")).problems == (f"{tmp_path}/x.py",)


def test_flags_override_the_file_and_absent_flags_do_not(load):
    text = "models: a/b\nsamples: 3\ntiers: all\nmax_turns: 9\njudge: {tf32: true}"
    sweep = load(text, samples=None, tiers=[], max_turns=2, judge={"allow_weak_sandbox": True})
    assert (sweep.samples, sweep.tiers, sweep.max_turns) == (3, ("all",), 2)
    assert (sweep.judge.tf32, sweep.judge.allow_weak_sandbox) == (True, True)


def test_a_bad_flag_is_not_blamed_on_the_file(refusal):
    assert refusal("models: a/b\nsamples: 3", samples=-1).startswith("samples: ")
    assert refusal("models: a/b", judge={"ranks": 0}).startswith("judge.ranks: ")
    assert refusal("models: a/b", tiers=["single,all"]) == "tiers: repeat the flag for each value."
    assert "s.yaml:2: judge.tf32" in refusal("models: a/b\njudge: {tf32: x}", judge={"ranks": 2})


def test_a_model_flag_keeps_that_models_settings():
    sweep = load_sweep(EXAMPLE, models=["gpt-oss-120b (vLLM)", "openai/other"])
    assert [model.base_url for model in sweep.models] == ["http://localhost:8000/v1", None]


def test_paths_are_relative_to_the_file_and_flags_to_this_folder(load, tmp_path):
    (tmp_path / "mine").mkdir()
    text = "models: {model: scripted/a, script: a.json}\nproblems: [mine/*, x.py, soft*, ~/p]"
    sweep = load(text)
    assert sweep.models[0].script == tmp_path / "a.json"
    assert sweep.problems == (
        f"{tmp_path}/mine/*",
        f"{tmp_path}/x.py",
        "soft*",
        f"{tmp_path}/home/p",
    )
    assert load(text, problems=["y.py"]).problems == (f"{tmp_path}/elsewhere/y.py",)


def test_a_built_in_id_is_not_taken_for_a_folder_of_that_name(load, tmp_path):
    name = next(iter(built_in()))
    (tmp_path / name).mkdir()
    assert load(f"models: a/b\nproblems: {name}").problems == (name,)


def test_the_environment_wins_over_dotenv_and_resume_reads_it_again(load, tmp_path):
    (tmp_path / ".env").write_text("A=beside\r\nexport B='beside'\r\n", encoding="utf-8-sig")
    Path(".env").write_text("A=here\nC=here\n")
    os.environ["B"] = "set"
    stored = load("models: a/b").model_dump(mode="json")
    assert [os.environ.pop(name) for name in "ABC"] == ["beside", "set", "here"]
    stored_sweep(stored)
    assert os.environ["A"] == "beside"


def test_a_key_that_is_mended_in_dotenv_replaces_the_one_that_was_read_before(load, tmp_path):
    (tmp_path / ".env").write_text("A=expired\nB=expired\n")
    load("models: a/b")
    os.environ["B"] = "set since"
    (tmp_path / ".env").write_text("A=mended\nB=mended\n")
    load("models: a/b")
    assert [os.environ[name] for name in "AB"] == ["mended", "set since"]


def test_a_stored_sweep_comes_back_equal():
    sweep = load_sweep(EXAMPLE, backend="cpp", judge={"tf32": True})
    assert stored_sweep(json.loads(sweep.model_dump_json())) == sweep


@pytest.mark.parametrize(
    "setting",
    [
        f"headers: {{Authorization: Bearer {KEY}}}",
        f"headers: {{X-Api-Key: {KEY}}}",
        f"headers: {{X-Other: sk-{KEY}}}",
        f"base_url: 'https://me:{KEY}@example.com/v1'",
        f"base_url: 'https://example.com/v1?api-key={KEY}'",
        f"api_key_env: sk-{KEY}",
        f"api_key_env: hf_{KEY}",
        f"api_key: {KEY}",
        f"extra_body: {{auth: {{token: {KEY}}}}}",
        f"headers: {{Authorization: [{KEY}}}",
    ],
)
def test_a_credential_is_refused_and_not_repeated(refusal, setting):
    assert KEY not in refusal(f"models:\n  model: chat/a\n  {setting}")


def test_a_key_from_the_environment_is_found_anywhere_in_the_sweep(refusal):
    os.environ["GATEWAY_TOKEN"] = KEY
    message = refusal(f"models: {{model: chat/a, base_url: 'https://example.com/{KEY}/v1'}}")
    assert "GATEWAY_TOKEN" in message
    assert KEY not in message


def test_a_header_is_stored_as_its_variable_and_sent_as_its_value():
    model = ModelSettings(model="chat/a", headers={"Authorization": "Bearer ${GATE}"})
    with pytest.raises(UsageError, match="GATE"):
        model.request_headers()
    os.environ["GATE"] = KEY
    assert model.request_headers() == {"Authorization": f"Bearer {KEY}"}
    assert KEY not in model.model_dump_json()


def test_a_long_flat_list_is_refused_for_its_length(refusal):
    message = refusal("problems: [" + "a," * 500_000 + "]")
    assert "over 100,000 values" in message and "alias" not in message


def test_a_stored_sweep_is_not_held_to_limits_that_came_after_it(refusal):
    assert "s.yaml:2: max_turns: the limit is" in refusal("models: a/b\nmax_turns: 1000000")
    assert stored_sweep({"models": "a/b", "max_turns": 10**6}).max_turns == 10**6


def test_extra_body_cannot_replace_the_conversation(refusal):
    assert "whole conversation" in refusal("models: {model: chat/b, extra_body: {messages: []}}")


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("localhost:10907", "such as http://localhost:10907"),
        ("http://localhost:109070", "such as http://localhost:10907"),
        ("http://judge:hunter2@localhost:10907", "WARPBOARD_JUDGE_TOKEN"),
    ],
)
def test_a_bad_address_of_a_judge_gets_a_judges_remedy(refusal, address, words):
    message = refusal("models: a/b", judge_url=address)
    assert words in message and "hunter2" not in message


def test_a_flag_for_ray_replaces_the_judge_of_a_file_or_a_run(load):
    written = "models: a/b\njudge_url: http://localhost:10907"
    stored = load(written).model_dump(mode="json")
    assert stored_sweep(stored, ray_address=None).judge_address == "http://localhost:10907"
    assert stored_sweep(stored, ray_address="auto").judge_address == "auto"
    assert load(written, ray_address="auto").judge_address == "auto"
