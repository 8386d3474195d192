"""`memlens layout` on made-up archives: damaged types, a huge one, and one of the kernel."""

import json
import random
import resource
import struct

from support.harness import Case
from support.perfdata import BASE, KERNEL, USER, Recording, extension, ibs_event, ibs_load, ibs_raw
from test_layout_source import EIGHT_BYTES, HEAP, OTHER_CACHE, STORE_MISS

EXTREMES = 0, 1, 3, 63, 65, 2**31, 2**32 - 1, 2**40, 2**48, 2**63 - 1, -1, None, "", "a\n<(*["


def attach_whole(recording, name, content):
    """As a zstd frame of raw blocks, in as many records as it takes."""
    frame = b"\x28\xb5\x2f\xfd\xc0\x38" + struct.pack("<Q", len(content))
    for start in range(0, len(content), 60000):
        block, is_last = content[start : start + 60000], start + 60000 >= len(content)
        frame += struct.pack("<I", len(block) << 3 | is_last)[:3] + block
        recording.records.append(extension(3, frame))
        frame = b""
    recording.records.append(extension(4, name.encode()))


def longs(name, count, keyword="struct", language="c"):
    """A layout as src/symbolize/archive.h gives it."""
    members = [
        [f"m{i}", "long", 8 * i, 8, 8, 0, 0, False, False, f"long m{i}", 8, 0] + [False] * 4
        for i in range(count)
    ]
    return [name, keyword, 8 * count, 8, members, language, 0, False]


def access(layouts, index, member, width=8):
    name = layouts[index][0]
    return [name, f"{name}.m{member}", 8, 8 * member, width, "0", "rw", index, "0"]


class Archives(Case):
    def write(self, layouts, accesses, samples_each, mode=USER):
        """With the layouts of odd index, two threads write to one object."""
        recording = Recording(ibs_event())
        start = BASE if mode == USER else 0xFFFFFFFFC0000000
        if mode == USER:
            recording.mmap("/gone")
        else:
            recording.kernel_mmap("[gone]", start, 1 << 16)
        recording.data_mmap("//anon", HEAP, 1 << 30)
        for _ in range(samples_each):
            for site, (*_, offset, _, _, _, index, _) in enumerate(accesses):
                tid = 1 + site % 2 * (index % 2)
                address = HEAP + 4096 * index + offset
                raw = (
                    ibs_raw(STORE_MISS, address=address)
                    if tid == 2
                    else ibs_load(200, source=OTHER_CACHE, bits=EIGHT_BYTES, address=address)
                )
                recording.sample(start + site, misc=mode, tid=tid, cpu=tid, raw=raw)
        by_site = {f"{site:x}": each for site, each in enumerate(accesses)}
        key = "u 0 0  /gone" if mode == USER else f"k {start:x} 0  [gone]"
        archive = {"images": {key: {"layouts": layouts, "accesses": by_site}}}
        attach_whole(recording, "names", json.dumps(archive).encode())
        recording.write(self.dir / "memlens.data")

    def test_damaged_layouts(self):
        rng = random.Random(1)
        layouts, accesses = [], []
        for index in range(200):
            keyword = rng.choice(["struct", "struct", "class", "union", "enum"])
            layouts.append(longs(f"t{index}", 24, keyword, rng.choice(["c", "c++", "rust", "go"])))
            accesses += [access(layouts, index, member) for member in (0, 1, 12, 23)]
            accesses[-1][4] = rng.choice([8, 8, 0, 2**32 - 1])
            members = layouts[-1][4]
            members[0][14] = keyword == "enum"
            members[5][10] = 150
            for _ in range(rng.randrange(6)):
                fields = rng.choice([layouts[-1], members[0], members[-1], rng.choice(members)])
                i = rng.randrange(2 if fields is layouts[-1] else 0, len(fields))
                fields[i] = True if fields[i] is False else rng.choice(EXTREMES)
        self.write(layouts, accesses, 30)
        found = self.json("layout", "--top", 0)["types"]
        self.assertEqual(len(found), len(layouts))
        proposed = [each for each in found if each["proposal"]]
        self.assertGreater(len({each["proposal"]["kind"] for each in proposed}), 2)
        for each in proposed:
            indices = sorted(member["index"] for member in each["proposal"]["members"])
            self.assertEqual(indices, list(range(len(each["members"]))), each["type"])
        self.memlens("layout", "--top", 0)

    def test_one_access_to_all_of_a_huge_struct_takes_linear_time(self):
        layouts = [longs("huge", 100000)]
        self.write(layouts, [access(layouts, 0, 0, 800000)] * 8, 20)
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        self.assertIn("800000 bytes", self.memlens("layout").stdout)
        self.assertLess(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before, 15)

    def test_advice_for_the_kernel_names_nothing_of_libc(self):
        layouts = [None, longs("queue", 8)]
        for mode, words in (USER, "aligned_alloc"), (KERNEL, "KMEM_CACHE"):
            self.write(layouts, [access(layouts, 1, member) for member in (0, 1)], 60, mode)
            text = self.memlens("layout").stdout
            self.assertIn(words, text)
        self.assertNotRegex(text, "malloc|aligned_alloc|stddef")
        self.assertIn("____cacheline_aligned", self.report()["findings"][0]["advice"])
