"""The answer, the gains and the length of a report: on planted recordings, and on programs whose
cause of slowness is known."""

import csv
import json
import random
import re
import shlex
import struct

from support.browser import browser
from support.harness import FIXTURES, ROOT, Case, compiled
from support.perfdata import BASE, Recording, extension, ibs_event, ibs_load, words
from test_latency import TimesLoads
from test_timed_views import IN_BURSTS, TimedRecording, addresses_in

# The sums of a replay, in the order of src/perfdata/replay.h.
SUMS = """bursts accesses stores stall saved miss_wait walk_wait conflict_wait forwarding_wait
    false_sharing_wait true_sharing_wait chained_wait indirect_wait early_wait misses miss_latency
    strided mispredicted slow_time fast_time all_lines own_lines bytes_used
    new_lines nearby_lines""".split()
# Each of 1,000 loads misses, for 75 ns and a page walk of 25 ns. A round of its loop needs 10 ns.
MISSING = {
    "bursts": 50,
    "accesses": 1000,
    "stall": 1000,
    "saved": 800,
    "miss_wait": 75_000_000,
    "walk_wait": 25_000_000,
    "misses": 1000,
    "miss_latency": 75_000_000,
    "slow_time": 50_000_000,
    "fast_time": 10_000_000,
}
HEAP = 0x7F0000000000


def replays_of(sums_by_address):
    """The attachment, for instructions of pid 1 that miss unless their sums say otherwise."""
    entries = [
        words(1 << 32 | address % 2**32, *((MISSING | sums).get(n, 0) for n in SUMS)) + bytes(24)
        for address, sums in sorted(sums_by_address.items())
    ]
    return struct.pack("<4I", len(entries[0]), 20000, 40, 0) + b"".join(entries)


class Replayed(Case):
    def write(self, command=None, replays=None, **sums):
        """Half of the time is at one load. Huge pages remove 40% of a page walk."""
        program = compiled(FIXTURES / "timed_places.s", "-g", "-nostdlib", "-static-pie")
        at = addresses_in(program)
        r = TimedRecording(program, (IN_BURSTS,))
        r.records[0] = extension(1, json.dumps({"backend": "timer", "command": command}).encode())
        for i in range(400):
            r.timer_sample(at["after_walk"])
            r.timer_sample(at["join"] + 3)
            r.load(at["walk"], 3, 1 + i)
        r.attach("replays", replays or replays_of({at["walk"]: sums}))
        return r.write(self.dir / "memlens.data")

    def test_a_gain_is_the_time_at_access_times_the_part_that_would_go(self):
        report = self.report(self.write())
        time = report["time"]
        self.assertEqual((time["basis"], time["cpu_time"]), ("replays", 200e6))
        for name, share in {"cache_misses": 0.3, "page_walks": 0.1, "other": 0.6}.items():
            self.assertAlmostEqual(time[name], share)
        for row in report["total"], report["rows"][0], self.report("--by", "image")["rows"][0]:
            self.assertAlmostEqual(row["gain"], 0.4)
        gains = [(each["kind"], round(each["gain"], 6)) for each in report["findings"]]
        self.assertEqual(gains, [("cache_misses", 0.4), ("small_pages", 0.04)])
        text = self.memlens("report", "--sort", "gain", "--format", "csv").stdout
        self.assertEqual(list(next(csv.DictReader(text.splitlines())).items())[-1][1], "0.400000")
        self.assertIn("Memory costs about 40% of the 200 ms", self.memlens("report").stdout)

    def test_a_prefetch_is_advised_only_for_an_early_address_and_few_misses_in_flight(self):
        early = {"early_wait": 100_000_000}
        for sums, advice in [
            (early, "prefetch the data of walk 16 rounds of the loop ahead"),
            (early | {"fast_time": 4_000_000}, " 32 rounds"),
            (early | {"slow_time": 11_000_000}, "^Sort or partition"),
            ({}, "would come too late"),
        ]:
            self.assertRegex(self.report(self.write(**sums))["findings"][0]["advice"], advice)

    def test_a_mispredicted_branch_is_not_memory(self):
        [finding] = self.report(self.write(saved=10, mispredicted=500))["findings"]
        self.assertEqual(finding["kind"], "not_memory")
        self.assertIn("50% of the time it follows a mispredicted branch", finding["evidence"])

    def test_no_command_for_malloc_where_the_data_is_a_global(self):
        (self.dir / "table.c").write_text(
            "long table[4096]; long get(long *p) { return *p; } int main(void) {}"
        )
        program = compiled(self.dir / "table.c", "-O1", "-g", "-fcf-protection=none")
        at = addresses_in(program)
        for pointer, is_offered in (at["table"], False), (HEAP, True):
            r = TimedRecording(program, (IN_BURSTS,))
            for i in range(400):
                r.timer_sample(at["get"] + 3, pointer=pointer + 8 * i)
                r.load(at["get"], 3, 1 + i)
            r.attach("replays", replays_of({at["get"]: {}}))
            findings = self.report(r.write(self.dir / "memlens.data"))["findings"]
            (command,) = (each["command"] for each in findings if each["kind"] == "small_pages")
            self.assertEqual(command is not None, is_offered)

    def test_the_command_for_huge_pages_holds_only_plain_words(self):
        for command, shown in [
            ("./app -n 3 in.txt", "./app -n 3 in.txt"),
            *((text, "YOUR COMMAND") for text in ("a; rm b", "a 'b c'", "$(a)", "a\n", "-p x")),
        ]:
            finding = self.report(self.write(command))["findings"][1]
            *start, changed = shlex.split(finding["command"])
            self.assertEqual(start, ["memlens", "compare", shown])
            self.assertRegex(changed, rf"^GLIBC_TUNABLES=\S+( \w+=\d+)+ {re.escape(shown)}$")
            text = self.memlens("report", env={"COLUMNS": "50"}).stdout
            broken = re.search(r"memlens compare(.*\\\n)+.*", text)[0]
            self.assertEqual(broken.replace("\\\n", "").split(), finding["command"].split())

    def test_damaged_replays_give_no_share_over_all_the_time(self):
        rng = random.Random(1)
        for size in 0, 5, 216:
            header = struct.pack("<4I", size, 20000, 40, 0)
            self.assertIsNone(self.report(self.write(replays=header + bytes(30)))["total"]["gain"])
        for _ in range(20):
            sums = {name: rng.choice([0, 1, rng.getrandbits(20), 2**64 - 1]) for name in SUMS}
            self.assertTrue(0 <= self.report(self.write(**sums))["total"]["gain"] <= 1, sums)


class Hardware(Case):
    def write(self, cpu_time=None, config=1 << 19, sites=1):
        """100 samples of each site stand for 1,000 operations each. The clock runs at 2 GHz."""
        r = Recording(ibs_event(config, period=1000))
        r.mmap("/missing/program")
        r.data_mmap("//anon", HEAP, 1 << 30)
        for site in range(sites):
            for i in range(100):
                raw = ibs_load(400 + site, tlb=50, requests=4 - site % 4, address=HEAP + 4096 * i)
                r.sample(BASE + site, raw=raw)
        if cpu_time:
            r.attach("cpu_time", words(cpu_time))
        clock = {"name": "clock_ghz", "pmu_type": 11, "value": 2}
        r.records.append(extension(2, json.dumps({"averages": [clock]}).encode()))
        return r.write(self.dir / "memlens.data")

    def test_ibs_gives_the_stall_time_over_the_cycles(self):
        # 100,000 operations stall for 400 / 4 + 50 cycles each, in 50 million cycles.
        self.write(25_000_000)
        for unit in [], ["--unit", "ns"]:
            report = self.report(*unit)
            self.assertEqual(report["time"]["basis"], "latencies")
            self.assertAlmostEqual(report["total"]["gain"], 0.3, 2)
            self.assertAlmostEqual(report["time"]["page_walks"], 0.1, 2)
        self.assertIn("Memory costs up to 30%", self.memlens("report").stdout)
        self.assertEqual(self.report(self.write(1000))["total"]["gain"], 1)

    def test_there_is_no_gain_unless_the_samples_stand_for_all_the_time(self):
        for cpu_time, config, filters in [
            (None, 1 << 19, []),
            (25_000_000, 0, []),  # It counts cycles.
            (25_000_000, 1 << 19 | 1 << 16, []),  # It keeps only L3 misses.
            (25_000_000, 1 << 19, ["--time=0-0.00005"]),
        ]:
            report = self.report(self.write(cpu_time, config), *filters)
            self.assertEqual((report["time"]["basis"], report["total"]["gain"]), ("cost", None))
            self.assertEqual({each["gain"] for each in report["findings"]}, {None})

    def test_the_order_the_length_and_the_width(self):
        self.write(10**8, sites=18)
        parts = "Memory costs", "1. Gain", "Share", "TLB Refill", "DC Miss Latency ─", "Open Memory"
        for width in 60, 80, 120:
            text, brief = (
                self.memlens("report", *more, env={"COLUMNS": str(width)}).stdout
                for more in ([], ["--brief"])
            )
            self.assertLessEqual(text.count("\n"), 70)
            self.assertLessEqual(brief.count("\n"), 20)
            self.assertLessEqual(max(map(len, (text + brief).splitlines())), width)
            self.assertEqual(sorted(parts, key=text.index), list(parts))
            self.assertIn("1. Gain", brief)
        self.assertNotRegex(text, "Machine|Notes|Memory Levels")
        self.assertRegex(self.memlens("report", "--explain").stdout, "(?s)Machine.*Levels.*Notes")
        self.assertEqual(self.memlens("report", "--top", 17).stdout.count("program │"), 17)
        self.memlens("report", "--brief", "--format", "json", status=2)

    def test_no_advice_is_given_twice(self):
        advice = [each["advice"] for each in self.report(self.write(sites=12))["findings"]]
        # The sites have two causes between them: a chain, and misses that overlap.
        self.assertEqual((len(advice), len(set(advice))), (2, 2))

    def test_a_finding_on_the_page_opens_its_row(self):
        self.memlens("report", self.write(10**8, sites=12), "-o", "page.html")
        tab = browser()
        tab.open(self.dir / "page.html")
        self.assertLess(tab.box(".answer")["y"], tab.box(".findings")["y"])
        self.assertLess(tab.box(".findings")["y"], tab.box(".rows")["y"])
        place = re.search(r"program\+0x\w+", tab.texts(".findings a")[0])[0]
        tab.type(".search input", "nothing")
        tab.click(".findings a")
        self.assertIn(place, tab.texts(".chosen h2")[0])


class KnownCauses(TimesLoads):
    """bench/ checks the gains closely. Here a busy machine must pass too."""

    def first_finding(self, name):
        program = compiled(ROOT / f"bench/answer_key/{name}.c", "-O2", "-g", "-pthread")
        start, end, _ = self.record("--latency", "--", program, "slow").stdout.split()
        self.times = "--time", f"{start}-{end}"
        return self.report(*self.times)["findings"][0]

    def test_the_cause_and_the_line(self):
        for name, kind, function in [
            ("rare_miss", "cache_misses", ""),
            ("image_columns", "conflict_misses", "column_sum"),
            ("packed_header", "store_forwarding", ""),
        ]:
            finding = self.first_finding(name)
            self.assertEqual(finding["kind"], kind, finding)
            self.assertRegex(finding["title"], rf" at {function}\w*[.\w]*:\d+")
            self.assertGreater(finding["gain"], 0.4)

    def test_a_branch_on_a_small_table_is_not_memory(self):
        self.assertEqual(self.first_finding("random_branch")["kind"], "not_memory")
        self.assertLess(self.report(*self.times)["total"]["gain"], 0.15)

    def test_page_faults_are_charged_to_the_line_in_an_archive_too(self):
        finding = self.first_finding("frame_buffer")
        self.assertRegex(finding["title"], r"^page faults at draw:\d+")
        self.assertIn("again and again", finding["evidence"])
        self.assertGreater(finding["gain"], 0.4)
        self.memlens("archive", "memlens.data", "-o", "archive")
        self.assertEqual(self.report("archive", *self.times)["findings"][0], finding)
