"""LLVM's text as machine code for this processor, through llvmlite."""

import ctypes
import os
import threading
from typing import Any

from ..base.cache import unique
from ..base.errors import MXNetError
from ..base.forking import at_fork

_lock = threading.RLock()
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Compiler:
    """A JIT for this processor, or for the one that MINIMX_CPU_TARGET names, as "x86-64-v3"."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._llvm, self._addresses = llvm, dict[str, int]()
        chosen = os.environ.get("MINIMX_CPU_TARGET")
        self.processor: str = chosen or llvm.get_host_cpu_name()
        features = "" if chosen else llvm.get_host_cpu_features().flatten()
        # On NEON, two vectors at a time keep its pipelines full.
        self.lanes = 16 if "+avx512f" in features or chosen == "x86-64-v4" else 8
        target = llvm.Target.from_triple(llvm.get_process_triple())
        self._machine = target.create_target_machine(self.processor, features, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine)
        self.version = ".".join(map(str, llvm.llvm_version_info))

    def add_symbol(self, name: str, function: Any) -> None:
        self._llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)

    def address(self, text: str, name: str = "run") -> int:
        """The address of the function `name` in a module of LLVM IR, which is compiled once."""
        with _lock:
            if text + name not in self._addresses:
                own = f"{name}{len(self._addresses)}"
                module = self._llvm.parse_assembly(text.replace(f"@{name}(", f"@{own}("))
                module.verify()
                self._optimize(module)
                self._engine.add_module(module)
                self._engine.finalize_object()
                self._addresses[text + name] = self._engine.get_function_address(own)
            return self._addresses[text + name]

    def _optimize(self, module: Any) -> None:
        """A few quick passes suffice, since the printer has vectorized and hoisted already."""
        passes = self._llvm.create_new_module_pass_manager()
        for name in ("sroa", "instruction_combine", "simplify_cfg", "loop_rotate"):
            getattr(passes, f"add_{name}_pass")()
        options = self._llvm.create_pipeline_tuning_options()
        passes.run(module, self._llvm.create_pass_builder(self._machine, options))

    @property
    def compiled(self) -> int:
        return len(self._addresses)


@unique
def load() -> Compiler | str:
    """The compiler, or why there is none."""
    try:
        with _lock:
            return Compiler()
    except (ImportError, OSError) as error:
        return f"llvmlite cannot be loaded: {error}"


def compiler() -> Compiler:
    found = load()
    if isinstance(found, str):
        raise MXNetError(found)
    return found
