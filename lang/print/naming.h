// Gives each variable, or each definition, a name that no other has. A name is kept where it is
// still free, so text whose names are all different prints with the same names again.
#pragma once

#include "base/map.h"

// All zeros has given no names.
typedef struct Naming {
    Map names; // address -> name
    Map taken; // name -> the last number tried behind it
    Map stems; // each prefix that ends before punctuation in a name, as `a` of `a.b`
    size_t next_number;
} Naming;

// The name of `thing`. The first call chooses it from `wish`, which may be NULL.
const char *naming_name(Naming *naming, const void *thing, const char *wish);

// Whether a `.` or `:` right behind this name might be read as part of a longer one.
bool naming_is_stem(const Naming *naming, const char *name);
