// Reads the names stored in an archive: the resolver's results for each sampled site.
// docs/format.md describes the text.
#pragma once

#include "symbolize/common/access.h"
#include "symbolize/common/symbols.h"
#include "symbolize/common/types.h"

struct archive;
struct archived_image;

// What is damaged is left out.
struct archive *archive_parse(GBytes *text);
void archive_destroy(struct archive *names);

// NULL where the archive had no file for an image, which may then be found in the usual ways.
const struct archived_image *archive_find(const struct archive *names, const struct image *image);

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
struct type_layout *archived_image_layout(const struct archived_image *image, uint64_t offset);

// An image's key in the JSON text. The caller frees it.
char *archive_key(const struct image *image);
