"""Input past the limits, output that cannot be written, and the recordings of earlier releases."""

import json
import os
import resource
import signal
import struct
import subprocess

from support.harness import FIXTURES, MEMLENS, ROOT, Case, compiled, need
from support.perfdata import (
    BASE,
    CALLCHAIN,
    RAW,
    USUAL,
    Event,
    Recording,
    extension,
    ibs_load,
    record,
)

KEPT = ROOT / "tests/recordings"
USER_CONTEXT = 2**64 - 512


def small():
    r = Recording()
    r.mmap("/a")
    for i in range(2000):
        r.sample(BASE + i)
    return r


class Limits(Case):
    def refusal(self, r):
        done = self.memlens("report", "-", input=r.pipe_bytes(), status=1)
        self.assertEqual(done.stdout, "")
        return done.stderr

    def test_too_many_events(self):
        self.assertIn("more than 4096 events", self.refusal(Recording(*[Event()] * 4097)))

    def test_a_file_that_unpacks_without_end(self):
        filler = record(99, bytes(65520)) * 256
        frame = subprocess.run([need("zstd")], input=filler, capture_output=True, check=True).stdout
        r = Recording()
        r.records = [record(81, frame)] * 200
        self.assertIn("unpacks to more than 1000 times", self.refusal(r))

    def test_many_files_that_take_turns_at_one_address(self):
        r = Recording()
        for i in range(300000):
            r.mmap(f"/{i}", length=4096)
        r.sample()
        self.assertEqual(self.report("-", input=r.pipe_bytes())["rows"][0]["image"], "299999")

    def test_a_chain_past_the_limit_keeps_its_inner_frames(self):
        r = Recording(Event(11, 1 << 19, USUAL | RAW | CALLCHAIN))
        r.mmap("/a")
        r.sample(raw=ibs_load(100), chain=[USER_CONTEXT, *range(BASE, BASE + 8000 * 16, 16)])
        done = self.memlens("export", "--format", "folded", "-", input=r.pipe_bytes())
        self.assertTrue(done.stdout.endswith(";a+0x0 100\n"), done.stdout[-99:])
        self.assertAlmostEqual(done.stdout.count(";"), 512, delta=1)
        self.assertRegex(done.stderr, "100% of the call chains .* innermost 512 frames")

    def test_an_attachment_past_the_limit_is_not_called_damaged(self):
        # A zstd frame that states its size, and holds 2 GB as blocks of one repeated byte.
        block = struct.pack("<I", 128 << 10 << 3 | 2)[:3] + b"x"
        last = bytes([block[0] | 1]) + block[1:]
        frame = b"\x28\xb5\x2f\xfd\xc0\x38" + struct.pack("<Q", 2 << 30) + block * 16383 + last
        for content, said in (frame, "exceed the limit of 1 GB"), (b"nonsense", "are damaged"):
            r = small()
            r.records += [extension(3, part) for part in (content[:60000], content[60000:])]
            r.records.append(extension(4, b"kallsyms"))
            warnings = self.report("-", input=r.pipe_bytes())["warnings"]
            self.assertEqual([said in each for each in warnings if "carries" in each], [True])

    def test_symbol_files_that_are_fifos_do_not_block(self):
        os.mkfifo(self.dir / "fifo")
        r = Recording()
        r.kernel_mmap("[kernel.kallsyms]_text", 2**63, 4096, 2**63)
        r.kernel_mmap(str(self.dir / "fifo"), 2**63 + 4096, 4096)
        r.mmap("/dev/zero")
        for ip, misc in (2**63, 1), (2**63 + 4096, 1), (BASE, 2):
            r.sample(ip, misc=misc)
        report = self.report("-", "--vmlinux", "fifo", "--kallsyms", "fifo", input=r.pipe_bytes())
        self.assertEqual([row["named"] for row in report["rows"]], [False] * 3)


class Output(Case):
    VIEWS = "report --top 0", "export", "flame", "timeline --format html", "archive"

    def test_a_full_disk_leaves_the_good_file(self):
        def fill_disk():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        small().write(self.dir / "memlens.data")
        (self.dir / "out").write_text("good")
        for view in self.VIEWS:
            done = self.memlens(*view.split(), "-o", "out", status=1, preexec_fn=fill_disk)
            self.assertIn("File too large", done.stderr)
            self.assertEqual(sorted(os.listdir(self.dir)), ["memlens.data", "out"])
            self.assertEqual((self.dir / "out").read_text(), "good")

    def test_standard_output_that_is_full_or_closed(self):
        data = small().write(self.dir / "r")
        gone, closed = os.pipe()
        os.close(gone)
        with open("/dev/full", "w") as full, open(closed, "w") as pipe:
            for view in [["--version"], *([*each.split(), data] for each in self.VIEWS[:-1])]:
                options = {"stderr": subprocess.PIPE, "text": True, "env": self.env}
                done = subprocess.run([MEMLENS, *view], stdout=full, **options)
                self.assertEqual(done.returncode, 1)
                self.assertIn("standard output: No space left", done.stderr)
                done = subprocess.run([MEMLENS, *view], stdout=pipe, **options)
                self.assertEqual((done.returncode, done.stderr), (-signal.SIGPIPE, ""))


class Kept(Case):
    def assert_holds(self, now, then):
        """Later releases may add keys, and lose none."""
        if isinstance(then, dict):
            for key, value in then.items():
                self.assert_holds(now[key], value)
        elif isinstance(then, list):
            for each_now, each_then in zip(now, then, strict=True):
                self.assert_holds(each_now, each_then)
        else:
            self.assertAlmostEqual(now, then)

    def test_each_version_gives_its_reports(self):
        recordings = sorted(set(KEPT.glob("*.data")) - set(KEPT.glob("emulated-*")))
        self.assertTrue(recordings)
        for data in recordings:
            for command, expected in json.loads(data.with_suffix(".json").read_text()).items():
                with self.subTest(f"{data.name}: {command}"):
                    self.assert_holds(self.json(*command.split(), data), expected)


class SmallStack(Case):
    def small(self, *arguments, **options):
        def limit():
            resource.setrlimit(resource.RLIMIT_STACK, (64 << 10, 64 << 10))

        return self.memlens(*arguments, preexec_fn=limit, **options)

    def test_views_give_what_they_give_otherwise(self):
        data = KEPT / "timed-heap.data"
        for view in "report", "report --threads 4 --by member", "timeline", "export":
            expected = self.memlens(*view.split(), data).stdout
            self.assertEqual(self.small(*view.split(), data).stdout, expected)

    def test_no_command_crashes(self):
        data = KEPT / "timed-heap.data"
        self.assertIn(self.small("doctor", status=None).returncode, (0, 1))
        for command in "annotate", "sharing", "layout", "flame", "archive -o a", "plot -o p":
            self.assertIn(self.small(*command.split(), data, status=None).returncode, (0, 1, 2))
        self.small("diff", data, data)

    def test_the_command_gets_the_users_limit(self):
        self.record("--dry-run")
        script = f"ulimit -Ss; ulimit -Hs; {compiled(FIXTURES / 'spin.c', '-O1', '-pthread')} 100"
        done = self.small("run", "-g", "--allocs", "--report", "out", "--", "sh", "-c", script)
        self.assertEqual(done.stdout, "64\n64\n")
        self.assertIn("spin", (self.dir / "out").read_text())
