"""No recording, archive or view holds the data of the profiled program."""

import csv
import ctypes
import platform
import random
import re
import shutil
import signal
import struct
import subprocess
import time

from support.binaries import address_of, recording_of
from support.harness import BUILD, FIXTURES, MEMLENS, Case, compiled, need, output_of
from support.perfdata import (
    ADDR,
    BASE,
    CALLCHAIN,
    DATA_PAGE_SIZE,
    DATA_SRC,
    PHYS_ADDR,
    RAW,
    REGS_USER,
    STACK_USER,
    USER,
    USUAL,
    WEIGHT,
    Event,
    Recording,
    extension,
    record,
    words,
)
from support.terminal import Terminal
from test_latency import what_is_missing

USER_CONTEXT, DEFERRED_CONTEXT, TRACEPOINT = 2**64 - 512, 2**64 - 640, 2
VIEWS = [
    "archive -o sent",
    "report --top 0 --by address,caller,object,cacheline --format json",
    "report --format html",
    "export --format samples",
    "export --format folded",
    "annotate in_registers",
    "sharing",
    "layout",
    "plot -o figures",
    "export --format pprof -o profile",
    "timeline --format json",
    "flame -o -",
    "diff memlens.data memlens.data --format json",
]


def with_frames_unpacked(data):
    """Appends the content of each zstd frame that is whole."""
    zstd = ctypes.CDLL("libzstd.so.1")
    out = ctypes.create_string_buffer(1 << 22)
    for found in re.finditer(re.escape(b"\x28\xb5\x2f\xfd"), data):
        frame = data[found.start() : found.start() + (1 << 16)]
        size = zstd.ZSTD_findFrameCompressedSize(frame, len(frame))
        size = zstd.ZSTD_decompress(out, len(out), frame, size) if size > 0 else 0
        data += ctypes.string_at(out, max(size, 0))
    return data


class Secrets(Case):
    def setUp(self):
        super().setUp()
        if platform.machine() != "x86_64":
            self.skipTest("the fixture is for x86-64")
        self.program = compiled(FIXTURES / "secrets.c", "-O1", "-g", "-fno-omit-frame-pointer")
        self.plant(0)

    def plant(self, seed):
        """Every other secret is short enough to pass for an address, as a short password is."""
        generator = random.Random(seed)
        sizes = [64, 46] * 8
        self.secrets = [generator.getrandbits(size) | 1 << size - 2 for size in sizes]
        (self.dir / "key").write_bytes(words(*self.secrets))

    def found_in(self, data):
        """Leaves out the lowest byte, which an offset may have changed."""
        data = with_frames_unpacked(data)
        return [
            secret
            for secret in self.secrets
            if words(secret)[1:6] in data
            or bytes(secret >> shift & 127 | 128 for shift in range(7, 42, 7)) in data  # LEB128.
            or f"{secret >> 8:x}".encode() in data
            or str(secret // 1000).encode() in data
        ]

    def found_in_file(self, name):
        return self.found_in((self.dir / name).read_bytes())


class Recorded(Secrets):
    def check(self, seed, *options):
        self.plant(seed)
        with open(self.dir / "key") as key:
            said = self.record(*options, "--", self.program, 0.5, stdin=key).stderr
        rows = self.report("--by", "function")["rows"]
        self.assertLessEqual({"in_registers", "as_loaded_values"}, {r["function"] for r in rows})
        self.assertEqual(self.found_in(said.encode()), [])
        for view in VIEWS:
            done = self.memlens(*view.split(), status=None)
            self.assertNotEqual(done.returncode, 2, done.stderr)
            self.assertEqual(self.found_in((done.stdout + done.stderr).encode()), [], view)
        for name in "memlens.data", "sent", "profile":
            self.assertEqual(self.found_in_file(name), [], name)
        for figure in self.dir.glob("figures/*"):
            self.assertEqual(self.found_in_file(figure), [], figure)

    def test_by_default(self):
        self.check(1)
        samples = csv.DictReader(self.memlens("export").stdout.splitlines())
        offsets = {
            int(row["address"], 16) % 4096
            for row in samples
            if row["function"] == "in_registers" and row["address"]
        }
        table = re.search(r"(\w+) B table", output_of("nm", self.program))[1]
        self.assertIn((int(table, 16) + 64) % 4096, offsets)

    def test_with_unwound_chains_and_allocations(self):
        self.check(2, "-g", "--allocs")
        for name in "memlens.data", "sent":
            script = output_of("perf", "script", "-F", "tid,ip,sym", "-i", self.dir / name)
            chains = script.strip().split("\n\n")
            self.assertEqual(len(chains), self.report()["recording"]["samples"])
            self.assertEqual([chain for chain in chains if "\n" not in chain], [])

    def test_with_frame_pointers(self):
        self.check(3, "-g", "--unwind", "fp")

    def test_with_timed_loads(self):
        if what_is_missing():
            self.skipTest(f"timing loads needs {what_is_missing()}")
        if "sanitize" in BUILD.name:
            self.skipTest("a sanitizer's checks slow the loads that measure the clock")
        self.check(4, "--latency", "-g", "--allocs")
        self.check(5, "--latency", "-g", "--unwind", "fp")

    def test_when_the_recorder_is_killed(self):
        self.record("--", "true")
        path = self.dir / "killed"
        command = MEMLENS, "record", "-g", "--unwind", "fp", "-o", path, "--", self.program, "2"
        with open(self.dir / "key") as key, subprocess.Popen(
            command, stdin=key, stderr=subprocess.DEVNULL, env=self.env
        ) as recorder:
            while recorder.poll() is None and (not path.exists() or path.stat().st_size < 50_000):
                time.sleep(0.01)
            recorder.kill()
        self.assertEqual(recorder.returncode, -signal.SIGKILL)
        self.assertGreater(self.report(path)["recording"]["samples"], 100)
        self.assertEqual(self.found_in_file("killed"), [])


class Live(Secrets, Terminal):
    def test_top(self):
        self.record("--", "true")
        self.start("--", "sh", "-c", f"exec {self.program} 20 <key")
        self.assertEqual(self.found_in(self.expect("in_registers").encode()), [])
        self.expect("restored", "q")


class Archived(Secrets):
    def check(self, *view):
        """The recording "a" has secrets. Its archive has none, and gives the same report."""
        self.assertTrue(self.found_in_file("a"))
        self.memlens("archive", "a", "-o", "b")
        self.assertEqual(self.found_in_file("b"), [])
        before, after = (self.report(name, *view) for name in "ab")
        self.assertEqual(after["rows"], before["rows"])
        self.assertTrue(after["rows"])
        return after

    def test_recordings_by_perf(self):
        for options in "--call-graph dwarf -o a", "-g --user-regs --intr-regs -o -":
            with self.subTest(options), open(self.dir / "key") as key:
                command = need("perf"), "record", "-N", "-e", "cpu-clock:u", *options.split()
                done = subprocess.run(
                    [*command, self.program, "0.3"], cwd=self.dir, stdin=key, capture_output=True
                )
                if done.returncode:
                    self.skipTest(f"perf cannot record with {options} here")
                if done.stdout:
                    (self.dir / "a").write_bytes(done.stdout)
                self.check("--by", "function,caller")
                self.assertLess(*((self.dir / name).stat().st_size for name in "ba"))
                script = "perf", "script", "-G", "-F", "time,ip", "-i"
                self.assertEqual(*(output_of(*script, self.dir / name) for name in "ab"))

    def write_with_registers(self):
        """As the first release recorded. Half follow a chase, half a load from the stack."""
        listing = output_of("objdump", "-d", "--disassemble=as_loaded_values", self.program)
        chase = int(re.search(r"(\w+):.*mov +0x8\(%rax\),%rax", listing)[1], 16)
        from_stack = int(re.search(r"(\w+):.*mov +0x80\(%rsp\),%rax", listing)[1], 16)
        r = recording_of(self.program, [])
        r.events = (Event(fields=USUAL | CALLCHAIN | REGS_USER | STACK_USER, registers=0xFF03FF),)
        r.records.insert(0, extension(1, b'{"backend": "timer"}'))
        main = BASE + address_of(self.program, "main") + 1
        for secret in self.secrets:
            for ip, stack in (BASE + chase + 4, 0), (BASE + from_stack + 8, 0x7FF000000000):
                registers = [secret] * 7 + [stack, ip, 0x202] + [secret] * 8
                chain = USER_CONTEXT, ip, main, secret, main
                r.sample(ip, chain=chain, registers=registers, stack=words(secret), misc=USER)
        r.records.append(extension(2, b"{}"))
        return r.write(self.dir / "a")

    def test_an_older_recording_keeps_its_addresses(self):
        self.write_with_registers()
        rows = self.check("--by", "caller,cacheline")["rows"]
        self.assertEqual({row["caller"] for row in rows}, {"main"})
        samples = csv.DictReader(self.memlens("export", "b").stdout.splitlines())
        addresses = [sample["address"] for sample in samples]
        self.assertEqual(addresses, ["", "0x7ff000000080"] * len(self.secrets))
        self.memlens("archive", "b", "-z", "-o", "c")
        self.assertEqual(self.report("c", "--by", "caller,cacheline")["rows"], rows)

    def test_what_is_cut_or_damaged_is_left_out(self):
        whole = self.write_with_registers().read_bytes()
        last = whole.rindex(words(USER_CONTEXT)) - 64
        for warning, data in {
            "cut short": whole[: last + 200],
            "damaged": whole[: last + 6] + bytes(2) + whole[last + 8 :],
        }.items():
            (self.dir / "a").write_bytes(data)
            self.assertIn(warning, " ".join(self.check("--by", "function")["warnings"]))

    def test_tracepoints_deferred_chains_and_unreadable_samples(self):
        fields = USUAL | CALLCHAIN
        r = Recording(Event(fields=fields, flags=1 << 38), Event(TRACEPOINT, 7, fields | RAW))
        r.mmap(shutil.copy(self.program, self.dir), length=1 << 20)
        for cookie, secret in enumerate(self.secrets, 1):
            r.sample(chain=(DEFERRED_CONTEXT, cookie))
            r.deferred_chain(cookie, [BASE, BASE + 0x1100, secret])
        r.sample(event=1, chain=(), raw=struct.pack("<IQ", 0, self.secrets[0]))
        r.records.append(record(9, words(99, *self.secrets)))
        r.write(self.dir / "a")
        self.check("--by", "function,caller")

    def test_every_other_field_survives_in_any_layout(self):
        optional = ADDR, CALLCHAIN, RAW, WEIGHT, DATA_SRC, PHYS_ADDR, DATA_PAGE_SIZE
        for seed in range(12):
            generator = random.Random(seed)
            fields = USUAL | STACK_USER | sum(bit for bit in optional if generator.random() < 0.6)
            numbers = "address", "weight", "data_src", "physical", "page_size", "period"
            values = [{name: generator.getrandbits(30) for name in numbers} for _ in range(5)]
            sampled = Recording(Event(fields=fields | REGS_USER, registers=0xF0F))
            expected = Recording(Event(fields=fields))
            for each in values:
                chain = USER_CONTEXT, BASE
                state = {"registers": self.secrets[:8], "stack": words(*self.secrets)}
                sampled.sample(chain=(*chain, self.secrets[1]), raw=b"data", **state, **each)
                expected.sample(chain=chain, raw=bytes(4), **each)
            self.memlens("archive", sampled.write(self.dir / "a"), "-o", "b")
            archive = (self.dir / "b").read_bytes()
            self.assertIn(expected.events[0].attr, archive, seed)
            self.assertIn(b"".join(expected.records), archive, seed)
