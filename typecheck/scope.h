// The global names that a program can see: its own, and behind them the prelude's.
//
// Code in the prelude sees the prelude alone, so a lookup takes the place of the mention. Prelude
// entries are parsed on first mention. Data types come back checked, with one identity per scope.
#pragma once

#include "base/error.h"
#include "base/journal.h"
#include "lang/ir.h"
#include "prelude/prelude.h"

typedef struct Scope Scope;

Scope *scope_new(void);

// Has every later change to the program's own names, and to what is kept, go through `journal`.
void scope_use_journal(Scope *scope, Journal *journal);

// Adds a parsed module's names, hiding earlier ones. Returns the module without what merely repeats
// the prelude. Fails if a data type is faulty.
Module *scope_declare(Scope *scope, const Module *parsed);

// Adds the errors to `errors` instead. A faulty field of a constructor then takes any value.
Module *scope_declare_leniently(Scope *scope, const Module *parsed, Errors *errors);

typedef VECTOR(DataType *) DataTypes;

// Takes in data types whose fields are resolved already, and completes them as if checked. Those
// of the prelude take the place of its own.
void scope_adopt(Scope *scope, DataTypes types);

// Whether a name that is unknown was in a declaration that did not parse, and so needs no error.
bool scope_has_lost(const Scope *scope, PreludeKind kind, const char *name);

// Takes one of the program's own types, and its constructors, out of sight.
void scope_forget_type(Scope *scope, const DataType *type);

// The checker takes a definition's kept copy in place of checking it again. Whoever changes what a
// name means must drop the copies that mention it, by keeping NULL.
void scope_keep(Scope *scope, const Definition *parsed, const Definition *checked);
Definition *scope_kept(const Scope *scope, const Definition *parsed);

// These give NULL for an unknown name. A definition comes back as it was parsed.
const Definition *scope_definition(Scope *scope, const char *name, Location mention);
const DataType *scope_data_type(Scope *scope, const char *name, Location mention);
const Constructor *scope_constructor(Scope *scope, const char *name, Location mention);

// The same without searching the prelude, none of whose constructors has an operator's name.
const Constructor *scope_own_constructor(const Scope *scope, const char *name, Location mention);

const Definition *scope_own_definition(const Scope *scope, const char *name);

// Offers every visible name of one kind.
void scope_suggest(const Scope *scope, PreludeKind kind, Suggestion *suggestion);

// A written type with its data types resolved and its aliases replaced. Fails on an unknown name,
// or wrong arguments.
const Type *scope_resolve_type(Scope *scope, const Type *written);
