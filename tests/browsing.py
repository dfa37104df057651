"""Headless Chromium on a run's dashboard."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from parts import CRITTER, wait_for
from websockets.sync.client import connect


def address(output="output.txt"):
    return wait_for(lambda: re.search(r"Dashboard: (\S+)\n", Path(output).read_text()))[1]


@contextmanager
def viewing(folder):
    """Gives the address of `critter view`."""
    with Path("view.txt").open("w") as output, subprocess.Popen([*CRITTER, "view", folder], stdout=output) as viewer:
        try:
            yield address("view.txt")
        finally:
            viewer.terminate()
    assert viewer.returncode == 0


@contextmanager
def chromium():
    """Gives a function that opens a page. No page may log an error, or ask for anything from another host."""
    api = pytest.importorskip("playwright.sync_api", reason="needs the dev group")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    problems = []
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])

        def visit(url, width=1366, height=800, script=""):
            page = browser.new_page(viewport={"width": width, "height": height})
            page.set_default_timeout(120_000)
            page.add_init_script(script)
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on("request", lambda request: request.url.startswith((url, "data:")) or problems.append(request.url))
            page.goto(url)
            page.locator("#clock", has_text=":").wait_for()
            return page

        yield visit
        browser.close()
    assert problems == []


def shows(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


class Client:
    """The dashboard's socket, without a browser."""

    def __init__(self, url, **options):
        self.socket = connect(
            url.replace("http", "ws", 1) + "socket", open_timeout=120, max_size=None, proxy=None, legacy=True, **options
        )
        self.state, self.pictures = json.loads(self.socket.recv(60)), {}

    def do(self, do, **fields):
        self.socket.send(json.dumps({"do": do, **fields}))

    def show(self, **fields):
        self.do("show", **fields)
        while isinstance(data := self.socket.recv(60), bytes):
            name, t = json.loads(data.partition(b"\n")[0])
            self.pictures[name] = t
        self.state |= json.loads(data)
        return self.state

    def until(self, condition, **fields):
        return wait_for(lambda: "t" in self.show(**fields) and condition(self.state))
