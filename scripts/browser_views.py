"""Pages in Chromium, each at one size and in one theme, and what must hold of whatever they show."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from playwright.sync_api import ConsoleMessage, Page, ViewportSize, expect, sync_playwright

Theme = Literal["light", "dark"]
THEMES: list[Theme] = ["light", "dark"]
PHONE, DESKTOP = ViewportSize(width=320, height=700), ViewportSize(width=1280, height=800)
PATIENCE_SECONDS = 30

# A page's timers run only when a test says that their time has come.
HOLD_TIMERS = """
const timers = [];
window.setInterval = (timer) => timers.push(timer);
window.runTimers = () => Promise.all(timers.map((timer) => timer()));
"""
FLAWS = """(theme) => {
  const flaws = [];
  const all = (selector, root = document) => [...root.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  const isDark = (colour) => colour.match(/\\d+/g)[1] < 128;
  const { color, backgroundColor } = getComputedStyle(document.body);
  if (isDark(backgroundColor) !== (theme === "dark") || isDark(color) === isDark(backgroundColor))
    flaws.push(`it is ${color} on ${backgroundColor}`);
  if (document.documentElement.scrollWidth > innerWidth) flaws.push("it scrolls sideways");
  for (const it of all(".menu form, .chart text")) {
    const box = it.getBoundingClientRect();
    if (box.left < 0 || box.right > innerWidth) flaws.push(`${it.textContent} runs off the side`);
  }
  for (const node of all(".node")) {
    const edge = node.querySelector("rect").getBoundingClientRect().right;
    for (const text of all("text", node))
      if (text.getBoundingClientRect().right > edge) flaws.push(`${text.textContent} leaves its box`);
  }
  for (const chart of all(".chart")) {
    const labels = all("text", chart).map((text) => [text.textContent, text.getBoundingClientRect()]);
    labels.forEach(([first, a], index) => {
      for (const [second, b] of labels.slice(0, index))
        if (a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < a.height / 2)
          flaws.push(`${first} overlaps ${second}`);
    });
  }
  return flaws;
}"""


@dataclass
class View:
    page: Page
    size: ViewportSize
    theme: Theme
    screenshots: Path | None
    #: Shared by all views, so that one run reports every flaw.
    errors: list[str]

    def look(self, name: str) -> None:
        """Checks the theme and the layout."""
        expect(self.page.get_by_role("heading", level=1)).to_be_visible()
        self.page.wait_for_load_state()
        label = f"{name}-{self.size['width']}-{self.theme}"
        if self.screenshots:
            self.page.screenshot(path=self.screenshots / f"{label}.png", full_page=True)
        self.errors.extend(f"{label}: {flaw}" for flaw in self.page.evaluate(FLAWS, self.theme))

    def refresh(self) -> None:
        """What the console does every 15 seconds."""
        self.page.wait_for_load_state()
        self.page.evaluate("runTimers()")


def go_to(page: Page, section: str) -> None:
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()


@contextmanager
def views(kinds: Iterable[tuple[ViewportSize, Theme]], screenshots: Path | None) -> Iterator[list[View]]:
    """Fails at the end if a page had a flaw, a script failed, or the Content-Security-Policy blocked anything."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        sys.exit("install Chromium, or set CHROMIUM to its path")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    errors: list[str] = []

    def note(message: ConsoleMessage) -> None:
        # Some pages are meant to come with the status of an error.
        is_status = "status of" in message.text and message.page and message.location["url"] == message.page.url
        if message.type == "error" and not is_status:
            errors.append(message.text)

    with sync_playwright() as playwright:
        browser, opened = playwright.chromium.launch(executable_path=chromium), []
        for size, theme in kinds:
            page = browser.new_page(viewport=size, color_scheme=theme)
            page.add_init_script(HOLD_TIMERS)
            page.on("console", note)
            page.on("pageerror", lambda error: errors.append(str(error)))
            opened.append(View(page, size, theme, screenshots, errors))
        yield opened
    assert not errors, "\n".join(errors)
