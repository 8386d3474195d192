# The instructions that the interpreter must run exactly, in each form that it treats differently.
# check_instructions.c runs them one at a time. Addresses use %rbx, and %r9 as an index.
    .section .rodata
    .globl listed_instructions, listed_instructions_end
listed_instructions:

    .macro all_sizes op
    \op %dl, %cl; \op %ah, %cl; \op %cl, %dh; \op %dx, %cx; \op %edx, %ecx; \op %rdx, %r13
    \op %rcx, %rcx; \op %ah, %al; \op %cl, (%rbx); \op %cx, 3(%rbx); \op %ecx, (%rbx,%r9,4)
    \op %rcx, -8(%rbx,%r9,8)
    .endm
    .irp op, mov, add, adc, sub, sbb, cmp, and, test, or, xor
    all_sizes \op
    \op (%rbx), %ch; \op (%rbx), %ecx; \op %fs:(%rbx), %rcx; \op %gs:8(%rbx), %rcx
    \op $-3, %al; \op $300, %cx; \op $-70000, %ecx; \op $-1, %rcx; \op\()b $7, (%rbx)
    \op\()q $-9, (%rbx); \op 0x100(%rip), %rcx
    .endr
    .irp op, xchg, xadd, cmpxchg
    all_sizes \op
    .endr
    xchg %eax, %ecx; lock cmpxchg16b (%rbx); movabs $0x123456789abcdef0, %r8; movnti %rcx, (%rbx)

    .irp op, inc, dec, neg, not
    \op %ch; \op %cx; \op %ecx; \op %rcx; \op\()b (%rbx); \op\()q (%rbx)
    .endr
    .irp op, shl, shr, sar, rol, ror
    \op %dl; \op $3, %dh; \op %cl, %dl; \op %cl, %dx; \op %cl, %edx; \op %cl, %rdx; \op $33, %rdx
    \op $0, %edx; \op\()l %cl, (%rbx)
    .endr
    .irp op, shld, shrd
    \op %cl, %esi, %edx; \op %cl, %rsi, %rdx; \op $13, %rsi, (%rbx)
    .endr
    .irp op, shlx, shrx, sarx, bzhi
    \op %ecx, %esi, %edx; \op %rcx, (%rbx), %rdx
    .endr
    rorx $7, %ecx, %edx; rorx $41, (%rbx), %rdx; andn %ecx, %esi, %edx; andn (%rbx), %rsi, %rdx

    .irp op, movz, movs
    \op\()bw %cl, %dx; \op\()bl %ah, %edx; \op\()bq (%rbx), %rdx; \op\()wl %cx, %edx
    \op\()wq (%rbx), %rdx
    .endr
    movslq %ecx, %rdx; movslq (%rbx), %rdx; cbtw; cwtl; cltq; cwtd; cltd; cqto
    lea 5(%rcx,%rsi,4), %rdx; lea -1(%rcx), %edx; lea (,%rcx,8), %dx; lea 9(%rip), %rdx
    bswap %ecx; bswap %rcx; movbe (%rbx), %cx; movbe (%rbx), %ecx; movbe %rcx, (%rbx)

    imul %cx, %dx; imul %ecx, %edx; imul (%rbx), %rdx; imul $-77, %ecx, %edx; imul $9, (%rbx), %rdx
    .irp op, mul, imul
    \op %cx; \op %ecx; \op %rcx; \op\()q (%rbx)
    .endr
    mulx %ecx, %esi, %edi; mulx (%rbx), %rsi, %rdi; mulx %rcx, %rsi, %rsi
    .irp op, div, idiv
    \op %ecx; \op %rcx; \op\()l (%rbx)
    .endr

    .irp op, bt, bts, btr, btc
    \op %cx, %dx; \op %ecx, %edx; \op %rcx, %rdx; \op $35, %rdx; \op\()l $9, (%rbx)
    \op %r9, (%rbx); \op %r9d, (%rbx)
    .endr
    .irp op, bsf, bsr, tzcnt, lzcnt, popcnt
    \op %cx, %dx; \op %ecx, %edx; \op (%rbx), %rdx
    .endr
    .irp op, blsr, blsmsk
    \op %ecx, %edx; \op (%rbx), %rdx
    .endr

    .irp cc, o, no, b, ae, e, ne, be, a, s, ns, l, ge, le, g
    j\cc .+40; j\cc .-300; set\cc %dl; set\cc %ah; set\cc (%rbx); cmov\cc %ecx, %edx
    cmov\cc (%rbx), %rdx
    .endr
    jmp .+40; jmp *%rcx; jmp *(%rbx); call .+300; call *%rcx; call *8(%rbx); ret; ret $16
    push %rcx; push %rsp; push $-5; push (%rbx); pop %rcx; pop %rsp; leave
    nop; nopw (%rax,%rax); endbr64; pause; lfence; prefetcht0 (%rbx); prefetchnta (%rcx)

    movsb; movsq; stosw; rep movsb; rep movsl; rep movsq; rep stosb; rep stosl; rep stosq

    .irp op, movaps, movapd, movups, movupd, movdqa, movdqu
    \op %xmm1, %xmm9; \op (%rbx), %xmm2; \op %xmm2, (%rbx); v\op %xmm1, %xmm2; v\op (%rbx), %ymm2
    v\op %ymm2, (%rbx)
    .endr
    .irp op, vmovdqa32, vmovdqa64, vmovdqu8, vmovdqu16, vmovdqu32, vmovdqu64
    \op %zmm17, %zmm3; \op 64(%rbx), %ymm18; \op %zmm18, (%rbx)
    .endr
    vmovdqu8 (%rbx), %ymm18{%k2}; vmovdqu8 (%rbx), %zmm18{%k2}{z}; vmovdqu8 %zmm18, (%rbx){%k1}
    .irp v, , v
    \v\()movd %ecx, %xmm1; \v\()movd %xmm1, %ecx; \v\()movd (%rbx), %xmm1; \v\()movd %xmm1, (%rbx)
    \v\()movq %rcx, %xmm1; \v\()movq %xmm1, %rcx; \v\()movq (%rbx), %xmm1; \v\()movq %xmm1, (%rbx)
    \v\()movq %xmm2, %xmm1; \v\()movss (%rbx), %xmm1; \v\()movss %xmm1, (%rbx)
    \v\()movsd (%rbx), %xmm1; \v\()movsd %xmm1, (%rbx); \v\()movddup %xmm2, %xmm1
    \v\()movddup (%rbx), %xmm1; \v\()pextrq $0, %xmm1, %rcx; \v\()pextrq $1, %xmm1, (%rbx)
    \v\()pmovmskb %xmm1, %ecx
    .endr
    .irp op, movlps, movlpd, movhps, movhpd
    \op (%rbx), %xmm1; \op %xmm1, (%rbx); v\op (%rbx), %xmm2, %xmm1; v\op %xmm1, (%rbx)
    .endr
    .irp op, movss, movsd, movlhps, movhlps
    \op %xmm2, %xmm1; v\op %xmm3, %xmm2, %xmm1
    .endr
    .irp op, punpckldq, punpckhdq, punpcklqdq, punpckhqdq
    \op %xmm2, %xmm1; \op (%rbx), %xmm1; v\op %xmm3, %xmm2, %xmm1
    .endr
    pinsrq $0, %rcx, %xmm1; pinsrq $1, (%rbx), %xmm1; vpinsrq $1, %rcx, %xmm2, %xmm1
    .irp imm, 0x1b, 0x4e, 0xb1, 0xfc
    pshufd $\imm, %xmm2, %xmm1; vpshufd $\imm, (%rbx), %xmm1; shufps $\imm, %xmm2, %xmm1
    vshufpd $\imm, (%rbx), %xmm2, %xmm1; pinsrd $\imm, %ecx, %xmm1; pextrd $\imm, %xmm1, %ecx
    .endr
    vpbroadcastb %xmm1, %ymm2; vpbroadcastb (%rbx), %xmm2; vpbroadcastb %esi, %zmm17
    vpbroadcastd %xmm1, %ymm2; vpbroadcastq (%rbx), %ymm2; vpbroadcastq %rsi, %zmm2
    .irp op, pand, pandn, por, pxor, andps, andnpd, orps, xorps, xorpd, paddd, paddq, pminub, pcmpeqb
    \op %xmm2, %xmm1; \op %xmm1, %xmm1; \op (%rbx), %xmm1; v\op %ymm3, %ymm2, %ymm1
    v\op (%rbx), %ymm2, %ymm1
    .endr
    .irp op, vpandd, vpandnq, vporq, vpxord, vpxorq
    \op (%rbx), %zmm17, %zmm18; \op %xmm16, %xmm16, %xmm16
    .endr
    vpternlogd $0xde, (%rbx), %ymm17, %ymm18; vpternlogq $0x96, %zmm1, %zmm2, %zmm3
    vpminub %ymm17, %ymm18, %ymm19{%k1}{z}; vpmovmskb %ymm1, %ecx
    .irp op, vpcmpeqb, vpcmpneqb, vpcmpequb, vpcmpnequb, vptestmb, vptestnmb
    \op %ymm17, %ymm18, %k1; \op (%rbx), %zmm18, %k1{%k2}; \op %xmm17, %xmm17, %k0
    .endr
    kmovd %k1, %ecx; kmovd %ecx, %k1; kmovd %k1, %k2; kmovq %k1, %rcx; kmovq %rcx, %k1
    kmovd (%rbx), %k1; kmovq %k1, (%rbx); kortestd %k1, %k2; kortestq %k1, %k2
listed_instructions_end:

    .section .note.GNU-stack, "", @progbits
