// Collects, for each mapping, what its TLB misses cost and how large its pages are.
#pragma once

#include "aggregate/collector.h"
#include "aggregate/wide.h"

struct page_counts {
    uint64_t sized, huge; // Samples that tell their page's size, and those of them on a huge one.
    uint32_t least;
    bool biased; // A threshold chose them, which favours small pages: those miss the TLB more.
};

struct vma_use {
    const struct vma *vma;
    const struct vma_use *namesake; // Another with its VMA's name, or NULL. They form a list.
    struct page_counts pages[2];    // Of all accesses, and of TLB misses.
    uint32_t tlb_misses;
    struct wide tlb_cost; // Weighted.
};

struct vma_uses {
    bool all_accesses;   // Otherwise it looks only at TLB misses.
    GHashTable *by_vma;  // Of struct vma_use.
    GHashTable *by_name; // The head of each list.
    // Answers since the last merge. Each process has a [heap], and may have a row that asks.
    struct intern_table *pages_by_name;
    struct vma_use *last;
};

// Its options are a bool, for `all_accesses`.
extern const struct collector vma_uses_collector;

struct pages {
    uint64_t size;     // Of the smallest, or 0.
    double huge_share; // Or NAN.
};

// Of one VMA, or without one of all that have the interned name.
struct pages vma_uses_pages(const struct vma_uses *uses, const struct memory_map *memory,
                            const char *name, const struct vma *vma, bool of_misses);
