#include "symbolize/common/access.h"

const struct untyped_name untyped_names[UNTYPED_COUNT] = {
    [TYPED] = {"typed", "it has a type"},
    [UNTYPED_NO_DEBUG_INFO] = {"no_debug_info", "the code has no debug information"},
    [UNTYPED_NO_ACCESS] = {"no_access", "the instruction does not access memory"},
    [UNTYPED_INEXACT] = {"inexact", "the sample does not tell which instruction it was"},
    [UNTYPED_STACK] = {"stack", "it is a register that is saved on the stack"},
    [UNTYPED_CANARY] = {"canary", "it is the stack protector's canary"},
    [UNTYPED_COMPILER_DATA] = {"compiler_data", "it is a jump table, a constant or a GOT slot"},
    [UNTYPED_POINTER] = {"untyped_pointer", "no variable gives the pointer a type"},
    [UNTYPED_CONTRADICTION] = {"contradiction", "two variables give the pointer different types"},
    [UNTYPED_MISFIT] = {"misfit", "the access does not fit the pointer's type"},
    [UNTYPED_DECLARED] = {"declared_only", "the debug information only declares the type"},
    [UNTYPED_UNRESOLVED_JUMP] = {"unresolved_jump", "the function has a jump to unknown places"},
    [UNTYPED_TOO_LARGE] = {"too_large", "the function is too large to analyse"},
};
