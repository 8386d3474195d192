// The names are as c++filt and rustfilt print them.
#include "base/names.h"
#include "query/function_names.h"
#include "tests/unit/unit.h"

#define STRING "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
#define FIND_NODE                                                                                  \
    "std::_Hashtable<" STRING ", std::pair<" STRING " const, int> >::_M_find_before_node("         \
    "unsigned long, " STRING " const&, unsigned long) const"

TEST(folding_keeps_the_method)
{
    static const char *const cases[][2] = {
        {FIND_NODE, "std::_Hashtable<…>::_M_find_before_node"},
        {FIND_NODE ":1943 (hashtable.h:12)",
         "std::_Hashtable<…>::_M_find_before_node:1943 (hashtable.h:12)"},
        {"shop::Index::find(int) const", "shop::Index::find(int) const"},
        {"(anonymous namespace)::Table<" STRING ">::operator()(int)",
         "(anonymous namespace)::Table<…>::operator()"},
        {"decltype (({parm#1})<({parm#2})) std::less<void>::operator()<int, int>(int, int) const",
         "decltype (…) std::less<…>::operator()<…>"},
        {"bool operator< <" STRING ">(int, int)", "bool operator< <…>"},
        {"Box<" STRING ">::operator<<(long)", "Box<…>::operator<<"},
        {"Box<" STRING ">::operator->() const", "Box<…>::operator->"},
        {"Box<" STRING ">::operator[](long) [clone .cold]", "Box<…>::operator[] [clone .cold]"},
        {"main::{lambda(" STRING ")#1}::operator()(int) const", "main::{lambda#1}::operator()"},
        {"<hashbrown::raw::RawTable<T,A> as core::ops::drop::Drop>::drop",
         "<hashbrown::raw::RawTable<…> as core::ops::drop::Drop>::drop"},
        {"example.org/warehouse/inventory.(*Shelf).Restock",
         "example.org/warehouse/inventory.(*Shelf).Restock"},
        {"/home/someone/projects/warehouse(copy)/src/shelf.c",
         "/home/someone/projects/warehouse(copy)/src/shelf.c"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folded = name_fold(cases[i][0]);
        CHECK_TEXT(folded, cases[i][1]);
    }
}

TEST(two_rows_keep_the_argument_in_which_they_differ)
{
    static const char *const cases[][2] = {
        {"std::map<long, Order, std::less<long> >::at(long const&)", "std::map<…, Order, …>::at"},
        {"std::map<long, Trade, std::less<long> >::at(long const&)", "std::map<…, Trade, …>::at"},
        {"std::map<long, Trade, std::less<long> >::clear()", "std::map<…>::clear"},
        {"warehouse::Inventory::restock(" STRING ", int)", "warehouse::Inventory::restock(…, int)"},
        {"warehouse::Inventory::restock(" STRING ", long)",
         "warehouse::Inventory::restock(…, long)"},
        {"Box<" STRING ">::get(int)", "Box<…>::get"},
        {"Box<" STRING ">::get(int) const", "Box<…>::get(…) const"},
    };
    char *names[G_N_ELEMENTS(cases)];
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        names[i] = g_strdup(cases[i][0]);
    names_fold(names, G_N_ELEMENTS(names), 1);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CHECK_TEXT(names[i], cases[i][1]);
        g_free(names[i]);
    }
}

TEST(any_names_that_differ_still_differ)
{
    static const char *const parts[] = {"Box<", "f(", ">", ")",  ", ",       "int",
                                        "long", "::", "é", "->", "operator", " const"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 200; round++) {
        g_autoptr(GHashTable) wholes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_autoptr(GHashTable) folded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        char *names[40];
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
            GString *name = g_string_new("a_namespace_with_quite_a_long_name::Box<");
            for (int left = g_rand_int_range(random, 0, 8); left; left--)
                g_string_append(name, parts[g_rand_int_range(random, 0, G_N_ELEMENTS(parts))]);
            names[i] = g_string_free(g_string_append(name, ">::get(int)"), false);
            g_hash_table_add(wholes, g_strdup(names[i]));
        }
        names_fold(names, G_N_ELEMENTS(names), 1);
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
            CU_ASSERT(g_utf8_validate(names[i], -1, NULL));
            g_hash_table_add(folded, names[i]);
        }
        CHECK_NUMBER(g_hash_table_size(folded), g_hash_table_size(wholes));
    }
}

TEST(a_function_goes_by_any_of_its_names)
{
    static const struct {
        const char *pattern, *name;
        bool matches;
    } cases[] = {
        {"_M_find_before_node", FIND_NODE, true},
        {"_Hashtable::_M_find_before_node", FIND_NODE, true},
        {"std::_Hashtable<…>::_M_find_before_node", FIND_NODE, true},
        {"std::_Hashtable<...>::_M_find_before_node", FIND_NODE, true},
        {"find_before_node", FIND_NODE, false},
        {"allocator", FIND_NODE, false},
        {"std::map<…, Order, …>::at", "std::map<long, Order, std::less<long> >::at(long)", true},
        {"std::map<…, Order, …>::at", "std::map<long, Trade, std::less<long> >::at(long)", false},
        {"sort", "void std::sort<int*>(int*, int*) [clone .isra.0]", true},
        {"Restock", "example.org/inventory.(*Shelf).Restock", true},
        {"drop", "<alloc::vec::Vec<T> as core::ops::drop::Drop>::drop", true},
        {"lookup", "lookup.cold", true},
        {"cold", "lookup.cold", false},
        {"*end", "not_utf8_\xf0_\xf0", false},
        {"*_end", "\xff\xf0_end", true},
        {"coldStart", "main.coldStart", true},
        {"part", "main.part", true},
        {"part", "lookup.part.0", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CHECK_TEXT(function_name_matches(cases[i].pattern, cases[i].name) == cases[i].matches
                       ? NULL
                       : cases[i].pattern,
                   NULL);
    }
}
