// One node of the JSON, as oneDNN thinks of it: a product, then perhaps a bias and an activation.
#pragma once

#include <dnnl.h>
#include <jansson.h>
#include <stdbool.h>

#if DNNL_VERSION_MAJOR != 2
#error "this plug-in is written for oneDNN 2"
#endif

enum { SPATIAL_LIMIT = 3, RANK_LIMIT = 2 + SPATIAL_LIMIT, NO_TENSOR = -1 };

typedef struct Operand {
    int tensor; // its number in the JSON, or NO_TENSOR
    int rank;
    // Of a convolution's: for each axis in oneDNN's order (NCHW or OIHW), the tensor's own axis.
    int axes[RANK_LIMIT];
} Operand;

typedef enum Padding { PADDING_GIVEN, PADDING_SAME_UPPER, PADDING_SAME_LOWER } Padding;

typedef struct Layer {
    int spatial_rank; // 0 for nn.dense
    Operand data, weight, bias, result;
    dnnl_dim_t groups;
    dnnl_dims_t strides, gaps, before, after; // a gap is the dilation less one
    Padding padding;
    dnnl_alg_kind_t activation; // or dnnl_alg_kind_undef
    float slope;
    // oneDNN's own relu and clip turn a NaN into a number, so the plug-in does those.
    bool is_clamped;
    float low, high;
} Layer;

// Returns false if oneDNN cannot run that node of the subgraph as one primitive.
bool layer_read(Layer *layer, const json_t *subgraph, size_t node);
