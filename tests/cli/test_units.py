"""--unit ns, the clock rate that the recorder measures, and what headers say of their figures."""

import csv
import io
import re
import xml.etree.ElementTree as ElementTree

from test_simulated import Simulated

# With IBS, 4,000 loads cost 300 + 25 cycles and 2,000 cost 7. The others hit, and have no cost.
SCRIPT = """\
4000 user load dram {hot} 300 25 1 1000
2000 user load l2 {warm} 7 0 1 2000
800 user load l1 {warm} 4 0 0 2000"""
CYCLES = 4000 * 325 + 2000 * 7
VIEWS = [["report", "--explain"], ["annotate", "*"], ["timeline"]]
DIFF = ["diff", "memlens.data", "memlens.data"]


class Units(Simulated):
    def setUp(self):
        super().setUp()
        self.write_script(SCRIPT, "hot", "warm")

    def rates(self, *files):
        report = self.report(*files)
        return [part["whole_run_averages"]["clock_ghz"] for part in [report, *report["other_pmus"]]]

    def header(self, *arguments):
        text = self.memlens(*arguments).stdout
        return dict(re.findall(r"^ *(Machine|Filters|Metric|Clock) +(.*)$", text, re.MULTILINE))

    def caption(self, *arguments):
        svg = ElementTree.fromstring(self.memlens("flame", *arguments).stdout)
        return " ".join(" ".join(svg.itertext()).split())

    def test_the_recorder_measures_the_rate(self):
        # The TSC runs at 2 GHz. With -a the CPUs are mostly idle, which must not lower the rate.
        for machine, options, expected in [
            ("cpu=zen4 mhz=3700", [], [3.7]),
            ("cpu=zen2 kernel=6.1 mhz=2500", [], [2.5]),
            ("cpu=skylake", ["-a"], [3]),
            ("cpu=skylake root=0 paranoid=1", ["--user", "-z"], [3]),
            ("cpu=ivybridge running=50", [], [3]),
            ("cpu=skylake root=0", [], [None]),
            ("cpu=zen4 aperf=0", [], [None]),
            ("cpu=vm", [], [None]),
        ]:
            with self.subTest(machine):
                self.record_on(machine, *options)
                self.assertEqual([rate and round(rate, 6) for rate in self.rates()], expected)

    def test_measuring_leaves_the_other_events_as_they_are(self):
        for cpu in "zen4", "ivybridge", "alderlake":
            others = self.plan(f"cpu={cpu} aperf=0")["events"]
            events = self.plan(f"cpu={cpu}")["events"]
            self.assertEqual(events[: len(others)], others)
            self.assertEqual({event["pmu"] for event in events[len(others) :]}, {"msr"})
        # There is room for IBS and the tracker on 300 CPUs, and not for three more events.
        events = self.plan("cpu=zen4 cpus=300 files=665")["events"]
        self.assertEqual([event["per_task"] for event in events], [True, True])

    def test_each_kind_of_core_has_its_own_rate(self):
        self.record_on("cpu=alderlake")
        report = self.report("--unit", "ns")
        means = {
            part["recording"]["events"][0]["pmu"]: part["metrics"]["dc_miss"]["mean"]
            for part in [report, *report["other_pmus"]]
        }
        self.assertEqual(means, {"cpu_core": 100, "cpu_atom": 150})

    def test_figures_in_ns(self):
        self.record_on("cpu=zen4")
        report = self.report("--unit", "ns", "--by", "function")
        self.assertEqual(report["recording"]["cost_unit"], "ns")
        self.assertAlmostEqual(report["total"]["cost"], CYCLES / 3, delta=CYCLES / 3000)
        hot, warm = (row["metrics"] for row in report["rows"][:2])
        self.assertEqual((hot["dc_miss"]["p50"], hot["dc_miss"]["unit"]), (100, "ns"))
        self.assertEqual(hot["open_requests"]["sum"], 4000)
        # Rounding each to 2 ns would be 14% off.
        self.assertAlmostEqual(warm["dc_miss"]["mean"], 7 / 3, delta=0.05)
        self.assertAlmostEqual(hot["tlb_refill"]["mean"], 25 / 3, delta=0.05)
        self.assertEqual(report, self.report("--unit", "ns", "--by", "function", "--threads", 1))
        self.assertEqual(self.report("--ghz", 2)["metrics"]["dc_miss"]["max"], 150)
        self.assertEqual(self.report("--unit", "cycles"), self.report())
        self.assertEqual(self.report()["total"]["cost"], CYCLES)
        self.memlens("archive", "memlens.data", "-o", "archive.data")
        self.assertEqual(self.report("archive.data", "--unit", "ns")["total"], report["total"])

    def test_findings_do_not_depend_on_the_unit(self):
        self.record_on("cpu=zen4")
        cycles, ns = self.report()["findings"], self.report("--ghz", 10)["findings"]
        self.assertEqual([each["kind"] for each in ns], [each["kind"] for each in cycles])
        self.assertIn("Its misses take 30 ns", "".join(each["evidence"] for each in ns))

    def test_every_view_says_its_unit_and_rate(self):
        self.record_on("cpu=zen4")
        for view in [*VIEWS, ["sharing"], DIFF]:
            with self.subTest(view[0]):
                self.assertNotIn("Clock", self.header(*view))
                header = self.header(*view, "--unit", "ns")
                self.assertEqual(
                    header["Clock"], "3.00 GHz, as measured while recording; latencies are in ns"
                )
                self.assertRegex(header["Metric"], "^cost in ns, from 6,000 samples")
                text = self.memlens(*view, "--ghz", 2.5).stdout
                self.assertIn("2.5 GHz, as given by --ghz", text)
                self.assertNotIn("cycles", text.lower())
        caption = self.caption("--unit", "ns")
        self.assertIn("3.00 GHz, as measured", caption)
        self.assertIn("mean latency 100 ns", caption)

        folded = self.memlens("export", "--format", "folded", "--ghz", 1)
        self.assertIn("in ns, at 1 GHz, as given", folded.stderr)
        self.memlens("export", "--format", "pprof", "--unit", "ns", "-o", "out.pb")
        profile = (self.dir / "out.pb").read_bytes()
        self.assertTrue(b"nanoseconds" in profile and b"3.00 GHz, as measured" in profile)
        self.assertNotIn(b"cycles", profile)

    def test_csv_gains_columns_only_with_the_option(self):
        self.record_on("cpu=zen4")
        for view in ["export"], ["report"], ["timeline"], DIFF:
            with self.subTest(view[0]):
                view = view if view == ["export"] else [*view, "--format", "csv"]
                plain, ns = (
                    list(csv.reader(io.StringIO(self.memlens(*view, *options).stdout)))
                    for options in ([], ["--unit", "ns"])
                )
                self.assertEqual(ns[0], [*plain[0], "unit", "clock_ghz", "clock_source"])
                self.assertEqual({tuple(row[-3:]) for row in ns[1:]}, {("ns", "3", "measured")})
        rows = csv.DictReader(io.StringIO(self.memlens("export", "--ghz", 2).stdout))
        self.assertEqual({row["dc_miss"] for row in rows}, {"150", "3", "4", ""})

    def test_each_recording_is_converted_at_its_own_rate(self):
        self.record_on("cpu=zen4 mhz=4000", "-o", "fast.data")
        self.record_on("cpu=zen4 mhz=2000 kernel=6.13", "-o", "slow.data")
        files = "fast.data", "slow.data"
        self.assertEqual(self.json("diff", *files)["total"]["change"], 0)
        diff = self.json("diff", *files, "--unit", "ns")
        self.assertAlmostEqual(diff["total"]["change"], 1, delta=0.01)
        self.assertEqual([side["clock"]["lowest_ghz"] for side in diff["basis"].values()], [4, 2])
        merged = self.report(*files, "--unit", "ns")["total"]["cost"]
        self.assertAlmostEqual(merged, CYCLES / 4 + CYCLES / 2, delta=CYCLES / 1000)
        header = self.header("report", *files, "--unit", "ns", "--explain")
        self.assertEqual(
            header["Clock"], "2.00 to 4.00 GHz, as measured in each recording; latencies are in ns"
        )
        self.assertIn("Linux 6.12.0-simulated and 6.13.0-simulated", header["Machine"])

    def test_refusals(self):
        self.record_on("cpu=zen4", "-o", "measured.data")
        self.record_on("cpu=zen4 aperf=0")
        for view in [*VIEWS, ["export"], ["flame"], ["report", "measured.data", "memlens.data"]]:
            done = self.memlens(*view, "--unit", "ns", status=2)
            self.assertRegex(done.stderr, "no measured clock rate\n.*--ghz")
            self.assertEqual(done.stdout, "")
        for rate in "", "0", "-3", "3200", "3,2", "3GHz", "nan", "inf":
            self.assertIn("--ghz takes", self.memlens("report", "--ghz", rate, status=2).stderr)
        self.assertIn("choose from", self.memlens("report", "--unit", "ms", status=2).stderr)
        self.memlens("report", "--unit", "cycles", "--ghz", 3, status=2)

    def test_a_timer_is_in_ns_already(self):
        self.record_on("cpu=vm")
        self.assertEqual(self.report("--ghz", 3), self.report())
        self.assertIn("in ns", self.memlens("report", "--unit", "cycles", status=2).stderr)

    def test_headers_name_what_the_figures_rest_on(self):
        self.record_on("cpu=zen4")
        filters = "--user --comm * --cpu 0-3,7 --op load --level l1,l2 --time 0-99.5"
        for view in [*VIEWS, DIFF]:
            with self.subTest(view[0]):
                header = self.header(*view, *filters.split())
                self.assertEqual(header["Filters"].replace("--function * ", ""), filters)
                self.assertRegex(header["Metric"], "^cost in cycles, from 2,000 samples")
                basis = self.json(*view, *filters.split())["basis"]
                basis = basis.get("after", basis)
                self.assertEqual(
                    [basis[key] for key in ("filters", "metric", "unit", "release", "measured")],
                    [header["Filters"], "cost", "cycles", "6.12.0-simulated", 2000],
                )
        self.assertIn(
            f"cost in cycles, from 2,000 samples; Linux 6.12.0-simulated; filters {filters}",
            self.caption(*filters.split()),
        )
        header = self.header("report", "--sort", "tlb_refill.p99", "--explain")
        self.assertEqual(header["Metric"], "tlb_refill_p99 in cycles, from 4,000 samples")
        self.assertEqual(header["Filters"], "none")

    def test_a_filter_stays_text(self):
        self.record_on("cpu=zen4")
        options = "--comm", "*", "--comm", "<b>\x1b[2J]]>"
        for format in "text", "markdown", "html":
            self.assertNotIn("\x1b", self.memlens("report", "--format", format, *options).stdout)
        self.assertIn(
            "--comm &lt;b&gt;", self.memlens("report", "--format", "html", *options).stdout
        )
        self.assertIn("--comm <b>", self.caption(*options))
