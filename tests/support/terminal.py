"""Runs `memlens top`, or another command, in a real terminal."""

import re
import shlex
import time

from support.harness import MEMLENS, Case, need, output_of


class Terminal(Case):
    def tmux(self, *arguments):
        return output_of(
            need("tmux"),
            "-u",
            "-f",
            "/dev/null",
            "-S",
            self.dir / "socket",
            *arguments,
            cwd=self.dir,
            env={**self.env, "SHELL": "/bin/sh"},
        )

    def start(self, *arguments, subcommand="top"):
        command = shlex.join(map(str, [MEMLENS, subcommand, *arguments]))
        self.tmux(
            "new-session",
            "-d",
            "-x",
            80,
            "-y",
            24,
            f"stty -g >before; {command}; status=$?; stty -g | cmp before"
            " && echo restored $status; read line",
        )
        self.addCleanup(self.tmux, "kill-server")

    def expect(self, pattern, *keys):
        if keys:
            self.tmux("send-keys", *keys)
        for _ in range(300):
            screen = self.tmux("capture-pane", "-p")
            if re.search(pattern, screen):
                return screen
            time.sleep(0.1)
        self.fail(f"no {pattern} in:\n{screen}")
