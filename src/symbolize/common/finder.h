// Finds the files that name a recording's code. `man memlens` lists the places. It owns the files
// that it returns, and opens each only once.
#pragma once

#include "symbolize/common/elf_file.h"
#include "symbolize/common/types.h"

// A search for one file: the build id wanted, and the result.
struct search {
    struct build_id id;    // With none, the first ELF file is taken.
    struct elf_file *file; // NULL if nothing was found.
    const char *refusal;   // Why the first file that existed was rejected.
};

// Fails with the reason that nothing could ever be fetched from $DEBUGINFOD_URLS.
bool finder_check_debuginfod(GError **error);

struct finder;

struct finder *finder_create(const struct symbol_options *options);
void finder_destroy(struct finder *finder);

const struct symbol_options *finder_options(const struct finder *finder);

// The folders that are laid out like /usr/lib/debug, ended by NULL.
char *const *finder_debug_directories(const struct finder *finder);

// Formats a message for the user. It lives as long as the finder.
const char *finder_sentence(struct finder *finder, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Looks at one more place, unless the search has ended.
void finder_try(struct finder *finder, struct search *search, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

// Looks at an absolute path under each --symfs folder, or else on this machine.
void finder_try_rooted(struct finder *finder, struct search *search, const char *path);

// Looks in all places that go by build id, for a file with code or for one with debug information.
void finder_try_id(struct finder *finder, struct search *search, bool debug);

// Takes over a file that was not opened by its path.
struct elf_file *finder_adopt(struct finder *finder, struct elf_file *file);

// The file with the DWARF of `binary`, which may be itself, or NULL. `path` is where it was run.
struct elf_file *finder_debug(struct finder *finder, struct elf_file *binary, const char *path);

// The file of entries that dwz moved out of `debug`, or NULL.
struct elf_file *finder_shared_debug(struct finder *finder, struct elf_file *debug);

// Each .dwp package and .dwo file that may hold a split unit, as struct elf_file. Any of them may
// be of another build. `directory` may be NULL.
GPtrArray *finder_split_debug(struct finder *finder, const struct elf_file *debug, const char *name,
                              const char *directory);
