// Included by QEMU's x86 translator. It makes each load and store call the model afterwards.
#pragma once

#include "glue.h"

static DisasContext *watched_context; // Of the instruction that is being translated.
static TCGv eip_cur_tl(DisasContext *);

static void emit_report(TCGv address, TCGArg mmu_index, MemOp operation, bool store)
{
    // Once a jump has set the instruction pointer, the instruction's own address is gone.
    if (!glue_watches_accesses || watched_context->pc_save == -1)
        return;
    const union access_kind kind = {
        .size_log = operation & MO_SIZE,
        .instruction_size = watched_context->pc - watched_context->base.pc_next,
        .mmu_index = mmu_index,
        .store = store,
    };
    TCGv ip = eip_cur_tl(watched_context);
    gen_helper_glue_access(cpu_env, address, ip, tcg_constant_i32(kind.word));
    tcg_temp_free(ip);
}

// The address is copied first, since a load may overwrite it.
#define WATCHED(emit, store, value, address, mmu_index, operation)                                 \
    do {                                                                                           \
        TCGv address_copy = tcg_temp_new();                                                        \
        tcg_gen_mov_tl(address_copy, address);                                                     \
        emit(value, address, mmu_index, operation);                                                \
        emit_report(address_copy, mmu_index, operation, store);                                    \
        tcg_temp_free(address_copy);                                                               \
    } while (0)

#define tcg_gen_qemu_ld_i32(...) WATCHED((tcg_gen_qemu_ld_i32), false, __VA_ARGS__)
#define tcg_gen_qemu_ld_i64(...) WATCHED((tcg_gen_qemu_ld_i64), false, __VA_ARGS__)
#define tcg_gen_qemu_st_i32(...) WATCHED((tcg_gen_qemu_st_i32), true, __VA_ARGS__)
#define tcg_gen_qemu_st_i64(...) WATCHED((tcg_gen_qemu_st_i64), true, __VA_ARGS__)
