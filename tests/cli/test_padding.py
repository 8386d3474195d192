"""perf's struct for a record of type 65 has 80 bytes, and new releases warn of a shorter one."""

import struct

from support.harness import FIXTURES, ROOT, Case, compiled


def own_records(path):
    """The kind and the bytes of each record of type 65."""
    content = path.read_bytes()
    at, size = struct.unpack_from("<QQ", content, 40)
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", content, at)
        if kind == 65:
            yield struct.unpack_from("<H", content, at + 16)[0], content[at:][:size]
        at += size


class Padding(Case):
    def test_every_kind_of_record_is_long_enough(self):
        program = compiled(FIXTURES / "regions.c", "-O2", "-pthread", f"-I{ROOT}/include")
        self.record("--backend", "timer", "--user", "--", program)
        self.memlens("archive", "-o", "archive")
        for name in "memlens.data", "archive":
            records = list(own_records(self.dir / name))
            self.assertEqual({kind for kind, _ in records}, set(range(1, 8)))
            sizes = {len(record) for _, record in records}
            self.assertEqual([size for size in sizes if size < 80 or size % 8], [])
            self.assertTrue(self.report(name)["recording"]["complete"])

            # The closing record still leads back to the end of a round, which is of type 68.
            content, (kind, closing) = (self.dir / name).read_bytes(), records[-1]
            magic, distance = struct.unpack("<8sQ", closing[-16:])
            start = content.rindex(closing) + len(closing) - distance
            self.assertEqual((kind, magic), (2, b"memlens\0"))
            self.assertEqual(struct.unpack_from("<IHH", content, start - 8), (68, 0, 8))
