"""Tables and files for other tools: LaTeX, pprof, CSV, and compressed archives."""

import csv
import os
import re

from support.binaries import functions, recording_of
from support.harness import FIXTURES, ROOT, compiled, need, output_of
from support.perfdata import BASE, Recording, ibs_event, ibs_load
from support.terminal import Terminal
from test_gate import INLINING

LOCKED = 1 << 15
AWKWARD = "[a_b%c\\d]]>e&f#g$h{i}~^^M<|--"


class Publishing(Terminal):
    def setUp(self):
        super().setUp()
        self.source, self.binary = self.dir / "app.c", self.dir / "app"
        self.source.write_text(INLINING.format(body="table[2]"))
        output_of("gcc", "-O1", "-g", self.source, "-o", self.binary)
        self.recording = r = recording_of(self.binary, [])
        r.events = (ibs_event(),)
        r.comm(AWKWARD)
        starts = {name: BASE + start for name, (start, _) in functions(self.binary).items()}
        for i in range(300):
            r.sample(starts["first"], raw=ibs_load(100, bits=LOCKED))
            r.sample(starts["second"], raw=ibs_load(50 * (i < 100)))
            r.end_round()
        self.path = r.write(self.dir / "a.data")

    def test_latex_compiles_and_names_stay_text(self):
        view = "--by", "process,function", "--format", "latex"
        tables = self.memlens("report", self.path, *view, "--columns", "share,dc_miss.p99").stdout
        tables += self.memlens("diff", self.path, self.path, *view).stdout
        self.assertIn("first & 85.7\\% & 100 \\\\", tables)
        need("pdflatex")
        need("pdftotext")
        (self.dir / "paper.tex").write_text(
            "\\documentclass{article}\\usepackage[landscape]{geometry}\\usepackage{booktabs}"
            f"\\begin{{document}}\n{tables}\\end{{document}}\n"
        )
        output_of("pdflatex", "-halt-on-error", "-no-shell-escape", "paper", cwd=self.dir)
        text = output_of("pdftotext", "-layout", self.dir / "paper.pdf", "-")
        self.assertRegex(text, r"\[a.b%c\\d\]\]>e&f#g\$h\{i\}")

    def test_columns_of_a_comparison(self):
        view = "diff", self.path, self.path, "--format", "markdown", "--columns"
        table = self.memlens(*view, "verdict,interval").stdout
        self.assertIn("| Function | Verdict | 95% Interval |\n", table)
        self.assertIn("choose from: before after", self.memlens(*view, "x", status=2).stderr)

    def test_samples_have_their_recording_and_inlined_function(self):
        other = self.recording.write(self.dir / "b.data")
        rows = csv.DictReader(
            self.memlens("export", self.path.name, other.name).stdout.splitlines()
        )
        kinds = {(r["recording"], r["function"], r["locked"], r["inlined_function"]) for r in rows}
        sites = ("first", "1", "item"), ("second", "0", "")
        self.assertEqual(kinds, {(name, *site) for name in ("a.data", "b.data") for site in sites})

    def test_a_function_has_each_of_its_samples_exported_once(self):
        for name in "first", "item":  # The second has samples only where it is inlined.
            table = self.memlens("export", self.path, "--function", name).stdout
            rows = csv.DictReader(table.splitlines())
            self.assertEqual([row["function"] for row in rows], ["first"] * 300)

    def test_top_can_search_after_it_showed_an_inlined_function(self):
        self.start(self.path, "--function", "item")
        self.assertNotIn("second:", self.expect(r"(?s)first:2.*q quit"))
        self.expect("second:5", "/", "second", "Enter")

    def test_pprof_reads_cost_samples_and_misses(self):
        need("go")
        self.memlens("export", self.path, "--format", "pprof", "-o", "a.pprof")
        raw = output_of("go", "tool", "pprof", "-raw", self.dir / "a.pprof", env=self.env)
        self.assertRegex(raw, r"cost/cycles\S* samples/count misses/count")
        values = [list(map(int, row)) for row in re.findall(r"(\d+) +(\d+) +(\d+): \d", raw)]
        self.assertEqual([sum(column) for column in zip(*values)], [35000, 600, 400])
        self.assertRegex(raw, r"item \S+app.c:1\b.*\n +first \S+app.c:2\b")

    def test_pprof_has_the_program_first_and_no_control_characters(self):
        r = Recording()
        for program in "/bin/env", "/bin/a\x1b[2J\npp":
            r.comm("name", is_exec=True)
            r.mmap(program, BASE, 4096)
            r.mmap("/lib/libc.so", BASE + 4096, 4096)
        for address in BASE + 4096, BASE + 4097, BASE:
            r.sample(address)
        self.memlens("export", r.write(self.dir / "r"), "--format", "pprof", "-o", "a.pprof")
        raw = output_of("go", "tool", "pprof", "-raw", self.dir / "a.pprof", env=self.env)
        mappings = re.findall(r"(?m)^\d+: \S+ (\S+)", raw.partition("Mappings")[2])
        self.assertEqual(mappings, [r"/bin/a\x1b[2J\x0app", "/lib/libc.so"])
        self.assertIn(r"a\x1b[2J\x0app+0x0", raw)
        self.assertNotIn("\x1b", raw)

    def test_a_compressed_archive(self):
        (self.dir / "piped").write_bytes(self.recording.pipe_bytes())
        for path in self.path, self.dir / "piped", ROOT / "tests/recordings/version-1.data":
            self.memlens("archive", path, "-o", "plain")
            self.memlens("archive", path, "-z", "-o", "packed")
            self.memlens("archive", "packed", "-z", "-o", "again")
            sizes = [os.path.getsize(self.dir / name) for name in ("plain", "packed")]
            self.assertLess(sizes[1], sizes[0])
            for name in "packed", "again":
                for key in "rows", "total", "warnings":
                    self.assertEqual(self.report(name)[key], self.report("plain")[key], key)

    def test_perf_opens_a_compressed_archive(self):
        need("perf")
        self.record(
            "--backend", "timer", "-o", "live", compiled(FIXTURES / "spin.c", "-O1", "-g"), 100
        )
        self.memlens("archive", "live", "-z", "-o", "packed")
        counts = [
            output_of("perf", "script", "-F", "ip", "-i", self.dir / name).count("\n")
            for name in ("live", "packed")
        ]
        self.assertGreater(counts[0], 0)
        self.assertEqual(counts[0], counts[1])
