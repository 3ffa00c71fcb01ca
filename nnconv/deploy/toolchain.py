"""Build nnconv-run for a phone: with the NDK where there is one, and otherwise with zig."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from nnconv.deploy.project import TEMPLATE
from nnconv.errors import ExecutionError

_SOURCES = (TEMPLATE / "nnconv.c", TEMPLATE / "run.c")
_BIONIC = Path(__file__).with_name("bionic")
_SYSTEM_HEADERS = (
    *("dlfcn.h", "errno.h", "fcntl.h", "stdio.h", "stdlib.h", "string.h", "time.h", "unistd.h"),
    *("sys/mman.h", "sys/stat.h"),
)
_USUAL_SDK_FOLDERS = ("Android/Sdk", "Library/Android/sdk", "AppData/Local/Android/Sdk")
_FIRST_API_LEVEL = 27
_FLAGS = ("-O2", "-fPIE", "-pie", "-s", "-Wl,-z,max-page-size=16384")


class Abi(NamedTuple):
    clang_target: str
    zig_target: str
    zig_cpu: str = "baseline"


ABIS = {
    "arm64-v8a": Abi("aarch64-linux-android", "aarch64-linux-android"),
    "armeabi-v7a": Abi("armv7a-linux-androideabi", "arm-linux-androideabi", "generic+v7a+vfp3d16"),
    "x86_64": Abi("x86_64-linux-android", "x86_64-linux-android"),
    "x86": Abi("i686-linux-android", "x86-linux-android"),
}


def build_runner(abi: str, folder: Path) -> Path:
    """Build in `folder`, and give the executable's path."""
    if abi not in ABIS:
        raise ExecutionError(
            f"cannot build for the ABI {abi!r}, only for {', '.join(ABIS)}; "
            "build nnconv-run from `nnconv deploy --project`, and pass it with --runner"
        )
    runner = folder / "nnconv-run"
    if clang := find_ndk_clang():
        target = f"--target={ABIS[abi].clang_target}{_FIRST_API_LEVEL}"
        _compile([clang, target, *_FLAGS, *_SOURCES, "-ldl", "-o", runner])
    elif find_spec("ziglang"):
        _build_with_zig(ABIS[abi], folder, runner)
    else:
        raise ExecutionError(
            "there is no compiler for Android: install nnconv's [deploy] extra, "
            "set ANDROID_NDK_HOME to an NDK, or pass a built nnconv-run with --runner"
        )
    return runner


def find_ndk_clang() -> Path | None:
    """The compiler of the NDK that the environment names, or else of an SDK's newest one."""
    ndks = _folders_named_by("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK")
    for sdk in sdk_folders():
        ndks += sorted(sdk.glob("ndk/*"), key=_version, reverse=True)
    compilers = (
        path
        for ndk in ndks
        for name in ("clang", "clang.exe")
        for path in ndk.glob(f"toolchains/llvm/prebuilt/*/bin/{name}")
    )
    return next(compilers, None)


def sdk_folders() -> list[Path]:
    """Where the environment, or else Android Studio, puts the SDK."""
    usual = [Path.home() / folder for folder in _USUAL_SDK_FOLDERS]
    return _folders_named_by("ANDROID_HOME", "ANDROID_SDK_ROOT") + usual


def _folders_named_by(*variables: str) -> list[Path]:
    return [Path(value) for name in variables if (value := os.environ.get(name))]


def _version(ndk: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", ndk.name)]


def _build_with_zig(abi: Abi, folder: Path, runner: Path) -> None:
    """zig has neither Android's headers nor its libraries, so both are made from bionic.h."""
    include = folder / "include"
    for header in _SYSTEM_HEADERS:
        (include / header).parent.mkdir(parents=True, exist_ok=True)
        (include / header).write_text('#include "bionic.h"\n')
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", abi.zig_target, f"-mcpu={abi.zig_cpu}"]
    zig += ["-ffreestanding", "-nostdlib", "-fno-stack-protector"]
    stubs = []
    for library, symbols in bionic_symbols().items():
        source, stub = folder / f"{library}.c", folder / library
        source.write_text("".join(_stub_of(*symbol) for symbol in symbols.items()))
        _compile([*zig, "-O2", "-w", "-shared", f"-Wl,-soname,{library}", source, "-o", stub])
        stubs.append(stub)
    linker = "/system/bin/linker64" if "64" in abi.zig_target else "/system/bin/linker"
    inputs: list[str | Path] = [f"-I{include}", f"-I{_BIONIC}", _BIONIC / "start.c", *_SOURCES]
    link = ["-rtlib=compiler-rt", f"-Wl,--dynamic-linker={linker}"]
    _compile([*zig, *_FLAGS, *inputs, *stubs, *link, "-o", runner])


def bionic_symbols() -> dict[str, dict[str, bool]]:
    """For each library, the symbols that the runner may import, and whether each is a function."""
    libraries: dict[str, dict[str, bool]] = {}
    declarations = (_BIONIC / "bionic.h").read_text()
    for library, name, after in re.findall(r"^(LIB\w+) [^(;]*?(\w+)([(;])", declarations, re.M):
        libraries.setdefault(f"{library.lower()}.so", {})[name] = after == "("
    return libraries


def _stub_of(name: str, is_function: bool) -> str:
    return f"void {name}(void) {{}}\n" if is_function else f"void *{name} = 0;\n"


def _compile(command: Sequence[str | Path]) -> None:
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise ExecutionError(f"cannot start {command[0]}: {error.strerror}") from error
    if result.returncode:
        raise ExecutionError(f"cannot build nnconv-run:\n{result.stderr.strip()}")
