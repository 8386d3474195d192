"""`memlens top` in a real terminal."""

import time

from support.harness import FIXTURES, compiled
from support.binaries import address_of, recording_of
from support.perfdata import BASE, ibs_event, ibs_load
from support.terminal import Terminal


class Top(Terminal):
    def test_browsing(self):
        binary = compiled(FIXTURES / "memory.c", "-D_GNU_SOURCE", "-O1", "-g", "-pthread")
        recording = recording_of(binary, [])
        recording.events = (ibs_event(),)
        for name, latency, count in ("hammer", 900, 20), ("main", 20, 90):
            for _ in range(count):
                recording.sample(BASE + address_of(binary, name), raw=ibs_load(latency))
        self.start(recording.write(self.dir / "a"))
        screen = self.expect(r"(?s)hammer:\d+ +18000.*main:\d+ +1800 .*┌─ hammer.*[⠁-⣿].*q quit")
        self.assertEqual(len(screen.splitlines()), 24)
        self.expect("┌─ main", "Down")
        self.expect(r"(?s)Misses ▼.*main:.*hammer:", "s")
        self.expect(r"(?s)by function.*hammer +18000", "g")
        self.assertNotIn(
            "main", self.expect("filter ham[^$]*100%.*\n\n[^$]*q quit", "/", "ham", "Enter")
        )
        self.expect(r"\+\+\*word", "Enter")
        self.expect("Enter annotate", "Escape")
        self.tmux("resize-window", "-x", 160, "-y", 50)
        self.assertEqual(
            len(self.expect(r"Outstanding Reqs[^$]*\n{20}[^$]*q quit").splitlines()), 50
        )
        self.tmux("resize-window", "-x", 12, "-y", 3)
        self.expect(r"\Amemle")
        self.tmux("resize-window", "-x", 80, "-y", 24)
        self.expect("restored 0", "q")

    def test_in_ns(self):
        binary = compiled(FIXTURES / "memory.c", "-D_GNU_SOURCE", "-O1", "-g", "-pthread")
        recording = recording_of(binary, [])
        recording.events = (ibs_event(),)
        recording.sample(BASE + address_of(binary, "hammer"), raw=ibs_load(900))
        self.start(recording.write(self.dir / "a"), "--ghz", 3)
        self.expect(r"(?s)cost in ns, from 1 sample; clock 3 GHz, as given.*hammer:\d+ +300 ")

    def test_live_and_paused(self):
        self.record("--", "true")
        self.start(
            "--backend",
            "timer",
            "--user",
            "--",
            compiled(FIXTURES / "spin.c", "-O2", "-g", "-pthread"),
            60000,
        )
        self.expect(r"(?s)\d samples/s, kernel 0.0%, 0 lost.*spin.*Seconds ago")
        table = self.expect("paused", "p").splitlines()[2:]
        time.sleep(1.5)
        self.assertEqual(self.expect("paused").splitlines()[2:], table)
        self.expect("restored 0", "C-c")

    def test_failures_are_said(self):
        self.assertIn("needs a terminal", self.memlens("top", "--", "true", status=1).stderr)
        self.record("--", "true")
        self.start("--", "./missing")
        self.expect("cannot start ./missing[^$]*restored 127")
