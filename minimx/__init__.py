"""minimx: a small deep-learning framework with the API of MXNet 1.9.1.

After `import minimx as mx`:

- `mx.nd` (`minimx.ndarray`) and `mx.np` (`minimx.numpy`) have arrays and their operators, and
  `mx.npx` (`minimx.numpy_extension`) adds those of neural networks to the second.
- `minimx.autograd` computes gradients, and `minimx.gluon` has layers, losses, data sets, models
  and the Trainer.
- `mx.sym` (`minimx.symbol`) builds graphs, which `mx.mod` (`minimx.module`) trains on the batches
  of `minimx.io`.
- `minimx.optimizer`, `minimx.metric` and `mx.init` (`minimx.initializer`) serve both ways to train.
"""

import importlib
from typing import TYPE_CHECKING, Any

from . import (
    attribute,
    autograd,
    base,
    context,
    name,
    ndarray,
    ndarray as nd,
    ops,
    random,
    random as rnd,
    util,
)
from .attribute import AttrScope
from .base import MXNetError
from .base.unsupported import missing
from .context import Context, cpu, cpu_pinned, current_context, gpu
from .execution.explain import explain
from .graph.pipeline import without_passes
from .util import (
    is_np_array,
    is_np_shape,
    np_array,
    np_shape,
    set_np_shape,
    use_np,
    use_np_array,
    use_np_shape,
)

if TYPE_CHECKING:
    from . import (
        callback,
        contrib,
        engine,
        error,
        executor,
        executor_manager,
        gluon,
        image,
        image as img,
        initializer,
        initializer as init,
        io,
        kvstore,
        kvstore as kv,
        log,
        lr_scheduler,
        metric,
        model,
        module,
        module as mod,
        monitor,
        monitor as mon,
        numpy_extension,
        numpy_extension as npx,
        onnx,
        operator,
        optimizer,
        profiler,
        recordio,
        registry,
        rnn,
        runtime,
        symbol,
        symbol as sym,
        test_utils,
        visualization,
        visualization as viz,
    )

__version__ = "0.1.0"

__all__ = [
    "AttrScope",
    "Context",
    "MXNetError",
    "alias",
    "attribute",
    "autograd",
    "base",
    "callback",
    "compile",
    "context",
    "contrib",
    "cpu",
    "cpu_pinned",
    "current_context",
    "engine",
    "error",
    "executor",
    "executor_manager",
    "explain",
    "gluon",
    "gpu",
    "image",
    "img",
    "init",
    "initializer",
    "io",
    "is_np_array",
    "is_np_shape",
    "kv",
    "kvstore",
    "log",
    "lr_scheduler",
    "metric",
    "mod",
    "model",
    "module",
    "mon",
    "monitor",
    "name",
    "nd",
    "ndarray",
    "np",
    "np_array",
    "np_shape",
    "npx",
    "numpy",
    "numpy_extension",
    "onnx",
    "operator",
    "ops",
    "optimizer",
    "profiler",
    "random",
    "recordio",
    "registry",
    "rnd",
    "rnn",
    "runtime",
    "set_np_shape",
    "sym",
    "symbol",
    "test_utils",
    "use_np",
    "use_np_array",
    "use_np_shape",
    "util",
    "visualization",
    "viz",
    "without_passes",
]  # fmt: skip

_SHORT = {"img": "image", "init": "initializer", "kv": "kvstore", "mod": "module", "mon": "monitor"}
_SHORT |= {"np": "numpy", "npx": "numpy_extension", "sym": "symbol", "viz": "visualization"}


def alias() -> None:
    """From now on `import mxnet` gives minimx, here and in `multiprocessing`'s workers.

    NumPy gets back `np.int`, `np.float`, `np.bool` and `np.object`, which MXNet's libraries use.
    """
    from .compat.alias import install

    install()


def compile(target: Any) -> Any:
    """A function or a block that runs as a hybridized one does: fused, replayed, one tape entry.

    Its code runs once for each signature, on arrays that have shapes but no elements. The arrays
    that it captures stay live. It is traced again when other Python values that it names change.
    """
    from .gluon.compiled import compile_target

    return compile_target(target)


def __getattr__(member: str) -> Any:
    """The submodules that are not imported above load when they are first used."""
    if member not in __all__:
        raise missing(__name__, member)
    globals()[member] = importlib.import_module(f".{_SHORT.get(member, member)}", __name__)
    return globals()[member]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
