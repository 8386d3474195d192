"""Times loads for real. bench/ checks the figures closely; here a busy machine must pass too."""

import csv
import functools
import os
import platform
import shutil
import subprocess
from pathlib import Path

from support.harness import BUILD, FIXTURES, MEMLENS, Case, compiled, need, output_of

NOBODY = 65534


def known_misses():
    return compiled(FIXTURES / "known_misses.c", "-O2", "-g", "-pthread")


def undisturbed(*flags):
    return compiled(FIXTURES / "undisturbed.c", "-O2", "-g", "-pthread", *flags)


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
        "Linux 6.1": release >= (6, 1),
        "the kernel's BTF": Path("/sys/kernel/btf/vmlinux").exists(),
        "a fine clock": clock.exists() and clock.read_text().strip() in ("tsc", "kvm-clock"),
        "libbpf and clang": "#define HAVE_BPF_PROGRAM" in (BUILD / "config.h").read_text(),
    }
    return next((name for name, met in needs.items() if not met), None)


class TimesLoads(Case):
    def setUp(self):
        super().setUp()
        if what_is_missing():
            self.skipTest(f"timing loads needs {what_is_missing()}")

    def timed_loads(self):
        rows = csv.DictReader(self.memlens("export").stdout.splitlines())
        return [row for row in rows if row["cache_miss"]]


class Figures(TimesLoads):
    def hot_row(self, workload, function, *options, **how):
        self.record("--latency", *options, "--", known_misses(), workload, 1, **how)
        report = self.report("--by", "function")
        row = next(row for row in report["rows"] if row["function"].startswith(function))
        self.assertGreater(row["loads"], 1000)
        return report, row

    def test_a_large_chase_misses_one_line_at_a_time(self):
        report, row = self.hot_row("chase", "chase", "--user")
        self.assertGreater(row["miss_rate"], 0.6)
        self.assertAlmostEqual(row["miss_rate"], row["load_misses"] / row["loads"])
        self.assertTrue(row["miss_rate_low"] <= row["miss_rate"] <= row["miss_rate_high"])
        self.assertGreater(row["page_walk"], 3)
        metrics = row["metrics"]
        self.assertEqual(metrics["open_requests"]["p90"], 1)
        self.assertEqual(metrics["dc_miss"]["count"], row["load_misses"])
        self.assertIsNone(metrics["tlb_refill"])
        threshold = report["recording"]["timed_loads"]["miss_threshold_ns"]
        self.assertGreater(metrics["dc_miss"]["p50"], threshold)
        self.assertEqual(report["recording"]["backend"], "timer")
        self.assertEqual(row["cost"], row["samples"] * 1000000)
        self.assertEqual(report["findings"][0]["kind"], "dependent_chain")

    def test_one_independent_load_in_four_misses_and_they_overlap(self):
        _, row = self.hot_row("quarter", "gather")
        self.assertAlmostEqual(row["miss_rate"], 0.22, delta=0.08)
        self.assertGreater(row["metrics"]["open_requests"]["p50"], 1)

    def test_a_small_chase_hits_on_one_cpu_and_perf_reads_it(self):
        one = {min(os.sched_getaffinity(0))}
        report, row = self.hot_row(
            "chase-16k", "chase", preexec_fn=lambda: os.sched_setaffinity(0, one)
        )
        self.assertLess(row["miss_rate"], 0.1)
        lines = output_of("perf", "script", "-F", "event", "-i", self.dir / "memlens.data")
        self.assertEqual(lines.count("loads-timed-alone"), report["total"]["loads"])
        self.assertEqual(lines.count("cpu-clock"), report["recording"]["samples"])

    def test_the_addresses_are_those_that_the_program_goes_on_to_read(self):
        self.hot_row("chase-16k", "chase")
        loads = [row for row in self.timed_loads() if row["function"].startswith("chase")]
        lines = [int(row["address"], 16) // 64 % 256 for row in loads]
        # A few loads in between are left out, for measuring page walks.
        following = sum(
            (line * 1664525 + 1013904223) % 256 == after for line, after in zip(lines, lines[1:])
        )
        self.assertGreater(following, 0.6 * len(lines))

    def test_loads_have_the_callers_that_the_timer_sees(self):
        program = compiled(FIXTURES / "two_callers.c", "-O1", "-g", "-fno-omit-frame-pointer")
        for how in "tables", "fp":
            with self.subTest(unwind=how):
                self.record("--latency", "--user", "--unwind", how, "--", program)
                rows = self.report("--by", "function,caller", "--function", "fetch")["rows"]
                rates = {row["caller"]: row["miss_rate"] for row in rows if row["loads"] > 100}
                self.assertEqual(set(rates), {"far", "near"})
                self.assertGreater(rates["far"], 0.5)
                self.assertLess(rates["near"], 0.1)

    def test_the_kernel_is_timed_and_decoded_without_its_file(self):
        self.record("--latency", "--kernel", "--", undisturbed(), "kernel")
        self.memlens("archive", "-o", "archive")
        for name in "memlens.data", "archive":
            total = self.report(name, "--symfs", self.dir)["total"]
            self.assertGreater(total["loads"], 1000)
            self.assertGreater(total["cost"], 0.1e9)
        self.assertEqual({row["image"] for row in self.timed_loads()}, {"vmlinux"})

    def test_doctor_and_a_dry_run_know_of_it(self):
        diagnosis = self.json("doctor", "--self-test", status=None)
        pmus = Path("/sys/bus/event_source/devices")
        if diagnosis["backend"] == "timer" or not [*pmus.glob("cpu*"), *pmus.glob("ibs_op")]:
            [timed] = [each for each in diagnosis["capabilities"] if each["name"] == "timed loads"]
            self.assertTrue(timed["available"])
            results = {each["name"]: each["result"] for each in diagnosis["checks"]}
            for name in "miss latency", "data addresses":
                self.assertEqual(results[name], "passed")
        plan = self.json("record", "--dry-run", "--latency", "-p", os.getpid())
        self.assertIn(plan["timed_loads"]["miss_threshold_ns"], range(10, 1000))

    def test_a_running_process_and_no_other(self):
        command = [known_misses(), "chase-16k", "60"]
        processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
        try:
            self.record("--latency", "-p", processes[0].pid, "--duration", 1)
            self.assertIsNone(processes[0].poll())
        finally:
            for process in processes:
                process.kill()
                process.wait()
        self.assertEqual({row["pid"] for row in self.timed_loads()}, {str(processes[0].pid)})

    def test_two_capabilities_are_enough(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
            self.skipTest("this kernel lets only root sample")
        self.dir.chmod(0o777)
        both = "+bpf,+perfmon"
        self.memlens(
            *(f"--reuid={NOBODY}", f"--inh-caps={both}", f"--ambient-caps={both}"),
            shutil.copy(MEMLENS, self.dir),
            *("record", "--latency", "--", undisturbed(), "watches"),
            program=need("setpriv"),
        )
        self.assertGreater(len(self.timed_loads()), 1000)


class Harmless(TimesLoads):
    def run_workload(self, *arguments, status=0):
        """Its output, once it has passed its own checks while its loads were timed."""
        done = self.record("--latency", "--user", "--", undisturbed(), *arguments, status=status)
        self.assertGreater(len(self.timed_loads()), 500)
        return done.stdout

    def loads_by_name(self, workload):
        named = dict(line.split() for line in self.run_workload(workload).splitlines())
        addresses = [row["address"] for row in self.timed_loads()]
        return {name: addresses.count(address) for name, address in named.items()}

    def test_code_mappings_and_signals_stay_as_they_were(self):
        self.run_workload("watches")

    def test_restartable_sequences(self):
        self.run_workload("counts")

    def test_threads_children_and_a_main_thread_that_has_left(self):
        for workload in "threads", "forks", "leaves":
            with self.subTest(workload=workload):
                self.run_workload(workload)

    def test_a_library_that_is_unloaded(self):
        self.run_workload("unloads", undisturbed("-shared", "-fPIC"))

    def test_a_recorder_that_is_stopped_or_killed(self):
        self.assertEqual(self.run_workload("stops"), "done\n")
        self.assertEqual(self.run_workload("kills", status=-9), "done\n")

    def test_code_that_was_replaced_is_not_run_by_its_old_steps(self):
        loads = self.loads_by_name("replaces")
        self.assertEqual(loads["never"], 0)
        self.assertGreater(min(loads["first"], loads["second"]), 100)

    def test_code_without_a_file_or_a_name_has_time_at_access(self):
        self.run_workload("watches")
        [row] = [each for each in self.report("--by", "image")["rows"] if "anon" in each["image"]]
        self.assertGreater(row["cost"], 5 * (row["cpu_time"] or 1))

    def test_a_device_is_never_read(self):
        flags = Path("/proc/self/smaps").read_text().partition("[vvar]")[2].partition("VmFlags:")[2]
        if not {"io", "pf", "mm"} & set(flags.split("\n")[0].split()):
            self.skipTest("this kernel does not map the clock's data as a device")
        self.assertEqual(self.loads_by_name("device"), {"never": 0})


class Refusals(Case):
    def test_options_that_cannot_go_together(self):
        done = self.record("--latency", "--no-latency", "--", "true", status=2)
        self.assertIn("cannot go with", done.stderr)
        self.assertFalse((self.dir / "memlens.data").exists())

    def test_without_privilege(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
            self.skipTest("this kernel lets only root sample")
        self.record("--backend", "timer", "-o", "plain.data", "--", "true")
        options = {}
        if os.geteuid() == 0:
            self.dir.chmod(0o777)
            options = {"program": shutil.copy(MEMLENS, self.dir), "user": NOBODY}
        done = self.memlens("record", "--latency", "--", "true", status=1, **options)
        self.assertRegex(
            done.stderr, "^memlens: cannot time loads, because .*(CAP_BPF.*sudo|build it again)\n$"
        )
        done = self.memlens("run", "--backend", "timer", "--", "true", **options)
        self.assertEqual(done.stderr.count("no loads are timed"), 1)
        done = self.memlens("run", "--backend", "timer", "--no-latency", "--", "true", **options)
        self.assertNotIn("timed", done.stderr)

    def test_record_alone_times_nothing(self):
        self.record("--backend", "timer", "--", "true")
        self.assertNotIn("timed_loads", self.report()["recording"])
