"""The number of threads changes no digit."""

import re
import shutil

from support.binaries import functions
from support.harness import BUILD, FIXTURES, MEMLENS, ROOT, Case, compiled, need, output_of

MIXES = "load l1=5 l3=3 dram=1 tlb=0.3 requests=3", "store l1=1 dram=1 tlb=0.1", "other"
FORMATS = "text", "html", "json", "csv"
KEYS = (
    "function,address,file,image",
    "process,thread,cpu",
    "caller,region",
    "op,mapping,object,member",
    "page",
    "cacheline",
)
VIEWS = [
    *(f"report a --top 0 --format {each}" for each in FORMATS),
    *(f"report a --top 0 --format csv --by {keys}" for keys in KEYS),
    *(f"report a --top 0 --call-graph={way}" for way in ("callers", "callees")),
    *(f"timeline a --format {each}" for each in FORMATS),
    *(f"diff a b --top 0 --format {each}" for each in FORMATS),
    *(f"sharing a --top 0 --format {each}" for each in FORMATS if each != "csv"),
    *(f"annotate work a --top 0 --format {each}" for each in FORMATS if each != "csv"),
    "report a b --top 0 --format json --op load --function work --time 0.01-9",
    "export a --format samples",
    "export a --format folded",
    "flame a -o out/flame.svg",
    "flame a b -o out/flame.svg",
]


def workload():
    flags = "-O1", "-g", "-fno-omit-frame-pointer", "-pthread", f"-I{ROOT}/include"
    return compiled(FIXTURES / "workers.c", *flags)


class Threads(Case):
    def outputs(self, view, threads):
        """All that a view prints, and the files that it writes."""
        folder = self.dir / "out"
        folder.mkdir()
        done = self.memlens(*view.split(), "--threads", threads)
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        shutil.rmtree(folder)
        self.assertTrue(done.stdout or files, view)
        return {"stdout": done.stdout, "stderr": done.stderr, **files}

    def compare_views(self, *views):
        for view in views:
            with self.subTest(view):
                if view.startswith("plot"):
                    need("gnuplot")
                one, four = self.outputs(view, 1), self.outputs(view, 4)
                differing = [name for name in one | four if one.get(name) != four.get(name)]
                self.assertEqual(differing, [])

    def test_every_view_of_ibs(self):
        listing = output_of("objdump", "-d", workload())
        addresses = re.findall(r"^ +([0-9a-f]+):\t.*\t", listing, re.MULTILINE)
        sites = "".join(f"{at} {MIXES[i % 3]}\n" for i, at in enumerate(addresses))
        for name, options in ("a", ["--cpus", 1, "--processes", 20]), ("b", ["--seed", 2]):
            command = BUILD / "tests/synthesize", "--samples", 20000, "--depth", 3, *options
            output_of(*command, workload(), self.dir / name, input=sites)
        self.compare_views(*VIEWS, "report a b --top 0 --by level,thread,cpu", "plot a -o out")

    def test_every_view_of_ibs_with_histograms_by_level(self):
        """A text report keeps no histograms for its cells, unless it has a filter such as --op."""
        starts = sorted(start for start, _ in functions(workload()).values())
        sites = "".join(f"{at:x} {MIXES[i % 3]}\n" for i, at in enumerate(starts))
        for seed, name in enumerate("ab"):
            command = BUILD / "tests/synthesize", "--samples", 50000, "--seed", seed + 1
            output_of(*command, workload(), self.dir / name, input=sites)
        view = "report a b --top 0 --by function,level"
        self.compare_views(view)
        shared = self.memlens(*view.split(), "--explain").stdout
        own = self.memlens(*view.split(), "--explain", "--op=load,store").stdout
        self.assertIn("p99", shared)
        self.assertEqual(*(text[text.index("\nImage") :] for text in (shared, own)))

    def test_every_thread_of_the_recorder(self):
        """One thread empties the log of allocations, and another reads which pages are huge."""
        self.record("--backend", "timer", "--user", "-g", "--allocs", "--", workload())
        self.assertRegex(self.memlens("report", "--by", "object").stdout, r"workers\.c")

    def test_every_view_of_the_timer(self):
        options = "--backend", "timer", "--user", "--period", 50000, "-g", "--allocs"
        for name in "a", "b":
            self.record(*options, "-o", name, "--", workload())
        by_region = self.memlens("report", "a", "--by", "region,object").stdout
        self.assertRegex(by_region, r"second.*workers\.c")
        # One format of each view will do, as the other test has them all.
        views = (view for view in VIEWS if not view.endswith(("text", "html", "csv")))
        self.compare_views(*views, "report a --top 0 --region second")

    def test_many_samples_and_addresses(self):
        starts = [start + i for start, size in functions(MEMLENS).values() for i in range(size)]
        for count, samples, options in (
            (300, 150000, ["--cpus", 1, "--processes", 50]),
            (90000, 200000, ["--compress"]),
        ):
            sites = "".join(f"{at:x} {MIXES[i % 3]}\n" for i, at in enumerate(starts[:count]))
            for name, seed in ("a", 1), ("b", 2):
                command = BUILD / "tests/synthesize", "--samples", samples, "--seed", seed
                output_of(*command, *options, MEMLENS, self.dir / name, input=sites)
            for view in ["report", "a", "--by", "function,process,cpu"], ["diff", "a", "b"]:
                one, seven = (
                    self.memlens(*view, "--format", "json", "--threads", n).stdout for n in (1, 7)
                )
                self.assertEqual(seven, one)
            report = self.report("a", "--by", "op", "--threads", 2)["recording"]
            self.assertEqual(report["used"] + report["left_out"]["not_memory"], samples)
