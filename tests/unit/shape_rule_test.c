// Shape rules: what they know, what they reject, and that knowing less never makes them wrong.
#include "tests/support/operators.h"
#include "tests/support/random.h"
#include "tests/support/testing.h"

// In the notation of tests/support/operators.h.
typedef struct Case {
    const char *name, *operands, *attributes;
    const char *expected; // the results, or words of the message
} Case;

static const Case partly_known[] = {
    {"add", "(n,1,?) (1,3)", "", "(n,1,3)"},
    {"add", "(n,n,n) (n,1,m)", "", "(n,n,?)"},
    {"add", "* (2)", "", "*"},
    {"less", "(?) (0)", "", "bool(0)"},
    {"where", "bool(n,1) () (4)", "", "(n,4)"},
    {"nn.dense", "(?,?) (16,4)", "", "(?,16)"},
    {"nn.dense", "(n,4) *", "units=8", "(n,8)"},
    {"nn.batch_matmul", "(?,n,?) (5,m,2)", "transpose_b=True", "(5,n,m)"},
    {"nn.conv1d", "(n,?,m) (8,4,3)", "padding=[1]", "(n,8,m)"},
    {"nn.conv2d", "(n,9,?,3) *", "channels=8, kernel_size=[3, 3], data_layout=\"NHWC\"",
     "(n,7,?,8)"},
    {"nn.bias_add", "(n,?) (3)", "", "(n,3)"},
    {"reshape", "(n,4,6)", "newshape=[0, -1]", "(n,24)"},
    {"reshape", "(n,2,2)", "newshape=[-1, 4]", "(n,4)"},
    {"reshape", "(n,4)", "newshape=[-1, 2]", "(2n,2)"},
    {"reshape", "(n,3)", "newshape=[-1, 2]", "(?,2)"},
    {"reshape", "(n,2,3,m)", "newshape=[-4, 1, -1, -3, -2]", "(1,n,6,m)"},
    {"reshape", "*", "newshape=[2, -1]", "(2,?)"},
    {"reshape", "*", "newshape=[-2]", "*"},
    {"dyn.reshape", "(2,6) int64(3)", "", "(?,?,?)"},
    {"dyn.reshape", "(2,6) =[3,-1]", "", "(3,4)"},
    {"dyn.zeros", "int32(?)", "", "*"},
    {"squeeze", "(?,n)", "axis=[0]", "(n)"},
    {"squeeze", "(1,n)", "", "*"},
    {"nn.batch_flatten", "*", "", "(?,?)"},
    {"transpose", "*", "axes=[1, 0]", "(?,?)"},
    {"nn.pad", "(n,m) ()", "pad_width=[[1, -1], [1, 1]]", "(n,m+2)"},
    {"concatenate", "(n) (3) (n)", "", "(2n+3)"},
    {"concatenate", "(n) (m)", "", "(?)"},
    {"index", "(n) =1", "subscripts=\"_:\"", "(?)"},
    {"concatenate", "(2,?) (3,4)", "", "(5,4)"},
    {"concatenate", "(n,?) (0,m)", "", "(n,m)"},
    {"concatenate", "* (3,4)", "", "(?,4)"},
    {"stack", "(?,2) (3,?) *", "axis=-1", "(3,2,3)"},
    {"split", "(n,8)", "indices_or_sections=2, axis=1", "(n,4) (n,4)"},
    {"split", "(?)", "indices_or_sections=[2, 5]", "(2) (3) (?)"},
    {"split", "*", "indices_or_sections=2", "* *"},
    {"strided_slice", "(n,?,9)", "begin=[0], end=[4], axes=[-1]", "(n,?,4)"},
    {"dyn.strided_slice", "(4,5) int32(1) int32(1) int32(1)", "", "(?,5)"},
    {"index", "(n,m,4) =-1 int32()", "subscripts=\"::_,_\"", "(n,4)"},
    {"index", "(9,n) =2 int32()", "subscripts=\"_:,_:\"", "(7,?)"},
    {"index", "(9,4) int32(n,2)", "subscripts=\"_\"", "(n,2,4)"},
    {"take", "* int32(n)", "", "(n)"},
    {"gather_nd", "(?,?,3) int32(?,n)", "index_rank=2", "(n,3)"},
    {"sum", "*", "", "()"},
    {"sum", "(n,?)", "axis=[1], keepdims=True", "(n,1)"},
    {"cumsum", "*", "", "(?)"},
    {"shape_of", "*", "", "int32(?)"},
    {"argwhere", "(?,?)", "", "int32(?,2)"},
    {"arange", "=2 =11 =3", "dtype=\"int32\"", "int32(3)"},
    {"topk", "(n,?)", "k=3", "(n,3) int32(n,3)"},
};

static const Case rejected[] = {
    {"add", "(?,37) (41)", "", "add: the shapes (?, 37) and (41) do not broadcast"},
    {"add", "() int32()", "", "float32 and int32"},
    {"exp", "int32()", "", "must hold floats, not int32"},
    {"logical_and", "int32() int32()", "", "must hold bools"},
    {"nn.dense", "(?,5) (16,4)", "", "nn.dense: the data has 5 features but the weight expects 4"},
    {"nn.dense", "(4) (16,4)", "units=8", "units is 8 but the weight has 16 rows"},
    {"nn.dense", "(4) (4)", "", "the weight must have rank 2"},
    {"nn.batch_matmul", "(2,3,4) (3,4,5)", "", "the batch sizes 2 and 3 differ"},
    {"nn.batch_matmul", "(2,3,4) (2,5,4)", "", "4 is not 5"},
    {"nn.matmul", "() (3,4)", "", "an operand is a scalar"},
    {"nn.matmul", "(3,4) (3)", "", "the shapes (3, 4) and (3) do not multiply"},
    {"einsum", "(2,3) (3,2)", "equation=\"ii,ij\"", "i has the sizes 2 and 3"},
    {"einsum", "(1,3)", "equation=\"ii\"", "i has the sizes 1 and 3"},
    {"einsum", "(2) (3)", "equation=\"...,...\"", "an axis under ... has the sizes 2 and 3"},
    {"einsum", "(2)", "equation=\"i,i\"", "has 2 operands, but it is given 1"},
    {"solve", "(3,3) (2,1)", "", "the matrix has 3 rows but the right-hand side has 2"},
    {"nn.conv1d", "(1,5,9) (4,2,3)", "groups=2",
     "the data has 5 channels but the weight expects 4"},
    {"nn.conv1d", "(1,4,9) (3,2,3)", "groups=2", "3 channels do not divide into 2 groups"},
    {"nn.conv1d", "(1,2,4) (3,2,3)", "dilation=[2]", "spans 5 does not fit in size 4"},
    {"nn.conv1d", "(1,2,4) (3,2,0)", "", "the window is empty"},
    {"nn.conv1d", "* *", "strides=[0]", "strides has 0"},
    {"nn.conv2d", "* *", "padding=[1, 1, 1]", "padding has 3 entries"},
    {"nn.conv2d", "* *", "data_layout=\"NCHW4c\"", "no order of the letters NCHW"},
    {"nn.conv1d_transpose", "(1,1,2) (1,1,2)", "padding=[2]", "cannot crop 4 from size 3"},
    {"nn.max_pool1d", "*", "pool_size=[9223372036854775807]", "is not between 1 and"},
    {"nn.adaptive_avg_pool1d", "(1,1,0)", "output_size=[1]", "empty spatial axis"},
    {"matrix_set_diag", "(2,3) (3)", "", "must have shape (2), not (3)"},
    {"reverse_sequence", "(2,3) int32(3)", "", "the batch has size 2 but the lengths have 3"},
    {"reinterpret", "()", "dtype=\"int8\"", "not numbers of one width"},
    {"nn.bias_add", "(2,3) (4)", "", "has size 3 but the bias has 4"},
    {"nn.attend", "(3,2,4) (2,5,4) (2,5,4) () ()", "", "3 heads are no multiple of the key's 2"},
    {"nn.attend", "(2,4) (5,3) (5,4) () ()", "", "differ in features: 4 is not 3"},
    {"nn.softmax", "(2)", "axis=-9223372036854775807", "out of range for rank 1"},
    {"zeros", "", "shape=[100000, 100000, 100000]", "past the limit"},
    {"zeros", "", "shape=[-1]", "negative size -1"},
    {"full", "(2)", "shape=[2]", "must be a scalar"},
    {"dyn.ones", "int64(17)", "", "limit of 16"},
    {"arange", "=0 =1 =0", "", "the step is zero"},
    {"arange", "=-9223372036854775807 =9223372036854775807 =1", "", "past the limit"},
    {"reshape", "(2,3)", "newshape=[4]", "has 6 elements but shape (4) has 4"},
    {"reshape", "(2,3)", "newshape=[4, -1]", "6 is no multiple of 4"},
    {"reshape", "(?)", "newshape=[-1, -1]", "only one size can be -1"},
    {"reshape", "(?)", "newshape=[0, 0]", "refers to axis 1"},
    {"reshape", "(?)", "newshape=[-4, 2]", "must be followed by two sizes"},
    {"reshape", "(6)", "newshape=[-4, 4, -1]", "cannot split size 6"},
    {"reshape", "(0)", "newshape=[0, -1], allowzero=True", "beside a size of 0"},
    {"reshape", "(?)", "newshape=[4294967296, 4294967296, -1]", "64-bit"},
    {"dyn.reshape", "(2,3) =[-2]", "", "neither a size nor -1"},
    {"squeeze", "(2,1)", "axis=[0]", "has size 2, not 1"},
    {"expand_dims", "()", "axis=0, num_newaxis=1000000000000", "limit of 16"},
    {"transpose", "(2,3)", "axes=[0, -2]", "axis 0 is named twice"},
    {"transpose", "(2,3)", "axes=[0]", "is for rank 1"},
    {"broadcast_to", "(3)", "shape=[1]", "does not broadcast to (1)"},
    {"tile", "(4)", "reps=[4611686018427387904]", "64-bit"},
    {"repeat", "(4)", "repeats=-1", "cannot repeat -1 times"},
    {"nn.pad", "(2) ()", "pad_width=[[-2, -1]]", "cannot cut 3"},
    {"nn.pad", "(0) ()", "pad_width=[[1, 0]], pad_mode=\"edge\"", "is empty"},
    {"concatenate", "(1,2) (1,3)", "", "tensor 1 has shape (1, 3)"},
    {"concatenate", "() ()", "", "out of range for rank 0"},
    {"concatenate", "", "", "is empty"},
    {"list.stack", "", "", "the list is empty"},
    {"split", "(7)", "indices_or_sections=2", "does not divide into 2"},
    {"split", "(7)", "indices_or_sections=[9]", "index 9 is out of range"},
    {"strided_slice", "(?)", "begin=[0], end=[1], strides=[0]", "step of a slice is zero"},
    {"strided_slice", "(3)", "begin=[0, 0], end=[1, 1]", "are for 2 axes"},
    {"slice_like", "(3) (4)", "", "cannot take 4"},
    {"index", "(37) =41", "subscripts=\"_\"",
     "index 41 is out of range for axis 0, which has size 37"},
    {"index", "(3) =0 =0", "subscripts=\"_,_\"", "cannot take 2 subscripts"},
    {"index", "(3)", "subscripts=\"_\"", "takes 1 operand"},
    {"index", "(3) ()", "subscripts=\"_\"", "must hold integers"},
    {"index", "(3,3) int32(2) int32(2)", "subscripts=\"_,_\"",
     "only one subscript can be a tensor"},
    {"take", "(2,3) int32(4,1)", "axis=1, batch_dims=1", "size 2 in the data but 4"},
    {"gather", "(2,3) int32(4,1)", "axis=1", "size 4 but the data only 2"},
    {"gather_nd", "(2) int32(2,5)", "", "do not fit"},
    {"adv_index", "(2) int32() int32()", "", "cannot take 2 tensors"},
    {"max", "(0,3)", "axis=[0]", "axis 0 of shape (0, 3) is empty"},
    {"mean", "int32(0)", "", "is empty"},
    {"topk", "(3)", "k=4", "k is 4 but axis 0 has size 3"},
    {"searchsorted", "(2,3) (4,3)", "", "only on the last axis"},
};

static const Case running[] = {
    {"add", "(2,1,3) (4,1)", "", "(2,4,3)"},
    {"add", "(0,3) (1,3)", "", "(0,3)"},
    {"where", "bool(2,1) (3) ()", "", "(2,3)"},
    {"cast", "(2,3)", "dtype=\"float16\"", "float16(2,3)"},
    {"cast_like", "(2) int8(3)", "", "int8(2)"},
    {"clip", "(2,3)", "a_min=1, a_max=2", "(2,3)"},
    {"zeros", "", "shape=[2, 0]", "(2,0)"},
    {"ones", "", "shape=[], dtype=\"bool\"", "bool()"},
    {"full", "int8()", "shape=[3]", "int8(3)"},
    {"dyn.zeros", "=[2,3]", "", "(2,3)"},
    {"dyn.ones", "=[]", "", "()"},
    {"dyn.full", "(1) =[5]", "dtype=\"int64\"", "int64(5)"},
    {"zeros_like", "(2,3)", "", "(2,3)"},
    {"random.uniform", "int32()", "shape=[2, 3]", "(2,3)"},
    {"random.normal", "", "shape=[4], seed=1, dtype=\"float64\"", "float64(4)"},
    {"random.uniform_like", "int32() int8(2,3)", "", "(2,3)"},
    {"random.normal_like", "int32() (4)", "dtype=\"float64\"", "float64(4)"},
    {"nn.grid_sample", "(2,3,4,5) (2,6,7,2)", "method=\"cubic\"", "(2,3,6,7)"},
    {"nn.col2im", "(2,12,6) =[3,4] =[2,2]", "", "(2,3,3,4)"},
    {"nn.suppress_boxes", "(2,5,4) (2,3,5) =4 () ()", "", "int64(2,3,4)"},
    {"assert_close", "(2,3) (2,3)", "atol=1000", "bool()"},
    {"ones_like", "(0)", "", "(0)"},
    {"full_like", "(2,3) int32()", "", "(2,3)"},
    {"arange", "=9 =2 =-3", "", "(3)"},
    {"one_hot", "int32(2,3) () ()", "depth=4, axis=1", "(2,4,3)"},
    {"shape_of", "(2,0)", "", "int32(2)"},
    {"ndarray_size", "(2,0)", "", "int32()"},
    {"reshape", "(2,3,4)", "newshape=[0, -1]", "(2,12)"},
    {"reshape", "(0,3,4)", "newshape=[0, -1]", "(0,12)"},
    {"reshape", "(4,3,2,5)", "newshape=[-4, -1, 2, -3, -2]", "(2,2,6,5)"},
    {"reshape", "(2,3,4)", "newshape=[-1, 4]", "(6,4)"},
    {"reshape", "()", "newshape=[1, 1]", "(1,1)"},
    {"dyn.reshape", "(2,6) =[0,3,-1]", "", "(2,3,2)"},
    {"dyn.reshape", "(2,6) =[-1]", "", "(12)"},
    {"reshape_like", "(2,6) (3,4)", "", "(3,4)"},
    {"reshape_like", "(2,6) (5,3,2)", "lhs_begin=1, rhs_begin=1", "(2,3,2)"},
    {"squeeze", "(1,3,1)", "", "(3)"},
    {"squeeze", "(1,3,1)", "axis=[-1]", "(1,3)"},
    {"expand_dims", "(2,3)", "axis=-2, num_newaxis=2", "(2,1,1,3)"},
    {"nn.batch_flatten", "(2,3,4)", "", "(2,12)"},
    {"copy", "()", "", "()"},
    {"transpose", "(2,3,4)", "axes=[2, 0, 1]", "(4,2,3)"},
    {"broadcast_to", "(3,1)", "shape=[2, 3, 4]", "(2,3,4)"},
    {"tile", "(2,3)", "reps=[2, 1, 2]", "(2,2,6)"},
    {"repeat", "(2,3)", "repeats=2", "(12)"},
    {"nn.pad", "(2,3) ()", "pad_width=[[1, -1], [-1, 3]]", "(2,5)"},
    {"nn.pad", "(0,3) ()", "pad_width=[[1, 1], [0, 0]]", "(2,3)"},
    {"concatenate", "(2,0) (2,3) (2,1)", "axis=1", "(2,4)"},
    {"concatenate", "(0,3) (2,3)", "", "(2,3)"},
    {"stack", "(2,3) (2,3)", "axis=1", "(2,2,3)"},
    {"list.concatenate", "(1,3) (2,3)", "", "(3,3)"},
    {"list.stack", "() () () () () () () () () ()", "", "(10)"},
    {"list.stack", "", "empty_shape=[0, 3], dtype=\"int8\"", "int8(0,3)"},
    {"strided_slice", "(5,4)", "begin=[-1, 1], end=[0, 99], strides=[-2]", "(2,3)"},
    {"strided_slice", "(5,4)", "begin=[-2, 0], end=[2, -1], slice_mode=\"size\"", "(2,4)"},
    {"strided_slice", "(5)", "begin=[4], end=[0], strides=[-9223372036854775807]", "(1)"},
    {"dyn.strided_slice", "(5,4) =[1] =[3] =[1]", "", "(2,4)"},
    {"slice_like", "(5,4,3) (2,1)", "", "(2,1,3)"},
    {"split", "(2,6)", "indices_or_sections=[0, 1, 3, 3, 6], axis=1",
     "(2,0) (2,1) (2,2) (2,0) (2,3) (2,0)"},
    {"index", "(3,4,5) =1 =-1 =-2", "subscripts=\"_:,_,::_\"", "(2,3)"},
    {"index", "(3,4,5) =1 int32(2,6)", "subscripts=\"_,:,_\"", "(2,6,4)"},
    {"take", "(2,3,4) int32(2,5)", "axis=2, batch_dims=1", "(2,3,5)"},
    {"take", "(0,3) int32(0)", "axis=0", "(0,3)"},
    {"gather", "(3,4) int32(2,5)", "axis=1", "(2,5)"},
    {"gather_nd", "(2,3,4) int32(1,2,5)", "batch_dims=1", "(2,5,4)"},
    {"adv_index", "(3,4,5) int32(2,1) int32(6)", "", "(2,6,5)"},
    {"scatter_elements", "(3,4) int32(2,5) (2,5)", "axis=1, reduction=\"add\"", "(3,4)"},
    {"scatter_elements", "(3) int32(0) (0)", "", "(3)"},
    {"scatter_nd", "(2,3,4) int32(2,5) (5,4)", "", "(2,3,4)"},
    {"scatter_nd", "(2) int32(0,3) (3,2)", "mode=\"max\"", "(2)"},
    {"unique_rows", "=[4,1,4]", "", "int64(2) int64(3) int64(2)"},
    {"dft", "(2,3) (2,3)", "", "(2,3) (2,3)"},
    {"dyn.transpose", "(2,3,4) =[2,0,1]", "", "(4,2,3)"},
    {"dyn.nn.pad", "() int32(0,2) ()", "", "()"},
    {"tan", "(2)", "", "(2)"},
    {"asin", "(2)", "", "(2)"},
    {"acos", "(2)", "", "(2)"},
    {"atan", "(2)", "", "(2)"},
    {"sinh", "(2)", "", "(2)"},
    {"cosh", "(2)", "", "(2)"},
    {"asinh", "(2)", "", "(2)"},
    {"acosh", "(2)", "", "(2)"},
    {"atanh", "(2)", "", "(2)"},
    {"sum", "(2,0,4)", "axis=[1]", "(2,4)"},
    {"prod", "(2,3,4)", "axis=[1], exclude=True, keepdims=True", "(1,3,1)"},
    {"mean", "(0)", "", "()"},
    {"with", "(2,3) int32(4) (3)", "subscripts=\"_\"", "(2,3)"},
    {"logsumexp", "(2,0,4)", "axis=[1]", "(2,4)"},
    {"variance", "(2,3) (2,1)", "axis=[1]", "(2)"},
    {"max", "(0,3)", "axis=[1]", "(0)"},
    {"min", "()", "", "()"},
    {"all", "bool(0)", "", "bool()"},
    {"any", "bool(2,3)", "axis=[0]", "bool(3)"},
    {"argmax", "(2,3)", "axis=[-1]", "int32(2)"},
    {"argmin", "(2,3)", "keepdims=True", "int32(1,1)"},
    {"cumsum", "(2,3)", "", "(6)"},
    {"cumprod", "(2,3)", "axis=0, dtype=\"int64\"", "int64(2,3)"},
    {"topk", "(2,5)", "k=2", "(2,2) int32(2,2)"},
    {"dyn.topk", "(2,5) =0", "ret_type=\"values\"", "(2,5)"},
    {"argwhere", "(2,3)", "", "int32(5,2)"},
    {"searchsorted", "(2,0) (2,3)", "", "int32(2,3)"},
    {"left_shift", "int8(2,1) int8(3)", "", "int8(2,3)"},
    {"right_shift", "int32() int32(3)", "", "int32(3)"},
    {"reinterpret", "(2)", "dtype=\"int32\"", "int32(2)"},
    {"reverse", "(2,3)", "axis=-1", "(2,3)"},
    {"reverse_sequence", "(2,3) int32(2)", "", "(2,3)"},
    {"sequence_mask", "(2,3,4) int32(3)", "", "(2,3,4)"},
    {"matrix_set_diag", "(2,3,4) (2,4,3)", "k1=-1, k2=2", "(2,3,4)"},
    {"sort", "(2,3)", "", "(2,3)"},
    {"argsort", "(2,0)", "", "int32(2,0)"},
    {"dyn.one_hot", "int32(2) () () =3", "", "(2,3)"},
    {"dyn.squeeze", "(1,3,1) =[-1]", "", "(1,3)"},
    {"dyn.broadcast_to", "(3,1) =[2,3,4]", "", "(2,3,4)"},
    {"broadcast_to_like", "(3,1) (2,3,4)", "", "(2,3,4)"},
    {"collapse_sum_like", "(2,3,4) (3,1)", "", "(3,1)"},
    {"dyn.tile", "(2,3) =[2,1,2]", "", "(2,2,6)"},
    {"meshgrid", "(2) int8(3) ()", "indexing=\"xy\"", "(3,2,1) int8(3,2,1) (3,2,1)"},
    {"nn.matmul", "(2,1,4,3) (3,4,5)", "transpose_a=True", "(2,3,3,5)"},
    {"nn.matmul", "(4) (3,4,5)", "", "(3,5)"},
    {"nn.matmul", "(3,4,5) (4)", "transpose_a=True", "(3,5)"},
    {"einsum", "(2,1,3,4) (5,4)", "equation=\"...ij,...j->i...\"", "(3,2,5)"},
    {"einsum", "(3,2,3) (1)", "equation=\"iji,j->ji\"", "(2,3)"},
    {"solve", "(0,1,2,2) (3,2,4)", "", "(0,3,2,4)"},
    {"solve", "(0,2,2) (2)", "", "(0,2)"},
    {"inverse", "(0,2,2)", "", "(0,2,2)"},
    {"cholesky", "(0,2,2)", "", "(0,2,2)"},
    {"assert_same_length", "(2,3) int8(2)", "", "bool()"},
    {"index", "(2,3,4) =1", "subscripts=\"None,...,_,None\"", "(1,2,3,1)"},
    {"nn.conv1d", "(2,4,5) (6,2,3)", "groups=2", "(2,6,3)"},
    {"nn.conv1d_transpose", "(2,4,5) (4,3,3)", "groups=2, strides=[2]", "(2,6,11)"},
    {"nn.max_pool1d", "(2,4,5)", "pool_size=[2], strides=[2], ceil_mode=True", "(2,4,3)"},
    {"nn.avg_pool1d", "(2,4,5)", "pool_size=[3], padding=[1]", "(2,4,5)"},
    {"nn.argmax_pool1d", "(2,4,5)", "pool_size=[3], strides=[2], auto_pad=\"same_upper\"",
     "int64(2,4,3)"},
    {"nn.adaptive_max_pool1d", "(2,4,5)", "", "(2,4,5)"},
    {"nn.adaptive_avg_pool1d", "(2,4,5)", "output_size=[2]", "(2,4,2)"},
    {"nn.conv2d", "(2,4,5,3) (6,2,3,3)", "groups=2", "(2,6,3,1)"},
    {"nn.conv2d_transpose", "(2,4,5,3) (4,3,3,1)", "groups=2, strides=[2]", "(2,6,11,5)"},
    {"nn.max_pool2d", "(2,4,5,3)", "pool_size=[2], strides=[2], ceil_mode=True", "(2,4,3,2)"},
    {"nn.avg_pool2d", "(2,4,5,3)", "pool_size=[3], padding=[1]", "(2,4,5,3)"},
    {"nn.argmax_pool2d", "(2,4,5,3)", "pool_size=[3], strides=[2], auto_pad=\"same_upper\"",
     "int64(2,4,3,2)"},
    {"nn.adaptive_max_pool2d", "(2,4,5,3)", "", "(2,4,5,3)"},
    {"nn.adaptive_avg_pool2d", "(2,4,5,3)", "output_size=[2]", "(2,4,2,2)"},
    {"nn.conv3d", "(2,4,5,3,4) (6,2,3,3,1)", "groups=2", "(2,6,3,1,4)"},
    {"nn.conv3d_transpose", "(2,4,5,3,4) (4,3,3,1,2)", "groups=2, strides=[2]", "(2,6,11,5,8)"},
    {"nn.max_pool3d", "(2,4,5,3,4)", "pool_size=[2], strides=[2], ceil_mode=True", "(2,4,3,2,2)"},
    {"nn.avg_pool3d", "(2,4,5,3,4)", "pool_size=[3], padding=[1]", "(2,4,5,3,4)"},
    {"nn.argmax_pool3d", "(2,4,5,3,4)", "pool_size=[3], strides=[2], auto_pad=\"same_upper\"",
     "int64(2,4,3,2,2)"},
    {"nn.adaptive_max_pool3d", "(2,4,5,3,4)", "", "(2,4,5,3,4)"},
    {"nn.adaptive_avg_pool3d", "(2,4,5,3,4)", "output_size=[2]", "(2,4,2,2,2)"},
    {"nn.conv1d", "(1,0,4) (2,0,3)", "", "(1,2,2)"},
    {"nn.bias_add", "(2,3,4) (3)", "", "(2,3,4)"},
    {"nn.bias_add", "(2,3) (1)", "", "(2,3)"},
    {"nn.relu", "(2,3)", "", "(2,3)"},
    {"nn.leaky_relu", "()", "", "()"},
    {"nn.prelu", "(2,3) (1)", "", "(2,3)"},
    {"nn.attend", "(4,2,3) (2,0,3) (2,0,5) () ()", "", "(4,2,5)"},
    {"nn.softmax", "(2,0)", "", "(2,0)"},
    {"nn.log_softmax", "(2,3)", "axis=0", "(2,3)"},
    {"nn.layer_norm", "(2,3) (3) (3)", "", "(2,3)"},
    {"nn.dense", "(2,3,0) (5,0)", "", "(2,3,5)"},
    {"nn.batch_matmul", "(1,4,3) (2,4,5)", "transpose_a=True", "(2,3,5)"},
};

static OperatorCall call_of(const Case *example) {
    return operator_call(example->name, example->operands, example->attributes);
}

static void expect_results(const Case *example, const OperatorCall *call) {
    Inference inference = call_infer(call);
    if (!string_equal(inference_text(&inference), example->expected))
        fail(NOWHERE, "%s of %s gives %s, not %s", example->name, example->operands,
             inference_text(&inference), example->expected);
}

static void rules_keep_what_is_known(void) {
    for (size_t i = 0; i < COUNT_OF(partly_known); i++) {
        OperatorCall call = call_of(&partly_known[i]);
        expect_results(&partly_known[i], &call);
    }
}

static void infer(void *call) { call_infer(call); }

static void rules_reject_with_the_facts(void) {
    for (size_t i = 0; i < COUNT_OF(rejected); i++) {
        OperatorCall call = call_of(&rejected[i]);
        expect_failure(infer, &call, rejected[i].expected);
    }
}

// A symbol's number is its value plus one, so any size that a rule makes of it can be checked.
static Size symbolic(int64_t size, uint64_t choice) {
    int64_t constant = size ? (int64_t)(choice % 3) % (size + 1) : 0;
    int64_t factor = (size - constant) % 2 == 0 && choice & 4 ? 2 : 1;
    return size_sum(constant, factor, size_symbol((size - constant) / factor + 1));
}

// The bits of `choices` say what is hidden: two for each axis, and then data and rank.
static const Tensor *hide(const Tensor *operand, uint64_t choices) {
    Tensor *hidden = NEW_WITH(Tensor, .dtype = operand->dtype, .rank = operand->rank);
    int64_t *shape = NEW_ARRAY(int64_t, RANK_LIMIT);
    for (int axis = 0; axis < operand->rank; axis++, choices /= 4) {
        int64_t size = operand->shape[axis];
        shape[axis] = choices % 4 == 0   ? SIZE_UNKNOWN
                      : choices % 4 == 1 ? symbolic(size, choices >> 40)
                                         : size;
    }
    hidden->shape = shape;
    if (choices % 8 == 0)
        hidden->rank = RANK_UNKNOWN;
    return choices % 8 >= 6 ? operand : hidden;
}

static bool describes(const Tensor *claim, Value value) {
    const Tensor *actual = value_to_tensor(value);
    bool fits = claim->dtype == actual->dtype &&
                (claim->rank == RANK_UNKNOWN || claim->rank == actual->rank);
    for (int axis = 0; fits && axis < claim->rank; axis++) {
        int64_t claimed = claim->shape[axis], size = actual->shape[axis];
        SizeTerms terms = size_terms(claimed);
        fits =
            claimed == SIZE_UNKNOWN || terms.factor * (terms.symbol - 1) + terms.constant == size;
    }
    return fits;
}

static void expect_sound(const Case *example, const OperatorCall *call, Value result) {
    Inference inference = call_infer(call);
    assert_int_equal(inference.gives_tuple, result.kind == VALUE_TUPLE);
    assert_int_equal(inference.result_count, inference.gives_tuple ? result.tuple->count : 1);
    for (size_t i = 0; i < inference.result_count; i++)
        if (!describes(&inference.results[i],
                       inference.gives_tuple ? result.tuple->fields[i] : result))
            fail(NOWHERE, "%s of %s is not %s", example->name, example->operands,
                 inference_text(&inference));
}

static void what_runs_is_accepted_with_less_known(void) {
    uint64_t state = 1;
    for (size_t i = 0; i < COUNT_OF(running); i++) {
        OperatorCall call = call_of(&running[i]), vague = call_of(&running[i]);
        call_fill(&call);
        expect_results(&running[i], &call);
        Value result = call_apply(&call);
        for (int round = 0; round < 300; round++) {
            EACH(operand, call.operands)
                vague.operands.items[operand] =
                    hide(call.operands.items[operand], random_below(&state, INT64_MAX));
            expect_sound(&running[i], &vague, result);
        }
    }
}

// The operators of one scalar operation share their rule with `add`.
static void every_rule_has_a_running_case(void) {
    for (size_t index = 0; index < operator_count(); index++) {
        const Operator *row = operator_at(index);
        bool is_covered = row->style == OPERANDS_VALUES || row->scalar != SCALAR_NONE;
        for (size_t i = 0; i < COUNT_OF(running); i++)
            is_covered |= string_equal(running[i].name, row->name);
        if (!is_covered)
            fail(NOWHERE, "%s has no case among those that run", row->name);
    }
}

static void infer_open(void *context) {
    const Case *example = context;
    OperatorCall call = call_of(example);
    Inference inference = {
        .operands = call.operands.items, .operand_count = 1, .is_variadic = true};
    operator_infer(call.row, call.settings, &inference);
    assert_string_equal(inference_text(&inference), example->expected);
}

static void an_open_list_has_an_unknown_length(void) {
    infer_open(&(Case){"list.stack", "(n,3)", "", "(?,n,3)"});
    infer_open(&(Case){"list.concatenate", "(2,3)", "", "(?,3)"});
    expect_failure(infer_open,
                   &(Case){"list.stack", "(3)", "empty_shape=[0], dtype=\"float32\"", ""},
                   "an empty list would give");
}

RUN_TESTS(TEST(rules_keep_what_is_known), TEST(rules_reject_with_the_facts),
          TEST(what_runs_is_accepted_with_less_known), TEST(every_rule_has_a_running_case),
          TEST(an_open_list_has_an_unknown_length))
