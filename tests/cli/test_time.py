"""The timeline, spans of time, regions, exported samples and merged recordings."""

import csv
import io
import os
import struct

from support.harness import FIXTURES, ROOT, Case, compiled, need, output_of
from support.perfdata import (
    BASE,
    KERNEL,
    EXACT,
    SKYLAKE,
    USUAL,
    WEIGHT,
    Event,
    Recording,
    ibs_event,
    ibs_load,
    record,
    words,
)

SECOND = 10**9
INCLUDE = "-I", ROOT / "include"


def two_phases():
    """100 loads a second: of 100 cycles for 3 s, and then of 400 cycles in the kernel for 2 s."""
    recording = Recording(ibs_event())
    recording.mmap("/missing/app")
    for i in range(500):
        late = {"misc": KERNEL | EXACT} if i >= 300 else {}
        recording.sample(
            BASE, time=10 * SECOND + i * SECOND // 100, raw=ibs_load(400 if late else 100), **late
        )
    return recording


class Timeline(Case):
    def test_rows(self):
        rows = self.json("timeline", two_phases().write(self.dir / "a"), "--interval", 1)["rows"]
        self.assertEqual(
            [(row["start"], row["cost"], row["p50"], row["kernel_share"]) for row in rows],
            [(i, 10000, 100, 0) for i in range(3)] + [(i, 40000, 400, 1) for i in (3, 4)],
        )
        self.assertEqual((rows[0]["top_function"], rows[0]["user_cpu"]), ("app+0x0", None))

    def test_the_default_interval_and_filters(self):
        timeline = self.json("timeline", two_phases().write(self.dir / "a"))
        self.assertEqual(
            (timeline["interval"], [row["samples"] for row in timeline["rows"]]), (0.5, [50] * 10)
        )
        rows = self.json("timeline", "a", "--time", "2-", "--image", "app", "--interval", 1)["rows"]
        self.assertEqual([(row["start"], row["cost"]) for row in rows], [(2, 10000)])
        self.assertIn(
            "longer --interval",
            self.memlens("timeline", "a", "--interval", "0.00001", status=1).stderr,
        )

    def test_a_storm_of_compaction(self):
        recording = two_phases()
        for i in range(6):
            payload = words(
                (10 + i) * SECOND, 50 * i, 10 * i, 200 * i, 10**9, 0, 7 * i, 0, 900 * (i > 3)
            )
            recording.records.append(
                record(65, b"memlens\0" + struct.pack("<HHI", 5, 1, len(payload)) + payload)
            )
        text = self.memlens(
            "timeline", recording.write(self.dir / "a"), "--interval", 1, "--format", "csv"
        ).stdout
        rows = list(csv.DictReader(io.StringIO(text)))
        self.assertEqual(
            [float(row["compaction_stalls_per_second"]) for row in rows], [0, 0, 0, 900, 0]
        )
        self.assertEqual(
            [float(rows[0][key]) for key in ("user_cpu", "system_cpu", "faults_per_second")],
            [0.25, 0.05, 7],
        )

    def test_the_heat_map(self):
        self.memlens("plot", two_phases().write(self.dir / "a"), "-o", "out")
        cells = [
            list(map(float, line.split()))
            for line in (self.dir / "out/heat.dat").read_text().splitlines()
            if line[0] != "#"
        ]
        self.assertEqual(sum(cell[3] for cell in cells), 500)
        for time, low, high, _ in cells:
            self.assertTrue(low <= (400 if time >= 3 else 100) < high)
        need("gnuplot")
        self.assertIn("over Time", (self.dir / "out/heat.svg").read_text())

    def test_two_windows_of_unequal_length(self):
        total = self.json(
            "diff", two_phases().write(self.dir / "a"), "--time", "0-3", "--vs-time", "3-4"
        )["total"]
        self.assertAlmostEqual(total["change"], 3, places=5)
        self.assertEqual(total["verdict"], "regressed")
        several = "a", "a", "a", "--time", "0-2", "--time", "1-3", "--vs-time", "4-"
        self.assertRegex(self.memlens("flame", *several).stdout, r"<title>all .*\+30\d\.\d%")
        self.assertIn(
            "ends before",
            self.memlens("diff", "a", "--time", "0-3", "--vs-time", "9-", status=1).stderr,
        )


class Several(Case):
    def test_merged_recordings_add_up(self):
        once = self.report(two_phases().write(self.dir / "a"))
        twice = self.report("a", "a")
        self.assertEqual(
            [(row["function"], row["cost"]) for row in twice["rows"]],
            [(row["function"], 2 * row["cost"]) for row in once["rows"]],
        )
        self.assertEqual(twice["recording"]["samples"], 1000)
        self.assertEqual(self.json("timeline", "a", "a", "--interval", 1)["rows"][4]["cost"], 80000)

    def test_what_must_not_be_pooled_is_refused(self):
        two_phases().write(self.dir / "a")
        for other, reason in (Recording(ibs_event(0)), "count modes"), (
            Recording(Event(4, 0x1CD, USUAL | WEIGHT, precise=2), cpuid=SKYLAKE),
            "back ends",
        ):
            other.sample(raw=ibs_load(5))
            self.assertIn(
                reason, self.memlens("report", "a", other.write(self.dir / "b"), status=1).stderr
            )

    def test_exported_samples(self):
        recording = two_phases()
        recording.comm("=cmd()", time=1)
        rows = list(
            csv.DictReader(
                io.StringIO(
                    self.memlens("export", recording.write(self.dir / "a"), "--image", "app").stdout
                )
            )
        )
        self.assertEqual((len(rows), sum(int(row["cost"]) for row in rows)), (300, 30000))
        self.assertEqual(
            [rows[1][key] for key in ("time", "comm", "level", "tlb_refill")],
            ["0.010000000", "'=cmd()", "local DRAM", ""],
        )


class Live(Case):
    def test_two_phases_by_time_and_by_region(self):
        program = compiled(ROOT / "examples/phases.c", "-O2", "-g", *INCLUDE)
        self.record("--backend", "timer", "--user", "--", program)
        rows = self.json("timeline")["rows"]
        leaders = [(row["top_function"] or "").split(".")[0] for row in rows]
        self.assertRegex(" ".join(leaders), r"^(main | )*(look_up )+(scatter ?)+\S*$")
        self.assertTrue(0 < rows[len(rows) // 2]["user_cpu"] <= 1)
        shares = {
            (row["region"], row["function"].split(".")[0])
            for row in self.report("--by", "region,function")["rows"]
            if row["share"] > 0.02 and row["function"] != "main"
        }
        self.assertEqual(
            shares, {("query", "look_up"), ("query/seldom", "look_up"), ("update", "scatter")}
        )
        self.assertEqual(
            {row["region"] for row in self.report("--by", "region", "--region", "query")["rows"]},
            {"query", "query/seldom"},
        )

    def test_threads_and_fork_in_strict_c_and_cxx(self):
        strict = "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread", *INCLUDE
        for compiler, language in ("gcc", "-std=c99"), ("g++", "-std=c++11"):
            program = compiled(FIXTURES / "regions.c", language, *strict, compiler=compiler)
            output_of(
                program, env={**os.environ, "MEMLENS_REGION_LOG": str(program) + "x"}
            )
            self.record("--backend", "timer", "--user", "--", program)
            rows = [row for row in self.report("--by", "region")["rows"] if row["share"] > 0.03]
            self.assertEqual(
                {row["region"] for row in rows}, {"outer/first", "second", "outer/child"}
            )

    def test_a_library_with_state_of_its_own(self):
        (self.dir / "plugin.c").write_text(
            "#include <memlens/region.h>\n"
            '__attribute__((visibility("default"))) void work(void) { MEMLENS_REGION("plugin");'
            " for (volatile int i = 0; i < 1000000; i++) {} }"
        )
        (self.dir / "main.c").write_text(
            "#include <memlens/region.h>\nvoid work(void);\n"
            'int main(void) { for (int i = 0; i < 100; i++) { MEMLENS_REGION("main"); work(); } }'
        )
        output_of(
            "gcc",
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            *INCLUDE,
            "plugin.c",
            "-o",
            "plugin.so",
            cwd=self.dir
        )
        output_of("gcc", *INCLUDE, "main.c", "./plugin.so", cwd=self.dir)
        self.record("--backend", "timer", "--user", "--", "./a.out")
        row = self.report("--by", "region")["rows"][0]
        self.assertEqual((row["region"], row["share"] > 0.9), ("main/plugin", True))
