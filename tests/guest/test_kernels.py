"""Finds a planted slowdown between two builds of Linux, in the steps of docs/kernels.md."""

import small_kernels
from guest import GuestCase, boot
from support.harness import output_of

BOOTS = 3
# The small kernel has no sockets, and without them memlens cannot start a command itself.
JOB = """
memlens record -a -o run.data &
until [ -s run.data ]; do sleep 0.1; done
system_calls
kill $!
wait
grep -w _text /proc/kallsyms >text
"""


class TwoKernels(GuestCase):
    cpus = ("zen4",)
    kernels = (small_kernels.SERIES,)
    programs = ("system_calls",)

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.builds = small_kernels.folder()
        for build in "old", "new":
            for run in range(BOOTS):
                out = cls.out / f"{build}{run}"
                boot(cls.cpu, cls.builds / build / "bzImage", JOB, out, cls.files())

    def setUp(self):
        super().setUp()
        self.archives = {"old": [], "new": []}
        for build, archives in self.archives.items():
            for run in range(BOOTS):
                archives.append(f"{build}{run}.archive")
                recording = self.out / f"{build}{run}/run.data", "--symfs", self.root
                vmlinux = self.builds / build / "vmlinux"
                self.memlens("archive", *recording, "--vmlinux", vmlinux, "-o", archives[-1])

    def largest_increase(self, key):
        sides = *self.archives["old"], "--vs", *self.archives["new"]
        comparison = self.json("diff", *sides, "--kernel", "--sort", "difference", "--by", key)
        self.assertEqual(comparison["total"]["verdict"], "regressed")
        first = comparison["rows"][0]
        self.assertIn(first["verdict"], ("regressed", "added"))
        return first

    def test_ibs_recorded_kernels_at_random_addresses(self):
        for build, archives in self.archives.items():
            self.assertEqual(self.report(archives[0])["recording"]["backend"], "ibs")
            linked = output_of("nm", self.builds / build / "vmlinux").splitlines(keepends=True)
            loaded = {self.text(f"{build}{run}/text") for run in range(BOOTS)}
            self.assertTrue(loaded - {"", *linked})

    def test_the_function_is_named(self):
        self.assertEqual(self.largest_increase("function")["function"], small_kernels.FUNCTION)

    def test_the_line_is_named(self):
        row = self.largest_increase("line")
        self.assertEqual(row["function"], small_kernels.FUNCTION)
        self.assertTrue(row["file"].endswith(small_kernels.FILE), row["file"])
        self.assertEqual(row["line"], small_kernels.slow_line_number())
