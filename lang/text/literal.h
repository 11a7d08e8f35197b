// Numbers and strings as Relay text spells them, in both directions.
#pragma once

#include "lang/ir.h"
#include "lang/parse/lexer.h"

// The scalar that a TOKEN_NUMBER stands for. Without a suffix it is a float32, an int32, or an
// int64 if it needs that. Fails when it does not fit its type.
Value literal_scalar(Token token, bool is_negative);

// The same as an attribute: an integer, or a double whatever its suffix, as TVM means it.
AttributeValue literal_attribute(Token token, bool is_negative);

// Whether `print_literal` keeps every bit. It does not for a NaN with a sign or a payload.
bool literal_is_exact(DType dtype, Element element);
void print_literal(Text *out, DType dtype, Element element);

void print_quoted(Text *out, const char *string);

// Each line of the text behind `//`.
void print_comment(Text *out, const char *text);
