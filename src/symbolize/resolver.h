// Names sites: function, file, line and inline chain. A file is opened, and a unit of debug
// information parsed, only when a site in it is asked for. All results, and all strings in them,
// live as long as the resolver. Several threads may make lookups at once.
#pragma once

#include "symbolize/common/access.h"
#include "symbolize/common/types.h"

// One call to the resolver, kept so that an archive can store its result.
struct lookup {
    enum {
        LOOKUP_SITE,
        LOOKUP_CODE,
        LOOKUP_UNPATCHED,
        LOOKUP_VARIABLE,
        LOOKUP_MEMBER,
        LOOKUP_ACCESS, // With the layout of its type.
    } kind;
    struct site site;
    uint64_t within;
};

struct resolver;
struct unwind_table;

// The arguments outlive the resolver. A recording may still be in the course of being read.
struct resolver *resolver_create(const struct images *images, const struct symbol_options *options);
void resolver_destroy(struct resolver *resolver);

// Never NULL. With no symbol, the result is nameless: the function that the unwind tables put
// around the site, or else the site alone. Opens debug information only to choose among folded
// functions.
const struct function *resolver_function(struct resolver *resolver, struct site site);

// Starts the DWARF helper processes now, so that they are ready when they are needed. Otherwise
// they are started on first use.
void resolver_start_helpers(struct resolver *resolver);

// Begins to open an image's debug information, alongside whatever comes next.
void resolver_warm_up(struct resolver *resolver, const struct image *image, bool for_few_lines);

// Says that a site's location will be asked for. Many at once are found faster than one by one.
void resolver_expect(struct resolver *resolver, struct site site);

// NULL where there is no line, or only line 0.
const struct location *resolver_location(struct resolver *resolver, struct site site);

// The code of the function around a site, with `start` as an offset in the image. Of a JIT's
// function it is only the compilation that holds the site.
bool resolver_code(struct resolver *resolver, struct site site, struct code *code);

// The unwind tables of a user image. NULL if its file is not at hand.
const struct unwind_table *resolver_unwind_table(struct resolver *resolver,
                                                 const struct image *image);

// For a site in the kernel or a module: whether a file with its build id is at hand, and shows what
// runs just before the site, whatever the kernel has patched.
bool resolver_is_unpatched(struct resolver *resolver, struct site site);

// The address that a disassembly of the image's file shows for a site. Where there is no file, it
// is the address at run time for the kernel, and else the offset.
uint64_t resolver_address(struct resolver *resolver, struct site site);

struct variable resolver_variable(struct resolver *resolver, struct site site);

// The same for many, with one turn at the lock. A site without an image has no variable.
#define VARIABLES_AT_ONCE_MAX 256
void resolver_variables(struct resolver *resolver, const struct site *sites, unsigned count,
                        struct variable *variables);

// The first call for a file reads all its debug information.
struct member resolver_member(struct resolver *resolver, struct site variable, uint64_t within);

// Says that a site's access will be asked for. Many at once are found faster than one by one.
void resolver_expect_access(struct resolver *resolver, struct site site);

// What the instruction that starts at a site accesses. Never NULL. The first call for a function
// analyses all of it, which takes milliseconds.
const struct typed_access *resolver_access(struct resolver *resolver, struct site site);

// The members of the type of that access. NULL unless it `is_record`.
void resolver_expect_layout(struct resolver *resolver, struct site site);
const struct type_layout *resolver_layout(struct resolver *resolver, struct site site);

// The language of the code at a site: that of its unit of debug information, or else what Go's own
// tables or the mangling of its symbol tell.
void resolver_expect_language(struct resolver *resolver, struct site site);
enum source_language resolver_language(struct resolver *resolver, struct site site);

// From now on, appends each new struct lookup to `lookups`, which an archive must answer. Call it
// before starting threads.
void resolver_keep_lookups(struct resolver *resolver, GArray *lookups);

// Keeps a lookup without the work of answering it.
void resolver_note(struct resolver *resolver, struct lookup lookup);

// Sentences that say why files which the user named are of no use for a recording.
const GPtrArray *resolver_unused_files(struct resolver *resolver,
                                       const struct recording *recording);

struct symbol_status resolver_status(struct resolver *resolver, const struct image *image);
