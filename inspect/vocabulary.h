// The words that may be typed at a place in a program, for completion. None of this needs the text
// to parse, since it is being typed.
#pragma once

#include "ops/operator.h"
#include "prelude/prelude.h"

// The name in front of the round bracket that is open at the end of `text`: "nn.dense", "@f", or
// "".
const char *open_callee(const char *text);

// `axis=` and the like, if a new argument of an operator starts at the end of `text`.
Names attribute_words(const char *text);

// The operators, keywords, element types and the prelude's names. `word` is what has been typed.
Names built_in_words(const char *word);

// The variables that a text spells, whether or not they are in scope.
Names written_variables(const char *text);
