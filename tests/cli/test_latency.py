"""Times loads for real. bench/ checks the figures closely; here a busy machine must pass too."""

import functools
import os
import platform
import shutil
import subprocess
from pathlib import Path

from support.harness import BUILD, FIXTURES, MEMLENS, Case, compiled, output_of


def known_misses():
    return compiled(FIXTURES / "known_misses.c", "-O2", "-g", "-pthread")


def probed(*flags):
    return compiled(FIXTURES / "probed.c", "-O2", "-g", *flags)


@functools.lru_cache(maxsize=None)
def what_is_missing():
    """Asks the machine, not the product, so that a broken recorder fails and is not skipped."""
    release = tuple(int(part) for part in platform.release().split("-")[0].split(".")[:2])
    status = Path("/proc/self/status").read_text()
    capabilities = int(status.split("CapEff:")[1].split()[0], 16)
    clock = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    needs = {
        "x86-64": platform.machine() == "x86_64",
        "root": os.geteuid() == 0 and capabilities >> 21 & 1,
        "the first user namespace": "4294967295" in Path("/proc/self/uid_map").read_text(),
        "Linux 6.6": release >= (6, 6),
        "uprobes": Path("/sys/bus/event_source/devices/uprobe").exists(),
        "a fine clock": clock.exists() and clock.read_text().strip() in ("tsc", "kvm-clock"),
        "two CPUs": len(os.sched_getaffinity(0)) >= 2,
        "libbpf": "#define HAVE_LIBBPF" in (BUILD / "config.h").read_text(),
    }
    return next((name for name, met in needs.items() if not met), None)


class Timed(Case):
    def setUp(self):
        super().setUp()
        if what_is_missing():
            self.skipTest(f"timing loads needs {what_is_missing()}")

    def hot_row(self, workload, function):
        self.record("--latency", "--", known_misses(), workload, 1.5)
        report = self.report("--by", "function")
        row = next(row for row in report["rows"] if row["function"].startswith(function))
        if row["loads"] < 200:
            self.assertRegex(" ".join(report["notes"]), "could not be timed")
            self.skipTest("the machine is too busy to time loads, and the report says so")
        return report, row

    def test_a_large_chase_misses(self):
        report, row = self.hot_row("chase-huge", "chase")
        self.assertGreater(row["miss_rate"], 0.6)
        self.assertAlmostEqual(row["miss_rate"], row["load_misses"] / row["loads"])
        self.assertEqual(row["metrics"]["dc_miss"]["count"], row["load_misses"])
        self.assertIsNone(row["metrics"]["tlb_refill"])
        threshold = report["recording"]["timed_loads"]["miss_threshold_ns"]
        self.assertGreater(row["metrics"]["dc_miss"]["p50"], threshold)
        self.assertEqual(report["recording"]["backend"], "timer")
        self.assertEqual(row["cost"], row["samples"] * 250000)

    def test_a_small_chase_hits_and_perf_reads_it(self):
        report, row = self.hot_row("chase-16k", "chase")
        # The samples within windows, which fall in the kernel's trap code, are left out.
        traps = [row for row in report["rows"] if "uprobe" in row["function"]]
        self.assertLess(sum(row["share"] for row in traps), 0.005)
        lines = output_of("perf", "script", "-F", "event", "-i", self.dir / "memlens.data")
        self.assertEqual(lines.count("loads-timed-alone"), report["total"]["loads"])
        self.assertEqual(lines.count("cpu-clock"), report["recording"]["samples"])
        if row["miss_rate"] >= 0.3 and "could not be timed" in " ".join(report["notes"]):
            self.skipTest("the machine is too busy to trust the miss rate, and the report says so")
        self.assertLess(row["miss_rate"], 0.3)

    def test_doctor_and_a_dry_run_know_of_it(self):
        diagnosis = self.json("doctor", "--self-test", status=None)
        if diagnosis["backend"] == "timer":
            [timed] = [each for each in diagnosis["capabilities"] if each["name"] == "timed loads"]
            self.assertTrue(timed["available"])
            results = {each["name"]: each["result"] for each in diagnosis["checks"]}
            for name in "miss latency", "data addresses":
                self.assertIn(results[name], ("passed", "too few samples"))
        plan = self.json("record", "--dry-run", "--latency", "-p", os.getpid())
        self.assertIn(plan["timed_loads"]["miss_threshold_ns"], range(10, 1000))

    def test_a_running_process(self):
        with subprocess.Popen(
            [known_misses(), "chase-16k", "60"], stdout=subprocess.DEVNULL
        ) as process:
            try:
                done = self.record("--latency", "-p", process.pid, "--duration", 1.5)
                self.assertIsNone(process.poll())
            finally:
                process.kill()
        self.assertRegex(done.stderr, r"and [\d,]+ timed loads|could not be timed")

    def assert_unharmed(self, *arguments, status=0):
        alone = output_of(probed(), *arguments)
        done = self.record("--latency", "--", probed(), *arguments, status=status)
        self.assertEqual(done.stdout, alone)
        return done

    def test_a_target_that_blocks_all_signals(self):
        self.assert_unharmed("blocks")

    def test_a_target_that_forks_and_execs_within_a_window(self):
        self.assert_unharmed("forks")

    def test_a_target_that_unloads_the_probed_library(self):
        self.assert_unharmed("unloads", probed("-shared", "-fPIC"))

    def test_a_recorder_that_is_killed_within_a_window(self):
        if self.assert_unharmed("kills", status=None).returncode != -9:
            self.skipTest("the machine is too busy for the target to see a window")

    def test_a_vector_load_that_the_kernel_would_run_wrongly(self):
        if " avx " not in Path("/proc/cpuinfo").read_text():
            self.skipTest("this CPU has no AVX")
        self.assert_unharmed("vectors")


class Refusals(Case):
    def test_options_that_cannot_go_with_it(self):
        for options, cause in (
            (["--no-latency"], "cannot go with"),
            (["--kernel"], "only in user code|root|paranoid"),
        ):
            done = self.record("--latency", *options, "--", "true", status=None)
            self.assertNotEqual(done.returncode, 0)
            self.assertRegex(done.stderr, cause)
            self.assertFalse((self.dir / "memlens.data").exists())

    def test_without_root(self):
        self.record("--backend", "timer", "-o", "plain.data", "--", "true")
        options = {}
        if os.geteuid() == 0:
            self.dir.chmod(0o777)
            options = {"program": shutil.copy(MEMLENS, self.dir), "user": 65534}
        done = self.memlens("record", "--latency", "--", "true", status=1, **options)
        if "paranoid" in done.stderr:
            self.skipTest("only root may sample here")
        self.assertRegex(done.stderr, "cannot time loads, because it needs (root.*sudo|a second)")
        done = self.memlens("run", "--backend", "timer", "--", "true", **options)
        self.assertEqual(done.stderr.count("no loads are timed"), 1)
        done = self.memlens("run", "--backend", "timer", "--no-latency", "--", "true", **options)
        self.assertNotIn("timed", done.stderr)

    def test_record_alone_times_nothing(self):
        self.record("--backend", "timer", "--", "true")
        self.assertNotIn("timed_loads", self.report()["recording"])
