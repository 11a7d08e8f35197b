// What a call leaves behind when it runs into its limit of memory.
#include "runtime/baton_backend.h"
#include "tests/host/host.h"

// Its state is the count of states.
static baton_status count_state(void *context, const baton_subgraph *subgraph, void **state,
                                char *message) {
    (void)subgraph, (void)message;
    ++*(int *)(*state = context);
    return BATON_DONE;
}

static baton_status refuse(void *state, const baton_operands *operands, char *message) {
    (void)state, (void)operands, (void)message;
    return BATON_REFUSED;
}

static void discount_state(void *state) { --*(int *)state; }

TEST(a_backends_states_do_not_pile_up) {
    int states = 0;
    baton_backend backend = {
        BATON_BACKEND_VERSION, "counter",     OPTIONS("tanh"),          .context = &states,
        .set_up = count_state, .run = refuse, .release = discount_state};
    baton_model *plain = load_text(
        "def @main(%x: Tensor[(?), float32]) { sort(tile(tanh(%x), reps=[4000000])) }", NULL);
    baton_model *model = baton_offload(plain, &backend, NULL);
    baton_control *control = baton_control_new(0, 4 << 20, NULL);
    baton_value *x = floats((float[]){1, 2}, 2);
    for (int i = 0; i < 5; i++) {
        baton_error *error = NULL;
        assert_null(baton_call(baton_find(model, "main", NULL), &x, 1, control, &error));
        expect_error(&error, BATON_OUT_OF_MEMORY, "out of memory");
        assert_in_range(states, 0, 1);
    }
    baton_value_free(x);
    baton_control_free(control);
    baton_model_free(model), baton_model_free(plain);
    assert_int_equal(states, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_backends_states_do_not_pile_up),
    };
    return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL);
}
