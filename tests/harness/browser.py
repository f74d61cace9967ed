"""Headless Chromium, driven over the DevTools protocol on a pair of pipes."""

import base64
import itertools
import json
import os
import select
from pathlib import Path

from .process import Process
from .waiting import wait_until

ANSWER_TIMEOUT = 120
SERVER_ERROR = -32000
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
]
# Gives the middle of the first element that matches and holds the text, once it can be clicked.
# The page may still move as its parts load, so a click that lands elsewhere is swallowed and noted.
FIND = """(selector, text) => {
  const found = [...document.querySelectorAll(selector)].find((e) => e.innerText.includes(text));
  found?.scrollIntoView({ block: "nearest" });
  const box = found?.getBoundingClientRect();
  const at = box && { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  if (!at || !found.contains(document.elementFromPoint(at.x, at.y))) return false;
  const aim = (window.aim = new AbortController());
  const guard = (event) => {
    aim.missed ||= !found.contains(event.target);
    if (event.type === "click") aim.abort();
    if (!aim.missed) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "mouseup", "click"])
    addEventListener(type, guard, { capture: true, signal: aim.signal });
  return at;
}"""
LANDED = "() => (window.aim?.abort(), !window.aim?.missed)"


class Browser(Process):
    """One tab. `faults` gathers the page's exceptions, and what its policy had to block."""

    def start(self, width=1200, height=800):
        self._pipes = []
        for name in ("commands", "answers"):
            os.mkfifo(self.folder / name)
            self._pipes.append(os.open(self.folder / name, os.O_RDWR))
        self._unread, self._ids, self._session, self.faults = b"", itertools.count(1), {}, []
        self.env["HOME"] = self.folder
        self.command = ["sh", "-c", 'exec "$@" 3<commands 4>answers', "sh", "chromium", *FLAGS]
        self.command += [f"--user-data-dir={self.folder / 'profile'}", "about:blank"]
        self.command += ["--no-sandbox"] if os.geteuid() == 0 else []
        self.spawn()

        def find_tab():
            return [t for t in self.call("Target.getTargets")["targetInfos"] if t["type"] == "page"]

        tab = wait_until(find_tab)[0]["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=tab, flatten=True)
        self.call("Runtime.enable")
        self.call("Log.enable")
        self.resize(width, height)
        return self

    def close(self):
        crashes = super().close()
        for pipe in self._pipes:
            os.close(pipe)
        return crashes

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select(self._pipes[1:], [], [], ANSWER_TIMEOUT)[0], "Chromium is silent"
            self._unread += os.read(self._pipes[1], 1 << 20)
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        command = {"id": next(self._ids), "method": method, "params": params} | self._session
        os.write(self._pipes[0], json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != command["id"]:
            blocked = message.get("params", {}).get("entry", {}).get("source") == "security"
            if blocked or message.get("method") == "Runtime.exceptionThrown":
                self.faults.append(message["params"])
        # A page that is being replaced runs no script. A wait takes this error for "not yet".
        if method == "Runtime.evaluate" and message.get("error", {}).get("code") == SERVER_ERROR:
            raise ConnectionResetError(message["error"]["message"])
        assert "error" not in message, message
        return message["result"]

    def run(self, function, *arguments):
        """Calls a JavaScript function in the page."""
        expression = f"({function})(...{json.dumps(arguments)})"
        done = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def visit(self, url):
        self.call("Page.navigate", url=url)

    def open_afresh(self, url):
        """Loads the page anew, so that it knows nothing of what it has seen."""
        self.visit("about:blank")
        wait_until(lambda: not self.texts("#app"), "an empty tab")
        self.visit(url)

    def texts(self, selector):
        return self.run(
            "(s) => [...document.querySelectorAll(s)].map((e) => e.innerText)", selector
        )

    def wait_for(self, selector, text=""):
        def shown():
            assert not self.faults, self.faults
            return any(text in found for found in self.texts(selector))

        try:
            wait_until(shown, f"{text!r} in {selector}", interval=0.1)
        except AssertionError as error:
            raise AssertionError(f"{error}\nThe page says: {self.texts('body')}") from None

    def click(self, selector, text=""):
        def landed():
            if not (at := self.run(FIND, selector, text)):
                return False
            for kind in ("mousePressed", "mouseReleased"):
                self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)
            return self.run(LANDED)

        wait_until(landed, f"a click on {selector} {text}", interval=0.1)

    def fill(self, name, text):
        self.click(f"input[name={name}]")
        self.run("() => document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def shoot(self, name):
        """Saves a picture, if GANTRY_SCREENSHOTS names a folder."""
        if folder := os.environ.get("GANTRY_SCREENSHOTS"):
            self.screenshot(Path(folder) / f"{name}.png")

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
