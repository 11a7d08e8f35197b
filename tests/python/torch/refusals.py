"""Why Baton may refuse a sample of test_opinfo.py, and how often it does among the default ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Refusal:
    words: str  # of the message
    operators: str
    count: int

    def explains(self, operator, message):
        return operator in self.operators.split() and self.words in message


CONVOLUTIONS = (
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution "
    "_convolution _convolution_mode"
)
NORMS = "norm linalg_norm linalg_vector_norm dist cdist _cdist_forward pairwise_distance"
DROPOUTS = "dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout"
MATRIX_POWERS = "matrix_power linalg_matrix_power"

REFUSALS = [
    # Training
    Refusal("dropout is in training mode", f"{DROPOUTS} scaled_dot_product_attention", 28),
    Refusal("RReLU is in training mode", "rrelu", 5),
    Refusal(
        "normalisation is in training mode",
        "batch_norm native_batch_norm _native_batch_norm_legit instance_norm",
        20,
    ),
    # Arguments
    Refusal("the argument `prepend`", "diff", 11),
    Refusal("the argument `append`", "diff", 5),
    Refusal("the argument `sorter`", "searchsorted", 12),
    Refusal("both ceil_mode and divisor_override", "avg_pool2d avg_pool3d", 9),
    Refusal("class indices, without label smoothing", "cross_entropy_loss", 8),
    Refusal("no negative powers", MATRIX_POWERS, 6),
    Refusal("only the Frobenius norm", "linalg_norm", 10),
    Refusal("lacks 'mean'", "scatter_reduce", 24),
    Refusal("takes no dimension", "unique_consecutive", 24),
    # Element types
    Refusal("divisor_override only for floats", "avg_pool2d avg_pool3d", 1),
    Refusal("interpolates only floats", "upsample_bilinear2d upsample_bicubic2d", 29),
    Refusal("must hold floats", "rnn_tanh_cell", 5),
    Refusal("must hold numbers, not bool", MATRIX_POWERS, 1),
    Refusal("of the same width", "view", 7),
    # Sizes and numbers that only the run knows
    Refusal("the kernel size must be a constant", CONVOLUTIONS, 152),
    Refusal("the order of a norm must be a constant", NORMS, 165),
    Refusal("picks the dimension of cross", "cross", 16),
    Refusal(
        "the length of this list must be known",
        "_native_multi_head_attention _transformer_encoder_layer_fwd",
        6,
    ),
    # PyTorch lets a tensor have the wrong rank if it is empty, which here only the run knows.
    Refusal("tensors of different ranks", "cat concat concatenate", 60),
    Refusal("the indices must have rank", "gather", 5),
]
