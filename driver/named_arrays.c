// Values to and from named arrays. The keys are split at `/` into a tree, which a parameter's type
// then walks.
#include "driver/named_arrays.h"

#include "base/error.h"
#include "lang/print/printer.h"
#include "runtime/list.h"
#include "runtime/show/extent.h"

#include <stdlib.h>

#define EMPTY_LIST "Nil"
#define EMPTY_TUPLE "()"

// What a zip entry's name leaves beside ".npy", and a bound on all paths together.
enum { PATH_BYTE_LIMIT = UINT16_MAX - 4, ALL_PATHS_BYTE_LIMIT = 1 << 30 };

// Writing

typedef struct Flattener {
    Text path;
    size_t path_bytes;
    const Tensor *marker; // stands for a value that has no fields
    NamedArrays arrays;
} Flattener;

static void add_array(Flattener *flattener, const Tensor *tensor) {
    const Text *path = &flattener->path;
    if (path->length > PATH_BYTE_LIMIT)
        fail(NOWHERE,
             "cannot write the value as arrays: it is nested so deeply that a path of %zu "
             "bytes is past the limit of %d",
             path->length, PATH_BYTE_LIMIT);
    flattener->path_bytes += path->length;
    if (flattener->path_bytes > ALL_PATHS_BYTE_LIMIT)
        fail(NOWHERE, "cannot write the value as arrays: its paths are past the limit of %d GiB",
             ALL_PATHS_BYTE_LIMIT >> 30);
    PUSH(flattener->arrays, (NamedArray){string_copy(path->bytes, path->length), tensor});
}

static void flatten(Flattener *flattener, Value value);

// Without fields, a marker stands at the path so far, followed by `if_empty`.
static void flatten_fields(Flattener *flattener, const Value *fields, size_t count,
                           const char *if_empty) {
    if (count == 0) {
        text_add(&flattener->path, if_empty);
        add_array(flattener, flattener->marker);
    }
    size_t length = flattener->path.length;
    for (size_t i = 0; i < count; i++) {
        flattener->path.length = length;
        text_format(&flattener->path, "/%zu", i);
        flatten(flattener, fields[i]);
    }
}

static void flatten(Flattener *flattener, Value value) {
    guard_stack(NOWHERE);
    switch (value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: add_array(flattener, value_to_tensor(value)); break;
    case VALUE_TUPLE:
        flatten_fields(flattener, value.tuple->fields, value.tuple->count, "/" EMPTY_TUPLE);
        break;
    case VALUE_LIST:
        flatten_fields(flattener, list_to_array(value.list), list_length(value.list),
                       "/" EMPTY_LIST);
        break;
    case VALUE_DATA:
        text_format(&flattener->path, "/%s", value.data->tag->name);
        flatten_fields(flattener, value.data->fields, value.data->tag->field_count, "");
        break;
    case VALUE_CLOSURE:
    case VALUE_REF: UNREACHABLE();
    }
}

NamedArrays value_to_arrays(Value value, const char *root) {
    value_require_writable(value, "arrays");
    Flattener flattener = {.marker = tensor_new(DTYPE_FLOAT32, 1, (int64_t[]){0})};
    text_add(&flattener.path, root);
    flatten(&flattener, value);
    return flattener.arrays;
}

// The tree of keys

typedef struct Entry {
    NamedArray array;
    const char *file;
    const char *refusal; // if it is set, the array has no tensor
    bool is_taken;
} Entry;

typedef struct Node {
    const char *step;         // the last part of its path
    size_t path_length;       // its path is that much of the key of `first_array`
    const Entry *first_array; // the first array at or under this path
    Entry *entry;             // the array at exactly this path, or NULL
    bool is_reserved;         // a parameter's name starts with this path
    VECTOR(struct Node *) children;
    Map *by_step; // NULL while there are few children
} Node;

struct ArrayPool {
    Node root;
    VECTOR(Entry *) entries;
    Paths files; // of `array_pool_read`
};

enum { FEW_CHILDREN = 8 };

static Node *find_child(const Node *node, const char *step) {
    if (node->by_step)
        return map_get(node->by_step, step);
    EACH(i, node->children)
        if (string_equal(node->children.items[i]->step, step))
            return node->children.items[i];
    return NULL;
}

static Node *add_child(Node *node, Node *child) {
    PUSH(node->children, child);
    if (node->children.count > FEW_CHILDREN && !node->by_step)
        node->by_step = NEW(Map);
    for (size_t i = node->by_step ? node->by_step->count : SIZE_MAX; i < node->children.count; i++)
        map_set(node->by_step, node->children.items[i]->step, node->children.items[i]);
    return child;
}

// For `strsep` to cut into steps.
static char *steps_of(const char *path) { return (char *)string_copy(path, strlen(path)); }

static void add_entry(ArrayPool *pool, Entry *entry) {
    const char *key = entry->array.name;
    if (strlen(key) > PATH_BYTE_LIMIT)
        fail(NOWHERE, "%s has a key of %zu bytes, which is past the limit of %d", entry->file,
             strlen(key), PATH_BYTE_LIMIT);
    Node *node = &pool->root;
    char *steps = steps_of(key), *rest = steps;
    while (rest) {
        const char *step = strsep(&rest, "/");
        Node *child = find_child(node, step);
        node = child ? child
                     : add_child(node, NEW_WITH(Node, .step = step, .first_array = entry,
                                                .path_length = step - steps + strlen(step)));
    }
    if (node->entry)
        fail(NOWHERE, "the array `%s` is given twice, in %s and in %s", key, node->entry->file,
             entry->file);
    node->entry = entry;
    PUSH(pool->entries, entry);
}

ArrayPool *array_pool_new(void) { return NEW(ArrayPool); }

void array_pool_add(ArrayPool *pool, NamedArrays arrays, const char *file) {
    EACH(i, arrays)
        add_entry(pool, NEW_WITH(Entry, .array = arrays.items[i], .file = file));
}

ArrayPool *array_pool_read(Paths files, bool are_weights) {
    ArrayPool *pool = array_pool_new();
    pool->files = files;
    EACH(i, files) {
        const char *path = files.items[i];
        ArrayFile file = are_weights ? weight_file_open(path) : array_file_open(path);
        NamedArrays arrays = file.arrays;
        if (arrays.count == 1 && !*arrays.items[0].name)
            fail(NOWHERE, "%s holds one array without a name; pass it as --input NAME=%s", path,
                 path);
        for (size_t k = 0; are_weights && k < arrays.count; k++)
            arrays.items[k].tensor = tensor_as_constant(arrays.items[k].tensor);
        array_pool_add(pool, arrays, path);
        EACH(k, file.refused) {
            RefusedArray refused = file.refused.items[k];
            add_entry(pool, NEW_WITH(Entry, .array.name = refused.name, .file = path,
                                     .refusal = refused.reason));
        }
    }
    return pool;
}

void array_pool_replace(ArrayPool *pool, const Map *replacements) {
    EACH(i, pool->entries) {
        const Tensor **tensor = &pool->entries.items[i]->array.tensor;
        if (*tensor && map_get_address(replacements, *tensor))
            *tensor = map_get_address(replacements, *tensor);
    }
}

// The node of a parameter, or NULL. Reserves the way there.
static Node *reserve(ArrayPool *pool, const Variable *parameter) {
    if (!parameter->name)
        return NULL;
    Node *node = &pool->root;
    for (char *rest = steps_of(parameter->name); rest && node;) {
        node = find_child(node, strsep(&rest, "/"));
        if (node)
            node->is_reserved = true;
    }
    return node;
}

void array_pool_reserve(ArrayPool *pool, Variables parameters) {
    EACH(i, parameters)
        reserve(pool, parameters.items[i]);
}

static const char *list_names(Strings names) { return strings_listed(names, 4); }

const char *array_pool_unused(const ArrayPool *pool) {
    Paths unused = {0};
    EACH(i, pool->entries)
        if (!pool->entries.items[i]->is_taken)
            PUSH(unused, pool->entries.items[i]->array.name);
    return unused.count ? list_names(unused) : NULL;
}

// The node of a path, or else the first on the way there that is in `stops`. NULL if there is none.
static const Node *find_node(const ArrayPool *pool, const char *path, const Map *stops) {
    const Node *node = &pool->root;
    for (char *rest = steps_of(path); rest && node && !map_get_address(stops, node);)
        node = find_child(node, strsep(&rest, "/"));
    return node;
}

Error *array_pool_check_use(const ArrayPool *pool, Definitions users, const char *owner) {
    Map wanted = {0};
    Paths parameter_names = {0}, unused = {0};
    for (size_t i = 0; i < users.count && pool->files.count; i++) {
        Variables parameters = users.items[i]->function->function.parameters;
        EACH(k, parameters) {
            const char *name = parameters.items[k]->name;
            const Node *node = name ? find_node(pool, name, &(Map){0}) : NULL;
            if (node)
                map_set_address(&wanted, node, node);
            if (name)
                PUSH(parameter_names, name_string('%', name));
        }
    }
    size_t next = 0; // the entries are in the order of their files
    EACH(i, pool->files) {
        const char *path = pool->files.items[i];
        Paths strays = {0};
        size_t first = next;
        for (; next < pool->entries.count && pool->entries.items[next]->file == path; next++) {
            const char *name = pool->entries.items[next]->array.name;
            if (!map_get_address(&wanted, find_node(pool, name, &wanted))) {
                PUSH(strays, name);
                PUSH(unused, name);
            }
        }
        if (strays.count == next - first)
            fail(NOWHERE, "%s binds no parameter of %s: it holds %s, and %s%s", path, owner,
                 strays.count ? list_names(strays) : "no arrays",
                 parameter_names.count ? "those still open are " : "none is still open",
                 parameter_names.count ? list_names(parameter_names) : "");
    }
    if (!unused.count)
        return NULL;
    Error *warning = error_new(NOWHERE, "these arrays of the weights bind no parameter of %s: %s",
                               owner, list_names(unused));
    warning->is_warning = true;
    return warning;
}

// Reading

// A part of a parameter's argument. `type` is NULL where the keys alone decide.
typedef struct Part {
    const Variable *parameter;
    const Node *node;
    const Type *type;
    int depth;
} Part;

static const char *path_of(const Node *node) {
    return string_copy(node->first_array->array.name, node->path_length);
}

// "<facts>, but %x expects <type>"
_Noreturn static void fail_part(Part part, const char *facts, const char *cure) {
    const char *name = name_string('%', part.parameter->name);
    if (!part.type)
        fail(part.parameter->location, "%s, which does not fit %s%s", facts, name, cure);
    fail(part.parameter->location, "%s, but %s expects %s%s%s", facts, name, type_string(part.type),
         part.depth ? string_format(" at `%s`", path_of(part.node)) : "", cure);
}

static const char *describe_key(const Entry *entry) {
    return string_format("%s has `%s`", entry->file, entry->array.name);
}

static const char *describe_array(const Entry *entry) {
    if (entry->refusal)
        return describe_key(entry);
    const Tensor *tensor = entry->array.tensor;
    return string_format("`%s` in %s is %s of shape %s", entry->array.name, entry->file,
                         dtype_name(tensor->dtype), shape_string(tensor->rank, tensor->shape));
}

// The first child from `*position` on that does not belong to another parameter, or NULL.
static const Node *next_own_child(const Node *node, size_t *position) {
    while (*position < node->children.count) {
        const Node *child = node->children.items[(*position)++];
        if (!child->is_reserved)
            return child;
    }
    return NULL;
}

static const Node *first_own_child(const Node *node) { return next_own_child(node, &(size_t){0}); }

static Entry *take_entry(Part part, const Node *node) {
    const Node *child = first_own_child(node);
    if (child || !node->entry)
        fail_part(part, describe_key((child ? child : node)->first_array), "");
    if (node->entry->refusal)
        fail(part.parameter->location, "%s", node->entry->refusal);
    node->entry->is_taken = true;
    return node->entry;
}

static Value build_tensor(Part part) {
    const Entry *entry = take_entry(part, part.node);
    const Tensor *tensor = entry->array.tensor;
    if (part.type && tensor->dtype != part.type->tensor.dtype)
        fail_part(part, describe_array(entry),
                  string_format("; convert it with .astype(\"%s\")",
                                dtype_name(part.type->tensor.dtype)));
    if (part.type && !type_admits_shape(part.type, tensor))
        fail_part(part, describe_array(entry), "");
    return value_tensor(tensor);
}

static void take_marker(Part part, const Node *node) {
    const Entry *entry = take_entry(part, node);
    if (entry->array.tensor->count != 0)
        fail_part(part, describe_array(entry), "; a value without fields is an empty array");
}

// The one child of a part that is named by a constructor or marker.
static const Node *only_child(Part part) {
    size_t position = 0;
    const Node *first = next_own_child(part.node, &position);
    const Node *second = next_own_child(part.node, &position);
    if (second)
        fail_part(part,
                  string_format("%s and %s", describe_key(first->first_array),
                                describe_key(second->first_array)),
                  "; a value has only one of those layouts");
    return first;
}

static void refuse_array(Part part, const Node *node, const char *first_step) {
    if (node->entry)
        fail_part(
            part, describe_array(node->entry),
            string_format("; give its parts keys such as `%s/%s`", path_of(node), first_step));
}

// Whether the part is spelt as the marker of that name, which is then taken.
static bool take_if_empty(Part part, const char *marker) {
    const Node *child = find_child(part.node, marker);
    if (!child || child->is_reserved)
        return false;
    take_marker(part, only_child(part));
    return true;
}

// The number that a step spells without leading zeros, or SIZE_MAX.
static size_t step_index(const char *step) {
    size_t digits = strspn(step, "0123456789");
    if (!digits || step[digits] || digits > 10 || (digits > 1 && *step == '0'))
        return SIZE_MAX;
    return strtoull(step, NULL, 10);
}

// The children `0` to `count - 1` of `node`, which must have no others.
static const Node **numbered_children(Part part, const Node *node, size_t count) {
    refuse_array(part, node, "0");
    const Node **children = NEW_ARRAY(const Node *, count);
    const Node *stray = NULL;
    EACH(i, node->children) {
        const Node *child = node->children.items[i];
        size_t index = step_index(child->step);
        if (index < count)
            children[index] = child;
        else if (!child->is_reserved && !stray)
            stray = child;
    }
    for (size_t i = 0; i < count; i++)
        if (!children[i])
            fail_part(part,
                      string_format("%s and no `%s/%zu`",
                                    describe_key((stray ? stray : node)->first_array),
                                    path_of(node), i),
                      "");
    if (stray)
        fail_part(part, describe_key(stray->first_array), "");
    return children;
}

// How many items a list must have, or a tuple of unknown length.
static size_t count_items(const Node *node) {
    size_t count = 0;
    EACH(i, node->children)
        count += step_index(node->children.items[i]->step) != SIZE_MAX;
    return count ? count : 1;
}

static Value build(Part part);

static Value build_inner(Part outer, const Node *node, const Type *type) {
    return build((Part){outer.parameter, node, type, outer.depth + 1});
}

static Value build_tuple(Part part) {
    size_t count = part.type ? part.type->parts.count : count_items(part.node);
    refuse_array(part, part.node, count ? "0" : EMPTY_TUPLE);
    if ((!part.type || count == 0) && take_if_empty(part, EMPTY_TUPLE))
        return value_unit();
    const Node **children = numbered_children(part, part.node, count);
    Tuple *tuple = tuple_new(count, NULL);
    for (size_t i = 0; i < count; i++)
        tuple->fields[i] =
            build_inner(part, children[i], part.type ? part.type->parts.items[i] : NULL);
    return value_tuple(tuple);
}

static Value build_list(Part part) {
    refuse_array(part, part.node, "0");
    if (take_if_empty(part, EMPTY_LIST))
        return value_list(NULL);
    size_t count = count_items(part.node);
    const Node **children = numbered_children(part, part.node, count);
    Value *items = NEW_ARRAY(Value, count);
    for (size_t i = 0; i < count; i++)
        items[i] = build_inner(part, children[i], part.type->parts.items[0]);
    return value_list(list_from_array(items, (int64_t)count));
}

static const Constructor *find_constructor(Part part, const Node *node) {
    const DataType *declaration = part.type->data.declaration;
    EACH(i, declaration->constructors)
        if (string_equal(declaration->constructors.items[i]->tag.name, node->step))
            return declaration->constructors.items[i];
    Text names = {0};
    EACH(i, declaration->constructors)
        text_format(&names, "%s%s", i ? ", " : ", whose constructors are ",
                    declaration->constructors.items[i]->tag.name);
    fail_part(part, describe_key(node->first_array), text_string(&names));
}

_Noreturn static void fail_unreadable(Part part) {
    fail_part(part, describe_key(part.node->first_array), ", which no file can hold");
}

static Value build_data(Part part) {
    const DataType *declaration = part.type->data.declaration;
    if (declaration->constructors.count == 0)
        fail_unreadable(part);
    const DataTag *example = &declaration->constructors.items[0]->tag;
    if (part.node->entry)
        refuse_array(part, part.node,
                     string_format("%s%s", example->name, example->field_count ? "/0" : ""));
    const Node *node = only_child(part);
    if (!node)
        fail_part(part, describe_key(part.node->first_array), "");
    const Constructor *constructor = find_constructor(part, node);
    Data *data = data_new(&constructor->tag, NULL);
    size_t count = constructor->tag.field_count;
    if (count == 0) {
        take_marker(part, node);
        return value_data(data);
    }
    const Node **children = numbered_children(part, node, count);
    for (size_t i = 0; i < count; i++)
        data->fields[i] = build_inner(part, children[i], type_of_field(part.type, constructor, i));
    return value_data(data);
}

static Value build_untyped(Part part) {
    part.type = NULL;
    return part.node->entry ? build_tensor(part) : build_tuple(part);
}

static Value build(Part part) {
    guard_stack(part.parameter->location);
    if (part.depth > VALUE_DEPTH_LIMIT)
        fail(part.parameter->location, "%s: the value of %s is nested deeper than the limit of %d",
             part.node->first_array->file, name_string('%', part.parameter->name),
             VALUE_DEPTH_LIMIT);
    switch (part.type ? part.type->kind : TYPE_HOLE) {
    case TYPE_TENSOR: return build_tensor(part);
    case TYPE_TUPLE: return build_tuple(part);
    case TYPE_DATA:
        return part.type->data.declaration->is_list ? build_list(part) : build_data(part);
    case TYPE_PARAMETER:
    case TYPE_HOLE: return build_untyped(part);
    case TYPE_FUNCTION:
    case TYPE_REF: fail_unreadable(part);
    }
    UNREACHABLE();
}

bool array_pool_take(ArrayPool *pool, const Variable *parameter, Value *value) {
    const Node *node = reserve(pool, parameter);
    if (!node || (!node->entry && !first_own_child(node)))
        return false;
    *value = build((Part){parameter, node, parameter->type, 0});
    return true;
}
