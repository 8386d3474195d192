"""Compares the interpreter of `record --latency` with the CPU. It needs no privilege."""

import os
import platform
import random
import sys

from support.harness import BUILD, Case, missing, output_of

PYTHON = """
import json, re
table = {}
for i in range(10**9):
    table[str(i * 7919 % 10007)] = re.sub("[13]", "x", json.dumps([i, i / 3]))
"""


class AgainstTheCpu(Case):
    def program(self, name):
        if platform.machine() != "x86_64":
            self.skipTest("the interpreter is for x86-64")
        if "#define HAVE_BPF_PROGRAM" not in (BUILD / "config.h").read_text():
            missing("libbpf or clang")
        return BUILD / "tests" / name

    def test_each_instruction_with_random_and_edge_values(self):
        output = output_of(self.program("check_instructions"), 1, 30)
        self.assertRegex(output, r"\d{3} listed instructions.*\n\d{5} random instructions agree")

    def test_bursts_of_real_programs(self):
        text = self.dir / "text"
        words = [f"{random.Random(i).getrandbits(40):x}" for i in range(5000)]
        text.write_text("\n".join(random.Random(1).choices(words, k=400000)))
        for command in (
            [os.path.realpath(sys.executable), "-c", PYTHON],
            ["gzip", "-9c", text],
            ["sort", "--parallel=1", text],
        ):
            with self.subTest(command=command[0]):
                output = output_of(self.program("check_bursts"), 60, *command)
                self.assertRegex(output, "^60 bursts of .* 0 differ")
