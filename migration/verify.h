// The verifier: all that the compiler, the executors and native code take for granted of a tree.
//
// It proves the *structure* of every value: its kind, its element type, its number of fields, its
// data type, its arity. It proves no shape. Operators, guards and native code go by the real shapes
// of their operands, so a wrong one in a type gives a fault or a wrong number, and no more.
#pragma once

#include "lang/ir.h"

// Fails unless the module is in the normal form of passes/tree/normalise.h and well typed. It
// relies on each variable having one binder, and on each global being one of the module's.
void verify_tree(const Module *module);

// Fails unless its fields use only its own parameters, and a List is what the executors take it
// for.
void verify_data_type(const DataType *type);
