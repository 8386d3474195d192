"""Drives headless Chromium over its DevTools pipe, with real keys, clicks and window sizes."""

import atexit
import base64
import fcntl
import functools
import json
import os
import select
import shutil
import subprocess
import tempfile

from support.harness import need

WIDTHS = 640, 960, 1280
HEIGHT = 800
SHIFT = 8
KEY_CODES = dict(Backspace=8, Tab=9, Enter=13, Escape=27)
KEY_CODES.update(ArrowLeft=37, ArrowUp=38, ArrowRight=39, ArrowDown=40)


class Browser:
    def __init__(self):
        program = need("chromium")
        self.home = tempfile.mkdtemp(prefix="memlens-browser-")
        (commands, self.commands), (self.answers, answers) = os.pipe(), os.pipe()

        def as_3_and_4():
            copies = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 5) for each in (commands, answers)]
            for number, copy in enumerate(copies, 3):
                os.dup2(copy, number)

        self.process = subprocess.Popen(
            [
                program,
                "--headless",
                *["--no-sandbox"] * (os.geteuid() == 0),  # Its sandbox refuses root.
                "--disable-gpu",
                "--disable-background-networking",
                "--disable-smooth-scrolling",
                "--disable-back-forward-cache",
                "--host-resolver-rules=MAP * ~NOTFOUND",
                f"--user-data-dir={self.home}",
                "--remote-debugging-pipe",
            ],
            env={"PATH": os.environ["PATH"], "HOME": self.home},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=as_3_and_4,
            close_fds=False,
        )
        os.close(commands)
        os.close(answers)
        atexit.register(self.close)
        self.unread, self.count, self.session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")
        self.call("Runtime.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        os.close(self.commands)  # It ends when the pipe does.
        self.process.wait(60)
        shutil.rmtree(self.home, ignore_errors=True)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], 120)[0], "Chromium does not answer"
            more = os.read(self.answers, 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        assert message.get("method") != "Runtime.exceptionThrown", message
        self.events.append(message.get("method"))
        return message

    def call(self, method, **params):
        self.count += 1
        request = dict(id=self.count, method=method, params=params, **self.session)
        os.write(self.commands, json.dumps(request).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.count:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def evaluate(self, script):
        """The value of JavaScript, in which $ and $$ find one element and all."""
        answer = self.call(
            "Runtime.evaluate",
            expression=f"{{{script}}}",
            returnByValue=True,
            awaitPromise=True,
            includeCommandLineAPI=True,
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def navigate(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while "Page.loadEventFired" not in self.events:
            self.receive()
        self.evaluate("new Promise(done => setTimeout(() => setTimeout(done)))")

    def open(self, path, width=WIDTHS[-1], scheme="light"):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=HEIGHT,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.call(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )
        self.navigate("Page.navigate", url=path.as_uri())

    def leave_and_go_back(self, other):
        self.navigate("Page.navigate", url=other.as_uri())
        entries = self.call("Page.getNavigationHistory")["entries"]
        self.navigate("Page.navigateToHistoryEntry", entryId=entries[-2]["id"])

    def press(self, *keys):
        """A key may be led by "Shift+"."""
        for name in keys:
            *shift, key = name.split("+")
            event = dict(key=key, windowsVirtualKeyCode=KEY_CODES.get(key, 0))
            event.update(modifiers=SHIFT if shift else 0, text=key if len(key) == 1 else "")
            for kind in "keyDown", "keyUp":
                self.call("Input.dispatchKeyEvent", type=kind, **event)

    def type(self, selector, text):
        self.evaluate(f"$({selector!r}).focus(); $({selector!r}).select()")
        self.call("Input.insertText", text=text)

    def box(self, selector):
        return self.evaluate(f"$({selector!r}).getBoundingClientRect().toJSON()")

    def settle(self):
        """Waits until the page has had the events of a scroll, and has been drawn."""
        self.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )

    def shows(self, selector):
        """Whether two opposite corners of an element are in view, with nothing over them."""
        self.settle()
        return self.evaluate(
            f"const it = $({selector!r}), box = it.getBoundingClientRect();"
            "[[box.left + 3, box.top + 3], [box.right - 3, box.bottom - 3]]"
            ".every(corner => it.contains(document.elementFromPoint(...corner)))"
        )

    def style(self, selector, name, pseudo=""):
        return self.evaluate(f"getComputedStyle($({selector!r}), {pseudo!r}).{name}")

    def print(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.printToPDF")["data"]))
        return path

    def click(self, selector):
        self.evaluate(f"$({selector!r}).scrollIntoView({{block: 'nearest'}})")
        box = self.box(selector)
        at = dict(x=box["x"] + 3, y=box["y"] + box["height"] / 2, button="left", clickCount=1)
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, **at)

    def texts(self, selector):
        return self.evaluate(f"$$({selector!r}).map(each => each.textContent)")


@functools.lru_cache(maxsize=None)
def browser():
    """One for all the tests of a file, since it is slow to start."""
    return Browser()
