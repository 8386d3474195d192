"""Samples are not lost where that can be helped, and CPU time without samples is explained."""

import os
import re
import resource
import shutil
import subprocess
import sys

from support.harness import FIXTURES, MEMLENS, ROOT, Case, compiled, need, output_of
from support.jitdump import Dump

TIMER = "--backend", "timer", "--user"
NOBODY = 65534


def spin():
    return compiled(FIXTURES / "spin.c", "-O1", "-g", "-pthread")


def many_threads():
    return compiled(FIXTURES / "many_threads.c", "-O1", "-pthread")


def on_two_cpus():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


class Priority(Case):
    def need_priority(self):
        probe = "import os; os.nice(-1); os.sched_setscheduler(0, 1, os.sched_param(1))"
        if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
            self.skipTest("this user may not raise a priority")

    def test_many_threads_lose_under_one_percent(self):
        self.need_priority()
        for options in (), ("-g",):
            self.record(*TIMER, *options, "--", many_threads(), preexec_fn=on_two_cpus)
            recording = self.report()["recording"]
            self.assertLess(recording["lost"], recording["samples"] / 100)

    def test_the_command_does_not_inherit_it(self):
        self.need_priority()
        # The nice value and the scheduling policy.
        script = "cut -d' ' -f19,41 /proc/$PPID/stat /proc/self/stat"
        done = self.record(*TIMER, "--", "sh", "-c", script, preexec_fn=lambda: os.nice(3))
        recorder, command = done.stdout.splitlines()
        self.assertEqual(recorder.split()[0], "-20")
        self.assertEqual(command, f"{os.nice(0) + 3} {os.SCHED_OTHER}")

    def test_an_endless_loop_loses_the_real_time_priority(self):
        self.need_priority()
        glib = output_of("pkg-config", "--cflags", "--libs", "glib-2.0").split()
        program = compiled(
            FIXTURES / "raised_loop.c",
            *("-D_GNU_SOURCE", f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}"),
            *(ROOT / "src/record/system/priority.c", *glib),
        )
        self.assertEqual(
            output_of(program).splitlines(),
            ["raised: real time", "child: ordinary", "looping: ordinary", "restored: ordinary"],
        )

    def need_scheduler_statistics(self):
        if not os.path.exists("/proc/self/schedstat"):
            self.skipTest("this kernel keeps no scheduler statistics")

    def test_a_recorder_that_gets_no_cpu_says_so(self):
        self.need_scheduler_statistics()
        self.record("--dry-run")
        # Root gives up its right to a higher priority.
        prefix = [need("setpriv"), "--bounding-set", "-sys_nice"] if os.geteuid() == 0 else []
        command = [*prefix, "prlimit", "--nice=0", "--rtprio=0", MEMLENS, "record", *TIMER]
        command += "--freq", 20000, "--", many_threads()
        done = self.memlens(*command[1:], program=command[0], preexec_fn=on_two_cpus)
        report = self.report()
        for text in done.stderr, " ".join(report["notes"] + report["warnings"]):
            self.assertRegex(text, "waited for a CPU.*CAP_SYS_NICE")
            self.assertNotIn("disk", text)

    def test_a_recorder_that_was_stopped_does_not_blame_the_cpu(self):
        self.need_scheduler_statistics()
        script = f"kill -STOP $PPID; {spin()} 700; kill -CONT $PPID"
        done = self.record(*TIMER, "--freq", 20000, "--", "sh", "-c", script)
        self.assertIn("memlens was suspended", done.stderr)


class Detached(Case):
    """The kernel takes the events away from a process that runs a setuid or unreadable program."""

    def setUp(self):
        super().setUp()
        if os.geteuid() or os.statvfs(self.dir).f_flag & os.ST_NOSUID:
            self.skipTest("it needs root, and a folder that allows setuid")
        self.dir.chmod(0o755)
        shutil.copy(spin(), self.dir / "hidden")

    def missed(self, *arguments):
        """The ms that are said to be missed for this reason, and where."""
        said = self.record("--backend", "timer", *arguments).stderr
        found = re.search(r"(\d+) ms were missed (?:in (\w+), )?because the kernel stops", said)
        self.assertTrue(found, said)
        self.assertIn(found[0], " ".join(self.report()["warnings"]))
        return int(found[1]), found[2]

    def make_setuid(self):
        os.chown(self.dir / "hidden", NOBODY, NOBODY)
        (self.dir / "hidden").chmod(0o4755)

    def test_a_setuid_child(self):
        self.make_setuid()
        for mode in ("--user",), ():
            time, name = self.missed(*mode, "--", "sh", "-c", f"{spin()} 200; ./hidden 500; true")
            self.assertAlmostEqual(time, 500, delta=120)
            self.assertEqual(name, "hidden")

    def test_many_that_are_too_short_to_be_seen(self):
        self.make_setuid()
        script = f"{spin()} 100; for i in $(seq 40); do ./hidden 10; done"
        self.assertAlmostEqual(self.missed("--user", "--", "sh", "-c", script)[0], 400, delta=150)

    def test_one_that_still_runs_at_the_end(self):
        self.make_setuid()
        script = f"{spin()} 50; ./hidden 60000; true"
        self.assertEqual(self.missed("--duration", 1, "--", "sh", "-c", script)[1], "hidden")

    def test_a_program_that_cannot_be_read(self):
        (self.dir / "hidden").chmod(0o711)
        script = f"{spin()} 100; ./hidden 500; true"
        time, name = self.missed("--run-as", NOBODY, "--", "sh", "-c", script)
        self.assertAlmostEqual(time, 500, delta=120)
        self.assertEqual(name, "hidden")


class Complete(Case):
    def test_ordinary_children_and_threads_are_not_missed(self):
        script = f"{spin()} 150 child; {spin()} 150 thread"
        done = self.record(*TIMER, "--", "sh", "-c", script)
        self.assertNotIn("were missed", done.stderr)


class ManyRuntimes(Case):
    """Each JIT process costs descriptors, of which the recorder has few here."""

    LIMIT = 96 + 8 * os.cpu_count()

    # Forks children that each map a jitdump, and exit at once or stay. Then runs a real JIT.
    CROWD = """if True:
        import mmap, os, subprocess, sys
        reader, writer = os.pipe()
        for _ in range(int(sys.argv[3])):
            ready, tell = os.pipe()
            if not os.fork():
                os.close(writer)
                file = open(f"jit-{os.getpid()}.dump", "wb+", buffering=0)
                file.write(open("empty", "rb").read())
                code = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC)
                os.close(tell)
                os._exit(len(os.read(reader, 1)) if sys.argv[1] == "stay" else 0)
            os.close(tell)
            os.read(ready, 1)
            os.close(ready)
            if sys.argv[1] == "exit":
                os.wait()
        subprocess.run([sys.argv[2], "dump"])"""

    def record_crowd(self, script):
        (self.dir / "empty").write_bytes(Dump().bytes)
        (self.dir / "crowd.py").write_text(self.CROWD)
        return self.record(
            *TIMER,
            "--",
            "sh",
            "-c",
            script,
            sys.executable,
            compiled(FIXTURES / "toy_jit.c", "-O1"),
            self.LIMIT,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (self.LIMIT, self.LIMIT)),
        )

    def test_those_that_ended_make_room_and_keep_their_names(self):
        done = self.record_crowd('"$1" dump; rm jit-*; "$0" crowd.py exit "$1" $2')
        self.assertNotIn("was not used", done.stderr)
        rows = self.report("--by", "process,function")["rows"]
        self.assertEqual(sum(row["function"] in ("first", "second") for row in rows), 4)

    def test_one_that_is_passed_over_is_told(self):
        done = self.record_crowd('"$0" crowd.py stay "$1" $2')
        self.assertRegex(done.stderr, r"jitdump of process \d+ was not used.*too many files")
