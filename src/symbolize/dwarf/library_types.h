// What the untyped pointers in the containers of each language's own library point to.
#pragma once

#include "symbolize/dwarf/type_table.h"

field_type_corrector library_field_type;
