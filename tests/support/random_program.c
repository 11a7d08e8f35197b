// Programs grow from a table of productions, each a piece of text with holes.
#include "tests/support/random_program.h"

enum { DEFINITION_LIMIT = 3, DEPTH_LIMIT = 4, SLOT_COUNT = 10 };

// The types that expressions have, each known by a letter.
typedef struct Sort {
    char letter;
    const char *type, *leaf;
} Sort;

static const Sort SORTS[] = {
    {'i', "int32", "$d"},
    {'v', "Tensor[(1, 4), float32]", "[[0.$df, -0.$df, 0.5f, $df]]"},
    {'a', "Tensor[(?, ?), float32]", "@loosen($v)"}, // of shape (1, 4) all the same
    {'t', "Tensor[(?, 4), float32]", "@rows($v)"},   // of one row or more
    {'p', "(int32, Tensor[(?, ?), float32])", "($i, $a)"},
    {'l', "List[int32]", "Cons($i, Nil)"},
    {'o', "Option[Tensor[(1, 4), float32]]", "Some($v)"},
    // Loops carry only the sorts above, which no turn can make much larger.
    {'b', "bool", "($i < $d)"},
    {'f', "fn (int32) -> int32", "fn ($0: int32) { $0 + $d }"},
    {'r', "Ref[int32]", "ref($i)"},
    {'w', "Tensor[(4, 4), float32]",
     "(reshape(concatenate(($v, $v, $v, $v), axis=1), newshape=[4, 4]) * 0.25f)"},
    {'x', "Tensor[(?, 1, 4), float32]", "@sequence(stack(($v, $v, $v), axis=0))"},
    {'q', "List[Tensor[(1, 4), float32]]", "@unstack($x)"},
    {'n', "Node", "Fork(Leaf($v), 0.$df, Word($d))"},
};

enum { CARRIED_SORTS = 7 };

// In a production's text:
//   $i $v ...   an expression of that sort      $d $e  a digit; -1, 0 or 1
//   $* $# $~    one of the sort that is wanted, of another, or of another that loops may carry
//   $0 ... $9   a name of its own               $:S    the type of sort S
//   $+0S        makes name 0 visible as sort S  $-     hides those names again
//   $@          a call of an earlier definition
typedef struct Production {
    char sort; // `*` is any sort, and `=` any that loops may carry
    const char *text;
} Production;

#define COUNT_UP(test, work) "if (" test ") { $+2i$+3*$1($2 + 1, " work ") } else { $3 }"
#define LOOP(test, work, first)                                                                    \
    "(let $1 = fn ($2: int32, $3: $:*) -> $:* { " COUNT_UP(test, work) " }; $-$1(" first ", $*))"
#define OVER_ROWS(test, first, row)                                                                \
    "(let $4: $:x = $x; let $5 = $w; let $6 = $v; " LOOP(                                          \
        test, "(let $7 = " row "; $+7vtanh($7 + $v))", first) ")"
#define ROW_COUNT "take(shape_of($4, dtype=\"int32\"), 0)"

// Counts by `step` between ends that lie near those of the rows, and perhaps beyond them.
#define WALK(first, test, step, row)                                                               \
    "(let $4: $:x = $x; let $5 = $w; let $6 = " ROW_COUNT "; "                                     \
    "let $1 = fn ($2: int32, $3: $:v) -> $:v { if (" test ") { $1($2 " step ", "                   \
    "tanh(nn.dense(" row ", $5, units=None) - $3)) } else { $3 } }; $1(" first ", $v))"

// A loop of two counters whose body may use `STEP`, the state after one turn.
#define TURNS(body)                                                                                \
    "(let $4: $:x = $x; let $5 = $w; let $6 = " ROW_COUNT "; let $7 = $i; let $8 = $q; "           \
    "let $1 = fn ($2: int32, $0: int32, $3: $:v) -> $:v { " body " }; $1(0, $e, $v))"
#define STEP(row) "tanh(nn.dense(" row ", $5, units=None) - $3)"
#define NEXT(row) "$1($2 + 1, $0 + 2, " STEP(row) ")"

// A recursion over a Node. The holes of `word` and `fork` are mostly too rich for it to be batched.
#define OVER_TREE(word, fork)                                                                      \
    "(let $5 = $w; let $6 = $v; let $1 = fn ($2: Node) -> ($:v, int32) { match ($2) {\n"           \
    "Leaf($3) => (tanh(nn.dense($3, $5, units=None)), 1), Word($4) => (" word ", $4),\n"           \
    "Fork($7, $8, $9) => { let $0 = $1($7); let $3 = $1($9).0; let $4 = $0.0; "                    \
    "(tanh(" fork "), $0.1 + 1) }, _ => ($6, 0) } }; $-let $2 = $1($n); "                          \
    "$2.0 * cast(floor_mod($2.1, 3), dtype=\"float32\"))"

static const Production PRODUCTIONS[] = {
    {'*', "(let $0: $:# = $#; $+0#$*)"},
    {'*', "(let $0: $:* = $*; $+0*$*)"},
    {'*', "(let $0: $:r = $r; $+0rlet $1 = ref_write($0, $i); $*)"},
    {'*', "(if ($b) { $* } else { $* })"},
    {'*', "($*, $#).0"},
    {'*', "(let $0 = fn ($1: $:#) -> $:* { $+1#$* }; $-let $2 = $0($#); $0($#))"},
    {'*', "(match ($l) { Nil => $*, Cons($0, $1) => $+0i$+1l$* })"},
    {'*', "(match (($l, $o)) { (Cons($0, _), Some($1)) => $+0i$+1v$*, $-_ => $* })"},
    {'*', "(match ($p) { ($0, $1) => $+0i$+1a$* })"},
    {'*', "@pick($b, $*, $*)"},
    {'*', "$@"},
    {'*', "$@"},
    {'=', "@twice(fn ($0: $:*) -> $:* { $+0*$* }, $-$*)"},
    {'=', "@nest(floor_mod($i, 3), fn ($0: $:*) -> $:* { $+0*$* }, $-$*)"},
    {'=', "@foldl(fn ($0: $:*, $1: int32) -> $:* { $+0*$+1i$* }, $-$*, @short($l))"},
    {'=', "@foldr(fn ($1: int32, $0: $:*) -> $:* { $+0*$+1i$* }, $-$*, @short($l))"},
    {'=', LOOP("$2 < 3", "$*", "0")},
    {'=', "(let $0 = floor_mod($i, 4); " LOOP("$2 != $0", "$*", "0") ")"},
    {'=',
     "(let $1 = fn ($2: int32, $3: $:*, $4: $:~) -> $:* { $+2i$+3*$+4~if ($2 <= 0) { $* } else "
     "{ if ($b) { $1($2 - 1, $*, $4) } else { $1($2 - 2, $3, $~) } } }; "
     "$-$1(floor_mod($i, 4), $*, $~))"},
    {'=', "(let $1 = fn ($2: (int32, ($:*, $:~))) -> $:* { let $3 = $2.1.0; let $4 = $2.1.1; "
          "$+3*$+4~if ($2.0 < 2) { $1(($2.0 + 1, ($*, $2.1.1))) } else { $3 } }; "
          "$-$1((0, ($*, $~))))"},
    {'i', "($i + $i)"},
    {'i', "($i * $i - $i)"},
    {'i', "($i / 3)"},
    {'i', "$p.0"},
    {'i', "(let $0: $:f = $f; $0($i))"},
    {'i', "ref_read($r)"},
    {'i', "@length($l)"},
    {'i', "take(shape_of($t, dtype=\"int32\"), floor_mod($d, 2))"},
    {'i', "ndarray_size($a, dtype=\"int32\")"},
    {'b', "($i < $i)"},
    {'b', "@even(floor_mod($i, 5))"},
    {'v', "tanh($v + $v)"},
    {'v', "sigmoid($v * $a)"},
    {'v', "tanh(nn.dense($v, $w, units=None))"},
    {'v', "(let $0: $:v = $a; $0)"},
    {'v', "(let $0 = fn ($1: $:f) -> $:v { @loosen(full(cast($1(1), dtype=\"float32\"), "
          "shape=[1, 4], dtype=\"float32\")) }; tanh($0($f)))"},
    {'v', "tanh(sum($t, axis=[0], keepdims=True))"},
    {'v', "take($x, $i, axis=0)"},
    {'v', "reshape($v, newshape=[1, 4])"},
    {'v', "(let $0 = split($v, indices_or_sections=2, axis=1); concatenate(($0.1, $0.0), axis=1))"},
    {'v', "concatenate(split($v, indices_or_sections=2, axis=1), axis=1)"},
    {'v', OVER_ROWS("$2 < " ROW_COUNT, "0", "nn.dense($4[$2], $5, units=None) + $6")},
    {'v', OVER_ROWS("$2 != " ROW_COUNT, "0",
                    "nn.dense(tanh(take($4, $2, axis=0, mode=\"wrap\")), $5, units=None)")},
    {'v', OVER_ROWS("$2 < 5", "$d - 3", "nn.dense(take($4, $2, axis=0), $5, units=None) * $3")},
    {'v',
     OVER_ROWS("4 > $2", "1", "nn.dense(take($4, $2, axis=0, mode=\"wrap\"), $5, units=None)")},
    {'v', OVER_ROWS("$2 < 4", "0",
                    "nn.bias_add(nn.dense(reshape(take(reshape($4, newshape=[-1, 4]), $2, axis=0), "
                    "newshape=[1, 4]), $5, units=None), reshape($6, newshape=[4]))")},
    {'v', "@scan(fn ($0: $:v, $1: $:v) { $+0v$+1v(tanh(nn.dense($1, %w, units=None) + $v), $0) }, "
          "$-$v, $x).0"},
    {'v', WALK("$6 + $e", "$2 >= $e", "- 1", "take($4, $2 + $e, axis=0)")},
    {'v', WALK("$e", "$6 + $e >= $2", "+ 1", "take($4, $6 - $2 + $e, axis=0, mode=\"wrap\")")},
    {'v', WALK("$6 + $e", "$2 != -1", "- 1", "take($4, $2 + $e, axis=0, mode=\"wrap\")")},
    {'v', OVER_ROWS("$2 < 3", "0",
                    "nn.dense(concatenate(($3, take($4, $2, axis=0), $6), axis=1), "
                    "concatenate(($5, %w, $5 * 0.5f), axis=1), units=None)")},
    {'v', TURNS("if ($2 == $6) { $3 } else { " NEXT("take($4, $0, axis=0, mode=\"wrap\")") " }")},
    {'v', TURNS("if ($2 < $6 && $3[0, 1] != 0.5f) { " NEXT("$4[$2]") " } else { $3 }")},
    {'v', TURNS("if ($2 >= 30 || $0 > $7) { $3 } else { " NEXT("take($4, $2 / 3, axis=0)") " }")},
    {'v',
     TURNS("if ($2 < $6) { if ($+2i$b) { $+3v$v } else { " NEXT("$4[$2]") " } } else { $3 }$-")},
    {'v', TURNS("let $9 = " STEP("take($4, $0, axis=0)") "; "
                                                         "if ($2 < floor_mod($7, 16)) { $1($2 + 1, "
                                                         "$0 - 1, $9) } else { $9 * $3 }")},
    {'v', TURNS("if ($2 < @length($8)) { " NEXT("@nth($8, $2) * $4[0]") " } else { $3 }")},
    {'v', "(let $5 = $w; @foldl(fn ($3: $:v, $1: $:v) { $+3v$+1vlet $2 = " STEP(
              "$1") "; $+2v$v }, $-$v, $q))"},
    {'v', "(let $5 = $w; @foldr(fn ($1: ($:v, int32), $3: $:v) { " STEP(
              "$1.0") " }, $v, @zip($q, $l)))"},
    {'v', OVER_TREE("take($5, expand_dims($4, axis=0), axis=0)",
                    "nn.dense($3 * $8 - $4, $5, units=None)")},
    {'v', OVER_TREE("$6", "nn.dense(concatenate(($3, $6, $4), axis=1), "
                          "concatenate(($5, %w, $5), axis=1), units=None)")},
    {'v', OVER_TREE("$+4i$v$-", "$3 + $+3v$+4v$v")},
    {'q', "Cons($v, $q)"},
    {'q',
     "(let $5 = $w; @map(fn ($0: $:v) { tanh(nn.dense($0, $5, units=None) + $+0v$v) }, $-$q))"},
    {'n', "Fork($n, 0.$df, $n)"},
    {'n', "(let $0 = $n; Fork($0, -0.5f, Fork(Bare, 1f, $0)))"},
    {'n', "Leaf($v)"},
    {'a', "$p.1"},
    {'a', "tanh($a - $a)"},
    {'a', "@loosen(tanh(nn.dense($a, $w, units=None)))"},
    {'t', "concatenate(($t, $v), axis=0)"},
    {'t', "tanh($t + $v)"},
    {'l', "@none()"},
    {'l', "Cons($i, $l)"},
    {'l', "@rev($l)"},
    {'l', "@map($f, @short($l))"},
    {'l', "@concat($l, Cons($i, Nil))"},
    {'o', "(let $0: $:o = None; $0)"},
    {'f', "fn ($0: int32) { $+0i$i }"},
    {'f', "@compose($f, $f)"},
    {'w', "transpose($w, axes=[1, 0])"},
    {'w', "transpose(transpose($w), axes=[-1, 0])"},
    {'x', "@sequence(@scan(fn ($0: int32, $1: $:v) { $+0i$+1v($i, $v) }, $-0, $x).1)"},
};

// Each can fault in one place.
static const Production RISKS[] = {
    {'i', "($i / floor_mod($i, 3))"},
    {'i', "@nth($l, floor_mod($i, 3))"},
    {'i', "@hd($l)"},
    {'i', "@hd(@map(@hd, Cons($l, Nil)))"},
    {'v', "(let $0: $:v = $t; $0)"},
    {'v', "(let $0 = fn ($1: $:t) -> $:v { @rows($1) }; $0($t))"},
    {'v', "(match? ($o) { Some($0) => $0 })"},
    {'v', "$x[floor_mod($i, 5)]"},
    {'v', OVER_ROWS("$2 < 4", "0", "nn.dense($4[$2], $5, units=None)")},
    {'t', "($t + concatenate(($t, $v), axis=0))"},
    {'v', WALK("$e", "$2 < $6 + $e", "+ 1", "$4[$2 + $e]")},
    {'v', WALK("$6 + $e", "$2 > $e", "- 1", "$4[$6 - $2 + $e]")},
    {'v', TURNS("if ($2 != floor_mod($7, 4)) { " NEXT("$4[$0]") " } else { $3 }")},
    {'v', TURNS("if ($2 < $6) { " NEXT("@nth($8, $0)") " } else { $3 }")},
    {'v', "(let $5 = $w; @foldl(fn ($3: $:v, $1: $:o) { match? ($1) { Some($2) => " STEP(
              "$2") " } }, $v, Cons($o, Cons($o, Cons($o, Nil)))))"},
    {'v', OVER_TREE("$5[expand_dims($4, axis=0)]", "$3 - $4")},
    {'a', "reshape($t, newshape=[1, 4])"},
};

static const char LIBRARY[] =
    "type Node { Leaf(Tensor[(1, 4), float32]), Word(int32), Fork(Node, float32, Node), Bare }\n"
    "def @loosen(%v: Tensor[(?, ?), float32]) -> Tensor[(?, ?), float32] { %v }\n"
    "def @rows(%v: Tensor[(?, 4), float32]) -> Tensor[(?, 4), float32] { %v }\n"
    "def @sequence(%v: Tensor[(?, 1, 4), float32]) -> Tensor[(?, 1, 4), float32] { %v }\n"
    "def @none() -> List[int32] { Nil }\n"
    "def @short(%l: List[int32]) -> List[int32] {\n"
    "  match (%l) { Cons(%a, Cons(%b, _)) => Cons(%a, Cons(%b, Nil)), _ => %l }\n"
    "}\n"
    "def @pick[A](%c: bool, %a: A, %b: A) -> A { if (%c) { %a } else { %b } }\n"
    "def @twice[A](%f: fn (A) -> A, %a: A) -> A { %f(%f(%a)) }\n"
    "def @nest[A](%n: int32, %f: fn (A) -> A, %a: A) -> A {\n"
    "  if (%n == 0) { %a } else { %f(@nest(%n - 1, %f, %a)) }\n"
    "}\n"
    "def @even(%n: int32) -> bool { if (%n == 0) { True } else { @odd(%n - 1) } }\n"
    "def @odd(%n: int32) -> bool { if (%n == 0) { False } else { @even(%n - 1) } }\n";

// The parameters of @main, which every definition takes and passes on.
#define PARAMETERS                                                                                 \
    "%n: int32, %t: Tensor[(?, 4), float32], %x: Tensor[(?, 1, 4), float32], "                     \
    "%w: Tensor[(4, 4), float32]"

typedef struct Name {
    const char *text;
    char sort;
} Name;

typedef struct Signature {
    char parameter, result;
} Signature;

typedef struct Generator {
    uint64_t state;
    Text out;
    VECTOR(Name) names;
    VECTOR(Signature) definitions;
    size_t name_count;
    bool has_risk;
} Generator;

// SplitMix64.
static size_t below(uint64_t *state, size_t limit) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return (bits ^ bits >> 31) % limit;
}

static const Sort *sort_of(char letter) {
    const Sort *sort = SORTS;
    while (sort->letter != letter)
        sort++;
    return sort;
}

static char any_sort(Generator *self, size_t count) {
    return SORTS[below(&self->state, count)].letter;
}

static void add_expression(Generator *self, char sort, int depth);

static void add_call(Generator *self, char sort, int depth) {
    EACH(i, self->definitions) {
        if (self->definitions.items[i].result == sort) {
            text_format(&self->out, "@f%zu(%%n, %%t, %%x, %%w, ", i);
            add_expression(self, self->definitions.items[i].parameter, depth);
            text_add(&self->out, ")");
            return;
        }
    }
    add_expression(self, sort, depth);
}

// One use of a production.
typedef struct Expansion {
    char wanted, other, carried;
    size_t first_name;
} Expansion;

static char resolve(const Expansion *use, char letter) {
    return letter == '*'   ? use->wanted
           : letter == '#' ? use->other
           : letter == '~' ? use->carried
                           : letter;
}

static const char *name_in(const Expansion *use, char digit) {
    return string_format("%%v%zu", use->first_name + (digit - '0'));
}

static void expand(Generator *self, const char *text, char sort, int depth) {
    Expansion use = {sort, .first_name = self->name_count};
    use.other = any_sort(self, COUNT_OF(SORTS));
    use.carried = any_sort(self, CARRIED_SORTS);
    self->name_count += SLOT_COUNT;
    size_t visible = self->names.count;
    for (; *text; text++) {
        if (*text != '$') {
            text_add_bytes(&self->out, text, 1);
            continue;
        }
        char code = *++text;
        if (code >= '0' && code <= '9') {
            text_add(&self->out, name_in(&use, code));
        } else if (code == 'd') {
            text_format(&self->out, "%zu", below(&self->state, 6));
        } else if (code == 'e') {
            text_format(&self->out, "%d", (int)below(&self->state, 3) - 1);
        } else if (code == ':') {
            text_add(&self->out, sort_of(resolve(&use, *++text))->type);
        } else if (code == '+') {
            PUSH(self->names, (Name){name_in(&use, text[1]), resolve(&use, text[2])});
            text += 2;
        } else if (code == '-') {
            self->names.count = visible;
        } else if (code == '@') {
            add_call(self, sort, depth);
        } else {
            add_expression(self, resolve(&use, code), depth);
        }
    }
    self->names.count = visible;
}

// Prefers the names that were bound last.
static void add_leaf(Generator *self, char sort) {
    for (size_t i = self->names.count; i-- > 0;) {
        if (self->names.items[i].sort == sort && below(&self->state, 3)) {
            text_add(&self->out, self->names.items[i].text);
            return;
        }
    }
    expand(self, sort_of(sort)->leaf, sort, 0);
}

static bool gives(const Production *production, char sort) {
    return production->sort == sort || production->sort == '*' ||
           (production->sort == '=' && sort_of(sort) - SORTS < CARRIED_SORTS);
}

static const Production *choose(Generator *self, char sort) {
    const Production *production = &RISKS[below(&self->state, COUNT_OF(RISKS))];
    if (!self->has_risk && gives(production, sort) && !below(&self->state, 3)) {
        self->has_risk = true;
        return production;
    }
    do
        production = &PRODUCTIONS[below(&self->state, COUNT_OF(PRODUCTIONS))];
    while (!gives(production, sort) || (production->sort != sort && below(&self->state, 2)));
    return production;
}

// Each expression but a leaf has a line of its own, so that a misplaced fault shows.
static void add_expression(Generator *self, char sort, int depth) {
    if (depth <= 0) {
        add_leaf(self, sort);
        return;
    }
    text_add(&self->out, "\n");
    expand(self, choose(self, sort)->text, sort, depth - 1 - (int)below(&self->state, 2));
}

static void enter_definition(Generator *self) {
    static const Name NAMES[] = {{"%n", 'i'}, {"%t", 't'}, {"%x", 'x'}, {"%w", 'w'}};
    self->names.count = 0;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        PUSH(self->names, NAMES[i]);
}

static void add_definition(Generator *self) {
    Signature signature = {.parameter = any_sort(self, COUNT_OF(SORTS))};
    signature.result = any_sort(self, CARRIED_SORTS);
    text_format(&self->out, "def @f%zu(%s, %%y: %s) -> %s {", self->definitions.count, PARAMETERS,
                sort_of(signature.parameter)->type, sort_of(signature.result)->type);
    enter_definition(self);
    PUSH(self->names, (Name){"%y", signature.parameter});
    add_expression(self, signature.result, DEPTH_LIMIT - 1);
    text_add(&self->out, "\n}\n");
    PUSH(self->definitions, signature);
}

const char *random_program(uint64_t seed) {
    Generator self = {.state = seed};
    text_add(&self.out, LIBRARY);
    for (size_t count = below(&self.state, DEFINITION_LIMIT + 1); count; count--)
        add_definition(&self);
    text_format(&self.out, "def @main(%s) {", PARAMETERS);
    enter_definition(&self);
    expand(&self, "($i, $v, $~)\n}\n", 'i', DEPTH_LIMIT);
    return text_string(&self.out);
}

static Value random_tensor(uint64_t *state, int rank, const int64_t *shape) {
    Tensor *tensor = tensor_new(DTYPE_FLOAT32, rank, shape);
    for (int64_t i = 0; i < tensor->count; i++)
        ((float *)tensor->data)[i] = (float)below(state, 201) / 200 - 0.5F;
    return value_tensor(tensor);
}

const Value *random_arguments(uint64_t seed) {
    uint64_t state = ~seed;
    Value *arguments = NEW_ARRAY(Value, 4);
    arguments[0] = value_int32((int32_t)below(&state, 6));
    arguments[1] = random_tensor(&state, 2, (int64_t[]){1 + (int64_t)below(&state, 3), 4});
    arguments[2] = random_tensor(&state, 3, (int64_t[]){1 + (int64_t)below(&state, 4), 1, 4});
    arguments[3] = random_tensor(&state, 2, (int64_t[]){4, 4});
    return arguments;
}
