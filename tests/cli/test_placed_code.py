"""Code is named wherever it lives: in a container, in a memfd, or copied onto huge pages."""

import os
import shutil
import subprocess

from support.harness import FIXTURES, Case, compiled, need, output_of
from support.perfdata import BASE, Recording

SOURCE = FIXTURES / "placed.c"
HOT_LINE = SOURCE.read_text().split("The hot line")[0].count("\n") + 1
TIMER = ("--backend", "timer", "--user")
FLAGS = ("-O1", "-g", "-fno-toplevel-reorder")
HUGE = ("-DPAGE=0x200000", "-Wl,-z,max-page-size=0x200000")


class Placed(Case):
    def assert_named(self):
        row = self.report("--by", "line")["rows"][0]
        self.assertEqual((row["function"], row["line"]), ("work", HOT_LINE))

    def run_and_attach(self, *command):
        self.record(*TIMER, "--", *command)
        self.assert_named()
        shutil.rmtree(self.dir / ".cache")
        with subprocess.Popen([*command, "forever"], stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                self.record(*TIMER, "-p", process.pid, "--duration", "0.3s")
            finally:
                process.kill()
        self.assert_named()

    def test_a_library_in_a_memfd(self):
        library = compiled(SOURCE, *FLAGS, "-shared", "-fPIC")
        self.run_and_attach(compiled(SOURCE, *FLAGS), "memfd", library)

    def test_a_program_copies_a_page_of_itself(self):
        self.record(*TIMER, "--", compiled(SOURCE, *FLAGS), "moved")
        self.assert_named()

    def test_a_program_on_huge_pages(self):
        self.run_and_attach(compiled(SOURCE, *FLAGS, *HUGE, "-no-pie"), "moved")

    def test_a_library_on_huge_pages(self):
        command = (
            compiled(SOURCE, *FLAGS, *HUGE, "-no-pie"),
            "library",
            compiled(SOURCE, *FLAGS, *HUGE, "-shared", "-fPIC"),
        )
        if int(output_of(*command), 16) % 0x200000:
            self.skipTest("this C library does not align libraries to huge pages")
        self.run_and_attach(*command)

    def test_new_code_in_the_place_of_a_library_is_not_the_library(self):
        r = Recording()
        r.comm("app", is_exec=True)
        r.mmap("/app", 0x10000, 0x4000)
        r.mmap("/unloaded.so", BASE, 0x4000)
        for start in 0x11000, BASE + 0x1000:
            r.mmap("//anon", start, 0x1000)
            r.sample(start)
        rows = self.report(r.write(self.dir / "r"), "--by", "image")["rows"]
        self.assertEqual({row["image"] for row in rows}, {"app", "[anon]"})

    def test_a_debug_file_in_a_container(self):
        enter = [need("unshare"), "--map-root-user", "--root"]
        if subprocess.run([*enter, "/", "true"], capture_output=True).returncode:
            self.skipTest("this user may not change its root")
        binary = compiled(SOURCE, *FLAGS, "-static", "-DSTATIC")
        identity = output_of("readelf", "-n", binary).split("Build ID: ")[1].split()[0]
        for place in (
            "opt/app.debug",
            "opt/.debug/app.debug",
            "usr/lib/debug/opt/app.debug",
            f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug",
        ):
            with self.subTest(place):
                root = self.dir / "root"
                for folder in root / "opt", (root / place).parent:
                    os.makedirs(folder, exist_ok=True)
                output_of("objcopy", "--only-keep-debug", binary, root / place)
                link = f"--add-gnu-debuglink={root / place}"
                output_of("objcopy", "--strip-all", link, binary, root / "opt/app")
                self.record(*TIMER, "--", *enter, root, "/opt/app", "here")
                shutil.rmtree(root)
                self.assert_named()
                shutil.rmtree(self.dir / ".cache")
