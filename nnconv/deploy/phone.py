"""A phone with nnconv-run on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from nnconv.deploy.adb import Adb
from nnconv.deploy.remote import PhoneSession, Workspace
from nnconv.deploy.toolchain import ABIS, build_runner
from nnconv.errors import ExecutionError, InputError
from nnconv.program.model import Program
from nnconv.spec.enums import DeviceType, FeatureLevel


class PhoneDevice(NamedTuple):
    name: str
    type: DeviceType
    version: str
    feature_level: int


class Phone:
    """Made by `connect`."""

    def __init__(self, name: str, abi: str, api_level: int, workspace: Workspace) -> None:
        self.name, self.abi, self.api_level = name, abi, api_level
        self._workspace = workspace

    def __str__(self) -> str:
        return f"{self.name} ({self.abi}, API level {self.api_level})"

    def devices(self, library: str | os.PathLike[str] | None = None) -> list[PhoneDevice]:
        """Empty below API level 29, where NNAPI does not tell. `library` is a path on the phone."""
        flags = ["--library", Path(library).as_posix()] if library else []
        rows = self._workspace.run("--devices", *flags)
        return [
            PhoneDevice(name, DeviceType[kind.upper()], " ".join(version), int(level))
            for name, kind, level, *version in rows["device"]
        ]

    def session(self, program: Program, **options: Any) -> PhoneSession:
        """Takes the keywords of `Session`."""
        return PhoneSession(self._workspace, program, **options)


@contextmanager
def connect(
    serial: str | None = None, runner: str | os.PathLike[str] | None = None
) -> Iterator[Phone]:
    """Put nnconv-run on a phone, built for it unless `runner` is given, and remove all after."""
    if runner is not None and not Path(runner).is_file():
        raise InputError(f"the runner {os.fspath(runner)} is not a file")
    adb = Adb(serial)
    name, abis, level = (
        adb.shell("getprop", key).strip()
        for key in ("ro.product.model", "ro.product.cpu.abilist", "ro.build.version.sdk")
    )
    if not level.isdecimal() or int(level) < FeatureLevel.FL1.api_level:
        raise ExecutionError(
            f"{adb.serial} has API level {level or 'unknown'}, and NNAPI came with 27 (Android 8.1)"
        )
    abi = next((abi for abi in abis.split(",") if abi in ABIS), abis)
    with TemporaryDirectory() as scratch:
        built = Path(runner).resolve() if runner else build_runner(abi, Path(scratch))
        with adb.temporary_folder() as folder:
            workspace = Workspace(adb, Path(scratch), folder, built)
            yield Phone(name or adb.serial, abi, int(level), workspace)
