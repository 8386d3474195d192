"""Writes jitdump files from the format's description, with none of the product."""

import struct


class Dump:
    def __init__(self, v8=False, flags=0):
        self.bytes = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, v8 * 0xDEADBEEF, 1, 0, flags)
        self.bias, self.count = v8 * 0x40, 0

    def record(self, kind, time, body):
        self.bytes += struct.pack("<IIQ", kind, 16 + len(body), time) + body

    def load(self, time, address, name, code, lines=()):
        """`lines` are (offset, line, file). Returns the index by which the code can be moved."""
        if lines:
            body = struct.pack("<QQ", address, len(lines))
            for offset, line, file in lines:
                body += struct.pack("<QII", address + offset + self.bias, line, 0)
                body += (file if isinstance(file, bytes) else file.encode()) + b"\0"
            self.record(2, time, body)
        self.count += 1
        head = struct.pack("<II4Q", 1, 1, address, address, len(code), self.count)
        self.record(0, time, head + name.encode() + b"\0" + code)
        return self.count

    def move(self, time, index, old, new, size):
        self.record(1, time, struct.pack("<II5Q", 1, 1, new, old, new, size, index))
