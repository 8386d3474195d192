"""`record -g` on code without frame pointers. The expected chains are read off the fixtures."""

import collections
import os
import platform
import re
import shutil
import subprocess
import unittest

from cli import test_simulated
from support.binaries import address_of
from support.harness import FIXTURES, Case, compiled, need, output_of

FLAGS = "-O2", "-g", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread"
PLAIN = r"_start;.*;main;repeat;plain;spin"


def stacks(*flags):
    return compiled(FIXTURES / "stacks.c", *FLAGS, *flags)


def folded(case):
    text = case.memlens("export", "--format", "folded").stdout
    costs = collections.Counter()
    for line in text.splitlines():
        chain, cost = line.rsplit(" ", 1)
        costs[chain] += int(cost)
    return costs


@unittest.skipUnless(platform.machine() == "x86_64", "only x86-64 is unwound by tables")
class Unwind(Case):
    def sample(self, *arguments):
        return self.record("--backend", "timer", "--user", "-g", *arguments).stderr

    def assert_chains(self, pattern):
        """Every sample in spin() has such a chain."""
        chains = [chain for chain in folded(self) if chain.endswith("spin")]
        self.assertTrue(chains)
        for chain in chains:
            self.assertRegex(chain, f"^{pattern}$")

    def perf_chains(self):
        text = output_of(
            "perf",
            "script",
            "-F",
            "ip,sym,dso",
            cwd=self.dir,
            env=self.env,
            stdin=subprocess.DEVNULL,
        )
        return [each.strip().splitlines() for each in text.strip().split("\n\n")]

    def test_chains_reach_the_start(self):
        for mode, pattern in {
            "plain": PLAIN,
            "fork": PLAIN,
            "sort": r"_start;.*;main;repeat;sort;.*qsort.*;compare;spin",
            "realigned": r"_start;.*;main;repeat;realigned;spin",
            "signal": r"_start;.*;main;repeat;interrupted;.*raise.*;handler;spin",
            "thread": r"[^;]*(clone|libc)[^;]*;[^;]*;in_thread;repeat;plain;spin",
        }.items():
            with self.subTest(mode):
                self.sample("--", stacks(), mode)
                self.assert_chains(pattern)

    def test_a_library_that_is_loaded_after_an_exec(self):
        self.sample("--", "env", stacks(), "dlopen", stacks("-shared", "-fpic"))
        self.assert_chains(r"_start;.*;main;in_library;repeat;plain;spin")

    def test_stubs_and_the_vdso(self):
        for linker in "bfd", "lld":
            with self.subTest(linker):
                need(f"ld.{linker}")
                program = stacks(f"-fuse-ld={linker}", "-Wl,-z,now")
                self.sample("-o", "perf.data", "--", program, "stubs")
                chains = ["".join(each) for each in self.perf_chains()]
                inside = [i for i, chain in enumerate(chains) if " in_stubs " in chain]
                self.assertGreater(len(inside), 100)
                for chain in chains[inside[0] : inside[-1]]:
                    self.assertIn(" _start ", chain)

    def test_each_kind_of_table(self):
        for flags in (
            ["-fno-asynchronous-unwind-tables"],  # Leaves only .debug_frame.
            ["-fno-asynchronous-unwind-tables", "-gz"],
            ["-Wl,--no-eh-frame-hdr"],
            ["-no-pie"],
        ):
            with self.subTest(flags):
                self.sample("--", stacks(*flags))
                self.assert_chains(PLAIN)

    def test_the_table_of_a_separate_debug_file(self):
        shutil.copy(stacks("-fno-asynchronous-unwind-tables"), self.dir / "app")
        output_of("objcopy", "--only-keep-debug", "app", "app.debug", cwd=self.dir)
        output_of("objcopy", "-g", "--add-gnu-debuglink=app.debug", "app", cwd=self.dir)
        self.sample("--", "./app")
        self.assert_chains(PLAIN)

    def test_frame_pointers_serve_where_there_is_no_table(self):
        # Only at -O0 does gcc give every leaf a frame.
        flags = "-O0", "-g0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer"
        self.sample("--", stacks(*flags))
        costs = folded(self)
        whole = sum(cost for chain, cost in costs.items() if re.fullmatch(PLAIN, chain))
        self.assertGreater(whole / sum(costs.values()), 0.95)

    def test_a_running_process_whose_file_is_deleted(self):
        shutil.copy(stacks(), self.dir / "app")
        with subprocess.Popen([self.dir / "app", "forever"], stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                os.unlink(self.dir / "app")
                self.sample("-p", process.pid, "--duration", "300ms")
            finally:
                process.kill()
        self.assert_chains(PLAIN)

    def test_a_deep_stack_is_completed_but_never_with_another_caller(self):
        said = self.sample("--", stacks(), "deep")
        costs = folded(self)
        total = sum(costs.values())
        bottom = ";main;gradually" + ";descend" * 41 + ";spin"
        # Half of the time is under suddenly(), whose samples cannot be completed.
        share = sum(cost for chain, cost in costs.items() if chain.endswith(bottom)) / total
        self.assertAlmostEqual(share, 0.5, delta=0.25)
        self.assertRegex(said, r"\d+% of the call chains lack their outer calls.* 16 KB")

    def test_trampolines_have_their_names(self):
        for mode, pattern in {
            "signal": r"_start;.*;__restore_rt;handler;spin",
            "fiber": r"(.*;)?__start_context;in_fiber;repeat;plain;spin",
        }.items():
            with self.subTest(mode):
                self.sample("--", stacks("-static"), mode)
                self.assert_chains(pattern)
                self.memlens("archive", "-o", "archive")
                os.rename(self.dir / "archive", self.dir / "memlens.data")
                self.assert_chains(pattern)

    def test_a_cut_that_no_larger_copy_would_mend_names_its_cause(self):
        for mode, cause in ("altstack", "alternate stack"), ("recursion", "innermost 512 frames"):
            with self.subTest(mode):
                said = self.sample("--stack-size", "60K", "--", stacks(), mode)
                self.assertRegex(said, f"lack their outer calls, since .*{cause}")
                self.assertNotIn("--stack-size", said)

    def test_a_larger_copy_holds_a_deep_stack(self):
        said = self.sample("--stack-size", "60K", "--", stacks(), "deep")
        self.assert_chains(r"_start;.*;main;(gradually|suddenly)(;descend)+;spin")
        self.assertNotIn("outer calls", said)

    def test_frame_pointers_lead_past_a_frame_that_is_larger_than_the_copy(self):
        self.sample("--", stacks("-O0", "-fno-omit-frame-pointer"), "large")
        costs = folded(self)
        whole = sum(c for chain, c in costs.items() if "main;repeat;large_frame;spin" in chain)
        self.assertGreater(whole / sum(costs.values()), 0.95)

    def test_kernel_samples_have_both_chains(self):
        if os.geteuid():
            self.skipTest("only root may sample the kernel")
        self.record(
            "--backend",
            "timer",
            "-g",
            "-o",
            "perf.data",
            "--",
            "dd",
            "if=/dev/zero",
            "of=/dev/null",
            "bs=1M",
            "count=3000",
        )
        calls = [chain for chain in self.perf_chains() if "do_syscall_64" in "".join(chain)]
        whole = [chain for chain in calls if "__libc_start_main" in "".join(chain)]
        self.assertGreater(len(whole), 0.8 * len(calls))

    def test_the_file_holds_no_stack_and_opens_in_perf(self):
        said = self.sample("-o", "perf.data", "--", stacks())
        samples = int(re.search(r"wrote ([\d,]+)", said)[1].replace(",", ""))
        chains = self.perf_chains()
        self.assertEqual(len(chains), samples)
        self.assertGreater(sum(" main " in "".join(each) for each in chains), 0.9 * samples)
        self.assertLess((self.dir / "perf.data").stat().st_size, 100_000 + 400 * samples)

    def test_tables_are_the_default_except_for_whole_cpus(self):
        for options, size in {
            "-g -- true": 16384,
            "-g --unwind fp -- true": 8,
            "--stack-size 4K -- true": 4096,
            "-g -a": 8,
            "-a --unwind tables": 16384,
        }.items():
            dry = "record", "--dry-run", "--format", "json", "--sysfs", ".", "--backend", "timer"
            text = self.memlens(*dry, *options.split()).stdout
            self.assertRegex(text, rf'"sample_stack_user": {size}\b', options)

    def test_bad_options(self):
        for options, message in {
            "--unwind lbr": "tables or fp",
            "--stack-size 64K": "from 1K to 60K",
            "--unwind fp --stack-size 8K": "cannot go with",
        }.items():
            done = self.memlens("record", *options.split(), "--", "true", status=2)
            self.assertIn(message, done.stderr)


@unittest.skipUnless(platform.machine() == "x86_64", "the fixture is x86-64")
class Skid(test_simulated.Simulated):
    def test_registers_and_stack_of_different_moments(self):
        """The load is in sampled(), and the interrupt comes in inner(), which it then calls."""
        self.binary = compiled(FIXTURES / "skid.s", "-nostdlib", "-pie")
        at = {name: address_of(self.binary, name) for name in ("outer", "sampled", "inner")}
        # Each function ends in a call and a hlt, so its return address is just before the next.
        words = [0, at["inner"] - 1, 0, 0, at["sampled"] - 1, 0, 0, 0, at["outer"] - 1]
        numbers = at["inner"] + 1, 16, *words
        (self.dir / "stack").write_text(" ".join(f"{number:x}" for number in numbers))
        self.write_script(f"400 user load dram {at['sampled'] + 4:x} 300 0 4 1000")
        for machine in "zen4 kernel=6.12", "skylake", "sapphire", "sapphire kernel=7.1":
            with self.subTest(machine):
                self.record_on(f"cpu={machine} root=1 stack=stack", "-g")
                self.assertEqual(list(folded(self)), ["[synthetic];_start;outer;sampled"])
                report = self.report()
                self.assertEqual(report["rows"][0]["samples"], 400)
                self.assertLess((self.dir / "memlens.data").stat().st_size, 150_000)
