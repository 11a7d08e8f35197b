// For functions that take a format and its arguments, as printf does.
#pragma once

#include "base/text.h"

// Adds to a Text what `format` makes of the arguments behind it in the calling function.
#define FORMAT_REST(text, format)                                                                  \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        text_format_list(&(text), format, arguments);                                              \
        va_end(arguments);                                                                         \
    } while (0)
