"""A real browser, and what a reader would notice in it."""

import contextlib
import re

from programs import program

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE = {"width": 360, "height": 740}
CHART_POINTS = 9


@contextlib.contextmanager
def browsing(url, strict=True):
    """Gives the page, and fails if it has an error in a script, opens an alert or loads anything from elsewhere."""
    from playwright.sync_api import expect, sync_playwright

    events = []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS).new_page()
        # A page that is a file has no script, so a message in the console is of something that was blocked.
        for event in ("dialog", "pageerror", *["console"] * url.startswith("file:")):
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or events.append(request.url))
        page.goto(url)
        yield page
    assert not (strict and events), events


def sent_alone(page, folder):
    """The address of a copy that has no other file beside it."""
    (folder / "inbox").mkdir()
    (folder / "inbox/index.html").write_bytes(page.read_bytes())
    return (folder / "inbox/index.html").as_uri()


def download(page, link):
    """Clicks as a person does: where the link is now, with a moment between pressing and releasing."""
    link.scroll_into_view_if_needed()
    box = link.bounding_box()
    with page.expect_download() as saving:
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=50)
    return saving.value.suggested_filename, saving.value.path().read_bytes()


def type_pixels(image, dots_per_inch):
    """How high the text of a chart is on the screen."""
    scale = "each => Math.min(each.width / each.naturalWidth, each.height / each.naturalHeight)"
    return CHART_POINTS / 72 * dots_per_inch * image.evaluate(f"each => each.decode().then(() => ({scale})(each))")


def unexplained(page, words):
    """Those of the words that the page uses, and does not explain before its next heading."""
    explained = page.evaluate("""() => {
        const copy = document.body.cloneNode(true);
        for (const each of copy.querySelectorAll("dfn")) each.textContent = `«${each.textContent}»`;
        for (const each of copy.querySelectorAll("h2, h3")) each.prepend("§");
        for (const each of copy.querySelectorAll("nav, pre, h2 > *")) each.remove();
        return copy.textContent;
    }""")
    sections = [each for each in explained.split("§") if len(each.strip().splitlines()) > 1]
    first = {word: next((each for each in sections if word in each.lower()), None) for word in words}
    assert all(first.values()), f"the page does not use {[word for word in words if not first[word]]}"
    return [word for word, text in first.items() if not re.search(f"«[^»]*{word}[^»]*»", text.lower())]
