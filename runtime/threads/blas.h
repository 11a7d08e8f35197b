// Matrix products by OpenBLAS, which is loaded on request and runs on its caller's thread alone.
#pragma once

#include "runtime/dtype.h"

typedef struct Blas Blas;

// Loads the system's library, or the file that BATON_BLAS names. Fails if that cannot be done.
const Blas *blas_load(void);

// A batch of matrices. A line is a row of the left side or the result, or a column of the right.
// Strides count elements, and `step` leads along a line.
typedef struct BlasMatrices {
    void *data;
    int64_t batch_stride, line_stride, step;
} BlasMatrices;

// The result is in row-major order, and the other two are as `blas_can_read` asks.
typedef struct BlasProduct {
    DType dtype;
    int64_t batches, rows, columns, depth;
    BlasMatrices left, right, result;
} BlasProduct;

bool blas_can_multiply(DType dtype, int64_t rows, int64_t columns, int64_t depth);
bool blas_can_read(int64_t lines, int64_t depth, int64_t line_stride, int64_t step);

// A product is cut into pieces that may run at once. The cuts follow from its sizes alone, since
// the library's rounding depends on them.
int64_t blas_piece_count(const BlasProduct *product);
void blas_multiply_piece(const Blas *blas, const BlasProduct *product, int64_t piece);
