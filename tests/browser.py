"""A real browser, for the tests of pages."""

import shutil
from contextlib import contextmanager

import pytest

# The lowest contrast of any text on the page against what lies behind it, by WCAG's formula.
LEAST_CONTRAST = """() => {
  const luminance = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const hasText = (e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  const all = [...document.body.querySelectorAll("*")];
  const shown = all.filter((e) => hasText(e) && e.checkVisibility());
  return Math.min(...shown.map((element) => {
    const style = getComputedStyle(element);
    const ink = element.tagName === "text" ? style.fill : style.color;
    const ratio = luminance(ink) / luminance(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}


@contextmanager
def browser_page(name="chromium", **options):
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if not program:
        pytest.skip(f"needs a browser: install {name}")
    from playwright.sync_api import sync_playwright

    channel = "moz-firefox" if name == "firefox" else None  # as installed, through WebDriver BiDi
    with (
        sync_playwright() as playwright,
        getattr(playwright, name).launch(executable_path=program, channel=channel) as browser,
    ):
        yield browser.new_page(**options)


def look(page):
    """Wait until the page has done what was asked, and let its row have been seen.

    The page's clock then stands still, so the next keys come at once on a busy machine too.
    """
    page.wait_for_selector("body[aria-busy=false]")
    page.evaluate("() => { const now = performance.now() + 2000; performance.now = () => now; }")


def assert_readable_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
