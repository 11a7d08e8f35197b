// A call is drawn loosely from a recipe and the operator's row, again and again until the shape
// rule accepts it. So the rule is the only place that says what is valid.
#include "tests/support/random_call.h"

#include "base/error.h"
#include "tests/support/operators.h"
#include "tests/support/random.h"
#include "tests/support/random_recipes.h"

#include <ctype.h>

// Large tensors are past what the passes fold, and past a block of a product.
enum { ELEMENT_LIMIT = 2000, LARGE_ELEMENT_LIMIT = 50000, RESULT_RANK_LIMIT = 6 };

// The wanted shape is given up first, and then the wanted element type.
enum { ATTEMPTS_WITH_SHAPE = 10, ATTEMPTS_WITH_DTYPE = 30, ATTEMPT_LIMIT = 5000 };

typedef VECTOR(int64_t) Sizes;

typedef struct Attempt {
    uint64_t *state;
    Recipe recipe;
    DType dtype;
    bool is_large;
    int spatial; // axes; 0 for an operator without windows
    // What each character of a shape stands for, once it is bound.
    Sizes bound[128];
    bool is_bound[128];
    RandomCall call;
} Attempt;

// Sizes on both sides of each vector width, and seldom none.
static int64_t random_size(uint64_t *state, bool is_large) {
    if (is_large && !random_one_in(state, 4))
        return random_between(state, 120, 220);
    static const int64_t SMALL[] = {1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8};
    static const int64_t WIDER[] = {0, 9, 15, 16, 16, 17, 24, 32, 33, 64, 70, 131};
    return random_one_in(state, 5) ? RANDOM_ITEM(state, WIDER) : RANDOM_ITEM(state, SMALL);
}

static int64_t element_limit(bool is_large) {
    return is_large ? LARGE_ELEMENT_LIMIT : ELEMENT_LIMIT;
}

static Sizes random_run(uint64_t *state, int64_t rank, bool is_window, bool is_large) {
    Sizes run = {0};
    while ((int64_t)run.count < rank)
        PUSH(run, is_window ? random_between(state, 1, 3) : random_size(state, is_large));
    return run;
}

static Tensor header_of(DType dtype, Sizes sizes) {
    Tensor header = {.dtype = dtype, .rank = (int)sizes.count, .shape = sizes.items, .count = 1};
    EACH(i, sizes)
        header.count *= sizes.items[i];
    return header;
}

Tensor random_header(uint64_t *state, bool is_large) {
    static const int RANKS[] = {0, 1, 1, 2, 2, 2, 3, 3, 4};
    Tensor header;
    do {
        DType dtype = random_dtype(state);
        header = header_of(dtype, random_run(state, RANDOM_ITEM(state, RANKS), false, is_large));
    } while (header.count > element_limit(is_large) / 2);
    return header;
}

const char *sizes_text(const Tensor *header) {
    Text text = {0};
    for (int axis = 0; axis < header->rank; axis++)
        text_format(&text, "%s%lld", axis ? ", " : "", (long long)header->shape[axis]);
    return string_format("[%s]", text_string(&text));
}

// ---- Shapes

static void bind(Attempt *self, int code, Sizes sizes) {
    self->bound[code] = sizes;
    self->is_bound[code] = true;
}

static Sizes sizes_of(Attempt *self, int code) {
    if (!self->is_bound[code]) {
        int64_t rank = isalpha(code)        ? 1
                       : strchr("^_", code) ? self->spatial
                                            : random_below(self->state, code == '*' ? 4 : 3);
        bind(self, code, random_run(self->state, rank, code == '_', self->is_large));
    }
    return self->bound[code];
}

static int64_t size_of(Attempt *self, int letter) {
    return header_of(self->dtype, sizes_of(self, letter)).count;
}

static int first_rank(const Attempt *self) {
    return self->call.operands.count ? self->call.operands.items[0].header.rank : 1;
}

static void add_broadcast(Attempt *self, Sizes *shape) {
    Sizes run = sizes_of(self, '*');
    bool is_whole = random_one_in(self->state, 2);
    for (size_t i = is_whole ? 0 : random_below(self->state, (int64_t)run.count + 1); i < run.count;
         i++)
        PUSH(*shape, is_whole || random_one_in(self->state, 2) ? run.items[i] : 1);
}

// Reads from behind the opening bracket up to the closing one.
static Sizes read_shape(Attempt *self, const char **cursor) {
    Sizes shape = {0};
    for (int code; (code = (unsigned char)*++*cursor) != ')';) {
        if (isdigit(code) || code == '#') {
            PUSH(shape, code == '#' ? first_rank(self) : code - '0');
        } else if (code == '~') {
            add_broadcast(self, &shape);
        } else {
            Sizes run = sizes_of(self, tolower(code));
            EACH(i, run)
                PUSH(shape, run.items[i] * (isupper(code) ? 2 : 1));
        }
    }
    return shape;
}

// Binds what it can of the first operand's shape to the sizes of `wanted`.
static void follow_shape(Attempt *self, const char *operands, const Tensor *wanted) {
    if (*operands != '(')
        return;
    const char *codes = operands + 1;
    int length = (int)strcspn(codes, ")"), run = wanted->rank - (length - 1);
    const char *open = strpbrk(string_copy(codes, length), "*^");
    if (open ? run < 0 || (*open == '^' && run != self->spatial) : run != 1)
        return;
    for (int i = 0, axis = 0; i < length; i++) {
        Sizes sizes = {0};
        for (int count = open && codes[i] == *open ? run : 1; count; count--)
            PUSH(sizes, wanted->shape[axis++]);
        if (islower(codes[i]) || strchr("*^&", codes[i]))
            bind(self, codes[i], sizes);
    }
}

static Sizes random_permutation(Attempt *self) {
    Sizes order = {0};
    for (int64_t axis = 0; axis < first_rank(self); axis++) {
        PUSH(order, axis);
        int64_t other = random_below(self->state, axis + 1);
        order.items[axis] = order.items[other];
        order.items[other] = axis;
    }
    return order;
}

// ---- Operands

static DType random_integer_dtype(uint64_t *state) {
    DType dtype = random_one_in(state, 2) ? DTYPE_INT32 : random_dtype(state);
    return dtype_is_integer(dtype) ? dtype : DTYPE_INT64;
}

static Tensor vector_of(DType dtype, Sizes elements) {
    Tensor *vector = tensor_new(dtype, 1, (int64_t[]){(int64_t)elements.count});
    EACH(i, elements)
        element_store(dtype, vector->data, (int64_t)i,
                      element_from_integer(dtype, elements.items[i]));
    return *vector;
}

static Operand read_operand(Attempt *self, const char **cursor) {
    uint64_t *state = self->state;
    const char *role = *cursor;
    *cursor = strchr(role, '(');
    Sizes shape = read_shape(self, cursor);
    Operand operand = {header_of(self->dtype, shape), .repeats_first = *role == '"'};
    if (operand.header.count > element_limit(self->is_large))
        fail(NOWHERE, "an operand is too large");
    if (strchr("?!", *role))
        operand.header.dtype = *role == '!' ? DTYPE_BOOL : random_dtype(state);
    if (strchr("i<", *role))
        operand.header.dtype = random_integer_dtype(state);
    if (strchr("k=p", *role))
        operand.header.dtype = random_one_in(state, 2) ? DTYPE_INT32 : DTYPE_INT64;
    if (*role == '<' && !(operand.bound = size_of(self, role[1])))
        fail(NOWHERE, "no index is in range");
    if (strchr("kK", *role))
        operand.header = *value_to_tensor(random_integers(state, &operand.header, -1, 3));
    if (strchr("=p", *role))
        operand.header =
            vector_of(operand.header.dtype, *role == '=' ? shape : random_permutation(self));
    return operand;
}

// ---- Attributes

static const char *list_text(Sizes sizes) {
    Tensor header = {.rank = (int)sizes.count, .shape = sizes.items};
    return sizes_text(&header);
}

static const char *read_choice(Attempt *self, const char **cursor) {
    VECTOR(const char *) choices = {0};
    do {
        size_t length = strcspn(++*cursor, "|}");
        PUSH(choices, string_copy(*cursor, length));
        *cursor += length;
    } while (**cursor != '}');
    return choices.items[random_below(self->state, (int64_t)choices.count)];
}

static void add_written_attributes(Attempt *self, Text *out, const char *text) {
    for (; *text; text++) {
        if (*text == '{')
            add_written_attributes(self, out, read_choice(self, &text));
        else if (*text != '$')
            text_add_bytes(out, text, 1);
        else if (*++text == '(')
            text_add(out, list_text(read_shape(self, &text)));
        else if (*text == 'P')
            text_add(out, list_text(random_permutation(self)));
        else if (*text == '^')
            text_add(out, &"DHW"[3 - self->spatial]);
        else
            text_format(out, "%lld", (long long)size_of(self, *text));
    }
}

static int64_t random_integer(Attempt *self, const AttributeSpec *spec) {
    int rank = first_rank(self);
    if (string_after(spec->name, "ax"))
        return random_between(self->state, -rank, rank);
    return random_one_in(self->state, 3) ? random_between(self->state, -3, 4)
                                         : random_between(self->state, 1, 2);
}

static const char *random_list(Attempt *self, const AttributeSpec *spec) {
    int64_t most = self->spatial ? self->spatial : first_rank(self);
    int64_t count = random_one_in(self->state, 2) ? most : random_between(self->state, 1, most + 1);
    Sizes list = {0};
    while ((int64_t)list.count < count)
        PUSH(list, random_integer(self, spec));
    return list_text(list);
}

static const char *random_pairs(Attempt *self) {
    Text text = {0};
    for (int axis = 0; axis < first_rank(self); axis++) {
        int before = (int)random_between(self->state, -1, 2);
        text_format(&text, "%s[%d, %d]", axis ? ", " : "", before,
                    (int)random_below(self->state, 3));
    }
    return string_format("[%s]", text_string(&text));
}

static const char *random_choice(Attempt *self, const char *const *choices) {
    int64_t count = 1;
    while (choices[count])
        count++;
    return string_format("\"%s\"", choices[random_below(self->state, count)]);
}

// NULL for a kind of attribute that only a recipe can give.
static const char *random_setting(Attempt *self, const AttributeSpec *spec) {
    static const char *const REALS[] = {"0", "0.1", "0.5", "-0.25", "-3", "2", "300.5"};
    switch (spec->kind) {
    case SETTING_FLAG: return random_one_in(self->state, 2) ? "True" : "False";
    case SETTING_INTEGER:
    case SETTING_OPTIONAL_INTEGER: return string_format("%d", (int)random_integer(self, spec));
    case SETTING_REAL: return RANDOM_ITEM(self->state, REALS);
    case SETTING_CHOICE: return random_choice(self, spec->choices);
    case SETTING_DTYPE:
    case SETTING_OPTIONAL_DTYPE:
        return string_format("\"%s\"", dtype_name(random_dtype(self->state)));
    case SETTING_INTEGERS: return random_list(self, spec);
    case SETTING_PAIRS: return random_pairs(self);
    case SETTING_IGNORED:
    case SETTING_STRING: break;
    }
    return NULL;
}

static const char *random_attributes(Attempt *self) {
    const Operator *row = self->call.row;
    Text text = {0};
    add_written_attributes(self, &text, self->recipe.attributes);
    const char *written = string_format(" %s", self->recipe.attributes);
    for (size_t i = 0; i < row->attribute_count; i++) {
        const AttributeSpec *spec = &row->attributes[i];
        int64_t rarity = spec->is_required ? 1 : spec->kind == SETTING_OPTIONAL_DTYPE ? 6 : 2;
        if (strstr(written, string_format(" %s=", spec->name)) ||
            !random_one_in(self->state, rarity))
            continue;
        const char *setting = random_setting(self, spec);
        if (setting)
            text_format(&text, "%s%s=%s", text.length ? ", " : "", spec->name, setting);
    }
    return text_string(&text);
}

// ---- Attempts

static void make_attempt(void *context) {
    Attempt *self = context;
    RandomCall *call = &self->call;
    for (const char *cursor = self->recipe.operands; *cursor; cursor += 1 + (cursor[1] == ' '))
        PUSH(call->operands, read_operand(self, &cursor));
    call->attributes = random_attributes(self);
    OperatorCall trial = operator_call(call->row->name, "", call->attributes);
    EACH(i, call->operands)
        PUSH(trial.operands, &call->operands.items[i].header);
    call->inference = call_infer(&trial);
    for (size_t i = 0; i < call->inference.result_count; i++) {
        const Tensor *result = &call->inference.results[i];
        if (result->count > 2 * element_limit(self->is_large) || result->rank > RESULT_RANK_LIMIT)
            fail(NOWHERE, "a result is too large");
    }
}

static const char *broadcast_operands(const Operator *row) {
    Text text = {0};
    for (int i = 0; i < row->least_arguments; i++)
        text_add(&text, i ? " (~)" : "(*)");
    return text_string(&text);
}

static int spatial_axes(const char *name) {
    const char *digit = strpbrk(name, "123");
    return digit && digit[1] == 'd' ? *digit - '0' : 0;
}

RandomCall random_call(uint64_t *state, const Operator *row, const Tensor *wanted, bool is_large) {
    const Error *error = NULL;
    for (int count = 0; count < ATTEMPT_LIMIT; count++) {
        Attempt attempt = {state, random_recipe(state, row->name), .call.row = row};
        if (!attempt.recipe.operands)
            attempt.recipe.operands = broadcast_operands(row);
        attempt.dtype = count < ATTEMPTS_WITH_DTYPE ? wanted->dtype : random_dtype(state);
        attempt.spatial = spatial_axes(row->name);
        attempt.is_large = is_large && !attempt.spatial;
        if (count % ATTEMPTS_WITH_DTYPE < ATTEMPTS_WITH_SHAPE)
            follow_shape(&attempt, attempt.recipe.operands, wanted);
        if (!(error = protect(make_attempt, &attempt)))
            return attempt.call;
    }
    fail(NOWHERE, "%s needs a recipe in tests/support/random_recipes.c: %s", row->name,
         error->message);
}
