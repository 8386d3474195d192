"""Data addresses from the timer, and --allocs, on programs that really run."""

import collections
import os

from support.harness import FIXTURES, ROOT, Case, compiled, shared

TIMER = "--backend", "timer", "--user"


def line_of(source, mark):
    return next(n for n, text in enumerate(source.read_text().splitlines(), 1) if mark in text)


def memory():
    return compiled(FIXTURES / "memory.c", "-D_GNU_SOURCE", "-O1", "-g", "-pthread")


class Live(Case):
    def setUp(self):
        super().setUp()
        if os.uname().machine != "x86_64":
            self.skipTest("the timer gives addresses only on x86-64")

    def sharing(self, *command):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("this needs two CPUs")
        self.record(*TIMER, "--", *command)
        rows = self.json("sharing")["rows"]
        return [row for row in rows if row["share"] > 0.02]

    def test_planted_sharing_and_its_controls(self):
        planted = compiled(FIXTURES / "sharing.c", "-D_GNU_SOURCE", "-O2", "-g", "-pthread")
        views = ["sharing"], ["report", "--by", "thread,cpu,function"]
        for name, arguments, kinds in [
            ("neighbouring words", ("add", 1, 1), ["false"]),
            ("neighbouring words, locked", ("lock", 1, 1), ["false"]),
            ("one word", ("lock", 0, 1), ["true"]),
            ("padded", ("add", 16, 1), []),
            ("padded and locked", ("lock", 16, 1), []),
            ("only read", ("read", 1, 1), []),
            ("one CPU", ("lock", 1, 0), []),
        ]:
            found = [row["kind"] for row in self.sharing(planted, *arguments)]
            evidence = [self.memlens(*view).stdout for view in views]
            self.assertEqual(found, kinds, "\n".join([name, *evidence]))

    def test_no_finding_without_evidence(self):
        planted = compiled(shared("workloads/planted.c"), "-O2", "-g", "-pthread")
        for name in "n_table", "n_chase", "n_divide", "n_branch", "chase":
            # The finding takes about 1,000 samples, and a busy machine gives the chase little time.
            self.record(*TIMER, "--freq", 15000 if name == "chase" else 4000, "--", planted, name)
            report = self.report()
            self.assertGreater(report["recording"]["samples"], 100, name)
            titles = [each["title"] for each in report["findings"] if " k_" in each["title"]]
            self.assertRegex(
                " ".join(titles), "^likely a chain .* k_chase" if name == "chase" else "^$"
            )

    def test_two_processes(self):
        self.assertEqual([row["kind"] for row in self.sharing(memory(), "shared")], ["false"])
        self.assertEqual(self.sharing(memory(), "private"), [])

    def test_two_counters(self):
        counters = compiled(ROOT / "examples/counters.c", "-O2", "-g", "-pthread")
        for _ in range(3):  # On a busy machine, both threads may get the same CPU.
            if self.sharing(counters):
                break
        titles = [each["title"] for each in self.report()["findings"]]
        self.assertIn("likely false sharing between stats.received and stats.sent", titles)

    def test_the_array_that_is_read_at_random(self):
        for source, compiler, level in [
            (ROOT / "examples/arrays.c", "gcc", "-O2"),
            (FIXTURES / "arrays.cc", "g++", "-O2"),
            (FIXTURES / "arrays.cc", "g++", "-O1 -fno-inline"),
        ]:
            self.record(
                *TIMER, "--allocs", "--", compiled(source, *level.split(), "-g", compiler=compiler)
            )
            rows = [
                row for row in self.report("--by", "object")["rows"] if row["object_kind"] == "heap"
            ]
            self.assertEqual(
                (rows[0]["allocation_file"], rows[0]["allocation_line"]),
                (str(source), line_of(source, "Read at random")),
            )

    def test_an_address_used_again_through_exec_thread_and_fork(self):
        self.record(*TIMER, "--allocs", "--", "sh", "-c", f"exec {memory()} reuse")
        rows = [row for row in self.report("--by", "object,process")["rows"] if row["share"] > 0.1]
        first, second = (line_of(FIXTURES / "memory.c", mark) for mark in ("// First", "// Second"))
        self.assertEqual(sorted(row["allocation_line"] for row in rows), [first, second, second])

    def test_a_library_that_only_allocated_is_named_after_a_rebuild(self):
        source, library = self.dir / "table.c", self.dir / "libtable.so"
        text = "#include <stdlib.h>\nchar *table(void) { return malloc(1 << 26); }\n"
        source.write_text(text)
        library.write_bytes(compiled(source, "-g", "-shared", "-fPIC").read_bytes())
        (self.dir / "main.c").write_text(
            "char *table(void);\nint main(void) { volatile char *t = table();\n"
            "for (unsigned i = 0; i < 2e7; i++) t[i * 4099 % (1 << 26)]++; }\n"
        )
        self.record(*TIMER, "--allocs", "--", compiled(self.dir / "main.c", library, "-O1"))
        source.write_text("\n\n" + text)
        library.write_bytes(compiled(source, "-g", "-shared", "-fPIC").read_bytes())
        rows = self.report("--by", "object")["rows"]
        row = next(row for row in rows if row["object_kind"] == "heap")
        self.assertEqual((row["allocation_file"], row["allocation_line"]), (str(source), 2))

    def test_a_mapping_that_was_trimmed(self):
        self.record(*TIMER, "--allocs", "--", memory(), "trim")
        row = self.report("--by", "object")["rows"][0]
        self.assertEqual(row["allocation_line"], line_of(FIXTURES / "memory.c", "// Trimmed"))

    def test_mappings_that_mremap_has_changed(self):
        program = compiled(FIXTURES / "remap.c", "-D_GNU_SOURCE", "-O1", "-g")
        for name in "old", "data":
            (self.dir / name).write_bytes(bytes(4 << 20))
        for how, old, new in [
            ("grown", None, "[anon]"),
            ("moved", None, "[anon]"),
            ("moved-in-child", None, "[anon]"),
            ("onto-file", "old", "[anon]"),
            ("onto-stack", "[thread stack]", "[anon]"),
            ("data", None, "data"),
            ("data-onto-file", "old", "data"),
        ]:
            with self.subTest(how):
                start = self.record(*TIMER, "--", program, how).stdout.strip()
                for key in "object", "mapping":
                    rows = self.report("--by", f"function,{key}")["rows"]
                    counts = collections.defaultdict(collections.Counter)
                    for row in rows:
                        if row[key] not in ("[no address]", "[stack]"):
                            counts[row["function"]][os.path.basename(row[key])] += row["samples"]
                    self.assertLessEqual(set(counts["in_old"]), {old, "[unknown]"})
                    self.assertLessEqual(set(counts["in_new"]), {new, "[unknown]"})
                    self.assertGreater(counts["in_new"][new], 2 * counts["in_new"]["[unknown]"])
                    self.assertEqual(counts["in_old"][old] > 0, old is not None)
                if new == "[anon]":
                    row = next(r for r in rows if (r["function"], r["mapping"]) == ("in_new", new))
                    self.assertEqual((row["mapping_start"], row["mapping_size"]), (start, 4 << 20))

    def test_a_threshold_is_kept_and_stated(self):
        self.record(*TIMER, "--alloc-min", "1K", "--", memory(), "reuse")
        report = self.report("--by", "object")
        self.assertEqual(report["rows"][0]["object_kind"], "other")
        self.assertIn("1024 bytes or more", " ".join(report["notes"]))

    def test_a_threads_stack(self):
        self.record(*TIMER, "--", memory(), "stack")
        row = self.report("--by", "object")["rows"][0]
        self.assertEqual((row["object"], row["object_kind"]), ("[thread stack]", "stack"))
