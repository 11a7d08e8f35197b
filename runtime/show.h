// Values as text. None of these ends its text with a line break, except CSV's rows.
#pragma once

#include "runtime/value.h"

// For people: lists as [a, b], tensors aligned and abridged as numpy does.
void show_value(Text *out, Value value);

// For pipes: the whole value.
void show_json(Text *out, Value value);
void show_csv(Text *out, Value value);
