"""A class whose marks are in doubt, `batchlab review` on it, and a browser."""

import csv
import html
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import requests

from extras import missing
from support import batchlab, lay_out

LAB = {
    "labs/essay/handout.md": "Write size.txt, unit.txt and design.md.",
    "labs/essay/rubric.yaml": "format: 1\nlab: essay\npoints: {1: 10, 2: 20, 3: 5}\n",
    "labs/essay/workload.json": "[1]",
    "labs/essay/solution/size.py": "print(1)",
    "labs/essay/__init__.py": '''
from batchlab import kit

class Essay(kit.Lab):
    name, title = "essay", "Sizing a cache"
    files = ("size.txt", "unit.txt", "design.md")

    def draw(self, draw):
        return [1]

    def notes(self, work):
        return [work.text("note.txt")] if work.find("note.txt") else []

LAB = Essay()

@LAB.step(1, "The size")
class TestSize:
    def test_size(self, work):
        """size.txt is plausible"""
        assert work.text("size.txt") != "wrong", "size.txt is wrong."
        assert 1 / (work.text("size.txt") != "breaks the lab")
        return kit.RECOMPUTED if work.text("size.txt") == "right" else None

@LAB.step(2, "The design")
class TestDesign:
    test_note = kit.marked_by_a_person("design.md")

    def test_a_later_rule_awards_nothing(self, work):
        return kit.RECOMPUTED

@LAB.step(3, "The unit")
class TestUnit:
    def test_unit(self, work):
        """unit.txt names the unit"""
        unreadable = kit.Failed("unit.txt cannot be read.", "unreadable-answer", "gibibytes")
        assert work.text("unit.txt") == "GiB", unreadable
        return kit.RECOMPUTED
''',
}


def hand_in(folder, id, **files):
    """By default, step 1 is an unverified pass and step 2 waits for a person."""
    own = {"size_txt": "about 3", "unit_txt": "GiB", "design_md": f"lorem ipsum by {id}"} | files
    lay_out(folder / "uploads" / id, {name.replace("_", "."): own[name] for name in own})


def grade(folder, *options, expect=0):
    options += (
        "--lab=essay",
        "--out=marks",
        "--jobs=1",
        "--sandbox=redirect",
        "--allow-unisolated",
    )
    labs = str(lay_out(folder, LAB) / "labs")
    run = batchlab("grade", "uploads", *options, cwd=folder, BATCHLAB_LABS=labs)
    assert run.returncode == expect, run.stdout + run.stderr
    return run.stdout + run.stderr


def scores(folder):
    rows = csv.DictReader((folder / "marks" / "gradebook.csv").read_text("utf-8-sig").splitlines())
    return {row["id"]: row["score"] for row in rows}


@contextmanager
def review(marks):
    """Its address. It is killed at the end, so all that a test then reads has survived a kill."""
    command = [sys.executable, "-P", "-m", "batchlab", "review", marks]
    own = os.environ | {"BATCHLAB_LABS": str(lay_out(marks.parent, LAB) / "labs")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=own) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/\w+", server.stdout.readline())[0]
        finally:
            server.kill()


def ask(url, form=None, **headers):
    with requests.Session() as session:
        session.trust_env = False
        return session.request("POST" if form else "GET", url, data=form, headers=headers)


def queue(url):
    """Each item's address, by its doubt and its students."""
    rows = re.findall(r'<tr><td><a href="(.*?)">(.*?)</a></td><td>(.*?)</td>', page(url), re.DOTALL)
    return {(doubt, plain(who).strip()): f"{url}/{path}" for path, doubt, who in rows}


def page(url):
    return ask(f"{url}/all").text


def plain(markup):
    return html.unescape(re.sub("<.*?>", "", markup))


def chromium():
    from selenium import webdriver

    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        missing("needs Debian's chromium and chromium-driver", "REQUIRE_BROWSER")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    # Chromium's own sandbox does not start as root. It reaches nothing but the review.
    for option in ("headless", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{option}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    # Emulating a GPU, and a new process or frame for each page, cost more than the tests do.
    for option in ("gpu", "software-rasterizer", "site-isolation-trials", "smooth-scrolling"):
        options.add_argument(f"--disable-{option}")
    options.add_argument("--disable-features=RenderDocument,SpareRendererForSitePerProcess")
    options.add_argument("--window-size=1024,700")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))
