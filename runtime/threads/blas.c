#include "runtime/threads/blas.h"

#include "base/error.h"
#include "runtime/threads/cores.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

// As cblas.h has them. Debian's library counts in `int`.
enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };

#define GEMM(name, Real)                                                                           \
    void (*name)(int order, int a_trans, int b_trans, int m, int n, int k, Real alpha,             \
                 const Real *a, int a_stride, const Real *b, int b_stride, Real beta, Real *c,     \
                 int c_stride)
#define GEMV(name, Real)                                                                           \
    void (*name)(int order, int a_trans, int m, int n, Real alpha, const Real *a, int a_stride,    \
                 const Real *x, int x_step, Real beta, Real *y, int y_step)

struct Blas {
    GEMM(sgemm, float);
    GEMM(dgemm, double);
    GEMV(sgemv, float);
    GEMV(dgemv, double);
};

// ---- Loading

_Noreturn static void fail_to_load(void) {
    fail(NOWHERE, "-libs=cblas needs OpenBLAS, from the package libopenblas0-pthread: %s",
         dlerror());
}

// As it loads, OpenBLAS starts a thread for each further core that it sees, so it is shown one.
// Setting OPENBLAS_NUM_THREADS would do the same, but is not safe among a host's threads.
static void *open_on_one_core(const char *path) {
    Affinity before, one = {0};
    CPU_SET_S(sched_getcpu(), sizeof one, one.sets);
    bool is_narrowed = sched_getaffinity(0, sizeof before, before.sets) == 0 &&
                       sched_setaffinity(0, sizeof one, one.sets) == 0;
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (is_narrowed)
        sched_setaffinity(0, sizeof before, before.sets);
    return library;
}

static void *function_of(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function)
        fail_to_load();
    return function;
}

const Blas *blas_load(void) {
    const char *chosen = getenv("BATON_BLAS");
    void *library = open_on_one_core(chosen && *chosen ? chosen : "libopenblas.so.0");
    if (!library)
        fail_to_load();
    // A host may have loaded it before, with threads.
    void (*set_threads)(int) = dlsym(library, "openblas_set_num_threads");
    if (set_threads)
        set_threads(1);
    return NEW_WITH(Blas, function_of(library, "cblas_sgemm"), function_of(library, "cblas_dgemm"),
                    function_of(library, "cblas_sgemv"), function_of(library, "cblas_dgemv"));
}

// ---- Products

// How a matrix is passed to BLAS: row-major or transposed, and its leading dimension.
typedef struct Reading {
    bool is_by_rows;
    int64_t stride;
} Reading;

// The stride is 0 if BLAS cannot read a matrix with these strides.
static Reading reading_of(int64_t lines, int64_t depth, int64_t line_stride, int64_t step) {
    if ((step == 1 || depth == 1) && (line_stride >= depth || lines == 1))
        return (Reading){true, lines == 1 ? depth : line_stride};
    if ((line_stride == 1 || lines == 1) && step >= lines)
        return (Reading){false, step};
    return (Reading){0};
}

bool blas_can_multiply(DType dtype, int64_t rows, int64_t columns, int64_t depth) {
    return (dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64) && rows <= INT_MAX &&
           columns <= INT_MAX && depth <= INT_MAX;
}

bool blas_can_read(int64_t lines, int64_t depth, int64_t line_stride, int64_t step) {
    int64_t stride = reading_of(lines, depth, line_stride, step).stride;
    return stride > 0 && stride <= INT_MAX;
}

// The library copies both operands of each piece, which is cheap only beside this many lines.
enum { LEAST_LINES = 256, MOST_CUTS = 8, LINE_MULTIPLE = 16 };

static int64_t cuts_of(int64_t lines) {
    int64_t cuts = lines / LEAST_LINES;
    return cuts < 1 ? 1 : cuts > MOST_CUTS ? MOST_CUTS : cuts;
}

static int64_t start_of(int64_t lines, int64_t cut) {
    return cut == cuts_of(lines) ? lines : (lines * cut / cuts_of(lines)) & -LINE_MULTIPLE;
}

int64_t blas_piece_count(const BlasProduct *product) {
    return product->batches * cuts_of(product->rows) * cuts_of(product->columns);
}

static void *line_of(const BlasProduct *product, const BlasMatrices *matrices, int64_t batch,
                     int64_t line) {
    int64_t index = batch * matrices->batch_stride + line * matrices->line_stride;
    return (char *)matrices->data + index * (int64_t)dtype_size(product->dtype);
}

// One call's operands: a is (m, k), b is (n, k), and c is (m, n).
typedef struct Piece {
    int m, n, k, c_stride;
    const void *a, *b;
    void *c;
    Reading left, right;
} Piece;

static void multiply_row(const Blas *blas, DType dtype, Piece p) {
    int trans = p.right.is_by_rows ? AS_IT_IS : TRANSPOSED, stride = (int)p.right.stride;
    int height = p.right.is_by_rows ? p.n : p.k, width = p.right.is_by_rows ? p.k : p.n;
    int step = p.left.is_by_rows ? 1 : (int)p.left.stride;
    if (dtype == DTYPE_FLOAT32)
        blas->sgemv(ROW_MAJOR, trans, height, width, 1, p.b, stride, p.a, step, 0, p.c, 1);
    else
        blas->dgemv(ROW_MAJOR, trans, height, width, 1, p.b, stride, p.a, step, 0, p.c, 1);
}

static void multiply_rows(const Blas *blas, DType dtype, Piece p) {
    int a_trans = p.left.is_by_rows ? AS_IT_IS : TRANSPOSED, a_stride = (int)p.left.stride;
    int b_trans = p.right.is_by_rows ? TRANSPOSED : AS_IT_IS, b_stride = (int)p.right.stride;
    if (dtype == DTYPE_FLOAT32)
        blas->sgemm(ROW_MAJOR, a_trans, b_trans, p.m, p.n, p.k, 1, p.a, a_stride, p.b, b_stride, 0,
                    p.c, p.c_stride);
    else
        blas->dgemm(ROW_MAJOR, a_trans, b_trans, p.m, p.n, p.k, 1, p.a, a_stride, p.b, b_stride, 0,
                    p.c, p.c_stride);
}

void blas_multiply_piece(const Blas *blas, const BlasProduct *product, int64_t piece) {
    const BlasMatrices *left = &product->left, *right = &product->right;
    int64_t rows = product->rows, columns = product->columns, depth = product->depth;
    int64_t row_cut = piece % cuts_of(rows), column_cut = piece / cuts_of(rows) % cuts_of(columns);
    int64_t batch = piece / cuts_of(rows) / cuts_of(columns);
    int64_t row = start_of(rows, row_cut), column = start_of(columns, column_cut);
    char *result = line_of(product, &product->result, batch, row);
    Piece operands = {
        .m = (int)(start_of(rows, row_cut + 1) - row),
        .n = (int)(start_of(columns, column_cut + 1) - column),
        .k = (int)depth,
        .c_stride = (int)columns,
        .a = line_of(product, left, batch, row),
        .b = line_of(product, right, batch, column),
        .c = result + column * (int64_t)dtype_size(product->dtype),
        .left = reading_of(rows, depth, left->line_stride, left->step),
        .right = reading_of(columns, depth, right->line_stride, right->step),
    };
    (rows == 1 ? multiply_row : multiply_rows)(blas, product->dtype, operands);
}
