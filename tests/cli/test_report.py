"""Grouping, sorting, filters and the output formats."""

import collections
import csv
import os
import pty
import random
import re
import subprocess

from support.binaries import address_of, build_id, functions, recording_of
from support.harness import BUILD, FIXTURES, MEMLENS, Case, compiled, output_of
from support.perfdata import BASE, EXACT, KERNEL, Recording, ibs_event, ibs_load, ibs_raw

HEADINGS = [
    "Image",
    "Function",
    "Total Cycles",
    "Share",
    "Misses",
    "Miss %",
    "Load Latency",
    "L1 TLB Latency",
    "DC Miss Latency",
    "Outstanding Reqs.",
]
TITLES = ["TLB Refill Latency", "DC Miss Latency", "Open Memory Requests"]


class Report(Case):
    def setUp(self):
        super().setUp()
        self.binary = compiled(
            FIXTURES / "sites.c", "-O1", "-g", "-pie", "-fpie", "-fcf-protection=none"
        )
        hot, warm, writes = (
            BASE + address_of(self.binary, name) for name in ("hot", "warm", "writes")
        )
        r = self.recording = Recording(ibs_event())
        r.comm("app")
        r.mmap(self.binary, build_id=build_id(self.binary))
        r.fork(2, 1)
        r.comm("helper", 2)
        for i in range(200):
            r.sample(hot, raw=ibs_load(101 + i, tlb=8, requests=2), time=2 * 10**9 + i)
            r.sample(warm, raw=ibs_load(), pid=2, cpu=1, time=3 * 10**9 + i)
        r.sample(warm, raw=ibs_load(9000, source=1), pid=2, cpu=1, time=3 * 10**9)
        r.sample(writes, raw=ibs_raw(0x60082), time=4 * 10**9)
        r.sample(2**64 - 4096, raw=ibs_load(5), misc=KERNEL | EXACT, time=4 * 10**9)
        r.write(self.dir / "memlens.data")

    def text(self, *arguments, **options):
        return self.memlens("report", *arguments, **options).stdout

    def test_figures_of_a_row(self):
        report = self.report()
        row, cost = report["rows"][0], sum(range(101, 301)) + 200 * 8
        line = 1 + next(
            i for i, text in enumerate((FIXTURES / "sites.c").open()) if "Site: hot" in text
        )
        self.assertEqual((row["function"], row["line"], row["cost"]), ("hot", line, cost))
        self.assertAlmostEqual(row["share"], cost / (cost + 9005))
        for name, exact in ("p50", 200), ("p90", 280), ("p99", 298), ("max", 300):
            self.assertAlmostEqual(row["metrics"]["dc_miss"][name], exact, delta=exact / 100)
        self.assertEqual(
            sum(bucket["count"] for bucket in report["metrics"]["dc_miss"]["buckets"]), 202
        )
        self.assertEqual([row["function"] for row in report["store_misses"]], ["writes"])

    def test_the_table_has_its_columns_in_the_right_places(self):
        rows = [[cell.strip(" ▼") for cell in line.split("│")] for line in self.text().splitlines()]
        table = rows[rows.index(HEADINGS) :]
        self.assertEqual(
            table[2][2:], ["41700", "82.2%", "200", "100%", "210", "8.0", "200", "2.0"]
        )
        self.assertEqual(table[3][4:9], ["1", "0.5%", "55", "-", "9000"])

    def test_keys(self):
        def samples(key, member=None):
            return {row[member or key]: row["samples"] for row in self.report("--by", key)["rows"]}

        self.assertEqual(samples("process"), {"app": 202, "helper": 201})
        self.assertEqual(samples("thread", "tid"), {1: 202, 2: 201})
        self.assertEqual(samples("cpu"), {0: 202, 1: 201})
        self.assertEqual(samples("op"), {"load": 402, "store": 1})
        self.assertEqual(samples("level"), {"L1": 200, "L2": 1, "L3": 1, "local DRAM": 201})
        self.assertEqual(samples("file"), {str(FIXTURES / "sites.c"): 402, None: 1})
        self.assertEqual(samples("address")[hex(address_of(self.binary, "hot"))], 200)
        self.assertEqual(len(self.report("--by", "function,level", "--by", "cpu")["rows"]), 5)

    def test_filters_narrow_everything(self):
        cases = {
            "--pid 2": 201,
            "--comm hel*": 201,
            "--cpu 0,5-7": 202,
            "--image sites": 402,
            "--function hot --function writes": 201,
            "--op store": 1,
            "--level dram": 201,
            "--level l1,L3": 201,
            "--time 0.5-1.5": 201,
            "--time 2-": 2,
            "--kernel": 1,
            "--user": 402,
            "--pid 2 --function hot": 0,
        }
        for options, used in cases.items():
            recording = self.report(*options.split())["recording"]
            self.assertEqual(
                (recording["used"], recording["left_out"]["filtered"]), (used, 403 - used), options
            )
        self.assertEqual(self.report("--function", "hot")["metrics"]["dc_miss"]["max"], 300)

    def test_sorting(self):
        for column, first in {
            "dc_miss": "warm",
            "dc_miss.p99": "hot",
            "max": "warm",
            "stores": "writes",
            "samples": "warm",
            "tlb_refill_sum": "hot",
        }.items():
            self.assertEqual(
                self.report("--sort", column, "--top", 1)["rows"][0]["function"], first, column
            )
        self.assertIn("DC Miss Latency p99 ▼", self.text("--sort", "p99"))

    def test_the_top_rows_are_the_start_of_all_rows(self):
        binary = compiled(FIXTURES / "templates.cc", "-O2", "-g", "-pie", "-fpie", compiler="g++")
        rng, r = random.Random(4), Recording(ibs_event())
        r.mmap(binary, build_id=build_id(binary))
        bodies = list(functions(binary).values())
        for _ in range(2000):
            start, size = rng.choice(bodies)
            r.sample(
                BASE + start + rng.randrange(size),
                raw=ibs_load(rng.randrange(3) * 100),
                period=rng.choice([16, 64]),
            )
        r.write(self.dir / "r")
        for column in "cost", "share", "misses", "exposed", "dc_miss":
            every = self.report("r", "--sort", column)["rows"]
            for top in 1, 7, 30:
                self.assertEqual(
                    self.report("r", "--sort", column, "--top", top)["rows"], every[:top]
                )

    def test_shares_are_weighted_by_period(self):
        r = Recording(ibs_event())
        r.sample(1, raw=ibs_load(100), period=16)
        r.sample(2, raw=ibs_load(50), period=96)
        rows = self.report(r.write(self.dir / "r"))["rows"]
        self.assertEqual([(row["cost"], row["share"]) for row in rows], [(50, 0.75), (100, 0.25)])

    def test_histograms(self):
        text = self.text("--top", 1)
        self.assertEqual(re.findall(r"┌─ (.*?) ─", text), TITLES)
        self.assertIn("202 of 403 memory operations (50.1%); 1 at ", text)
        bottom = [line for line in text.splitlines() if line.startswith("    1 ┤")][1]
        self.assertRegex(bottom, "┤ ?[⠁-⣿]+ +[⠁-⣿]{30,} +[⠁-⣿]{2}│")  # One, the bulk, the outlier.

    def test_text_fits_the_terminal(self):
        self.recording.mmap("/" + "long" * 40, 0x1000, 0x1000)
        self.recording.sample(0x1000, raw=ibs_load(30000))
        self.recording.write(self.dir / "memlens.data")
        for width in 72, 80, 100, 132:
            text = self.text(env={"COLUMNS": str(width)})
            self.assertLessEqual(max(map(len, text.splitlines())), width)
            self.assertRegex(text, r"hot:\d+")
        self.assertTrue(self.text("--ascii").isascii())

    def test_a_long_name_keeps_piped_columns_aligned(self):
        self.recording.mmap("/" + "long" * 40, 0x1000, 0x1000)
        self.recording.sample(0x1000, raw=ibs_load(30000))
        self.recording.write(self.dir / "memlens.data")
        table = next(part for part in self.text().split("\n\n") if "long" * 40 in part)
        rules = {tuple(m.start() for m in re.finditer("[│┼]", row)) for row in table.splitlines()}
        self.assertEqual(len(rules - {()}), 1)

    def test_color_only_on_a_terminal_that_wants_it(self):
        self.assertNotIn("\x1b", self.text())
        for extra, colored in ({}, True), ({"NO_COLOR": "1"}, False):
            ours, theirs = pty.openpty()
            with subprocess.Popen(
                [MEMLENS, "report"],
                cwd=self.dir,
                stdout=theirs,
                stderr=subprocess.DEVNULL,
                env={**self.env, "TERM": "xterm", **extra},
            ) as process:
                os.close(theirs)
                self.assertEqual(b"\x1b[" in os.read(ours, 100), colored)
                process.kill()
            os.close(ours)

    def test_csv_agrees_with_json(self):
        rows = list(csv.DictReader(self.text("--format", "csv").splitlines()))
        self.assertEqual(
            [(row["function"], row["cost"], row["tlb_refill_sum"]) for row in rows[:2]],
            [("hot", "41700", "1600"), ("warm", "9000", "")],
        )
        self.assertEqual(len(rows), len(self.report()["rows"]))

    def test_hostile_names_stay_text(self):
        name = '=1+1,"\x1b]0;x\x07\n\u202e\udcff'
        r = Recording(host=name)
        r.comm(name)
        r.mmap("/" + name)
        r.sample()
        r.write(self.dir / "r")
        for form in "text", "csv", "json":
            done = self.memlens("report", "r", "--by", "process,line", "--format", form)
            self.assertNotRegex(done.stdout + done.stderr, "[\x1b\x07\u202e]")
        [row] = csv.DictReader(self.text("r", "--by", "process", "--format", "csv").splitlines())
        self.assertTrue(row["process"].startswith("'=1+1,\""))

    def test_mistakes(self):
        for options in (
            "--by lines",
            "--sort x",
            "--top -1",
            "--format pdf",
            "--level l9",
            "--time 3-1",
            "--pid a",
            "--nope",
            "-o memlens.data",
        ):
            self.assertEqual(self.memlens("report", *options.split(), status=2).stdout, "")
        self.assertIn("No space", self.memlens("report", "-o", "/dev/full", status=1).stderr)
        (self.dir / "out").write_text("good")
        self.memlens("report", "missing", "-o", "out", status=1)
        self.assertEqual((self.dir / "out").read_text(), "good")


class Synthetic(Case):
    def setUp(self):
        super().setUp()
        binary = compiled(FIXTURES / "sites.c", "-O1", "-g")
        sites = f"{address_of(binary, 'hot'):x} load l1=1 l2=1 dram=2 tlb=0.5 requests=3"
        output_of(
            BUILD / "tests/synthesize",
            "--samples",
            500,
            binary,
            self.dir / "memlens.data",
            input=sites,
        )

    def test_every_format_says_so(self):
        for form in "text", "csv":
            self.assertIn("synthetic", self.memlens("report", "--format", form).stdout)
        self.assertTrue(self.report()["recording"]["synthetic"])

    def test_perf_decodes_the_same_registers(self):
        version = re.search(r"(\d+)\.(\d+)", output_of("perf", "--version"))
        if tuple(map(int, version.groups())) < (5, 15):
            self.skipTest("this perf does not decode IBS")
        dump = output_of("perf", "report", "-D", "-i", self.dir / "memlens.data")
        sums = collections.Counter()
        for name, value in re.findall(
            r"(DcMissLat|TlbRefillLat|OpDcMissOpenMemReqs|TagToRetCtr) +(\d+)", dump
        ):
            sums[name] += int(value)
        metrics = self.report()["metrics"]
        self.assertEqual(
            [
                metrics[name]["sum"]
                for name in ("dc_miss", "tlb_refill", "open_requests", "load_latency")
            ],
            [
                sums[name]
                for name in ("DcMissLat", "TlbRefillLat", "OpDcMissOpenMemReqs", "TagToRetCtr")
            ],
        )


class LongNames(Case):
    def setUp(self):
        super().setUp()
        binary = compiled(FIXTURES / "templates.cc", "-O0", "-g", compiler="g++")
        starts = [start for start, _ in functions(binary).values()]
        self.path = recording_of(binary, starts).write(self.dir / "a.data")

    def test_a_table_keeps_methods_and_rows_apart(self):
        view = "report", self.path, "--by", "function", "--top", 0
        whole = {row["function"] for row in self.json(*view)["rows"]}
        table = [line.split(" │ ") for line in self.memlens(*view).stdout.splitlines()]
        shown = {row[1].strip() for row in table if row[0].startswith("templates")}
        self.assertEqual(len(shown), len(whole))
        self.assertIn("std::vector<…>::_M_range_check", shown)
        self.assertLess(sum(map(len, shown)), sum(map(len, whole)) / 2)

    def test_a_bare_or_mistyped_method(self):
        (row,) = self.report(self.path, "--function", "_M_range_check")["rows"]
        self.assertRegex(row["function"], r"^std::vector<int, .*::_M_range_check\(")
        hint = "Did you mean std::vector<…>::_M_range_check"
        done = self.memlens("report", self.path, "--function", "range_check")
        self.assertIn(hint, " ".join((done.stdout + done.stderr).split()))
        self.assertIn(hint, self.memlens("annotate", "_M_range_chek", self.path, status=1).stderr)
