"""--allocs leaves every program as it is, and says what it could not follow."""

import os
import re
import shutil
import subprocess

from support.harness import FIXTURES, Case, compiled, missing

RECORD = "--backend", "timer", "--user", "--allocs", "--"
HEAP = FIXTURES / "allocs/heap.c"
ALLOCATOR = FIXTURES / "allocs/allocator.c"


def lines_of(source, mark):
    return [n for n, text in enumerate(source.read_text().splitlines(), 1) if mark in text]


def heap(*flags):
    return compiled(HEAP, "-O1", "-g", "-pthread", *flags)


class Allocs(Case):
    def setUp(self):
        super().setUp()
        if os.uname().machine != "x86_64":
            self.skipTest("the timer gives addresses only on x86-64")

    def names(self, *arguments):
        """The allocating lines of what each in_ function touched. None stands for no name."""
        found = {}
        for row in self.report("--by", "function,object", *arguments)["rows"]:
            if row["function"].startswith("in_") and row["object"] != "[no address]":
                if row["object_kind"] != "stack":
                    found.setdefault(row["function"], set()).add(row["allocation_line"])
        return found

    def line(self, mark):
        return set(lines_of(HEAP, mark))

    def warnings(self):
        report = self.report("--by", "object")
        self.assertNotIn("of every size", " ".join(report["notes"]))
        return " ".join(report["warnings"])

    def test_wrappers_are_skipped_and_other_functions_are_not(self):
        wrappers = """luaM_malloc_ luaM_realloc_ luaM_saferealloc_ luaM_growaux_ sqlite3Malloc
            sqlite3DbMallocRawNN sqlite3DbReallocOrFree sqlite3_malloc64 sqlite3DbStrNDup
            dbMallocRawFinish mallocWithAlarm _PyObject_Malloc zmalloc_usable ngx_palloc ngx_pnalloc
            ztrymalloc_usable_internal ngx_palloc_large g_malloc0_n MemoryContextAllocZero
            ArenaAlloc xreallocarray pool_alloc xstrdup""".split()
        workers = """alloc_node alloc_block allocate_registers allocateBtreePage malloc_stats_print
            realloc_table dealloc list_dealloc regalloc parse_allocation sqlite3PagerAllocPage
            preallocate""".split()
        names = wrappers + workers
        users = {name: f"user{number}" for number, name in enumerate(names)}
        source = self.dir / "wrappers.c"
        source.write_text(
            "#include <stdlib.h>\n#include <time.h>\n"
            + "".join(f"char *{name}(void) {{ return calloc(1, 1 << 22); }}\n" for name in names)
            + "".join(
                f"void {users[name]}(void) {{ volatile char *p = {name}(); unsigned at = 1;\n"
                "for (clock_t end = clock() + CLOCKS_PER_SEC / 40; clock() < end;)\n"
                "for (int i = 0; i < 50000; i++) at = at * 69069 + 1 + p[at >> 10]++; }\n"
                for name in names
            )
            + "int main(void) {"
            + "".join(f"{users[name]}();" for name in names)
            + "}\n"
        )
        expected = {user: user if name in wrappers else name for name, user in users.items()}
        for inlining in "-fno-inline", "-finline-small-functions":
            self.record(*RECORD, compiled(source, "-O1", "-g", inlining))
            found = {
                row["function"]: re.search(r"\((.*)\)", row["object"])[1]
                for row in self.report("--by", "function,object")["rows"]
                if row["object_kind"] == "heap" and row["function"] in expected
            }
            self.assertEqual(found, expected)

    def test_an_allocator_with_four_functions(self):
        library = compiled(ALLOCATOR, "-fno-builtin", "-shared", "-fPIC")
        self.record(*RECORD, heap("-Wl,--no-as-needed", library), "hot")
        rows = self.report("--by", "object")["rows"]
        self.assertEqual({rows[0]["allocation_line"]}, self.line("// Hot"))

    def test_an_allocator_in_the_executable_is_told_of(self):
        for style in "gnu", "sysv":
            self.record(
                *RECORD, heap("-fno-builtin", f"-Wl,--hash-style={style}", ALLOCATOR), "hot"
            )
            self.assertRegex(self.warnings(), r"could not follow heap \(pid \d+\).* its own malloc")

    def test_new_under_each_allocator(self):
        source = FIXTURES / "allocs/new.cc"
        program = compiled(source, "-O1", "-g", "-std=c++17", compiler="g++")
        for library in "", "libjemalloc.so.2", "libtcmalloc_minimal.so.4":
            with self.subTest(library):
                preload = {"LD_PRELOAD": library}
                if subprocess.run(["/bin/true"], env=preload, capture_output=True).stderr:
                    missing(library)
                self.record(*RECORD, program, env=preload)
                rows = self.report("--by", "object", "--function", "hammer*")["rows"]
                self.assertEqual(
                    sorted(row["allocation_line"] for row in rows if row["share"] > 0.05),
                    lines_of(source, "// Named"),
                )

    def test_a_plugin_keeps_its_own_new(self):
        plugin = compiled(FIXTURES / "allocs/plugin.cc", "-shared", "-fPIC", compiler="g++")
        host = self.dir / "host.c"
        host.write_text(
            "#include <dlfcn.h>\n"
            "int main(int n, char **v) { return dlerror() || !dlopen(v[1], RTLD_NOW); }\n"
        )
        self.assertEqual(self.record(*RECORD, compiled(host), plugin).stdout, "the plugin's own\n")

    def test_a_sanitizer_is_left_alone(self):
        program = heap("-fsanitize=address")
        # The script drops the option that the recorder has put there.
        self.record(*RECORD, "env", "ASAN_OPTIONS=detect_leaks=0", program, "hot")
        self.assertRegex(self.warnings(), r"could not follow heap \(pid \d+\).* sanitizer")

    def test_the_top_of_a_coroutines_stack(self):
        for flags in (), ("-fno-asynchronous-unwind-tables",):
            program = compiled(FIXTURES / "allocs/coroutine.c", "-O1", "-g", *flags)
            for caller in (), ("0",), ("0x1000",), ("0x5555555555555555",), ("finish",):
                self.assertEqual(self.record(*RECORD, program, *caller).stdout, "done\n")

    def test_children_that_were_not_followed_are_named(self):
        shutil.copy(heap("-static"), self.dir / "static")
        for name in "bare", "followed", "stranger":
            shutil.copy(heap(), self.dir / name)
        script, missed = "./static; env -i ./bare; ./followed hot", ["static", "bare"]
        if os.getuid() == 0 and shutil.which("setpriv"):
            self.dir.chmod(0o755)
            script += "; setpriv --reuid 65534 ./stranger"
            missed.append("stranger")
        done = self.record(*RECORD, "sh", "-c", script)
        expected = (
            "could not follow " + ", ".join(rf"{name} \(pid \d+\)" for name in missed) + r"\."
        )
        self.assertRegex(done.stderr, expected)
        self.assertRegex(self.warnings(), expected)

    def test_the_program_grows_by_a_few_megabytes(self):
        program = heap()
        plain = int(self.record(*RECORD[:3], "--", program, "usage").stdout)
        self.assertLess(int(self.record(*RECORD, program, "usage").stdout) - plain, 4500)

    def test_mlockall_works_and_locks_a_few_megabytes_more(self):
        program = heap()
        plain = self.record(*RECORD[:3], "--", program, "locked").stdout
        if not plain:
            self.skipTest("this user may not lock memory")
        self.assertLess(int(self.record(*RECORD, program, "locked").stdout) - int(plain), 4500)

    def test_the_log_stays_out_of_core_dumps(self):
        maps = self.record(*RECORD, "cat", "/proc/self/smaps").stdout
        flags = re.findall(r"(?s)memfd:memlens.*?VmFlags:([^\n]*)", maps)
        self.assertEqual(["dd" in each.split() for each in flags], [True])

    def test_replaced_blocks_are_sampled_and_get_no_wrong_name(self):
        done = self.record(*RECORD, heap(), "replace")
        self.assertIn("sampled by size", done.stderr)
        unnamed, blocks = map(int, re.search(r"(\d+) of (\d+) blocks", self.warnings()).groups())
        self.assertLess(0, unnamed)
        self.assertLess(unnamed, blocks)
        self.assertLess(blocks, 200100)
        self.assertLessEqual(self.names()["in_small"], {None} | self.line("After the loop"))

    def test_nothing_is_sampled_in_a_growing_heap_or_with_a_minimum(self):
        for mode, options in ("grow", ()), ("replace", ("--alloc-min", "1")):
            for _ in range(5):  # On a busy machine, the recorder may fall behind.
                done = self.record(*options, *RECORD, heap(), mode)
                self.assertNotIn("sampled", done.stderr)
                if "dropped" not in done.stderr:
                    break
            self.assertEqual(self.names()["in_small"], self.line("After the loop"), done.stderr)

    def test_threads_and_a_bare_fork_in_a_file_and_its_archive(self):
        self.record(*RECORD[:4], "-o", "a", "--", heap(), "crowd")
        expected = {
            "in_small": self.line("// In a thread"),
            "in_kept": self.line("// The parent's"),
            "in_later": self.line("// The child's"),
        }
        self.assertEqual(self.names("a"), expected)
        self.memlens("archive", "a", "-o", "b")
        self.assertEqual(self.names("b"), expected)

    def test_a_stopped_recorder_costs_names_but_gives_no_wrong_one(self):
        self.record(*RECORD, heap(), "stall")
        self.assertEqual(
            self.names(),
            {
                "in_kept": self.line("// Kept"),
                "in_small": {None},
                "in_large": {None},
                "in_later": self.line("// Later"),
            },
        )
        self.assertRegex(self.warnings(), r"\b3\d{5} allocations and frees were dropped")

    def test_a_killed_recorder_keeps_its_names_and_spares_the_program(self):
        self.assertEqual(self.record(*RECORD, heap(), "kill", status=-9).stdout, "survived\n")
        self.assertEqual(self.names(), {"in_kept": self.line("// Hot")})
