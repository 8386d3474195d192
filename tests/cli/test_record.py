"""The recorder against this machine's kernel, with the timer so that any machine will do."""

import contextlib
import json
import os
import resource
import shlex
import shutil
import signal
import subprocess
import time

from support.harness import FIXTURES, MEMLENS, Case, compiled, need, output_of, shared

TIMER = ("--backend", "timer", "--user")
NOBODY = 65534


def kill_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


class Live(Case):
    def setUp(self):
        super().setUp()
        self.spin = compiled(FIXTURES / "spin.c", "-O1", "-g", "-pthread")
        self.data = self.dir / "memlens.data"

    def functions(self, *arguments):
        rows = self.report("--by", "function", *arguments)["rows"]
        samples = sum(row["samples"] for row in rows)
        return {row["function"] for row in rows if row["samples"] > 0.1 * samples}

    def start(self, *command):
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=self.dir,
            env=self.env,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.addCleanup(process.wait)
        self.addCleanup(kill_group, process.pid)
        return process

    def start_recorder(self):
        self.record("--dry-run")
        recorder = self.start(MEMLENS, "record", *TIMER, "--", self.spin, 60000)
        while recorder.poll() is None and not (
            self.data.exists() and self.data.stat().st_size > 100000
        ):
            time.sleep(0.05)
        return recorder


class Following(Live):
    def test_threads_and_children(self):
        self.record(*TIMER, "--", "sh", "-c", f"{self.spin} 100 thread; {self.spin} 100 child")
        self.assertEqual(self.functions(), {"spin", "in_thread", "in_child"})
        self.assertEqual(self.data.stat().st_mode & 0o777, 0o600)

    def test_perf_counts_the_same_samples(self):
        for options in (), ("-z",), ("-g",):
            self.record(*TIMER, *options, "--", self.spin, 200, "thread")
            lines = output_of("perf", "script", "-i", self.data, "-G", "-F", "ip,sym").splitlines()
            self.assertEqual(self.report()["recording"]["samples"], len(lines))
            self.assertGreater(sum("in_thread" in line for line in lines), 100)

    def test_a_running_process_with_its_threads_and_descendants(self):
        target = self.start("sh", "-c", f"{self.spin} 60000 thread; true")
        self.start(self.spin, 60000, "child")
        time.sleep(0.2)
        self.record(*TIMER, "-p", target.pid, "--duration", 0.6)
        self.assertEqual(self.functions(), {"spin", "in_thread"})
        self.assertIsNone(target.poll())

    def test_it_ends_with_the_process(self):
        self.record(*TIMER, "-p", self.start(self.spin, 700).pid)
        self.assertEqual(self.functions(), {"spin"})

    def test_delay_duration_and_size(self):
        self.record(
            *TIMER,
            "--delay",
            1,
            "--duration",
            0.3,
            "--",
            "sh",
            "-c",
            f"{self.spin} 50 thread; exec {self.spin} 60000",
        )
        rows = self.report("--by", "function")["rows"]
        self.assertEqual({row["function"] for row in rows} & {"spin", "in_thread"}, {"spin"})
        done = self.record(*TIMER, "--max-size", "100K", "--", self.spin, 60000)
        self.assertIn("--max-size", done.stderr)
        self.assertAlmostEqual(self.data.stat().st_size, 102400, delta=5000)

    def test_run_reports_and_passes_on_the_status(self):
        self.record("--dry-run")
        done = self.memlens(
            "run", *TIMER, "--format", "json", "sh", "-c", f"{self.spin} 100; exit 7", status=7
        )
        self.assertEqual(json.loads(done.stdout)["rows"][0]["function"], "spin")
        self.memlens("run", *TIMER, "-o", "a.HTML", "true")
        self.assertTrue((self.dir / "a.HTML").read_text().startswith("<!DOCTYPE"))

    def test_the_workload_is_as_it_would_be_without_us(self):
        look = [
            "sh",
            "-c",
            "grep -E 'Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd; "
            "cut -d' ' -f5 /proc/self/stat",
        ]
        self.assertEqual(self.record(*TIMER, "--", *look).stdout, output_of(*look))

    def test_the_dry_run_gives_a_command_that_perf_takes(self):
        plan = json.loads(
            self.record(*TIMER, "--dry-run", "--format", "json", "--", self.spin, 100).stdout
        )
        self.assertFalse(self.data.exists())
        output_of(*shlex.split(plan["perf_command"]), cwd=self.dir, env=self.env)
        self.assertEqual(self.functions(), {"spin"})

    def test_planted_lines_come_first(self):
        source = shared("workloads/planted.c")
        planted = compiled(source, "-O2", "-g", "-pthread")
        for name in "chase gather hash bsearch colmajor list_ret icall movsb fs_lock".split():
            self.record(*TIMER, "--no-cache", "--", planted, name)
            line = source.read_text().splitlines()[self.report("--user")["rows"][0]["line"] - 1]
            self.assertRegex(line, f"HOT.* {name} ")


class NothingIsLost(Live):
    def test_signals_finish_the_file(self):
        for number in signal.SIGINT, signal.SIGTERM:
            recorder = self.start_recorder()
            recorder.send_signal(number)
            self.assertEqual(recorder.wait(30), 128 + number)
            self.assertTrue(self.report()["recording"]["complete"])
            self.data.unlink()

    def check_unfinished(self):
        report = self.report()
        self.assertEqual(
            (report["recording"]["backend"], report["recording"]["complete"]), ("timer", False)
        )
        self.assertEqual(report["rows"][0]["function"], "spin")

    def test_a_killed_recorder(self):
        recorder = self.start_recorder()
        recorder.kill()
        recorder.wait()
        self.check_unfinished()

    def test_a_full_disk(self):
        done = self.record(
            *TIMER,
            "--",
            self.spin,
            1000,
            status=1,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (90000, 90000)),
        )
        self.assertIn("cannot write the recording", done.stderr)
        self.check_unfinished()

    def test_the_earlier_recording(self):
        self.data.write_text("earlier")
        self.assertIn("cannot start ./none", self.record(*TIMER, "--", "./none", status=127).stderr)
        self.assertEqual(
            [(path.name, path.read_text()) for path in self.dir.iterdir()],
            [("memlens.data", "earlier")],
        )
        self.record(*TIMER, "--", "true")
        self.assertEqual((self.dir / "memlens.data.old").read_text(), "earlier")

    def test_a_planted_link_is_not_followed(self):
        (self.dir / "victim").write_text("safe")
        self.data.symlink_to("victim")
        (self.dir / "memlens.data.old").symlink_to("victim")
        self.record(*TIMER, "--", "true")
        self.assertEqual((self.dir / "victim").read_text(), "safe")
        self.assertFalse(self.data.is_symlink())

    def test_under_sudo_it_is_the_users(self):
        if os.geteuid():
            self.skipTest("it needs root")
        self.record(*TIMER, "--no-cache", "--", "true", env={"SUDO_UID": "1234", "SUDO_GID": "567"})
        self.assertEqual((self.data.stat().st_uid, self.data.stat().st_gid), (1234, 567))

    def test_an_ordinary_user(self):
        if os.geteuid() or int(open("/proc/sys/kernel/perf_event_paranoid").read()) != 2:
            self.skipTest("it needs root, and perf_event_paranoid 2")
        self.dir.chmod(0o777)
        done = self.record(
            "--backend",
            "timer",
            "--",
            self.spin,
            100,
            user=NOBODY,
            group=NOBODY,
            program=shutil.copy(MEMLENS, self.dir),
        )
        self.assertIn("Only user code", done.stderr)
        self.assertEqual(self.functions(), {"spin"})

    def test_mistakes(self):
        for options in (
            "",
            "-p 1 -a",
            "--period 0 true",
            "--backend x true",
            "--duration x true",
            "-C 8000",
            "--sysfs . true",
            "-o . true",
            "--backend timer --period 5 true",
        ):
            self.record(*options.split(), status=2)
        self.assertIn("no process", self.record("-p", 4194303, status=1).stderr)


class Keeping(Live):
    def test_a_recording_outlives_a_rebuild(self):
        for options, named in ((), True), (("--no-cache",), False), (("--cache-size", "1K"), False):
            shutil.rmtree(self.dir / ".cache", ignore_errors=True)
            app = shutil.copy(self.spin, self.dir / "app")
            self.record(*TIMER, *options, "--", app, 100)
            shutil.copy(compiled(FIXTURES / "sites.c", "-O1", "-g"), app)
            self.assertEqual(self.functions() == {"spin"}, named)

    def test_an_archive_needs_no_other_file(self):
        app = shutil.copy(self.spin, self.dir / "app")
        self.record("--backend", "timer", "--no-cache", "--", app, 200, "thread")
        before = self.report("--by", "line,address")
        self.memlens("archive", "-o", "archive")
        os.unlink(app)
        self.assertEqual(self.report("archive", "--by", "line,address"), before)
        lines = output_of("perf", "script", "-i", self.dir / "archive", "-F", "ip").splitlines()
        self.assertEqual(len(lines), before["recording"]["samples"])

    def test_made_code(self):
        os.unlink(self.record(*TIMER, "--", self.spin, 200, "jit").stdout.strip())
        self.assertEqual(self.functions(), {"JS:*made code.js:7"})

    def test_the_vdso(self):
        self.record(*TIMER, "--", self.spin, 300, "vdso")
        self.assertRegex(
            str(self.report("--image", "[vdso]")["rows"]), r"clock_gettime|\[vdso\]\+0x"
        )

    def test_a_container_has_its_own_files(self):
        inner = [need("unshare"), "--mount", "--map-root-user"]
        if subprocess.run([*inner, "true"], capture_output=True).returncode:
            self.skipTest("this user may not make a mount namespace")
        shutil.copy(compiled(FIXTURES / "sites.c", "-O1", "-g"), self.dir / "app")
        self.record(*TIMER, "--", *inner, "sh", "-c", f"mount --bind {self.spin} app && ./app 500")
        self.assertEqual(self.functions(), {"spin"})

    def test_the_self_test(self):
        self.record("--dry-run")
        checks = self.json("doctor", "--self-test", status=None)["checks"]
        self.assertRegex(  # A busy machine times few loads.
            "".join(check["result"] for check in checks),
            "^(passed){3}(passed|skipped|too few samples){2}(passed|skipped)$",
        )
