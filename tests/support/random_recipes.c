#include "tests/support/random_recipes.h"

#include "tests/support/random.h"

#include <fnmatch.h>

#define PLAIN "groups=None, channels=None, kernel_size=None"
#define GROUPS(count) "groups=" count ", channels=None, kernel_size=None"

static const Recipe RECIPES[] = {
    {"where", "!(~) (*) (~)", ""},
    {"where", "?(*) (~) (~)", ""},
    {"cast_like", "(*) ?(&)", ""},
    {"assert_same_length", "(a*) ?(a&)", ""},
    {"assert_close", "(*) \"(*)", "rtol={0|0.5}, atol={0|1}"},

    {"@(zeros|ones)", "", "shape=$(*)"},
    {"full", "()", "shape=$(*)"},
    {"full_like", "(*) ?()", ""},
    {"dyn.@(zeros|ones)", "=(*)", ""},
    {"dyn.full", "() =(*)", ""},
    {"arange", "K() K() K()", ""},
    {"one_hot", "i(*) () ()", "depth=$d"},
    {"dyn.one_hot", "i(*) () () k()", ""},
    {"random.@(uniform|normal)", "k()", "shape=$(*), seed=None"},
    {"random.@(uniform|normal)", "i()", "shape=$(*), seed=None"},
    {"random.*_like", "i() ?(*)", ""},

    {"reshape", "(*ab)", "newshape={[-1]|$(b*a)|[-1, $b]|[0, -1]|[-3, -2]|[-4, 1, -1, -2]}"},
    {"reshape", "(*)", "newshape={[-1, 1]|[1, -2]|$(1*)}"},
    {"dyn.reshape", "(*a) =(a1*)", ""},
    {"reshape_like", "(*a) ?(a*)", ""},
    {"squeeze", "(*1&)", ""},
    {"dyn.squeeze", "(*1&) k(1)", ""},

    {"transpose", "(*)", "axes={None|$P}"},
    {"dyn.transpose", "(*) p()", ""},
    {"broadcast_to", "(*)", "shape=$(a*)"},
    {"broadcast_to", "(~)", "shape=$(*)"},
    {"dyn.broadcast_to", "(~) =(*)", ""},
    {"broadcast_to_like", "(~) ?(a*)", ""},
    {"dyn.tile", "(*) k(#)", ""},
    {"nn.pad", "(*) ()", ""},
    {"dyn.nn.pad", "(*) k(#2) ()", ""},

    {"concatenate", "(*a) (*b)", "axis=-1"},
    {"concatenate", "(a*) (b*) (c*)", "axis=0"},
    {"@(concatenate|stack)", "(*) (*)", ""},
    {"stack", "(*) (*) \"(*)", ""},
    {"list.@(stack|concatenate)", "(*) (*)", "empty_shape=None, dtype=None"},
    {"meshgrid", "(a) ?(b)", ""},

    {"split", "(*)", "indices_or_sections={1|2|3|[1]|[1, 2]|[0, 3]}"},
    {"strided_slice", "(*)",
     "begin=[{0|1|-1|-3}], end=[{2|-1|99|-99}], strides=[{1|2|-1|-2}], axes=[{0|1|-1}]"},
    {"strided_slice", "(*)", ""},
    {"dyn.strided_slice", "(*) k(#) k(#) k(#)", ""},
    {"slice_like", "(*) ?(~)", ""},
    {"index", "(a*) <a(&)", "subscripts=\"_\""},
    {"index", "(ab*) <b()", "subscripts=\":,_\""},
    {"index", "(ab*) <a(&) <b()", "subscripts=\"_,_\""},
    {"index", "(abc) <b(&)", "subscripts=\":,_,:\""},
    {"index", "(*a) <a(&)", "subscripts=\"{...,_|None,...,_|...,_,None|...,None,_}\""},
    {"index", "(a*b) <a(&) <b()", "subscripts=\"{_,...,_|None,_,...,_|_,None,...,_}\""},
    {"index", "(*) k()", "subscripts=\"{...,_:|None,::_|:_,...,None}\""},
    {"index", "(*) k()", "subscripts=\"{_:|:_|::_|:,::_}\""},
    {"index", "(a*) <a() k() k()", "subscripts=\"_,{_:_|_::_}\""},

    {"take", "(*) i(&)", "mode=\"{clip|wrap}\", batch_dims=0"},
    {"take", "(*a) <a(&)", "axis=-1, batch_dims=0"},
    {"take", "(ba*) <a(b&)", "axis=1, batch_dims=1"},
    {"gather", "(*a) <a(*b)", "axis=-1"},
    {"gather", "(a*) <a(b*)", "axis=0"},
    {"gather_nd", "(a*) <a(1&)", "batch_dims=0"},
    {"gather_nd", "(baa*) <a(2b&)", "batch_dims=1"},
    {"adv_index", "(ab*) <a(&) <b(&)", ""},
    {"with", "(a*) <a(&) (&*)", "subscripts=\"_\""},
    {"with", "(ab*) <b() (a*)", "subscripts=\":,_\""},
    {"with", "(ab*) <a(&) <b() ()", "subscripts=\"_,_\""},
    {"with", "(abc) <b(&) (c)", "subscripts=\":,_,:\""},
    {"with", "(a*) <a() k() k() ()", "subscripts=\"_,{_:_|_::_}\""},
    {"scatter_elements", "(*a) <a(*b) (*b)", "axis=-1"},
    {"scatter_nd", "(a*) <a(1&) (&*)", ""},

    {"dft", "(*) (*)", ""},
    {"variance", "(*) (~)", ""},
    {"dyn.topk", "(*) k()", ""},
    {"searchsorted", "(*a) (*b)", ""},
    {"reverse_sequence", "(ab*) <b(a)", "seq_axis=1, batch_axis=0"},
    {"sequence_mask", "(ab*) <a(b)", "axis=0"},
    {"matrix_set_diag", "(*aa) (*a)", "k1=0, k2=0"},
    {"matrix_set_diag", "(*aa) (*2a)", "k1={0|-1}, k2={0|1}"},

    {"nn.@(bias_add|prelu)", "(*a) (a)", "axis=-1"},
    {"nn.@(bias_add|prelu)", "(ba*) (a)", "axis=1"},
    {"nn.layer_norm", "(*a) (a) (a)", "axis=-1, epsilon={1e-05|0.5}"},
    {"nn.layer_norm", "(a*) (a) (a)", "axis=0, epsilon=0.001"},
    {"nn.attend", "(*mk) (*nk) (*na) () (~mn)", ""},
    {"nn.attend", "(bCmk) (bcnk) (bcna) () (n) k()", ""},
    {"nn.dense", "(*k) (nk)", "units={None|$n}"},
    {"nn.@(matmul|batch_matmul)", "(*mk) (~kn)", "transpose_a=False, transpose_b=False"},
    {"nn.@(matmul|batch_matmul)", "(*mk) (~nk)", "transpose_a=False, transpose_b=True"},
    {"nn.@(matmul|batch_matmul)", "(*km) (~kn)", "transpose_a=True, transpose_b=False"},
    {"nn.matmul", "(*mk) (k)", "transpose_a=False"},
    {"nn.matmul", "(*km) (k)", "transpose_a=True"},
    {"nn.matmul", "(k) (*kn)", "transpose_b=False"},
    {"nn.matmul", "(k) (*nk)", "transpose_b=True"},
    {"nn.matmul", "(k) (k)", ""},
    {"einsum", "(*mk) (~kn)", "equation=\"...ik,...kj{|->...ji|->j|->k...|->...ikj|->}\""},
    {"einsum", "(abk) (kbn)", "equation=\"abk,kbn->{an|nba|b|a|n|kna}\""},
    {"einsum", "(abk) (cdk)", "equation=\"abk,cdk->{abcd|dbca|kd}\""},
    {"einsum", "(ak) (kb) (b)", "equation=\"ak,kb,b{|->|->ka|->b}\""},
    {"einsum", "(a1) (kb)", "equation=\"ak,kb{|->k}\""},
    {"einsum", "(aba) (b)", "equation=\"aba,b{|->a|->ba}\""},
    {"einsum", "(*ab)", "equation=\"...ab{|->b...|->...ba}\""},
    {"solve", "(*aa) (a)", ""},
    {"solve", "(*aa) (~ab)", ""},
    {"inverse", "(*aa)", ""},
    {"cholesky", "(*aa)", ""},
    {"cholesky", "(11)", ""},

    {"nn.conv?d", "(nc^) (oc_)", PLAIN},
    {"nn.conv?d", "(nC^) (Oc_)", GROUPS("2")},
    {"nn.conv?d", "(nc^) (c1_)", GROUPS("$c")},
    {"nn.conv?d", "(n^c) (_co)", PLAIN ", data_layout=\"N$^C\", kernel_layout=\"$^IO\""},
    {"nn.conv?d_transpose", "(nc^) (co_)", PLAIN},
    {"nn.conv?d_transpose", "(nC^) (Co_)", GROUPS("2")},
    {"nn.conv?d_transpose", "(n^c) (co_)", PLAIN ", data_layout=\"N$^C\""},
    {"nn.grid_sample", "(nca) (nx1)", ""},
    {"nn.grid_sample", "(ncab) (nxy2)", ""},
    {"nn.col2im", "(n43) =(4) =(2)", "strides=None, dilation=None, padding=None"},
    {"nn.col2im", "(n44) =(34) =(22)", "strides=[2, 2], dilation=[1, 2], padding=[1, 0, 0, 1]"},
    {"nn.suppress_boxes", "(nk4) (nck) k() () ()", ""},
    {"nn.*_pool?d", "(nc^)", ""},
    {"nn.*_pool?d", "(n^c)", "layout=\"N$^C\""},
};

Recipe random_recipe(uint64_t *state, const char *name) {
    Recipe chosen = {name, NULL, ""};
    int64_t seen = 0;
    for (size_t i = 0; i < COUNT_OF(RECIPES); i++)
        if (fnmatch(RECIPES[i].names, name, FNM_EXTMATCH) == 0 && random_one_in(state, ++seen))
            chosen = RECIPES[i];
    return chosen;
}
