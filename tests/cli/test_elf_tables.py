"""Damaged ELF tables, on which libelf would spend hours or gigabytes."""

import os
import struct
import subprocess
import zlib

from support.binaries import address_of, recording_of
from support.harness import FIXTURES, MEMLENS, Case, compiled

HEADER = struct.Struct("<IIQQQQIIQQ")
TYPE, FLAGS, OFFSET, SIZE, LINK = 1, 2, 4, 5, 6
SYMTAB, RELA, COMPRESSED = 2, 4, 0x800
ENTRY_SIZE = 24


class Tables(Case):
    def setUp(self):
        super().setUp()
        sound = compiled(FIXTURES / "spin.c", "-O1")
        self.file = bytearray(sound.read_bytes())
        recording = recording_of(sound, [address_of(sound, "main")], path=str(self.dir / "app"))
        recording.write(self.dir / "memlens.data")
        start, count = struct.unpack_from("<Q12xH", self.file, 40)
        self.sections = [list(HEADER.unpack_from(self.file, start + 64 * i)) for i in range(count)]
        self.symbols = self.first(SYMTAB)
        self.names = self.sections[self.symbols[LINK]]

    def first(self, kind):
        return next(each for each in self.sections if each[TYPE] == kind)

    def content(self, section):
        return self.file[section[OFFSET] :][: section[SIZE]]

    def append(self, content, skew=0):
        self.file += bytes(-len(self.file) % 8 + skew)
        self.file += content
        return len(self.file) - len(content), len(content)

    def replace(self, section, content, skew=0):
        section[OFFSET], section[SIZE] = self.append(content, skew)

    def save(self):
        start, _ = self.append(b"".join(HEADER.pack(*each) for each in self.sections))
        struct.pack_into("<Q", self.file, 40, start)
        struct.pack_into("<H", self.file, 60, len(self.sections))
        (self.dir / "app").write_bytes(self.file)

    def check_many_symbols_get_no_name(self):
        self.replace(self.symbols, self.content(self.symbols) * 5000)
        self.save()
        self.assertNotEqual(self.report("--by", "function")["rows"][0]["function"], "main")

    def test_names_that_do_not_end(self):
        self.replace(self.names, self.content(self.names) + b"A" * (8 << 20))
        self.check_many_symbols_get_no_name()

    def test_names_that_fail_to_unpack(self):
        text = self.content(self.names) + bytes(8 << 20)
        self.replace(self.names, struct.pack("<IIQQ", 1, 0, len(text) + 1, 1) + zlib.compress(text))
        self.names[FLAGS] |= COMPRESSED
        self.check_many_symbols_get_no_name()

    def test_many_headers_for_one_misaligned_table(self):
        table = list(self.first(RELA))
        self.replace(table, bytes(ENTRY_SIZE * 20000), skew=1)
        self.sections += [table] * 2000  # A copy for each would take 960 MB.
        self.save()
        options = dict(cwd=self.dir, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        with subprocess.Popen([MEMLENS, "report"], **options) as process:
            self.assertIn(b"main", process.stdout.read())
            self.assertLess(os.wait4(process.pid, 0)[2].ru_maxrss, 600 << 10)
