# Prints, as JSON, the structs in `wanted` and all static variables, as gdb reads them from DWARF.
python
import json
import re


def without_typedefs(declared):
    real = declared.strip_typedefs()
    if real.code == gdb.TYPE_CODE_PTR:
        return without_typedefs(real.target()) + " *"
    return "(function)" if real.code == gdb.TYPE_CODE_FUNC else str(real)


def describe(declared, name=None, offset=0, bits=0):
    names, real = [declared], declared.unqualified()
    while real.code == gdb.TYPE_CODE_TYPEDEF:
        real = real.target().unqualified()
        names.append(real)
    types = [*map(str, names), without_typedefs(real)]
    node = {"name": name or "", "types": types, "offset": offset // 8}
    node["size"] = (offset % 8 + bits + 7) // 8 if bits else real.sizeof
    node["is_array"] = real.code == gdb.TYPE_CODE_ARRAY
    node["parts"] = [describe(real.target())] if node["is_array"] else []
    if real.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        node["parts"] = [describe(f.type, f.name, f.bitpos, f.bitsize) for f in real.fields()]
    return node


variables, seen = {}, set()
sections = gdb.execute("info files", to_string=True)
start, end = re.search(r"(0x\w+) - (0x\w+) is \.text", sections).groups()
for pc in range(int(start, 16), int(end, 16)):
    block = gdb.block_for_pc(pc)
    while block:
        key = block.start, block.end, str(block.function), block.is_global, block.is_static
        if key in seen:
            break
        seen.add(key)
        for symbol in block:
            if symbol.addr_class == gdb.SYMBOL_LOC_STATIC:
                variables[int(symbol.value().address)] = describe(symbol.type, symbol.name)
        block = block.superblock
structs = {name: describe(gdb.lookup_type(name)) for name in wanted}
print(json.dumps({"structs": structs, "variables": variables}))
end
