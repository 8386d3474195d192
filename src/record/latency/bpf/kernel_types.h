// The members of the kernel's structs that the BPF program reads. libbpf looks up where the running
// kernel has each of them.
#pragma once

#include <linux/bpf.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct maple_tree {
    void *ma_root;
};

struct mm_struct {
    struct maple_tree mm_mt;
    void *pgd;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end;
    struct mm_struct *vm_mm;
    unsigned long vm_flags;
};

struct thread_struct {
    unsigned long fsbase, gsbase;
};

struct task_struct {
    struct mm_struct *mm, *active_mm;
    struct thread_struct thread;
};

struct bpf_array {
    void *pptrs[0];
};

#pragma clang attribute pop
