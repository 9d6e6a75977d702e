"""`mx.np` on arrays, and in symbol files that MXNet wrote."""

from __future__ import annotations

from harness.case import Suite
from harness.trial import Trial

suite = Suite("np_arrays")

# Of the module, and two matrices of shape (2, 3).
EXPRESSIONS = {
    "arithmetic": lambda np, a, b: (2 - a) * b / 3 + 1 / (b * b + 1) + a % 2 + 2**a,
    "angles": lambda np, a, b: np.arctan2(a, b) + np.copysign(a, b) + np.arctan2(1, a),
    "rounding": lambda np, a, b: np.around(a, 1) + np.fix(b) + np.nan_to_num(a),
    "comparison": lambda np, a, b: np.logical_not(a > b),
    "where": lambda np, a, b: np.where(a > 0, b, 1) + np.where(a > b, 2, a) + np.where(b > 0, 1, 0),
    "clip": lambda np, a, b: np.clip(a, -0.5, 0.5) + np.clip(b, 0, None) + np.maximum(a, 0.2),
    "reductions": lambda np, a, b: a.sum() + a.mean(0) * b.max(1, keepdims=True) + np.prod(b),
    "argmax": lambda np, a, b: a.argmax(1),
    "any": lambda np, a, b: np.any(a > 0, 0),
    "creation": lambda np, a, b: a + np.eye(2, 3) + np.arange(3) * np.linspace(0, 1, 3),
    "filled": lambda np, a, b: (
        np.full_like(a, 2) + np.ones(3) + np.full(3, 4) * np.logspace(0, 1, 3)
    ),
    "indexing": lambda np, a, b: a[1] + b[1:, 2],
    "take": lambda np, a, b: np.take(a, np.argsort(b)),
    "sort": lambda np, a, b: np.sort(a, 0),
    "axes": lambda np, a, b: np.moveaxis(np.expand_dims(a.T, 1), 0, 2).swapaxes(0, 1).squeeze(),
    "order": lambda np, a, b: np.rot90(np.flip(a) + np.roll(b, 1)).reshape(-1, 2).flatten(),
    "copies": lambda np, a, b: np.tile(a, 2) + np.broadcast_to(b.repeat(2, 1), (2, 2, 6)),
    "concatenate": lambda np, a, b: np.concatenate([a, b], 1),
    "stack": lambda np, a, b: np.stack([a, b], 2),
    **{
        name: lambda np, a, b, name=name: getattr(np, name)([a, b])
        for name in ("hstack", "vstack", "dstack", "column_stack")
    },
    "split": lambda np, a, b: np.split(a, (1,), 1)[1] + np.hsplit(b, 3)[1],
    "diagonals": lambda np, a, b: np.diag(np.tril(a) + 1) + np.diagonal(b, 1),
}


@suite.case(name=EXPRESSIONS, way=["arrays", "from_mxnet"])
def expression(t: Trial, name: str, way: str) -> None:
    mx, function = t.mx, EXPRESSIONS[name]
    with mx.np_shape(True):
        given = {key: t.nd(t.normal((2, 3))) for key in "ab"}
        if way == "arrays":
            with t.ctx:
                result = function(mx.np, *(x.as_np_ndarray() for x in given.values()))
        else:
            symbol = function(mx.sym.np, *(mx.sym.var(key).as_np_ndarray() for key in given))
            loaded = mx.sym.load_json(t.fixture("json", lambda: symbol.tojson().encode()).decode())
            (result,) = loaded.eval(t.ctx, **{key: given[key] for key in loaded.list_arguments()})
        t.expect("result", result)
