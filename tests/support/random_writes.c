// Random programs that write to tables in loops and branches, while older versions of those tables
// stay reachable: by name, through views, tuples, lists, closures and references. Writing in place
// must never change what one of those shows.
#include "tests/support/random_writer.h"

typedef VECTOR(const char *) Names;

// What is in scope. A copy of it may be added to without changing the original.
typedef struct Scope {
    Names tables, rows, elements, counters, lists, options, references, functions;
    Names keepers; // expressions that give a table which was put away earlier
} Scope;

typedef struct Tables {
    Writer *writer;
    int64_t height, width;
    const char *dtype, *type;
} Tables;

// In these texts:
//   $T  a table, mostly the newest     $O  any table     $K  a table that was put away
//   $R  a row    $E  an element        $C  a counter     $Y  the type of a table
//   $L  a list of rows, mostly the newest    $M  perhaps a row    $F  a reference to a table
//   $I $J  a row's or a column's index, which is in range unless a risk is taken
//   $G  a function from a counter to a row, which only the run knows and which may write to $F
//   $H $W  the height and the width    $D  the element type    $N  the name that is being bound
static const char *const TABLES[] = {
    "$T with [$I, $J] = $E",
    "$T with [$I, $J] += $E",
    "$T with [$I] = $R",
    "$T with [$I] += $R",
    "$T with [$I] = $E",
    "$T with [:, $J] += $O[:, $J]",
    "$T with [-1 - $I, 1:3] = $R[:2]",
    "(let %at = floor_mod($C, $W); $T with [$I, %at:%at + 2] += $E)",
    "$T with [1:] = $T[:-1]",
    "$T with [::-2, ::2] += $E",
    "$T with [[$I, $I, 0]] += $R",
    "$T with [[$I, $I], $J] = $R[:2]",
    "$T with [:, [$J, $J]] += $E",
    "$T with [0, 0] = $E with [$I, 1] += $E",
    "scatter_nd($T, [$I, $J], $E)",
    "scatter_nd($T, [[$I, $I]], stack(($R, $R)), mode=\"max\")",
    "scatter_elements($T, [[$I, $I]], [[$E, $E]], reduction=\"add\")",
    "reshape(reshape($T, newshape=[-1]) with [$J] += $E, newshape=[$H, $W])",
    "concatenate(($T[1:], expand_dims($R, axis=0)))",
    "maximum($T, $O)",
    "($T, $O).0",
    "$K",
    "(let %t = $T; let %at = $I; %t with [%at] = %t[0] with [0] = %t[%at])",
    "(ref_write($F, ref_read($F) with [$I] += $R); $T)",
    "(let %old = ref_read($F); ref_write($F, $T); %old)",
    "(let %grow = fn (%i: int32, %wide: Tensor[($H, ?), $D], %best: Tensor[($H), $D]) -> "
    "Tensor[($H), $D] {\n"
    "  if (%i > %n) { %best + %wide[:, -1] } else {\n"
    "    let %wider = concatenate((%wide, reshape(%best, newshape=[$H, 1])), axis=1);\n"
    "    %grow(%i + 1, %wider, max(%wider, axis=1) - %best) } };\n"
    " $T with [:, $J] = %grow(0, $O, $T[:, 0]))",
    // Slices whose lengths vary.
    "(let %at = $J; $T with [$I, %at:] = maximum($R[%at:], $O[$I, :$W - %at] + $E))",
    "(let %at = $I; let %t = $T; %t with [%at + 1:] = %t[%at:-1])",
    "(let (%r, %c) = ($I, $J); $T with [%r:, %c:] += expand_dims($O[%r:, 0], axis=1) * $R[%c:])",
    "$T with [$I::-2, :$J] += $E",
    "(let %at = $J; $T with [$I, :%at] = $R[:%at][::-1])",
    "(let %at = $I; $T with [:%at, $J] = nn.dense($O[:%at], $K)[:, 0])",
    "(let %at = $J; $T with [:, :%at] += nn.matmul($O[:, :2], $K[:2, :%at]))",
    "$T with [$I:$I, $J:$J:3] = $E",
    ("(let %grow = fn (%i: int32, %tall: Tensor[(?, $W), $D]) -> Tensor[(?, $W), $D] {\n"
     "  if (%i > %n * 9) { %tall } else {\n"
     "    %grow(%i + 1, concatenate((%tall, $O[:floor_mod(%i, 3)] - max(%tall[-3:], axis=0), "
     "%tall[%i:%i + 1]))) } };\n"
     " %grow(0, $T)[-$H:])"),
    // Scatters into what is made with them.
    "scatter_nd(zeros_like($T), [[$I, $I, 1]], $O[:3] * $R, mode=\"add\")",
    "(-$T) with [[$I, $I, -1]] = $O[:3] + $E",
    "scatter_nd($T + $O, [[$I, 0], [$J, $J]], $R[:2] * $E, mode=\"min\")",
    // Counted loops along a row or a column, which may read what they have just written.
    ("(let %r = $I; @for(1, $W, $T, fn (%j, %t) { %t with [%r, %j] = minimum(%t[%r - 1, %j], "
     "minimum($R[%j - 1], %t[%r, %j - 1])) + $E }))"),
    ("(let %r = $I; @for($J - 2, $W, $T, fn (%j, %t) { scatter_nd(%t, [%r, %j], "
     "maximum(maximum(%t[%r, %j - 1], $E), take($R, %j + 1))) }))"),
    ("(let %r = $I; @for(0, $J + 1, $T, fn (%j, %t) { if ($R[%j] < $E) { %t } else { "
     "%t with [%r, $W - 1 - %j] += %t[%r, -%j] with [0, 0] += $E } }))"),
    ("(let %down = fn (%j: int32, %t: $Y) -> $Y { if (%j >= 0 && %t[%j, 0] != $E) { "
     "%down(%j - 1, %t with [%j, 1] = %t[%j - 1, 1] with [1, %j] += $E) } else { %t } }; "
     "%down(minimum($I, $J), $T))"),
    ("(let %t = $T; @scan(fn (%row, %i) { (%row + %t[%i], %row) }, $R, "
     "arange(0, shape_of(%t)[0], 1, dtype=\"int32\")).1)"),
    "@scan(fn (%row, %x) { (maximum(%row, %x), %row - %x) }, $R, $T[::-1]).1",
};

static const char *const ROWS[] = {"$T[$I]",
                                   "take($T, $C, axis=0)",
                                   "$T[$I] - $R",
                                   "$R with [$J] = $E",
                                   "split($T, indices_or_sections=[1]).0[0]",
                                   "cumsum($T[$I])",
                                   "sort($R)",
                                   "$G($C)",
                                   "sum($T[:$I], axis=0)",
                                   "(let %at = $I; nn.matmul($T[%at:, 0], $O[%at:]))",
                                   "@nth(@concat($L, Cons($R, Nil)), @length($L) / 2)",
                                   "cast(cast($R, dtype=\"float16\"), dtype=\"$D\")",
                                   "match ($L) { Cons(%top, _) => %top, Nil => $R }",
                                   "match ($M) { None => $R, Some(%row) => %row }"};

static const char *const LISTS[] = {
    "Cons($R, $L)",
    "if (floor_mod($C, 5) == 3) { Cons($R, Nil) } else { $L }",
    "match ($L) { Nil => Nil, Cons(%top, %rest) => Cons(-%top, %rest) }",
    "match ($L) { Nil => $L, Cons(_, %rest) => %rest }",
    "match ($L) { Cons(%a, Cons(%b, %rest)) => Cons(%a - %b, %rest), _ => Cons($R, Cons($R, $L)) }",
    "if (floor_mod($C, 3) == 0) { $L } else { Cons($R, $L) }",
    ("(let %pop = fn (%stack: List[Tensor[($W), $D]]) -> List[Tensor[($W), $D]] { match (%stack) "
     "{\n"
     "  Cons(%top, %rest) => if (%top[$J] < $E) { %pop(%rest) } else { %stack }, Nil => %stack } "
     "}; "
     "%pop($L))"),
    "if (floor_mod($C, 7) == 5) { @rev($L) } else { $L }",
};

static const char *const OPTIONS[] = {"Some($R)", "if (floor_mod($C, 3) == 0) { None } else { $M }",
                                      "match ($M) { Some(_) => None, None => Some($R) }"};

static const char *const ELEMENTS[] = {"$T[$I, $J]",
                                       "$R[$J]",
                                       "max($T)",
                                       "(let %at = $J; sum($R[:%at] * $R[$W - %at:]))",
                                       "cast(argmin($T[:$I + 1, $J]), dtype=\"$D\")",
                                       "cast(ndarray_size($T[$I:, :$J]), dtype=\"$D\")",
                                       "max(take($R, [2, 0, 1, 7][:floor_mod($C, 4) + 1]))",
                                       "cast(sum(argwhere($R > $E)), dtype=\"$D\")",
                                       "ref_read($F)[$I, $J]",
                                       "cast($C, dtype=\"$D\")",
                                       "cast(@length($L), dtype=\"$D\")",
                                       "(let %at = floor_mod($C, $W); max($T[$I, %at:%at + 2]))"};

// What puts a table away, and what gets it back.
static const char *const KEEPERS[][2] = {
    {"Cons($T, Nil)", "@hd($N)"},
    {"fn () { $T }", "$N()"},
    {"ref($T)", "ref_read($N)"},
    {"($C, ($T, $R))", "$N.1.0"},
    {"if ($C > 2) { Some($T) } else { None }", "match ($N) { Some(%kept) => %kept, None => $O }"},
};

static const char *choose(Writer *writer, Names names, bool likes_newest) {
    return likes_newest && !random_one_in(&writer->state, 6)
               ? LAST(names)
               : names.items[random_below(&writer->state, (int64_t)names.count)];
}

static const char *index_below(Writer *writer, const Scope *scope, int64_t size) {
    const char *counter = choose(writer, scope->counters, true);
    if (writer->risks && random_one_in(&writer->state, 6) && takes_risk(writer))
        return string_format("(%s + %lld)", counter, (long long)size - 3);
    return string_format("floor_mod(%s * %d + %%n, %lld)", counter,
                         (int)random_between(&writer->state, 1, 3), (long long)size);
}

static const char *filled(const Tables *self, const Scope *scope, const char *text,
                          const char *name) {
    Writer *writer = self->writer;
    Text out = {0};
    for (; *text; text++) {
        if (*text != '$') {
            text_add_bytes(&out, text, 1);
            continue;
        }
        switch (*++text) {
        case 'T':
        case 'O': text_add(&out, choose(writer, scope->tables, *text == 'T')); break;
        case 'K': text_add(&out, choose(writer, scope->keepers, false)); break;
        case 'L': text_add(&out, choose(writer, scope->lists, true)); break;
        case 'M': text_add(&out, choose(writer, scope->options, true)); break;
        case 'G': text_add(&out, choose(writer, scope->functions, false)); break;
        case 'F': text_add(&out, choose(writer, scope->references, false)); break;
        case 'R': text_add(&out, choose(writer, scope->rows, false)); break;
        case 'E': text_add(&out, choose(writer, scope->elements, false)); break;
        case 'C': text_add(&out, choose(writer, scope->counters, true)); break;
        case 'I': text_add(&out, index_below(writer, scope, self->height)); break;
        case 'J': text_add(&out, index_below(writer, scope, self->width)); break;
        case 'H': text_format(&out, "%lld", (long long)self->height); break;
        case 'W': text_format(&out, "%lld", (long long)self->width); break;
        case 'D': text_add(&out, self->dtype); break;
        case 'Y': text_add(&out, self->type); break;
        default: text_add(&out, name); break;
        }
    }
    return text_string(&out);
}

static void add_name(Names *names, const char *name) {
    names->capacity = names->count; // so that it moves, and an outer scope's stay as they are
    PUSH(*names, name);
}

static void write_text(const Tables *self, const Scope *scope, const char *text, const char *name) {
    text_add(&self->writer->out, filled(self, scope, text, name));
}

static void bind_text(const Tables *self, Scope *scope, Names *names, const char *text) {
    const char *name = new_name(self->writer);
    write_text(self, scope, string_format("let $N = %s;\n", text), name);
    add_name(names, name);
}

static void write_statements(const Tables *self, Scope *scope, int depth);

static void write_branch(const Tables *self, Scope *scope, int depth) {
    const char *name = new_name(self->writer);
    for (int arm = 0; arm < 2; arm++) {
        Scope inner = *scope;
        write_text(self, scope, arm ? "} else {\n" : "let $N: $Y = if (floor_mod($C, 3) == 1) {\n",
                   name);
        if (!random_one_in(&self->writer->state, 3))
            write_statements(self, &inner, depth + 1);
        write_text(self, &inner, "$T", name);
    }
    text_add(&self->writer->out, "};\n");
    add_name(&scope->tables, name);
}

// The loop %N_go carries two tables, a list of rows and perhaps a row. It may leave after it has
// written.
static void write_loop(const Tables *self, Scope *scope, int depth) {
    static const char *const BOUNDS[] = {"3", "%n + 2", "%n * 5", "19"};
    static const char *const NEXT[] = {
        "$N_go($N_i + 1, $T, $N_b, $L, $M)",
        "$N_go($N_i + 1, $T, $N_b, Cons($R, $L), $M)",
        "$N_go($N_i + 1, $T, $N_b with [$I] += $R, $L, $M)",
        "$N_go($N_i + 1, $N_b, $T, $L, $M)",
        "$N_go($N_i + 1, $T, $O, Cons($T[$I], $L), None)",
        "if ($N_i == 7 - %n) { ($T, $O, $L, $M) } else { $N_go($N_i + 1, $T, $N_b, $L, $M) }",
        ("if (floor_mod($N_i, 2) == 0) { $N_go($N_i + 1, $T, $N_b, $L, $M) } else { $N_go($N_i + "
         "1, "
         "$O, $T, $N_rows, $M) }"),
    };
    uint64_t *state = &self->writer->state;
    const char *name = new_name(self->writer);
    Scope inner = *scope;
    if (!random_one_in(state, 4))
        inner.tables = inner.lists = inner.options = (Names){0};
    add_name(&inner.lists, string_format("%s_rows", name));
    add_name(&inner.options, string_format("%s_m", name));
    add_name(&inner.tables, string_format("%s_b", name));
    add_name(&inner.tables, string_format("%s_a", name));
    add_name(&inner.counters, string_format("%s_i", name));
    write_text(self, scope,
               string_format("let $N_go = fn ($N_i: int32, $N_a: $Y, $N_b: $Y, $N_rows: "
                             "List[Tensor[($W), $D]], $N_m: Option[Tensor[($W), $D]])\n"
                             "    -> ($Y, $Y, List[Tensor[($W), $D]], Option[Tensor[($W), $D]]) { "
                             "if ($N_i < %s) {\n",
                             RANDOM_ITEM(state, BOUNDS)),
               name);
    write_statements(self, &inner, depth + 1);
    write_text(self, &inner, RANDOM_ITEM(state, NEXT), name);
    write_text(self, scope,
               "\n} else { ($N_a, $N_b, $N_rows, $N_m) } };\nlet $N = $N_go(0, $T, $O, $L, $M);\n",
               name);
    add_name(&scope->tables, string_format("%s.1", name));
    add_name(&scope->tables, string_format("%s.0", name));
    add_name(&scope->lists, string_format("%s.2", name));
    add_name(&scope->options, string_format("%s.3", name));
}

static void write_statements(const Tables *self, Scope *scope, int depth) {
    uint64_t *state = &self->writer->state;
    for (int64_t left = random_between(state, 1, depth ? 4 : 6); left > 0; left--) {
        int64_t kind = random_below(state, depth < 3 ? 25 : 21) - 5;
        const char *const *keeper = RANDOM_ITEM(state, KEEPERS);
        Names kept = {0};
        if (kind >= 18 || (!depth && left == 1))
            write_loop(self, scope, depth);
        else if (kind >= 16)
            write_branch(self, scope, depth);
        else if (kind == 15)
            bind_text(self, scope, &kept, keeper[0]);
        else if (kind >= 12)
            bind_text(self, scope, &scope->rows, RANDOM_ITEM(state, ROWS));
        else if (kind >= 10)
            bind_text(self, scope, &scope->elements, RANDOM_ITEM(state, ELEMENTS));
        else if (kind == -1)
            bind_text(self, scope, &scope->options, RANDOM_ITEM(state, OPTIONS));
        else if (kind < 0)
            bind_text(self, scope, &scope->lists, RANDOM_ITEM(state, LISTS));
        else
            bind_text(self, scope, &scope->tables, RANDOM_ITEM(state, TABLES));
        if (kept.count)
            add_name(&scope->keepers, filled(self, scope, keeper[1], LAST(kept)));
    }
}

const char *write_tables(Writer *writer) {
    static const DType DTYPES[] = {DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_INT32,
                                   DTYPE_INT64,   DTYPE_INT8,    DTYPE_FLOAT64};
    uint64_t *state = &writer->state;
    int64_t *shape = NEW_ARRAY(int64_t, 2), largest = random_one_in(state, 2) ? 6 : 20;
    for (int axis = 0; axis < 2; axis++)
        shape[axis] = random_between(state, 3, largest);
    Tensor header = {RANDOM_ITEM(state, DTYPES), 2, shape[0] * shape[1], .shape = shape};
    const char *dtype = dtype_name(header.dtype);
    Tables self = {writer, shape[0], shape[1], dtype, NULL};
    Scope scope = {0};
    self.type = filled(&self, &scope,
                       random_one_in(state, 3) ? "Tensor[(?, ?), $D]" : "Tensor[($H, $W), $D]", "");
    add_name(&scope.tables,
             add_parameter(writer, (Parameter){.type = self.type, .header = header}).name);
    add_name(&scope.keepers, LAST(scope.tables));
    add_name(&scope.counters, "%n");
    bind_text(&self, &scope, &scope.rows, "$T[1]");
    bind_text(&self, &scope, &scope.elements, "$T[2, 1]");
    bind_text(&self, &scope, &scope.references, "ref($T)");
    bind_text(&self, &scope, &scope.functions,
              random_one_in(state, 2)
                  ? "if (%n > 1) { fn (%k: int32) { $R } } else { fn (%k: int32) { $T[%k] } }"
                  : "fn (%k: int32) -> Tensor[(?), $D] { if (floor_mod(%k, 3) == 0) { $R } else { "
                    "ref_write($F, ref_read($F) with [0] += $R); $N(%k - 1) - $R } }");
    bind_text(&self, &scope, &scope.options, "Some($R)");
    bind_text(&self, &scope, &scope.lists,
              random_one_in(state, 2) ? "@tl(Cons($R, Nil))"
                                      : "@concat(@unstack($T), @unstack(-$T))");
    if (random_one_in(state, 2))
        bind_text(&self, &scope, &scope.tables, "-$T");
    write_statements(&self, &scope, 0);
    write_text(&self, &scope,
               random_one_in(state, 2) ? "($T, $R, $L)"
                                       : "($T, $O, $K, $R, $E, $L, $M, ref_read($F))",
               "");
    return "";
}
