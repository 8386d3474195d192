"""What every end-to-end test needs: the programs under test, a scratch folder, and skips."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MEMLENS_BUILD", ROOT / "build")).resolve()
SHARED = Path(os.environ.get("MEMLENS_SHARED", ROOT.parent / "shared"))
MEMLENS = BUILD / "memlens"
FIXTURES = ROOT / "tests" / "fixtures"

_products = tempfile.TemporaryDirectory(prefix="memlens-built-")
os.chmod(_products.name, 0o755)


def missing(tool):
    """Skips the test. In .ci/run, which installs every tool, it fails the test."""
    error = RuntimeError if os.environ.get("MEMLENS_NEED_TOOLS") else unittest.SkipTest
    raise error(f"{tool} is not installed")


def need(program):
    return program if shutil.which(program) else missing(program)


def shared(name):
    if not (SHARED / name).exists():
        raise unittest.SkipTest(f"../shared/{name} is missing")
    return SHARED / name


def output_of(*command, **options):
    """Runs a tool that must succeed, and returns its standard output."""
    if "/" not in str(command[0]):  # A path is of something that we built, which must be there.
        need(command[0])
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
        **options,
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stderr}"
    return done.stdout


@functools.lru_cache(maxsize=None)
def compiled(source, *flags, compiler="gcc"):
    """Builds a program once for the whole run. Copy it before you change it."""
    binary = Path(tempfile.mkdtemp(dir=_products.name)) / Path(source).stem
    binary.parent.chmod(0o755)
    output_of(compiler, source, *flags, "-o", binary)
    return binary


class Case(unittest.TestCase):
    """Runs each test in its own folder, `self.dir`, which is also its home."""

    maxDiff = 2000

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="memlens-test-")
        self.addCleanup(scratch.cleanup)
        self.dir = Path(scratch.name)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("XDG_", "SUDO_", "COLUMNS", "NO_COLOR", "DEBUGINFOD"))
        }
        self.env.update(HOME=str(self.dir), LC_ALL="C.UTF-8")

    def memlens(self, *arguments, status=0, env=None, program=MEMLENS, **options):
        """Runs the product and checks its exit status, unless `status` is None."""
        done = subprocess.run(
            [program, *map(str, arguments)],
            cwd=self.dir,
            env={**self.env, **(env or {})},
            capture_output=True,
            timeout=120,
            **options,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        self.assertNotRegex(done.stderr, "Sanitizer|runtime error|CRITICAL")
        if status is not None:
            self.assertEqual(done.returncode, status, done.stderr)
        return done

    def report(self, *arguments, **options):
        """The JSON report, with every row unless `--top` says otherwise."""
        done = self.memlens("report", "--format", "json", "--top", "0", *arguments, **options)
        return json.loads(done.stdout)

    def json(self, *arguments, **options):
        return json.loads(self.memlens(*arguments, "--format", "json", **options).stdout)

    def record(self, *arguments, **options):
        """Records for real, and skips the test where the kernel forbids all sampling."""
        if not _can_sample():
            self.skipTest("this user may not use perf_event_open here")
        return self.memlens("record", *arguments, **options)


@functools.lru_cache(maxsize=None)
def _can_sample():
    # Asks the kernel, not the product, so that a broken recorder fails and is not skipped.
    return subprocess.run([compiled(FIXTURES / "can_sample.c")]).returncode == 0
