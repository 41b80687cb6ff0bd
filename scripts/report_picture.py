"""Make docs/report.png, the README's picture: the top of the report on the synthetic log. Needs chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import seqrec
from seqrec.data.synthetic import write_shop_log

PICTURE = Path(__file__).parents[1] / "docs/report.png"
WIDTH = 880


def photograph(report: Path) -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 600})
        page.goto(report.as_uri())
        bottom = page.locator("#verdict").evaluate("section => section.getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + 12}
        page.screenshot(path=PICTURE, full_page=True, clip=clip)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        log, run = Path(scratch, "events.csv"), Path(scratch, "shop")
        write_shop_log(log)
        seqrec.run(log, run, refit=False)
        photograph(run / "report.html")
