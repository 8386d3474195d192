"""JIT code: jitdump files and perf maps, with addresses that are used again."""

import collections
import os
import random
import struct

from support.harness import FIXTURES, Case, compiled, need, output_of
from support.jitdump import Dump
from support.perfdata import Event, Recording

TIMER = ("--backend", "timer", "--user")
CODE, START = 0x7000000, 2 * 10**9
NOBODY = 65534


class Planted(Case):
    """Recordings as perf makes them, beside a jitdump."""

    def write(self, dump, samples, monotonic=True):
        event = Event()
        attr = bytearray(event.attr)
        attr[43] |= monotonic << 1  # use_clockid
        attr[92:96] = struct.pack("<i", monotonic)
        event.attr = bytes(attr)
        r = Recording(event)
        r.mmap("//anon", CODE, 1 << 20)
        r.mmap(self.dir / "jit-1.dump", 0x1000, 0x1000)
        for time, address in sorted(samples):
            r.sample(address, time=time)
        (self.dir / "jit-1.dump").write_bytes(dump.bytes)
        r.write(self.dir / "memlens.data")

    def counts(self, *arguments, by="function"):
        rows = self.report("--by", by, *arguments)["rows"]
        found = {(r["function"], r.get("file"), r.get("line")): r["samples"] for r in rows}
        self.assertEqual(len(found), len(rows))
        return {key[0] if by == "function" else key: count for key, count in found.items()}

    def test_one_function_is_one_row_also_in_an_archive(self):
        dump = Dump()
        first = dump.load(START, CODE, "JS:~f a.js:1", b"\x90" * 8, [(0, 2, "a.js")])
        lines = [(0, 3, "a.js"), (4, 2, b"\xff")]
        dump.load(START, CODE + 64, "JS:*f a.js:1", b"\x50" * 16, lines)
        dump.move(START + 10, first, CODE, CODE + 128, 8)
        dump.load(START + 20, CODE, "g", b"\x90" * 8)
        places = (1, 0), (2, 64), (3, 70), (11, 130), (21, 0)
        self.write(dump, [(START + time, CODE + offset) for time, offset in places])
        self.memlens("archive", "-o", "archive")
        for path in "memlens.data", "archive":
            self.assertEqual(self.counts(path), {"JS:*f a.js:1": 4, "g": 1})
            self.assertEqual(
                self.counts(path, by="line"),
                {
                    ("JS:*f a.js:1", "a.js", 2): 3,
                    ("JS:*f a.js:1", "a.js", 3): 1,
                    ("g", None, None): 1,
                },
            )
            text = self.memlens("annotate", "JS:*", path).stdout
            self.assertRegex(text, r"(?s)push.*nop")
            (self.dir / "jit-1.dump").unlink(missing_ok=True)

    def test_random_histories_against_a_plain_search(self):
        for seed in range(8):
            rng, dump, loads = random.Random(seed), Dump(), []
            for i in range(rng.choice([1, 5, 150])):
                load = START + 100 * i, CODE + rng.randrange(600), rng.randrange(1, 90)
                loads.append((*load, f"f{rng.randrange(40)}"))
                dump.load(*load[:2], loads[-1][3], b"\x90" * load[2])
            samples = [
                (START + rng.randrange(-50, 100 * len(loads)), CODE + rng.randrange(700))
                for _ in range(500)
            ]
            expected = collections.Counter()
            for now, address in samples:
                live = []
                for time, start, size, name in loads:
                    if time <= now:
                        live = [c for c in live if c[1] + c[2] <= start or c[1] >= start + size]
                    if time <= now or not any(0 <= address - c[1] < c[2] for c in live):
                        live.append((time, start, size, name))
                names = [c[3] for c in live if 0 <= address - c[1] < c[2]]
                expected[names[0] if names else f"[anon]+{address:#x}"] += 1
            self.write(dump, samples)
            self.assertEqual(self.counts(), expected, seed)

    def test_with_another_clock_the_later_code_holds(self):
        for flags, monotonic in (1, True), (0, False):
            dump = Dump(flags=flags)
            dump.load(START, CODE, "old", b"\x90")
            dump.load(START + 20, CODE, "new", b"\x90")
            self.write(dump, [(START + 10, CODE)], monotonic)
            self.assertEqual(self.counts(), {"new": 1})

    def test_v8_shifts_its_lines_and_spoils_their_files(self):
        dump, script = Dump(v8=True), "/home/me/my project/main.js"
        spoilt = b"\xd3\xd6`.\0\0\0\0R,=\x0e%o=\xd8" + script[16:].encode()
        name, other = f"JS:*f {script}:1:1", "/home/us/my project/main.js"
        dump.load(START, CODE, name, bytes(12), [(0, 7, spoilt), (4, 8, other), (8, 9, spoilt)])
        self.write(dump, [(START, CODE + offset) for offset in (3, 4, 8)])
        self.assertEqual(
            set(self.counts(by="line")), {(name, script, 7), (name, other, 8), (name, script, 9)}
        )

    def test_a_cut_or_damaged_file_costs_only_names(self):
        dump, rng = Dump(), random.Random(3)
        dump.load(START, CODE, "whole", bytes(8), [(0, 1, "a")])
        whole = len(dump.bytes)
        dump.move(START, dump.load(START, CODE + 8, "last", bytes(8), [(0, 1, "a")]), 0, 64, 8)
        sound = dump.bytes
        for trial in range(30):
            dump.bytes = bytearray(sound[: rng.randrange(whole, len(sound) + 1)])
            for _ in range(trial % 3):
                dump.bytes[rng.randrange(len(dump.bytes))] = rng.choice([0, 1, 255])
            self.write(dump, [(START, CODE), (START, CODE + 8)])
            counts = self.counts()
            self.assertEqual(sum(counts.values()), 2)
            self.assertTrue(trial % 3 or "whole" in counts)


class Recorded(Case):
    def run_toy(self, kind, after=":"):
        """`after` is a shell command that finds the toy's file as $f."""
        toy = compiled(FIXTURES / "toy_jit.c", "-O1")
        done = self.record(*TIMER, "--", "sh", "-c", f"f=$({toy} {kind}); echo $f; {after}")
        (self.dir / done.stdout.strip()).unlink(missing_ok=True)
        return done

    def assert_named_in_time(self):
        rows = self.report("--by", "function,thread")["rows"]
        for name in "first", "second":
            own = [row for row in rows if row["thread"] == name]
            right = sum(row["samples"] for row in own if row["function"] == name)
            self.assertGreater(right, 0.8 * sum(row["samples"] for row in own))

    def test_a_perf_map_is_followed_in_time_and_its_code_is_copied(self):
        self.run_toy("map", "rm $f")
        self.assert_named_in_time()
        self.assertIn("lock inc", self.memlens("annotate", "first").stdout)

    def test_a_jitdump_lets_the_timer_step_back_a_line(self):
        self.run_toy("dump")
        self.assert_named_in_time()
        rows = self.report("--by", "line", "--top", 2)["rows"]
        self.assertEqual(
            {(row["function"], row["file"], row["line"]) for row in rows},
            {("first", "toy.src", 10), ("second", "toy.src", 20)},
        )
        mappings = self.report("--by", "mapping", "--function", "first")["rows"]
        self.assertEqual(mappings[0]["mapping"], "[stack]")
        lines = output_of(need("perf"), "script", "-i", self.dir / "memlens.data", "-F", "ip")
        self.assertEqual(len(lines.splitlines()), self.report()["recording"]["samples"])

    def test_a_map_that_another_could_have_planted_is_refused(self):
        spin = compiled(FIXTURES / "spin.c", "-O1", "-g", "-pthread")
        plants = ["ln -s $PWD/target $f", "ln target $f"]
        plants += [f": >$f; chown {NOBODY} $f"] * (os.geteuid() == 0)
        for plant in plants:
            with self.subTest(plant):
                (self.dir / "target").touch()
                script = f"f=/tmp/perf-$$.map; {plant} && exec {spin} 150 jit"
                done = self.record(*TIMER, "--", "sh", "-c", script, status=None)
                if not done.stdout:
                    continue  # The system forbids this link, or writing to another's file.
                os.unlink(done.stdout.strip())
                self.assertRegex(done.stderr, "perf map of process [0-9]+ was not used")
                self.assertNotIn("made code", str(self.report()["rows"]))

    def test_node(self):
        (self.dir / "sum.js").write_text(
            "function sum(a) {\n"
            "  let s = 0;\n"
            "  for (let i = 0; i < 1e5; i++)\n"
            "    s += a[(i * 4099) & 0xffffff];\n"
            "  return s;\n"
            "}\n"
            "const a = new Int32Array(1 << 24).fill(1);\n"
            "for (let k = 0; k < 200; k++) sum(a);\n"
        )
        self.record(*TIMER, "--", need("node"), "--perf-prof", "sum.js")
        rows = self.report("--by", "function")["rows"]
        self.assertEqual(sum("sum /" in row["function"] for row in rows), 1)
        row = next(r for r in self.report("--by", "line")["rows"] if "sum /" in r["function"])
        self.assertEqual((row["file"].split("/")[-1], row["line"]), ("sum.js", 4))
        # Node 18 writes junk over the start of the path.
        if int(output_of("node", "--version")[1:].split(".")[0]) >= 20:
            self.assertEqual(row["file"], str(self.dir / "sum.js"))
