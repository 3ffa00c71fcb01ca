"""One phone, through the adb command."""

import logging
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from nnconv.deploy.toolchain import sdk_folders
from nnconv.errors import ExecutionError

log = logging.getLogger(__name__)

_TEMPORARY = PurePosixPath("/data/local/tmp")
# adb may exit with 0 when the cable is pulled, so a command counts only if this follows it.
_MARKER = "nnconv-exit-status:"
_PATIENCE_SECONDS = 30
_SIGNAL_STATUS = 128
_ADVICE = {
    "unauthorized": "unlock it and accept the USB debugging prompt",
    "authorizing": "unlock it and accept the USB debugging prompt",
    "offline": "plug it in again, or run `adb reconnect offline`",
    "no permissions": "add a udev rule for it, and join the group plugdev",
}


class CommandFailed(ExecutionError):
    """A command ran to its end on the phone, and failed."""


class Adb:
    """The device with this serial, or else with ANDROID_SERIAL's, or else the only one."""

    def __init__(self, serial: str | None = None) -> None:
        self._adb = _find_adb()
        self.serial = _choose(self._states(), serial or os.environ.get("ANDROID_SERIAL"))
        self._notices: set[str] = set()

    def shell(self, *words: str | PurePosixPath) -> str:
        """Run one command, each word of which reaches it as it is, and give its output."""
        command = f"{shlex.join(map(str, words))}; echo {_MARKER}$?"
        result = self._call("-s", self.serial, "shell", command, timeout=None)
        output, found, status = result.stdout.rpartition(_MARKER)
        if not (found and status.strip().isdecimal()):
            raise self._lost(result.stderr)
        name = PurePosixPath(words[0]).name
        if (code := int(status)) > _SIGNAL_STATUS:
            raise CommandFailed(f"{name} was ended by signal {code - _SIGNAL_STATUS}")
        if code:
            raise CommandFailed((result.stderr or output).strip() or f"{words[0]} failed")
        self._pass_on_notices(name, result.stderr)
        return output

    def push(self, source: Path, target: PurePosixPath) -> None:
        self._copy("push", str(source), str(target))

    def pull(self, source: PurePosixPath, target: Path) -> None:
        self._copy("pull", str(source), str(target))

    @contextmanager
    def temporary_folder(self) -> Iterator[PurePosixPath]:
        """A new folder on the phone.

        A shell there waits for its input to end, and then removes the folder. That happens even
        if the cable is pulled or this process is killed.
        """
        folder = _TEMPORARY / f"nnconv-{os.urandom(6).hex()}"
        script = f"trap '' HUP PIPE; mkdir {folder} && echo ready && cat; rm -rf {folder}"
        with subprocess.Popen(
            [self._adb, "-s", self.serial, "shell", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,  # Ctrl-C must not end it before it has reported back.
        ) as janitor:
            try:
                answer = janitor.stdout.readline().strip() if janitor.stdout else ""
                if answer != "ready":
                    raise ExecutionError(f"cannot create {folder} on {self.serial}: {answer}")
                yield folder
            finally:
                with suppress(subprocess.TimeoutExpired):
                    janitor.communicate(timeout=_PATIENCE_SECONDS)
                janitor.kill()

    def _pass_on_notices(self, command: str, stderr: str) -> None:
        """Each once, and only the command's own: the linker and drivers write there too."""
        for line in stderr.splitlines():
            speaker, _, notice = line.partition(": ")
            if speaker == command and notice not in self._notices:
                self._notices.add(notice)
                log.warning("on %s: %s", self.serial, notice)

    def _copy(self, verb: str, source: str, target: str) -> None:
        result = self._call("-s", self.serial, verb, source, target, timeout=None)
        # adb prints these errors on stdout.
        errors = [line for line in result.stdout.splitlines() if line.startswith("adb: error: ")]
        if result.returncode or errors:
            reason = " ".join(errors) or (result.stderr + result.stdout).strip()
            if self._states().get(self.serial) != "device":
                raise self._lost(reason)
            raise ExecutionError(f"cannot {verb} {PurePosixPath(source).name}: {reason}")

    def _lost(self, detail: str) -> ExecutionError:
        detail = f" ({detail.strip()})" if detail.strip() else ""
        return ExecutionError(f"the connection to {self.serial} was lost{detail}; check the cable")

    def _states(self) -> dict[str, str]:
        result = self._call("devices", timeout=_PATIENCE_SECONDS)
        if result.returncode:
            raise ExecutionError(f"`adb devices` failed: {result.stderr.strip()}")
        rows = (line.partition("\t") for line in result.stdout.splitlines())
        return {serial: state for serial, _, state in rows if state}

    def _call(self, *words: str, timeout: float | None) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [self._adb, *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise ExecutionError("adb does not answer; try `adb kill-server`") from None
        except OSError as error:
            raise ExecutionError(f"cannot start {self._adb}: {error.strerror}") from error


def _find_adb() -> str:
    tools = os.pathsep.join(str(sdk / "platform-tools") for sdk in sdk_folders())
    if adb := shutil.which("adb") or shutil.which("adb", path=tools):
        return adb
    raise ExecutionError(
        "adb was not found: install Android's platform tools (on Debian, the package adb), "
        "and put it on PATH or set ANDROID_HOME"
    )


def _choose(states: dict[str, str], serial: str | None) -> str:
    if not states:
        raise ExecutionError("no device is connected: plug one in, and turn on USB debugging")
    if not serial and len(states) > 1:
        raise ExecutionError(
            f"several devices are connected: {', '.join(states)}; "
            "choose one with -s or ANDROID_SERIAL"
        )
    serial = serial or next(iter(states))
    if serial not in states:
        raise ExecutionError(f"device {serial} is not connected; adb sees {', '.join(states)}")
    state = states[serial]
    if state != "device":
        advice = next((v for k, v in _ADVICE.items() if state.startswith(k)), "let Android start")
        raise ExecutionError(f"device {serial} is {state}: {advice}")
    return serial
