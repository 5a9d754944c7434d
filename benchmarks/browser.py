"""Opens pages in the system's Chromium, for the report's tests and its benchmark."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_OFFLINE = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
_PATIENCE_MS = 120_000


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)


@contextmanager
def opened(browser: Browser, path: Path, prepare: Callable[[Page], object] = id) -> Iterator[Page]:
    """Once all its charts are drawn. It is an error if the page complains, or asks for anything else."""
    faults: list[str] = []
    with browser.new_context(viewport={"width": 1140, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(_PATIENCE_MS)
        page.on("console", lambda message: faults.extend([message.text] * (message.type == "error")))
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on("request", lambda request: faults.extend([request.url] * _is_foreign(request.url, path)))
        prepare(page)
        page.goto(path.as_uri())
        page.evaluate("page.drawn")
        yield page
    if faults:
        raise RuntimeError(f"{path}: {faults}")


def _is_foreign(url: str, path: Path) -> bool:
    return url != path.as_uri() and not url.startswith(("data:", "blob:"))
