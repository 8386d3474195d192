"""A timer misses threads that are shorter than its period, and must say so."""

import re

from support.harness import FIXTURES, Case, compiled

WARNING = "shorter than the period"


class ShortThreads(Case):
    def warnings(self, *options, arguments=()):
        """Records, and returns the report's warnings, which must agree with the recorder's."""
        program = compiled(FIXTURES / "short_threads.c", "-O1", "-pthread")
        done = self.record("--backend", "timer", "--user", *options, "--", program, *arguments)
        warnings = " ".join(self.report()["warnings"])
        self.assertEqual(WARNING in done.stderr, WARNING in warnings)
        return warnings

    def test_the_warning_gives_a_period_that_finds_them(self):
        warnings = self.warnings("--period", "1000000")
        self.assertIn(WARNING, warnings)
        period = re.search(r"--period (\d+)", warnings)[1]
        self.warnings("--period", period)
        rows = self.report("--by", "function")["rows"]
        self.assertEqual(rows[0]["function"], "work")

    def test_time_that_was_not_to_be_sampled_is_not_missed(self):
        for options in (), ("--delay", "100ms"):
            self.assertNotIn(WARNING, self.warnings(*options, arguments=["kernel"]))

    def test_a_smaller_share_is_told_too(self):
        spin = compiled(FIXTURES / "spin.c", "-O1", "-g", "-pthread")
        short = compiled(FIXTURES / "short_threads.c", "-O1", "-pthread")
        script = f"{spin} 1000; {short}"  # 2,000 threads of 0.1 ms are a sixth of the time.
        done = self.record(*"--backend timer --user --freq 1000 -- sh -c".split(), script)
        missed = re.search(r"(\d+) ms were missed because 200\d threads ended", done.stderr)
        self.assertAlmostEqual(int(missed[1]), 200, delta=150)
