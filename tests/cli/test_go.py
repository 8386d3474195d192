"""Stripped Go programs, against the DWARF of the same code."""

import random

from support.binaries import functions, llvm_frames, recording_of, row_frames
from support.harness import FIXTURES, Case, need, output_of


class Stripped(Case):
    def build(self):
        need("go")
        whole, stripped = self.dir / "whole", self.dir / "stripped"
        command = "go", "build", "-o", whole, FIXTURES / "shelves.go"
        output_of(*command, env={**self.env, "GOTOOLCHAIN": "local", "GOPROXY": "off"})
        output_of("strip", "-o", stripped, whole)
        return whole, stripped

    def rows(self, stripped, addresses):
        path = recording_of(stripped, addresses).write(self.dir / "a.data")
        rows = self.report(path, "--by", "address", "--symfs", "/")["rows"]
        return {int(row["address"], 16): row for row in rows}

    def check(self):
        whole, stripped = self.build()
        sized = {
            name: place
            for name, place in functions(whole).items()
            if name.startswith(("main.", "sort.insertionSort", "runtime.mallocgc")) and place[1]
        }
        self.assertIn("main.(*shelf).total", sized)
        names = {at + i: name for name, (at, size) in sized.items() for i in range(0, size, 3)}
        rows, expected = self.rows(stripped, names), llvm_frames(whole, list(names))
        self.assertEqual({at: row["function"] for at, row in rows.items()}, names)
        # Go's DWARF leaves some inlined calls out, so only our own code is compared in full.
        for address, name in names.items():
            depth = None if name.startswith("main.(") else 1
            self.assertEqual(row_frames(rows[address])[:depth], expected[address][:depth], name)
        chains = {tuple(call["function"] for call in row["inlined"]) for row in rows.values()}
        self.assertIn(("main.twice", "main.count"), chains)
        return stripped, names

    def test_names_lines_and_inlined_calls(self):
        stripped, names = self.check()
        content, noise = stripped.read_bytes(), random.Random(1)
        table = content.index(b"\xff\xff\xff\0\0\1\x08") - 1
        for span in 72, 72, 72, 200000, 200000:
            damaged = bytearray(content)
            for _ in range(span // 50):
                damaged[table + noise.randrange(span)] = noise.randrange(256)
            stripped.write_bytes(damaged)
            self.assertEqual(len(self.rows(stripped, names)), len(names))
