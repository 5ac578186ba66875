import asyncio

import httpx
import pytest
from fastapi import FastAPI, HTTPException, Request
from typer.testing import CliRunner

from warpboard import syntax
from warpboard.cli.app import app
from warpboard.problems.select import select_problems
from warpboard.service import server
from warpboard.service.admission import Queue, UploadTimeout
from warpboard.service.catalogue import Catalogue

(SOFTMAX,) = select_problems(["softmax"], default_variant="tiny")


@pytest.mark.parametrize(
    ("name", "variant", "words"),
    [
        ("Sofmax", None, "no problem 'Sofmax'. Did you mean softmax?"),
        ("softmax", "huge", "no variant 'huge'. It has tiny, standard, large, awkward."),
    ],
)
def test_a_mistyped_problem_or_variant_is_given_the_right_ones(name, variant, words):
    with pytest.raises(HTTPException) as refusal:
        Catalogue([SOFTMAX]).named(name, variant)
    assert refusal.value.status_code == 404 and words in refusal.value.detail


def test_problems_with_one_source_are_told_apart_by_their_files():
    first, second = (SOFTMAX.model_copy(update={"files": (("w.py", it),)}) for it in "ab")
    catalogue = Catalogue([first, second])
    assert catalogue.matching(SOFTMAX.source, second.files) == second
    with pytest.raises(HTTPException, match="the files beside that reference"):
        catalogue.matching(SOFTMAX.source, (("w.py", "c"),))


def test_a_huge_reference_is_compared_and_not_parsed(monkeypatch):
    huge = SOFTMAX.model_copy(update={"source": "#" * 100_001})
    catalogue = Catalogue([huge])
    monkeypatch.delattr(syntax, "parse")
    assert catalogue.matching(huge.source) == huge
    with pytest.raises(HTTPException, match="does not know that reference"):
        catalogue.matching("b;" * 50_001)


async def test_an_upload_may_not_stall_but_a_verdict_may_take_its_time():
    slow = FastAPI()

    @slow.post("/")
    async def answer(body: list[int], request: Request) -> list[int]:
        return await Queue(1).serve(request, lambda: asyncio.sleep(0.3, body))

    async def stalled():
        yield b"["
        await asyncio.Event().wait()

    transport = httpx.ASGITransport(UploadTimeout(slow, stall_s=0.1))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        assert (await client.post("/", content=stalled())).status_code == 408
        assert (await client.post("/", json=[1])).json() == [1]


def test_a_sweep_needs_no_model_to_give_the_service_the_problems_of_its_levels(
    tmp_path, monkeypatch
):
    served = []

    async def serve(settings, problems, **_):
        served.extend(problems)

    monkeypatch.setattr(server, "serve", serve)
    sweep = tmp_path / "sweep.yaml"
    sweep.write_text("problems: [softmax, vit_block]\nlevels: 1")
    CliRunner().invoke(app, ["judge", "--sweep", str(sweep)], catch_exceptions=False)
    assert [problem.id for problem in served] == ["softmax"]
