#include "tests/support/random_grammar.h"

static const Sort SORTS[] = {
    {'i', "int32", "$d"},
    {'m', "$U", "$M"},
    {'v', "Tensor[(1, $N), $T]", "$V"},
    {'a', "Tensor[(?, ?), $T]", "@loosen($v)"}, // of shape (1, $N) all the same
    {'u', "Tensor[?, $T]", "@vague($v)"},       // and so is this
    {'t', "Tensor[(?, $N), $T]", "@rows($v)"},  // of one row or more
    {'p', "(int32, $:a)", "($i, $a)"},
    {'l', "List[int32]", "Cons($i, Nil)"},
    {'o', "Option[$:v]", "Some($v)"},
    // Nothing else may say what Left holds, and the checker would then take it for float32.
    {'j', "Either[int32, $:v]", "(let $0: Either[int32, Tensor[(1, $N), $T]] = Right($v); $0)"},
    // Loops carry only the sorts above, which no iteration can make much larger.
    {'b', "bool", "($i < $d)"},
    {'f', "fn (int32) -> int32", "fn ($0: int32) { $0 + $d }"},
    {'g', "fn ($:v) -> $:v", "fn ($0: $:v) -> $:v { $0 - $V }"},
    {'r', "Ref[int32]", "ref($i)"},
    {'h', "Ref[$:v]", "(let $0: $:v = $v; ref($0))"},
    {'w', "Tensor[($N, $N), $T]", "(transpose($v) * $v)"},
    {'x', "Tensor[(?, 1, $N), $T]", "@sequence(stack(($v, $v, $v), axis=0))"},
    {'q', "List[$:v]", "@unstack($x)"},
    {'n', "Node", "Fork(Leaf($v), $C, Word($d))"},
    {'y', "Tree[int32]", "Rose($i, Nil)"},
    {'z', "nat", "succ(zero)"},
    {'s', "List[static_tensor_$T_1_$N_t]", "Cons(tensor_constructor_$T_1_$N($v), Nil)"},
    {'k', "List[tensor_$T_t]", "Cons(tensor2_$T($v), Nil)"},
};

enum { CARRIED_SORTS = 10 };

#define COUNT_UP(test, work) "if (" test ") { $+2i$+3*$1($2 + 1, " work ") } else { $3 }"
#define LOOP(test, work, first)                                                                    \
    "(let $1 = fn ($2: int32, $3: $:*) -> $:* { " COUNT_UP(test, work) " }; $-$1(" first ", $*))"
#define OVER_ROWS(test, first, row)                                                                \
    "(let $4: $:x = $x; let $5 = $w; let $6 = $v; " LOOP(                                          \
        test, "(let $7 = " row "; $+7v$A($7 + $v))", first) ")"
#define ROW_COUNT "take(shape_of($4, dtype=\"int32\"), 0)"

// Counts by `step` between ends that lie near those of the rows, and perhaps beyond them.
#define WALK(first, test, step, row)                                                               \
    "(let $4: $:x = $x; let $5 = $w; let $6 = " ROW_COUNT "; "                                     \
    "let $1 = fn ($2: int32, $3: $:v) -> $:v { if (" test ") { $1($2 " step ", "                   \
    "$A(nn.dense(" row ", $5) - $3)) } else { $3 } }; $1(" first ", $v))"

// A loop of two counters whose body may use `STEP`, the state after one iteration.
#define TWO_COUNTERS(body)                                                                         \
    "(let $4: $:x = $x; let $5 = $w; let $6 = " ROW_COUNT "; let $7 = $i; let $8 = $q; "           \
    "let $1 = fn ($2: int32, $0: int32, $3: $:v) -> $:v { " body " }; $1(0, $e, $v))"
#define STEP(row) "$A(nn.dense(" row ", $5) - $3)"
#define NEXT(row) "$1($2 + 1, $0 + 2, " STEP(row) ")"

// A recursion over a Node. The holes of `word` and `fork` are mostly too rich for it to be batched.
#define OVER_TREE(word, fork)                                                                      \
    "(let $5 = $w; let $6 = $v; let $1 = fn ($2: Node) -> ($:v, int32) { match ($2) {\n"           \
    "Leaf($3) => ($A(nn.dense($3, $5)), 1), Word($4) => (" word ", $4),\n"                         \
    "Fork($7, $8, $9) => { let $0 = $1($7); let $3 = $1($9).0; let $4 = $0.0; "                    \
    "($A(" fork "), $0.1 + 1) }, _ => ($6, 0) } }; $-let $2 = $1($n); "                            \
    "$2.0 * cast(floor_mod($2.1, 3), dtype=\"$T\"))"

#define UNFOLD(function)                                                                           \
    function "(fn ($0: int32) { if ($0 < 3) { $+0iSome(($0 + 1, $i)) } else { None } }, $-$e)"

#define UNSTACK(rank, tensor, arm)                                                                 \
    "@map(fn ($1: tensor_$T_t) { tensor2_$T(match? ($1) { " arm " }) }, "                          \
    "@tensor_array_unstack_tensor" rank "_$T(" tensor "))"

#define SLOT "$T_1_$N"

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
    {'v', "$A($v + $v)"},
    {'v', "$A($v * $a)"},
    {'v', "$A(nn.dense($v, $w))"},
    {'v', "(let $0: $:v = $a; $0)"},
    {'v', "(let $0 = fn ($1: $:f) -> $:v { @loosen(full(cast($1(1), dtype=\"$T\"), "
          "shape=[1, $N], dtype=\"$T\")) }; $A($0($f)))"},
    {'v', "$A(sum($t, axis=[0], keepdims=True))"},
    {'v', "take($x, $i, axis=0)"},
    {'v', "reshape($v, newshape=[1, $N])"},
    {'v', "(let $0 = split($v, indices_or_sections=2, axis=1); concatenate(($0.1, $0.0), axis=1))"},
    {'v', "concatenate(split($v, indices_or_sections=2, axis=1), axis=1)"},
    {'v', OVER_ROWS("$2 < " ROW_COUNT, "0", "nn.dense($4[$2], $5) + $6")},
    {'v',
     OVER_ROWS("$2 != " ROW_COUNT, "0", "nn.dense($A(take($4, $2, axis=0, mode=\"wrap\")), $5)")},
    {'v', OVER_ROWS("$2 < 5", "$d - 3", "nn.dense(take($4, $2, axis=0), $5) * $3")},
    {'v', OVER_ROWS("4 > $2", "1", "nn.dense(take($4, $2, axis=0, mode=\"wrap\"), $5)")},
    {'v',
     OVER_ROWS("$2 < 4", "0",
               "nn.bias_add(nn.dense(reshape(take(reshape($4, newshape=[-1, $N]), $2, axis=0), "
               "newshape=[1, $N]), $5), reshape($6, newshape=[$N]))")},
    {'v', "@scan(fn ($0: $:v, $1: $:v) { $+0v$+1v($A(nn.dense($1, %w) + $v), $0) }, "
          "$-$v, $x).0"},
    {'v', WALK("$6 + $e", "$2 >= $e", "- 1", "take($4, $2 + $e, axis=0)")},
    {'v', WALK("$e", "$6 + $e >= $2", "+ 1", "take($4, $6 - $2 + $e, axis=0, mode=\"wrap\")")},
    {'v', WALK("$6 + $e", "$2 != -1", "- 1", "take($4, $2 + $e, axis=0, mode=\"wrap\")")},
    {'v', OVER_ROWS("$2 < 3", "0",
                    "nn.dense(concatenate(($3, take($4, $2, axis=0), $6), axis=1), "
                    "concatenate(($5, %w, $5 * $C), axis=1))")},
    {'v',
     TWO_COUNTERS("if ($2 == $6) { $3 } else { " NEXT("take($4, $0, axis=0, mode=\"wrap\")") " }")},
    {'v', TWO_COUNTERS("if ($2 < $6 && $3[0, 1] != $C) { " NEXT("$4[$2]") " } else { $3 }")},
    {'v',
     TWO_COUNTERS("if ($2 >= 30 || $0 > $7) { $3 } else { " NEXT("take($4, $2 / 3, axis=0)") " }")},
    {'v', TWO_COUNTERS(
              "if ($2 < $6) { if ($+2i$b) { $+3v$v } else { " NEXT("$4[$2]") " } } else { $3 }$-")},
    {'v', TWO_COUNTERS(
              "let $9 = " STEP("take($4, $0, axis=0)") "; "
                                                       "if ($2 < floor_mod($7, 16)) { $1($2 + 1, "
                                                       "$0 - 1, $9) } else { $9 * $3 }")},
    {'v', TWO_COUNTERS("if ($2 < @length($8)) { " NEXT("@nth($8, $2) * $4[0]") " } else { $3 }")},
    {'v', "(let $5 = $w; @foldl(fn ($3: $:v, $1: $:v) { $+3v$+1vlet $2 = " STEP(
              "$1") "; $+2v$v }, $-$v, $q))"},
    {'v', "(let $5 = $w; @foldr(fn ($1: ($:v, int32), $3: $:v) { " STEP(
              "$1.0") " }, $v, @zip($q, $l)))"},
    {'v', OVER_TREE("take($5, expand_dims($4, axis=0), axis=0)", "nn.dense($3 * $8 - $4, $5)")},
    {'v', OVER_TREE("$6", "nn.dense(concatenate(($3, $6, $4), axis=1), "
                          "concatenate(($5, %w, $5), axis=1))")},
    {'v', OVER_TREE("$+4i$v$-", "$3 + $+3v$+4v$v")},
    {'q', "Cons($v, $q)"},
    {'q', "(let $5 = $w; @map(fn ($0: $:v) { $A(nn.dense($0, $5) + $+0v$v) }, $-$q))"},
    {'n', "Fork($n, $C, $n)"},
    {'n', "(let $0 = $n; Fork($0, $C, Fork(Bare, $C, $0)))"},
    {'n', "Leaf($v)"},
    {'a', "$p.1"},
    {'a', "$A($a - $a)"},
    {'a', "@loosen($A(nn.dense($a, $w)))"},
    {'t', "concatenate(($t, $v), axis=0)"},
    {'t', "$A($t + $v)"},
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

    // The prelude's loops.
    {'=', "@for($e, floor_mod($i, 4), $*, fn ($0: int32, $1: $:*) -> $:* { $+0i$+1*$* })"},
    {'=', "@while((0, $*), fn ($0: (int32, $:*)) { $0.0 < 3 && $b }, fn ($1: (int32, $:*)) { "
          "let ($2, $3) = $1; let $4: $:* = $+2i$+3*$*; ($2 + 1, $4) }).1"},
    {'v', "(let $4: $:x = $x; let $5 = $w; @for(0, @steps($4), $v, fn ($2, $3: $:v) { " STEP(
              "$4[$2]") " }))"},
    {'v', "(let $4 = $x; let $5 = $w; @scan(fn ($3: $:v, $1: ($:v, ($:v,))) { (" STEP(
              "$1.0 * $1.1.0") ", ()) }, $v, ($4, (-$4,))).0)"},
    {'v', "(let $5 = $w; @scan_reverse(fn ($3: $:v, $1: $:v) { (" STEP("$1") ", $3) }, $v, $x).0)"},
    {'x', "(let $2 = @scan_reverse(fn ($0: int32, $1: $:v) { $+0i$+1v($i, ($i, $v)) }, $-0, $x).1; "
          "@sequence($2.1 * cast($2.0[0], dtype=\"$T\")))"},

    // Any operator.
    {'v', "(let $0 = $v; $+0v$G)"},
    {'v', "(let $0 = $w; $+0w$G)"},
    {'m', "(let $0 = $m; $+0m$G)"},
    {'m', "(let $0 = $m; let $1 = $m; $+0m$+1m$G)"},
    {'m', "cast($i, dtype=\"$U\")"},
    {'i', "cast($m, dtype=\"int32\")"},
    {'b', "($m <= $m)"},
    {'b', "(!$b || $b && $v[0, $e] > $C)"},
    {'m', "(let $1 = fn ($2: int32, $3: $:m) -> $:m { if ($2 <= 0) { $3 } else { "
          "let $4 = $1($2 - 1, $3); let $5 = $1($2 - 2, $4); $+4m$+5m$G } }; "
          "$-$1(floor_mod($i, 6), $m))"},

    // Syntax.
    {'*', "(let ($0, (_, $1)) = ($#, ($i, $*)); $+0#$+1*$*)"},
    {'*', "(if ($b) { $* } else if ($b) { $* } else { $* })"},
    {'*', "(let $0: _ = $*; (); $+0*$*)"},
    {'*', "(if ($b) { $0 = $*; ($0, $0).1 } else { $0 })"},
    {'v', "[[$C, $C], [$v[0, 0], $v[0, -1]]][floor_mod($i, 2), $e] * $v"},
    {'v', "$v[:, ::-1]"},
    {'v', "(let $0: $:v = $v with [..., floor_mod($i, 2)] += $C with [None, 0, ..., 1:] = $C; $0)"},
    {'v', "$x[None, 0, ..., ::-1][..., 0, :]"},
    {'*', "(print($#, label=\"at random\"); $*)"},
    {'v', "(let $0: Twice[Row] = ($v, $a); $0.1)"},
    {'v', "$A(einsum(($a, $w), equation=\"...i,ij\"))"},
    {'v', "$A(nn.matmul($w, $v[0]))[None]"},
    {'v', "(let $0 = $v; let $1 = $i; let $2: $:v = "
          "concatenate(($0[:, $1:], $0[:, :$1]), axis=1); $2)"},
    {'t', "@rows($t[floor_mod($i, 1):][::floor_mod($i, 2) * 3 - 1])"},
    {'t', "@rows($w[[$e, 0, -2]])"},

    // Closures, references and generics.
    {'*', "(let $0 = fn [A, B]($1: A, $2: B) -> (B, A) { ($2, $1) }; $0($0($*, $#).1, $i).1)"},
    {'*', "(let $0: Ref[$:*] = ref($*); let $1 = fn ($2: $:*) { ref_write($0, $2) }; "
          "if ($b) { $1($*) } else { () }; ref_read($0))"},
    {'*', "@id(@flip(fn ($0: $:#, $1: $:*) -> $:* { $+0#$+1*$* }))($-$*, $#)"},
    {'=', "@iterate(fn ($0: $:*) -> $:* { $+0*$* }, $-floor_mod($i, 3))($*)"},
    {'v', "(let $0: $:g = $g; $0($v))"},
    {'v', "(let $0: $:h = $h; $+0href_write($0, $v); ref_read($0))"},
    {'g', "fn ($0: $:a) -> $:a { $+0a$a }"},
    {'g', "@compose($g, $g)"},
    {'f', "(let $0 = ref($i); fn ($1: int32) { ref_write($0, ref_read($0) + $1); ref_read($0) })"},

    // Unknown ranks, named sizes, and checks inside other values.
    {'u', "@vague($A($u - $v))"},
    {'u', "@vague(squeeze(expand_dims($u, axis=-1), axis=[2]))"},
    {'v', "(let $0: $:v = $u; $0)"},
    {'v', "(let $0: $:v = $A(nn.dense($u, $w)); $0)"},
    {'v', "@same($a, $v)"},
    {'t', "(let $0 = $t; @rows(@halve(@pad($0), $0)))"},
    {'t', "(let $0 = $t; @same($0, $A($0 * $v)))"},
    {'w', "$A(@outer($v[0], $a[0]))"},
    {'q', "(let $0: List[$:a] = Cons($a, $q); let $1: $:q = $0; $1)"},
    {'o', "(let $0: Option[$:u] = Some($u); let $1: $:o = $0; $1)"},
    {'g', "(let $0: List[fn ($:a) -> $:a] = Cons(@loosen, Cons($g, Nil)); "
          "let $1: List[$:g] = $0; @nth($1, floor_mod($i, 2)))"},
    {'g', "(let $0: Either[$:f, fn ($:u) -> $:u] = Right(@vague); let $1: Either[$:f, $:g] = $0; "
          "match ($1) { Right($2) => $2, _ => $g })"},
    {'v',
     "(let $1 = fn ($2: int32, $3: $:a) -> $:v { if ($2 <= 0) { $3 } else { "
     "let $4: fn (int32, $:a) -> $:a = $1; $4($2 - 1, $+3a$a) } }; $-$1(floor_mod($i, 4), $v))"},

    // Data types.
    {'*', "(match ($n) { Fork(Leaf($0), _, _) => $+0v$*, $-Fork(_, _, $1) => $+1n$*, "
          "$-Word($2) => $+2i$*, $-_ => $* })"},
    {'*', "(match? ($j) { Right($0) => $+0v$*, $-Left($1) => $+1i$* })"},
    {'j', "(let $0: $:j = Left($i); $0)"},
    {'y', "Rose($i, Cons($y, Cons($y, Nil)))"},
    {'y', "@tmap($f, $y)"},
    {'i', "@size($y)"},
    {'i', "(match ($y) { Rose($0, _) => $0 })"},
    {'z', "@nat_add(succ($z), @nat_double(succ(zero)))"},
    {'i', "@nat_value($z)"},
    {'i', "cast(@random.choice(@random.seed(), [1, 2, 3], 2i64)[1], dtype=\"int32\")"},
    {'i', "@nat_iterate($f, succ(succ(zero)))(@nat_nth(Cons($i, $l), zero))"},

    // Lists.
    {'i', "@sum($l)"},
    {'i', "@foldr1(subtract, Cons($i, $l))"},
    {'l', "@nat_update(Cons($i, Cons($i, Nil)), succ(zero), $i)"},
    {'l', "@tl(Cons($i, $l))"},
    {'l', "@filter(fn ($0: int32) { $+0i$b }, $-@short($l))"},
    {'l', "list.slice($l, cast($i, dtype=\"int64\"), cast($i, dtype=\"int64\"))"},
    {'l', "list.repeat($i, floor_mod($i, 4))"},
    {'l', "@map_accuml(fn ($0: int32, $1: int32) { $+0i$+1i($i, $i) }, $-$i, @short($l)).1"},
    {'l', UNFOLD("@unfoldr")},
    {'l', UNFOLD("@unfoldl")},
    {'q', "@map($A, @update(Cons($v, $q), 0, $v))"},
    {'x', "@sequence(@stack(Cons($v, $q)))"},
    {'x', "(let $0 = $t; @sequence(@frames(concatenate(($0, $0)), 1, 2)))"},

    // Tensor arrays, all of whose slots are written.
    {'s', "@tensor_array_unstack_$T_any_1_$N($x)"},
    {'s', "@tensor_array_write_" SLOT "($s, 0, tensor_constructor_" SLOT "($v))"},
    {'s', "@tensor_array_scatter_" SLOT "(@tensor_array_" SLOT "(2), [1, 0], @concat($s, $s))"},
    {'v', "@tensor_get_data_" SLOT "(@tensor_array_read_" SLOT "($s, 0))"},
    {'q', "@tensor_array_data_" SLOT "($s)"},
    {'x', "@tensor_get_data_$T_any_1_$N(@tensor_array_stack_" SLOT "($s))"},
    {'x', "@tensor_get_data_$T_any_1_$N(@tensor_array_gather_" SLOT "($s, [0, 0]))"},
    {'x', "@tensor_get_data_$T_any_1_$N(@tensor_expand_dims_" SLOT "(@hd($s)))"},
    {'t', "@tensor_get_data_$T_any_$N(@tensor_array_concat_" SLOT "($s))"},
    {'t', "@tensor_get_data_$T_any_$N(@tensor_concatenate_" SLOT "(@hd($s), @hd($s)))"},
    {'k', "@tensor_array_unstack_tensor3_$T($x)"},
    {'k', UNSTACK("4", "expand_dims($x, axis=0)", "tensor3_$T($0) => $0[0]")},
    {'k', UNSTACK("5", "expand_dims($w, axis=1, num_newaxis=3)", "tensor4_$T($0) => $0[0, 0]")},
    {'k', UNSTACK("6", "expand_dims($w, axis=1, num_newaxis=4)", "tensor5_$T($0) => $0[0, 0, 0]")},
    {'k', "@map(@tensor_expand_dims_$T, @tensor_array_unstack_tensor2_$T($t))"},
    {'u', "@tensor_get_data_$T(@tensor_expand_dims_$T(@tensor_array_stack_$T("
          "@tensor_array_unstack_tensor1_$T($v[0]))))"},
    {'k', "@tensor_array_write_$T($k, 0, @tensor_constructor_$T($u))"},
    {'k', "@tensor_array_split_$T(@tensor_array_$T(2), tensor2_$T($w), [1, 1])"},
    {'u', "@tensor_get_data_$T(@tensor_take_$T(@tensor_array_concat_$T($k), 0, 1))"},
    {'x', "@sequence(@tensor_get_data_$T(@tensor_array_stack_$T($k)))"},
};

static const Production RISKS[] = {
    {'i', "($i / floor_mod($i, 3))"},
    {'i', "@nth($l, floor_mod($i, 3))"},
    {'i', "@hd($l)"},
    {'i', "@hd(@map(@hd, Cons($l, Nil)))"},
    {'v', "(let $0: $:v = $t; $0)"},
    {'v', "(let $0 = fn ($1: $:t) -> $:v { @rows($1) }; $0($t))"},
    {'v', "(match? ($o) { Some($0) => $0 })"},
    {'v', "$x[floor_mod($i, 5)]"},
    {'v', OVER_ROWS("$2 < 4", "0", "nn.dense($4[$2], $5)")},
    {'t', "($t + concatenate(($t, $v), axis=0))"},
    {'v', WALK("$e", "$2 < $6 + $e", "+ 1", "$4[$2 + $e]")},
    {'v', WALK("$6 + $e", "$2 > $e", "- 1", "$4[$6 - $2 + $e]")},
    {'v', TWO_COUNTERS("if ($2 != floor_mod($7, 4)) { " NEXT("$4[$0]") " } else { $3 }")},
    {'v', TWO_COUNTERS("if ($2 < $6) { " NEXT("@nth($8, $0)") " } else { $3 }")},
    {'v', "(let $5 = $w; @foldl(fn ($3: $:v, $1: $:o) { match? ($1) { Some($2) => " STEP(
              "$2") " } }, $v, Cons($o, Cons($o, Cons($o, Nil)))))"},
    {'v', OVER_TREE("$5[expand_dims($4, axis=0)]", "$3 - $4")},
    {'a', "reshape($t, newshape=[1, $N])"},
    {'*', "(assert($b, message=\"at random\"); $*)"},
    {'*', "(let $0 = $i / floor_mod($i, 2); $*)"},
    {'*', "(match? ($n) { Fork($0, _, _) => $+0n$*, $-Leaf($1) => $+1v$* })"},
    {'l', "@update(@tl($l), floor_mod($i, 2), $i)"},
    {'v', "@same(@loosen($t), $v)"},
    {'t', "@same($t, $t)"},
    {'t', "@rows(@halve($t, $t))"},
    {'i', "@scan(fn ($0: int32, $1) { ($0 + 1, $0) }, 0, ($x, $t)).0"},
    {'t', "(let $0 = fn [k]($1: Tensor[(k, $N), $T]) -> Tensor[(k, $N), $T] { $+1t$t }; $-$0($t))"},
    {'i', "(let $1 = fn ($2: int32) -> int32 { if ($2 <= 0) { 6 / ($2 + $d) } else { "
          "$1($2 - 1) - $1($2 - 2) } }; $1(floor_mod($i, 5)))"},
    {'v', "(let $0: $:v = @vague($x[:floor_mod($i, 2)][0]); $0)"},
    {'v', "(let $0: $:v = @pick($b, $u, @vague($x)); $0)"},
    {'q', "(let $0: List[$:t] = Cons(@rows($v), Cons($t, Nil)); let $1: $:q = $0; $1)"},
    {'g', "(let $0 = $t; let $1: $:g = fn ($2: $:v) -> $:t { $0 }; $1)"},
    {'t', "@rows($t[::floor_mod($i, 3)])"},
    {'s', "@tensor_array_write_" SLOT "($s, floor_mod($i, 3), tensor_constructor_" SLOT "($v))"},
    {'v', "@tensor_get_data_" SLOT "(@nth(Cons(tensor_nil_" SLOT ", $s), floor_mod($i, 2)))"},
    {'x', "@sequence(@tensor_get_data_$T(@tensor_array_stack_$T(Cons(tensor2_$T($t), $k))))"},
};

static const char LIBRARY[] =
    "type Node { Leaf($:v), Word(int32), Fork(Node, $T, Node), Bare }\n"
    "def @loosen(%v: $:a) -> $:a { %v }\n"
    "def @rows(%v: $:t) -> $:t { %v }\n"
    "def @sequence(%v: $:x) -> $:x { %v }\n"
    "type Either[A, B] { Left(A), Right(B) }\n"
    "def @vague(%v: $:u) -> $:u { %v }\n"
    "def @same[m, n](%a: Tensor[(m, n), $T], %b: Tensor[(m, n), $T]) -> Tensor[(m, n), $T] {\n"
    "  maximum(%a, %b)\n"
    "}\n"
    "def @outer[m, n](%a: Tensor[(m), $T], %b: Tensor[(n), $T]) -> Tensor[(m, n), $T] {\n"
    "  expand_dims(%a, axis=1) * %b\n"
    "}\n"
    "type Row = $:v\n"
    "type Twice[A] = (A, A)\n"
    "def @pad[n](%a: Tensor[(n, $N), $T]) -> Tensor[(2 * n + 1, $N), $T] {\n"
    "  concatenate((%a, ones(shape=[n + 1, $N], dtype=\"$T\")))\n"
    "}\n"
    "def @halve[n](%a: Tensor[(2 * n + 1, $N), $T], %b: Tensor[(n, $N), $T]) {\n"
    "  maximum(%a[1:n + 1], %b)\n"
    "}\n"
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

const Grammar GRAMMAR = {SORTS, COUNT_OF(SORTS),       CARRIED_SORTS,   PRODUCTIONS,
                         RISKS, COUNT_OF(PRODUCTIONS), COUNT_OF(RISKS), LIBRARY};
