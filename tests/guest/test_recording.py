"""Each way to record, on each CPU with each kernel. One boot makes all the recordings."""

import json
from pathlib import Path

from guest import KERNELS, GuestCase
from support.terminal import Terminal

JOB = """
step() {
    name=$1
    shift
    "$@" >$name.out 2>$name.err
    echo $? >$name.status
}
record() {
    name=$1
    shift
    step $name memlens record -o $name.data "$@"
}
record_as_user() {
    name=$1
    shift
    step $name su user -c "memlens record -o /out/$name.data $*"
}
short="truth 20000 500000"
endless="20000 1000000000"
ln -s truth /bin/bystander
ln -s truth /bin/target
test -d /sys/bus/event_source/devices/ibs_op && backend=ibs || backend=pebs
# Interrupts are far slower here than on hardware. The kernel would keep lowering its limit on the
# sample rate, and each step would depend on those before.
sysctl kernel.perf_cpu_time_max_percent=0

step self-test memlens doctor --self-test --format json
record threads -- truth 20000 300000 2
record user --user -- $short
record chains -g -- $short

sysctl kernel.perf_event_paranoid=3
record_as_user forbidden -- $short
sysctl kernel.perf_event_paranoid=2
record_as_user unprivileged -- $short
record_as_user insisting --backend $backend -- true

bystander $endless &
bystander=$!
record command -- $short

target $endless &
target=$!
echo $target >target.pid
mkdir /sys/fs/cgroup/planted
echo $target >/sys/fs/cgroup/planted/cgroup.procs
sleep 0.1
record pid -p $target --duration 0.4
record cgroup --cgroup planted --duration 0.4
record all -a --duration 0.4
kill $bystander

step top env TERM=vt100 terminal 2 memlens top -p $target --user --by function --ascii
kill $target
"""
TERMINFO = [Path(top, "terminfo/v/vt100") for top in ("/lib", "/usr/share")]


class Recording(GuestCase, Terminal):
    cpus = "zen3", "zen4", "zen5", "skylake", "sapphire"
    kernels = KERNELS
    programs = "truth", "terminal"
    job = JOB

    @classmethod
    def files(cls):
        return {**super().files(), **{path: path for path in TERMINFO if path.exists()}}

    @property
    def backend(self):
        return "ibs" if self.is_amd else "pebs"

    @property
    def ibs_needs_privilege(self):
        return self.is_amd and self.kernel in ("6.1", "6.12")

    def messages(self, step, status=0):
        """What a step of the job printed as errors and notes. Checks its exit status."""
        self.assertEqual(int(self.text(f"{step}.status")), status, self.text(f"{step}.err"))
        return self.text(f"{step}.err")

    def check_truth(self, step, *filters):
        """Checks that a step found the workload's misses, with the model's level and latency."""
        self.messages(step)
        report = self.report(*self.recording(f"{step}.data"), "--by", "function,level", *filters)
        recording = report["recording"]
        self.assertEqual(recording["backend"], self.backend)
        self.assertEqual((recording["complete"], recording["lost"]), (True, 0))
        self.assertEqual(recording["machine"]["cpu"], f"Emulated {self.cpu}")
        self.assertTrue(recording["machine"]["release"].startswith(self.kernel + "."))
        # The kernel's part varies: it allocates the workload's memory.
        first = [row for row in report["rows"] if row["image"] != "vmlinux"][:2]
        self.assertEqual(
            {(row["image"], row["function"], row["level"]) for row in first},
            {("truth", "two", "local DRAM"), ("truth", "one", "local DRAM")},
        )
        self.assertGreater(sum(row["share"] for row in first), 0.6)
        for row in first:
            self.assertEqual((row["loads"], row["load_misses"]), (row["samples"], row["samples"]))
            self.assertBetween(row["metrics"]["dc_miss"]["mean"], 295, 405)

    def check_only_target(self, step):
        self.check_truth(step)
        # The kernel starts a cgroup's events a little before it switches to the cgroup's task, so
        # the task before may get a sample of kernel code.
        places = self.rows(f"{step}.data", "process,image")
        self.assertEqual(
            {(name, row["pid"]) for (name, image), row in places.items() if image != "vmlinux"},
            {("target", int(self.text("target.pid")))},
        )
        self.assertGreater(self.rows(f"{step}.data", "process")["target"]["share"], 0.99)

    def check_no_kernel(self, step):
        images = self.rows(f"{step}.data", "image")
        self.assertIn("truth", images)
        self.assertLessEqual(set(images), {"truth", "libc.so.6", "ld-linux-x86-64.so.2", "[vdso]"})

    def test_a_command(self):
        self.check_truth("command")
        # The bystander ran on the same CPU all the while.
        processes = self.report(*self.recording("command.data"), "--by", "process")["rows"]
        self.assertEqual(processes[0]["process"], "truth")
        self.assertEqual({row["pid"] for row in processes}, {processes[0]["pid"]})

    def test_a_command_has_its_kernel_code(self):
        # The kernel clears 64 MB for the workload.
        rows = self.rows("command.data", "function", "--image", "vmlinux", "--op", "store").values()
        most = max(rows, key=lambda row: row["samples"])
        self.assertRegex(most["function"], "clear|zero|memset|init_pages")

    def test_hits_cost_nothing(self):
        rows = self.rows("command.data", "function,level")
        levels = {level: row for (function, level), row in rows.items() if function == "near_chase"}
        self.assertLess(sum(row["share"] for row in levels.values()), 0.03)
        if self.is_amd:  # PEBS leaves out fast loads.
            self.assertEqual(max(levels, key=lambda level: levels[level]["samples"]), "L1")

    def test_threads(self):
        self.check_truth("threads")
        threads = self.rows("threads.data", "thread", "--comm", "worker-*")
        self.assertEqual(set(threads), {"worker-0", "worker-1"})
        self.assertNotEqual(threads["worker-0"]["tid"], threads["worker-1"]["tid"])
        self.assertBetween(threads["worker-0"]["share"], 0.25, 0.75)

    def test_a_running_process(self):
        self.check_only_target("pid")

    def test_a_cgroup(self):
        self.check_only_target("cgroup")
        follows_processes = "follows the processes" in self.messages("cgroup")
        self.assertEqual(follows_processes, self.is_amd and self.kernel == "6.1")

    def test_the_whole_machine(self):
        self.check_truth("all")
        processes = self.rows("all.data", "process")
        self.assertEqual(processes["target"]["pid"], int(self.text("target.pid")))
        for name in "target", "bystander":
            self.assertBetween(processes[name]["share"], 0.25, 0.75)

    def test_a_comparison_leaves_out_the_recorder(self):
        path = self.out / "all.data"
        own = self.report(path, "--comm", "memlens")["total"]["samples"]
        result = self.json("diff", path, path, "--by", "process", "--top", 0)
        self.assertGreater(own, 0)
        self.assertGreaterEqual(result["recorder_samples"]["before"], own)
        self.assertIn("bystander", str(result["rows"]))
        self.assertNotIn("memlens", str(result["rows"]))

    def test_call_chains(self):
        self.check_truth("chains")
        calls = self.rows("chains.data", "function,caller")
        for function, caller in ("two", "outer"), ("one", "main"):
            cost = sum(row["share"] for (callee, _), row in calls.items() if callee == function)
            self.assertGreater(calls[function, caller]["share"], 0.95 * cost)
        under_main = self.rows("chains.data", "function", "--under", "main")
        self.assertGreater(under_main["two"]["samples"], 0.95 * calls["two", "outer"]["samples"])

    def test_user_code_only(self):
        self.check_truth("user")
        self.check_no_kernel("user")

    def test_a_user_without_privilege(self):
        self.check_no_kernel("unprivileged")
        if not self.ibs_needs_privilege:
            self.check_truth("unprivileged")
            return
        self.assertRegex(self.messages("unprivileged"), "using the timer.*IBS needs privilege")
        # An emulated timer interrupt does not come right after the slow load, so there are no
        # shares to check.
        recording = self.report(*self.recording("unprivileged.data"))["recording"]
        self.assertEqual(recording["backend"], "timer")
        self.assertBetween(recording["samples"] / recording["duration"], 3000, 4100)

    def test_a_user_who_insists_on_the_hardware(self):
        if self.ibs_needs_privilege:
            explanation = "(?s)IBS needs privilege.*paranoid is 2.*run with sudo"
            self.assertRegex(self.messages("insisting", status=1), explanation)
        else:
            self.assertRegex(self.messages("insisting"), f"wrote .* {self.backend} sample")

    def test_a_user_whom_the_kernel_forbids_all_sampling(self):
        self.assertRegex(self.messages("forbidden", status=1), "(?s)paranoid is 3.*paranoid=2")
        self.assertFalse((self.out / "forbidden.data").exists())

    def test_top(self):
        self.messages("top")
        replay = f"cat {self.out / 'top.out'}; read line"
        self.tmux("new-session", "-d", "-x", 120, "-y", 40, replay)
        self.addCleanup(self.tmux, "kill-server")
        screen = self.expect(r"\n--.*\ntruth[ |]+two[ |]+\d.*\ntruth[ |]+one[ |]+\d")
        self.assertIn("ibs_op/" if self.is_amd else "cpu/mem-loads", screen)
        self.assertRegex(screen, r"[1-9][\d,]* samples/s, .* 0 lost")

    def test_the_self_test(self):
        result = json.loads(self.text("self-test.out"))
        self.assertEqual(result["backend"], self.backend)
        self.assertEqual([check for check in result["checks"] if check["result"] != "passed"], [])
        self.assertLessEqual(
            {"right function first", "miss latency", "data addresses", "small against huge pages"},
            {check["name"] for check in result["checks"]},
        )
        self.messages("self-test")

    def test_the_kernel_does_not_complain(self):
        self.assertKernelIsQuiet()


class Zen6(Recording):
    cpus = ("zen6",)
    kernels = ("7.3",)


class IceLake(Recording):
    cpus = ("icelake",)
    kernels = ("6.12",)
