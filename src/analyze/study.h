// The pipeline: reads a recording, decodes and filters its samples, and adds them up.
#pragma once

#include "analyze/filter.h"
#include "analyze/observer.h"
#include "analyze/profile.h"
#include "resolve/resolver.h"
#include "resolve/threads.h"

struct key;

struct keys {
    unsigned count;
    const struct key *list[KEYS_MAX];
};

struct study_request {
    struct keys keys; // All that any view of the study will group by.
    struct filter filter;
    struct symbol_options symbols;
    enum observing observing;
    bool keeps_questions;
    // May be NULL. With no `total`, `done` is in bytes.
    void (*progress)(void *context, const char *stage, uint64_t done, uint64_t total);
    void *context;
};

struct study {
    const struct study_request *request;
    const char *path;
    struct recording *recording;
    const struct backend *backend;
    // At least one, the largest first. There are several where events must not be pooled, as with
    // the two PMUs of a hybrid CPU.
    GPtrArray *profiles;
    struct images *images;
    struct threads *threads;
    struct resolver *resolver;
    struct processes *processes;
    struct data *data;
    struct observer *observer;
    struct foresight foresight;
    GArray *questions; // Of struct question, if the request keeps them: all that any view may ask.
    GHashTable *objects;   // The struct object that stands for each name.
    GStringChunk *strings; // Interns the text values of keys.
};

// `path` and `request` outlive the study.
struct study *study_create(const char *path, const struct study_request *request, GError **error);
void study_destroy(struct study *study);
DEFINE_CLEANUP(study)

void study_show_progress(const struct study *study, const char *stage, uint64_t done,
                         uint64_t total);
