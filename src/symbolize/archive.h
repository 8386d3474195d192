// Reads the names stored in an archive: the resolver's results for each sampled site.
//
// The text is JSON. It has `images`, each under the key "MODE BASE PID BUILD-ID PATH". MODE is k
// for kernel code, n for a 32-bit vDSO, and else u. The path is percent-encoded. An image has the
// sentences `no_names`, `no_lines` and `doubt`, perhaps `built` in ns since 1970, and these tables
// by hexadecimal offset:
//   sites      `function`, its `start`, `address`, `language`, and `frames` from the outermost in.
//              Each is [function, file, line, line of its declaration], and then perhaps an MD5.
//   code       A function's bytes, in base 64.
//   unpatched  The kernel's sites from which the timer may step back.
//   variables  `name` and `size`.
//   members    `path`, and the size of an `element`.
//   accesses   The reason why there is no type, or [type, member, the type's size, offset, width,
//              bits used, "r" or "w" or "rw", index in `layouts`, alternatives].
// Each of the image's `layouts` is [name, keyword, size, alignment, members, language,
// asked_alignment, is_typedef]. Each member is [name, type, offset, size, alignment, bit_offset,
// bit_size, is_base, is_fixed, declaration, data_size, access, is_empty, is_aligned, is_tag,
// is_niche]. In archives of 0.1.0, these lists end before `alternatives`, `language` and
// `declaration`.
#pragma once

#include "symbolize/common/access.h"
#include "symbolize/common/symbols.h"
#include "symbolize/common/types.h"

struct archive;
struct archived_image;

// What is damaged is left out.
struct archive *archive_parse(GBytes *text);
void archive_destroy(struct archive *archive);

// NULL where the archive had no file for an image, which may then be found in the usual ways.
const struct archived_image *archive_find(const struct archive *archive, const struct image *image);

struct symbol archived_image_symbol(const struct archived_image *image, uint64_t offset);
GArray *archived_image_frames(const struct archived_image *image, uint64_t offset);
uint64_t archived_image_address(const struct archived_image *image, uint64_t offset);
enum source_language archived_image_language(const struct archived_image *image, uint64_t offset);
bool archived_image_code(const struct archived_image *image, uint64_t offset, struct code *code);
bool archived_image_is_unpatched(const struct archived_image *image, uint64_t offset);
struct variable archived_image_variable(const struct archived_image *image, uint64_t offset);
struct member archived_image_member(const struct archived_image *image, uint64_t offset);
struct symbol_status archived_image_status(const struct archived_image *image);

// Leaves `access` alone where the archive has none.
void archived_image_access(const struct archived_image *image, uint64_t offset,
                           struct typed_access *access);

// NULL where it has none. The caller frees it, but not its text.
struct type_layout *archived_image_layout(const struct archived_image *image, size_t index);

// The index of the layout that a site accesses, or one that no layout has.
size_t archived_image_layout_index(const struct archived_image *image, uint64_t offset);

// An image's key in the JSON text. The caller frees it.
char *archive_key(const struct image *image);
