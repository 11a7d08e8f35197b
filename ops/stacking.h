// Stacks the tensors of a list's items. Items in a table (runtime/table.h) are copied by column.
//
// A `path` leads from an item to its tensor, through the fields of tuples and constructors. These
// fail if it does not, since a compiled file of version 1 may give any path.
#pragma once

#include "ops/attributes.h"
#include "runtime/list.h"

void require_items_fit(bool fits);

Value chunk_item(ListChunk chunk, int64_t index);
Value item_part(Value item, Integers path, DType dtype);

// There is at least one item, and all their tensors have one shape.
Tensor *stack_parts(ListChunks chunks, Integers path, DType dtype);
