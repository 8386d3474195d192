"""Comparisons whose verdict could mislead, with the truth planted."""

import struct

from support.binaries import build_id, functions, llvm_frames
from support.harness import compiled, output_of
from support.perfdata import BASE, Recording, ibs_event, ibs_load
from test_diff import Diff, thrice

L3, DRAM = 1, 3
INLINING = """\
static inline long item(const volatile long *table) {{ return table[1]; }}
__attribute__((noipa)) long first(const volatile long *table) {{ return item(table); }}
__attribute__((noipa)) long second(const volatile long *table)
{{
    return {body};
}}
int main(void) {{ return 0; }}
"""
WORK = """\
#include <stdlib.h>
int main(void)
{
    volatile long *table = malloc(1 << 20);
    volatile unsigned long x = 1;
    for (long i = 0; i < LOADS; i++)
        table[i * 520 & 0x1ffff] = i;
    for (long i = 0; i < DIVISIONS; i++)
        x = ~x / (x % 1000 + 3);
    return x == 7;
}
"""


def attachment(name, content):
    """Its records, to be put before the samples."""
    r = Recording()
    r.attach(name, content)
    return r.records


class Planted(Diff):
    def setUp(self):
        super().setUp()
        self.binary, at = self.marked("app")
        self.lookup, self.main = at["first"], at["own"]

    def side(self, name, lookup, main, seconds=None):
        """Each function has a count, a latency and maybe a source."""
        r = self.write(name, self.binary, [(self.lookup, *lookup), (self.main, *main)])
        if seconds:
            r.attach("cpu_time", struct.pack("<Q", int(seconds * 1e9)))
            r.write(self.dir / name)
        return r

    def text(self, *arguments, status=0):
        return " ".join(self.memlens("diff", *arguments, status=status).stdout.split())


class Gate(Planted):
    LIMIT = "--fail-above", "10%"

    def test_without_names_it_is_undecided(self):
        self.side("a", (2000, 100), (20000, 100))
        self.side("b", (2000, 141), (20000, 100))
        self.assertEqual(self.diff("a", "b", *self.LIMIT, status=3)["gate"], "tripped")
        self.binary.unlink()
        result = self.diff("a", "b", "--by", "image", *self.LIMIT, status=4)
        self.assertIn("100% of the cost has no names", result["gate_reason"])
        self.assertEqual(self.diff("a", "b", *self.LIMIT, "--gate", "total")["gate"], "passed")

    def test_fewer_misses_for_more_cpu_time(self):
        self.side("a", (4000, 100), (4000, 100), seconds=2)
        self.side("b", (100, 100), (100, 100), seconds=3.36)
        self.assertIn("CPU time", self.diff("a", "b", *self.LIMIT, status=4)["gate_reason"])
        result = self.diff(*thrice("a", "b"), *self.LIMIT, status=3)
        self.assertEqual(result["total"]["verdict"], "improved")
        self.assertAlmostEqual(result["cpu_time"]["change"], 0.68)
        text = self.text("a", "b")
        self.assertLess(text.index("CPU time regressed"), text.index("Total improved"))
        self.assertEqual(self.diff("a", "b", *self.LIMIT, "--work", "1,2")["gate"], "passed")
        self.assertIsNone(self.diff("a", "b", "--pid", 1)["cpu_time"])

    def test_the_same_in_real_programs(self):
        (self.dir / "work.c").write_text(WORK)
        for name, loads, divisions in ("a", 6e7, 0), ("b", 1e6, 4e7):
            flags = "-O1", "-g", f"-DLOADS={loads:.0f}", f"-DDIVISIONS={divisions:.0f}"
            self.record("--backend", "timer", "-o", name, compiled(self.dir / "work.c", *flags))
        for filters in (), ("--comm", "work"):
            result = self.diff("a", "b", *self.LIMIT, *filters, status=3)
            self.assertTrue(result["cpu_time"]["trips_gate"])

    def test_the_recorders_own_work_is_left_out(self):
        for name, samples, seconds in ("a", 1000, 0.5), ("b", 3000, 1.5):
            r = self.side(name, (4000, 100), (10, 100))
            r.fork(9, 1)
            for _ in range(samples):
                r.sample(BASE + self.main, pid=9, raw=ibs_load(100))
            r.attach("cpu_time", struct.pack("<Q", int((2 + seconds) * 1e9)))
            r.write(self.dir / f"{name}.old")
            r.records[:0] = attachment("recorder", struct.pack("<QQ", 9, int(seconds * 1e9)))
            r.write(self.dir / name)
        result = self.diff(*thrice("a", "b"), *self.LIMIT)
        self.assertEqual((result["total"]["change"], result["cpu_time"]["change"]), (0, 0))
        self.assertEqual(result["recorder_samples"], {"before": 3000, "after": 9000})
        self.assertIn("memlens itself: 1,000 before and 3,000 after", self.text("a", "b"))
        self.assertAlmostEqual(self.diff("a", "b", "--pid", 9)["total"]["change"], 2)
        self.assertEqual(self.report("a")["rows"], self.report("a.old")["rows"])
        result = self.diff(*thrice("a.old", "b.old"), *self.LIMIT, status=3)
        self.assertAlmostEqual(result["cpu_time"]["change"], 0.4)

    def test_a_small_row_with_a_verdict_is_kept_before_rows_without(self):
        self.side("a", (20000, 100), (20, 100))
        self.side("b", (20000, 100), (150, 100))
        [row] = self.diff("a", "b", "--top", 1)["rows"]
        self.assertEqual((row["function"], row["verdict"]), ("main", "regressed"))

    def test_an_interval_that_excludes_zero_and_has_no_verdict_is_explained(self):
        self.side("a", (20000, 100), (20000, 100))
        self.side("b", (20000, 120), (20000, 100))
        text = self.text(*thrice("a", "b"), "--min-effect", "21%")
        self.assertRegex(text, "1 row has no verdict, .* zero: .* by less than --min-effect")

    def test_an_interval_with_no_upper_end_is_not_shown_as_a_fall(self):
        self.side("a", (20000, 100), (1, 100))
        self.side("b", (20000, 100), (6, 100))
        [row] = (each for each in self.diff("a", "b")["rows"] if each["function"] == "main")
        self.assertTrue(-1 < row["interval"][0] < 0 and row["interval"][1] is None, row)
        self.assertRegex(self.text("a", "b"), r"\+\d+% . too few samples")

    def test_cost_that_only_moved(self):
        self.side("a", (8000, 100), (1000, 100))
        self.side("b", (10, 100), (2500, 100))
        result = self.diff("a", "b", *self.LIMIT, status=3)
        self.assertRegex(result["gate_reason"], "main is up.*total improved.*--gate total")
        self.assertTrue(result["moved"])
        self.assertEqual(self.diff("a", "b", *self.LIMIT, "--gate", "total")["gate"], "passed")
        self.side("worse", (8000, 100), (2500, 100))
        self.assertFalse(self.diff("a", "worse")["moved"])

    def test_the_message_names_the_image_once(self):
        self.binary = self.binary.rename(self.dir / "look")  # Its function lookup begins alike.
        self.side("a", (4000, 100), (20000, 100))
        self.side("b", (8000, 100), (20000, 100))
        reason = self.diff("a", "b", *self.LIMIT, status=3)["gate_reason"]
        self.assertEqual(reason, "the gate tripped: look lookup is up by more than 10%")
        output_of("strip", self.binary)
        reason = self.diff("a", "b", *self.LIMIT, status=3)["gate_reason"]
        self.assertRegex(reason, r"^the gate tripped: look\+0x[0-9a-f]+ is up")

    def test_a_new_row(self):
        self.side("a", (0, 100), (20000, 100))
        self.side("b", (600, 100), (20000, 100))
        result = self.diff(*thrice("a", "b"), *self.LIMIT, "--gate", "Rows", status=3)
        self.assertEqual(result["gate_reason"], "the gate tripped: app lookup is new")

    def test_a_small_row_trips_only_if_the_whole_is_worse(self):
        self.side("a", (400, 100), (20000, 100), seconds=2)
        for main, seconds, status in (19400, 2, 0), (20000, 2, 3), (19400, 2.1, 3):
            self.side("b", (1000, 100), (main, 100), seconds)
            row = self.diff(*thrice("a", "b"), *self.LIMIT, status=status)["rows"][0]
            self.assertEqual((row["function"], row["verdict"]), ("lookup", "regressed"))

    def test_a_row_under_a_hundredth_never_trips_and_does_not_come_first(self):
        self.side("a", (30, 100), (20000, 100), seconds=2)
        self.side("b", (150, 100), (20000, 100), seconds=2.1)
        rows = self.diff(*thrice("a", "b"), *self.LIMIT)["rows"]
        self.assertEqual([row["verdict"] for row in rows], ["unchanged", "regressed"])

    def test_lines_that_are_matched_wrongly_cannot_trip_it(self):
        """The function costs the same, but its two costly lines have changed places."""
        _, at = self.marked("same")
        for name, first, second in ("a", 2000, 9000), ("b", 9000, 2000):
            self.write(name, self.binary, [(at["first"], first, 100), (at["second"], second, 100)])
        result = self.diff(*thrice("a", "b"), "--by", "line", *self.LIMIT)
        self.assertEqual(result["gate"], "passed")

    def test_one_run_cannot_blame_the_kernels_side_work(self):
        for name, kernel in ("a", 200), ("b", 900):
            r = self.side(name, (4000, 100), (4000, 100))
            r.mmap("[kernel.kallsyms]_text", 1 << 63, pid=2**32 - 1, build_id="01" * 20, mode=1)
            for _ in range(kernel):
                r.sample((1 << 63) + 64, raw=ibs_load(100), misc=1)
            r.write(self.dir / name)
        self.assertEqual({verdict for _, verdict in self.verdicts("a", "b")}, {"inconclusive"})
        for arguments in thrice("a", "b"), ("a", "b", "--kernel"):
            self.assertEqual(self.verdicts(*arguments)[0][1], "regressed")

    def test_unchanged_code_is_a_control(self):
        for name, kernel_id, kernel, user in (
            ("a", 1, 4000, 4000),
            ("b", 2, 2000, 2000),
            ("c", 2, 2000, 4000),
        ):
            r = self.side(name, (user, 100), (0, 0))
            r.mmap(
                "[kernel.kallsyms]_text",
                1 << 63,
                pid=2**32 - 1,
                build_id=f"0{kernel_id}" * 20,
                mode=1,
            )
            for _ in range(kernel):
                r.sample((1 << 63) + 64, raw=ibs_load(100), misc=1)
            r.write(self.dir / name)
        for other, verdict in ("b", "improved"), ("c", "unchanged"):
            result = self.diff(*thrice("a", other), "--kernel")
            self.assertAlmostEqual(result["total"]["change"], -0.5)
            self.assertEqual(result["control"]["verdict"], verdict)
            warned = any("same on both sides (app)" in each for each in result["warnings"])
            self.assertEqual(warned, other == "b")


class Words(Planted):
    def test_a_change_is_explained_by_level(self):
        # The median falls from 204 to 115, and the mean rises.
        for name, near, far in ("a", (900, 40), (1100, 204)), ("b", (1100, 115), (900, 500)):
            self.write(name, self.binary, [(self.lookup, *near, L3), (self.lookup, *far, DRAM)])
        text = self.text("a", "b")
        self.assertIn("slower misses", text)
        self.assertIn("DRAM went from 55% to 45% of them, and from 204 to 500 cycles each", text)
        self.assertNotIn("p50 204 to 115", text)

    def test_the_lines_of_the_result_have_one_order(self):
        self.side("a", (4000, 100), (4000, 100), seconds=2)
        for count, seconds in (4000, 2), (100, 3), (9000, 1):
            self.side("b", (count, 100), (count, 100), seconds)
            text = self.text(*thrice("a", "b"))
            self.assertRegex(text, r"^Comparison \S+ CPU time .* Total .* Rows .* Before ")

    def test_a_plot_has_the_largest_change_first_and_each_side_in_its_place(self):
        self.side("a", (1000, 100), (8000, 100))
        self.side("b", (2000, 100), (2000, 100))
        for sides, expected in ("ab", [(8, 2), (1, 2)]), ("ba", [(2, 8), (2, 1)]):
            self.memlens("plot", sides[0], "--vs", sides[1], "-o", sides, env={"PATH": ""})
            lines = (self.dir / sides / "diff.dat").read_text().splitlines()
            rows = [list(map(float, line.split())) for line in lines if line[0] != "#"]
            self.assertEqual([(round(r[1] / 1e8), round(r[4] / 1e8)) for r in rows], expected)

    def test_pooled_recordings_give_one_warning_for_an_image(self):
        self.side("a", (300, 100), (0, 0))
        self.side("b", (100, 100), (0, 0))
        output_of("strip", self.binary)
        [warning] = self.report("a", "b")["warnings"]
        self.assertIn("No names for 100.0% of the cost, in app", warning)

    def test_wide_intervals(self):
        self.side("a", (2, 100), (4, 100))
        self.side("b", (3, 100), (2000, 100))
        text = self.text("a", "b")
        self.assertRegex(text, r"50\d times")
        self.assertIn("too few samples", text)
        self.assertNotRegex(text, r"\bx\d|to any")

    def test_other_figures_and_orders(self):
        for name, misses, refill in ("a", 1000, 20), ("b", 2000, 60):
            r = self.side(name, (0, 0), (4000, 300))
            for i in range(3000):
                r.sample(BASE + self.lookup, raw=ibs_load(100 * (i < misses), tlb=refill))
            r.write(self.dir / name)
        for metric, before, change in ("misses", 1e6, 1), ("tlb_refill", 6e7, 2), ("loads", 3e6, 0):
            result = self.diff("a", "b", "--metric", metric, "--function", "lookup")
            self.assertEqual(
                (result["total"]["before"], result["total"]["change"]), (before, change)
            )
        for order, first in ("change", "lookup"), ("after", "main"), ("name", "lookup"):
            self.assertEqual(self.verdicts("a", "b", "--sort", order)[0][0], first)
        refusal = self.memlens("diff", "a", "b", "--metric", "dc_miss.p99", status=2)
        self.assertIn("does not add up", refusal.stderr)


class Labels(Diff):
    def side(self, name, body):
        binary = self.program(name, INLINING.format(body=body))
        r = Recording(ibs_event())
        r.mmap(binary, build_id=build_id(binary))
        for function in "first", "second":
            start = functions(binary)[function][0]
            self.assertTrue(llvm_frames(binary, [start])[start])
            for _ in range(50):
                r.sample(BASE + start, raw=ibs_load(100))
        return r.write(self.dir / f"{name}.data")

    def labels(self, *arguments):
        lines = self.memlens(*arguments, "--by", "line", "--format", "markdown").stdout.splitlines()
        cells = (cell for line in lines if line.startswith("|") for cell in line.split(" | "))
        return sorted(
            cell.strip("| ").split(" on ")[0] for cell in cells if ":" in cell and "---" not in cell
        )

    def test_a_line_has_one_name_in_all_views_and_filters(self):
        data = self.side("app", "item(table)")
        labels = self.labels("report", data)
        self.assertEqual(labels, ["item:1 in first:2", "item:1 in second:5"])
        self.assertEqual(self.labels("diff", data, data), labels)
        for name, found in (labels[0], 50), ("second:5", 50), ("second:4", 0), ("item", 100):
            rows = self.report(data, "--function", name)["rows"]
            self.assertEqual(sum(row["samples"] for row in rows), found, name)

    def test_an_added_line_does_not_split_a_heap_object(self):
        for name, top in ("a", ""), ("b", "// A comment.\n"):
            (self.dir / "work.c").write_text(top + WORK)
            flags = "-O1", "-g", "-DLOADS=100000000", "-DDIVISIONS=0"
            output_of("gcc", *flags, "work.c", "-o", f"{name}.out", cwd=self.dir)
            self.record("--backend", "timer", "--user", "--allocs", "-o", name, f"./{name}.out")
        rows = self.diff("a", "b", "--by", "object")["rows"]
        (row,) = (row for row in rows if "work.c" in row["object"])
        self.assertEqual(row["object"], "heap at work.c:5 (main)")
        self.assertGreater(min(row["samples"].values()), 0)
