// The constructs of the language and the prelude, as pieces of text with holes.
#pragma once

#include "base/text.h"

// The types that expressions have, each known by a letter.
typedef struct Sort {
    char letter;
    const char *type, *leaf;
} Sort;

// In the text of a type, a leaf or a production:
//   $i $v ...   an expression of that sort      $d $e  a digit; -1, 0 or 1
//   $* $# $~    one of the sort that is wanted, of another, or of another that loops may carry
//   $0 ... $9   a name of its own               $:S    the type of sort S
//   $+0S        makes name 0 visible as sort S  $-     hides those names again
//   $@          a call of an earlier definition $G     random operators on the visible tensors
//   $T $N       the program's element type, and the even length of its rows
//   $U          another element type            $A     a function that keeps a $T small
//   $C $M $V    a literal $T, $U, or row
typedef struct Production {
    char sort; // `*` is any sort, and `=` any that loops may carry
    const char *text;
} Production;

typedef struct Grammar {
    const Sort *sorts;
    size_t sort_count, carried_count;      // loops may carry the first so many
    const Production *productions, *risks; // each risk can fault
    size_t production_count, risk_count;
    const char *library; // what the productions call
} Grammar;

extern const Grammar GRAMMAR;
