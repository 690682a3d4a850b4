"""Builds `strida._native`: the cffi module, the runtime, and the kernels per instruction set.

STRIDA_CFLAGS adds compiler flags, and STRIDA_BUILD_DIR names another folder than build/.
STRIDA_EMULATE_AVX512=1 builds the `avx512` kernels from portable 64-byte vectors, so that a CPU
with only AVX2 can test everything in them but simd/avx512.h.
"""

import filecmp
import os
import platform
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import cffi
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SOURCES = Path("csrc")
BUILD = Path(os.environ.get("STRIDA_BUILD_DIR", "build"))
LIMITED_API = "0x030B0000"
EMULATE_AVX512 = os.environ.get("STRIDA_EMULATE_AVX512") == "1"

# No flag here may change a value: results must be the same bits from every compiler.
FLAGS = [
    *("-std=gnu11", "-O3", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wall", "-Wextra"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    *("-fwrapv", "-fno-strict-aliasing", f"-I{SOURCES}"),
    *(["-DSD_EMULATE_AVX512", "-Wno-psabi"] if EMULATE_AVX512 else []),
]
EXTRA_FLAGS = shlex.split(os.environ.get("STRIDA_CFLAGS", ""))

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-DISA_AVX512"]
INSTRUCTION_SETS = {"generic": ["-DVEC_BYTES=16"]}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-DVEC_BYTES=32", "-DISA_AVX2", *AVX2]
    INSTRUCTION_SETS["avx512"] = ["-DVEC_BYTES=64", *(AVX2 if EMULATE_AVX512 else AVX512)]


class Unit(NamedTuple):
    """One object file: a source, and the variant of it that `flags` select."""

    source: Path
    variant: str
    flags: list[str]


def compiler() -> list[str]:
    """The command that compiles."""
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))


def quick_flags() -> list[str]:
    """For x86's `generic` kernels: only CPUs without AVX2 run them, so they get less of the time.

    -O1 would save as much, but crashes GCC 12.
    """
    version = subprocess.run([*compiler(), "--version"], capture_output=True, text=True).stdout
    passes = "expensive-optimizations tree-pre code-hoisting gcse schedule-insns2 tree-vrp"
    passes += " rerun-cse-after-loop cse-follow-jumps peephole2 tree-tail-merge crossjumping"
    is_gcc = "Free Software Foundation" in version
    return ["-O2", *(f"-fno-{name}" for name in passes.split() if is_gcc)]


def dtype_variants(source: Path) -> Iterator[tuple[str, list[str]]]:
    """The builds that a kernel file asks for; see csrc/simd/element.h."""
    request = re.search(r"Built once for each of:(.*?)\*/", source.read_text(), re.DOTALL)
    if not request:
        yield "any", []
        return
    for kind, bits in re.findall(r"([a-z]+)(\d*)", request[1]):
        defines = [
            f"ELEMENT={kind}{bits}",
            f"ELEMENT_BITS={bits or 8}",
            f"ELEMENT_IS_{kind.upper()}",
        ]
        yield kind + bits, [f"-D{define}" for define in defines]


def units(preludes: dict[str, list[str]]) -> Iterator[Unit]:
    """Every object of the extension but cffi's own. `preludes` has flags by instruction set."""
    for source in sorted(SOURCES.glob("kernels/**/*.c")):
        for dtype, defines in dtype_variants(source):
            for isa, flags in INSTRUCTION_SETS.items():
                flags = [f"-DISA_NAME={isa}", *flags, *defines, *preludes.get(isa, ())]
                yield Unit(source, f"{dtype}.{isa}", flags)
    for source in sorted([*SOURCES.glob("runtime/*.c"), *SOURCES.glob("tape/*.c")]):
        yield Unit(source, "baseline", [])
    python = [f"-I{sysconfig.get_path('include')}", f"-DPy_LIMITED_API={LIMITED_API}"]
    for source in sorted(SOURCES.glob("python/*.c")):
        yield Unit(source, "baseline", python)


def exports_header() -> str:
    """The lists that csrc/kernels/table.c is made from: every kernel and every table of loops."""
    kernels, tables = [], []
    for source in sorted(SOURCES.glob("kernels/**/*.c")):
        text = source.read_text()
        kernels += re.findall(r"^const sd_kernel SD_ISA\(sd_(\w+)_kernel\)", text, re.MULTILINE)
        tables += re.findall(r"^const sd_loop SD_ISA\((\w+)\)", text, re.MULTILINE)
        for table in re.findall(r"^#define TABLE (\w+)", text, re.MULTILINE):
            tables += [f"{table}_{dtype}" for dtype, _ in dtype_variants(source)]
    lists = {"KERNELS": kernels, "LOOP_TABLES": tables}
    return "".join(
        f"#define {macro}(X) {' '.join(f'X({name})' for name in names)}\n"
        for macro, names in lists.items()
    )


def write_if_changed(path: Path, text: str) -> None:
    """Leaves the file's time alone otherwise, so that what includes it stays fresh."""
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def is_fresh(target: Path, command: list[str]) -> bool:
    """Whether `command` made `target`, after the last change to anything that it read."""
    try:
        if target.with_suffix(".command").read_text() != shlex.join(command):
            return False
        rule = target.with_suffix(".d").read_text().replace("\\\n", " ")
        built = target.stat().st_mtime_ns
        return all(os.stat(path).st_mtime_ns < built for path in shlex.split(rule)[1:])
    except FileNotFoundError:
        return False


def copy_openblas(package: Path) -> None:
    """Copies OpenBLAS and its licence from the wheel scipy-openblas32, where that is installed.

    Its makers ask for this rather than a dependency. Under a name of our own, tools that look for
    BLAS libraries in a process leave this one's threads to strida.
    """
    try:
        files = metadata.files("scipy-openblas32") or []
    except metadata.PackageNotFoundError:
        print("warning: scipy-openblas32 is not installed, so strida.linalg will lack LAPACK")
        return
    names = {"libscipy_openblas": "libstrida_lapack.so", "LICENSE": "LICENSE.txt"}
    folder = package / "openblas.libs"
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        if file.stem in names:
            source, target = Path(file.locate()), folder / names[file.stem]
            if not target.exists() or not filecmp.cmp(source, target):
                target.unlink(missing_ok=True)  # a running process may have it mapped
                shutil.copy2(source, target)


class BuildNative(build_ext):
    """Compiles the stale objects in parallel, and lets setuptools link them to cffi's module."""

    def run(self) -> None:
        """Builds the extension, and puts LAPACK beside it."""
        super().run()
        copy_openblas(Path(self.get_ext_fullpath("strida._native")).parent)

    def compile(self, source: Path, flags: list[str], target: Path) -> None:
        """Brings one target up to date."""
        command = [*compiler(), *FLAGS, *flags, *EXTRA_FLAGS, "-MMD", "-c", str(source)]
        command += [f"-I{self.objects}", "-o", str(target)]
        if not is_fresh(target, command):
            target.with_suffix(".command").unlink(missing_ok=True)
            if subprocess.run(command).returncode:
                raise CompileError(f"could not compile {source} to {target.name}")
            target.with_suffix(".command").write_text(shlex.join(command))

    def compile_unit(self, unit: Unit) -> str:
        """Brings one object up to date and returns its path."""
        name = ".".join(unit.source.relative_to(SOURCES).with_suffix("").parts)
        target = self.objects / f"{name}.{unit.variant}.o"
        self.compile(unit.source, unit.flags, target)
        return str(target)

    def precompile_intrinsics(self, isa: str) -> list[str]:
        """Flags to read <immintrin.h> precompiled, which takes longer to parse than most files."""
        header = self.objects / f"intrinsics_{isa}.h"
        write_if_changed(header, "#include <immintrin.h>\n")
        self.compile(header, [*INSTRUCTION_SETS[isa], "-xc-header"], header.with_suffix(".h.gch"))
        return ["-include", str(header)]

    def build_extension(self, ext: Extension) -> None:
        """Builds the one extension."""
        # Not under build_temp: pip makes a new one for each editable install.
        self.objects = BUILD / "objects"
        self.objects.mkdir(parents=True, exist_ok=True)
        write_if_changed(self.objects / "exports.h", exports_header())
        ffi = cffi.FFI()
        ffi.cdef((SOURCES / "strida.h").read_text())
        ffi.set_source(ext.name, '#include "runtime/base.h"')
        glue = self.objects / "_native.c"
        ffi.emit_c_code(str(glue))
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            wide = [isa for isa in INSTRUCTION_SETS if isa != "generic"]
            preludes = dict(zip(wide, pool.map(self.precompile_intrinsics, wide), strict=True))
            preludes["generic"] = quick_flags() if wide else []
            ext.extra_objects = ext.depends = list(pool.map(self.compile_unit, units(preludes)))
        finally:
            pool.shutdown(cancel_futures=True)
        ext.sources = [str(glue)]
        super().build_extension(ext)


setup(
    ext_modules=[
        Extension(
            "strida._native",
            sources=[],
            include_dirs=[str(SOURCES)],
            define_macros=[("Py_LIMITED_API", LIMITED_API)],
            libraries=["m", "dl"],
            extra_compile_args=["-g0", *EXTRA_FLAGS],
            extra_link_args=["-pthread", *EXTRA_FLAGS],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildNative},
    options={"build": {"build_base": str(BUILD)}, "bdist_wheel": {"py_limited_api": "cp311"}},
)
