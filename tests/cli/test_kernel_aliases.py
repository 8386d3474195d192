"""Of the kernel's symbols at one address, memlens shows the one that perf shows."""

import random

from support.harness import Case, need, output_of
from support.perfdata import KERNEL, Recording

TEXT = 0xFFFFFFFF9A200000


class Aliases(Case):
    def test_names_are_those_of_perf_script(self):
        choose = random.Random(1)
        lines = [f"{TEXT:x} T _text"]
        recording = Recording()
        recording.kernel_mmap("[kernel.kallsyms]_text", TEXT, 1 << 24, TEXT)
        for i in range(1, 200):
            for k in range(choose.randint(1, 4)):
                name = "_" * choose.randrange(3) + f"f{i}_{k}" + "x" * choose.randrange(5)
                lines.append(f"{TEXT + 64 * i:x} {choose.choice('TtW')} {name}")
            recording.sample(TEXT + 64 * i + 8, misc=KERNEL)
        (self.dir / "kallsyms").write_text("\n".join([*lines, f"{TEXT + 65536:x} T _etext\n"]))
        arguments = recording.write(self.dir / "a"), "--kallsyms", self.dir / "kallsyms"
        script = need("perf"), "script", "-f", "-F", "ip,sym", "-i"
        theirs = output_of(*script, *arguments, env=self.env)
        rows = self.report(*arguments, "--by", "function")["rows"]
        self.assertEqual(len(rows), 199)
        self.assertCountEqual([row["function"] for row in rows], theirs.split()[1::2])
