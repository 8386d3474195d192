#include "process/address_space.h"
#include "symbolize/archive.h"
#include "symbolize/common/symbols.h"
#include "tests/unit/unit.h"

TEST(lookups_agree_with_a_replay_of_all_mappings)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (unsigned trial = 0; trial < 50; trial++) {
        struct address_space *space = address_space_create();
        struct mapping history[40];
        for (uint64_t i = 0; i < G_N_ELEMENTS(history); i++) {
            const uint64_t start = g_rand_int(random) % 90;
            history[i] = (struct mapping){start,
                                          start + 1 + g_rand_int(random) % 30,
                                          2 * i + 1,
                                          STILL_ALIVE,
                                          {NULL, i * 1000}};
            address_space_map(space, &history[i], 0);
        }
        for (unsigned lookup = 0; lookup < 500; lookup++) {
            const uint64_t address = g_rand_int(random) % 125, order = g_rand_int(random) % 85;
            uint64_t expected = UINT64_MAX;
            for (const struct mapping *each = history; each < history + G_N_ELEMENTS(history);
                 each++) {
                if (each->born <= order && each->start <= address && address < each->end)
                    expected = each->first.offset + address - each->start;
            }
            const struct mapping *found = address_space_find(space, address, order);
            CHECK_NUMBER(found ? found->first.offset + address - found->start : UINT64_MAX,
                         expected);
        }
        address_space_destroy(space);
    }
}

static const char *name_at(const struct symbols *symbols, uint64_t address)
{
    const struct symbol *symbol = symbols_find(symbols, address);
    return symbol ? symbol->name : NULL;
}

TEST(aliases_labels_and_nested_symbols)
{
    static const struct symbol list[] = {
        {100, 200, "__libc_malloc", NULL, BINDING_GLOBAL, true},
        {100, 200, "malloc", NULL, BINDING_GLOBAL, true},
        {100, 200, "a_local_alias", NULL, BINDING_LOCAL, true},
        {120, 900, "label", NULL, BINDING_LOCAL, false},
        {140, 150, "nested", NULL, BINDING_LOCAL, true},
        {300, 900, "assembly", NULL, BINDING_GLOBAL, false},
        {400, 410, "after", NULL, BINDING_LOCAL, true},
    };
    for (size_t first = 0; first < G_N_ELEMENTS(list); first++) {
        g_autoptr(symbols_t) symbols = symbols_create();
        for (size_t i = 0; i < G_N_ELEMENTS(list); i++)
            symbols_add(symbols, &list[(first + i) % G_N_ELEMENTS(list)]);
        symbols_sort(symbols);
        CHECK_TEXT(name_at(symbols, 99), NULL);
        CHECK_TEXT(name_at(symbols, 125), "malloc");
        CHECK_TEXT(name_at(symbols, 145), "nested");
        CHECK_TEXT(name_at(symbols, 150), "malloc");
        CHECK_TEXT(name_at(symbols, 200), NULL);
        CHECK_TEXT(name_at(symbols, 399), "assembly");
        CHECK_TEXT(name_at(symbols, 410), NULL);
    }
}

TEST(symbols_are_sorted_whichever_bits_of_their_addresses_differ)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (unsigned shift = 0; shift <= 48; shift++) {
        g_autoptr(symbols_t) symbols = symbols_create();
        g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
        for (unsigned i = 0; i < 1000; i++) {
            const unsigned number = (unsigned)g_rand_int_range(random, 1, 1 << 16);
            const uint64_t start = (uint64_t)number << shift;
            g_hash_table_add(numbers, GUINT_TO_POINTER(number));
            symbols_add(symbols,
                        &(struct symbol){start, start + 1, "f", NULL, BINDING_LOCAL, true});
        }
        symbols_sort(symbols);
        size_t count;
        const struct symbol *list = symbols_list(symbols, &count);
        CHECK_NUMBER(count, g_hash_table_size(numbers));
        for (size_t i = 1; i < count; i++)
            CHECK_NUMBER(list[i - 1].start < list[i].start, true);
    }
}

// The readable names are those of c++filt and rustfilt.
TEST(names_are_demangled)
{
    static const char *const cases[][2] = {
        {"_ZN2ns4WalkEPKil.cold", "ns::Walk(int const*, long) [clone .cold]"},
        {"_ZN4core3ptr13drop_in_place17h0123456789abcdefE", "core::ptr::drop_in_place"},
        {"_RNvCs1234_7mycrate3foo", "mycrate::foo"},
        {"_Znwm@plt", "operator new(unsigned long)@plt"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"_Zbroken", "_Zbroken"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = symbol_readable_name(cases[i][0]);
        CHECK_TEXT(name, cases[i][1]);
    }
}

TEST(an_archive_names_any_instruction_of_a_function_whose_code_it_has)
{
    // The function has six bytes at offset 0x100, and one site.
    static const char text[] =
        "{\"images\": {\"u 0 0  /app\": {\"code\": {\"100\": \"kJCQkJDD\"}, \"sites\": {\"104\":"
        "{\"function\": \"visit\", \"start\": \"100\", \"address\": \"400104\"}}}}}";
    g_autoptr(GBytes) bytes = g_bytes_new_static(text, sizeof text - 1);
    struct archive *archive = archive_parse(bytes);
    const struct archived_image *image =
        archive_find(archive, &(struct image){.path = (char[]){"/app"}});
    g_assert(image);
    CU_ASSERT(!g_strcmp0(archived_image_symbol(image, 0x102).name, "visit"));
    CHECK_NUMBER(archived_image_symbol(image, 0x102).start, 0x100);
    CHECK_NUMBER(archived_image_address(image, 0x102), 0x400102);
    CU_ASSERT_PTR_NULL(archived_image_symbol(image, 0x106).name);
    archive_destroy(archive);
}
