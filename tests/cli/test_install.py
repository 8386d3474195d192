"""What `make install` and `make dist` give, and that the help, the manual and completion agree."""

import re
import subprocess
import time

from support.harness import BUILD, MEMLENS, ROOT, Case, need, output_of

INSTALLED = {
    "bin/memlens",
    "lib/memlens/libmemlens-allocs.so",
    "include/memlens/region.h",
    "share/memlens/plots/histogram.gp",
    "share/man/man1/memlens.1",
    "share/doc/memlens/docs/reports.md",
    "share/bash-completion/completions/memlens",
    "share/zsh/site-functions/_memlens",
}
COMPLETIONS = {
    "ti": "timeline",
    "report --vml": "report --vmlinux",
    "record --l3": "record --l3-miss-only",
    "report --by function,cachel": "report --by function,cacheline",
    "plot --format pd": "plot --format pdf",
    "export --format fo": "export --format folded",
    "record --backend=pe": "record --backend=pebs",
    "report only-": "report only-file",
}


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


class Install(Case):
    def make(self, *arguments):
        env = {name: value for name, value in self.env.items() if not name.startswith("MAKE")}
        output_of("make", "-C", BUILD, *arguments, env=env)

    def test_under_any_prefix_and_away_again(self):
        prefix = self.dir / "any"
        self.make("install", f"prefix={prefix}")
        self.assertLessEqual(INSTALLED, files_in(prefix))
        self.make("uninstall", f"prefix={prefix}")
        self.assertEqual(files_in(prefix), set())

    def test_the_installed_program_finds_its_library(self):
        self.make("install", f"prefix={self.dir}")
        shell = "sh", "-c", "echo $LD_PRELOAD"
        done = self.record("--allocs", "--", *shell, program=self.dir / "bin/memlens")
        self.assertEqual(done.stdout.strip(), f"{self.dir}/lib/memlens/libmemlens-allocs.so")

    def test_the_tarball_has_every_file(self):
        if not (ROOT / ".git").exists():
            self.skipTest("this is no git checkout")
        self.make("distdir", f"distdir={self.dir}/dist")
        tracked = output_of("git", "-c", "safe.directory=*", "-C", ROOT, "ls-files", ":!.*").split()
        self.assertEqual(set(tracked) - files_in(self.dir / "dist"), set())

    def test_each_command_and_option_is_in_the_manual(self):
        manual = (ROOT / "man/memlens.1").read_text().replace("\\-", "-")
        commands = re.findall(r"^  (\w+) ", self.memlens("--help").stdout, re.M)
        self.assertIn("report", commands)
        options = {"--version"}
        for command in commands:
            text = self.memlens(command, "--help").stdout
            self.assertRegex(text, rf"Examples?:\n.*memlens {command}")
            self.assertIn(f"\n.B {command}\n", manual)
            options |= set(re.findall(r"(?:^  |, |\[)(--[\w-]+)", text, re.M))
        self.assertEqual(set(re.findall(r"--\w[\w-]*", manual)), options)

    def complete_in(self, shell, setup):
        """Types each start into a real shell, then a tab, and has the shell print the line."""
        (self.dir / "only-file").touch()
        tmux = need("tmux"), "-S", self.dir / "socket"
        env = {**self.env, "PATH": f"{MEMLENS.parent}:{self.env['PATH']}"}
        output_of(*tmux, "new-session", "-d", "-c", self.dir, *shell, env=env)
        self.addCleanup(subprocess.run, [*tmux, "kill-server"])
        output_of(*tmux, "send-keys", setup, "Enter")
        for count, start in enumerate(COMPLETIONS, 1):
            output_of(
                *tmux, "send-keys", f"memlens {start}", "Tab", "C-a", "echo >>lines ", "Enter"
            )
            path, deadline = self.dir / "lines", time.monotonic() + 60
            while not path.exists() or path.read_text().count("\n") < count:
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.02)
        for line, whole in zip(path.read_text().splitlines(), COMPLETIONS.values()):
            self.assertEqual(line.rstrip("=,"), f"memlens {whole}")

    def test_bash_completion(self):
        self.complete_in(["bash", "--norc"], f". {ROOT}/completions/memlens")

    def test_zsh_completion(self):
        setup = f"bindkey -e; fpath+=({ROOT}/completions); autoload compinit; compinit -uD"
        self.complete_in([need("zsh"), "-f"], setup)
