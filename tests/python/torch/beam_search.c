/* Runs a saved beam search: beam_search MODEL.so WIDTH TOKEN... prints the score and the tokens. */
#include <baton.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static baton_error *error;

static void *checked(const void *result) {
    if (!result) {
        fputs(error->report, stderr);
        exit(1);
    }
    return (void *)result;
}

int main(int count, char **words) {
    int64_t width = atoll(words[2]), length = count - 3;
    int64_t *source = calloc((size_t)length, sizeof *source);
    for (int i = 0; i < length; i++)
        source[i] = atoll(words[3 + i]);
    DLTensor vector = {source, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &length, NULL, 0};
    DLTensor scalar = {&width, {kDLCPU, 0}, 0, {kDLInt, 64, 1}, NULL, NULL, 0};

    baton_model *model = checked(baton_load(words[1], NULL, &error));
    const baton_function *search = checked(baton_find(model, "main", &error));
    baton_value *arguments[] = {checked(baton_tensor(&vector, &error)),
                                checked(baton_tensor(&scalar, &error))};
    baton_value *result = checked(baton_call(search, arguments, 2, NULL, &error));
    baton_value *path = checked(baton_value_part(result, 0, &error));
    baton_value *score = checked(baton_value_part(result, 1, &error));

    printf("%.9g", *(const double *)baton_value_tensor(score)->data);
    const DLTensor *tokens = baton_value_tensor(path);
    for (int64_t i = 0; i < tokens->shape[0]; i++)
        printf(" %" PRId64, ((const int64_t *)tokens->data)[i]);
    putchar('\n');

    baton_value *values[] = {score, path, result, arguments[0], arguments[1]};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        baton_value_free(values[i]);
    baton_model_free(model);
    free(source);
}
