"""ONNX files: graphs and their scopes, control flow, sequences, printing, and faulty files."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from support import BATON, IS_SANITIZED, CommandTest, floats, sigmoid


def model_of(text, opset=17, **initializers):
    graph = onnx.parser.parse_graph(text)
    graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in initializers.items())
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


class OnnxTest(CommandTest):
    def save(self, model):
        (self.folder / "m.onnx").write_bytes(model.SerializeToString())

    def results(self, model, **inputs):
        """The outputs, on which the interpreter, the VM and the printed text must agree."""
        self.save(model)
        np.savez(self.folder / "in.npz", **inputs)
        (self.folder / "m.relay").write_text(self.baton("print", "m.onnx"))
        runs = []
        for words in (["m.onnx", "--executor", "interp"], ["m.relay", "--jit", "never"]):
            self.baton("run", *words, "--inputs", "in.npz", "--output", "out.npz")
            with np.load(self.folder / "out.npz") as arrays:
                runs.append(list(arrays.values()))
        self.assert_close(*runs)
        return runs[0]

    def assert_close(self, actual, expected):
        self.assertEqual([a.shape for a in actual], [np.shape(e) for e in expected])
        for a, e in zip(actual, expected, strict=True):
            np.testing.assert_allclose(a, e, atol=1e-5, rtol=1e-5)

    def assert_refused(self, model, *words):
        self.save(model)
        first_line = self.baton("check", "m.onnx", status=1).splitlines()[0]
        for word in ("m.onnx", *words):
            self.assertIn(word, first_line)

    def fault(self, model, *inputs):
        self.save(model)
        return self.baton("run", "m.onnx", *(f"--input={i}" for i in inputs), status=1)


class Graphs(OnnxTest):
    def test_inputs_are_parameters_and_initializers_are_not(self):
        self.save(
            model_of(
                "g (float[N,3] x, float[3] w) => (float[N,3] y) { y = Add(x, w) }", w=floats(3)
            )
        )
        self.assertEqual(
            self.baton("check", "m.onnx"),
            "@main: fn (Tensor[(?, 3), float32]) -> Tensor[(?, 3), float32]\n",
        )

    def test_positions_in_column_order_need_no_rank(self):
        model = model_of("""g (float[1,1,2,2] x) => (int64[1,1,1,2] at) {
            y, at = MaxPool<kernel_shape=[2,1], storage_order=1>(x)
        }""")
        model.graph.input[0].type.tensor_type.ClearField("shape")
        x = np.float32([[[[0, 9], [8, 1]]]])
        self.assert_close(self.results(model, x=x), [[[[[1, 2]]]]])

    def test_elements_that_are_listed_and_not_raw(self):
        for dtype in ("float16", "float32", "float64", "int8", "uint16", "int64", "uint32", "bool"):
            values = np.array([1, 0, 3], dtype)
            model = model_of("g () => (float[3] y) { y = Identity(w) }")
            code = numpy_helper.from_array(values).data_type
            model.graph.initializer.append(helper.make_tensor("w", code, [3], values.tolist()))
            self.assert_close(self.results(model), [values])

    def test_nodes_in_any_order(self):
        model = model_of("""g (bool c, float[2] x) => (float[2] y) {
            y = If(c) <then_branch = t () => (float[2] p) { p = Add(q, a) q = Neg(x) },
                       else_branch = e () => (float[2] b) { }>
            b = Neg(a)
            a = Mul(x, x)
        }""")
        self.assert_close(self.results(model, c=True, x=np.float32([2, 3])), [[2, 6]])
        self.assert_close(self.results(model, c=False, x=np.float32([2, 3])), [[-4, -9]])

    def test_a_long_chain_backwards(self):
        model = model_of("g (float v0) => (float v20000) { }")
        model.graph.node.extend(
            helper.make_node("Identity", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(20000))
        )
        self.assert_close(self.results(model, v0=np.float32(2)), [2])

    def test_the_highest_of_two_opsets_counts(self):
        for versions in ((11, 13), (13, 11)):
            model = model_of("g (float[1,2,2] x) => (float[1,2,2] y) { y = Softmax(x) }")
            del model.opset_import[:]
            model.opset_import.extend(map(helper.make_opsetid, ("", "ai.onnx"), versions))
            self.assert_close(self.results(model, x=np.ones((1, 2, 2), "f")), [[[[0.5] * 2] * 2]])

    def test_the_last_initializer_of_a_name_counts(self):
        model = model_of("g () => (float y) { y = Neg(w) }", w=np.array(1, "f"))
        model.graph.initializer.append(numpy_helper.from_array(np.array(2, "f"), "w"))
        self.assert_close(self.results(model), [-2])

    def test_shape_arithmetic_folds(self):
        model = model_of(
            """g (float[N,6] x) => (float[N,2,3] y) {
            shape = Shape(x)
            n = Gather(shape, zero)
            sizes = Concat<axis=0>(n, rest)
            y = Reshape(x, sizes)
        }""",
            zero=np.array([0]),
            rest=np.array([2, 3]),
        )
        self.assert_close(self.results(model, x=floats(4, 6)), [floats(4, 6).reshape(4, 2, 3)])
        text = self.baton("print", "m.onnx")
        self.assertIn("let %y = reshape(%x, newshape=[0, 2, 3]);", text)
        self.assertNotIn("shape_of", text)

    def test_weights_move_to_a_file(self):
        x, w = floats(2, 9), floats(9, 9)
        self.save(model_of("g (float[2,9] x) => (float[2,9] y) { y = MatMul(x, w) }", w=w))
        text = self.baton("print", "m.onnx", "--save-params", "w.safetensors")
        self.assertIn("%w: Tensor[(9, 9), float32]", text)
        self.assertNotIn("meta", text)
        np.save(self.folder / "x.npy", x)
        self.baton(
            "run",
            "main.relay",
            "--params",
            "w.safetensors",
            "--input",
            "x=x.npy",
            "--output",
            "y.npy",
            program=text,
        )
        self.assert_close([np.load(self.folder / "y.npy")], [x @ w])

    def test_the_repl_loads_a_model(self):
        self.save(model_of("g (float[2] x) => (float[2] y) { y = Neg(x) }"))
        self.assertIn("[-1., -2.]", self.baton("repl", input=":load m.onnx\n@main([1f, 2f])\n"))

    def test_a_fault_names_the_node(self):
        model = model_of("g (float[N] a, float[M] b) => (float[N] y) { y = Add(a, b) }")
        model.graph.node[0].name = "joiner"
        report = self.fault(model, "a=[1f, 2f]", "b=[1f, 2f, 3f]")
        self.assertRegex(report, r"^m.onnx:\d+:1: error: add: .*\n.*node 'joiner': y = Add\(a, b\)")

    def with_functions(self, **bodies):
        model = model_of("g (float[2] x) => (float[2] y) { y = local.F0<slope=0.5>(x) }")
        for name, nodes in bodies.items():
            model.functions.append(
                helper.make_function(
                    "local", name, ["a", "unused"], ["b"], nodes, model.opset_import, ["slope"]
                )
            )
        return model

    def test_functions_pass_attributes_on(self):
        def referring(node, name):
            node.attribute.add(name=name, ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
            return [node]

        model = self.with_functions(
            F0=referring(helper.make_node("F1", ["a"], ["b"], domain="local"), "slope"),
            F1=referring(helper.make_node("LeakyRelu", ["a"], ["b"]), "alpha"),
        )
        self.assert_close(self.results(model, x=np.float32([-4, 2])), [[-2, 2]])

    def test_a_function_takes_only_the_attributes_that_it_declares(self):
        model = self.with_functions(F0=[helper.make_node("Neg", ["a"], ["b"])])
        self.assert_close(self.results(model, x=np.float32([-4, 2])), [[4, -2]])
        model.graph.node[0].attribute[0].name = "slant"
        self.assert_refused(model, "attribute slant is not supported")

    def test_a_function_that_calls_itself(self):
        self.assert_refused(
            self.with_functions(F0=[helper.make_node("F0", ["a"], ["b"], domain="local")]),
            "calls itself",
        )

    def test_functions_that_double_at_each_level(self):
        bodies = {
            f"F{i}": [helper.make_node(f"F{i + 1}", ["a"], [out], domain="local") for out in "tb"]
            for i in range(40)
        }
        constant = [helper.make_node("Constant", [], ["b"], value_int=1)]
        self.assert_refused(self.with_functions(**bodies, F40=constant), "too many nodes")


class ControlFlow(OnnxTest):
    def test_branches_of_different_ranks(self):
        model = model_of("""g (bool c, float[2,3] x) => (float[N] y) {
            y = If(c) <then_branch = t () => (float[2,3] a) { a = Neg(x) },
                       else_branch = e () => (float b) { b = ReduceSum<keepdims=0>(x) }>
        }""")
        x = floats(2, 3)
        self.assert_close(self.results(model, c=True, x=x), [-x])
        self.assert_close(self.results(model, c=False, x=x), [x.sum()])

    def test_a_branch_for_other_shapes_faults_only_when_taken(self):
        model = model_of(
            """g (bool c, float[2] x) => (float[2] y) {
            y = If(c) <then_branch = t () => (float[2] a) { a = Add(x, w) },
                       else_branch = e () => (float[2] b) { b = Neg(x) }>
        }""",
            w=floats(3),
        )
        self.assert_close(self.results(model, c=False, x=floats(2)), [-floats(2)])
        self.assertIn("Add in the node that gives 'a'", self.fault(model, "c=True", "x=[1f, 2f]"))

    def test_a_carried_value_grows_until_the_body_stops(self):
        model = model_of(
            """g (int64 n, float[1] x) => (float[N] last, int64[M] sizes) {
            last, sizes = Loop(n, yes, x) <body = b (int64 i, bool c, float[1] x)
                    => (bool more, float[K] longer, int64 size) {
                longer = Concat<axis=0>(x, x)
                size = Size(longer)
                more = Less(size, limit)
            }>
        }""",
            yes=np.array(True),
            limit=np.array(8),
        )
        for iterations, sizes in ((0, []), (2, [2, 4]), (99, [2, 4, 8])):
            self.assert_close(
                self.results(model, n=iterations, x=np.float32([5])),
                [[5] * max(sizes, default=1), sizes],
            )

    def test_a_body_that_lists_its_initializers_as_inputs(self):
        model = model_of(
            """g (int64 n, float x) => (float y) {
            y = Loop(n, yes, x) <body = b (int64 i, bool c, float step, float sum)
                    => (bool c, float next) { next = Add(sum, step) }>
        }""",
            opset=8,
            yes=np.array(True),
        )
        body = model.graph.node[0].attribute[0].g
        body.initializer.append(numpy_helper.from_array(np.array(3, "f"), "step"))
        self.assert_close(self.results(model, n=2, x=np.float32(1)), [7])

    def test_a_scan_of_no_steps_keeps_the_other_sizes(self):
        model = model_of("""g (float[B,1] s, float[T,C,D] x, float[D,E] w)
                => (float[B,D] last, float[T,B,E] y) {
            last, y = Scan(s, x) <num_scan_inputs = 1,
                    body = b (float[B,D] a, float[C,D] v) => (float[B,D] t, float[B,E] u) {
                t = Add(a, v)
                u = MatMul(t, w)
            }>
        }""")
        s, w = floats(2, 1), floats(3, 4)
        for steps in (0, 2):
            x = floats(steps, 1, 3)
            self.assert_close(self.results(model, s=s, x=x, w=w)[1:], [(s + x.cumsum(0)) @ w])

    def test_a_loop_of_no_iterations_keeps_the_other_sizes(self):
        model = model_of(
            """g (int64 n, float[T,B] x, int64[2] pair, int64[R] some)
                => (float[N,B] rows, float[N,2,3] a, float[N,2,3] b) {
            rows, a, b = Loop(n, yes) <body = b (int64 i, bool c)
                    => (bool c, float[B] row, float[2,3] p, float[2,3] q) {
                row = Gather(x, i)
                p = ConstantOfShape(pair)
                q = ConstantOfShape(some)
            }>
        }""",
            yes=np.array(True),
        )
        for n in (0, 2):
            results = self.results(model, n=n, x=floats(n, 5), pair=[2, 3], some=[2, 3])
            self.assert_close(results, [floats(n, 5), np.zeros((n, 2, 3)), np.zeros((n, 2, 3))])

    def test_scan_along_other_axes_and_backwards(self):
        model = model_of("""g (float[2] s, float[2,T] x) => (float[2] last, float[2,T] y) {
            last, y = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1],
                    scan_input_directions = [1], scan_output_axes = [-1],
                    scan_output_directions = [1],
                    body = b (float[2] a, float[2] v) => (float[2] t, float[2] u) {
                t = Add(a, v)
                u = Identity(t)
            }>
        }""")
        s, x = floats(2), floats(2, 5)
        sums = s[:, None] + np.cumsum(x[:, ::-1], axis=1)[:, ::-1]
        self.assert_close(self.results(model, s=s, x=x), [sums[:, 0], sums])

    def test_sequences_of_pieces_that_differ_in_size(self):
        model = model_of(
            """g (float[2,6] x, float[2,4] z, int64 at) => (float[2,N] y, int64 n) {
            pieces = SplitToSequence<axis=1>(x, sizes)
            longer = SequenceInsert(pieces, z, at)
            shorter = SequenceErase(longer)
            y = ConcatFromSequence<axis=-1>(shorter)
            n = SequenceLength(shorter)
        }""",
            sizes=np.array([1, 2, 3]),
        )
        x, z = floats(2, 6), floats(2, 4)
        self.assert_close(
            self.results(model, x=x, z=z, at=-2), [np.hstack([x[:, :1], z, x[:, 1:3]]), 3]
        )
        self.assert_close(self.results(model, x=x, z=z, at=3), [x, 3])
        np.savez(self.folder / "in.npz", x=x, z=z, at=4)
        self.assertIn("out of range", self.baton("run", "m.onnx", "--inputs", "in.npz", status=1))


def lstm_step(fresh, r, r_bias, h, c):
    i, o, f, g = np.split(fresh + h @ r.T + r_bias, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru_step(fresh, r, r_bias, h, c):
    (fz, fr, fh), (rz, rr, rh), (bz, br, bh) = (np.split(a, 3) for a in (fresh, r, r_bias))
    z, reset = sigmoid(fz + rz @ h + bz), sigmoid(fr + rr @ h + br)
    return (1 - z) * np.tanh(fh + rh @ (reset * h) + bh) + z * h, c


class Recurrent(OnnxTest):
    def check_cell(self, operator, gates, step):
        x, lengths = floats(5, 2, 3), np.int32([5, 2])
        w, r, b = floats(2, gates * 4, 3), floats(2, gates * 4, 4), floats(2, gates * 8)
        y, last = np.zeros((5, 2, 2, 4)), np.zeros((2, 2, 4))
        for way, item in np.ndindex(2, 2):
            h = c = np.zeros(4)
            w_bias, r_bias = np.split(b[way], 2)
            for t in range(lengths[item])[:: 1 - 2 * way]:
                h, c = step(w[way] @ x[t, item] + w_bias, r[way], r_bias, h, c)
                y[t, way, item] = last[way, item] = h
        model = model_of(
            f"""g (float[T,B,3] x, int32[B] n) => (float[T,2,B,4] y, float[2,B,4] h) {{
            y, h = {operator}<hidden_size=4, direction="bidirectional">(x, w, r, b, n)
        }}""",
            w=w,
            r=r,
            b=b,
        )
        self.assert_close(self.results(model, x=x, n=lengths), [y, last])

    def test_lstm_both_ways_over_sequences_of_different_lengths(self):
        self.check_cell("LSTM", 4, lstm_step)

    def test_gru_both_ways_over_sequences_of_different_lengths(self):
        self.check_cell("GRU", 3, gru_step)

    def test_no_steps_keep_the_batch_and_the_state(self):
        for operator, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
            model = model_of(
                f"""g (float[T,B,3] x, float[2,C,4] s)
                    => (float y, float h, float z) {{
                y, h = {operator}<hidden_size=4, direction="bidirectional">(x, w, r, , , s)
                flipped = Transpose<perm=[1,0,2]>(x)
                z = {operator}<hidden_size=4, direction="bidirectional", layout=1>(flipped, w, r)
            }}""",
                w=floats(2, gates * 4, 3),
                r=floats(2, gates * 4, 4),
            )
            self.assert_close(
                self.results(model, x=floats(0, 5, 3), s=floats(2, 5, 4)),
                [floats(0, 2, 5, 4), floats(2, 5, 4), floats(5, 0, 2, 4)],
            )


class FaultyFiles(OnnxTest):
    def plain(self):
        return model_of("g (float[3] x) => (float[3] y) { y = Add(x, w) }", w=floats(3))

    def test_all_unsupported_operators_are_listed_at_once(self):
        model = model_of("g (float[3] x) => (float[3] y) { a = Warp(x) y = other.Relu(a) }")
        model.graph.node[0].name = "first"
        self.assert_refused(model, "Warp (node 'first')", "other.Relu (the node that gives 'y')")

    def test_every_truncation(self):
        whole = self.plain().SerializeToString()
        for length in range(len(whole)):
            (self.folder / "m.onnx").write_bytes(whole[:length])
            self.assertIn("m.onnx", self.baton("check", "m.onnx", status=1))

    def test_inconsistent_graphs(self):
        for nodes, words in (
            ("y = Neg(a) a = Neg(y)", "cycle"),
            ("a = Neg(x)", "'y'"),
            ("y = Neg(x) y = Abs(x)", "defined twice"),
            ("y = Add(x)", "input 2 is missing"),
            ("y = Softmax<axis=1.5>(x)", "must be an integer"),
        ):
            self.assert_refused(model_of(f"g (float[3] x) => (float[3] y) {{ {nodes} }}"), words)

    def test_what_a_converter_does_not_read(self):
        for nodes, words in (
            ("y = Relu<leak=0.5>(x)", "attribute leak is not supported"),
            ("y = Cast<to=1, round=1>(x)", "attribute round is not supported"),
            ("y = Elu<alpha=1.0, alpha=2.0>(x)", "alpha is given twice"),
            ("y = Add(x, x, x)", "input 3, 'x', is not supported"),
            ("y = ReduceSum<axes=[0]>(x, x)", "input 2, 'x', is not supported"),
        ):
            self.assert_refused(model_of(f"g (float[3] x) => (float[3] y) {{ {nodes} }}"), words)

    def test_a_tensor_that_claims_more_than_it_holds(self):
        model = self.plain()
        model.graph.initializer[0].dims[0] = 1 << 30
        self.assert_refused(model, "tensor 'w'", "but has 12")

    def test_opsets_outside_the_range(self):
        for opset in (6, 30):
            model = self.plain()
            model.opset_import[0].version = opset
            self.assert_refused(model, f"opset {opset}")

    def test_names_that_are_not_text(self):
        whole = model_of("g (float[3] abc) => (float[3] y) { y = Neg(abc) }").SerializeToString()
        (self.folder / "m.onnx").write_bytes(whole.replace(b"abc", b"a\xffc"))
        report = self.baton("check", "m.onnx", "--error-format", "json", status=1)
        self.assertIn("UTF-8", json.loads(report)["message"])

    def test_messages_nested_very_deeply(self):
        def header(field, length):
            return bytes(
                [field << 3 | 2, *(length >> s & 127 | 128 for s in (0, 7, 14)), length >> 21]
            )

        fields = [7] + [1, 5, 6] * 100_000  # a graph's node's attribute's graph's...
        (self.folder / "m.onnx").write_bytes(
            b"".join(header(f, 5 * (len(fields) - 1 - i)) for i, f in enumerate(fields))
        )
        self.assertIn("nested", self.baton("check", "m.onnx", status=1))

    def test_a_model_that_git_lfs_has_not_fetched(self):
        (self.folder / "m.onnx").write_text("version https://git-lfs.github.com/spec/v1\nsize 3\n")
        self.assertIn("git lfs pull", self.baton("check", "m.onnx", status=1))

    def external(self, location, offset=4):
        model = self.plain()
        tensor = model.graph.initializer[0]
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=location)
        tensor.external_data.add(key="offset", value=str(offset))
        return model

    def test_external_data_comes_from_the_models_folder_alone(self):
        outside = self.folder / "w.bin"
        self.folder /= "model"
        self.folder.mkdir()
        for path in (outside, self.folder / "w.bin"):
            path.write_bytes(np.float32([9, 1, 2, 3]).tobytes())
        (self.folder / "link.bin").symlink_to(outside)
        self.assert_close(self.results(self.external("w.bin"), x=np.ones(3, "f")), [[2, 3, 4]])
        self.assert_refused(self.external("w.bin", offset=8), "ends before")
        for location in ("../w.bin", str(outside), "link.bin"):
            self.assert_refused(self.external(location), "outside the model's folder")

    def test_external_data_in_the_hugging_face_cache(self):
        def link(path, target):
            (cache / path).unlink(missing_ok=True)
            (cache / path).symlink_to(os.path.relpath(cache / target, (cache / path).parent))

        def run(data, status=0):
            link("repo/snapshots/main/onnx/w.bin", data)
            return self.baton(
                "run", "repo/snapshots/main/onnx/m.onnx", "--input=x=[1f, 1f, 1f]", status=status
            )

        cache = self.folder
        for place in ("repo/snapshots/main/onnx", "repo/blobs", "blobs/aa", "blobs/bb", "other"):
            (cache / place).mkdir(parents=True)
        for place in ("repo/blobs", "blobs/aa", "blobs/bb", "other"):
            (cache / place / "data").write_bytes(np.float32([9, 1, 2, 3]).tobytes())
        (cache / "blobs/aa/model").write_bytes(self.external("w.bin").SerializeToString())
        link("repo/blobs/model", "blobs/aa/model")
        link("repo/blobs/shared", "blobs/bb/data")
        link("repo/snapshots/main/onnx/m.onnx", "repo/blobs/model")
        self.assertIn("outside the model's folder", run("repo/blobs/shared", status=1))
        (cache / "blobs/.huggingface-shared-blobs").write_text("1")
        for data in ("repo/blobs/data", "repo/blobs/shared", "blobs/aa/data"):
            self.assertIn("[2., 3., 4.]", run(data))
        self.assertIn("outside the model's folder", run("other/data", status=1))


class LargeFiles(OnnxTest):
    TEXT = """g (int64[N] i) => (float[N,M] y, bool[N] z) {
        x = Gather(table, i)
        h = MatMul(x, w)
        y = Gemm(h, w, b)
        z = Gather(flags, i)
    }"""

    def setUp(self):
        super().setUp()
        self.weights = {
            "table": floats(66000, 128),
            "w": floats(128, 128) / 16,
            "b": floats(128),
            "flags": floats(66000) > 0,
        }
        self.model = model_of(self.TEXT, **self.weights)

    def check(self):
        table, w, b, flags = self.weights.values()
        rows = [0, 65999, 7]
        for mode in ("never", "always"):
            self.baton(
                "run",
                "m.onnx",
                "--input",
                "i=[0i64, 65999i64, 7i64]",
                "--jit",
                mode,
                "--output",
                "out.npz",
            )
            with np.load(self.folder / "out.npz") as arrays:
                self.assert_close(list(arrays.values()), [table[rows] @ w @ w + b, flags[rows]])

    def peak_bytes(self):
        # A child's peak starts at its parent's size, so a small parent stands in between.
        script = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        output = subprocess.check_output(
            [sys.executable, "-c", script, BATON, "check", "m.onnx"], cwd=self.folder
        )
        return 1024 * int(output.split()[-1])

    def test_weights_at_every_alignment(self):
        self.save(model_of("g (float[1] x) => (float[1] y) { y = Relu(x) }"))
        bare = self.peak_bytes()
        for shift in range(4):
            self.model.doc_string = "-" * shift
            self.save(self.model)
            self.check()
            if not IS_SANITIZED:
                self.assertLess(self.peak_bytes() - bare, 1.3 * self.weights["table"].nbytes)

    def test_external_weights(self):
        onnx.save(
            self.model,
            str(self.folder / "m.onnx"),
            save_as_external_data=True,
            location="weights.bin",
        )
        self.check()

    def test_a_loaded_model_does_not_depend_on_its_files(self):
        for is_external in (False, True):
            onnx.save(
                self.model,
                str(self.folder / "m.onnx"),
                save_as_external_data=is_external,
                location="weights.bin",
            )
            with subprocess.Popen(
                [BATON, "repl", "m.onnx"],
                cwd=self.folder,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            ) as repl:
                self.assertIn("@main", repl.stdout.readline())
                for path in self.folder.iterdir():
                    path.write_bytes(b"")
                repl.communicate(":output y.npy @main([65999i64]).0", timeout=120)
            table, w, b, _ = self.weights.values()
            self.assert_close([np.load(self.folder / "y.npy")], [table[[65999]] @ w @ w + b])

    def test_weights_in_nodes(self):
        graph = self.model.graph
        graph.node.insert(
            0, helper.make_node("Constant", [], ["table"], value=graph.initializer.pop(0))
        )
        self.save(self.model)
        self.check()

    def test_products_read_weights_packed_and_where_they_lie(self):
        w = floats(22000, 203) / 256
        self.save(model_of("g (float[N,22000] x) => (float[N,203] y) { y = MatMul(x, w) }", w=w))
        for rows in (2, 51):
            np.save(self.folder / "x.npy", x := floats(rows, 22000))
            self.baton("run", "m.onnx", "--input", "x=x.npy", "--output", "y.npy")
            self.assert_close([np.load(self.folder / "y.npy")], [x.astype("float64") @ w])

    def test_damage(self):
        (self.folder / "m.onnx").write_bytes(self.model.SerializeToString()[:-100])
        self.assertIn("truncated", self.baton("check", "m.onnx", status=1))
        self.model.graph.initializer[0].dims[0] += 1
        self.assert_refused(self.model, "'table'", "needs")
