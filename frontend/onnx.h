// ONNX models as unchecked Relay (lang/ir.h).
//
// Places in the tree are lines of a listing of the model, which has the file's name and a line for
// each node. So the checker's errors and faults at run time name both.
#pragma once

#include "lang/ir.h"

// A module whose one definition, @main, has the model's inputs as annotated parameters. It mentions
// no globals, and its constants are let-bound under the model's names.
Module *onnx_import_module(const char *path);

// The same of a model in memory, which must be on the collected heap or outlive the module.
Module *onnx_import_bytes(const char *name, const char *bytes, size_t size);
