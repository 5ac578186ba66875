import asyncio
import email.utils
import logging
import threading
import time
from contextlib import aclosing

import pytest

from tests.agents.fakes import MemoryLog, kernel, played
from tests.agents.server import (
    KEY,
    KEY_VARIABLE,
    PASSING_FAULTS,
    Fault,
    ModelServer,
    Say,
)
from warpboard.agents.providers.registry import open_provider
from warpboard.agents.spending import Suspended
from warpboard.config.model import ModelSettings
from warpboard.errors import UsageError

CHECK = Say(calls=[("run_correctness", {"kernel_code": kernel(25)})])
SUBMIT = Say(calls=[("submit_kernel", {"kernel_code": kernel(25)})])
FATAL = {
    "refused the key": Fault(status=401),
    "refused the key (HTTP 403": Fault(status=403),
    "was not found": Fault(status=404, code="model_not_found"),
    "was not found (HTTP 405": Fault(status=405),
    "has spent its quota": Fault(status=429, code="insufficient_quota"),
    "has spent its quota (stream": Fault("event", code="insufficient_quota"),
    "credit balance": Fault(status=400, message="Your credit balance is too low."),
    "asked to wait": Fault(status=429, headers={"retry-after": "86400"}),
}


def in_order(*answers):
    """A player that gives these answers to successive requests, whatever their turn."""
    remaining = iter(answers)
    return lambda asked: next(remaining)


def opened(settings):
    return aclosing(open_provider(ModelSettings(**settings)))


@pytest.mark.parametrize("fault", PASSING_FAULTS)
async def test_a_passing_fault_is_retried_by_one_layer_and_costs_no_turn(serve, api, fault):
    server = serve(in_order(PASSING_FAULTS[fault], *[SUBMIT] * 8))
    patience = {"stall_timeout_s": 1.5} if fault == "stall" else {}
    log = await played(server.settings(api, **patience), max_turns=1)
    assert log.end.outcome == "correct"
    assert len(log.replies[0].retries) == len(server.asked) - 1 >= 1


@pytest.mark.parametrize("as_a_date", [False, True])
async def test_retry_after_is_obeyed(serve, as_a_date):
    not_before = int(time.time()) + 2 if as_a_date else time.time() + 0.5
    header = email.utils.formatdate(not_before, usegmt=True) if as_a_date else "0.5"
    server = serve(in_order(Fault(status=429, headers={"retry-after": header}), SUBMIT))
    await played(server.settings("chat"))
    assert time.time() >= not_before


async def test_a_rate_limit_lowers_concurrency_until_replies_succeed(serve):
    all_eight, first_wave, at_once, counts = threading.Barrier(8), iter(range(8)), [], []

    def player(asked):
        if next(first_wave, None) is not None:
            all_eight.wait(60)
            return Fault(status=429, headers={"retry-after": "0.5"})
        at_once.append(None)
        counts.append(len(at_once))
        time.sleep(0.5)
        at_once.pop()
        return SUBMIT

    settings = serve(player).settings("chat", concurrency=8)
    async with opened(settings) as provider:
        await asyncio.gather(*(played(settings, provider=provider) for _ in range(32)))
    assert counts[4] <= 4 < max(counts) <= 8


async def test_an_outage_is_an_infra_error_and_the_episode_can_be_resumed(serve, api):
    server = serve(in_order(CHECK, *[Fault(status=503)] * 3, SUBMIT))
    settings, log = server.settings(api, max_retries=2), MemoryLog()
    with pytest.raises(Suspended, match=r"keeps failing \(HTTP 503"):
        await played(settings, log=log)
    assert (log.end.outcome, log.end.stop_reason) == ("infra_error", "provider_error")
    await played(settings, log=log)
    assert (log.end.outcome, [asked.turn for asked in server.finished]) == ("correct", [1, 2])


@pytest.mark.parametrize("said", FATAL)
async def test_the_preflight_finds_a_fatal_fault_in_one_request(serve, api, said):
    server = serve(preflight=lambda asked: FATAL[said])
    async with opened(server.settings(api)) as provider:
        with pytest.raises(UsageError) as raised:
            await provider.preflight()
    assert said in str(raised.value) and "\n" not in str(raised.value)
    assert len(server.asked) == 1


async def test_the_preflight_uses_the_models_settings(serve, api):
    def no_temperature(asked):
        refusal = Fault(status=400, message="Unsupported parameter:\n'temperature'")
        return refusal if "temperature" in asked.body else Say("ready")

    server = serve(preflight=no_temperature)
    async with opened(server.settings(api)) as provider:
        await provider.preflight()
    async with opened(server.settings(api, temperature=1)) as provider:
        with pytest.raises(UsageError, match="parameter: 'temperature'"):
            await provider.preflight()
    assert len(server.asked) == 2


async def test_the_preflight_reports_a_server_that_is_down(api):
    with ModelServer() as server:
        settings = server.settings(api, max_retries=1000)
    async with opened(settings) as provider:
        with pytest.raises(UsageError, match=r"cannot be reached.*base_url"):
            await provider.preflight()


async def test_the_preflight_names_a_web_page_and_does_not_sit_it_out(serve, api):
    page = Fault(status=200, headers={"content-type": "text/html"}, body=b"\n<!doctype html>")
    server = serve(preflight=lambda asked: page)
    async with opened(server.settings(api)) as provider:
        with pytest.raises(UsageError, match=r"gives a web page.*Check base_url"):
            await provider.preflight()
    assert len(server.asked) == 3


async def test_a_stream_that_calls_itself_html_is_still_read(serve):
    chunk = b'{"choices": [{"index": 0, "delta": {"content": "hi"}, "finish_reason": "stop"}]}'
    stream = Fault(status=200, headers={"content-type": "text/html"}, body=b"data: %b\n\n" % chunk)
    log = await played(serve(lambda asked: stream).settings("chat"), max_turns=1)
    assert log.replies[0].text == "hi"


async def test_a_spent_quota_stops_that_model_alone(serve, api):
    quota = FATAL["has spent its quota"]
    server = serve(lambda asked: quota if asked.model == "poor" else SUBMIT)
    poor = server.settings(api, "poor")
    async with opened(poor) as provider:
        for _ in range(3):
            with pytest.raises(Suspended, match="quota"):
                await played(poor, provider=provider)
        assert (await played(server.settings(api, "rich"))).end.outcome == "correct"
    assert [asked.model for asked in server.asked] == ["poor", "rich"]


async def test_one_refused_request_does_not_stop_the_model(serve, api):
    server = serve(in_order(Fault(status=400, message="Odd."), SUBMIT))
    async with opened(server.settings(api)) as provider:
        with pytest.raises(Suspended, match="refused the request"):
            await played(server.settings(api), provider=provider)
        assert (await played(server.settings(api), provider=provider)).end.outcome == "correct"


async def test_no_secret_is_stored_or_logged_even_if_the_server_repeats_it(
    serve, api, monkeypatch, caplog
):
    token = "gateway-token-0123456789"
    monkeypatch.setenv("GATEWAY", token)
    echo = f"You sent {KEY} and {token}."
    server = serve(in_order(Fault(message=echo), Say(echo), Fault(status=401, message=echo)))
    log = MemoryLog()
    with caplog.at_level(logging.INFO), pytest.raises(Suspended) as raised:
        await played(server.settings(api, headers={"X-Gateway": "Bearer ${GATEWAY}"}), log=log)
    assert server.asked[0].headers["x-gateway"] == f"Bearer {token}"
    stored = "".join(event.model_dump_json() for event in log.events()) + caplog.text
    assert KEY not in stored + str(raised.value) and token not in stored + str(raised.value)
    assert "[redacted]" in log.replies[0].retries[0] and KEY_VARIABLE in log.end.message
