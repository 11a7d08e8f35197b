// Random programs that are smooth almost everywhere, for testing `grad` and `vmap`.
#include "tests/support/derivatives.h"
#include "tests/support/random.h"

static const char DECLARATIONS[] =
    "type V = Tensor[(3), float64]\n"
    "type Bush { Twig(V), Fork(Bush, int32, Bush) }\n"
    "def @weigh(%f: fn (V, V) -> V, %bush: Bush) -> V {\n"
    "  match (%bush) { Twig(%x) => %x, Fork(%l, _, %r) => %f(@weigh(%f, %l), @weigh(%f, %r)) }\n"
    "}\n"
    "def @power(%x: V, %w: V, %n: int32) -> V {\n"
    "  if (%n <= 0) { %x } else { sin(@power(%x, %w, %n - 1) * %w) + %x }\n"
    "}";

// Each gives a vector. `$` is another such expression. A and B are new variables, which `$` may use
// between < and >; I is one that it may not.
static const char *const FORMS[] = {
    "($ + $)",
    "($ * $)",
    "tanh($)",
    "sin($ - $)",
    "($ * mean($))",
    "[($)[2], sum($), 0.5f64]",
    "tanh(nn.dense($, stack(($, $, $))))",
    "(let %A = $; <$ * $>)",
    "(let (%A, %I, %B) = ($, %n, $); <$>)",
    "(if (sum($) > 0.1f64) { $ } else { $ })",
    "(if (%n == 1) { $ } else { if (%n == 2) { $ } else { $ } })",
    "@for(0, %n, $, fn (%I, %A) { tanh(<$> + %A * cast(%I, dtype=\"float64\")) })",
    "@for(0, 3, $, fn (%I, %A) { %A with [%I] = sin(%A[2 - %I] * (<$>)[%I]) })",
    "@for(0, %n + 1, ($, $), fn (%I, %I_) { let (%A, %B) = %I_; (%B, tanh(<$>)) }).0",
    "@while($, fn (%I) { sum(%I * %I) > 0.05f64 }, fn (%A) { 0.4f64 * %A * cos(<$>) })",
    ("(let %I = fn (%A, %I_) { let %B = tanh(@for(0, 2, %A, fn (%I__, %I___) { %I___ * $ }));"
     " if (%I_ >= %n || %B[0] > 0.5f64) { <$> } else { %I(sin(<$>), %I_ + 1) } }; %I($, 0))"),
    "sum(@scan(fn (%A, %B) { (tanh(<$>), <$>) }, $, stack(($, $, $))[:%n]).1, axis=[0])",
    ("(let %I = stack(($, $, $)); @scan_reverse(fn (%A, %B) { (tanh(nn.dense(%A + %B, %I)), ()) }, "
     "$, %I).0)"),
    "@foldl(fn (%A, %B) { tanh(<$>) }, $, @map(fn (%A) { <$> }, Cons($, Cons($, Nil))))",
    "@nth(@update(@concat(list.repeat($, 3), @rev(Cons($, Cons($, Nil)))), 1, $), %n)",
    "@hd(@tl(@unstack(stack(($, $)))))",
    "(match (if (($)[0] > 0f64) { Some($) } else { None }) { Some(%A) => <$>, None => $ })",
    "@weigh(fn (%A, %B) { tanh(<$>) }, Fork(Twig($), %n, Fork(Twig($), 0, Twig($))))",
    "@power($, $, %n)",
    "(if (%n > 1) { fn (%A: V) { <$> } } else { let %B = $; fn (%A: V) { <$> } })($)",
    "@iterate(@compose(fn (%A: V) { tanh(<$>) }, fn (%B: V) { <$> }), %n)($)",
    ("(let %I = ref($); @for(0, %n, (), fn (%I_, %I__) { ref_write(%I, sin(ref_read(%I) + %a)) }); "
     "ref_read(%I))"),
    "@scan_checkpointed(fn (%A, %B) { (tanh(<$>), %A) }, $, stack(($, $, $))).1[2]",
    ("(let %I = 0.03f64 * tile(stack(($, $, $)), reps=[22, 22]); " // large enough to be packed
     "@for(0, %n, tile($, reps=[22]), fn (%I_, %I__) { tanh(nn.dense(%I__, %I)) })[:3])"),
    "@sgd($, $, 0.5f64)",
    "@fit(fn (%I, %I_) { sum(exp(tanh(0.1f64 * %I))) }, $, 2, 0.1f64).0",
    "($ * stop_gradient(sign($)))",
    "(let %A = $; custom_gradient(sin(%A), %A, fn (%I) { (%I * cos(%A))[:%n + 3] }))",
    "checkpoint(fn (%A) { <$> })($)",
    "grad(fn (%A) { sum(sin(<$>)) })($).1.0",
    "sum(vmap(fn (%A) { <$> })(stack(($, $))), axis=[0])",
};

enum { DEPTH_LIMIT = 3 };

typedef struct Writer {
    uint64_t *state;
    Text text;
    VECTOR(const char *) visible;
    int names;
} Writer;

static void write_vector(Writer *self, int depth) {
    if (depth == DEPTH_LIMIT || (depth && random_one_in(self->state, 2))) {
        int64_t count = (int64_t)self->visible.count; // the latest are the likeliest
        int64_t back = random_below(self->state, 1 + random_below(self->state, count));
        text_add(&self->text, self->visible.items[count - 1 - back]);
        return;
    }
    const char *form = RANDOM_ITEM(self->state, FORMS);
    size_t outer = self->visible.count;
    int number = self->names++;
    bool is_bound[2] = {false, false};
    for (const char *at = form; *at; at++) {
        if (*at == '$') {
            write_vector(self, depth + 1);
        } else if (at[0] == '<' && at[1] == '$') {
            for (int i = 0; i < 2; i++)
                if (is_bound[i])
                    PUSH(self->visible, string_format("%%%c%d", 'A' + i, number));
        } else if (at[0] == '>' && at[-1] == '$') {
            self->visible.count = outer;
        } else if (at[0] == '%' && strchr("ABI", at[1])) {
            text_format(&self->text, "%%%c%d", *++at, number);
            if (*at != 'I')
                is_bound[*at - 'A'] = true;
        } else {
            text_add_bytes(&self->text, at, 1);
            // A function's parameters end with it.
            if (string_after(at, "}, ") || string_after(at, "} else { let"))
                is_bound[0] = is_bound[1] = false;
        }
    }
}

Differentiable random_differentiable(uint64_t *state) {
    Writer writer = {.state = state};
    PUSH(writer.visible, "%a");
    PUSH(writer.visible, "%b");
    write_vector(&writer, 0);
    Differentiable function = {
        DECLARATIONS, "%a: V, %b: V, %n: int32", "%a, %b, %n", text_string(&writer.text), {0}};
    for (int i = 0; i < 2; i++)
        PUSH(function.arguments, random_tensor(state, DTYPE_FLOAT64, 1, &(int64_t){3}));
    PUSH(function.arguments, value_int32((int32_t)random_below(state, 4)));
    return function;
}

RandomMap random_map(uint64_t seed, uint64_t *state) {
    Differentiable function = random_differentiable(state);
    const char *body = seed % 3
                           ? function.body
                           : string_format("grad(fn (%%a) { sum(%s) })(%%a).1.0", function.body);
    const char *head = string_format(
        "%s\ndef @main(%%as: Tensor[(?, 3), float64], %%bs: Tensor[(?, 3), float64],"
        " %%ns: Tensor[(?), int32]) {\n let (%%b, %%n) = (%%bs[0], %%ns[0]);\n"
        " let %%f = fn (%%a: V, %s: V, %s: int32) { %s };\n",
        function.declarations, seed % 2 ? "%b" : "%c", seed % 4 < 2 ? "%n" : "%m", body);
    return (RandomMap){
        string_format("%s vmap(%%f)(%%as, %%bs, %%ns) }", head),
        string_format("%s @stack(@map(fn (%%i) { %%f(%%as[%%i], %%bs[%%i], %%ns[%%i]) },"
                      " @unstack(arange(0, @steps(%%ns), 1, dtype=\"int32\")))) }",
                      head)};
}
