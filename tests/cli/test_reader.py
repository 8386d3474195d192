"""The perf.data reader, on real recordings and on files that the tests write."""

import csv
import os
import random
import struct

from support.harness import Case, shared
from support.perfdata import (
    BASE,
    CALLCHAIN,
    IDENTIFIER,
    IP,
    TID,
    TIME,
    USUAL,
    Event,
    Recording,
    record,
    words,
)


class RealRecordings(Case):
    def test_each_gives_its_expected_figures(self):
        table = shared("recordings/expected.tsv")
        for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t"):
            with self.subTest(row["file"]):
                path = table.parent / row["file"]
                report = self.report(path)
                self.assertEqual(report["recording"]["samples"], int(row["samples"]))
                self.assertEqual(report["recording"]["complete"], "unfinished" not in row["file"])
                if row["loads"] != "-":
                    loads = report["metrics"]["load_latency"]
                    self.assertEqual(
                        [loads["count"], loads["sum"], loads["max"]],
                        [int(row[k]) for k in ("loads", "load_latency_sum", "load_latency_max")],
                    )
                piped = self.report("-", input=path.read_bytes())
                self.assertEqual(piped["total"], report["total"])

    def test_plain_hits_do_not_lead(self):
        report = self.report(shared("recordings/memory/pebs-broadwell.data"))
        self.assertEqual(report["recording"]["backend"], "pebs")
        self.assertTrue(all(row["load_misses"] for row in report["rows"][:20]))
        self.assertAlmostEqual(report["total"]["cost"] / 63608, 0.09, 2)

    def test_precise_cycles_on_amd_are_ibs(self):
        report = self.report(shared("recordings/memory/ibs-zen5-no-raw.data"))
        self.assertEqual(report["recording"]["backend"], "ibs")
        self.assertIsNone(report["total"]["cost"])


class Mappings(Case):
    def images(self, recording):
        rows = self.report(recording.write(self.dir / "r"), "--by", "process,image")["rows"]
        return {(row["pid"], row["image"]): row["samples"] for row in rows}

    def test_fork_exec_and_remapping(self):
        r = Recording()
        r.mmap("/a")
        r.fork(2, 1)
        r.mmap("/b")
        r.sample(pid=1)
        r.sample(pid=2)
        r.comm("new", 2, is_exec=True)
        r.sample(pid=2)
        r.mmap("/c", pid=2)
        r.sample(pid=2)
        self.assertEqual(
            self.images(r), {(1, "b"): 1, (2, "a"): 1, (2, "[unknown]"): 1, (2, "c"): 1}
        )

    def test_time_decides_and_not_the_place_in_the_file(self):
        r = Recording()
        r.mmap("/old", time=10)
        r.sample(time=50)
        r.end_round()
        r.mmap("/new", time=40)
        r.sample(time=30)
        r.sample(time=60)
        r.end_round()
        self.assertEqual(self.images(r), {(1, "new"): 2, (1, "old"): 1})

    def test_random_histories(self):
        for seed in range(5):
            rng, r, rings, expected = random.Random(seed), Recording(), [[], [], []], {}
            current = {}
            for time in range(1, 600):
                page = rng.randrange(6)
                if rng.random() < 0.2:
                    current[page] = f"lib{time}"
                    r.mmap("/" + current[page], BASE + page * 4096, 4096, time=time)
                else:
                    key = 1, current.get(page, "[unknown]")
                    expected[key] = expected.get(key, 0) + 1
                    r.sample(BASE + page * 4096, time=time)
                rng.choice(rings).append(r.records.pop())
                if time % 50 == 49:
                    r.records += [each for ring in rings for each in ring]
                    r.end_round()
                    rings = [[], [], []]
            self.assertEqual(self.images(r), expected)


class Containers(Case):
    def example(self):
        r = Recording(Event(period=7), Event(0, 3, IDENTIFIER | IP | TID | TIME | CALLCHAIN, 100))
        r.mmap("/a")
        for i in range(30):
            r.sample(BASE + i, event=i % 3 == 0)
        return r

    def test_layouts_differ_and_one_event_is_reported(self):
        path = self.example().write(self.dir / "r")
        report = self.report(path)
        self.assertEqual(report["total"]["cost"], 20 * 7)
        self.assertEqual(report["recording"]["left_out"]["other_event"], 10)
        self.assertEqual(self.report(path, "--event", "cache-misses")["total"]["cost"], 10 * 100)
        self.assertEqual(
            self.report("-", input=self.example().pipe_bytes())["rows"], report["rows"]
        )

    def test_a_cut_file_reports_what_is_whole(self):
        r = Recording()
        for _ in range(10):
            r.sample()
        data = r.file_bytes()
        start, size = data.index(r.records[0]), len(r.records[0])
        for length in range(start, start + 10 * size, 13):
            (self.dir / "r").write_bytes(data[:length])
            done = self.memlens("report", "r")
            self.assertIn("cut short", done.stderr)
            self.assertRegex(done.stdout, f"used of {(length - start) // size}, .* incomplete")

    def test_losses_are_counted_once(self):
        r = Recording()
        r.sample()
        r.add(2, words(1, 5))
        r.add(5, words(0, 1, 1))
        r.add(13, words(5), time=0)
        recording = self.report(r.write(self.dir / "r"))["recording"]
        self.assertEqual((recording["lost"], recording["throttled"]), (5, 1))

    def test_other_files_are_refused(self):
        cases = {
            b"": "empty",
            b"LCMP" + bytes(200): "FreeBSD",
            b"hello, world\n" * 20: "perf.data",
            struct.pack("<I", 0xEE030070) + bytes(200): "FreeBSD",
            b"2ELIFREP" + bytes(200): "byte order|endian",
        }
        for content, message in cases.items():
            (self.dir / "r").write_bytes(content)
            done = self.memlens("report", "r", status=1)
            self.assertRegex(done.stderr, message)
            self.assertEqual(done.stdout, "")
        self.assertIn("No such file", self.memlens("report", status=1).stderr)

    def test_a_newer_format_is_refused(self):
        r = Recording()
        r.records.append(record(65, b"memlens\0" + struct.pack("<HHI", 1, 99, 0)))
        self.assertIn("upgrade", self.memlens("report", r.write(self.dir / "r"), status=1).stderr)

    def test_damage_never_crashes(self):
        rng = random.Random(1)
        for trial in range(150):
            data = bytearray(
                self.example().file_bytes() if trial % 2 else self.example().pipe_bytes()
            )
            for _ in range(rng.randrange(1, 6)):
                data[rng.randrange(len(data))] = rng.choice([0, 255, rng.randrange(256)])
            done = self.memlens("report", "-", input=bytes(data), status=None)
            self.assertIn(done.returncode, (0, 1))

    def test_a_fifo_in_a_recording_is_not_opened(self):
        os.mkfifo(self.dir / "fifo")
        r = Recording(Event(fields=USUAL))
        r.mmap(self.dir / "fifo")
        r.sample()
        self.assertIn("no regular file", self.memlens("report", r.write(self.dir / "r")).stderr)
