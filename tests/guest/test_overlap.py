"""Misses that overlap, in the samples of IBS and in the averages that Intel's counters give."""

from guest import GuestCase

JOB = """
for function in chase scan_lines scan_pairs; do
    memlens record --user -o $function.data -- scan $function
done
"""


class Overlap(GuestCase):
    """What both vendors can tell. The model has eight fill buffers."""

    programs = ("scan",)
    job = JOB

    def levels(self, function):
        return self.rows(f"{function}.data", "level", "--function", function)

    def test_a_second_load_finds_the_line_on_its_way(self):
        pairs = self.levels("scan_pairs")
        loads = sum(row["samples"] for row in pairs.values())
        self.assertBetween(pairs["fill buffer"]["samples"] / loads, 0.35, 0.65)
        self.assertNotIn("fill buffer", self.levels("scan_lines"))
        self.assertNotIn("fill buffer", self.levels("chase"))

    def test_the_kernel_does_not_complain(self):
        self.assertKernelIsQuiet()


class OpenRequests(Overlap):
    cpus = "zen3", "zen4"
    kernels = ("7.3",)

    def metrics(self, function):
        return self.levels(function)["local DRAM"]["metrics"]

    def test_a_chase_has_one(self):
        requests = self.metrics("chase")["open_requests"]
        self.assertEqual((requests["p50"], requests["max"]), (1, 1))

    def test_a_scan_fills_the_buffers(self):
        requests = self.metrics("scan_lines")["open_requests"]
        self.assertEqual((requests["p50"], requests["max"]), (8, 8))

    def test_each_miss_takes_as_long_in_both(self):
        for function in "chase", "scan_lines":
            self.assertBetween(self.metrics(function)["dc_miss"]["mean"], 335, 365)


class Averages(Overlap):
    cpus = "skylake", "icelake", "sapphire"
    kernels = ("7.3",)

    def average(self, function, name):
        return self.report(*self.recording(f"{function}.data"))["whole_run_averages"].get(name)

    def test_misses_in_flight(self):
        self.assertBetween(self.average("chase", "misses_in_flight"), 0.995, 1.05)
        self.assertBetween(self.average("scan_lines", "misses_in_flight"), 7, 8)

    def test_page_walks(self):
        # In the model a walk takes from 40 to 119 cycles.
        self.assertBetween(self.average("chase", "cycles_per_page_walk"), 75, 84)

    def test_l1_miss_rate(self):
        self.assertBetween(self.average("chase", "l1_miss_rate"), 0.9, 1)
        # The second load of a pair starts no miss of its own.
        self.assertBetween(self.average("scan_pairs", "l1_miss_rate"), 0.45, 0.55)

    def test_the_clock_rate(self):
        self.assertBetween(self.average("chase", "clock_ghz"), 2.97, 3.03)
