// What a type error most likely meant.
#pragma once

#include "typecheck/checker.h"

// For a name that nothing defines, written behind `sigil`, which may be empty: a clause to follow
// the message, with its "; ", or the empty string. It looks at every kind of name.
const char *advise_on_name(Checker *checker, const char *sigil, const char *name, Location mention);

// These add notes.
void advise_on_usage(Error *error, const Operator *row);
void advise_on_site(Error *error, const Site *site);
void advise_on_relation(Error *error, const Relation *relation);
