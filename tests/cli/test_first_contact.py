"""What real hardware and real kernels do to a recording: periods that vary, thin data, erased TLB
fields and cut files."""

import collections
import itertools
import re
import subprocess

from support.harness import Case, need, output_of, shared
from support.perfdata import (
    BASE,
    DATA_SRC,
    RAW,
    SAPPHIRE,
    SKYLAKE,
    USUAL,
    WEIGHT,
    ZEN3,
    ZEN4,
    ZEN5,
    Event,
    Recording,
    ibs_event,
    ibs_load,
    ibs_raw,
    words,
)

L1_HIT, DRAM = 0x142, 0x1042


def loads(**options):
    return Event(4, 0x1CD, USUAL | DATA_SRC | WEIGHT, config1=3, precise=2, **options)


class VaryingPeriod(Case):
    def phases(self, name, busy_period):
        """Ten times as many loads in the second phase, taken with one period or with two."""
        r = Recording(loads(), cpuid=SKYLAKE)
        r.mmap("/a")
        for _ in range(200):
            r.sample(BASE + 1, period=100, weight=100, data_src=DRAM)
        for i in range(200 * 10 * 100 // busy_period):
            source = DRAM if i % 4 else L1_HIT
            r.sample(BASE + 2, period=busy_period, weight=40, data_src=source)
        return r.write(self.dir / name)

    def test_figures_are_those_of_a_fixed_period(self):
        for period in 100, 1000:
            report = self.report(self.phases("r", period))
            latency = report["metrics"]["load_latency"]
            self.assertAlmostEqual(report["rows"][0]["share"], 60000 / 80000)
            self.assertAlmostEqual(report["total"]["miss_rate"], 1700 / 2200)
            self.assertAlmostEqual(latency["mean"], 100000 / 2200)
            self.assertEqual([latency[name] for name in ("p50", "p90", "p99")], [40, 40, 100])
            counts = [bucket["count"] for bucket in latency["buckets"]]
            self.assertEqual(sum(counts), latency["count"])
            self.assertAlmostEqual(counts[1] / sum(counts), 1 / 11, 2)
            lines = self.memlens("export", "--format", "folded", "r").stdout.splitlines()
            folded = [int(line.split()[-1]) for line in lines]
            self.assertEqual(sum(folded), report["total"]["cost"])
            self.assertAlmostEqual(max(folded) / sum(folded), 0.75, 3)

    def test_stacked_levels_have_one_scale(self):
        r = Recording(loads(), cpuid=SKYLAKE)
        for _ in range(50):
            r.sample(period=100, weight=100, data_src=DRAM)
            r.sample(period=900, weight=40, data_src=L1_HIT)
        self.memlens("plot", r.write(self.dir / "r"), "-o", "p")
        lines = (self.dir / "p" / "levels.dat").read_text().splitlines()
        rows = [[float(word) for word in line.split()] for line in lines if line[0] != "#"]
        self.assertEqual([sum(column) for column in zip(*rows)][1:], [90, 10])

    def test_the_period_alone_is_no_change(self):
        total = self.json("diff", self.phases("a", 100), self.phases("b", 1000))["total"]
        self.assertAlmostEqual(total["change"], 0)
        self.assertEqual(total["p50"], {"before": 40, "after": 40})

    def test_the_long_period_of_stores_does_not_drown_the_loads(self):
        stores = Event(4, 0x82D0, USUAL | DATA_SRC | WEIGHT, period=70000, precise=2)
        r = Recording(loads(period=180), stores, cpuid=SKYLAKE)
        r.sample(weight=100, data_src=DRAM)
        r.sample(event=1, data_src=0x144)
        self.assertAlmostEqual(self.report(r.write(self.dir / "r"))["total"]["miss_rate"], 0.5)


class ThinData(Case):
    def test_it_is_named_with_its_fix(self):
        for misses in 30, 200:
            r = Recording(ibs_event())
            for i in range(1000):
                r.sample(raw=ibs_load(300 * (i < misses)))
            said = self.memlens("report", r.write(self.dir / "r")).stdout
            self.assertEqual("too few for firm figures" in said, misses == 30)
            for text in " ".join(said.split()), self.memlens("plot", "r", "-o", "p").stderr:
                found = re.search("Too few samples have a cost: 30,.*shorter --period", text)
                self.assertEqual(bool(found), misses == 30)


class Throttling(Case):
    def recording(self, name, pauses):
        """Each pause is a record's type, its time in ms, and its stream."""
        r = Recording(ibs_event())
        for i in range(2000):
            r.sample(time=10**9 + i * 500000, raw=ibs_load(200))
        for kind, time, stream in pauses:
            r.add(kind, words(10**9 + time * 10**6, 1, stream))
        return r.write(self.dir / name)

    def test_the_order_of_records_does_not_matter(self):
        plain = self.recording("a", [])
        for pauses in itertools.permutations([(5, 10, 1), (6, 18, 1), (5, 11, 2), (6, 19, 2)]):
            self.memlens("diff", plain, self.recording("b", pauses), "--fail-above", 10, status=4)
        self.assertIn("lower --freq", self.memlens("report", "b").stderr)

    def test_a_brief_pause_is_no_warning(self):
        done = self.memlens("report", self.recording("r", [(5, 10, 1), (6, 11, 1)]))
        self.assertIn("1 time throttled", done.stdout)
        self.assertNotIn("throttled", done.stderr)


class ErasedTlb(Case):
    def recording(self, name, erased, cpuid=ZEN5, caps=0x81BFF, each=100):
        """`erased` gives, for each process, which of its samples lack the physical address."""
        r = Recording(ibs_event(), cpuid=cpuid)
        for pid, lacks in erased.items():
            for i in range(each):
                data3 = 1 | 4 | 1 << 7 | 1 << 17 | (not lacks(i)) << 18 | 200 << 32 | 30 << 48
                r.sample(pid=pid, raw=ibs_raw(data3, caps=caps))
        return r.write(self.dir / name)

    def warning(self, path):
        return next((text for text in self.report(path)["warnings"] if "erased" in text), None)

    def test_some_processes(self):
        # The third drops its privileges early on.
        path = self.recording("r", {1: lambda i: i % 9 == 0, 2: lambda i: 1, 3: lambda i: i > 2})
        self.assertRegex(self.warning(path), "66.7% .* processes 2, 3\\..*perf_event_paranoid=1")
        rows = {row["pid"]: row for row in self.report(path, "--by", "process")["rows"]}
        self.assertEqual((rows[1]["tlb_misses"], rows[2]["tlb_misses"]), (88, None))
        self.assertIsNone(rows[2]["metrics"]["tlb_refill"])
        for view in "export", "timeline", "flame":
            self.assertIn("erased", self.memlens(view, path).stderr)

    def test_zen4_keeps_its_misses_and_zen3_loses_nothing(self):
        path = self.recording("r", {1: lambda i: 1}, ZEN4, 0xBFF)
        self.assertIn("100.0%", self.warning(path))
        self.assertEqual(self.report(path)["total"]["tlb_misses"], 100)
        self.assertIsNone(self.warning(self.recording("r", {1: lambda i: 1}, ZEN3, 0x3FF)))

    def test_short_processes_count_only_together(self):
        many = {pid: lambda i: 1 for pid in range(1, 100)}
        self.assertIn("94 more", self.warning(self.recording("r", many, each=2)))
        by_chance = {pid: lambda i, pid=pid: pid % 12 == 0 for pid in range(1, 200)}
        self.assertIsNone(self.warning(self.recording("r", by_chance, each=1)))

    def test_the_lost_cost_is_no_improvement(self):
        whole = self.recording("a", {1: lambda i: 0}, each=5000)
        erased = self.recording("b", {1: lambda i: 1}, each=5000)
        self.assertEqual(self.json("diff", whole, erased)["total"]["verdict"], "inconclusive")


class CutFiles(Case):
    def cut(self, event, cpuid, size, **sample):
        r = Recording(event, cpuid=cpuid)
        r.mmap("/a")
        for _ in range(3):
            r.sample(**sample)
        (self.dir / "r").write_bytes(r.file_bytes()[:-size])
        return self.report("r")

    def test_the_back_end_is_recognised(self):
        derived = dict(data_src=DRAM, weight=200)
        cases = [
            ("ibs", ibs_event(), ZEN4, dict(raw=ibs_load(200))),
            ("ibs", Event(11, 0, USUAL | DATA_SRC | WEIGHT), ZEN4, derived),
            ("ibs", Event(0, 0, USUAL | DATA_SRC | WEIGHT, precise=2), ZEN5, derived),
            ("ibs", Event(0, 0, USUAL | RAW, precise=2), ZEN4, dict(raw=ibs_load(200))),
            ("pebs", loads(), SKYLAKE, derived),
            ("pebs", Event(10, 0x5D0, USUAL | DATA_SRC | WEIGHT, precise=2), SAPPHIRE, derived),
        ]
        for backend, event, cpuid, sample in cases:
            for size in 50, 140:  # Without the PMUs, and then without the CPU too.
                report = self.cut(event, cpuid, size, **sample)
                self.assertEqual(report["recording"]["backend"], backend)
                self.assertEqual(report["total"]["cost"], 200 * report["recording"]["samples"])

    def test_other_events_are_not_taken_for_ibs(self):
        fetch = ibs_raw(0)[:28]
        for event, sample in [
            (Event(12, 0, USUAL | RAW), dict(raw=fetch)),
            (Event(12, 0, USUAL | RAW), dict(raw=bytes(68))),
            (Event(0, 0, USUAL | DATA_SRC, precise=2), dict(data_src=0x5080021)),
        ]:
            self.assertEqual(
                self.cut(event, ZEN4, 150, **sample)["recording"]["backend"], "generic"
            )

    def test_every_view_names_the_cut(self):
        self.cut(ibs_event(), ZEN4, 50, raw=ibs_load(200))
        views = ["report", "timeline", "sharing", "annotate a+0x0", "diff r", "flame", "export"]
        for view in *views, "layout", "plot -o p", "archive -o a":
            done = self.memlens(*view.split(), "r", status=None)
            self.assertIn("cut short", done.stderr, view)
        self.assertIn("incomplete", self.memlens("flame", "r").stdout)
        self.assertIn("INCOMPLETE", (self.dir / "p" / "dc_miss.dat").read_text())


class RealRecordings(Case):
    def test_a_locked_load_ranks_first(self):
        rows = self.report(shared("recordings/memory/pebs-ivybridge.data"))["rows"]
        self.assertEqual((rows[0]["cost"], rows[0]["share"]), (519, 1))

    def test_slow_hits_are_a_finding_and_no_cost(self):
        report = self.report(shared("recordings/memory/pebs-broadwell.data"))
        (finding,) = report["findings"]
        self.assertEqual((finding["kind"], finding["share_of"]), ("slow_l1_hits", "load latency"))
        for offset in "237e", "2a73", "2a6a", "23a4", "238f", "239f":
            self.assertIn(f"test+0x{offset}", finding["title"])
        self.assertIsNone(next(row for row in report["levels"] if row["level"] == "L1")["cost"])

    def test_rows_and_histograms_agree_with_perf_script(self):
        for name in "pebs-ivybridge", "pebs-skylake-server":
            self.compare_with_perf_script(shared(f"recordings/memory/{name}.data"))

    def test_a_newer_file_agrees_with_perf_script(self):
        path = shared("recordings/memory/pebs-broadwell.data")
        if subprocess.run([need("perf"), "evlist", "-fi", path], capture_output=True).returncode:
            self.skipTest("this perf is older than the recording")
        self.compare_with_perf_script(path)

    def compare_with_perf_script(self, path):
        fields = "event,period,weight,data_src,ip"
        script = output_of("perf", "script", "-f", "-G", "-i", path, "-F", fields)
        costs, weights = collections.Counter(), collections.Counter()
        for line in script.splitlines():
            period, event, *_, latency, ip = line.split()
            period, latency = int(period), int(latency)
            if "stores" not in event and latency > 1:
                weights[latency] += period
                if not re.search(r"LVL L1 (or L1 )?hit.*TLB L1 or L2 hit.LCK No", line):
                    costs[ip] += latency * period
        report = self.report(path, "--by", "address")
        ours = [(row["address"][-3:], round(row["share"], 6)) for row in report["rows"]]
        theirs = [(ip[-3:], round(cost / costs.total(), 6)) for ip, cost in costs.items()]
        self.assertEqual(sorted(ours[: len(theirs)]), sorted(theirs))
        latencies = report["metrics"]["load_latency"]
        self.assertTrue(theirs and latencies["buckets"])
        for bucket in latencies["buckets"]:
            weight = sum(weights[each] for each in range(bucket["low"], bucket["high"] + 1))
            expected = latencies["count"] * weight / weights.total()
            self.assertAlmostEqual(bucket["count"], expected, delta=1)
