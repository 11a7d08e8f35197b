// Reads JSON as a value of the wanted type: the way back from `--format json`. The value becomes
// named arrays (driver/named_arrays.h), which are checked as those of any other file are.
#include "data/readers.h"

#include "base/json.h"
#include "lang/print/printer.h"

typedef struct Reader {
    const char *name, *detail;
    const Type *wanted;
    json_t *root;
    DataFile file;
} Reader;

static const char *described(const json_t *value) {
    if (json_is_array(value))
        return string_format("an array of %zu", json_array_size(value));
    if (json_is_string(value))
        return string_format("the text `%.40s`", json_string_value(value));
    return !value                  ? "missing"
           : json_is_object(value) ? "an object"
           : json_is_null(value)   ? "null"
                                   : "a single value";
}

// `place` is the way to the value, such as "[2].x".
_Noreturn static void refuse(const Reader *self, const char *place, const json_t *value,
                             const char *wanted) {
    fail(NOWHERE, "%s: %s is %s, where %s is wanted", self->name, *place ? place : "the content",
         described(value), wanted);
}

// Returns NULL, or what is wrong with it. Only a text can spell a NaN or an infinity.
static const char *read_element(const json_t *value, DType dtype, Element *element) {
    char plain[NUMERAL_BYTES];
    if (json_is_real(value))
        snprintf(plain, sizeof plain, "%.17e", json_real_value(value));
    else if (json_is_integer(value))
        snprintf(plain, sizeof plain, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_boolean(value))
        snprintf(plain, sizeof plain, "%s", json_is_true(value) ? "true" : "false");
    else if (!json_is_string(value) || strpbrk(json_string_value(value), ",") ||
             !plain_numeral(json_string_value(value), '.', plain))
        return string_format("is %s", described(value));
    return numeral_element(plain, dtype, element);
}

typedef struct Filling {
    const Reader *reader;
    const char *place;
    DType dtype;
    int rank;
    int64_t shape[RANK_LIMIT], index[RANK_LIMIT];
    Strings keys; // if the last axis goes over these members of objects
    VECTOR(Element) elements;
} Filling;

static const char *place_of(const Filling *self, int depth) {
    Text place = {0};
    text_add(&place, self->place);
    for (int axis = 0; axis < depth; axis++)
        if (axis == 1 && self->keys.count)
            text_format(&place, ".%s", self->keys.items[self->index[axis]]);
        else
            text_format(&place, "[%lld]", (long long)self->index[axis]);
    return place.length ? text_string(&place) : "the content";
}

static void fill(Filling *self, const json_t *value, int axis) {
    if (axis == self->rank) {
        Element element = {0};
        const char *problem = read_element(value, self->dtype, &element);
        if (problem)
            fail(NOWHERE, "%s: %s must be %s, but %s", self->reader->name, place_of(self, axis),
                 dtype_name(self->dtype), problem);
        PUSH(self->elements, element);
        return;
    }
    bool has_keys = axis == 1 && self->keys.count;
    if (!has_keys &&
        (!json_is_array(value) || (int64_t)json_array_size(value) != self->shape[axis]))
        refuse(self->reader, place_of(self, axis), value,
               string_format("an array of %lld", (long long)self->shape[axis]));
    for (int64_t *i = &self->index[axis]; (*i) < self->shape[axis]; ++*i)
        fill(self,
             has_keys ? json_object_get(value, self->keys.items[*i]) : json_array_get(value, *i),
             axis + 1);
    self->index[axis] = 0;
}

static Tensor *read_tensor(const Reader *reader, const json_t *value, const Type *type,
                           const char *place, Strings keys) {
    Filling self = {reader, place, wanted_dtype(type), .keys = keys};
    for (const json_t *first = value; json_is_array(first); first = json_array_get(first, 0)) {
        if (self.rank == RANK_LIMIT)
            fail(NOWHERE, "%s: its arrays nest more than %d deep", reader->name, RANK_LIMIT);
        self.shape[self.rank++] = (int64_t)json_array_size(first);
    }
    if (keys.count) {
        self.rank = 2;
        self.shape[1] = (int64_t)keys.count;
    }
    fill(&self, value, 0);
    int rank = type && type->kind == TYPE_TENSOR ? type->tensor.rank : RANK_UNKNOWN;
    if (keys.count == 1 && rank != 2)
        self.rank = 1;
    // Behind an axis of size 0, only the type has the sizes.
    for (; !self.elements.count && self.rank < rank; self.rank++)
        self.shape[self.rank] =
            type->tensor.dims[self.rank].size < 0 ? 0 : type->tensor.dims[self.rank].size;
    Tensor *tensor = tensor_new(self.dtype, self.rank, self.shape);
    EACH(i, self.elements)
        element_store(self.dtype, tensor->data, (int64_t)i, self.elements.items[i]);
    return tensor;
}

static void add_mark(Reader *self, const char *path, const char *word) {
    PUSH(self->file.content.arrays, (NamedArray){string_format("%s/%s", path, word),
                                                 tensor_new(DTYPE_FLOAT32, 1, (int64_t[]){0})});
}

static void read_value(Reader *self, json_t *value, const Type *type, const char *path,
                       const char *place) {
    guard_stack(NOWHERE);
    if (!type || (type->kind != TYPE_TUPLE && type->kind != TYPE_DATA)) {
        PUSH(self->file.content.arrays,
             (NamedArray){path, read_tensor(self, value, type, place, (Strings){0})});
        return;
    }
    const Constructor *constructor = NULL;
    json_t *parts = value;
    if (type->kind == TYPE_DATA && !type_is_list(type)) {
        EACH(i, type->data.declaration->constructors)
            if (json_object_get(value, type->data.declaration->constructors.items[i]->tag.name))
                constructor = type->data.declaration->constructors.items[i];
        if (!constructor || json_object_size(value) != 1)
            refuse(self, place, value, string_format("one constructor of %s", type_string(type)));
        parts = json_object_get(value, constructor->tag.name);
        place = string_format("%s.%s", place, constructor->tag.name);
    }
    size_t count = constructor          ? constructor->fields.count
                   : type_is_list(type) ? json_array_size(parts)
                                        : type->parts.count;
    if (!json_is_array(parts) || json_array_size(parts) != count)
        refuse(self, place, parts,
               type_is_list(type) ? "an array" : string_format("an array of %zu", count));
    if (!count)
        add_mark(self, path,
                 constructor          ? constructor->tag.name
                 : type_is_list(type) ? "Nil"
                                      : "()");
    if (constructor)
        path = string_format("%s/%s", path, constructor->tag.name);
    for (size_t i = 0; i < count; i++)
        read_value(self, json_array_get(parts, i),
                   constructor ? type_of_field(type, constructor, i)
                               : type->parts.items[type_is_list(type) ? 0 : i],
                   string_format("%s/%zu", path, i), string_format("%s[%zu]", place, i));
}

static Strings keys_of(json_t *object) {
    Strings keys = {0};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        PUSH(keys, string_format("%s", json_object_iter_key(at)));
    return keys;
}

// The detail picks a member of an object, or columns of an array of objects.
static void read_root(void *context) {
    enum { MOST_KEYS_SHOWN = 6 };
    Reader *self = context;
    json_t *root = self->root, *record = json_is_array(root) ? json_array_get(root, 0) : root;
    bool wants_tensor = !self->wanted || self->wanted->kind == TYPE_TENSOR;
    if (!self->detail && !(wants_tensor && json_is_object(record))) {
        read_value(self, root, self->wanted, "", "");
        return;
    }
    if (!json_is_object(record))
        fail(NOWHERE, "%s holds no objects, so `:%s` picks nothing", self->name, self->detail);
    if (!self->detail || (record == root && !json_object_get(root, self->detail)))
        fail(NOWHERE, "%s has the members %s; pick %s, as in %s:NAME", self->name,
             strings_listed(keys_of(record), MOST_KEYS_SHOWN), record == root ? "one" : "some",
             self->name);
    if (record == root)
        read_value(self, json_object_get(root, self->detail), self->wanted, "", self->detail);
    else
        PUSH(self->file.content.arrays, (NamedArray){"", read_tensor(self, root, self->wanted, "",
                                                                     split_names(self->detail))});
}

// For what programs write under the name of JSON.
static const char *advice(const json_error_t *problem) {
    if (json_error_code(problem) == json_error_end_of_input_expected)
        return "; put several values, as in JSON Lines, into one array";
    bool is_special = strstr(problem->text, "near 'NaN'") || strstr(problem->text, "near 'Inf");
    return is_special ? "; put it in double quotes" : "";
}

DataFile json_read(Content content, const char *detail, const Type *wanted) {
    json_error_t problem;
    Reader self = {content.name, detail, wanted, .file.is_one_value = true};
    self.root =
        json_loadb(content.bytes, content.size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    if (!self.root)
        fail(NOWHERE, "%s:%d:%d: this is not JSON: %s%s", content.name, problem.line,
             problem.column, problem.text, advice(&problem));
    Error *error = protect(read_root, &self);
    json_decref(self.root);
    if (error)
        raise_error(error);
    return self.file;
}
