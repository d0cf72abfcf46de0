"""Sets what LLVM does with a kernel. One that only kernels call is left as a fragment for them to take in.

Numba would optimise each and generate its machine code, and then do both again in every caller above it.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen


class Whole(codegen.JITCodeLibrary):
    """It is optimised once, with its callees. Numba's own rounds serve reference counts, which are off."""

    def _optimize_functions(self, module: Any) -> None:
        """Only shrinks the code, which may be copied many times."""
        engine: Any = self._codegen
        module.data_layout = engine._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_dead_code_elimination_pass()
        passes.run(module, engine._pass_builder())

    def _optimize_final_module(self) -> None:
        engine: Any = self._codegen
        # Most loops run over a dozen trees or fewer fields, which is too short to gain from unrolling.
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization = True, False
        options.loop_unrolling = options.loop_interleaving = False
        builder = binding.create_pass_builder(engine._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class Fragment(Whole):
    def _optimize_final_module(self) -> None:
        """Sets the linked code aside, and leaves the machine only the globals that Numba writes to."""
        whole: Any = self._final_module
        for function in whole.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        names = [one.name for one in whole.global_variables if one.name.startswith("_ZN08NumbaEnv")]
        stub = binding.parse_assembly("\n".join(f'@"{name}" = common global ptr null' for name in names))
        stub.triple, stub.data_layout, stub.name = whole.triple, whole.data_layout, whole.name
        self._shared_module, self._final_module = whole, stub
