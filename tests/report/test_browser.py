import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

from tests.report.awkward import CODE, MARKUP, MODEL, PROBLEM, SHOWN
from warpboard.report import links
from warpboard.warehouse.database import query

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 180_000
DRAWN = "() => [...document.querySelectorAll('.chart')].every(it => it.querySelector('.trace'))"


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not path:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE, timeout=PATIENCE_MS)


@pytest.fixture
def visit(browser):
    """Opens a page of a site. At the end, no error was logged and nothing else was asked for."""
    faults, contexts = [], []

    def visit(site, path="index.html", **options):
        def watch(request):
            if not request.url.startswith((f"{root}/", "data:")):
                faults.append(request.url)

        root = site if isinstance(site, str) else (site / "report").as_uri()
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda it: it.type in ("error", "warning") and faults.append(it.text))
        page.on("pageerror", faults.append)
        page.on("request", watch)
        page.goto(f"{root}/{path}")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def charts(page):
    page.wait_for_load_state()
    page.wait_for_function(DRAWN)
    return page.locator(".chart").count()


def follow(page, link):
    with page.expect_navigation():
        link.click()


def column(page, table):
    return page.locator(f"#{table} tbody tr:visible th a").all_inner_texts()


def test_a_reader_gets_from_the_ranking_to_an_episode_on_a_phone(visit, home):
    def fits():
        return page.evaluate("document.documentElement.scrollWidth") <= 360

    page = visit(home, viewport={"width": 360, "height": 740})
    ranked = [row["model"] for row in query("FROM leaderboard WHERE tier = 'default'", home)]
    assert (column(page, "ranking-table"), charts(page), fits()) == (ranked, 3, True)

    follow(page, page.locator("#ranking-table th a").first)
    assert (page.inner_text("h1"), fits()) == (ranked[0], True)

    follow(page, page.locator("#problems-1 th a").first)
    problem = page.inner_text("h1")
    assert charts(page) > 0
    assert fits()

    follow(page, page.get_by_role("link", name="best kernel").first)
    (best,) = query(
        f"FROM best_kernels WHERE problem = '{problem}' AND board LIKE '%default%'", home
    )
    assert page.inner_text("h1") == f"{problem} by {best['model']}"
    assert page.inner_text(".headline dd") == f"{best['speedup']:.2f}×"
    assert page.text_content("#final") == best["code"].strip("\n")
    assert not page.locator(".turn .inside").first.is_visible()
    page.get_by_role("button", name="Open all").click()
    assert page.locator(".diff ins").first.is_visible()
    assert (charts(page), fits()) == (1, True)


def test_sorting_filters_and_the_heat_map_work_by_keyboard(visit, home):
    page = visit(home)
    by_cost = "FROM leaderboard WHERE tier = 'default' ORDER BY cost_per_episode_usd {} NULLS LAST"
    for order in ("ASC", "DESC"):
        page.get_by_role("button", name="Cost per episode").press("Enter")
        expected = [row["model"] for row in query(by_cost.format(order), home)]
        assert column(page, "ranking-table") == expected
    page.get_by_label("Find a model").press_sequentially("MINI")
    assert column(page, "ranking-table") == ["openai/borealis-mini"]
    page.get_by_label("Filter by level").select_option("2")
    assert column(page, "heat-map") == ["matmul_001", "scan_004"]
    page.get_by_label("Find a problem").fill("scan")
    page.locator("#heat-map tbody tr:visible th a").focus()
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.inner_text("h1").startswith("scan_004 by ")


def test_the_theme_follows_the_system_until_the_reader_chooses(visit, home):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour))) < 64

    page = visit(home, links.model("openai/borealis"), color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    page.reload()
    assert not is_dark()


def test_the_site_works_under_any_path_of_a_static_host(visit, home):
    handler = partial(SimpleHTTPRequestHandler, directory=home)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = visit(f"http://127.0.0.1:{server.server_port}/report")
            assert charts(page) == 3
            follow(page, page.get_by_role("link", name="tier single"))
            assert "tier single" in page.inner_text(".eyebrow")
            assert charts(page) == 2
        finally:
            server.shutdown()


def test_model_text_stays_text_on_every_page(visit, awkward_home):
    page = visit(awkward_home)
    for path in ("index.html", links.model(MODEL), links.problem(PROBLEM), links.episode("marked")):
        page.goto((awkward_home / "report" / path).as_uri())
        charts(page)
        assert page.locator("img, #planted, a[href=x], svg a").count() == 0
        assert MARKUP in page.text_content("main")
        if path == links.problem(PROBLEM):
            assert page.text_content(".ytick").strip() == MODEL
    assert page.locator("#turn-1 :is(.said, .result)").all_text_contents() == [SHOWN] * 4
    assert page.text_content("#turn-1 .limited code") == CODE.strip().replace("\x1b", r"\x1b")
