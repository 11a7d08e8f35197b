// Unique names for the printer: x, x_1, x_2, and numbers for what has no name.
#include "lang/print/naming.h"

#include "lang/parse/lexer.h"

static const char *free_name(Naming *naming, const char *wish) {
    size_t *tried = wish ? map_get(&naming->taken, wish) : &naming->next_number;
    if (!tried)
        return wish;
    const char *name;
    do
        name = wish ? string_format("%s_%zu", wish, ++*tried) : string_format("%zu", (*tried)++);
    while (map_get(&naming->taken, name));
    return name;
}

const char *naming_name(Naming *naming, const void *thing, const char *wish) {
    const char *name = map_get_address(&naming->names, thing);
    if (name)
        return name;
    name = free_name(naming, wish);
    map_set_address(&naming->names, thing, name);
    map_set(&naming->taken, name, NEW(size_t));
    for (size_t i = 0; name[i]; i++)
        if (!is_word_character(name[i]))
            map_set(&naming->stems, string_copy(name, i), name);
    return name;
}

bool naming_is_stem(const Naming *naming, const char *name) {
    return map_get(&naming->stems, name) != NULL;
}
