"""The CSV and the JSON of a view hold the same figures, and lack the same."""

import csv
import io

from support.harness import ROOT, Case
from support.perfdata import BASE, Recording, ibs_event, ibs_load

KEPT = ROOT / "tests/recordings"
RECORDINGS = [
    [KEPT / "emulated-ibs-zen5.archive"],
    [KEPT / "emulated-ibs-zen5.archive", "--unit", "ns", "--ghz", "3"],
    [KEPT / "emulated-pebs-sapphire.archive"],
    [KEPT / "version-1.archive"],
    [KEPT / "bursts.data"],
]
# JSON says these once for the whole document.
SHARED = "pmu backend origin load_timing miss_threshold_ns unit clock_ghz clock_source".split()


def in_report(row, heading):
    if heading == "inlined":
        return " > ".join(call["function"] or "?" for call in row[heading]) or None
    if heading in row:
        return row[heading]
    if heading == "attribution":  # Only rows of lines and addresses have it.
        return None
    metric, statistic = heading.rsplit("_", 1)
    return row["metrics"][metric] and row["metrics"][metric][statistic]


def in_diff(row, heading):
    if heading in ("low", "high"):
        return row["interval"] and row["interval"][heading == "high"]
    if heading in row:
        return row[heading]
    name, side = heading.rsplit("_", 1)
    return row[name][side]


class Formats(Case):
    def assert_same(self, text, value, heading):
        if value is None or text == "":
            self.assertEqual((text, value), ("", None), heading)
        elif isinstance(value, float):
            # CSV rounds, to two decimals at the least.
            decimals = max(len(text.partition(".")[2]), 2)
            error = 0.5 * 10**-decimals + 1e-9 * abs(value)
            self.assertAlmostEqual(float(text), value, delta=error, msg=heading)
        else:
            self.assertEqual(text, str(value).lower() if isinstance(value, bool) else str(value))

    def compare(self, command, find, labels=()):
        document = self.json(*command)
        rows = [row for part in (document, *document.get("other_pmus", [])) for row in part["rows"]]
        lines = list(csv.DictReader(io.StringIO(self.memlens(*command, "--format", "csv").stdout)))
        self.assertTrue(rows)
        self.assertEqual(len(lines), len(rows))
        for line, row in zip(lines, rows):
            for heading in line.keys() - {*SHARED, *labels}:
                self.assert_same(line[heading], find(row, heading), heading)

    def test_report(self):
        for recording in RECORDINGS:
            for keys in "address", "process,op,level":
                with self.subTest(recording=recording, keys=keys):
                    self.compare(["report", *recording, "--by", keys, "--top", "0"], in_report)

    def test_diff(self):
        for recording in RECORDINGS:
            with self.subTest(recording=recording):
                command = ["diff", recording[0], *recording, "--by", "function", "--top", "0"]
                self.compare(command, in_diff, labels=("image", "function"))

    def test_timeline(self):
        for recording in RECORDINGS:
            with self.subTest(recording=recording):
                self.compare(["timeline", *recording], lambda row, heading: row[heading])

    def test_a_percentile_needs_enough_values(self):
        for count, p90, p99 in (9, None, None), (10, 90, None), (99, 90, None), (100, 90, 90):
            r = Recording(ibs_event())
            for _ in range(count):
                r.sample(BASE, raw=ibs_load(90))
            path = r.write(self.dir / "r")
            (row,) = self.report(path)["rows"]
            latency = row["metrics"]["dc_miss"]
            self.assertEqual([latency[name] for name in ("p50", "p90", "p99")], [90, p90, p99])
            self.compare(["report", path], in_report)
