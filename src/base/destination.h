// Finds where a path that is to be written leads, without letting a symbolic link mislead root.
//
// A link is followed if it is the user's own or root's. Under sudo, all that comes after one of the
// user's links is done with the user's rights. Someone else's link is never followed at the end of
// a path. In the middle of a path, only root refuses it.
#pragma once

#include "base/invoker.h"

struct destination {
    int folder;         // An O_PATH descriptor, so renaming a folder later cannot change it.
    char *name;         // In that folder. It need not exist.
    bool as_invoker;    // The path went through a link that is not root's.
    bool is_descriptor; // It is a link such as /proc/self/fd/1, which only the kernel can follow.
};

// Without `follows_last`, a link at the end of the path is itself the destination. An error is a
// phrase such as "Permission denied".
struct destination *destination_create(const char *path, bool follows_last, GError **error);
void destination_destroy(struct destination *destination);
DEFINE_CLEANUP(destination)

// The rights with which to change the folder. NULL if they are our own.
struct invoker_access *destination_access(const struct destination *destination);

// Like `mkdir -p`. Under sudo, the new folders belong to the invoking user.
bool destination_make_folder(const char *path, GError **error);
