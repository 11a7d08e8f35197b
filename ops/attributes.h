// What attributes an operator has, and how they are decoded into a struct of its own: its settings.
//
// Writing `None` is the same as leaving an attribute out.
#pragma once

#include "lang/ir.h"

#include <stddef.h>

typedef struct OptionalInteger {
    bool is_given;
    int64_t value;
} OptionalInteger;

typedef struct OptionalDType {
    bool is_given;
    DType value;
} OptionalDType;

typedef struct Integers {
    bool is_given;
    bool is_list; // false for `axis=1`, which stands for a list of one
    size_t count;
    const int64_t *items;
} Integers;

typedef struct Pairs {
    size_t count;
    const int64_t (*items)[2];
} Pairs;

// Each kind is one C type in the settings.
typedef enum SettingKind {
    SETTING_IGNORED, // none: TVM prints the attribute, but it changes nothing here
    SETTING_FLAG,    // bool
    SETTING_INTEGER, // int64_t
    SETTING_OPTIONAL_INTEGER,
    SETTING_REAL,   // double
    SETTING_STRING, // const char *
    SETTING_CHOICE, // an enum that counts `choices`
    SETTING_DTYPE,
    SETTING_OPTIONAL_DTYPE,
    SETTING_INTEGERS,
    SETTING_PAIRS,
} SettingKind;

typedef struct AttributeSpec {
    const char *name;
    SettingKind kind;
    bool is_required;
    size_t offset; // in the settings
    AttributeValue fallback;
    const char *const *choices; // ends in NULL
} AttributeSpec;

// The attribute has the name of the field, and the kind that goes with the field's type.
// clang-format off
#define SPEC_FIELD(Settings, field)                                                                \
    .name = #field, .offset = offsetof(Settings, field),                                           \
    .kind = _Generic(((Settings *)0)->field,                                                       \
        bool: SETTING_FLAG, int64_t: SETTING_INTEGER, OptionalInteger: SETTING_OPTIONAL_INTEGER,   \
        double: SETTING_REAL, const char *: SETTING_STRING, DType: SETTING_DTYPE,                  \
        OptionalDType: SETTING_OPTIONAL_DTYPE, Integers: SETTING_INTEGERS, Pairs: SETTING_PAIRS)
#define SPEC_DEFAULT(Settings, field, tag, ...)                                                    \
    {SPEC_FIELD(Settings, field), .fallback = {.kind = tag, __VA_ARGS__}}

#define SPEC_REQUIRED(Settings, field) {SPEC_FIELD(Settings, field), .is_required = true}
#define SPEC_OPTIONAL(Settings, field) {SPEC_FIELD(Settings, field)}
#define SPEC_FLAG(Settings, field, x) SPEC_DEFAULT(Settings, field, ATTRIBUTE_BOOL, .integer = x)
#define SPEC_INTEGER(Settings, field, x) SPEC_DEFAULT(Settings, field, ATTRIBUTE_INTEGER, .integer = x)
#define SPEC_REAL(Settings, field, x) SPEC_DEFAULT(Settings, field, ATTRIBUTE_REAL, .real = x)
#define SPEC_STRING(Settings, field, x) SPEC_DEFAULT(Settings, field, ATTRIBUTE_STRING, .string = x)
#define SPEC_IGNORED(attribute) {.name = attribute}
// The first choice is the default.
#define SPEC_CHOICE(Settings, field, first, ...)                                                   \
    {.name = #field, .offset = offsetof(Settings, field), .kind = SETTING_CHOICE,                  \
     .fallback = {.kind = ATTRIBUTE_STRING, .string = first},                                      \
     .choices = (const char *const[]){first, __VA_ARGS__, NULL}}
// clang-format on

// Whether it is an ATTRIBUTE_SIZE, or a list with one.
bool attribute_names_size(const AttributeValue *value);
