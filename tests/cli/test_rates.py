"""How many samples the recorder takes, and what they stand for, on timed scripts of the simulated
PMU. Its time is simulated too, so nothing here depends on the speed of this machine."""

import csv
import itertools

from test_simulated import Simulated

# The rates of a real Broadwell recording: PEBS counts 0.61 million slow loads a second, which is
# one in 16 of these, and 253 million stores.
TYPICAL = """\
phase {ms}
9760000 user load dram {{hot}} 300 0 4 1000
600000000 user load l1 {{warm}} 5 0 0 2000
253000000 user store l1 {{writes}} 0 0 0 3000
1500000000 user other l1 {{warm}} 0 0 0 0"""

# A pointer chase through slow memory: a four-hundredth of the ops.
MEMORY_BOUND = """\
phase {ms}
2000000 user load dram {{hot}} 1500 0 1 1000
4000000 user other l1 {{hot}} 0 0 0 0"""

# The rate falls or rises tenfold. Latencies are spread evenly from half to one and a half of these.
FAST = """\
phase {ms}
100000000 user load l3 {{warm}} 100 0 1 2000
100000000 user other l1 {{warm}} 0 0 0 0"""
SLOW = """\
phase {ms}
10000000 user load dram {{hot}} 400 0 1 1000
10000000 user other l1 {{hot}} 0 0 0 0"""

# A pointer chase through DRAM, and a loop that hits L1 with 33 times as many ops.
CHASE = """\
phase {ms}
10000000 user load dram {{hot}} 300 0 1 1000
20000000 user other l1 {{hot}} 0 0 0 0"""
BURST = """\
phase {ms}
500000000 user load l1 {{warm}} 0 0 0 2000
500000000 user other l1 {{warm}} 0 0 0 0"""


class Timed(Simulated):
    def play(self, script, milliseconds, machine, *options):
        """Returns what the recorder said, and the report by function."""
        self.write_script(script.format(ms=milliseconds), "hot", "warm", "writes")
        said = self.record_on(machine, *options)
        return said, self.report("--by", "function")

    def assert_near(self, value, planted, tolerance=0.05):
        self.assertAlmostEqual(value, planted, delta=tolerance * planted)

    def assert_whole(self, said, report):
        self.assertNotIn("throttled", said)
        self.assertEqual(report["recording"]["lost"], 0)

    def events_sampled(self):
        """For loads and for stores, the sum of the periods."""
        sums = {"load": 0, "store": 0}
        for row in csv.DictReader(self.memlens("export").stdout.splitlines()):
            sums[row["op"]] += int(row["period"])
        return sums


class EnoughSamples(Timed):
    def test_one_thread_on_intel(self):
        machines = "cpu=ivybridge", "cpu=broadwell kernel=6.1", "cpu=sapphire", "cpu=lunarlake"
        for machine, cpus, script in itertools.product(machines, (4, 256), (TYPICAL, MEMORY_BOUND)):
            with self.subTest(machine=machine, cpus=cpus):
                said, report = self.play(script, 1000, f"{machine} cpus={cpus}")
                self.assert_whole(said, report)
                self.assertGreaterEqual(report["total"]["loads"], 1000)

    def test_one_thread_on_amd(self):
        """The chase has 6 million ops a second, and the shortest period is 8,336."""
        kernels, scripts = ("6.1", "6.12", "6.15"), ((TYPICAL, 4400), (MEMORY_BOUND, 680))
        for kernel, cpus, (script, least) in itertools.product(kernels, (4, 256), scripts):
            with self.subTest(kernel=kernel, cpus=cpus):
                said, report = self.play(script, 1000, f"cpu=zen4 kernel={kernel} cpus={cpus}")
                self.assert_whole(said, report)
                self.assertGreaterEqual(report["recording"]["samples"], least)

    def test_a_filter_gives_many_more_misses(self):
        def misses(*options):
            self.play(TYPICAL, 1000, "cpu=zen5 kernel=7.1", *options)
            return self.report("--level", "local DRAM")["total"]["loads"]

        self.assertLess(misses(), 100)
        self.assertIn("--l3-miss-only gives many more", str(self.report()["notes"]))
        self.assertGreater(misses("--l3-miss-only"), 2000)
        self.assertGreater(misses("--ldlat=128"), 2000)
        self.assertNotIn("--l3-miss-only", str(self.play(TYPICAL, 100, "cpu=zen3")[1]["notes"]))

    def test_others_on_sampled_cpus_do_not_use_the_budget(self):
        said, report = self.play(TYPICAL, 200, "cpu=zen3 kernel=6.1 cpus=256 strangers=1")
        self.assert_whole(said, report)
        self.assertGreaterEqual(report["recording"]["samples"], 700)

    def test_one_busy_cpu_of_many(self):
        _, report = self.play(TYPICAL, 1000, "cpu=zen4 cpus=256 pid=4242", "-a")
        self.assertGreaterEqual(report["recording"]["samples"], 4000)
        _, report = self.play(TYPICAL, 1000, "cpu=broadwell cpus=256 pid=4242", "-a")
        self.assertGreaterEqual(report["total"]["loads"], 1000)

    def test_few_descriptors_leave_fewer_periods(self):
        machine = "cpu=zen4 cpus=256 files=1024"
        self.assertEqual(len(self.plan(machine)["events"][0]["periods"]), 2)
        said, report = self.play(TYPICAL, 1000, machine)
        self.assert_whole(said, report)
        self.assertIn("fewer periods", said)
        self.assert_near(self.events_sampled()["load"], 609.76e6, 0.1)

    def test_the_periods_add_up_to_the_real_rates(self):
        self.play(TYPICAL, 1000, "cpu=broadwell")
        sums = self.events_sampled()
        self.assert_near(sums["load"], 0.61e6)
        self.assert_near(sums["store"], 253e6)


class Budget(Timed):
    def test_many_busy_cpus(self):
        for machine, options in (
            ("cpu=zen4 pid=4242", ["-a"]),
            ("cpu=broadwell", ["-g"]),
            ("cpu=vm", []),
        ):
            with self.subTest(machine=machine):
                said, report = self.play(TYPICAL, 600, f"{machine} cpus=256 busy=256", *options)
                self.assert_whole(said, report)
                self.assertIn("To stay within 20 MB/s", str(report["notes"]))
                size = (self.dir / "memlens.data").stat().st_size
                self.assertTrue(0.6 * 10e6 < size < 0.6 * 20e6, size)

    def test_the_kept_samples_stand_for_the_dropped(self):
        said, _ = self.play(TYPICAL, 300, "cpu=broadwell cpus=64 busy=64")
        self.assertIn("were kept", said)
        sums = self.events_sampled()
        self.assert_near(sums["load"], 64 * 0.3 * 0.61e6)
        self.assert_near(sums["store"], 64 * 0.3 * 253e6)

    def test_the_thinned_timer_still_adds_up_to_the_time(self):
        said, report = self.play(TYPICAL, 200, "cpu=vm cpus=128 busy=128")
        self.assertIn("were kept", said)
        self.assert_near(report["total"]["cost"], 128 * 0.2e9)

    def test_a_given_rate_keeps_every_sample(self):
        for option, tolerance in ("--period=236000", 0.05), ("--freq=10000", 0.42):
            said, report = self.play(TYPICAL, 200, "cpu=zen4 cpus=64 busy=64", option)
            self.assertNotIn("were kept", said)
            self.assert_near(report["recording"]["samples"], 64 * 2000, tolerance)

    def test_too_short_a_period_is_throttled(self):
        said, report = self.play(TYPICAL, 20, "cpu=zen4", "--period=4096")
        for text in said, " ".join(report["warnings"]):
            self.assertRegex(" ".join(text.split()), "throttled sampling.* shares are wrong")


class Options(Simulated):
    def rates(self, machine, *options):
        events = self.plan(machine, *options)["events"]
        return [
            (e["frequency"], "Hz") if e["periods"] else (e["sample_period"], "")
            for e in events
            if e["role"] == "sample"
        ]

    def test_rates(self):
        for machine, options, expected in (
            ("cpu=skylake", "", [(4000, "Hz")] * 2),
            ("cpu=skylake", "--period=50", [(50, "")] * 2),
            ("cpu=skylake", "--load-period=50", [(50, ""), (4000, "Hz")]),
            ("cpu=skylake", "--store-period=70 --period=50", [(50, ""), (70, "")]),
            ("cpu=skylake", "--store-period=70 --freq=99", [(99, "Hz"), (70, "")]),
            ("cpu=skylake max_rate=3000", "", [(1500, "Hz")] * 2),
            ("cpu=zen4", "", [(11000, "Hz")]),
            ("cpu=zen4 cpus=128", "", [(7800, "Hz")]),
            ("cpu=zen4", "--l3-miss-only", [(11000, "Hz")]),
            ("cpu=vm cpus=256", "", [(250000, "")]),
            ("cpu=vm", "--freq=1000", [(1000000, "")]),
        ):
            self.assertEqual(self.rates(machine, *options.split()), expected, options)

    def test_refusals(self):
        for machine, options, status, cause in (
            ("cpu=zen4", "--load-period=500", 2, "need PEBS"),
            ("cpu=vm", "--store-period=500", 2, "need PEBS"),
            ("cpu=zen4", "--freq=10 --period=500", 2, "cannot go with"),
            ("cpu=zen4", "--raw --no-raw", 2, "cannot go with"),
            ("cpu=zen4 max_rate=3000", "--freq=3001", 1, "perf_event_max_sample_rate is 3000"),
        ):
            self.assertIn(cause, self.record_on(machine, *options.split(), status=status))


class ChangingRate(Timed):
    def test_planted_shares_and_percentiles(self):
        """Of 11 loads, 10 take 50 to 150 cycles in `warm`, and 1 takes 200 to 600 in `hot`. Both
        get about the same number of samples, so only their periods can give these figures."""
        machines = "cpu=zen4", "cpu=zen5 kernel=6.15", "cpu=broadwell", "cpu=zen4 cpus=32 busy=32"
        for machine, phases in itertools.product(machines, ((FAST, SLOW), (SLOW, FAST))):
            with self.subTest(machine=machine, falls=phases[0] == FAST):
                length = 200 if "busy" in machine else 2000
                _, report = self.play("\n".join(phases), length, f"{machine} spread=50")
                shares = {row["function"]: row["share"] for row in report["rows"]}
                self.assert_near(shares["warm"], 1000 / 1400)
                self.assert_near(shares["hot"], 400 / 1400)
                latency = report["metrics"]["dc_miss"]
                self.assert_near(latency["mean"], 1400 / 11)
                self.assert_near(latency["p50"], 50 + 100 * 0.5 * 1.1)
                self.assert_near(latency["p90"], 50 + 100 * 0.9 * 1.1)
                self.assert_near(latency["p99"], 200 + 400 * (0.99 * 11 - 10))

    def test_shares_when_the_rate_alternates(self):
        """The kernel's frequency mode gave `hot` 24% on PEBS, with phases of 4 ms."""
        for machine, ms in itertools.product(("cpu=zen4", "cpu=broadwell"), (0.1, 1, 4, 30, 250)):
            with self.subTest(machine=machine, ms=ms):
                script = "\n".join([FAST, SLOW] * round(1000 / ms))
                said, report = self.play(script, ms, machine)
                self.assert_whole(said, report)
                shares = {row["function"]: row["share"] for row in report["rows"]}
                self.assertAlmostEqual(shares["hot"], 400 / 1400, delta=0.02)

    def test_code_that_waits_gets_samples_beside_code_that_does_not(self):
        for ms in 0.1, 1, 10, 100, 1000:
            with self.subTest(ms=ms):
                phases = [
                    CHASE.replace("{ms}", str(0.95 * ms)),
                    BURST.replace("{ms}", str(0.05 * ms)),
                ]
                said, report = self.play("\n".join(phases * round(2000 / ms)), 0, "cpu=zen4")
                self.assert_whole(said, report)
                self.assertLessEqual(report["recording"]["samples"], 2 * 16000)
                hot = next(row for row in report["rows"] if row["function"] == "hot")
                self.assertGreaterEqual(hot["loads"], 2 * 500)
                self.assert_near(hot["share"], 1)

    def test_a_sudden_burst_loses_little(self):
        """The shortest period would take 2 million interrupts a second here."""
        sudden = BURST.replace("500000000", "4000000000")
        for machine in "cpu=zen4", "cpu=zen4 max_rate=20000":
            with self.subTest(machine=machine):
                said, report = self.play("\n".join([CHASE, sudden] * 4), 250, machine)
                self.assertNotIn("throttled", said + str(report["warnings"]))
                self.assert_near(self.events_sampled()["load"], 4e9 + 1e7)

    def test_samples_that_the_kernel_discards_count_as_interrupts(self):
        script = CHASE + "\n2000000000 kernel other l1 100 0 0 0 0"
        said, _ = self.play(script, 1000, "cpu=zen4 kernel=7.1", "--user")
        self.assertNotIn("throttled", said)
        rows = csv.DictReader(self.memlens("export").stdout.splitlines())
        self.assertGreaterEqual(min(int(row["period"]) for row in rows), 2e9 / 16000)
