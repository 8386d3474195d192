"""Runs the unit tests and the end-to-end tests, or those whose names hold the one argument.

Each file of tests/cli runs in a process of its own, two at a time. Like the unit binary, such a
process prints a line for each test that begins with "pass", "FAIL" or "skip".
"""

import collections
import concurrent.futures
import os
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from support.harness import BUILD, ROOT, SHARED

TESTS = Path(__file__).resolve().parent
OUTCOMES = ("pass", "FAIL", "skip")
TIMEOUT = 900
# To keep .ci/run short, a whole run under the sanitizers leaves these out. They spend their time in
# other programs or in real recordings, or repeat with more samples what others cover. Naming one
# runs it.
NOT_SANITIZED = """test_data_live test_diff test_doctor test_install test_latency test_layers
    test_package test_pages test_rates test_raw_faults test_symbols test_threads""".split()
# The longest start first, so that no core waits at the end.
SLOWEST = "test_types", "test_threads", "test_symbols", "test_simulated", "test_unwind"


class LineResult(unittest.TestResult):
    def addSuccess(self, test):
        print("pass", test.id())

    def addSkip(self, test, reason):
        print(f"skip {test.id()}: {reason}")

    def addError(self, test, err):
        super().addError(test, err)
        self.print_failure(test)

    addFailure = addError

    def addSubTest(self, test, subtest, err):
        if err:
            super().addError(subtest, err)
            self.print_failure(subtest)

    def print_failure(self, test):
        print("FAIL", test.id())
        for line in self.errors[-1][1].splitlines():
            print(" ", line)


def run_module(module, name):
    # A background job inherits this as ignored, and would pass that on to what the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.path.insert(0, str(TESTS / "cli"))
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{name}*"]
    loader.loadTestsFromModule(__import__(module)).run(LineResult())


def lines_of(title, command, timeout):
    """What a test process printed, with a failure added if it crashed, leaked or hung."""
    try:
        done = subprocess.run(
            command,
            cwd=ROOT,
            env={**os.environ, "MEMLENS_SHARED": str(SHARED)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return [f"FAIL {title}: {error}"]
    lines = done.stdout.splitlines()
    explained = done.returncode == 1 and any(line.startswith("FAIL ") for line in lines)
    sanitizer = "Sanitizer" in done.stderr or "runtime error" in done.stderr
    if sanitizer or (done.returncode and not explained):
        lines.append(f"FAIL {title}: ended with status {done.returncode}")
    return lines + ["  " + line for line in done.stderr.splitlines()]


def timed_lines_of(title, command, timeout):
    start = time.monotonic()
    return lines_of(title, command, timeout), time.monotonic() - start


def run_commands(commands, workers, timeout):
    """Runs test processes and prints their results. Returns the count of each outcome."""
    total = collections.Counter()
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        results = pool.map(lambda title: timed_lines_of(title, commands[title], timeout), commands)
        for title, (lines, seconds) in zip(commands, results):
            counts = collections.Counter(line.split(" ")[0] for line in lines)
            total += counts
            if ran := sum(counts[outcome] for outcome in OUTCOMES):
                print(f"{title}: {counts['pass']} of {ran} passed, in {seconds:.0f} s")
            for line in lines:
                if not line.startswith("pass "):
                    print(line)
            sys.stdout.flush()
    return total


def print_total(total):
    """Returns whether the run as a whole passed."""
    print(f"{total['pass']} passed, {total['FAIL']} failed, {total['skip']} skipped")
    if not total["pass"] + total["FAIL"]:
        print("No test ran, which counts as a failure.")
    return total["FAIL"] == 0 and total["pass"] > 0


def run_all(name):
    commands = {"unit": [BUILD / "tests" / "unit-tests", name]}
    total = collections.Counter()
    for path in sorted(TESTS.glob("cli/test_*.py"), key=lambda p: (p.stem not in SLOWEST, p)):
        if BUILD.name == "build-sanitize" and path.stem in NOT_SANITIZED and not name:
            print(f"skip {path.stem}: under the sanitizers it runs only when it is named")
            total["skip"] += 1
            continue
        if (
            name not in path.stem
            and name.strip(".").split(".")[-1] not in path.stem + path.read_text()
        ):
            continue
        commands[path.stem] = [sys.executable, "-u", TESTS / "run.py", "--module", path.stem, name]
    return print_total(total + run_commands(commands, 2, TIMEOUT))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--module"]:
        run_module(*sys.argv[2:])
    elif len(sys.argv) > 2 or sys.argv[-1].startswith("-"):
        sys.exit("usage: scripts/test [--sanitize | --sanitize-threads] [NAME]")
    else:
        sys.exit(not run_all("".join(sys.argv[1:])))
