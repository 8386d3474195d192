"""Samples with vector registers, and layouts that the reader must refuse to guess at."""

import itertools
import struct

from support.harness import Case
from support.perfdata import (
    ADDR,
    BASE,
    DATA_PAGE_SIZE,
    DATA_SRC,
    EXACT,
    PHYS_ADDR,
    REGS_USER,
    SAPPHIRE,
    STACK_USER,
    USER,
    USUAL,
    WEIGHT_STRUCT,
    Event,
    Recording,
    record,
    words,
)

REGS_INTR, UNKNOWN_FIELD = 1 << 18, 1 << 25
ABI_64, ABI_SIMD = 2, 4
# With vectors, the mask's bits from 24 on are more general registers, and no longer halves of XMM.
MASK = 0xFF_FFFF_0FFF
SECRET = 0x5EC2E7_0123_4567_89
LOCAL_DRAM = 0x1042
SAMPLES = 20


def registers(vectors=None, abi=ABI_64):
    """`vectors` is their count and their words, and then the same for predicates."""
    general = words(*range(MASK.bit_count()))
    if vectors is None:
        return words(abi) + general
    content = [SECRET] * (vectors[0] * vectors[1] + vectors[2] * vectors[3])
    return words(abi | ABI_SIMD) + general + words(*vectors, *content)


def loads(user=b"", interrupt=b"", more_fields=0, after_period=b"", attr_size=176):
    """A recording of PEBS loads from DRAM, with those bytes in each sample."""
    fields = USUAL | ADDR | WEIGHT_STRUCT | DATA_SRC | PHYS_ADDR | DATA_PAGE_SIZE | more_fields
    fields |= bool(user) * (REGS_USER | STACK_USER) | bool(interrupt) * REGS_INTR
    event = Event(4, 0x1CD, fields, config1=30, precise=2)
    attr = bytearray(event.attr.ljust(attr_size, b"\0"))
    struct.pack_into("<I", attr, 4, attr_size)
    struct.pack_into("<QI", attr, 80, bool(user) * MASK, bool(user) * 8)
    struct.pack_into("<Q", attr, 96, bool(interrupt) * MASK)
    struct.pack_into("<HHHxxIIQQ", attr, 144, 1, 1, 8, 0xFF, 0xFF, 2**32 - 1, 2**32 - 1)
    event.attr = bytes(attr)
    r = Recording(event, cpuid=SAPPHIRE)
    r.mmap("/a")
    for i in range(SAMPLES):
        body = words(1, BASE, 1 << 32 | 1, r.tick(None), 0x10000 + 64 * i, 0, 1000) + after_period
        body += user and user + words(8, 0, 8)
        body += words(310 << 32 | 300 + i, LOCAL_DRAM) + interrupt + words(0x50000 + 64 * i, 4096)
        r.records.append(record(9, body, USER | EXACT))
    return r


class Layouts(Case):
    def export(self, data):
        (self.dir / "r").write_bytes(data)
        return self.memlens("export", "r").stdout


class Vectors(Layouts):
    def test_samples_read_as_they_do_without_registers(self):
        expected = self.export(loads().file_bytes())
        self.assertEqual(expected.count("local DRAM"), SAMPLES)
        choices = b"", words(0), registers(), registers((0, 0, 0, 0)), registers((32, 8, 8, 1))
        for user, interrupt in itertools.product(choices, repeat=2):
            self.assertEqual(self.export(loads(user, interrupt).file_bytes()), expected)

    def test_an_archive_has_none(self):
        expected = self.export(loads().file_bytes())
        vectors = registers((16, 2, 3, 1))
        for user, interrupt in (vectors, b""), (b"", vectors), (vectors, vectors):
            for size in 176, 200:
                r = loads(user, interrupt, attr_size=size)
                for data in r.file_bytes(), r.pipe_bytes():
                    self.assertEqual(self.export(data), expected)
                    self.memlens("archive", "r", "-o", "sent")
                    archive = (self.dir / "sent").read_bytes()
                    self.assertNotIn(words(SECRET), archive)
                    start = archive.index(r.events[0].attr[:16])
                    self.assertEqual(archive[start + 144 : start + 176], bytes(32))
                    self.assertEqual(self.export(archive), expected)


class Unknown(Layouts):
    def check_refused(self, r, cause):
        r.write(self.dir / "r")
        self.memlens("archive", "r", "-o", "sent")
        self.assertNotIn(words(SECRET), (self.dir / "sent").read_bytes())
        for name in "r", "sent":
            report = self.report(name)
            self.assertEqual(report["rows"], [])
            self.assertEqual(report["recording"]["left_out"]["invalid"], SAMPLES)
            for view in "report", "export":
                self.assertRegex(
                    self.memlens(view, name).stderr,
                    f"{SAMPLES} of {SAMPLES} samples cannot be read.*{cause}",
                )

    def test_a_field(self):
        r = loads(more_fields=UNKNOWN_FIELD, after_period=words(SECRET))
        self.check_refused(r, "sample_type 0x2000000")

    def test_a_bit_of_the_registers_abi(self):
        unknown = registers(abi=ABI_64 | 8)
        for more in b"", words(SECRET):
            self.check_refused(loads(user=unknown + more), "newer memlens")
            self.check_refused(loads(interrupt=unknown + more), "newer memlens")

    def test_vectors_whose_size_overflows(self):
        for counts in (1, 2**61, 0, 0), (2**61, 1, 0, 0), (0, 0, 1, 2**61):
            vectors = registers((0, 0, 0, 0))[:-32] + words(*counts)
            self.check_refused(loads(interrupt=vectors), "damaged")

    def test_a_sample_that_is_longer_than_its_fields(self):
        self.check_refused(loads(after_period=words(0)), "damaged")

    def test_page_faults_may_have_spare_bytes(self):
        r = Recording(Event(1, 2))
        r.sample()
        r.records[0] = record(9, r.records[0][8:] + bytes(24), USER)
        report = self.report(r.write(self.dir / "r"))
        self.assertEqual(report["recording"]["used"], 1)
