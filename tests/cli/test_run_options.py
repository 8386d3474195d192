"""--run-as and --report."""

import json
import os
import pwd
import shutil

from support.harness import BUILD, FIXTURES, MEMLENS, ROOT, Case, compiled, output_of

TIMER = "--backend", "timer", "--user"


class RunAs(Case):
    def as_nobody(self, *arguments, **options):
        if os.geteuid():
            self.skipTest("it needs root")
        # That user may not be able to read the build folder.
        self.dir.chmod(0o755)
        shutil.copy(BUILD / "libmemlens-allocs.so", self.dir)
        program = shutil.copy(MEMLENS, self.dir)
        return self.record(*TIMER, "--run-as", "nobody", *arguments, program=program, **options)

    def test_ids_groups_and_variables(self):
        script = "id; echo $HOME $USER $LOGNAME; grep -E '^(Uid|Gid|CapPrm)' /proc/self/status"
        lines = self.as_nobody("--", "sh", "-c", script, extra_groups=[4, 5]).stdout.splitlines()
        user = pwd.getpwnam("nobody")
        self.assertEqual(
            [line.split() for line in lines],
            [
                output_of("id", "nobody").split(),
                [user.pw_dir, "nobody", "nobody"],
                ["Uid:", *[str(user.pw_uid)] * 4],
                ["Gid:", *[str(user.pw_gid)] * 4],
                ["CapPrm:", "0" * 16],
            ],
        )

    def test_heap_blocks_and_regions_are_named(self):
        program = compiled(FIXTURES / "marked_heap.c", "-O1", "-g", f"-I{ROOT / 'include'}")
        done = self.as_nobody("--allocs", "--", program)
        self.assertNotIn("could not follow", done.stderr)
        self.assertEqual(self.report("--by", "region")["rows"][0]["region"], "chase")
        row = self.report("--by", "object")["rows"][0]
        self.assertEqual(os.path.basename(row["allocation_file"]), "marked_heap.c")

    def test_the_user_reaches_only_the_logs(self):
        script = "readlink ${MEMLENS_REGION_LOG%/*}/*; echo $MEMLENS_REGION_LOG"
        *links, path = self.as_nobody("--", "sh", "-c", script).stdout.splitlines()
        files = [link for link in links if not link.startswith("socket:")]
        self.assertEqual(files, ["/memfd:memlens (deleted)"])
        self.assertFalse(os.path.exists(os.path.dirname(path)))

    def test_mistakes_start_nothing(self):
        done = self.record("--run-as", "no such user", "touch", "ran", status=2)
        self.assertIn("there is no user", done.stderr)
        self.assertIn("needs a command", self.record("--run-as", "root", "-p", 1, status=2).stderr)
        self.assertEqual(os.listdir(self.dir), [])

    def test_only_root_may_become_another_user(self):
        self.dir.chmod(0o777)
        user = {} if os.geteuid() else {"user": "nobody", "program": shutil.copy(MEMLENS, self.dir)}
        done = self.record(*TIMER, "--run-as", "root", "true", status=1, **user)
        self.assertIn("only root may", done.stderr)


class Report(Case):
    def test_standard_output_is_the_programs_alone(self):
        self.record("--dry-run")
        script = f"{compiled(FIXTURES / 'spin.c', '-O1', '-g', '-pthread')} 100; echo mine; exit 7"
        run = "run", *TIMER, "-o", "a.data", "--report"
        self.assertEqual(self.memlens(*run, "out", "sh", "-c", script, status=7).stdout, "mine\n")
        self.assertIn("spin", (self.dir / "out").read_text())
        self.memlens(*run, "out.json", "sh", "-c", script, status=7)
        rows = json.loads((self.dir / "out.json").read_text())["rows"]
        self.assertEqual(rows[0]["function"], "spin")

    def test_it_must_not_replace_the_recording(self):
        done = self.memlens("run", "--report", "./memlens.data", "touch", "ran", status=2)
        self.assertIn("the recording itself", done.stderr)
        self.assertEqual(os.listdir(self.dir), [])
