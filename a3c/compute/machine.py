"""Compiles kernels to machine code with llvmlite, and loads that into this process."""

import ctypes
import functools
import hashlib
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from a3c.compute import cache
from a3c.compute.record import Unsupported
from a3c.errors import describe

# Calls one kernel after another, until it meets an entry that has none.
_DRIVER = """
define void @run(ptr %table) nounwind {
start: br label %next
next:
  %entry = phi ptr [%table, %start], [%following, %call]
  %kernel = load ptr, ptr %entry
  %done = icmp eq ptr %kernel, null
  br i1 %done, label %end, label %call
call:
  %following = call ptr %kernel(ptr %entry)
  br label %next
end: ret void
}
"""
_llvm_lock = threading.Lock()


class Cpu(NamedTuple):
    """A processor, by LLVM's names for it and for its instruction sets."""

    name: str
    features: str

    @property
    def lanes(self) -> int:
        """How many float32 numbers go in a vector. On Arm that is a pair of registers."""
        return 16 if "+avx512f" in self.features else 8


@functools.cache
def _llvm() -> Any:
    """Imported when first needed, so that a run that compiles nothing never loads LLVM."""
    try:
        import llvmlite.binding as llvm
    except (ImportError, OSError) as error:
        raise Unsupported(f"llvmlite cannot be loaded ({describe(error)})") from error
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def target_cpu() -> Cpu:
    """This one, unless A3C_CPU names an older one that it can stand in for, such as haswell."""
    if name := os.environ.get("A3C_CPU"):
        return Cpu(name, "")
    try:
        return Cpu(_llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list the features on every system
        return Cpu(_llvm().get_host_cpu_name(), "")


class MachineCode:
    """Kernels that are ready to run. Their `addresses` hold for as long as this object lives."""

    def __init__(self, kernels: Sequence[str], cpu: Cpu) -> None:
        """`kernels` are the bodies of LLVM functions."""
        llvm = _llvm()
        text = _DRIVER + "".join(
            f"define ptr @kernel{n}(ptr %entry) nounwind {{\n{body}\n}}\n"
            for n, body in enumerate(kernels)
        )
        identity = text, cpu, llvm.get_process_triple(), llvm.llvm_version_info
        key = hashlib.sha256(repr(identity).encode()).hexdigest()
        with _llvm_lock:
            try:
                llvm.check_jit_execution()
            except OSError as error:
                raise Unsupported("this system forbids running generated code") from error
            target = llvm.Target.from_triple(llvm.get_process_triple())
            machine = target.create_target_machine(*cpu, opt=1, jit=True)
            if (code := cache.read(key)) is None:
                with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
                    module.triple, module.data_layout = machine.triple, str(machine.target_data)
                    module.verify()
                    code = machine.emit_object(module)
                cache.write(key, code)
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            find = self._engine.get_function_address
            self.addresses: list[int] = [find(f"kernel{n}") for n in range(len(kernels))]
            # Takes the address of a table of kernels and their tensors.
            self.run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(find("run"))
