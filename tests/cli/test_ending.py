"""How a recording ends: daemons, children, signals, and trouble with the terminal or stderr."""

import fcntl
import os
import re
import resource
import signal
import subprocess
import termios
import time
from pathlib import Path

from support.harness import FIXTURES, MEMLENS, Case, compiled
from support.terminal import Terminal

TIMER = "--backend", "timer", "--user"


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "Z"


def end(pid):
    if state_of(pid) != "Z":
        os.kill(pid, signal.SIGKILL)


def has_events(pid):
    links = subprocess.run(["ls", "-l", f"/proc/{pid}/fd"], capture_output=True).stdout
    return b"perf_event" in links


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


def pid_in(case, name):
    """Waits for a process to write its id to a file, and ends it with the test."""
    path = case.dir / name
    wait_until(lambda: path.exists() and path.read_text().endswith("\n"))
    pid = int(path.read_text())
    path.unlink()
    case.addCleanup(end, pid)
    return pid


class Descendants(Case):
    def test_a_daemon_is_named_and_left_alone(self):
        script = "setsid sleep 60 >/dev/null 2>&1 & echo $! >daemon; exit 3"
        script = f"{compiled(FIXTURES / 'spin.c', '-O1', '-g', '-pthread')} 20; {script}"
        done = self.record(*TIMER, "--", "sh", "-c", script, status=3)
        daemon = pid_in(self, "daemon")
        self.assertRegex(done.stderr, rf"still running: \w+ \({daemon}\).*--wait-all")
        self.assertIn("still running", " ".join(self.report()["notes"]))
        self.assertNotEqual(state_of(daemon), "Z")

    def test_wait_all_records_a_daemon(self):
        spin = compiled(FIXTURES / "spin.c", "-O1", "-g", "-pthread")
        script = f"(setsid sh -c 'sleep .3; {spin} 100 &' &); exit 3"
        done = self.record(*TIMER, "--wait-all", "--", "sh", "-c", script, status=3)
        self.assertNotIn("still running", done.stderr)
        self.assertEqual(self.report("--by", "function")["rows"][0]["function"], "spin")
        self.assertIn(
            "needs a command", self.memlens("record", "-a", "--wait-all", status=2).stderr
        )

    def test_a_limit_ends_children_and_orphans_but_daemons_only_if_asked(self):
        script = """exec >/dev/null 2>&1
            sleep 60 & echo $! >child
            sleep 60 & kill -STOP $!; echo $! >stopped
            (sleep 60 & echo $! >orphan)
            setsid sleep 60 & echo $! >daemon
            wait"""
        for more in (), ("--wait-all",):
            done = self.record(*TIMER, *more, "--duration", "1", "--", "sh", "-c", script)
            pids = {name: pid_in(self, name) for name in ("child", "stopped", "orphan", "daemon")}
            left = [pid for pid in pids.values() if state_of(pid) != "Z"]
            self.assertFalse(Path(f"/proc/{pids['child']}").exists())
            self.assertEqual(left, [] if more else [pids["daemon"]])
            self.assertEqual(list(map(int, re.findall(r"sleep \((\d+)\)", done.stderr))), left)

    def test_a_parent_may_end_its_children_itself(self):
        script = """trap 'sleep .2; kill -USR1 $child; wait $child; echo $?; exit' TERM
            sleep 60 & child=$!; kill $PPID; wait"""
        done = self.record(*TIMER, "--", "sh", "-c", script, status=None)
        self.assertEqual(int(done.stdout), 128 + signal.SIGUSR1)

    def test_the_command_has_our_group_signals_and_descriptors(self):
        def prepare():
            for name in "CHLD", "QUIT", "TSTP", "XFSZ", "BUS":
                signal.signal(signal.Signals["SIG" + name], signal.SIG_IGN)
            os.close(0)

        # AddressSanitizer would put its own handler in the place of an ignored SIGBUS.
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":handle_sigbus=0"
        for command in (
            ["grep", "-E", "^(Sig(Blk|Ign)|NSpgid|NSsid)", "/proc/self/status"],
            ["ls", "/proc/self/fd"],
        ):
            alone = subprocess.run(command, capture_output=True, text=True, preexec_fn=prepare)
            done = self.record(*TIMER, "--", *command, preexec_fn=prepare)
            self.assertEqual(done.stdout, alone.stdout)


class FailedRecording(Case):
    """The recording ends, and the command goes on."""

    def fail_to_write(self, command, *options, then):
        self.record("--dry-run")
        spin = compiled(FIXTURES / "spin.c", "-O1", "-g", "-pthread")
        done = self.memlens(
            *(command, *TIMER, "--freq", 4000, *options, "--", "sh", "-c", f"{spin} 900; {then}"),
            status=1,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000)),
        )
        self.assertIn("cannot write the recording", done.stderr)
        return done.stdout

    def test_the_command_finishes_without_events_and_run_reports(self):
        look = "sleep .3; ls -l /proc/$PPID/fd | grep -c perf_event; echo finished"
        self.assertRegex(self.fail_to_write("run", then=look), r"(?s)^0\nfinished\n.*spin")

    def test_the_duration_still_holds(self):
        script = "trap 'echo ended; exit' TERM; sleep 60 & wait"
        self.assertEqual(self.fail_to_write("record", "--duration", 3, then=script), "ended\n")

    def test_sigxfsz_still_ends_a_program_that_writes_too_much(self):
        script = "ulimit -c 0; head -c 50000 /dev/zero >large; echo $?"
        self.assertEqual(int(self.fail_to_write("record", then=script)), 128 + signal.SIGXFSZ)

    def test_an_earlier_recording_that_cannot_be_renamed(self):
        (self.dir / "memlens.data").write_text("earlier")
        (self.dir / "memlens.data.old").mkdir()
        done = self.record(*TIMER, "--", "sh", "-c", "sleep .3; echo finished", status=1)
        self.assertEqual(done.stdout, "finished\n")


class Output(Case):
    def start(self, script="echo $$ >command; exec sleep 60", **more):
        self.record("--dry-run")
        recorder = subprocess.Popen(
            [MEMLENS, "record", "--user", "--", "sh", "-c", f"ulimit -c 0; {script}"],
            **{"cwd": self.dir, "env": self.env, "stderr": subprocess.DEVNULL, **more},
        )
        self.addCleanup(recorder.wait)
        self.addCleanup(recorder.kill)
        return recorder, pid_in(self, "command")

    def start_in_terminal(self, *script):
        def prepare():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            for number in signal.SIGHUP, signal.SIGQUIT, signal.SIGINT:
                signal.signal(number, signal.SIG_DFL)

        ours, theirs = os.openpty()
        terminal = self.enter(open(ours, "wb", buffering=0))
        streams = dict(stdin=theirs, stdout=theirs, stderr=theirs)
        recorder, _ = self.start(*script, **streams, start_new_session=True, preexec_fn=prepare)
        os.close(theirs)
        return recorder, terminal

    def enter(self, file):
        self.addCleanup(file.close)
        return file

    def is_complete(self):
        return b"memlens\0\2\0\1\0" in (self.dir / "memlens.data").read_bytes()  # The last record.

    def check(self, recorder, status):
        self.assertEqual((recorder.wait(30), self.is_complete()), (status, True))

    def test_hang_up(self):
        recorder, terminal = self.start_in_terminal()
        terminal.close()
        self.check(recorder, 128 + signal.SIGHUP)

    def test_quit(self):
        recorder, terminal = self.start_in_terminal()
        terminal.write(b"\x1c")
        self.check(recorder, 128 + signal.SIGQUIT)
        recorder, _ = self.start_in_terminal()
        recorder.send_signal(signal.SIGQUIT)
        self.check(recorder, 128 + signal.SIGQUIT)

    def test_a_command_may_survive_the_quit_key(self):
        script = (
            "trap '' QUIT; echo $$ >command; read line; sleep .3; timeout .2 yes >/dev/null; exit 5"
        )
        recorder, terminal = self.start_in_terminal(script)
        terminal.write(b"\x1c\n")
        self.check(recorder, 5)
        self.assertIn("yes", self.memlens("report", "--by", "process").stdout)

    def test_a_command_that_survives_ctrl_c_keeps_the_terminal(self):
        script = "trap '' INT; echo $$ >command; read line; exit $line"
        recorder, terminal = self.start_in_terminal(script)
        wait_until((self.dir / "memlens.data").exists)
        terminal.write(b"\3")
        wait_until(lambda: self.is_complete() and not has_events(recorder.pid))
        with self.assertRaises(subprocess.TimeoutExpired):
            recorder.wait(3.5)  # A command that was told to end gets 3 seconds.
        terminal.write(b"\3")
        terminal.write(b"7\n")
        self.check(recorder, 7)

    def test_sigterm_is_still_passed_on_after_ctrl_c(self):
        recorder, terminal = self.start_in_terminal("trap '' INT; echo $$ >command; exec sleep 60")
        wait_until((self.dir / "memlens.data").exists)
        terminal.write(b"\3")
        wait_until(self.is_complete)
        recorder.terminate()
        self.check(recorder, 128 + signal.SIGTERM)

    def test_a_recorder_that_crashes_stays_until_the_command_ends(self):
        script = "echo $$ >command; sleep .3; kill -BUS $PPID; sleep .5; touch finished"
        recorder, _ = self.start(script)
        self.assertEqual(recorder.wait(30), 1)
        self.assertTrue((self.dir / "finished").exists())

    def test_a_suspended_job(self):
        recorder, command = self.start(preexec_fn=os.setpgrp)
        for last in signal.SIGUSR1, signal.SIGTERM:
            os.killpg(recorder.pid, signal.SIGTSTP)
            wait_until(lambda: state_of(recorder.pid) == state_of(command) == "T")
            recorder.send_signal(last)
            os.killpg(recorder.pid, signal.SIGCONT)
        self.check(recorder, 128 + signal.SIGTERM)

    def test_stderr_is_closed(self):
        script = "echo $$ >command; sleep 1 >/dev/null & exit 4"  # So there is a note to say.
        reader, writer = os.pipe()
        os.close(reader)
        self.check(self.start(script, stderr=writer)[0], 4)
        os.close(writer)
        self.check(self.start(script, preexec_fn=lambda: os.closerange(0, 3))[0], 4)

    def test_stderr_is_full(self):
        reader, writer = os.pipe()
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        recorder, _ = self.start("echo $$ >command; sleep 1 2>&- & exit 4", stderr=writer)
        os.close(writer)
        wait_until(lambda: (self.dir / "memlens.data").exists() and self.is_complete())
        self.assertIn(b"wrote", self.enter(open(reader, "rb")).read())
        self.check(recorder, 4)


class TopEnding(Terminal):
    def test_sigterm_while_live(self):
        self.record("--dry-run")
        script = "echo $PPID >recorder; sleep 60 & echo $! >child; wait"
        self.start(*TIMER, "--", "sh", "-c", script)
        stat = Path(f"/proc/{pid_in(self, 'recorder')}/stat").read_text()
        child = pid_in(self, "child")
        self.expect("q quit")
        os.kill(int(stat.rpartition(") ")[2].split()[1]), signal.SIGTERM)
        self.expect("restored 0")
        self.assertEqual(state_of(child), "Z")

    def test_sigterm_while_browsing(self):
        self.record(*TIMER, "--", compiled(FIXTURES / "spin.c", "-O1", "-g", "-pthread"), 50)
        self.start("memlens.data")
        self.expect("q quit")
        shell = self.tmux("display-message", "-p", "#{pane_pid}").strip()
        top = Path(f"/proc/{shell}/task/{shell}/children").read_text()
        os.kill(int(top), signal.SIGTERM)
        self.expect("restored 0")
