"""The exit status of tests/run.py, and what counts as a skip."""

import os
import shutil
import subprocess
import sys
import unittest
from unittest import mock

from support.harness import ROOT, Case, output_of


class Runner(Case):
    def test_a_run_needs_a_pass_and_no_failure(self):
        tests = self.dir / "tests"
        shutil.copytree(ROOT / "tests/support", tests / "support")
        shutil.copy(ROOT / "tests/run.py", tests)
        for outcomes, status in ("pass skip", 0), ("skip skip", 1), ("pass FAIL", 1), ("", 1):
            lines = "".join(f"echo {outcome} planted\n" for outcome in outcomes.split())
            (tests / "unit-tests").write_text("#!/bin/sh\n" + lines)
            (tests / "unit-tests").chmod(0o755)
            done = subprocess.run(
                [sys.executable, tests / "run.py"],
                env={**self.env, "MEMLENS_BUILD": str(self.dir)},
                capture_output=True,
                text=True,
            )
            self.assertEqual(done.returncode, status, outcomes)
            self.assertIn(f"{outcomes.count('skip')} skipped", done.stdout)

    def test_a_missing_tool_fails_only_in_ci(self):
        for value, error in ("", unittest.SkipTest), ("1", RuntimeError):
            with mock.patch.dict(os.environ, MEMLENS_NEED_TOOLS=value):
                self.assertRaises(error, output_of, "no-such-tool")
                self.assertRaises(FileNotFoundError, output_of, self.dir / "not-built")
