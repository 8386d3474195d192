"""Record and report through the simulated PMU. tests/support/pmu/simulator.h describes it."""

import itertools
import json
import os
import subprocess

from support.binaries import address_of
from support.harness import BUILD, FIXTURES, Case, compiled

SIMULATED = BUILD / "tests" / "memlens-simulated"
AMD = ["zen2", "zen3", "zen4", "zen5"]
INTEL = ["ivybridge", "broadwell", "skylake", "sapphire", "alderlake", "granite", "lunarlake"]
KERNELS = ["6.1", "6.12", "7.1"]

# Enough to wrap every ring. Each count is a multiple of the number of CPUs.
SCRIPT = """\
400 child load dram {hot} 300 0 4 1000
24000 user load dram {hot} 300 25 4 1000
4000 user load l2 {warm} 12 0 1 2000
800 user load l1 {warm} 40 0 0 2000
1200 user store dram {writes} 0 0 2 3000
2000 user other l1 {warm} 0 0 0 0
600 kernel load l3 100 60 0 1 4000
3000 stranger load dram {warm} 999 0 1 5000"""


class Simulated(Case):
    def setUp(self):
        super().setUp()
        self.binary = compiled(
            FIXTURES / "sites.c", "-O1", "-g", "-pie", "-fpie", "-fcf-protection=none"
        )
        os.mkfifo(self.dir / "done")
        self.write_script(SCRIPT, "hot", "warm", "writes")

    def write_script(self, text, *names):
        (self.dir / "script").write_text(
            text.format(**{n: f"{address_of(self.binary, n):x}" for n in names})
        )

    def simulate(self, machine, *arguments, status=0):
        settings = f"binary={self.binary} script=script {machine}"
        return self.memlens(
            *arguments, program=SIMULATED, env={"MEMLENS_SIMULATE": settings}, status=status
        )

    def record_on(self, machine, *options, status=0):
        return self.simulate(
            machine + " done=done",
            "record",
            "--no-cache",
            *options,
            "--",
            "cat",
            "done",
            status=status,
        ).stderr

    def plan(self, machine, *options):
        return json.loads(
            self.simulate(machine, "record", "--dry-run", "--format", "json", *options).stdout
        )

    def summary(self):
        """Samples and cost by function, of each part of the report."""
        report = self.report("--by", "function")
        self.assertTrue(report["recording"]["complete"] and report["recording"]["synthetic"])
        self.assertEqual(report["recording"]["lost"], 0)
        parts = [report, *report["other_pmus"]]
        tables = [{} for _ in parts]
        for table, part in zip(tables, parts):
            for row in part["rows"]:
                name = row["function"] if row["image"] == "sites" else "kernel"
                samples, cost = table.get(name, (0, 0))
                table[name] = samples + row["samples"], row["cost"] and cost + row["cost"]
        return parts, tables

    def check_ibs(self, kernel_too, stranger=False):
        [report], [rows] = self.summary()
        expected = {
            "hot": (24400, 24400 * 300 + 24000 * 25),
            "writes": (1200, None),
            "warm": (4800 + 3000 * stranger, 4000 * 12 + 3000 * 999 * stranger),
        }
        self.assertEqual(rows, {**expected, **({"kernel": (600, 36000)} if kernel_too else {})})
        self.assertEqual(report["recording"]["left_out"]["not_memory"], 2000)
        self.assertEqual(report["recording"]["events"][0]["period_unit"], "ops")
        self.assertEqual(report["metrics"]["open_requests"]["p50"], 4)
        self.assertEqual(report["total"]["store_misses"], 1200)

    def check_timer(self, kernel_too):
        [report], [rows] = self.summary()
        expected = {"hot": 24400, "warm": 4800, "writes": 1200}
        self.assertEqual(rows.pop("kernel", None), (600, None) if kernel_too else None)
        self.assertEqual(report["total"]["cpu_time"], 600 * 250000 if kernel_too else None)
        self.assertEqual(report["recording"]["backend"], "timer")
        self.assertEqual(rows, {name: (count, count * 250000) for name, count in expected.items()})


class Matrix(Simulated):
    def test_amd(self):
        for cpu, kernel, root in itertools.product(AMD, KERNELS, (1, 0)):
            with self.subTest(cpu=cpu, kernel=kernel, root=root):
                said = self.record_on(f"cpu={cpu} kernel={kernel} root={root}")
                if root or kernel == "7.1":
                    self.check_ibs(root)
                    self.assertEqual("samples each CPU" in said, kernel == "6.1")
                    self.assertEqual("swfilt" in said, not root)
                else:
                    self.check_timer(False)
                    self.assertRegex(
                        said, "using the timer.*perf_event_paranoid is 2\n  run with sudo.*=0"
                    )

    def test_intel(self):
        for cpu, root in itertools.product(INTEL, (1, 0)):
            with self.subTest(cpu=cpu, root=root):
                self.record_on(
                    f"cpu={cpu} root={root} kernel={'6.1' if cpu == 'skylake' else '6.12'}"
                )
                parts, tables = self.summary()
                n = 2 if cpu in ("alderlake", "lunarlake") else 1
                # The simulator's instruction latency is 7 more, and 24,000 loads miss the TLB.
                walks = 0 if cpu in ("ivybridge", "broadwell", "skylake") else 24000 * 7
                expected = {
                    "hot": (24400 // n, (24400 * 300 + walks) // n),
                    "warm": (800 // n, None),
                    "writes": (1200 // n, None),
                    **({"kernel": (600 // n, 36000 // n)} if root else {}),
                }
                self.assertEqual(tables, [expected] * n)
                first = parts[0]
                self.assertEqual(
                    (first["recording"]["backend"], first["recording"]["threshold"]), ("pebs", 30)
                )
                self.assertEqual([part["total"]["store_misses"] for part in parts], [1200 // n] * n)
                instruction = first["metrics"]["instr_latency"]
                self.assertEqual(
                    instruction and instruction["max"], None if cpu in INTEL[:3] else 307
                )
                pmu = first["recording"]["events"][0]["pmu"]
                self.assertEqual(
                    first["whole_run_averages"],
                    {
                        "cycles_per_page_walk": None if cpu == "ivybridge" else 40,
                        "misses_in_flight": 2.5,
                        "clock_ghz": (2 if pmu == "cpu_atom" else 3) if root else None,
                        "l1_miss_rate": None if cpu == "ivybridge" else 0.02,
                    },
                )

    def test_ivy_bridge_gives_loads_and_stores_equal_turns(self):
        # Linux's merge_sched_in stops at the first event whose counter is taken, and
        # perf_rotate_context then moves the first event to the end.
        counter_of = {0x01CD: 3, 0x02CD: 3, 0x0148: 2, 0x01000148: 2}
        events = self.plan("cpu=ivybridge", "-a")["events"]
        configs = [event["config"] for event in events if event["pmu"] == "cpu"]
        turns = dict.fromkeys(counter_of, 0)
        for first in range(len(configs)):
            taken = set()
            for config in configs[first:] + configs[:first]:
                if counter_of[config] in taken:
                    break
                taken.add(counter_of[config])
                turns[config] += 1
        self.assertEqual(list(turns.values()), [2, 2, 2, 2])

    def test_a_virtual_machine(self):
        for root in 1, 0:
            self.assertIn("hypervisor", self.record_on(f"cpu=vm root={root}"))
            self.check_timer(root)
        self.assertIn("hypervisor", self.record_on("cpu=vm", "--backend", "ibs", status=1))

    def test_strict_distributions(self):
        for cpu, level in itertools.product(("zen4", "sapphire", "vm"), (3, 4)):
            said = self.record_on(f"cpu={cpu} root=0 paranoid={level}", status=1)
            self.assertRegex(
                said, f"perf_event_paranoid is {level}\n  run with sudo, or: sudo sysctl"
            )
        self.record_on("cpu=zen4 paranoid=4")
        self.check_ibs(True)

    def test_a_large_server(self):
        with subprocess.Popen(["sleep", "600"]) as server:
            try:
                machine = f"cpu=zen4 cpus=384 threads=2000 pid={server.pid}"
                self.assertIn("2000 threads on 384 CPUs", self.record_on(machine, "-p", server.pid))
                self.check_ibs(True)
                self.assertEqual(len(self.report("--by", "thread")["rows"]), 2001)
                said = self.record_on(machine + " kernel=7.1 root=0", "-p", server.pid, status=1)
                self.assertIn("file descriptors", said)
                self.assertIn(
                    "limit on open files was raised",
                    self.record_on(
                        f"cpu=zen4 cpus=100 threads=20 pid={server.pid}", "-p", server.pid
                    ),
                )
                self.check_ibs(True)
            finally:
                server.kill()


class Adapting(Simulated):
    def test_modes_and_scopes(self):
        for kernel in KERNELS:
            self.record_on(f"cpu=zen4 kernel={kernel}", "--user", "-g", "-z")
            self.check_ibs(False)
            self.record_on(f"cpu=zen4 kernel={kernel}", "--kernel")
            self.assertEqual(self.summary()[1], [{"kernel": (600, 36000)}])
        self.record_on("cpu=zen4 kernel=7.1 root=0", "-g")
        self.check_ibs(False)
        self.record_on("cpu=alderlake", "-C", "3")
        self.assertEqual(
            [event["pmu"] for event in self.report()["recording"]["events"]], ["cpu_atom"] * 2
        )

    def test_whole_cpus_and_a_cgroup_that_ibs_cannot_follow(self):
        machine = "cpu=zen3 kernel=6.1 pid=4242"
        self.record_on(machine, "-a")
        self.check_ibs(True, stranger=True)
        (self.dir / "cgroup.procs").write_text("4242\n")
        self.assertIn("that are in it now", self.record_on(machine, "--cgroup", self.dir))
        self.check_ibs(True)

    def test_hardware_filters(self):
        self.record_on("cpu=zen5 kernel=7.1", "--ldlat", 256)
        self.assertEqual(list(self.summary()[1][0]), ["hot"])
        self.record_on("cpu=zen4", "--l3-miss-only")
        self.assertEqual(list(self.summary()[1][0]), ["hot", "writes"])
        for machine, option in (
            ("cpu=zen4 kernel=7.1", "--ldlat=256"),
            ("cpu=zen5", "--ldlat=256"),
            ("cpu=zen3", "--l3-miss-only"),
            ("cpu=skylake", "--l3-miss-only"),
            ("cpu=vm", "--ldlat=30"),
        ):
            self.assertIn(option.split("=")[0], self.record_on(machine, option, status=1))
        self.record_on("cpu=zen5 kernel=7.1", "--ldlat", 200, status=2)

    def test_little_locked_memory(self):
        self.assertIn("buffers of 128 KB", self.record_on("cpu=zen4 kernel=7.1 root=0 locked=1500"))
        self.check_ibs(False)
        self.assertIn(
            "ulimit -l", self.record_on("cpu=zen4 kernel=7.1 root=0 locked=2128", status=1)
        )

    def test_each_loss_is_counted_once(self):
        for burst in 20000, 99000:  # The second ends before the rings can tell of it.
            self.assertRegex(
                self.record_on(f"cpu=zen4 burst={burst}"), "were lost.*\n.*longer --period"
            )
            recording = self.report()["recording"]
            self.assertGreater(recording["lost"], 0)
            self.assertEqual(recording["samples"] + recording["lost"], 33000)

    def test_sharing_the_pmu_is_told(self):
        self.assertIn("only 50% of the time", self.record_on("cpu=zen4 running=50"))
        self.assertIn("only 50% of the time", str(self.report()["notes"]))
        said = self.record_on("cpu=sapphire evicted=1 pid=4242", "-a")
        self.assertRegex(said, "mem-loads.* lost its counter.*\n.*mem-stores.* lost its counter")

    def test_a_copy_of_sysfs(self):
        files = {
            "cpu_core/type": "4",
            "cpu_core/cpus": "0-15",
            "cpu_core/events/mem-loads-aux": "event=0x03,umask=0x82",
            "cpu_core/events/mem-loads": "event=0xcd,umask=0x1,ldlat=3",
            "cpu_atom/type": "10",
            "cpu_atom/cpus": "16-23",
            "cpu_atom/events/mem-loads": "event=0xd0,umask=0x5,ldlat=3",
        }
        for pmu in "cpu_core", "cpu_atom":
            files.update(
                {
                    f"{pmu}/format/event": "config:0-7",
                    f"{pmu}/format/umask": "config:8-15",
                    f"{pmu}/format/ldlat": "config1:0-15",
                }
            )
        for name, text in files.items():
            (self.dir / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
            (self.dir / "sys" / name).write_text(text + "\r\n")
        plan = json.loads(
            self.memlens("record", "--dry-run", "--sysfs", "sys", "--format", "json").stdout
        )
        self.assertEqual(
            [
                (e["type"], e["config"], e["config1"], e["leader"], e["cpus"][0])
                for e in plan["events"][:3]
            ],
            [(4, 0x8203, 0, None, 0), (4, 0x1CD, 30, 0, 0), (10, 0x5D0, 30, None, 16)],
        )
        self.assertIn(
            "{cpu_core/mem-loads-aux/,cpu_core/mem-loads,ldlat=30,freq=4000/", plan["perf_command"]
        )

    def test_the_averages_of_recent_cores(self):
        big = [0x1012, 0x0E12, 0x0148, 0x01000148, 0x08D1, 0x81D0]
        small = [0x1008, 0x0E08, 0x40D1, 0x81D0]
        machines = {  # The configs are those of Intel's event lists.
            "arrowlake_hybrid": {"cpu_core": big, "cpu_atom": small},
            "arrowlake_h_hybrid": {"cpu_core": big, "cpu_atom": small, "cpu_lowpower": small},
            "pantherlake_hybrid": {"cpu_core": big, "cpu_atom": small[2:]},
            "darkmont": {"cpu": small[2:]},
            "panthercove": {"cpu": big[:4]},
        }
        for name, pmus in machines.items():
            for number, pmu in enumerate(pmus):
                files = {
                    "type": 4 + number,
                    "cpus": number,
                    "caps/pmu_name": name,
                    "format/event": "config:0-7",
                    "format/ldlat": "config1:0-15",
                    "events/mem-loads": "event=0xcd,ldlat=3",
                }
                for file, text in files.items():
                    (self.dir / name / pmu / file).parent.mkdir(parents=True, exist_ok=True)
                    (self.dir / name / pmu / file).write_text(f"{text}\n")
            events = self.json("record", "--dry-run", "--sysfs", name)["events"]
            counted = {event["pmu"]: [] for event in events if event["role"] == "sample"}
            for event in events:
                if event["role"] == "count":
                    counted[event["pmu"]].append(event["config"])
            self.assertEqual(counted, pmus, name)


class Doctor(Simulated):
    def test_causes(self):
        cases = [
            ("cpu=vm", "ibs", "hypervisor"),
            ("cpu=zen2 bios=0", "ibs", "BIOS"),
            ("cpu=zen4 root=0", "ibs", "before Linux 6.14"),
            ("cpu=skylake root=0 paranoid=4", "pebs", "paranoid is 4"),
            ("cpu=zen4 seccomp=1", "timer", "seccomp"),
            ("cpu=skylake root=0", "whole machine", "paranoid=0"),
            ("cpu=zen4 kptr=2", "kernel symbols", "kptr_restrict=1"),
        ]
        for machine, name, cause in cases:
            found = json.loads(self.simulate(machine, "doctor", "--format", "json").stdout)[
                "capabilities"
            ]
            [entry] = [each for each in found if each["name"] == name]
            self.assertFalse(entry["available"])
            self.assertIn(cause, entry["detail"])

    def test_hidden_kernel_addresses_are_blamed_on_the_setting_that_hides_them(self):
        for kptr, paranoid, cause, settings in (
            (0, 2, "perf_event_paranoid is 2", ["perf_event_paranoid=1"]),
            (1, 1, "kptr_restrict is 1", ["kptr_restrict=0"]),
            (1, 2, "kptr_restrict is 1", ["kptr_restrict=0", "perf_event_paranoid=1"]),
        ):
            machine = f"cpu=skylake root=0 kptr={kptr} paranoid={paranoid}"
            found = json.loads(self.simulate(machine, "doctor", "--format", "json").stdout)
            [entry] = [each for each in found["capabilities"] if each["name"] == "kernel symbols"]
            problem, fix = entry["detail"].split("\n")
            self.assertTrue(problem.endswith(cause), problem)
            self.assertEqual(fix.split(" kernel.")[1:], settings)

    def self_test(
        self, cpu, near="l1", far="dram", latency=300, address="300000001000", tlb=(20, 0)
    ):
        self.binary = SIMULATED
        self.write_script(
            f"200 user load {near} {{planted_l1}} {latency} 0 1 {address}\n"
            f"200 user load {far} {{planted_dram}} {latency} 0 1 {address}\n"
            f"60 user load l3 {{planted_small_pages}} 40 {tlb[0]} 1 {address}\n"
            f"60 user load l3 {{planted_huge_pages}} 40 {tlb[1]} 1 {address}",
            "planted_l1",
            "planted_dram",
            "planted_small_pages",
            "planted_huge_pages",
        )
        done = self.simulate(f"cpu={cpu}", "doctor", "--self-test", "--format", "json", status=None)
        results = {check["name"]: check["result"] for check in json.loads(done.stdout)["checks"]}
        self.assertEqual(done.returncode, "failed" in results.values())
        return results

    def test_the_self_test_passes_on_sense(self):
        for cpu in "zen4", "sapphire":
            self.assertEqual(list(self.self_test(cpu).values())[:5], ["passed"] * 5)

    def test_the_self_test_fails_on_nonsense(self):
        results = self.self_test("zen4", near="dram", far="l1", address="1000", tlb=(0, 20))
        self.assertEqual(list(results.values())[:5], ["passed"] + ["failed"] * 4)
        self.assertNotEqual(results["small against huge pages"], "passed")
