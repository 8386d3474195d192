"""Every view of a recording with timed loads. The test writes it, so it needs no root."""

import csv
import struct

from support.harness import FIXTURES, compiled, need, output_of
from support.perfdata import ADDR, BASE, CALLCHAIN, RAW, USER, USUAL, WEIGHT
from support.perfdata import Event, Recording, record, words
from support.terminal import Terminal

REGS_USER, ABI_64, CONTEXT_USER, BPF_OUTPUT = 1 << 12, 2, 2**64 - 512, 10
THRESHOLD, HIT, MISS, SAMPLES = 55, 3, 120, 400
STATED = r"timed\s+alone,\s+and\s+one\s+over\s+55\s+ns\s+is\s+a\s+miss"
TIMED = {"count": 400, "load_timing": "alone", "miss_threshold_ns": THRESHOLD}


class TimedViews(Terminal):
    def setUp(self):
        super().setUp()
        self.program = compiled(FIXTURES / "one_load.s", "-g", "-nostdlib", "-static-pie")
        lines = (line.split() for line in output_of("nm", self.program).splitlines())
        self.at = {f[2]: BASE + int(f[0], 16) for f in lines if len(f) == 3}
        self.write("memlens.data")

    def write(self, name, loads=400, every=4, samples=SAMPLES):
        """One timed load in `every` misses. With `loads` None, none were to be timed."""
        timer = Event(fields=USUAL | CALLCHAIN | REGS_USER, period=250000)
        timer.attr = timer.attr[:80] + words(0xFF03FF) + timer.attr[88:]
        timed = Event(1, BPF_OUTPUT, USUAL | ADDR | RAW | WEIGHT, 1, THRESHOLD)
        r = Recording(*[timer, timed][: 1 if loads is None else 2])
        r.features[6] = struct.pack("<I", 8) + b"x86_64\0\0"
        manifest = b'{"backend": "timer"}    '
        r.records.append(record(65, b"memlens\0" + struct.pack("<HHI", 1, 1, 24) + manifest))
        r.mmap(self.program)
        after = self.at["walk"] + 3
        for i in range(samples):
            r.time += 250000
            r.sample(after, chain=(CONTEXT_USER, after, self.at["_start"] + 5))
            r.records[-1] = record(9, r.records[-1][8:] + words(ABI_64, *[4096] * 18), USER)
            if i < (loads or 0):
                latency, detail = HIT if i % every else MISS, struct.pack("<iBB6x", 0, 8, 0)
                r.sample(self.at["walk"], 1, raw=detail, weight=latency, address=64 * i)
        r.records.append(record(65, b"memlens\0" + struct.pack("<HHI", 2, 1, 8) + b"{}      "))
        return r.write(self.dir / name)

    def csv(self, *arguments):
        return list(csv.DictReader(self.memlens(*arguments).stdout.splitlines()))

    def test_json(self):
        report = self.report()
        self.assertEqual(report["recording"]["timed_loads"], TIMED)
        [row] = report["rows"]
        self.assertEqual((row["samples"], row["loads"], row["miss_rate"]), (SAMPLES, 400, 0.25))
        for metrics in report["metrics"], row["metrics"]:
            units = {name: each["unit"] for name, each in metrics.items() if each}
            self.assertEqual(units, {"load_latency": "ns", "dc_miss": "ns"})
            self.assertEqual(metrics["dc_miss"]["mean"], MISS)
        for view in ["timeline"], ["sharing"], ["annotate", "walk"]:
            self.assertEqual(self.json(*view)["timed_loads"], TIMED)

    def test_a_filter_does_not_count_them_as_samples(self):
        recording = self.report("--pid", 2)["recording"]
        self.assertEqual((recording["samples"], recording["left_out"]["filtered"]), (SAMPLES,) * 2)

    def test_documents_state_the_threshold_and_no_cycles(self):
        diff = ["diff", "memlens.data", "memlens.data"]
        for view in ["report"], ["timeline"], ["sharing"], ["annotate", "walk"], diff:
            for form in "text", "markdown", "html":
                with self.subTest(view=view, form=form):
                    text = self.memlens(*view, "--format", form).stdout
                    self.assertRegex(text, STATED)
                    self.assertNotRegex(text, "[Cc]ycles|Level|Could not measure")
        self.assertRegex(self.memlens("annotate", "walk").stdout, r"mov .* 400\D+25\.0%\D+32\b")

    def test_csv_columns_are_appended(self):
        self.write("plain.data", None)
        for view, files in ("report", 1), ("timeline", 1), ("diff", 2):
            plain = self.csv(view, "--format", "csv", *["plain.data"] * files)[0]
            row = self.csv(view, "--format", "csv", *["memlens.data"] * files)[0]
            self.assertEqual(list(row)[: len(plain)], list(plain))
            self.assertEqual((row["load_timing"], row["miss_threshold_ns"]), ("alone", "55"))
            self.assertNotIn("load_timing", plain)

    def test_export_claims_no_l1_hit(self):
        names = "cost", "load_latency", "l1_miss", "cache_miss", "miss_threshold_ns"
        self.assertEqual(
            {tuple(row[name] for name in names) for row in self.csv("export")},
            {("250000", "", "", "", ""), ("", "3", "", "0", "55"), ("", "120", "", "1", "55")},
        )

    def test_call_paths_gain_nothing(self):
        self.write("plain.data", None)
        for metric in "cost", "samples":
            folded = "export", "--format", "folded", "--metric", metric
            self.assertEqual(
                self.memlens(*folded).stdout, self.memlens(*folded, "plain.data").stdout
            )
        rows = self.report("--by", "caller")["rows"]
        self.assertEqual([row["caller"] for row in rows], ["_start"])
        done = self.memlens("export", "--format", "folded", "--metric", "misses", status=1)
        self.assertIn("no call chains", done.stderr)
        self.memlens("flame", "-o", "flame.svg")
        self.assertNotIn("cycles", (self.dir / "flame.svg").read_text())

    def test_diff(self):
        self.write("worse.data", every=1, samples=3 * SAMPLES)
        [row] = self.json("diff", "memlens.data", "worse.data")["rows"]
        self.assertEqual(row["miss_rate"], {"before": 0.25, "after": 1})
        text = self.memlens("diff", "memlens.data", "worse.data").stdout
        self.assertRegex(text, "walk.*: miss rate 25% to 100%; miss p50 120 ns")

    def test_diff_with_a_recording_that_timed_nothing(self):
        files = ["memlens.data", self.write("plain.data", None)]
        for pair in files, files[::-1]:
            diff = self.json("diff", *pair)
            self.assertEqual(diff["total"]["change"], 0)
            self.assertEqual(diff["total"]["p50"], {"before": None, "after": None})
            self.assertIn("Only some recordings have timed loads", " ".join(diff["warnings"]))
            self.assertNotIn("Hot Loads", self.memlens("diff", *pair).stdout)

    def test_rows_of_call_chains_have_no_columns_of_timed_loads(self):
        timed = {"Timed Loads", "Miss %", "Latency (ns)", "Miss Latency (ns)"}
        for options in (), ("--by", "own-line"), ("--by", "caller"), ("--under", "_start"):
            lines = self.memlens("report", *options).stdout.splitlines()
            heading = next(line for line in lines if "Share" in line)
            found = timed.union(["Samples"]) & {cell.strip() for cell in heading.split("│")}
            self.assertEqual(found, {"Samples"} if options else timed, options)

    def test_plot(self):
        need("gnuplot")
        for files in ["memlens.data"], [self.write("plain.data", None), "memlens.data"]:
            self.memlens("plot", "-o", "figures", *files)
            self.assertEqual(list((self.dir / "figures").glob("levels*")), [])
            for name in "load_latency", "dc_miss", "cumulative":
                figure = (self.dir / "figures" / f"{name}.svg").read_text()
                self.assertRegex(figure, STATED)
                self.assertIn("L1 hit (ns)", figure)

    def test_top(self):
        self.start("memlens.data")
        self.assertNotIn("cycles", self.expect(rf"(?s){STATED}.*25\.0%.*Hot Loads \(ns\)"))

    def test_an_archive_keeps_them(self):
        self.memlens("archive", "memlens.data", "-o", "archive")
        self.assertEqual(self.report("archive")["total"], self.report()["total"])

    def test_there_are_no_levels(self):
        self.assertIn("no memory levels", " ".join(self.report("--level", "dram")["warnings"]))
        self.assertIn("not measure", self.memlens("sharing", "--sort", "hitm", status=1).stderr)

    def test_every_view_warns_of_too_few(self):
        views = "report", "timeline", "sharing", "annotate walk", "export", "flame -o flame.svg"
        for loads in 0, 199:
            self.write("memlens.data", loads)
            for view in *views, "diff memlens.data memlens.data", "archive -o archive":
                with self.subTest(view=view, loads=loads):
                    done = self.memlens(*view.split())
                    text = " ".join((done.stdout + done.stderr).split())
                    self.assertRegex(text, f"Could not measure .*: {loads} loads were timed")
