"""Uses the console in Chromium while tables break and DataHub goes down, on the stand-in for DataHub.

Usage: browser_live_test.py BINARY STAND_IN [--screenshots FOLDER]
"""

import argparse
import os
import re
import shutil
import tempfile
import urllib.parse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness import StandIn, running, stand_in, wait_until
from playwright.sync_api import Page, expect, sync_playwright

MODELS = 12
SEED = 7


@contextmanager
def watch(binary: str, datahub: str, folder: Path) -> Iterator[StandIn]:
    command = [binary, "watch", "--interval", "1s", "--listen", "127.0.0.1:0"]
    environment = {"DATAHUB_GMS_URL": datahub, "DATAHUB_TIMEOUT_SECONDS": "3"}
    log = folder / "watch.log"
    with log.open("wb") as output, running(command, cwd=folder, env=environment, stderr=output):
        wait_until(lambda: "listening on" in log.read_text())
        yield StandIn(re.findall(r"listening on (\S+)", log.read_text())[0])


class Console:
    def __init__(self, page: Page, service: StandIn, datahub: StandIn, screenshots: Path | None) -> None:
        self.page, self.service, self.datahub, self.screenshots = page, service, datahub, screenshots

    def status(self) -> Any:
        return self.service.call("/api/v1/status")

    def model(self, urn: str) -> Any:
        return self.service.call(f"/api/v1/models/{urllib.parse.quote(urn, safe='')}")

    def healthy_model(self) -> Any:
        return self.model(self.service.call("/api/v1/models?status=ok")["models"][0]["urn"])

    def open(self, model: Any) -> None:
        self.page.goto(f"{self.service.url}/model?{urllib.parse.urlencode({'urn': model['urn']})}")

    def refresh(self) -> None:
        """What the page does every 15 seconds."""
        self.page.evaluate("refresh()")

    def drop_a_column_under(self, model: Any) -> None:
        checked = (node for node in model["lineage"][1:] if any(c["check"] == "schema" for c in node["checks"]))
        with self.datahub.columns(next(checked)["urn"]) as columns:
            columns.pop()
        wait_until(lambda: self.model(model["urn"])["status"] == "failing")
        self.refresh()

    def look(self, name: str) -> None:
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} overflows"
        if self.screenshots:
            self.page.screenshot(path=self.screenshots / f"{name}.png")


def a_search_box_in_use_stops_no_refresh(console: Console) -> None:
    page, model = console.page, console.healthy_model()
    page.goto(f"{console.service.url}/models")
    page.get_by_role("searchbox").fill("half typed")
    console.drop_a_column_under(model)
    expect(page.locator("tr", has_text=model["name"]).locator(".pill").first).to_have_text("failing")
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half typed")
    expect(page.locator(".top .count")).to_have_text(str(console.status()["faults"]))


def an_open_row_and_a_swiped_graph_stop_no_refresh(console: Console) -> None:
    page, model = console.page, console.healthy_model()
    console.open(model)
    page.locator(".asset summary").first.click()
    page.evaluate("document.querySelector('.graph').scrollLeft = 40")
    console.drop_a_column_under(model)
    expect(page.locator("h1 .pill")).to_have_text("failing")
    expect(page.locator(".asset[open]")).to_have_count(1)
    assert page.evaluate("document.querySelector('.graph').scrollLeft") == 40


def an_open_menu_pauses_the_page_and_says_so(console: Console) -> None:
    page, model = console.page, console.healthy_model()
    console.open(model)
    page.get_by_text("Silence…").first.click()
    page.get_by_label("Reason").fill("a backfill")
    console.drop_a_column_under(model)
    expect(page.locator(".pulse")).to_contain_text("Paused")
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    expect(page.get_by_label("Reason")).to_have_value("a backfill")
    console.look("paused")
    page.keyboard.press("Escape")
    console.refresh()
    expect(page.locator("h1 .pill")).to_have_text("failing")
    expect(page.get_by_role("alert")).to_have_count(0)


def an_outage_shows_at_once_and_takes_a_silence(console: Console, model: Any) -> None:
    page = console.page
    wait_until(lambda: console.status()["failure"])
    console.refresh()
    expect(page.get_by_role("alert")).to_contain_text("A pass failed")
    expect(page.locator("h1 .pill")).to_have_text("unknown")
    console.look("outage")
    page.get_by_text("Silence…").first.click()
    page.get_by_label("For").fill("2h")
    page.get_by_label("Reason").fill("DataHub is down")
    page.get_by_label("Reason").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Silenced")
    page.get_by_role("button", name="Lift").click()
    expect(page.get_by_role("status")).to_contain_text("lifted")
    page.go_back()
    expect(page.locator("h1")).to_contain_text(model["name"])
    expect(page.get_by_role("status")).to_have_count(0)
    page.goto(f"{console.service.url}/models")
    expect(page.locator(".pill.ok")).to_have_count(0)
    expect(page.locator("td.owners:not(:empty)").first).to_be_visible()
    console.look("models")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=os.path.abspath)
    parser.add_argument("stand_in")
    parser.add_argument("--screenshots", type=Path)
    args = parser.parse_args()
    expect.set_options(timeout=30_000)
    errors: list[str] = []
    with tempfile.TemporaryDirectory() as name, ExitStack() as uptime, sync_playwright() as playwright:
        folder = Path(name)
        datahub = uptime.enter_context(stand_in(args.stand_in, folder, MODELS, SEED))
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 320, "height": 700}, bypass_csp=True)
        page.on("pageerror", lambda error: errors.append(str(error)))
        with watch(args.binary, datahub.url, folder) as service:
            console = Console(page, service, datahub, args.screenshots)
            wait_until(lambda: console.status()["models"]["ok"])
            a_search_box_in_use_stops_no_refresh(console)
            an_open_row_and_a_swiped_graph_stop_no_refresh(console)
            an_open_menu_pauses_the_page_and_says_so(console)
            model = console.healthy_model()
            console.open(model)
            uptime.close()
            an_outage_shows_at_once_and_takes_a_silence(console, model)
    assert not errors, errors
    print("the live console passed")


if __name__ == "__main__":
    main()
