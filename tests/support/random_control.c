// Nests of the language's constructs, which grow from the productions of the grammar.
#include "tests/support/random_grammar.h"
#include "tests/support/random_writer.h"

enum { DEFINITION_LIMIT = 2, DEPTH_LIMIT = 4, SLOT_COUNT = 10 };

typedef struct Name {
    const char *text;
    char sort;
} Name;

// After %n, the parameters of @main. Every definition takes them all and passes them on.
static const Name PARAMETERS[] = {{"%t", 't'}, {"%x", 'x'}, {"%w", 'w'}, {"%m", 'm'}};

typedef struct Signature {
    char parameter, result;
} Signature;

typedef struct Generator {
    Writer *writer;
    DType dtype, other_dtype;
    int64_t width;
    VECTOR(Name) names;
    VECTOR(Signature) definitions;
} Generator;

// One use of a production.
typedef struct Expansion {
    char wanted, other, carried;
    int depth;
    size_t first_name, visible;
} Expansion;

static void expand(Generator *self, const char *text, char sort, int depth);
static void add_expression(Generator *self, char sort, int depth);

static int64_t below(Generator *self, size_t bound) {
    return random_below(&self->writer->state, (int64_t)bound);
}

static void add(Generator *self, const char *text) { text_add(&self->writer->out, text); }

static const Sort *sort_of(char letter) {
    const Sort *sort = GRAMMAR.sorts;
    while (sort->letter != letter)
        sort++;
    return sort;
}

static char any_sort(Generator *self, size_t count) {
    return GRAMMAR.sorts[below(self, count)].letter;
}

static Tensor header_with(DType dtype, int rank, const int64_t *shape) {
    return (Tensor){dtype, rank, shape_count(dtype, rank, shape),
                    .shape = duplicate(shape, (rank + 1) * sizeof *shape)};
}

// The real shape of a sort of tensors, with `rows` for a first size that varies.
static Tensor header_of(const Generator *self, char sort, int64_t rows) {
    int64_t width = self->width;
    if (strchr("im", sort))
        return (Tensor){sort == 'i' ? DTYPE_INT32 : self->other_dtype, .count = 1};
    if (sort == 'x')
        return header_with(self->dtype, 3, (int64_t[4]){rows, 1, width});
    return header_with(self->dtype, 2, (int64_t[4]){sort == 'w' ? width : rows, width});
}

static void add_operators(Generator *self, char sort) {
    Pool pool = {0};
    EACH(i, self->names) {
        Name name = self->names.items[i];
        if (strchr("imvauw", name.sort))
            PUSH(pool, (Named){name.text, header_of(self, name.sort, 1)});
    }
    write_steps(self->writer, &pool, 1 + below(self, 2));
    Tensor header = header_of(self, sort, 1);
    const char *name = new_name(self->writer);
    expand(self, string_format("let %s: $:* = ", name), sort, 0);
    add(self, string_format("%s; %s", fitted(last_solid(&pool), &header), name));
}

static void add_call(Generator *self, char sort, int depth) {
    EACH(i, self->definitions) {
        if (self->definitions.items[i].result == sort) {
            add(self, string_format("@f%zu(%%n, %%t, %%x, %%w, %%m, ", i));
            add_expression(self, self->definitions.items[i].parameter, depth);
            add(self, ")");
            return;
        }
    }
    add_expression(self, sort, depth);
}

static char resolve(const Expansion *use, char letter) {
    return letter == '*'   ? use->wanted
           : letter == '#' ? use->other
           : letter == '~' ? use->carried
                           : letter;
}

static const char *name_in(const Expansion *use, char digit) {
    return string_format("%%v%zu", use->first_name + (digit - '0'));
}

static const char *literal(Generator *self, Tensor header) {
    return random_literal(self->writer, &header);
}

// The text of a code that has no holes, or NULL.
static const char *plain_text(Generator *self, const Expansion *use, char code) {
    switch (code) {
    case 'd': return string_format("%d", (int)below(self, 6));
    case 'e': return string_format("%d", (int)below(self, 3) - 1);
    case 'T': return dtype_name(self->dtype);
    case 'U': return dtype_name(self->other_dtype);
    case 'N': return string_format("%lld", (long long)self->width);
    case 'A':
        return !dtype_is_float(self->dtype) ? "negative" : below(self, 4) ? "tanh" : "sigmoid";
    case 'C': return literal(self, (Tensor){self->dtype, .count = 1});
    case 'M': return literal(self, header_of(self, 'm', 1));
    case 'V': return literal(self, header_of(self, 'v', 1));
    default: return code >= '0' && code <= '9' ? name_in(use, code) : NULL;
    }
}

// Returns where the code ends.
static const char *expand_code(Generator *self, const Expansion *use, const char *code) {
    const char *plain = plain_text(self, use, *code);
    if (plain) {
        add(self, plain);
    } else if (*code == ':') {
        expand(self, sort_of(resolve(use, *++code))->type, 0, 0);
    } else if (*code == '+') {
        PUSH(self->names, (Name){name_in(use, code[1]), resolve(use, code[2])});
        code += 2;
    } else if (*code == '-') {
        self->names.count = use->visible;
    } else if (*code == '@') {
        add_call(self, use->wanted, use->depth);
    } else if (*code == 'G') {
        add_operators(self, use->wanted);
    } else {
        add_expression(self, resolve(use, *code), use->depth);
    }
    return code;
}

static void expand(Generator *self, const char *text, char sort, int depth) {
    Expansion use = {sort, .depth = depth, .first_name = self->writer->name_count,
                     .visible = self->names.count};
    use.other = any_sort(self, GRAMMAR.sort_count);
    use.carried = any_sort(self, GRAMMAR.carried_count);
    self->writer->name_count += SLOT_COUNT;
    for (; *text; text++) {
        if (*text == '$')
            text = expand_code(self, &use, text + 1);
        else
            text_add_bytes(&self->writer->out, text, 1);
    }
    self->names.count = use.visible;
}

// Prefers the names that were bound last.
static void add_leaf(Generator *self, char sort) {
    for (size_t i = self->names.count; i-- > 0;) {
        if (self->names.items[i].sort == sort && below(self, 4)) {
            add(self, self->names.items[i].text);
            return;
        }
    }
    expand(self, sort_of(sort)->leaf, sort, 0);
}

static bool gives(const Production *production, char sort) {
    return production->sort == sort || production->sort == '*' ||
           (production->sort == '=' && sort_of(sort) < GRAMMAR.sorts + GRAMMAR.carried_count);
}

static const Production *choose(Generator *self, char sort) {
    const Production *production = &GRAMMAR.risks[below(self, GRAMMAR.risk_count)];
    if (gives(production, sort) && takes_risk(self->writer))
        return production;
    do
        production = &GRAMMAR.productions[below(self, GRAMMAR.production_count)];
    while (!gives(production, sort) || (production->sort != sort && below(self, 4)));
    return production;
}

// Each expression but a leaf has a line of its own, so that a misplaced fault shows.
static void add_expression(Generator *self, char sort, int depth) {
    if (depth <= 0) {
        add_leaf(self, sort);
        return;
    }
    add(self, "\n");
    const char *text = choose(self, sort)->text;
    expand(self, text, sort, depth - 1 - (int)below(self, 2));
}

static void enter_definition(Generator *self) {
    self->names.count = 0;
    PUSH(self->names, (Name){"%n", 'i'});
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++)
        PUSH(self->names, PARAMETERS[i]);
}

static void add_definition(Generator *self) {
    Signature signature = {.parameter = any_sort(self, GRAMMAR.sort_count)};
    signature.result = any_sort(self, GRAMMAR.carried_count);
    enter_definition(self);
    PUSH(self->names, (Name){"%y", signature.parameter});
    expand(self,
           string_format("def @f%zu(%%n: int32, %%t: $:t, %%x: $:x, %%w: $:w, %%m: $:m, %%y: $:%c) "
                         "-> $:* {$*\n}\n",
                         self->definitions.count, signature.parameter),
           signature.result, DEPTH_LIMIT - 2);
    PUSH(self->definitions, signature);
}

// What `expand` writes, apart from the rest.
static const char *expanded(Generator *self, const char *text) {
    Text outer = self->writer->out;
    self->writer->out = (Text){0};
    expand(self, text, 0, 0);
    const char *result = text_string(&self->writer->out);
    self->writer->out = outer;
    return result;
}

static void add_parameters(Generator *self) {
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++) {
        Name name = PARAMETERS[i];
        Parameter parameter = {name.text, expanded(self, sort_of(name.sort)->type),
                               .is_sequence = strchr("tx", name.sort), .least_rows = 1};
        parameter.header = header_of(self, name.sort, 1 + below(self, 3));
        parameter.is_weight = name.sort == 'w' && below(self, 2);
        add_parameter(self->writer, parameter);
    }
    self->writer->is_sealed = true;
}

const char *write_control(Writer *writer) {
    static const int64_t WIDTHS[] = {2, 4, 4, 4, 6, 18};
    static const char RESULTS[] = "iiimmvvvvvvvauttplojbwxxqnyzsk"; // no function can be compared
    Generator self = {writer, .width = RANDOM_ITEM(&writer->state, WIDTHS)};
    self.other_dtype = random_dtype(&writer->state);
    self.dtype = random_dtype(&writer->state);
    if (self.dtype == DTYPE_BOOL || below(&self, 2))
        self.dtype = DTYPE_FLOAT32;
    add_parameters(&self);
    expand(&self, GRAMMAR.library, 0, 0);
    for (int64_t count = below(&self, DEFINITION_LIMIT + 1); count; count--)
        add_definition(&self);
    const char *declarations = text_string(&writer->out);
    writer->out = (Text){0};
    enter_definition(&self);
    expand(&self, "($*, $~)", RESULTS[below(&self, strlen(RESULTS))], DEPTH_LIMIT);
    return declarations;
}
