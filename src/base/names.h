// Demangled names of C++ and Rust can be thousands of characters long, nearly all of it template
// and function arguments. These shorten a name by leaving those out, so that the method stays.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Folds the arguments of a long name, as in std::_Hashtable<…>::_M_find_before_node. A short name
// stays whole. The name may be part of a label, such as "f<int>(long):12 (f.h:3)".
char *name_fold(const char *name);

// Replaces each of `count` names, `step` apart, by its folded form. Names that differ still differ
// afterwards: they keep the argument in which they do, as in std::vector<Order, …>::push_back.
void names_fold(char **names, size_t count, size_t step);

// Whether `folded` is what folding may make of `name`. Three dots count as an ellipsis.
bool name_is_folded_to(const char *name, const char *folded);

// With no arguments at all, as in std::vector::push_back.
char *name_without_arguments(const char *name);

// Without what a compiler adds to the copies and parts of a function, such as ".isra.0". The caller
// frees it.
char *name_without_suffix(const char *name);
