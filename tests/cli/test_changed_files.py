"""Source files and binaries that have changed since they were compiled or recorded."""

import html
import json
import os
import re
import shutil
import time

from support.binaries import functions, recording_of
from support.harness import FIXTURES, compiled, output_of
from support.terminal import Terminal

HEADER = "static inline long item(volatile long *p)\n{\n    return p[3];\n}\n"
SOURCE = """#include "item.h"
long table[9];
__attribute__((noinline)) long work(long *p)
{
    return item(p) + 1;
}
int main(void) { return work(table); }
"""
NEWER, OTHER = "is newer than the binary", "is not the file that was compiled"


class Sources(Terminal):
    def build(self, compiler="gcc"):
        self.built = time.time() - 100
        self.edit("item.h", HEADER, -5)
        self.edit("app.c", SOURCE, -5)
        binary = self.dir / "app"
        output_of(compiler, "-O1", "-gdwarf-5", self.dir / "app.c", "-o", binary)
        os.utime(binary, (self.built, self.built))
        start, size = functions(binary)["work"]
        recording_of(binary, range(start, start + size)).write(self.dir / "memlens.data")

    def edit(self, name, text, age):
        (self.dir / name).write_text(text)
        os.utime(self.dir / name, (self.built + age, self.built + age))

    def page_warnings(self, *command):
        page = self.memlens(*command, "--format", "html").stdout
        data = json.loads(html.unescape(re.search(r'="({&quot;figures[^"]*)"', page)[1]))
        return [frame["warning"] for row in data["rows"] for frame in row["frames"]]

    def assert_warned(self, expected, path="memlens.data"):
        """`expected` is a set of a file's name and what is said of it."""
        for warnings in (
            self.json("annotate", "work", path)["warnings"],
            self.page_warnings("report", path),
            self.page_warnings("report", path, "--by", "own-line"),
            self.page_warnings("diff", path, path, "--by", "line"),
        ):
            found = re.findall(rf"(\w+\.[ch]) ({NEWER}|{OTHER})", " ".join(warnings))
            self.assertEqual(set(found), expected)

    def test_each_view_warns_of_each_file(self):
        self.build()
        self.assert_warned(set())
        for name, text in ("app.c", SOURCE), ("item.h", HEADER):
            self.edit(name, text, 0.25)
            self.assert_warned({(name, NEWER)})
            self.edit(name, "// A comment.\n" + text, -5)
            self.assert_warned({(name, OTHER)})
            self.edit(name, text, -5)

    def test_a_checksum_from_the_compiler_decides(self):
        self.build("clang")
        self.memlens("archive", "-o", "archive")
        for path in "memlens.data", "archive":
            self.edit("item.h", HEADER, 5)
            self.assert_warned(set(), path)
            self.edit("item.h", HEADER.replace("3", "4"), -5)
            self.assert_warned({("item.h", OTHER)}, path)

    def test_an_archive_knows_when_its_binary_was_built(self):
        self.build()
        self.memlens("archive", "-o", "archive")
        (self.dir / "app").unlink()
        self.assert_warned(set(), "archive")
        self.edit("app.c", SOURCE, 5)
        self.assert_warned({("app.c", NEWER)}, "archive")

    def test_the_cache_knows_it_too(self):
        source = shutil.copy(FIXTURES / "spin.c", self.dir)
        output_of("gcc", "-O1", "-g", source, "-o", self.dir / "app")
        os.utime(self.dir / "app", (1000, 1000))
        self.record("--backend", "timer", "--user", "--", "./app", 100)
        (self.dir / "app").unlink()
        self.assertIn(f"spin.c {NEWER}", self.memlens("annotate", "spin").stderr)

    def test_top_warns(self):
        self.build()
        self.edit("item.h", "// A comment.\n" + HEADER, -5)
        self.start("memlens.data")
        self.expect("q quit")
        self.expect(r"item\.h\s+" + OTHER.replace(" ", r"\s+"), "Enter")


class NoBuildId(Terminal):
    def setUp(self):
        super().setUp()
        flags = FIXTURES / "spin.c", "-O1", "-g", "-Wl,--build-id=none"
        self.first, self.second = compiled(*flags), compiled(*flags, "-Dspin=spun")
        self.app = shutil.copy(self.first, self.dir / "app")

    def sample(self, *command):
        self.record("--backend", "timer", "--user", "--", *command)

    def names(self, *options):
        rows = self.report("--by", "function", *options)["rows"]
        return {row["function"] for row in rows if row["named"]} & {"spin", "spun"}

    def test_a_rebuilt_file_gives_no_names_whatever_its_time(self):
        self.sample(self.app, 100)
        shutil.copy(self.second, self.app)
        os.utime(self.app, (1000, 1000))
        self.assertEqual(self.names(), set())
        self.assertIn("has changed since the recording", self.memlens("report").stderr)
        self.assertEqual(self.names("--symfs", "/"), {"spun"})
        self.assertIn("not the file that was recorded", self.memlens("report", "--symfs=/").stderr)

    def test_an_unchanged_file_and_a_later_copy_keep_their_names(self):
        self.sample(self.app, 100)
        self.assertEqual(self.names(), {"spin"})
        self.app.unlink()
        shutil.copy(self.first, self.app)
        os.utime(self.app, (time.time() + 60,) * 2)
        self.assertEqual(self.names(), {"spin"})
        self.assertNotIn("build id", self.memlens("report").stderr)

    def test_a_file_that_is_rebuilt_during_the_recording(self):
        for replace in f"cp {self.second} app", f"cp -p {self.second} new; mv new app":
            shutil.copy(self.first, self.app)
            self.sample("sh", "-c", f"./app 100; {replace}")
            self.assertEqual(self.names(), set(), replace)

    def test_a_file_that_is_built_during_the_recording(self):
        self.sample("sh", "-c", f"cp {self.second} app; ./app 100")
        self.assertEqual(self.names(), {"spun"})

    def test_without_a_checksum_a_fraction_of_a_second_counts(self):
        recording = recording_of(self.app, [functions(self.app)["spin"][0]])
        os.utime(recording.write(self.dir / "memlens.data"), (1000.5, 1000.5))
        for modified, names in (1000.25, {"spin"}), (1000.75, set()):
            os.utime(self.app, (modified, modified))
            self.assertEqual(self.names(), names)
