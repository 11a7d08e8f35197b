// Values as text, in the formats of docs/data.md. Only CSV ends with a line break.
#pragma once

#include "runtime/value.h"

// For people: lists as [a, b], tensors aligned and abridged as numpy does. What is too deep or too
// long to read becomes `...`.
void show_value(Text *out, Value value);

// For pipes: the whole value, or an error if it has no such form.
void show_json(Text *out, Value value);
void show_csv(Text *out, Value value);

// The shortest text that reads back to the element, in which a float never looks like an integer.
void show_element(Text *out, DType dtype, Element element);
