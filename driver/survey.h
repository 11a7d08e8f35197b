// As much of a program as can be checked, for an editor.
#pragma once

#include "driver/imports.h"

typedef struct Survey {
    const Error *problems; // the errors, or else the warnings
    const Joined *joined;  // NULL if the text or its imports cannot be read
    // The checked definitions of the user's files, whose types have holes where an error hides
    // them.
    Module checked;
} Survey;

// `unsaved` is as for `join_imports`.
Survey *survey_program(const Source *source, const Map *unsaved);
