"""IBS and PEBS payloads: real registers with perf's reading of them, and each validity rule."""

import csv
import struct

from support.harness import Case, shared
from support.perfdata import (
    CPU,
    DATA_SRC,
    IP,
    PERIOD,
    RAW,
    SAPPHIRE,
    SKYLAKE,
    TID,
    TIME,
    USER,
    USUAL,
    WEIGHT,
    WEIGHT_STRUCT,
    ZEN3,
    ZEN4,
    ZEN5,
    Event,
    Recording,
    ibs_event,
    ibs_raw,
)

LOAD, STORE, TLB_MISS, DC_MISS, UNCACHED, NO_BUFFER = 1, 2, 4, 1 << 7, 1 << 14, 1 << 16
LINEAR, PHYSICAL, L2_MISS, PREFETCH = 1 << 17, 1 << 18, 1 << 20, 1 << 21
MISS = LOAD | DC_MISS | L2_MISS | LINEAR | PHYSICAL | 4 << 26 | 200 << 32
ZEN6, ZEN6_CAPS = "AuthenticAMD,26,80,0", 0x9FBFF
NOVA_LAKE, DIAMOND_RAPIDS = "GenuineIntel,18,1,0", "GenuineIntel,19,1,0"


class Decoding(Case):
    def decode(self, event, cpuid, **sample):
        """One sample's figures, or why it was left out."""
        r = Recording(event, cpuid=cpuid)
        r.mmap("/a")
        r.sample(**sample)
        report = self.report(r.write(self.dir / "r"), "--by", "image,op,level")
        if not report["rows"]:
            return next(why for why, n in report["recording"]["left_out"].items() if n)
        row = report["rows"][0]
        return {**row, **{name: each and each["sum"] for name, each in row["metrics"].items()}}

    def check(self, row, **expected):
        self.assertEqual({name: row[name] for name in expected}, expected)


class Ibs(Decoding):
    def ibs(self, data3, cpuid=ZEN4, **registers):
        return self.decode(ibs_event(), cpuid, raw=ibs_raw(data3, **registers))

    def test_real_registers(self):
        expected = [
            dict(op="load", level="local DRAM", dc_miss=476, open_requests=5, load_latency=1271),
            dict(op="store", store_misses=1, dc_miss=None, open_requests=12, load_latency=None),
            dict(op="load", level="other CCX", dc_miss=104, open_requests=7, load_latency=113),
            dict(op="store", level="L1", store_misses=0, cost=None),
        ]
        rows = csv.DictReader(shared("recordings/ibs-registers.tsv").open(), delimiter="\t")
        for row, figures in zip(rows, expected, strict=True):
            zen4 = row["cpu"] == "Zen 4"
            self.check(
                self.ibs(
                    int(row["data3"], 16),
                    ZEN4 if zen4 else ZEN3,
                    data2=int(row["data2"], 16),
                    data=int(row["data"], 16),
                    control=int(row["ctl"], 16),
                    caps=0xBFF if zen4 else 0x3FF,
                ),
                **figures
            )

    def test_a_real_whole_record(self):
        line = shared("recordings/ibs-whole-records.txt").read_text().splitlines()[2]
        r = Recording(Event(11, 0, IP | TID | TIME | 1 << 6 | CPU | PERIOD | RAW))
        r.records.append(bytes.fromhex(line.split()[1]))
        recording = self.report(r.write(self.dir / "r"))["recording"]
        self.assertEqual(recording["left_out"]["not_memory"], 1)

    def test_real_zen5_values(self):
        r = Recording(ibs_event(), cpuid=ZEN5)
        for line in shared("recordings/ibs-zen5-data3.txt").read_text().splitlines()[2:]:
            r.sample(raw=ibs_raw(int(line.split()[4], 16), caps=0x81BFF))
        report = self.report(r.write(self.dir / "r"))
        self.check(report["recording"]["left_out"], not_memory=8, prefetch=5)
        self.assertEqual(report["metrics"]["dc_miss"]["max"], 42)
        self.assertIsNone(report["metrics"]["tlb_refill"])  # The one refill is a prefetch's.

    def test_cost_and_exposed(self):
        self.check(self.ibs(MISS | TLB_MISS | 30 << 48), cost=230, exposed=80, tlb_misses=1)

    def test_sources(self):
        cases = [
            (0xBFF, 1, "L3"),
            (0xBFF, 2, "other CCX"),
            (0xBFF, 0x13, "remote DRAM"),
            (0xBFF, 5, "remote cache"),
            (0xBFF, 6, "CXL or PMEM"),
            (0xBFF, 0x40, "CXL or PMEM"),
            (0xBFF, 7, "I/O"),
            (0xBFF, 0x10, "unknown"),
            (0x3FF, 2, "L3"),
            (0x3FF, 4, "remote cache"),
            (0x3FF, 0x43, "local DRAM"),
        ]
        for caps, data2, level in cases:
            self.check(self.ibs(MISS, caps=caps, data2=data2), level=level)
        self.check(self.ibs(MISS & ~L2_MISS, data2=3), level="L2")
        self.check(self.ibs(MISS ^ LOAD ^ STORE, data2=3), level="unknown", dc_miss=None)
        self.check(self.ibs(MISS | STORE, data2=3), op="load")

    def test_zen6_levels_follow_the_node_and_not_the_socket(self):
        streaming, remote_socket = 1 << 8, 1 << 9
        for data2, level in (3, "local DRAM"), (0x13, "remote DRAM"), (5, "remote cache"):
            row = self.ibs(MISS, ZEN6, caps=ZEN6_CAPS, data2=data2 | streaming | remote_socket)
            self.check(row, level=level, dc_miss=200)

    def test_the_filter_for_streaming_stores_is_named_and_not_pooled(self):
        for name, config1 in ("all", 0), ("streaming", 1 << 12):
            r = Recording(ibs_event(config1=config1), cpuid=ZEN6)
            r.sample(raw=ibs_raw(STORE | DC_MISS | LINEAR | PHYSICAL, 1 << 8, caps=ZEN6_CAPS))
            recording = self.report(r.write(self.dir / name))["recording"]
            self.check(recording, threshold=None, streaming_stores_only=bool(config1))
            text = self.memlens("report", name, "--explain").stdout
            self.assertEqual("streaming stores only" in text, bool(config1))
            self.assertEqual("A hardware filter" in " ".join(text.split()), bool(config1))
        self.assertIn("cannot merge", self.memlens("report", "all", "streaming", status=1).stderr)

    def test_a_redirected_event_keeps_its_threshold(self):
        r = Recording(Event(4, 0xC1, USUAL | DATA_SRC | WEIGHT, config1=256, precise=2), cpuid=ZEN5)
        r.sample(data_src=0x1042, weight=300)
        self.check(self.report(r.write(self.dir / "r"))["recording"], backend="ibs", threshold=256)

    def test_erratum_1293(self):
        data3 = MISS | NO_BUFFER
        self.check(
            self.ibs(data3, ZEN3, caps=0x3FF, data2=3),
            level="fill buffer",
            open_requests=None,
            dc_miss=200,
        )
        self.check(
            self.ibs(data3, "AuthenticAMD,25,33,0", caps=0x3FF, data2=3),
            level="local DRAM",
            open_requests=4,
        )

    def test_void_fields_are_absent(self):
        refill = LOAD | TLB_MISS | 30 << 48
        self.check(self.ibs(MISS | UNCACHED), level="I/O", dc_miss=None, miss_rate=None)
        self.check(self.ibs(MISS & ~(63 << 26)), open_requests=None, exposed=200)
        self.check(self.ibs(refill), tlb_refill=None, tlb_miss_rate=None)
        self.check(self.ibs(refill | LINEAR, caps=0x3FF), tlb_refill=30)
        self.check(self.ibs(refill | LINEAR), tlb_refill=None, tlb_misses=1)
        self.check(self.ibs(refill | LINEAR, caps=0x81BFF), tlb_refill=None, tlb_misses=None)
        self.check(self.ibs(MISS, data=1 << 38), image="[unknown]", dc_miss=200)

    def test_what_is_left_out(self):
        self.assertEqual(self.ibs(MISS | PREFETCH), "prefetch")
        self.assertEqual(self.ibs(MISS ^ LOAD), "not_memory")
        self.assertEqual(self.ibs(MISS, control=1 << 17), "invalid")
        self.assertEqual(self.decode(ibs_event(), ZEN4, raw=struct.pack("<I", 0xBFF)), "invalid")


class DataSource(Decoding):
    def pebs(self, data_src, weight=50, cpuid=SKYLAKE, config=0x1CD, layout=WEIGHT, **sample):
        event = Event(4, config, USUAL | DATA_SRC | layout, config1=30, precise=2)
        return self.decode(event, cpuid, data_src=data_src, weight=weight, **sample)

    def test_real_words(self):
        levels = [
            "L1",
            "L2",
            "L3",
            "L3",
            "local DRAM",
            "local DRAM",
            "L1",
            "L3",
            "L1",
            "L2",
            "local DRAM",
            "L1",
            "local DRAM",
            "L1",
        ]
        rows = csv.DictReader(shared("recordings/data-src-words.tsv").open(), delimiter="\t")
        for row, level in zip(rows, levels, strict=True):
            word = int(row["data_src"], 16)
            if "AMD" in row["hardware"]:
                event = Event(11, 0, USUAL | DATA_SRC | WEIGHT)
                self.check(
                    self.decode(event, ZEN4, data_src=word, weight=9),
                    level=level,
                    load_latency=None,
                )
            else:
                self.check(
                    self.pebs(word),
                    level=level,
                    tlb_misses=int("L2 miss" in row["decoding as quoted"]),
                )

    def test_levels_that_one_field_alone_gets_wrong(self):
        hit, miss, remote = 2 << 5, 4 << 5, 1 << 37
        cases = [
            (hit | 13 << 33 | remote, "remote DRAM"),
            (hit | 4 << 33 | remote, "remote cache"),
            # Crestmont's sources 0xb to 0xd: no snoop, a forwarded line, and a modified one.
            (hit | 13 << 33 | remote | 2 << 19, "remote DRAM"),
            (hit | 13 << 33 | remote | 1 << 38, "remote cache"),
            (hit | 13 << 33 | remote | 0x10 << 19, "remote cache"),
            (hit | 14 << 33, "CXL or PMEM"),
            (hit | 0x1000 << 5 | 15 << 33, "I/O"),
            (hit | 0x100 << 5 | 3 << 33 | remote, "remote DRAM"),
            (miss | 3 << 33, "unknown"),
            (hit | 0x10 << 5, "fill buffer"),
            (hit | 0x400 << 5, "remote cache"),
            (hit | 6 << 33, "memory-side cache"),
            (hit | 13 << 33 | 7 << 46, "I/O"),
            (hit | 13 << 33 | 8 << 46, "local DRAM"),
        ]
        for word, level in cases:
            self.check(self.pebs(word | 2), level=level, dc_miss=50, cost=50)

    def test_sources_of_nova_lake_and_diamond_rapids(self):
        def source(bits, number, region=0, remote=0):
            return 2 | (2 | bits) << 5 | number << 33 | remote << 37 | region << 46

        l3, remote_cache = 0x40, 0x400
        cases = [
            (source(0, 7), "L1"),  # The level 0 cache.
            (source(0x20, 2) | 0x10 << 19, "L2"),  # Modified by a core that shares the L2.
            (source(0x2000, 15), "I/O"),
            *((source(l3, 3, region), "L3") for region in range(2, 7)),
            *((source(l3 | remote_cache, 3, region, 1), "remote cache") for region in range(2, 7)),
            (source(0, 13, 7, 1), "I/O"),
            (source(0x80, 13, 15), "local DRAM"),
            (source(0x100, 13, 9, 1), "remote DRAM"),
        ]
        for word, level in cases:
            for cpuid, config in (DIAMOND_RAPIDS, 0x1CD), (NOVA_LAKE, 0x5D0):
                row = self.pebs(word, cpuid=cpuid, config=config)
                self.check(row, level=level, load_misses=int(level != "L1"))
        self.check(self.pebs(2 | 1 << 5 | 15 << 33, cpuid=NOVA_LAKE), level="unknown", cost=None)

    def test_the_advice_on_inexact_samples_fits_the_event(self):
        for precise, advised in (1, True), (2, False):
            event = Event(4, 0x1CD, USUAL | DATA_SRC | WEIGHT, precise=precise)
            r = Recording(event, cpuid="GenuineIntel,6,58,9")
            r.mmap("/a")
            r.sample(data_src=0x142, weight=50, misc=USER)
            said = str(self.report(r.write(self.dir / "r")))
            self.assertIn("point past their instruction", said)
            self.assertEqual("Record with precise_ip 2" in said, advised)

    def test_weights(self):
        hit, tlb_miss, weight = 0x142, 0x14 << 26, 7 << 48 | 90 << 32 | 50
        self.check(self.pebs(hit), load_latency=50, dc_miss=None, cost=None, exposed=None)
        self.check(self.pebs(hit | tlb_miss), cost=50, tlb_refill=None)
        self.check(self.pebs(hit, 0), load_latency=None)
        self.check(
            self.pebs(hit, weight, SAPPHIRE, layout=WEIGHT_STRUCT),
            load_latency=50,
            instr_latency=90,
        )
        self.check(
            self.pebs(hit, weight, layout=WEIGHT_STRUCT), load_latency=50, instr_latency=None
        )

    def test_a_locked_hit_has_a_cost(self):
        self.check(self.pebs(0x142 | 2 << 24, 519), cost=519, dc_miss=None, misses=0)

    def test_new_cores_charge_the_page_walk(self):
        dram, tlb_miss, weight = 0x1042, 0x14 << 26, 90 << 32 | 50
        for cpuid in SAPPHIRE, "GenuineIntel,6,189,1", NOVA_LAKE, DIAMOND_RAPIDS:
            for source, cost in (0x142 | tlb_miss, 90), (dram | tlb_miss, 90), (dram, 50):
                self.check(self.pebs(source, weight, cpuid, layout=WEIGHT_STRUCT), cost=cost)
        self.check(self.pebs(dram | tlb_miss, weight, layout=WEIGHT_STRUCT), cost=50)

    def test_stores_of_new_cores_have_a_latency_of_their_own(self):
        store = dict(data_src=0x144, weight=90 << 32 | 50, layout=WEIGHT_STRUCT)
        self.check(
            self.pebs(config=0x2CD, cpuid="GenuineIntel,6,62,4", **store), store_latency=None
        )
        self.assertIn(",origin,type,", self.memlens("export", "r").stdout)
        for config in 0x2CD, 0x6D0:
            row = self.pebs(config=config, cpuid=SAPPHIRE, **store)
            self.check(row, store_latency=50, load_latency=None, instr_latency=None, cost=None)
        self.assertNotIn("latency of a store", self.memlens("report", "r").stdout)
        for command, name in ("export", "store_latency"), ("report", "store_latency_max"):
            text = self.memlens(command, "r", *["--format=csv"] * (command == "report")).stdout
            self.assertEqual(next(csv.DictReader(text.splitlines()))[name], "50")

    def test_a_prefetch_retires_before_its_miss_ends(self):
        event = Event(11, 0, USUAL | DATA_SRC | WEIGHT_STRUCT)
        self.assertEqual(
            self.decode(event, ZEN5, data_src=0x1042, weight=37 << 32 | 4000), "prefetch"
        )
        self.check(self.decode(event, ZEN5, data_src=0x1042, weight=422 << 32 | 409), cost=409)

    def test_the_event_says_what_is_a_store(self):
        self.check(self.pebs(0x182, config=0x6D0), op="store", store_misses=1, load_latency=None)

    def test_an_inexact_address_gives_no_line(self):
        self.check(self.pebs(0x142, misc=USER), load_latency=50)
        self.assertIsNone(self.report("r", "--by", "address")["rows"][0]["address"])

    def test_thresholds_are_not_pooled(self):
        r = Recording(
            *(Event(4, 0x1CD, USUAL | DATA_SRC | WEIGHT, config1=n, precise=2) for n in (30, 200)),
            cpuid=SKYLAKE
        )
        for event in 0, 0, 1:
            r.sample(event=event, weight=300)
        report = self.report(r.write(self.dir / "r"))
        parts = [
            (each["recording"]["threshold"], each["total"]["samples"])
            for each in [report, *report["other_pmus"]]
        ]
        self.assertEqual(parts, [(30, 2), (200, 1)])
