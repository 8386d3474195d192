"""Every view of recordings with timed loads. The tests write them, so they need no root."""

import csv
import re
import struct

from support.harness import FIXTURES, compiled, need, output_of
from support.perfdata import ADDR, BASE, CALLCHAIN, KERNEL, RAW, REGS_USER, STACK_USER, USER, USUAL
from support.perfdata import SKYLAKE, WEIGHT, Event, Recording, record, words
from support.terminal import Terminal

CONTEXT_USER, BPF_OUTPUT, TIMER_REGISTERS, ZERO_FLAG = 2**64 - 512, 10, 0xFF03FF, 0x40
BY_UPROBE, IN_BURSTS, WITH_PAGE_WALK = range(3)
FOLLOWS_POINTER, LINE_WAS_READ = 2, 4
THRESHOLD, HIT, MISS, WALK, REQUESTS, SAMPLES, PERIOD = 55, 3, 120, 30, 3, 400, 250000
STATED = r"timed\s+load\s+over\s+55\s+ns\s+counts\s+as\s+a\s+miss"
TIMED = {"count": 400, "load_timing": "alone", "miss_threshold_ns": THRESHOLD}
OF_BURSTS = ["miss_rate_low", "miss_rate_high", "bursts"]


def addresses_in(program):
    lines = (line.split() for line in output_of("nm", program).splitlines())
    return {f[2]: BASE + int(f[0], 16) for f in lines if len(f) == 3}


class TimedRecording(Recording):
    """A timer's recording, with an event of timed loads for each of `methods`."""

    def __init__(self, program, methods, chains=False, clock_step=0):
        fields = USUAL | CALLCHAIN | REGS_USER
        events = [Event(fields=fields, period=PERIOD, registers=TIMER_REGISTERS)]
        for method in methods:
            fields = USUAL | ADDR | RAW | WEIGHT | (CALLCHAIN | STACK_USER if chains else 0)
            event = Event(1, BPF_OUTPUT, fields, 1, THRESHOLD)
            event.attr = event.attr[:64] + words(method << 32 | clock_step) + event.attr[72:]
            events.append(event)
        super().__init__(*events, cpuid=SKYLAKE)
        self.methods, self.loads = methods, 0
        self.features[6] = struct.pack("<I", 8) + b"x86_64\0\0"
        manifest = b'{"backend": "timer"}    '
        self.records.append(record(65, b"memlens\0" + struct.pack("<HHI", 1, 1, 24) + manifest))
        self.mmap(program)

    def timer_sample(self, ip, callers=(), flags=0, pointer=4096):
        self.time += PERIOD
        registers = [pointer] * 9 + [flags] + [pointer] * 8
        self.sample(ip, chain=(CONTEXT_USER, ip, *callers), registers=registers, misc=USER)

    def load(self, ip, latency, burst=1, callers=(), walks=False, flags=0, misc=USER):
        """With `walks`, it is a load of the second event, which older recordings lack."""
        if walks and WITH_PAGE_WALK not in self.methods:
            return
        burst = burst if IN_BURSTS in self.methods else 0
        requests = REQUESTS if burst and not walks and latency > THRESHOLD else 0
        self.loads += 1
        self.sample(
            ip,
            2 if walks else 1,
            raw=struct.pack("<iBBHI", 0, 8, flags, requests, burst),
            weight=latency,
            address=64 * self.loads,
            chain=(CONTEXT_USER, ip, *callers),
            misc=misc,
        )

    def write(self, path):
        self.records.append(record(65, b"memlens\0" + struct.pack("<HHI", 2, 1, 8) + b"{}      "))
        return super().write(path)


class Planted(Terminal):
    methods: tuple

    def setUp(self):
        super().setUp()
        self.program = compiled(FIXTURES / "timed_places.s", "-g", "-nostdlib", "-static-pie")
        self.at = addresses_in(self.program)
        self.write("memlens.data")

    def write(self, name, loads=400, every=4, samples=SAMPLES, bursts=50, walks=100, **options):
        """One timed load in `every` misses. With `loads` None, none were to be timed."""
        methods = options.get("methods", () if loads is None else self.methods)
        r = TimedRecording(self.program, methods)
        for i in range(samples):
            r.timer_sample(self.at["after_walk"], [self.at["after_scan"]])
            if i < (loads or 0):
                latency, burst = HIT if i % every else MISS, 1 + i * bursts // loads
                r.load(self.at["walk"], latency, burst, flags=options.get("flags", 0))
                if i < walks:
                    walked = latency + options.get("walk", WALK)
                    r.load(self.at["walk"], walked, 1 + i * bursts // walks, walks=True)
        return r.write(self.dir / name)

    def csv(self, *arguments):
        return list(csv.DictReader(self.memlens(*arguments).stdout.splitlines()))

    def headings(self, *arguments):
        lines = self.memlens("report", *arguments).stdout.splitlines()
        heading = next(line for line in lines if "Share" in line)
        return [cell.strip() for cell in heading.split("│")]


class EitherMethod:
    """What holds however the loads were timed."""

    def test_json(self):
        report = self.report()
        self.assertEqual(report["recording"]["timed_loads"], TIMED)
        [row] = report["rows"]
        self.assertEqual((row["samples"], row["loads"], row["miss_rate"]), (SAMPLES, 400, 0.25))
        for metrics in report["metrics"], row["metrics"]:
            units = {name: each["unit"] for name, each in metrics.items() if each}
            self.assertEqual(units, self.units)
            self.assertEqual(metrics["dc_miss"]["mean"], MISS)
        for view in ["timeline"], ["sharing"], ["annotate", "walk"]:
            self.assertEqual(self.json(*view)["timed_loads"], TIMED)

    def test_a_filter_does_not_count_them_as_samples(self):
        recording = self.report("--pid", 2)["recording"]
        self.assertEqual((recording["samples"], recording["left_out"]["filtered"]), (SAMPLES,) * 2)

    def test_documents_state_the_threshold_and_no_cycles(self):
        diff = ["diff", "memlens.data", "memlens.data"]
        for view in ["report", "--explain"], ["timeline"], ["sharing"], ["annotate", "walk"], diff:
            for form in "text", "markdown", "html":
                with self.subTest(view=view, form=form):
                    text = self.memlens(*view, "--format", form).stdout
                    self.assertRegex(text, STATED)
                    self.assertNotRegex(text, "[Cc]ycles|Level|Could not measure")
        self.assertRegex(self.memlens("annotate", "walk").stdout, r"mov .* 400\D+25\.0%.* 32\b")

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
        self.assertRegex(text, self.change_in_words)

    def test_diff_with_a_recording_that_timed_nothing(self):
        files = ["memlens.data", self.write("plain.data", None)]
        for pair in files, files[::-1]:
            diff = self.json("diff", *pair)
            self.assertEqual(diff["total"]["change"], 0)
            self.assertEqual(diff["total"]["p50"], {"before": None, "after": None})
            self.assertIn("Only some recordings have timed loads", " ".join(diff["warnings"]))
            self.assertNotIn("Hot Loads", self.memlens("diff", *pair).stdout)

    def test_rows_of_call_chains_have_no_columns_of_timed_loads(self):
        for options in (), ("--by", "own-line"), ("--by", "caller"), ("--under", "_start"):
            expected = ["Samples"] if options else self.timed_headings
            found = self.headings(*options)
            self.assertEqual(found[found.index("Share") + 1 :], expected, options)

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

    def test_a_likely_row_has_the_loads_of_its_place(self):
        for exact in 0, 100:
            r = TimedRecording(self.program, self.methods)
            for i in range(SAMPLES):
                r.timer_sample(self.at["after_join"], flags=0 if i < exact else ZERO_FLAG)
                r.load(self.at["joined_load"], MISS if i % 4 else HIT, 1 + i // 8)
            r.write(self.dir / "memlens.data")
            expected = [("likely", SAMPLES - exact, 400, 0.75), (None, exact, 400, 0.75)]
            for key in "line", "address":
                with self.subTest(exact=exact, key=key):
                    report = self.report("--by", key)
                    names = "attribution", "samples", "loads", "miss_rate"
                    rows = [tuple(row[name] for name in names) for row in report["rows"]]
                    self.assertEqual(rows, expected[: 2 if exact else 1])
                    self.assertEqual(report["total"]["loads"], 400)
            [row] = self.report("--sort", "misses", "--top", 1)["rows"]
            self.assertEqual((row["attribution"], row["misses"]), ("likely", 300))

    def test_samples_that_name_only_a_line_have_its_loads(self):
        r = TimedRecording(self.program, self.methods)
        for i in range(SAMPLES):
            r.timer_sample(self.at["after_pair"], flags=ZERO_FLAG)
            r.load(self.at["pair"], MISS, 1 + i // 8)
        r.write(self.dir / "memlens.data")
        [row] = self.report()["rows"]
        self.assertEqual((row["samples"], row["loads"], row["miss_rate"]), (SAMPLES, 400, 1))
        row = self.report("--by", "address")["rows"][0]
        self.assertEqual((row["address"], row["samples"], row["loads"]), (None, SAMPLES, 400))

    def test_layout(self):
        program = compiled(FIXTURES / "timed_member.c", "-g", "-O1", "-fcf-protection=none", "-pie")
        r, load = TimedRecording(program, self.methods), addresses_in(program)["value_of"]
        for i in range(SAMPLES):
            r.timer_sample(load + 4)
            r.load(load, MISS if i % 4 else HIT, 1 + i // 8)
            r.load(load, MISS, 1 + i // 8, walks=True)
        [node] = self.json("layout", r.write(self.dir / "member.data"))["types"]
        members = [(m["name"], m["reads"], m["loads"], m["miss_rate"]) for m in node["members"]]
        self.assertEqual(members, [("key", 0, 0, None), ("value", SAMPLES, 400, 0.75)])

    def test_filters_choose_loads_too(self):
        for options, loads in (
            (("--op", "load"), 400),
            (("--op", "store"), 0),
            (("--function", "walk"), 400),
            (("--image", "other"), 0),
            (("--time", "0-0.01"), 40),
        ):
            recording = self.report(*options)["recording"]
            self.assertEqual(recording["timed_loads"]["count"], loads, options)
            self.assertEqual(recording["used"] + sum(recording["left_out"].values()), SAMPLES)

    def test_merged_recordings_add_up(self):
        files = self.write("plain.data", None), "memlens.data", self.write("worse.data", every=1)
        report = self.report(*files)
        self.assertEqual(report["recording"]["samples"], 3 * SAMPLES)
        self.assertEqual((report["total"]["loads"], report["total"]["misses"]), (800, 500))

    def test_the_timeline_has_each_load_in_its_interval(self):
        r = TimedRecording(self.program, self.methods)
        for i in range(SAMPLES):
            r.timer_sample(self.at["after_walk"])
            if i < 40:  # They end early, and so would fit shorter intervals.
                r.load(self.at["walk"], MISS, 1 + i)
        r.write(self.dir / "memlens.data")
        rows = self.json("timeline")["rows"]
        self.assertEqual(sum(row["samples"] for row in rows), SAMPLES)
        timed = [row for row in rows if row["p50"] is not None]
        self.assertEqual({row["p50"] for row in timed}, {MISS})
        self.assertTrue(timed[-1]["start"] < 0.01 <= timed[-1]["end"], timed[-1])

    def test_a_chain_of_misses_is_found(self):
        self.write("memlens.data", every=1, flags=FOLLOWS_POINTER)
        [finding] = self.report()["findings"]
        self.assertEqual(finding["kind"], "dependent_chain")
        self.assertRegex(finding["evidence"], "Of 400 .* 100% missed .* 100% got their address")


class UnderProbes(EitherMethod, Planted):
    """Recordings of the releases that timed loads under a uprobe."""

    methods = (BY_UPROBE,)
    units = {"load_latency": "ns", "dc_miss": "ns"}
    timed_headings = ["Timed Loads", "Miss %", "Latency (ns)", "Miss Latency (ns)"]
    change_in_words = "walk.*: miss rate 25% to 100%; miss p50 120 ns"

    def test_a_rate_needs_no_bursts_and_has_no_interval(self):
        [row] = self.report(self.write("few.data", 4))["rows"]
        self.assertEqual(row["miss_rate"], 0.25)
        self.assertEqual([row[name] for name in OF_BURSTS + ["page_walk"]], [None] * 4)
        for view in ["report"], ["timeline"], ["diff", "memlens.data", "memlens.data"]:
            self.assertEqual(list(self.csv(*view, "--format", "csv")[0])[-1], "miss_threshold_ns")
        refusal = self.memlens("report", "--sort", "page_walk", status=1).stderr
        self.assertIn("does not measure", refusal)


class InBursts(EitherMethod, Planted):
    methods = IN_BURSTS, WITH_PAGE_WALK
    units = {"load_latency": "ns", "dc_miss": "ns", "open_requests": "requests"}
    timed_headings = ["Timed Loads", "Miss % (95% CI)", "Latency (ns)", "Miss Latency (ns)"]
    timed_headings += ["Page Walk (ns)", "Open Reqs. (est.)"]
    change_in_words = r"walk.*: more misses; miss rate 25% to 100% \(regressed\)"

    def test_diff_gives_each_figure_a_verdict(self):
        for cause, figure, changes in (
            (None, None, {}),
            ("more misses", "miss_rate", {"every": 1}),
            ("more time in page walks", "page_walk", {"walk": 5 * WALK}),
        ):
            self.write("after.data", samples=3 * SAMPLES, **changes)
            [row] = self.json("diff", "memlens.data", "after.data")["rows"]
            self.assertEqual((row["verdict"], row["cause"]), ("regressed", cause))
            changed = [name for name, each in row["timed"].items() if each["reason"] is None]
            self.assertEqual(changed, [figure] if figure else [])

    def test_page_walk_is_the_difference_of_two_means(self):
        report = self.report()
        self.assertEqual(len(report["recording"]["events"]), 3)
        self.assertEqual(report["recording"]["samples"], SAMPLES)
        for row in report["total"], *report["rows"]:
            self.assertEqual(row["page_walk"], WALK)
            self.assertEqual(row["metrics"]["load_latency"]["mean"], (MISS + 3 * HIT) / 4)
        [row] = self.csv("report", "--format", "csv")
        self.assertEqual(list(row)[-5:], ["miss_threshold_ns", *OF_BURSTS, "page_walk"])
        self.assertEqual(float(row["page_walk"]), WALK)
        view = "--sort", "page_walk", "--columns", "page_walk", "--explain"
        text = self.memlens("report", *view).stdout
        self.assertRegex(text, rf"walk:\d+ +│ +{WALK}\n")
        self.assertIn("page_walk in ns, from 100 timed loads", text)

    def test_page_walk_needs_evidence_and_is_never_negative(self):
        for options, expected in (
            ({"walks": 24}, None),
            ({"walks": 28}, WALK),
            ({"loads": 24}, None),
            ({"bursts": 4}, None),
            ({"walk": -2}, 0),
        ):
            total = self.report(self.write("other.data", **options))["total"]
            self.assertEqual(total["page_walk"], expected, options)

    def test_loads_with_a_page_walk_make_no_rows(self):
        rows = self.report("--by", "cacheline", "--top", 0)["rows"]
        self.assertEqual([row for row in rows if not row["samples"] + row["loads"]], [])
        self.assertEqual(len(self.csv("export")), SAMPLES + 400)

    def test_open_requests_are_marked_as_an_estimate(self):
        report = self.report()
        for metrics in report["metrics"], report["rows"][0]["metrics"]:
            requests = metrics["open_requests"]
            self.assertEqual((requests["count"], requests["mean"]), (100, REQUESTS))
            self.assertIs(requests["estimate"], True)
            self.assertNotIn("estimate", metrics["dc_miss"])
        self.assertIn("Open Memory Requests (Estimate)", self.memlens("report").stdout)
        need("gnuplot")
        self.memlens("plot", "-o", "figures")
        self.assertIn("(Estimate)", (self.dir / "figures" / "open_requests.svg").read_text())

    def test_the_interval_is_over_bursts(self):
        # All 50 bursts have the same rate, so only Wilson's term for their number is left.
        widening = 1 + 2.04**2 / 50  # Student's t for their 32 groups.
        low, high = 0.25 / widening, 1 - 0.75 / widening
        [diff] = self.json("diff", "memlens.data", "memlens.data")["rows"]
        [function] = self.json("annotate", "walk")["functions"]
        for row in (
            self.report()["total"],
            self.csv("report", "--format", "csv")[0],
            function["rows"][0],
            self.json("timeline", "--interval", "1s")["rows"][0],
            self.csv("timeline", "--interval", "1s", "--format", "csv")[0],
            {name: diff[name]["after"] for name in OF_BURSTS},
        ):
            for name, expected in zip(OF_BURSTS, (low, high, 50)):
                self.assertAlmostEqual(float(row[name]), expected, 3)
        [row] = self.csv("diff", "memlens.data", "memlens.data", "--format", "csv")
        self.assertEqual(list(row.items())[-1], ("bursts_after", "50"))
        for view in ["report"], ["annotate", "walk"]:
            self.assertRegex(self.memlens(*view).stdout, r"25\.0% +\(23-31\)")

    def test_a_rate_of_too_few_bursts_is_absent_everywhere(self):
        for bursts, rate, kind in (4, None, "not_timed"), (5, 1, "cache_misses"):
            self.write("memlens.data", every=1, bursts=bursts)
            report = self.report()
            [row] = report["rows"]
            self.assertEqual((row["miss_rate"], row["misses"], row["bursts"]), (rate, 400, bursts))
            self.assertEqual(row["miss_rate_high"], rate)
            self.assertEqual([finding["kind"] for finding in report["findings"]], [kind])
            [diff] = self.json("diff", "memlens.data", "memlens.data")["rows"]
            self.assertEqual(diff["miss_rate"]["after"], rate)
            [interval] = self.json("timeline", "--interval", "1s")["rows"]
            self.assertEqual(interval["miss_rate"], rate)
            [function] = self.json("annotate", "walk")["functions"]
            self.assertEqual(function["rows"][0]["miss_rate"], rate)

    def test_older_loads_in_a_merge_leave_a_rate_without_an_interval(self):
        older = self.write("older.data", every=1, methods=(BY_UPROBE,))
        for files in ("memlens.data", older), (older, "memlens.data"):
            total = self.report(*files)["total"]
            self.assertEqual((total["miss_rate"], total["miss_rate_low"]), (500 / 800, None))
            self.assertIn("miss_rate", self.json("diff", *files)["total"])

    def test_a_line_that_was_read_takes_no_time_with_any_clock(self):
        for flags in 0, LINE_WAS_READ:
            r = TimedRecording(self.program, self.methods, clock_step=10)
            for i in range(200):
                r.load(self.at["walk"], 0, 1 + i, flags=flags)
            latency = self.report(r.write(self.dir / "read.data"))["metrics"]["load_latency"]
            self.assertEqual(latency["max"], 0 if flags else 4)

    def test_the_kernel_has_loads(self):
        r, text = TimedRecording(self.program, self.methods), 0xFFFFFFFF81000000
        r.kernel_mmap("[kernel.kallsyms]_text", text, 1 << 24, text)
        for i in range(200):
            r.timer_sample(self.at["after_walk"])
            r.load(text + 64, MISS, 1 + i, misc=KERNEL)
        r.write(self.dir / "memlens.data")
        rows = [(row["samples"], row["miss_rate"]) for row in self.report()["rows"]]
        self.assertEqual(rows, [(200, None), (0, 1)])
        self.assertEqual(self.report("--user")["total"]["loads"], 0)

    def test_the_table_fits_100_columns(self):
        text = self.memlens("report", env={"COLUMNS": "100"}).stdout
        self.assertLessEqual(max(map(len, text.splitlines())), 100)
        self.assertRegex(text, r"walk:\d+ .*25\.0% +\(23-31\).* 32 .* 30 .* 3\.0\n")

    def test_threads_do_not_change_the_figures(self):
        self.write("memlens.data", 40000, 7, 40000, bursts=3000, walks=10000)
        one, four = (self.report("--threads", threads) for threads in (1, 4))
        self.assertEqual(one, four)
        self.assertEqual(one["total"]["bursts"], 2048)


class WithChains(Planted):
    """`walk` always hits when `scan` calls it, and always misses when `lookup` does."""

    methods = IN_BURSTS, WITH_PAGE_WALK

    def write(self, name):
        r = TimedRecording(self.program, self.methods, chains=True)
        for i in range(SAMPLES):
            caller, latency, walk = ("lookup", MISS, WALK) if i % 4 else ("scan", HIT, 0)
            callers = self.at[f"after_{caller}_walk"], self.at[f"after_{caller}"]
            r.timer_sample(self.at["after_walk"], callers)
            r.load(self.at["walk"], latency, 1 + i // 8, callers)
            r.load(self.at["walk"], latency + walk, 1 + i // 8, callers, walks=True)
        # The timer has no sample on this path.
        r.load(self.at["joined_load"], HIT, 1, [self.at["after_scan"]])
        return r.write(self.dir / name)

    def figures(self, row):
        latency = row.get("load_latency") or row["metrics"]["load_latency"]["mean"]
        return row["loads"], row["miss_rate"], latency, row["page_walk"]

    def test_rows_by_chains(self):
        lookup, scan = (300, 1, MISS, WALK), (100, 0, HIT, 0)
        rows = {row["caller"]: row for row in self.report("--by", "caller")["rows"]}
        self.assertEqual((self.figures(rows["lookup"]), self.figures(rows["scan"])), (lookup, scan))
        self.assertEqual(self.figures(self.report("--under", "lookup")["total"]), lookup)
        row = self.report("--by", "own-line")["rows"][0]
        self.assertEqual((row["own_function"], row["loads"], row["miss_rate"]), ("walk", 400, 0.75))
        for options in ("--by", "own-line"), ("--by", "caller"), ("--under", "scan"):
            self.assertIn("Miss % (95% CI)", self.headings(*options))

    def test_call_graphs(self):
        def children(nodes):
            return {node["function"]: self.figures(node) for node in nodes}

        expected = {"lookup": (300, 1, MISS, WALK), "scan": (100, 0, HIT, 0)}
        for direction, loads in ("callers", 400), ("callees", 401):
            [root] = self.report(f"--call-graph={direction}", "--top", 0)["call_graph"]["roots"]
            self.assertEqual(root["loads"], loads)
            self.assertAlmostEqual(root["miss_rate"], 300 / loads)
            self.assertEqual(children(root["children"]), expected)
            text = self.memlens("report", f"--call-graph={direction}").stdout
            self.assertRegex(text, rf"lookup .*100% +\(92-100\) +│ +{MISS}\n")

    def test_flame(self):
        figure = self.memlens("flame").stdout
        self.assertIn("Colour: mean latency, in ns", figure)
        self.assertRegex(figure, rf"lookup.*mean latency {MISS} ns, miss rate 100% \(92-100\)")
        self.assertRegex(figure, rf"scan.*mean latency {HIT} ns, miss rate 0\.0%")
        figure = self.memlens("flame", "--metric", "misses").stdout
        self.assertEqual({"lookup"}, set(re.findall("lookup|scan", figure)))
        done = self.memlens("flame", *["memlens.data"] * 2, "--metric", "misses", status=1)
        self.assertIn("no totals", done.stderr)

    def test_folded_stacks(self):
        for metric, expected in (
            ("samples", ["_start;lookup;walk 300", "_start;scan;walk 100"]),
            ("misses", ["_start;lookup;walk 300"]),
            ("dc_miss", [f"_start;lookup;walk {300 * MISS}"]),
            ("loads", ["_start;lookup;walk 300", "_start;scan;walk 100", "_start;join 1"]),
        ):
            done = self.memlens("export", "--format", "folded", "--metric", metric)
            self.assertEqual(done.stdout.splitlines(), expected)
        self.memlens("export", "--format", "folded", "--metric", "page_walk", status=2)

    def test_an_archive_keeps_them(self):
        self.memlens("archive", "memlens.data", "-o", "archive")
        before = self.report("--by", "caller,line")["rows"]
        self.assertEqual(self.report("--by", "caller,line", "archive")["rows"], before)
