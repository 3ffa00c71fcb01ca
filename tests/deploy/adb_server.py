"""A private adb server, to which tests connect stand-in phones."""

import os
import socket
from contextlib import contextmanager, suppress

import pytest

from tests.conftest import need_program
from tests.deploy.daemon import Daemon
from tests.deploy.tools import succeed


def free_port():
    """Below the ephemeral ports: on one of those, adb's first try can connect to itself."""
    for port in range(20_000 + os.getpid() % 10_000, 32_768):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    pytest.fail("no port is free")


@contextmanager
def adb_server(tmp_path_factory, monkeypatch):
    """It looks for nothing by itself. Gives a way to connect a phone."""
    adb = need_program("adb")
    port = free_port()
    for name in "ADB_MDNS", "ADB_USB", "ADB_EMU":
        monkeypatch.setenv(name, "0")
    for name in "ANDROID_SERIAL", "ADB_SERVER_SOCKET", "ANDROID_ADB_SERVER_ADDRESS":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(port))
    home = tmp_path_factory.getbasetemp() / "adb-home"
    home.mkdir(exist_ok=True)
    succeed(adb, "start-server", HOME=home)
    daemons = []

    def plug(library, **options):
        daemons.append(Daemon(tmp_path_factory.mktemp("phone"), library, **options))
        succeed(adb, "connect", daemons[-1].serial)
        return daemons[-1]

    try:
        yield plug
    finally:
        succeed(adb, "kill-server")
        for daemon in daemons:
            daemon.unplug()
    for daemon in daemons:
        for shell in daemon.shells:
            shell.wait(60)
        assert not list(daemon.storage.iterdir())
