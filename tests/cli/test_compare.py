"""`memlens compare`, on programs whose times are planted. tests/guest has real kernels."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import time

from support.harness import BUILD, FIXTURES, MEMLENS, Case, compiled
from support.terminal import Terminal

QUICK = "--backend", "timer", "--no-latency"


class Compare(Case):
    def setUp(self):
        super().setUp()
        self.record("--backend", "timer", "--dry-run", "true")
        shutil.copy(compiled(FIXTURES / "phases.c", "-O1", "-g"), self.dir)
        (self.dir / "tmp").mkdir()
        self.env["TMPDIR"] = str(self.dir / "tmp")

    def tearDown(self):
        self.assertEqual(os.listdir(self.dir / "tmp"), [])

    def compare(self, *arguments, **options):
        return self.memlens("compare", *QUICK, *arguments, **options)

    def result(self, *arguments, **options):
        return json.loads(self.compare("--format", "json", *arguments, **options).stdout)

    def words(self, name):
        return (self.dir / name).read_text().split()


class Verdicts(Compare):
    def test_it_names_the_function_and_the_kind_of_work(self):
        for new, function, causes in (
            ("./phases 30 60", "second", ["other work"]),
            ("./phases 60 30", "first", ["memory accesses", "memory accesses and other work"]),
        ):
            result = self.result("./phases 30 30", new, "--fail-above", "10%", status=3)
            self.assertAlmostEqual(result["cpu_time"]["change"], 0.5, delta=0.1)
            row = result["rows"][0]
            self.assertEqual((row["function"], row["verdict"]), (function, "regressed"))
            self.assertAlmostEqual(row["after"] - row["before"], 30e6, delta=8e6)
            self.assertIn(row["cause"], causes)
            self.assertEqual(result["runs"]["names"], {"before": "./phases 30 30", "after": new})
            self.assertTrue(result["runs"]["paired"] and result["runs"]["sequential"])

    def test_a_command_passes_against_itself_and_it_stops_by_itself(self):
        command = "sleep 0.05; ./phases 10 10"
        result = self.result("--fail-above", "60%", command, command)
        self.assertEqual(result["gate"], "passed")
        self.assertIn(result["runs"]["before"], range(5, 200))

    def test_time_off_the_cpu_trips_the_gate(self):
        result = self.result("--fail-above", "50%", "./phases 10 0", "sleep 0.2", status=3)
        self.assertTrue(result["elapsed"]["trips_gate"])
        self.assertAlmostEqual(result["elapsed"]["after"], 0.25e9, delta=0.05e9)
        self.assertFalse(result["cpu_time"]["trips_gate"])

    def test_elapsed_time_is_the_commands_and_not_the_recorders(self):
        self.compare("-o", "runs", "-r", 8, "sleep 0.05", "sleep 0.05")
        least = min(json.loads((self.dir / "runs/compare.json").read_text())["old"]["elapsed"])
        self.assertTrue(0.05e9 < least < 0.07e9, least)

    def test_the_times_come_first(self):
        text = self.compare("-r", 2, "./phases 5 5", "./phases 5 5").stdout
        self.assertEqual([line[:8] for line in text.splitlines()[2:4]], ["Elapsed ", "CPU time"])

    def test_a_look_at_the_runs_adds_nothing_to_the_time_of_the_next(self):
        """Each command is forked from memlens, so it could be charged for memlens's memory."""
        if "sanitize" in BUILD.name:
            self.skipTest("the sanitizer keeps the memory that is freed")
        command = "grep RssAnon /proc/$PPID/status >>log"
        self.compare("-r", 2, command, command)
        kilobytes = [int(word) for word in self.words("log")[1::3]]
        self.assertLess(kilobytes[3], kilobytes[1] + 10000)

    def test_one_pair_decides_nothing(self):
        commands = "./phases 50 0; sleep 0.5", "./phases 50 0"
        result = self.result("--max-time", "1ms", "--fail-above", "30%", *commands, status=4)
        self.assertEqual((result["runs"]["before"], result["gate"]), (1, "undecided"))
        self.assertEqual(result["elapsed"]["verdict"], "inconclusive")

    def test_a_faster_program_passes_though_one_function_grew(self):
        result = self.result("--fail-above", "10%", "./phases 100 0; sleep 0.1", "./phases 0 30")
        self.assertEqual((result["gate"], result["moved"]), ("passed", False))

    def test_a_command_that_is_cut_short_has_no_time(self):
        done = self.compare("--duration", "50ms", "sleep 5", "sleep 50", status=1)
        self.assertIn("its time is not known", done.stderr)


class Runs(Compare):
    def test_pairs_come_in_either_order(self):
        self.compare("--runs", 24, "echo old >>log", "echo new >>log")
        log = self.words("log")
        self.assertEqual(len(log), 48)
        self.assertEqual(set(zip(log[::2], log[1::2])), {("old", "new"), ("new", "old")})

    def test_warmup_and_prepare(self):
        prepare = "--prepare", "echo a >>log; sleep 0.5", "--prepare", "echo b >>log"
        result = self.result("-w", 1, "-r", 2, *prepare, "echo A >>log", "echo B >>log")
        log = self.words("log")
        self.assertEqual(sorted(zip(log[::2], log[1::2])), [("a", "A")] * 3 + [("b", "B")] * 3)
        self.assertEqual(result["runs"]["before"], 2)
        self.assertLess(result["elapsed"]["before"], 0.5e9)

    def test_every_run_starts_with_the_same_limits_and_priority(self):
        def prepare():
            resource.setrlimit(resource.RLIMIT_NOFILE, (500, hard))
            with contextlib.suppress(PermissionError):
                os.nice(-3)

        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        command = 'echo "$(ulimit -Sn),$(nice)" >>log'
        subprocess.run(command, shell=True, cwd=self.dir, preexec_fn=prepare, check=True)
        self.compare("-r", 2, command, command, preexec_fn=prepare)
        self.assertEqual(self.words("log"), self.words("log")[:1] * 5)

    def test_output_is_hidden_unless_asked_for_and_no_input_is_read(self):
        command = "cat; echo o$((1+1)); echo e$((1+1)) >/dev/stderr"
        hidden = self.compare("-r", 1, command, command, input=b"typed")
        shown = self.compare("-r", 1, "--show-output", command, command, input=b"typed")
        self.assertNotRegex(hidden.stdout + hidden.stderr, "o2|e2|typed")
        self.assertEqual((shown.stdout[:6], shown.stderr.count("e2")), ("o2\no2\n", 2))

    def test_a_failure_stops_it_with_the_commands_message(self):
        failing = r"printf 'no such \033[31minput\n' >&2; exit 3"
        for arguments in (
            ("true", failing),
            ("-w", 1, failing, "true"),
            ("--prepare", failing, "true", "true"),
        ):
            done = self.compare(*arguments, status=1)
            self.assertIn("failed with status 3\n  no such \\x1b[31minput\n", done.stderr)
            self.assertEqual(done.stdout, "")

    def test_ctrl_c_gives_the_result_so_far(self):
        command = "echo >>log; [ $(wc -l <log) -lt 8 ] || { touch waiting; exec sleep 60; }"
        arguments = *QUICK, "--format", "json", "-r", "100", "-o", "runs", command, command
        with subprocess.Popen(
            [MEMLENS, "compare", *arguments],
            cwd=self.dir,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while process.poll() is None and not (self.dir / "waiting").exists():
                time.sleep(0.01)
            time.sleep(0.2)
            os.killpg(process.pid, signal.SIGINT)
            result = json.loads(process.communicate(timeout=30)[0])
        self.assertEqual((process.returncode, result["runs"]["after"]), (0, 3))
        self.assertEqual(len(list((self.dir / "runs").glob("*.data*"))), 6)

    def test_a_reader_that_goes_away_leaves_no_files(self):
        reader, writer = os.pipe()
        os.close(reader)
        command = MEMLENS, "compare", *QUICK, "-r", "1", "true", "true"
        subprocess.run(command, env=self.env, stdout=writer, stderr=subprocess.DEVNULL, timeout=60)
        os.close(writer)

    def test_mistakes_are_refused_before_any_run(self):
        for mistake in (
            [],
            ["./app", "input", "./app"],
            ["-r", "0"],
            ["--max-time", "0"],
            ["--prepare", "a"] * 3,
            ["--by", "nothing"],
            ["--gate", "total"],
        ):
            operands = ["touch ran"] * (2 if mistake else 1)
            self.compare(*mistake, *operands, status=2)
        self.compare("--report", "nowhere/result.html", "touch ran", "touch ran", status=1)
        self.assertFalse((self.dir / "ran").exists())


class Progress(Compare, Terminal):
    def test_a_terminal_shows_it(self):
        self.start(*QUICK, "-r", 20, "sleep 0.1", "sleep 0.1", subcommand="compare")
        self.expect(r"\d pairs of runs so far")
        self.assertNotIn("pairs of runs so far", self.expect("restored 0"))


class Folder(Compare):
    def setUp(self):
        super().setUp()
        self.first = self.result("-o", "runs", "-r", 3, "./phases 10 10", "./phases 10 40")
        self.list = self.dir / "runs/compare.json"

    def test_diff_plot_and_flame_read_it(self):
        (self.dir / "phases").unlink()
        self.assertEqual(self.json("diff", "runs"), self.first)
        lines = self.json("diff", "runs/", "--by", "line", "--sort", "difference")
        self.assertEqual(lines["rows"][0]["function"], "second")
        self.memlens("plot", "runs", "-o", "figures", env={"PATH": ""})
        self.assertIn("second", (self.dir / "figures/diff.gp").read_text())
        self.memlens("flame", "runs", "-o", "flame.svg")
        self.assertIn("first", (self.dir / "flame.svg").read_text())

    def test_it_is_not_written_over(self):
        before = self.list.read_bytes()
        self.assertIn("already has", self.compare("-o", "runs", "true", "true", status=2).stderr)
        self.compare("--kernels", "runs", "--", "true", status=2)
        self.assertEqual(self.list.read_bytes(), before)

    def test_a_list_as_an_editor_saves_it(self):
        self.list.write_bytes(b"\xef\xbb\xbf" + self.list.read_bytes().replace(b"\n", b"\r\n"))
        self.assertEqual(self.json("diff", "runs"), self.first)

    def test_a_damaged_list(self):
        good = json.loads(self.list.read_text())
        for text in (
            "",
            "[]",
            json.dumps({**good, "version": 2}),
            json.dumps({**good, "new": {"name": "x", "elapsed": [1]}}),
            json.dumps({**good, "new": {"name": "x", "elapsed": [1, -1, "1"]}}),
            json.dumps({**good, "benchmark": "x", "old": {**good["old"], "build_id": "../.."}}),
        ):
            self.list.write_text(text)
            self.assertIn("no list of runs", self.memlens("diff", "runs", status=1).stderr)
        self.list.write_text(json.dumps(good))
        (self.dir / "runs/new-2.data").unlink()
        self.assertIn("new-2.data", self.memlens("diff", "runs", status=1).stderr)


class Kernels(Compare):
    """One kernel plays both. Between its runs, the folder is edited to look like another boot's."""

    IDS = {"old": "aa" * 20, "new": "bb" * 20}

    def edit(self, change):
        path = self.dir / "runs/compare.json"
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content))

    def rename(self, side, build_id):
        def change(content):
            if "build_id" in content[side]:
                self.running = self.running or content[side]["build_id"]
                (self.dir / "runs" / content[side]["build_id"]).rename(self.dir / "runs" / build_id)
                content[side]["build_id"] = build_id
            content["last_boot"] = "an earlier one"

        self.edit(change)

    def run_benchmark(self, *options, **keywords):
        benchmark = "sh", "-c", "./phases 20 $MS"
        return self.compare("--kernels", "runs", *options, "--", *benchmark, **keywords)

    def boot(self, side, ms, *options):
        if self.running:
            self.rename(side, self.running)
        done = self.run_benchmark(*options, env={"MS": str(ms)}, status=None)
        self.rename(side, self.IDS[side])
        return done

    def setUp(self):
        super().setUp()
        self.running = None

    def follow(self, new_ms, *options):
        """Boots as the exit status says. Returns the order of the boots, and the last result."""
        order, status = [], 5
        while status in (5, 6):
            order.append("old" if status == 5 else "new")
            done = self.boot(order[-1], 20 if status == 5 else new_ms, *options)
            status = done.returncode
        return order, done

    def test_a_slower_kernel_trips_the_gate(self):
        order, done = self.follow(80, "--fail-above", "10%")
        self.assertEqual(done.returncode, 3, done.stderr)
        self.assertEqual(order, (["old", "new", "new", "old"] * 5)[: len(order)])
        (self.dir / "phases").unlink()
        shutil.rmtree(self.dir / ".cache")
        row = self.json("diff", "runs", "--by", "line", "--sort", "difference")["rows"][0]
        self.assertEqual((row["function"], row["file"][-8:]), ("second", "phases.c"))

    def test_a_fixed_number_of_boots(self):
        order, done = self.follow(20, "--runs", 2)
        self.assertEqual((order, done.returncode), (["old", "new", "new", "old"], 0))

    def test_a_boot_warns_only_of_its_own_run(self):
        subprocess.run(["strip", self.dir / "phases"], check=True)
        for side in "old", "new", "new":
            warnings = self.boot(side, 20).stderr
            self.assertEqual(warnings.count("of the time, in phases: it has no symbols"), 1)

    def test_a_boot_has_one_run_and_a_failed_run_is_none(self):
        self.run_benchmark(status=1)
        for said in "boot the new kernel", "already ran in this boot":
            self.assertIn(said, self.run_benchmark(env={"MS": "1"}, status=6).stderr)
        self.assertEqual([path.name for path in self.dir.glob("runs/*/*")], ["1.archive"])
        self.assertIn("both sides", self.memlens("diff", "runs", status=1).stderr)

    def test_another_benchmark_or_a_third_kernel_is_refused(self):
        self.boot("old", 1)
        self.boot("new", 1)
        before = (self.dir / "runs/compare.json").read_bytes()
        self.assertIn("neither", self.run_benchmark(env={"MS": "1"}, status=1).stderr)
        self.assertIn("holds runs of", self.compare("--kernels", "runs", "true", status=2).stderr)
        self.assertEqual((self.dir / "runs/compare.json").read_bytes(), before)
