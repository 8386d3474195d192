"""From library code back to the user's own line: --by own-line, --own, --under and heap blocks."""

import collections
import csv
import io
import os
import random

from support.binaries import functions, recording_of
from support.harness import FIXTURES, Case, compiled, output_of
from support.perfdata import BASE, CALLCHAIN, RAW, USUAL, Event, ibs_load

IN_USER = 2**64 - 512

# Each function claims, with #line, to come from its file.
OWN = {
    "top": "/home/me/app/main.c",
    "middle": "/home/me/app/engine/middle.c",
    "bundled": "/home/me/app/third_party/zip.c",
    "own_header": "/home/me/app/include/list.h",
    "own_go": "/home/me/app/runtime/loop.go",
    "own_rust": "src/alloc.rs",
}
LIBRARY = {
    "header": "/usr/include/string.h",
    "roundabout": "/usr/bin/../include/stdio.h",
    "container": "/opt/gcc/include/c++/14/bits/hashtable.h",
    "intrinsic": "/opt/llvm/lib/clang/18/include/emmintrin.h",
    "rust_std": "/rustc/59807616e/library/alloc/src/vec/mod.rs",
    "rust_dependency": "/rust/deps/hashbrown-0.15.2/src/raw/mod.rs",
    "debian_std": "/usr/src/rustc-1.85.1/library/core/src/ptr/mod.rs",
    "debian_dependency": "/usr/src/rustc-1.85.1/vendor/hashbrown-0.15.2/src/raw/mod.rs",
    "packaged_std": "/usr/src/debug/rust/library/std/src/rt.rs",
    "crate": "/home/me/.cargo/registry/src/index/serde-1.0.0/src/de.rs",
    "go_std": "/home/me/sdk/go1.22.1/src/runtime/map.go",
    "go_module": "/home/me/go/pkg/mod/example.com/x@v1.0.0/x.go",
}
FILES = {**OWN, **LIBRARY}
LINES = {name: 10 * number for number, name in enumerate(FILES, 1)}


class Planted(Case):
    def build(self, shift=0):
        """`wrapper`, at line 7 of main.c, is all code inlined from a system header."""
        source = "".join(
            f'#line {LINES[name] + shift} "{path}"\n'
            f"long {name}(long *p) {{ return p[{LINES[name]}]; }}\n"
            for name, path in FILES.items()
        )
        source += (
            '#line 3 "/usr/include/peek.h"\n'
            "static inline long peek(volatile long *p) { return *p; }\n"
            f'#line 7 "{OWN["top"]}"\nlong wrapper(long *p) {{ return peek(p); }}\n'
            "int main(void) { return 0; }\n"
        )
        (self.dir / "app.c").write_text(source)
        self.binary = self.dir / f"build{shift}" / "app"
        self.binary.parent.mkdir()
        output_of("gcc", "-O1", "-g", "-fcf-protection=none", self.dir / "app.c", "-o", self.binary)
        self.at = {name: BASE + start for name, (start, _) in functions(self.binary).items()}

    def setUp(self):
        super().setUp()
        self.build()

    def write(self, *stacks, name="a", chains=True):
        """Each is a latency, and then functions from the sampled one out."""
        recording = recording_of(self.binary, [])
        recording.events = (Event(11, 1 << 19, USUAL | RAW | (CALLCHAIN if chains else 0)),)
        for latency, leaf, *callers in stacks:
            chain = [IN_USER, self.at[leaf], *(self.at[each] + 1 for each in callers)]
            recording.sample(self.at[leaf], raw=ibs_load(latency), chain=chain)
        return recording.write(self.dir / name)

    def own_lines(self, *arguments):
        rows = self.report("--by", "own-line", *arguments)["rows"]
        return {(row["own_function"], row["own_line"]): row["cost"] for row in rows}


class OwnLines(Planted):
    def test_random_chains(self):
        generator = random.Random(15)
        stacks = [
            (generator.randint(1, 999), *generator.choices(list(FILES), k=generator.randint(1, 6)))
            for _ in range(400)
        ]
        path = self.write(*stacks)
        self.memlens("archive", path, "-o", "archive")
        self.binary.rename(self.dir / "hidden")
        from_archive = self.own_lines("archive", "--own", "/usr/include")
        (self.dir / "hidden").rename(self.binary)
        self.assertEqual(from_archive, self.own_lines(path, "--own", "/usr/include"))
        rust = {name for name, file in FILES.items() if file.endswith(".rs")}
        for options, own in (
            ([], set(OWN)),
            (["--own", "engine"], {"middle"}),
            (["--own", "*.rs", "--own", "!.cargo"], rust - {"crate"}),
            (["--own", "!third_party/"], set(OWN) - {"bundled"}),
            (["--own", self.binary], set(OWN)),
            (["--own", "gine"], set()),
        ):
            expected = collections.Counter()
            for latency, *chain in stacks:
                nearest = next((name for name in chain if name in own), None)
                expected[nearest, LINES.get(nearest)] += latency
            self.assertEqual(self.own_lines(path, *options), expected, options)
        for name in "middle", "crate":
            report = self.report(path, "--under", name)
            inside = [latency for latency, *chain in stacks if name in chain]
            self.assertEqual(report["total"]["cost"], sum(inside))
            self.assertEqual(report["total"]["samples"], len(inside))

    def test_inlined_frames(self):
        path = self.write((5, "wrapper", "top"), (20, "header", "wrapper", "top"), (100, "top"))
        self.assertEqual(self.own_lines(path), {("wrapper", 7): 25, ("top", LINES["top"]): 100})
        self.assertEqual(self.report(path, "--under", "peek")["total"]["cost"], 25)

    def test_a_misspelled_caller(self):
        done = self.memlens("report", self.write((5, "crate", "middle")), "--under", "midle")
        self.assertIn("Did you mean middle?", done.stderr)

    def test_a_system_library_is_not_the_users(self):
        recording = recording_of(self.binary, [self.at["top"] - BASE], path="/usr/lib/libapp.so.1")
        (self.dir / "usr/lib").mkdir(parents=True)
        self.binary.rename(self.dir / "usr/lib/libapp.so.1")
        arguments = recording.write(self.dir / "a"), "--symfs", "."
        self.assertEqual(list(self.own_lines(*arguments)), [(None, None)])
        self.assertEqual(list(self.own_lines(*arguments, "--own", "libapp*")), [("top", 10)])

    def test_notes_lead_to_the_key_and_to_call_chains(self):
        def notes(*arguments):
            return " ".join(self.report(*arguments)["notes"])

        stacks = (60, "container", "top"), (40, "top")
        self.assertRegex(notes(self.write(*stacks)), "60% .* there, report --by own-line")
        flat = self.write(*stacks, chains=False)
        self.assertRegex(notes(flat), "record with -g, and report --by own-line")
        self.assertRegex(notes(flat, "--by", "own-line"), "60% .* no frame .* Record with -g")
        self.assertIn("with -g", self.memlens("report", flat, "--under", "top", status=1).stderr)
        self.assertNotIn("own-line", notes(self.write((5, "container", "top"), (95, "top"))))

    def test_diff_follows_a_line_that_moved(self):
        before = self.write(*[(100, "container", "middle")] * 50, (9, "crate"), name="a")
        self.build(shift=3)
        after = self.write(*[(200, "rust_std", "middle")] * 50, (9, "header"), name="b")
        rows = self.json("diff", before, after, "--by", "own-line", "--top", 0)["rows"]
        self.assertEqual(
            [(row["own_function"], row["own_line"], row["change"]) for row in rows],
            [("middle", LINES["middle"] + 3, 1), (None, None, 0)],
        )

    def test_exports_and_the_page(self):
        path = self.write((5, "crate", "middle", "top"), (7, "crate", "top"), (9, "crate"))

        def exported(*arguments):
            table = csv.DictReader(io.StringIO(self.memlens("export", path, *arguments).stdout))
            return [(row["own_function"], row["own_file"], row["own_line"]) for row in table]

        expected = [(name, OWN[name], str(LINES[name])) for name in ("middle", "top")]
        self.assertEqual(exported(), [*expected, ("", "", "")])
        self.assertEqual(exported("--under", "middle"), expected[:1])
        folded = self.memlens("export", path, "--format", "folded", "--under", "middle").stdout
        self.assertEqual(folded, "top;middle;crate 5\n")
        (self.dir / "middle.c").write_text("\n" * (LINES["middle"] - 1) + "the_planted_line\n")
        page = self.memlens("report", path, "--by=own-line", "--format=html", "--source-dir", ".")
        self.assertIn("the_planted_line", page.stdout)


class Programs(Case):
    """Real programs, whose marked lines use a library's containers."""

    def setUp(self):
        super().setUp()
        if os.uname().machine != "x86_64":
            self.skipTest("the timer gives addresses only on x86-64")

    def check(self, source, *flags, compiler):
        marks = {
            text.split("// Mark: ")[1]: number
            for number, text in enumerate(source.read_text().splitlines(), 1)
            if "// Mark: " in text
        }
        program = compiled(source, *flags, compiler=compiler)
        self.record("--backend", "timer", "--user", "-g", "--allocs", "--", program)
        rows = self.report("--by", "object", "--under", "*search*")["rows"]
        heap = [row for row in rows if row["object_kind"] == "heap"]
        self.assertEqual({row["allocation_file"] for row in heap}, {str(source)})
        self.assertEqual(heap[0]["allocation_line"], marks["insert"])
        rows = self.report("--by", "own-line", "--under", "*search*")["rows"]
        self.assertEqual((rows[0]["own_file"], rows[0]["own_line"]), (str(source), marks["find"]))
        return marks

    def test_cpp(self):
        source = FIXTURES / "containers.cc"
        for level in "-O0", "-O2":
            marks = self.check(source, level, "-g", compiler="g++")

        def nodes(children):
            for node in children:
                yield node
                yield from nodes(node["children"])

        for direction, holder in ("callees", "search"), ("callers", "main"):
            graph = self.report("--call-graph", direction, "--under", "search")["call_graph"]
            totals = collections.Counter()
            for node in nodes(graph["roots"]):
                if node["function"].startswith(holder) and node["calls"]:
                    self.assertAlmostEqual(sum(c["total"] for c in node["calls"]), node["total"])
                    totals.update({call["line"]: call["total"] for call in node["calls"]})
            self.assertEqual(
                [line for line, _ in totals.most_common()], [marks["often"], marks["seldom"]]
            )

    def test_rust(self):
        self.check(FIXTURES / "containers.rs", "-O", "-g", compiler="rustc")
