"""Writes perf.data files from the kernel's and perf's descriptions, with none of the product."""

import struct

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW = (1 << n for n in range(11))
WEIGHT, DATA_SRC, IDENTIFIER, WEIGHT_STRUCT = 1 << 14, 1 << 15, 1 << 16, 1 << 24
REGS_USER, STACK_USER = 1 << 12, 1 << 13
PHYS_ADDR, DATA_PAGE_SIZE = 1 << 19, 1 << 22
USUAL = IDENTIFIER | IP | TID | TIME | CPU | PERIOD
KERNEL, USER, EXACT = 1, 2, 1 << 14
BASE = 0x550000000000
ZEN3, ZEN4, ZEN5 = "AuthenticAMD,25,1,1", "AuthenticAMD,25,17,1", "AuthenticAMD,26,68,0"
SKYLAKE, SAPPHIRE = "GenuineIntel,6,85,4", "GenuineIntel,6,143,8"


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    return data + bytes(8 - len(data) % 8)


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


class Event:
    def __init__(
        self,
        type=1,
        config=0,
        fields=USUAL,
        period=1000,
        config1=0,
        precise=0,
        flags=0,
        registers=0,
    ):
        self.fields, self.period = fields, period
        flags |= 1 << 18 | precise << 15
        self.attr = struct.pack(
            "<IIQQQQQIIQ", type, 128, config, period, fields, 0, flags, 0, 0, config1
        ).ljust(80, b"\0") + words(registers).ljust(48, b"\0")


def group(*events, inherit=False):
    """Makes the first event sample, and read the counts of all, with their ids."""
    for event in events:
        event.fields |= READ
        period = event.period if event is events[0] else 0
        flags = struct.unpack_from("<Q", event.attr, 40)[0] | inherit << 1
        event.attr = event.attr[:16] + words(period, event.fields, 12, flags) + event.attr[48:]
    return events


def ibs_event(config=1 << 19, **options):
    return Event(11, config, USUAL | RAW, **options)


def ibs_raw(data3, data2=0, data=0, caps=0xBFF, control=0x60000, address=0, physical=0):
    return struct.pack("<I", caps) + words(control, 0, data, data2, data3, address, physical, 0)


def ibs_load(latency=0, tlb=0, requests=1, source=3, tag=0, bits=0, **options):
    """A load that hits L1, unless it has a latency."""
    data3 = bits | 1 | 3 << 17 | (tlb > 0) << 2 | tlb << 48
    if latency:
        data3 |= 1 << 7 | 1 << 20 | requests << 26 | latency << 32
    return ibs_raw(data3, source, (tag or latency + 10) << 16, **options)


def extension(kind, payload):
    header = b"memlens\0" + struct.pack("<HHI", kind, 1, len(payload))
    return record(65, header + padded(payload))


class Recording:
    def __init__(self, *events, cpuid=ZEN4, host=None, release=None):
        self.events = events or (Event(),)
        self.records, self.time = [], 10**9
        pmus = {1: "software", 4: "cpu", 10: "cpu_atom", 11: "ibs_op"}
        self.features = {
            16: struct.pack("<I", len(pmus))
            + b"".join(struct.pack("<I", number) + string(name) for number, name in pmus.items())
        }
        for bit, text in (3, host), (4, release), (9, cpuid):
            if text:
                self.features[bit] = string(text)

    def tick(self, time):
        self.time += 1000
        return self.time if time is None else time

    def add(self, kind, body, misc=0, pid=1, time=None):
        trailer = struct.pack("<IIQQQ", pid, pid, self.tick(time), 0, 1)
        self.records.append(record(kind, body + trailer, misc))

    def mmap(
        self, path, start=BASE, length=1 << 32, offset=0, pid=1, build_id="", time=None, mode=USER
    ):
        identity = struct.pack("<I20s", len(build_id) // 2, bytes.fromhex(build_id))
        body = struct.pack("<IIQQQ", pid, pid, start, length, offset) + identity
        self.add(
            10,
            body + struct.pack("<II", 5, 2) + padded(str(path)),
            mode | bool(build_id) << 14,
            pid,
            time,
        )

    def data_mmap(self, name, start, length, offset=0, pid=1, inode=0, shared=False, protection=3):
        body = struct.pack(
            "<IIQQQIIQQII",
            pid,
            pid,
            start,
            length,
            offset,
            0,
            1,
            inode,
            0,
            protection,
            1 if shared else 2,
        )
        self.add(10, body + padded(name), USER | 1 << 13, pid)

    def kernel_mmap(self, name, start, length, offset=0, **options):
        self.mmap(name, start, length, offset, 2**32 - 1, mode=KERNEL, **options)

    def comm(self, name, pid=1, tid=None, is_exec=False, time=None):
        self.add(3, struct.pack("<II", pid, tid or pid) + padded(name), is_exec << 13, pid, time)

    def fork(self, pid, parent, tid=None, time=None):
        self.add(7, struct.pack("<IIIIQ", pid, parent, tid or pid, parent, 0), 0, pid, time)

    def deferred_chain(self, cookie, chain):
        self.add(22, words(cookie, len(chain), *chain), USER)

    def attach(self, name, content):
        """Up to 8 KB, as a zstd frame of one raw block."""
        frame = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<IHx", len(content), len(content) << 3 | 1)
        self.records += [extension(3, frame + content), extension(4, name.encode())]

    def end_round(self):
        self.records.append(record(68))

    def sample(
        self,
        ip=BASE,
        event=0,
        pid=1,
        tid=None,
        time=None,
        cpu=0,
        period=None,
        raw=b"",
        weight=0,
        data_src=0,
        misc=USER | EXACT,
        address=0,
        physical=0,
        page_size=0,
        chain=(77, 88),
        counts=(),
        registers=None,
        stack=b"",
    ):
        parts = [
            (IDENTIFIER, words(event + 1)),
            (IP, words(ip)),
            (TID, struct.pack("<II", pid, tid or pid)),
            (TIME, words(self.tick(time))),
            (ADDR, words(address)),
            (CPU, words(cpu)),
            (PERIOD, words(period or self.events[event].period)),
            (READ, words(len(counts)) + b"".join(words(n, i + 1) for i, n in enumerate(counts))),
            (CALLCHAIN, words(len(chain), *chain)),
            (RAW, struct.pack("<I", len(raw)) + raw),
            (REGS_USER, words(2, *registers) if registers else words(0) * (registers is not None)),
            (STACK_USER, words(len(stack)) + (stack and stack + words(len(stack)))),
            (WEIGHT | WEIGHT_STRUCT, words(weight)),
            (DATA_SRC, words(data_src)),
            (PHYS_ADDR, words(physical)),
            (DATA_PAGE_SIZE, words(page_size)),
        ]
        body = b"".join(data for bits, data in parts if self.events[event].fields & bits)
        self.records.append(record(9, body, misc))

    def pipe_bytes(self):
        attrs = [record(64, event.attr + words(i + 1)) for i, event in enumerate(self.events)]
        features = [record(80, words(bit) + data) for bit, data in sorted(self.features.items())]
        return b"PERFILE2" + words(16) + b"".join(attrs + features + self.records)

    def file_bytes(self):
        count = len(self.events)
        ids = words(*range(1, count + 1))
        attrs = b"".join(event.attr + words(104 + 8 * i, 8) for i, event in enumerate(self.events))
        data, start = b"".join(self.records), 104 + len(ids) + len(attrs)
        table, contents = b"", b""
        for _, section in sorted(self.features.items()):
            table += words(
                start + len(data) + 16 * len(self.features) + len(contents), len(section)
            )
            contents += section
        header = words(
            104,
            len(self.events[0].attr) + 16,
            104 + len(ids),
            len(attrs),
            start,
            len(data),
            0,
            0,
            sum(1 << bit for bit in self.features),
            0,
            0,
            0,
        )
        return b"PERFILE2" + header + ids + attrs + data + table + contents

    def write(self, path):
        path.write_bytes(self.file_bytes())
        return path
