"""What the language takes over from numpy means the same, however much the types say."""

import itertools
import unittest

import baton
import numpy as np
from numpy.testing import assert_allclose

RANDOM = np.random.default_rng(1)


def signatures(arrays):
    """Parameters with known sizes, with unknown ones, and with unknown ranks."""
    for spell in (str, lambda shape: f"({'?, ' * len(shape)})", lambda _: "?"):
        yield ", ".join(
            f"%x{i}: Tensor[{spell(array.shape)}, float64]" for i, array in enumerate(arrays)
        )


class LikeNumpy(unittest.TestCase):
    def check(self, expressions, arrays, wanted):
        for signature in signatures(arrays):
            model = baton.parse(f"def @main({signature}) {{ ({', '.join(expressions)},) }}")
            for expression, found, right in zip(expressions, model(*arrays), wanted, strict=True):
                with self.subTest(expression=expression, signature=signature):
                    self.assertEqual(np.shape(found), np.shape(right))
                    assert_allclose(found, right, atol=1e-9)

    def test_subscripts(self):
        x = RANDOM.normal(size=(2, 3, 4))
        runs = [
            ", ".join(items)
            for count in (1, 2, 3, 4)
            for items in itertools.product(["None", "...", "1", "1:", "[1, 0]"], repeat=count)
            if max(items.count("..."), items.count("[1, 0]")) <= 1
            and count - items.count("None") - items.count("...") <= x.ndim
        ]
        wanted = [eval(f"x[{run}]", {"x": x}) for run in runs]
        self.check([f"%x0[{run}]" for run in runs], [x], wanted)

    def test_einsum(self):
        for equation, *shapes in [
            ("bqhd,bkhd->bhqk", (2, 3, 4, 5), (2, 6, 4, 5)),
            ("abcd,cdef->feba", (2, 3, 4, 2), (4, 2, 5, 1)),
            ("dca,cdb", (2, 3, 4), (3, 2, 5)),
            ("...ij,...j", (2, 1, 3, 4), (5, 4)),
            ("i...,i...->...", (3, 2, 1), (3, 4)),
            ("bi,ijk,bj->bk", (2, 3), (3, 4, 5), (2, 4)),
            ("ij,jk->ik", (2, 1), (3, 4)),
            ("ij,jk", (2, 0), (0, 4)),
            ("iji,jj,k->kj", (3, 2, 3), (2, 2), (4,)),
            (",Ba", (), (2, 3)),
        ]:
            arrays = [RANDOM.normal(size=shape) for shape in shapes]
            operands = "".join(f"%x{i}, " for i in range(len(arrays)))
            call = f'einsum(({operands}), equation="{equation}")'
            self.check([call], arrays, [np.einsum(equation, *arrays)])

    def test_products_and_systems(self):
        a, b, v = (RANDOM.normal(size=shape) for shape in [(2, 1, 5, 5), (3, 5, 2), 5])
        square = a @ a.swapaxes(-1, -2) + np.eye(5)
        cases = {
            "nn.matmul(%x0, %x2)": a @ v,
            "nn.matmul(%x2, %x1)": v @ b,
            "solve(%x0, %x1)": np.linalg.inv(a) @ b,
            "solve(%x0, %x2)": np.linalg.inv(a) @ v,
            "inverse(%x0)": np.linalg.inv(a),
            "cholesky(%x3)": np.linalg.cholesky(square),
        }
        self.check(list(cases), [a, b, v, square], cases.values())
