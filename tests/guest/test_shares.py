"""How many samples the code that misses gets, and whether its shares are right.

programs/truth.c takes turns at `two` and `one`, which miss alike and have true shares of 2/3 and
1/3, and at a loop that hits L1 and has fifty times their rate of ops.
"""

from guest import GuestCase

# The length of one turn at all three, and the STEP that gives it.
STEPS = {"0.1 ms": 250, "2 ms": 5000, "17 ms": 40000, "0.1 s": 250000, "1 s": 2500000}
TWO_SECONDS = 5000000  # As TOTAL.


class Truth(GuestCase):
    def measure(self, name):
        """Samples a second, in all and in the two functions, and the share of `two`."""
        report = self.json("report", *self.recording(name), "--by", "function")
        rows = {row["function"]: row for row in report["rows"]}
        two, one, recording = rows["two"], rows["one"], report["recording"]
        self.assertEqual((report["warnings"], recording["lost"]), ([], 0))
        rate = recording["samples"] / recording["duration"]
        missing = (two["samples"] + one["samples"]) / recording["duration"]
        share = 100 * two["share"] / (two["share"] + one["share"])
        print(f"  {self.cpu} {self.kernel} {name}: {rate:.0f}/s, {missing:.0f}/s, {share:.1f}%")
        return rate, missing, share


def record_phases(recorder, program):
    return "".join(
        f"{recorder} record -o {step}.data -- {program} {step} {TWO_SECONDS}\n"
        for step in STEPS.values()
    )


class Phases(Truth):
    def test_samples_and_shares(self):
        for length, step in STEPS.items():
            with self.subTest(length=length):
                rate, missing, share = self.measure(f"{step}.data")
                self.assertLessEqual(rate, 16000)
                self.assertGreaterEqual(missing, 500)
                self.assertAlmostEqual(share, 200 / 3, delta=5 if self.is_amd else 2)


class OfTasks(Phases):
    cpus, kernels = ("zen4", "sapphire"), ("7.3",)
    job = record_phases("memlens", "truth") + "memlens record -o short.data -- truth 20000 600000"

    def test_a_short_run(self):
        """A third of its time goes to building the rings."""
        self.assertGreaterEqual(self.measure("short.data")[1], 300)

    def test_the_process_has_its_name_from_the_first_sample(self):
        for step in STEPS.values():
            rows = self.json("report", *self.recording(f"{step}.data"), "--by", "process")["rows"]
            self.assertEqual(len(rows), 1, rows)


class OfWholeCpus(Phases):
    """Before Linux 6.2, IBS counts all that runs on a CPU. So the recorder gets one of its own."""

    cpus, kernels = ("zen4",), ("6.1",)
    cpu_count = 2
    job = record_phases("taskset 1 memlens", "taskset 2 truth")


class Limits(Truth):
    cpus, kernels = ("zen5",), ("7.3",)
    job = f"""
        memlens record -o l3.data --l3-miss-only -- truth 20000 {TWO_SECONDS // 2}
        memlens record -o ldlat.data --ldlat 128 -- truth 20000 {TWO_SECONDS // 2}
        echo 20000 > /proc/sys/kernel/perf_event_max_sample_rate
        memlens record -o low-limit.data -- truth 20000 {TWO_SECONDS}
        memlens record -o throttled.data --period 4096 -- truth 20000 500000 2> throttled.txt
    """

    def test_filters_take_more_samples_of_misses_with_fewer_interrupts(self):
        for name in "l3.data", "ldlat.data":
            rate, missing, share = self.measure(name)
            self.assertTrue(1500 <= missing and rate <= 3000, (name, rate, missing))
            self.assertAlmostEqual(share, 200 / 3, delta=5)

    def test_a_low_limit_of_the_kernel_is_not_reached(self):
        self.assertAlmostEqual(self.measure("low-limit.data")[2], 200 / 3, delta=5)

    def test_throttling_at_a_given_period_warns_of_the_shares(self):
        warnings = self.json("report", *self.recording("throttled.data"))["warnings"]
        for text in self.text("throttled.txt"), " ".join(warnings):
            self.assertIn("shares are wrong", " ".join(text.split()))
