"""Build the Cython engine once for each instruction set.

The kernels are inline functions in .pxd files, so that each build compiles its own copy
and vectorises it for its own instruction set.

Environment variables, for tests and packagers:

SKLEARN_EXPRBM_OPENMP=0       build without OpenMP
SKLEARN_EXPRBM_BUILD=avx2     build these sets only (comma-separated), and the baseline
"""

import os
import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

COMPILED = Path("sklearn_exprbm/_engine/compiled")
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = ["-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw"]
WIDE_SETS = {
    "avx2": AVX2,
    "avx512": [*AVX2, *AVX512, "-mprefer-vector-width=512"],
}
# These let square roots, selections and loops with an int index vectorise. None lets
# the compiler reorder a sum.
OPTIMISE = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
# The engine is one large unit, in which GCC runs out of its allowance for inlining. A
# loop that then has to call exp, say, is no longer vectorised.
OPTIMISE += ["--param=inline-unit-growth=200"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
OPENMP_PROBE = "#include <omp.h>\nint probe(void) { return omp_get_max_threads(); }\n"


def instruction_sets() -> dict[str, list[str]]:
    """Return the compiler flags of each build. MSVC and Arm have only a baseline."""
    is_x86 = sysconfig.get_platform().endswith("x86_64")
    wanted = os.environ.get("SKLEARN_EXPRBM_BUILD", ",".join(WIDE_SETS)).split(",")
    wide = {name: flags for name, flags in WIDE_SETS.items() if name in wanted}
    return {"baseline": [], **(wide if is_x86 else {})}


def extensions() -> list[Extension]:
    """Return the one source under the name of each instruction set."""
    return [
        Extension(
            ".".join([*COMPILED.parts, name]),
            [(COMPILED / "kernels.pyx").as_posix()],
            include_dirs=[COMPILED.as_posix()],
            extra_compile_args=list(flags),
        )
        for name, flags in instruction_sets().items()
    ]


def translate(module: Extension) -> list[str]:
    """Turn a module's Cython into C."""
    (translated,) = cythonize(
        Extension(module.name, module.sources, include_dirs=module.include_dirs),
        build_dir=f"build/{module.name.rpartition('.')[2]}",
        compiler_directives=DIRECTIVES,
        force=True,
    )
    return translated.sources


class BuildEngine(build_ext):
    """Add the flags that depend on the compiler."""

    def build_extensions(self) -> None:
        """Translate and compile, with OpenMP if the compiler has it."""
        is_msvc = self.compiler.compiler_type == "msvc"
        compile_flags, link_flags = self.openmp_flags(is_msvc)
        for module in self.extensions:
            module.extra_compile_args += compile_flags + ([] if is_msvc else OPTIMISE)
            module.extra_link_args += link_flags
            module.sources = translate(module)
        self.parallel = self.parallel or True
        self.force = True  # setuptools would not notice a change of flags or headers.
        super().build_extensions()

    def openmp_flags(self, is_msvc: bool) -> tuple[list[str], list[str]]:
        """Find the flags with which a small OpenMP library builds, if any."""
        if os.environ.get("SKLEARN_EXPRBM_OPENMP") == "0":
            return [], []
        candidates = [(["/openmp"], [])] if is_msvc else [(["-fopenmp"], ["-fopenmp"])]
        if sys.platform == "darwin":
            candidates.append((["-Xpreprocessor", "-fopenmp"], ["-lomp"]))
        for compile_flags, link_flags in candidates:
            if self.builds(compile_flags, link_flags):
                return compile_flags, link_flags
        warnings.warn(
            "The compiler has no OpenMP, so sklearn-exprbm will run on one thread.",
            stacklevel=1,
        )
        return [], []

    def builds(self, compile_flags: list[str], link_flags: list[str]) -> bool:
        """Tell whether the probe compiles and links."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(OPENMP_PROBE)
            try:
                objects = self.compiler.compile(
                    [str(source)], output_dir=folder, extra_postargs=compile_flags
                )
                self.compiler.link_shared_lib(
                    objects, "probe", output_dir=folder, extra_postargs=link_flags
                )
            except (CompileError, LinkError):
                return False
        return True


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildEngine})
