"""Compares builds of Linux with `memlens compare --kernels`, as a boot script would."""

import json

import small_kernels
from guest import GuestCase, boot
from support.harness import output_of

PASSED, FAILED, TRIPPED, BOOT_OLD, BOOT_NEW = 0, 1, 3, 5, 6
BOOTS_MAX = 20  # memlens must give its verdict after ten of each kernel.
JOB = """
export COLUMNS=100 LC_ALL=C.UTF-8
grep -w _text /proc/kallsyms >text
{compare}
"""
JOB_THAT_RUNS_TWICE = f"""{JOB}
first=$?
cp -R runs runs-before-again
{{compare}} >again 2>&1
echo $? >again-status
exit $first
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class TwoKernels(GuestCase):
    """Boots `old` or `new`, whichever the last exit status asks for, until there is a verdict.

    `boots` lists the build of each boot. What boot N wrote is in the folder `bootN`.
    """

    cpus = ("zen4",)
    kernels = (small_kernels.SERIES,)
    programs = ("system_calls",)
    old = new = None  # Of small_kernels.BUILDS.
    has_vmlinux = False  # Reading it is slow in the emulator, and only source lines need it.

    @classmethod
    def run_job(cls, build, job, name):
        """Boots with the runs so far, as if they were on a disk. Returns the job's exit status."""
        folder = small_kernels.folder() / build
        files, options = cls.files(), "--kernels runs --fail-above 10% -a"
        if cls.has_vmlinux:
            files["/vmlinux"] = folder / "vmlinux"
            options += " --vmlinux /vmlinux"
        if cls.runs.exists():
            files["/out/runs"] = cls.runs
        job = job.format(compare=f"memlens compare {options} -- system_calls")
        out = boot(cls.cpu, folder / "bzImage", job, cls.out / name, files)
        return int((out / "status").read_text())

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        builds = {BOOT_OLD: cls.old, BOOT_NEW: cls.new}
        cls.boots, cls.status, cls.runs = [], BOOT_OLD, cls.out / "runs"
        while cls.status in builds and len(cls.boots) < BOOTS_MAX:
            cls.boots.append(builds[cls.status])
            cls.last = f"boot{len(cls.boots)}"
            job = JOB_THAT_RUNS_TWICE if len(cls.boots) == 2 else JOB
            cls.status = cls.run_job(cls.boots[-1], job, cls.last)
            cls.runs = cls.out / cls.last / "runs"

    def assertEndsWith(self, status):
        log = self.text(f"{self.last}/log")
        self.assertEqual(self.status, status, f"after {self.boots}:\n{log}")
        self.assertIn("needs no more boots", log)

    def archives(self, side):
        build_id = json.loads((self.runs / "compare.json").read_text())[side]["build_id"]
        return sorted((self.runs / build_id).iterdir())


class RebuiltKernel(TwoKernels):
    old, new = "base", "rebuilt"

    def test_the_gate_passes(self):
        self.assertEndsWith(PASSED)

    def test_a_second_run_in_one_boot_adds_nothing(self):
        self.assertIn("already ran in this boot", self.text("boot2/again"))
        self.assertEqual(self.text("boot2/again-status"), self.text("boot2/status"))
        before = contents(self.out / "boot2/runs-before-again")
        self.assertTrue(before and before == contents(self.out / "boot2/runs"))

    def test_a_third_kernel_is_refused(self):
        self.assertEqual(self.run_job("slow", JOB, "third"), FAILED)
        self.assertIn("is neither of the two", self.text("third/log"))
        self.assertTrue(contents(self.runs) == contents(self.out / "third/runs"))


class SlowerKernel(TwoKernels):
    old, new = "base", "slow"
    has_vmlinux = True

    def test_the_gate_trips(self):
        self.assertEndsWith(TRIPPED)

    def test_each_boot_adds_one_run_of_its_kernel(self):
        for side, build in ("old", self.old), ("new", self.new):
            self.assertEqual(len(self.archives(side)), self.boots.count(build))

    def test_ibs_recorded_kernels_at_random_addresses(self):
        for side, build in ("old", self.old), ("new", self.new):
            self.assertEqual(self.report(self.archives(side)[0])["recording"]["backend"], "ibs")
            vmlinux = small_kernels.folder() / build / "vmlinux"
            linked = output_of("nm", vmlinux).splitlines(keepends=True)
            numbers = (number for number, each in enumerate(self.boots, 1) if each == build)
            loaded = {self.text(f"boot{number}/text") for number in numbers}
            self.assertTrue(loaded - {"", *linked})

    def test_the_function_is_named_first(self):
        # The first row of the printed table is the line below the rule.
        self.assertRegex(self.text(f"{self.last}/log"), rf"─\n.*\b{small_kernels.FUNCTION}\b")
        row = self.json("diff", self.runs)["rows"][0]
        self.assertEqual(row["function"], small_kernels.FUNCTION)
        self.assertIn(row["verdict"], ("regressed", "added"))

    def test_the_line_is_named_without_a_vmlinux(self):
        row = self.json("diff", self.runs, "--by", "line")["rows"][0]
        self.assertIn(row["verdict"], ("regressed", "added"))
        self.assertEqual(row["function"], small_kernels.FUNCTION)
        self.assertTrue(row["file"].endswith(small_kernels.FILE), row["file"])
        self.assertEqual(row["line"], small_kernels.slow_line_number())
