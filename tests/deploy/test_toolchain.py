import re

import pytest

from nnconv import ExecutionError
from nnconv.deploy import toolchain
from tests.conftest import need_module, need_program
from tests.deploy.tools import succeed

VARIABLES = (
    "ANDROID_NDK_HOME",
    "ANDROID_NDK_ROOT",
    "ANDROID_NDK",
    "ANDROID_HOME",
    "ANDROID_SDK_ROOT",
)


@pytest.fixture(autouse=True)
def no_ndk(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(toolchain, "_USUAL_SDK_FOLDERS", ())


@pytest.mark.parametrize(
    ("abi", "machine", "linker"),
    [
        ("arm64-v8a", "AArch64", "linker64"),
        ("armeabi-v7a", "ARM", "linker"),
        pytest.param("x86_64", "Advanced Micro Devices X86-64", "linker64", marks=pytest.mark.slow),
        pytest.param("x86", "Intel 80386", "linker", marks=pytest.mark.slow),
    ],
)
def test_zig_builds_an_android_executable(tmp_path, abi, machine, linker):
    need_module("ziglang")
    runner = toolchain.build_runner(abi, tmp_path)
    elf = succeed(need_program("readelf"), "-hldW", "--dyn-syms", runner, LC_ALL="C")
    assert re.search(rf"Machine: +{machine}\n", elf)
    assert re.search(r"Type: +DYN", elf)
    assert f"interpreter: /system/bin/{linker}]" in elf
    assert set(re.findall(r"Shared library: \[(.*)\]", elf)) == {"libc.so", "libdl.so"}
    assert "hard-float" not in elf and "TEXTREL" not in elf and "PATH" not in elf
    imported = set(re.findall(r" UND (\S+)", elf))
    assert {"__libc_init", "__errno", "dlopen", "mmap64"} <= imported
    assert imported <= {name for names in toolchain.bionic_symbols().values() for name in names}


def test_the_newest_ndk_of_an_sdk_is_preferred_to_zig(tmp_path, monkeypatch):
    for version in "9.0.1", "26.1.5":
        clang = tmp_path / "ndk" / version / "toolchains/llvm/prebuilt/linux-x86_64/bin/clang"
        clang.parent.mkdir(parents=True)
        clang.write_text(f'#!/bin/sh\necho {version} "$1" >&2; exit 1\n')
        clang.chmod(0o755)
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path))
    with pytest.raises(ExecutionError, match=r"26\.1\.5 --target=armv7a-linux-androideabi27"):
        toolchain.build_runner("armeabi-v7a", tmp_path)


def test_with_no_compiler_or_an_unknown_abi_the_ways_out_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(toolchain, "find_spec", lambda name: None)
    with pytest.raises(ExecutionError, match=r"\[deploy\] extra.*ANDROID_NDK_HOME.*--runner"):
        toolchain.build_runner("arm64-v8a", tmp_path)
    with pytest.raises(ExecutionError, match=r"'riscv64'.*--runner"):
        toolchain.build_runner("riscv64", tmp_path)
