#include "record/code/live_code.h"

#include "base/intern_table.h"
#include "base/proc_files.h"

#include <string.h>

#define PAGES_MAX 1024

struct page {
    bool is_readable;
    uint8_t bytes[CODE_PAGE_BYTES];
};

struct live_code {
    read_kernel_page *read_kernel;
    const void *context;
    struct intern_table *known;   // A tid, or 0 for the kernel, and an address.
    struct page pages[PAGES_MAX]; // By index in `known`.
};

struct live_code *live_code_create(read_kernel_page *read_kernel, const void *context)
{
    struct live_code *code = g_new(struct live_code, 1);
    code->read_kernel = read_kernel;
    code->context = context;
    code->known = intern_table_create(2);
    return code;
}

void live_code_destroy(struct live_code *code)
{
    intern_table_destroy(code->known);
    g_free(code);
}

void live_code_forget(struct live_code *code)
{
    intern_table_rewind(code->known);
}

static const struct page *find_page(struct live_code *code, uint32_t tid, uint64_t start)
{
    if (code->known->count == PAGES_MAX)
        live_code_forget(code);
    const bool is_kernel = (int64_t)start < 0;
    const uint32_t before = code->known->count;
    struct page *page =
        &code->pages[intern_table_add(code->known, (uint64_t[]){is_kernel ? 0 : tid, start})];
    if (code->known->count > before)
        page->is_readable = is_kernel ? code->read_kernel(code->context, start, page->bytes)
                                      : proc_read_memory(tid, start, page->bytes, CODE_PAGE_BYTES);
    return page;
}

size_t live_code_read(struct live_code *code, uint32_t tid, uint64_t address, uint8_t *bytes,
                      size_t size)
{
    size_t done = 0;
    while (done < size) {
        const size_t within = (address + done) % CODE_PAGE_BYTES;
        const struct page *page = find_page(code, tid, address + done - within);
        if (!page->is_readable)
            break;
        const size_t part = MIN(size - done, CODE_PAGE_BYTES - within);
        memcpy(bytes + done, page->bytes + within, part);
        done += part;
    }
    return done;
}
