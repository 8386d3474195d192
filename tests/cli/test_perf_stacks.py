"""The recordings of `perf record --call-graph dwarf`, whose stacks are unwound as they are read."""

import platform
import shutil
import subprocess

from support.binaries import functions
from support.harness import FIXTURES, Case, compiled, need
from support.perfdata import (
    CALLCHAIN,
    REGS_USER,
    STACK_USER,
    USUAL,
    Event,
    Recording,
    string,
    words,
)

NO_USER_CHAIN, STACK, TEXT = 1 << 22, 0x7FF000000000, 0x400000


class Stacks(Case):
    def setUp(self):
        super().setUp()
        if platform.machine() != "x86_64":
            self.skipTest("only x86-64 is unwound")
        built = compiled(FIXTURES / "no_frames.c", "-O2", "-g", "-no-pie", "-fomit-frame-pointer")
        self.program = shutil.copy(built, self.dir / "app")

    def folded(self, *arguments):
        lines = self.memlens("export", "--format", "folded", *arguments).stdout.splitlines()
        return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}

    def warnings(self, name="a"):
        return " ".join(self.report(name, "--by", "caller")["warnings"])


class Recorded(Stacks):
    def perf_record(self, *options):
        command = [need("perf"), "record", "-N", "-o", "a", "--all-user", *options, self.program]
        if subprocess.run(command, cwd=self.dir, capture_output=True).returncode:
            self.skipTest(f"perf cannot record with {' '.join(options)} here")

    def check_paths(self, *arguments):
        stacks = self.folded(*arguments)
        paths = {stack for stack in stacks if stack.endswith(";leaf")}
        self.assertGreater(sum(map(stacks.get, paths)), 0.5 * sum(stacks.values()))
        self.assertEqual({stack.split(";")[-2] for stack in paths}, {"middle", "compare"})
        for stack in paths:
            self.assertRegex(stack, r"\b_start;.*;main;(middle|.*qsort.*;compare);leaf$")
        return stacks

    def test_chains_reach_the_start_in_each_view_and_in_an_archive(self):
        self.perf_record("-e", "cpu-clock", "--call-graph", "dwarf")
        stacks = self.check_paths("a", "--threads", 1)
        self.assertEqual(self.folded("a", "--threads", 3), stacks)
        rows = self.report("a", "--by", "caller", "--function", "leaf")["rows"]
        self.assertEqual({row["caller"] for row in rows}, {"middle", "compare"})
        self.assertNotIn("call chains", self.warnings())

        self.memlens("archive", "a", "-o", "b")
        self.program.unlink()
        self.memlens("archive", "b", "-o", "c")
        self.assertEqual(self.folded("c"), stacks)
        self.assertRegex(self.warnings(), "could not be unwound, since a binary is missing.*app")

    def test_the_members_of_a_group_in_a_directory_have_them(self):
        self.perf_record("--threads", "-e", "{cpu-clock,task-clock}:S", "--call-graph", "dwarf")
        self.check_paths("a", "--event", "task-clock")

    def test_a_short_copy_of_the_stack_gets_a_warning(self):
        self.perf_record("-e", "cpu-clock", "--call-graph", "dwarf,512")
        self.assertIn("too little of the stack", self.warnings())

    def test_an_alternate_stack_is_not_blamed_on_perf(self):
        program = compiled(FIXTURES / "stacks.c", "-O2", "-g", "-pthread")
        self.program.write_text(f"#!/bin/sh\nexec {program} altstack\n")
        self.perf_record("-e", "cpu-clock", "--call-graph", "dwarf,16384")
        self.assertIn("alternate stack", self.warnings())
        self.assertNotIn("too little of the stack", self.warnings())


class Planted(Stacks):
    """A function's first instruction has the return address on top of the stack."""

    def write(self, *stacks, precise=0, arch="x86_64", fields=USUAL):
        fields |= CALLCHAIN | REGS_USER | STACK_USER
        r = Recording(Event(0, 0, fields, precise=precise, flags=NO_USER_CHAIN, registers=3 << 7))
        r.features[6] = string(arch)
        r.mmap(self.program, TEXT, 1 << 20)
        at = {name: start for name, (start, _) in functions(self.program).items()}
        for callers in stacks:
            stack = words(*(at[name] + 1 if name in at else name for name in callers))
            r.sample(at["leaf"], chain=(), registers=(STACK, at["leaf"]), stack=stack)
        return r.write(self.dir / "a")

    def test_an_archive_tells_samples_without_a_time_apart(self):
        self.write(["middle", "_start"], ["compare", "_start"], fields=USUAL & ~4)
        expected = {"_start;middle;leaf": 1000, "_start;compare;leaf": 1000}
        self.assertEqual(self.folded("a"), expected)
        self.memlens("archive", "a", "-o", "b")
        self.program.unlink()
        self.assertEqual(self.folded("b"), expected)

    def test_a_precise_sample_keeps_no_chain_that_breaks(self):
        self.assertEqual(list(self.folded(self.write(["middle", 7]))), ["middle;leaf"])
        self.assertIn("no usable unwind table", self.warnings())
        self.write(["middle", 7], ["compare", "_start"], precise=2)
        self.assertEqual(set(self.folded("a")), {"leaf", "_start;compare;leaf"})
        self.assertRegex(self.warnings(), "50% of the call chains .* IBS and PEBS")

    def test_a_chain_past_our_limit_is_not_blamed_on_perf(self):
        self.write(["middle"] * 600)
        self.assertIn("innermost 512 frames", self.warnings())
        self.assertNotIn("too little of the stack", self.warnings())

    def test_another_architecture_gets_a_warning(self):
        self.assertEqual(list(self.folded(self.write(["middle"], arch="aarch64"))), ["leaf"])
        self.assertIn("only x86-64", self.warnings())
