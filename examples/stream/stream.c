// Prints how likely speech is in each 32 ms of the sound on standard input, with Silero VAD.
//
//     cc stream.c $(pkg-config --cflags --libs baton) -o stream
//     sox talk.wav -t f32 -r 16000 -c 1 - | ./stream silero_vad.onnx
#include <baton.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONTEXT = 64, HOP = 512 }; // the model hears new samples behind the last few old ones

static void *must(const void *result, baton_error *const *error) {
    if (result)
        return (void *)result;
    fputs((*error)->report, stderr);
    exit(1);
}

static baton_value *tensor(void *data, DLDataType dtype, int rank, int64_t *shape) {
    baton_error *error;
    DLTensor view = {data, {kDLCPU, 0}, rank, dtype, shape, NULL, 0};
    return must(baton_tensor(&view, &error), &error);
}

int main(int count, char **words) {
    if (count != 2) {
        fputs("usage: stream silero_vad.onnx < float32 samples at 16000 Hz\n", stderr);
        return 2;
    }
    baton_error *error;
    baton_model *model = must(baton_load(words[1], NULL, &error), &error);
    const baton_function *vad = must(baton_find(model, "main", &error), &error);

    float frame[CONTEXT + HOP] = {0}, state[2 * 128] = {0};
    int64_t rate = 16000;
    DLDataType float32 = {kDLFloat, 32, 1}, int64 = {kDLInt, 64, 1};
    baton_value *arguments[] = {tensor(frame, float32, 2, (int64_t[]){1, CONTEXT + HOP}),
                                tensor(state, float32, 3, (int64_t[]){2, 1, 128}),
                                tensor(&rate, int64, 0, NULL)};
    baton_feed feed = {.output = 1, .input = "state"};
    baton_stream *stream = must(baton_stream_new(vad, arguments, 3, &feed, 1, 0, &error), &error);

    for (size_t got; (got = fread(frame + CONTEXT, sizeof(float), HOP, stdin));) {
        memset(frame + CONTEXT + got, 0, (HOP - got) * sizeof(float));
        const void *inputs[] = {frame, &rate};
        const DLTensor *outputs = must(baton_stream_push(stream, inputs, &error), &error);
        printf("%f\n", *(const float *)outputs[0].data);
        memcpy(frame, frame + HOP, CONTEXT * sizeof(float));
    }
    baton_stream_free(stream);
    for (int i = 0; i < 3; i++)
        baton_value_free(arguments[i]);
    baton_model_free(model);
}
