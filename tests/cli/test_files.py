"""Who owns what memlens writes, which links it follows, and what root keeps to itself."""

import os
import shutil
import stat
import subprocess
import time
from pathlib import Path

from support.binaries import address_of, build_id, recording_of
from support.harness import FIXTURES, MEMLENS, Case, compiled, need, output_of

USER, GROUP, STRANGER, NOBODY = 54321, 54322, 54323, 65534
SUDO = {"SUDO_UID": str(USER), "SUDO_GID": str(GROUP)}
WRITERS = "report", "flame", "export", "export --format pprof", "archive"


class Files(Case):
    def setUp(self):
        super().setUp()
        self.dir.chmod(0o755)
        self.binary = compiled(FIXTURES / "inlines.c", "-O2", "-g")
        self.recording = recording_of(self.binary, [address_of(self.binary, "walk")])
        self.recording.write(self.dir / "memlens.data")
        self.out, self.target = self.dir / "out", self.dir / "target"

    def need_root(self):
        if os.geteuid():
            self.skipTest("it needs root")

    def folder(self, name, owner, mode=0o755):
        (self.dir / name).mkdir(mode)
        os.chown(self.dir / name, owner, owner)
        return self.dir / name

    def link(self, name, target, owner):
        (self.dir / name).symlink_to(target)
        os.lchown(self.dir / name, owner, owner)


class Replacing(Files):
    def test_a_replaced_file_keeps_its_mode(self):
        for command in WRITERS:
            for mode in 0o666, 0o640:
                self.out.write_text("old")
                self.out.chmod(mode)
                self.memlens(*command.split(), "-o", "out", umask=0o077)
                self.assertNotEqual(self.out.read_bytes(), b"old")
                self.assertEqual(stat.S_IMODE(self.out.stat().st_mode), mode, command)

    def test_a_new_archive_is_private_and_a_new_report_is_not(self):
        for command, mode in ("archive", 0o600), ("report", 0o644):
            self.memlens(command, "-o", command, umask=0o022)
            self.assertEqual(stat.S_IMODE((self.dir / command).stat().st_mode), mode)

    def test_the_users_own_link_is_written_through(self):
        (self.dir / "sub").mkdir()
        (self.dir / "sub/link").symlink_to("../target")
        self.out.symlink_to(self.dir / "sub/link")
        for command in WRITERS:
            self.memlens(*command.split(), "-o", "plain")
            for _ in "new", "replaced":
                self.memlens(*command.split(), "-o", "out")
                self.assertTrue(self.out.is_symlink())
                self.assertEqual(self.target.stat().st_size, (self.dir / "plain").stat().st_size)
            self.target.unlink()

    def test_a_loop_of_links_is_an_error(self):
        self.out.symlink_to("out")
        self.assertIn("symbolic links", self.memlens("report", "-o", "out", status=1).stderr)

    def test_devices_and_descriptors_are_written_in_place(self):
        self.assertEqual(self.memlens("export", "-o", "/dev/null").stdout, "")
        self.out.symlink_to("/dev/stdout")
        for name in "/dev/stdout", "/dev/fd/1", "out":
            self.assertIn("walk", self.memlens("export", "-o", name).stdout)
            self.assertIn("regular file", self.memlens("archive", "-o", name, status=2).stderr)


class Sudo(Files):
    def setUp(self):
        super().setUp()
        self.need_root()

    def assert_users(self, *paths):
        for path in paths:
            self.assertEqual((path.stat().st_uid, path.stat().st_gid), (USER, GROUP), path)

    def test_every_output_is_the_users(self):
        for command in WRITERS:
            self.memlens(*command.split(), "-o", "out", env=SUDO)
            self.assert_users(self.out)
            self.out.unlink()

    def test_figures_their_folders_and_gnuplots_own_files_are_the_users(self):
        home, wrapper = self.folder("home", USER), self.dir / "gnuplot"
        real = shutil.which(need("gnuplot"))
        wrapper.write_text(f'#!/bin/sh\ntouch {home}/fonts\nexec {real} "$@"\n')
        wrapper.chmod(0o755)
        env = {**SUDO, "PATH": f"{self.dir}:{os.environ['PATH']}"}
        for top in self.dir / "new", home / "new":
            self.memlens("plot", "-o", top / "figures", env=env)
            self.assertTrue(list(top.glob("figures/*.svg")))
            self.assert_users(top, home / "fonts", *top.rglob("*"))
        self.assertEqual(self.dir.stat().st_uid, 0)

    def test_a_strangers_link_is_not_followed(self):
        self.target.write_text("safe")
        self.link("way", self.folder("elsewhere", USER), STRANGER)
        for env in SUDO, {}:
            for command in WRITERS:
                self.link("out", "target", STRANGER)
                self.memlens(*command.split(), "-o", "out", env=env)
                self.assertEqual(self.target.read_text(), "safe")
                self.out.unlink()
            for command, path in ("report", "way/out"), ("plot", "way"), ("plot", "way/new"):
                said = self.memlens(command, "-o", path, env=env, status=1).stderr
                self.assertIn("another user's symbolic link", said)
        self.assertEqual(os.listdir(self.dir / "elsewhere"), [])

    def test_the_users_link_leads_only_where_the_user_may_write(self):
        home = self.folder("home", USER)
        self.target.write_text("safe")
        self.link("home/mine", "report", USER)
        self.link("home/roots", self.target, USER)
        self.memlens("report", "-o", "home/mine", env=SUDO)
        self.assert_users(home / "report")
        said = self.memlens("report", "-o", "home/roots", env=SUDO, status=1).stderr
        self.assertIn("Permission denied", said)
        self.assertEqual(self.target.read_text(), "safe")


class Cache(Files):
    def setUp(self):
        super().setUp()
        self.need_root()
        self.cache = self.folder("cache", USER)
        self.sudo = {**SUDO, "XDG_CACHE_HOME": str(self.cache)}
        self.spin = compiled(FIXTURES / "spin.c", "-O1", "-g")

    def cached(self, program):
        """Records it, and gives the endings of its files in the user's cache."""
        shutil.rmtree(self.cache / "memlens", ignore_errors=True)
        self.record("--backend", "timer", "--user", "--", program, 100, env=self.sudo)
        self.assertEqual({path.stat().st_uid for path in self.cache.rglob("*")} - {USER}, set())
        return {path.suffix for path in self.cache.rglob(build_id(self.spin) + "*")}

    def test_a_binary_that_only_root_may_read_is_cached_for_root_alone(self):
        for name, folder_mode, mode, endings in (
            ("open", 0o755, 0o755, {""}),
            ("file", 0o755, 0o711, set()),
            ("group", 0o755, 0o750, set()),
            ("folder", 0o700, 0o755, set()),
        ):
            with self.subTest(name):
                app = Path(shutil.copy(self.spin, self.folder(name, 0, folder_mode)))
                app.chmod(mode)
                self.assertEqual(self.cached(app), endings)
                app.unlink()
                rows = self.report("--by", "function", env=self.sudo)["rows"]
                self.assertEqual(rows[0]["function"], "spin")
        roots = self.dir / ".cache/memlens/build-id"
        self.assertEqual((roots.stat().st_uid, stat.S_IMODE(roots.stat().st_mode)), (0, 0o700))

    def test_nor_does_the_user_get_its_debug_file(self):
        output_of("objcopy", "--only-keep-debug", self.spin, "app.debug", cwd=self.dir)
        output_of("objcopy", "-g", "--add-gnu-debuglink=app.debug", self.spin, "app", cwd=self.dir)
        for mode, endings in (0o644, {"", ".debug"}), (0o600, {""}):
            (self.dir / "app.debug").chmod(mode)
            self.assertEqual(self.cached("./app"), endings)


class Helpers(Files):
    def helpers_of(self, pid, mapped):
        """The folders in /proc of its children that have mapped that file, once there are any."""
        for _ in range(500):
            tasks = Path(f"/proc/{pid}/task").glob("*/children")
            children = [Path("/proc", each) for task in tasks for each in task.read_text().split()]
            if found := [each for each in children if str(mapped) in (each / "maps").read_text()]:
                return found
            time.sleep(0.02)
        self.fail("no child process has the file")

    def test_they_are_new_programs_without_privilege(self):
        self.need_root()
        os.mkfifo(self.out)  # The report waits for a reader, with its helpers still running.
        command = [MEMLENS, "report", "-o", "out"]
        with subprocess.Popen(command, cwd=self.dir, env=self.env) as report:
            try:
                for helper in self.helpers_of(report.pid, self.binary):
                    lines = (helper / "status").read_text().splitlines()
                    status = {line.split(":")[0]: line.split()[1:] for line in lines}
                    self.assertEqual(status["Uid"] + status["Gid"], [str(NOBODY)] * 8)
                    self.assertEqual(status["Groups"], [])
                    self.assertEqual(int(status["CapPrm"][0], 16), 0)
                    self.assertEqual(status["NoNewPrivs"], ["1"])
                    forked_without_exec = 0x40
                    flags = int((helper / "stat").read_text().rpartition(")")[2].split()[6])
                    self.assertFalse(flags & forked_without_exec)
            finally:
                report.kill()

    def test_they_read_split_and_shared_files_that_are_private(self):
        private = self.dir / "private"
        private.mkdir(0o700)
        for flags in ["-gsplit-dwarf"], []:
            for name in "app", "other":
                source = FIXTURES / "inlines.c"
                output_of("gcc", "-O2", "-g", *flags, source, "-o", name, cwd=private, umask=0o077)
            if not flags:
                output_of("dwz", "-m", "common", "-r", "app", "other", cwd=private, umask=0o077)
            start = address_of(private / "app", "walk")
            recording_of(private / "app", range(start, start + 64)).write(self.dir / "r")
            rows = self.report("r")["rows"]
            inlined = {call["function"] for row in rows for call in row["inlined"]}
            self.assertEqual(inlined, {"fetch", "fetch_two"})
