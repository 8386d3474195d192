"""perf reads our recordings and we read perf's, and both find the same in each sample."""

import csv

import perf_tool
from guest import GuestCase
from perf_tool import LEVELS
from support.harness import BUILD

WORKLOAD = "truth 20000 400000"
JOB = f"""
echo never >/sys/kernel/mm/transparent_hugepage/enabled  # So that the TLB misses too.
memlens record -o ours.data -- {WORKLOAD}
memlens record -g -z -o chains.data -- {WORKLOAD}
memlens record --backend timer -g --allocs -o timer.data -- truth 20000 100000
/opt/perf/perf mem record -z -o mem.data -- {WORKLOAD}
"""
IBS_JOB = f"""
memlens record --no-raw -o no-raw.data -- {WORKLOAD}
/opt/perf/perf record -e ibs_op/cnt_ctl=1/ \
    -c 10007 --raw-samples -d -W -o raw.data -- scan chase scan_pairs
"""


def text_of(number):
    """As in the CSV, where what is absent is empty."""
    return "" if number is None else str(int(number))


class Comparison(GuestCase):
    kernels = ("7.3",)
    programs = "truth", "scan"

    @classmethod
    def files(cls):
        library = "libmemlens-allocs.so"
        more = {"/opt/perf": perf_tool.folder(), f"/bin/{library}": BUILD / library}
        return super().files() | more

    def check_count(self, path):
        """perf may exit with 0 when it has given up on a file, so only its count tells."""
        count = self.report(path, "--symfs", self.root)["recording"]["samples"]
        self.assertGreater(count, 50)
        self.assertEqual(perf_tool.sample_count(path), count)
        return count

    def pairs(self, name):
        """Each load and store as perf script prints it, and as memlens exports it."""
        samples = perf_tool.samples(self.recording(name)[0])
        self.assertEqual(len(samples), self.check_count(self.out / name))
        accesses = [each for each in samples if each.is_access]
        rows = csv.DictReader(self.memlens("export", *self.recording(name)).stdout.splitlines())
        rows = sorted(rows, key=lambda row: float(row["time"]))
        self.assertEqual(
            [int(row["time"].replace(".", "")) for row in rows],
            [each.time - samples[0].time for each in accesses],
        )
        self.assertGreater(len(rows), 100)
        self.assertLessEqual({"L1", "local DRAM"}, {row["level"] for row in rows})
        return list(zip(accesses, rows))

    def check_row(self, row, **expected):
        self.assertEqual({name: row[name] for name in expected}, expected, row)

    def check_script(self, name):
        pairs = self.pairs(name)
        for sample, row in pairs:
            self.check_row(
                row,
                tid=str(sample.tid),
                period=str(sample.period),
                ip=hex(sample.ip),
                address=hex(sample.address),
                op=sample.op.lower(),
                level=LEVELS[sample.level],
                l1_miss=text_of(sample.level != "L1 hit"),
                tlb_miss=text_of(None if sample.tlb == "N/A" else "L1" not in sample.tlb),
                locked=text_of(sample.lock == "Yes"),
                hitm=text_of(sample.snoop == "HitM" if LEVELS[sample.level] else None),
                **self.latencies(sample),
            )
        self.assertGreater(sum(sample.weight > 200 for sample, _ in pairs), 10)


class Tests:
    def test_our_recording(self):
        self.check_script("ours.data")

    def test_our_compressed_recording_with_call_chains(self):
        self.check_script("chains.data")

    def test_our_timer_and_our_archives(self):
        for name in "ours.data", "timer.data", "mem.data":
            count = self.check_count(self.recording(name)[0])
            for options in [], ["-z"]:
                self.memlens("archive", *self.recording(name), *options, "-o", "archive")
                self.assertEqual(self.check_count(self.dir / "archive"), count)

    def test_perf_mem_record(self):
        self.check_script("mem.data")


class Ibs(Tests, Comparison):
    cpus = "zen3", "zen4", "zen5", "zen6"
    job = JOB + IBS_JOB

    def latencies(self, sample):
        return {"dc_miss": text_of(sample.weight or None)}

    def check_registers(self, name):
        registers = perf_tool.ibs_registers(self.out / name)
        pairs = self.pairs(name)
        for sample, row in pairs:
            raw = registers[sample.time]
            load, missed, tlb_miss = raw["LdOp"], raw["DcMiss"], raw["DcL1TlbMiss"]
            # Where erratum 1293 spoils the number of requests, perf leaves it out.
            requests = raw.get("OpDcMissOpenMemReqs")
            self.check_row(
                row,
                ip=hex(raw["IbsOpRip"]),
                address=hex(raw["IbsDCLinAd"]),
                op="load" if load else "store",
                l1_miss=text_of(missed),
                tlb_miss=text_of(tlb_miss),
                locked=text_of(raw["DcLockedOp"]),
                load_latency=text_of(raw["TagToRetCtr"] if load else None),
                dc_miss=text_of(raw["DcMissLat"] if load and missed else None),
                tlb_refill=text_of(raw["TlbRefillLat"] if tlb_miss else None),
                open_requests=text_of(requests if missed and requests else None),
            )
        for column in "dc_miss", "tlb_refill", "open_requests":
            self.assertGreater(sum(bool(row[column]) for _, row in pairs), 10, column)

    def test_our_recording_without_raw_data(self):
        self.check_script("no-raw.data")

    def test_perf_record_with_raw_data(self):
        self.check_script("raw.data")

    def test_the_registers_in_our_recording(self):
        self.check_registers("ours.data")

    def test_the_registers_in_perfs_recording(self):
        self.check_registers("raw.data")


class Pebs(Tests, Comparison):
    cpus = "skylake", "icelake", "sapphire"
    job = JOB

    def latencies(self, sample):
        weight = text_of(sample.weight or None)
        if sample.op == "STORE":
            return {"load_latency": "", **({"store_latency": weight} if weight else {})}
        return {
            "load_latency": weight,
            "dc_miss": "" if sample.level == "L1 hit" else weight,
            "instr_latency": text_of(sample.second_weight or None),
        }
