"""The number of threads changes no digit."""

from support.binaries import functions
from support.harness import BUILD, MEMLENS, Case, output_of

MIXES = "load l1=5 l3=3 dram=1 tlb=0.3 requests=3", "store l1=1 dram=1 tlb=0.1", "other"


class Threads(Case):
    def test_every_output_is_the_same(self):
        starts = [start + i for start, size in functions(MEMLENS).values() for i in range(size)]
        for count, samples, options in (
            (300, 150000, ["--cpus", 1, "--processes", 50]),
            (90000, 400000, ["--compress"]),
        ):
            sites = "".join(f"{at:x} {MIXES[i % 3]}\n" for i, at in enumerate(starts[:count]))
            for name, seed in ("a", 1), ("b", 2):
                command = BUILD / "tests/synthesize", "--samples", samples, "--seed", seed
                output_of(*command, *options, MEMLENS, self.dir / name, input=sites)
            for view in ["report", "a", "--by", "function,process,cpu"], ["diff", "a", "b"]:
                one, *more = (
                    self.memlens(*view, "--format", "json", "--threads", n).stdout
                    for n in (1, 2, 7)
                )
                self.assertEqual(more, [one, one])
            report = self.report("a", "--by", "op", "--threads", 7)["recording"]
            self.assertEqual(report["used"] + report["left_out"]["not_memory"], samples)
