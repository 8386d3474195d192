"""Recordings of Linux 7.3's real drivers on an emulated PMU, against what perf reads from them.

tests/guest/make_recordings.py makes both the recordings and perf's figures.
"""

import json
import re
import struct

from support.harness import ROOT, Case, need

RECORDINGS = ROOT / "tests" / "recordings"
EXPECTED = json.loads((RECORDINGS / "emulated.json").read_text())["recordings"]
IBS, PEBS = "emulated-ibs-zen5.archive", "emulated-pebs-sapphire.archive"
HISTOGRAMS = {
    "tlb_refill": "TLB Refill Latency",
    "dc_miss": "DC Miss Latency",
    "open_requests": "Open Memory Requests",
}
COMPRESSED_FEATURE = 27


def figures(metric):
    return {name: metric[name] for name in ("count", "sum", "max")}


class Emulated(Case):
    def test_totals_and_levels_are_those_of_perf(self):
        self.assertEqual(len(EXPECTED), 3)
        for name, expected in EXPECTED.items():
            with self.subTest(name):
                report = self.report(RECORDINGS / name, "--by", "level")
                recording = report["recording"]
                self.assertTrue(recording["synthetic"] and recording["complete"])
                self.assertEqual(recording["samples"], expected["samples"])
                for op in "loads", "stores":
                    self.assertEqual(report["total"][op], expected[op])
                levels = {row["level"]: row["samples"] for row in report["rows"]}
                self.assertEqual(levels, expected["levels"])
                for metric, values in expected["metrics"].items():
                    self.assertEqual(figures(report["metrics"][metric]), figures(values), metric)

    def test_each_function_has_the_misses_that_perf_gives_it(self):
        for name in IBS, PEBS:
            rows = self.report(RECORDINGS / name, "--by", "function")["rows"]
            found = {row["function"]: row["metrics"]["dc_miss"] for row in rows}
            for function, values in EXPECTED[name]["dc_miss_of"].items():
                self.assertEqual(figures(found[function]), figures(values), (name, function))

    def test_raw_ibs_gives_the_table_and_three_histograms(self):
        text = self.memlens("report", RECORDINGS / IBS).stdout
        self.assertRegex(text, "L1 TLB Latency +│ +DC Miss Latency +│ +Outstanding Reqs")
        self.assertRegex(text, r"(?m)^scan +│ chase:\d+ .*( +│ +[\d.]+){4}$")
        for metric, title in HISTOGRAMS.items():
            expected = EXPECTED[IBS]["metrics"][metric]
            found = re.search(rf"─ {title} .*?max (\d+)\s+([\d,]+) of", text, re.DOTALL)
            self.assertEqual(found.groups(), (str(expected["max"]), f"{expected['count']:,}"))

    def test_raw_ibs_plots_three_histograms(self):
        need("gnuplot")
        options = "--range", "0-2000", "--bins", 2000, "--format", "png"
        self.memlens("plot", RECORDINGS / IBS, *options, "-o", ".")
        for metric in HISTOGRAMS:
            expected = EXPECTED[IBS]["metrics"][metric]
            lines = (self.dir / f"{metric}.dat").read_text().splitlines()
            bins = [list(map(float, line.split()[:2])) for line in lines if line[0] != "#"]
            self.assertAlmostEqual(sum(count for _, count in bins), expected["count"], 3)
            filled = [start for start, count in bins if count]
            # A bin is up to 2% wide.
            self.assertAlmostEqual(filled[0], expected["min"], delta=expected["min"] / 50)
            self.assertAlmostEqual(filled[-1], expected["max"], delta=expected["max"] / 50)
            self.assertEqual((self.dir / f"{metric}.png").read_bytes()[:4], b"\x89PNG")

    def test_a_compressed_archive_has_a_buffer_size_that_perf_accepts(self):
        """perf 7.3 refuses the whole file unless that is a multiple of 4,096."""
        self.memlens("archive", RECORDINGS / IBS, "-z", "-o", "archive")
        data = (self.dir / "archive").read_bytes()
        start, size, _, _, features = struct.unpack_from("<5Q", data, 40)
        earlier = (features % (1 << COMPRESSED_FEATURE)).bit_count()
        (section,) = struct.unpack_from("<Q", data, start + size + 16 * earlier)
        _, zstd, _, _, buffer_size = struct.unpack_from("<5I", data, section)
        self.assertEqual((zstd, buffer_size % 4096), (1, 0))
        self.assertGreaterEqual(buffer_size, 2**16)
