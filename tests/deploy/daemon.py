"""A stand-in for a phone's adbd, on loopback: the shell (version 2) and sync services.

Commands run on this machine, with /data/local/tmp standing for a folder of the test's.
"""

import os
import queue
import shlex
import signal
import socket
import struct
import subprocess
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

HEADER = struct.Struct("<4sIIIII")
PACKET = struct.Struct("<BI")
SYNC = struct.Struct("<4sI")
PROTOCOL_VERSION, PIECE = 0x01000001, 1 << 16
STDIN, STDOUT, STDERR, EXIT = range(4)


def in_background(function, *arguments):
    def work():
        with suppress(OSError, EOFError):
            function(*arguments)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


class Stream:
    def __init__(self, daemon, ours, theirs):
        self._daemon, self._ids = daemon, (ours, theirs)
        self.arrivals, self.may_write = queue.Queue(), threading.Semaphore()
        self._unread, self.closed = b"", False

    def read(self, size):
        while len(self._unread) < size:
            if (data := self.arrivals.get()) is None:
                raise EOFError
            self._unread += data
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def write(self, data):
        if not self.closed and self.may_write.acquire():
            self.send(b"WRTE", data)

    def send(self, command, data=b""):
        self._daemon.send(command, *self._ids, data)

    def end(self):
        self.closed = True
        self.arrivals.put(None)
        self.may_write.release(3)


class Daemon:
    """`unplug_at` is a text in a command or a pushed path, at which the cable is pulled."""

    def __init__(self, folder, library, *, authorized=True):
        self.storage = folder / "storage"
        self.storage.mkdir(parents=True)
        self.library, self.authorized = library, authorized
        self.properties = {
            "ro.product.model": "Stand-in",
            "ro.product.cpu.abilist": "arm64-v8a,armeabi-v7a",
            "ro.build.version.sdk": "33",
        }
        self.unplug_at, self.full, self.commands, self.shells = None, False, [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.serial = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._connection, self._streams, self._sending = None, {}, threading.Lock()
        in_background(self._serve)

    def unplug(self):
        for end in filter(None, (self._listener, self._connection)):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        for stream in list(self._streams.values()):
            stream.end()

    def send(self, command, first, second, data=b""):
        magic = int.from_bytes(command, "little") ^ 0xFFFFFFFF
        with self._sending:
            self._connection.sendall(
                HEADER.pack(command, first, second, len(data), 0, magic) + data
            )

    def _serve(self):
        self._connection, _ = self._listener.accept()
        self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        numbers = count(1)
        with self._connection.makefile("rb") as wire:
            while len(header := wire.read(HEADER.size)) == HEADER.size:
                command, theirs, ours, length, _, _ = HEADER.unpack(header)
                data, stream = wire.read(length), self._streams.get(ours)
                if command == b"CNXN" and self.authorized:
                    self.send(b"CNXN", PROTOCOL_VERSION, 4 * PIECE, b"device::features=shell_v2")
                elif command == b"CNXN" or (command == b"AUTH" and theirs == 2):
                    # No signature is accepted, so adb ends by offering its key for approval.
                    self.send(b"AUTH", 1, 0, bytes(20))
                elif command == b"OPEN":
                    number = next(numbers)
                    stream = self._streams[number] = Stream(self, number, theirs)
                    stream.send(b"OKAY")
                    in_background(self._open, stream, data.rstrip(b"\0").decode())
                elif stream and command == b"WRTE":
                    stream.send(b"OKAY")
                    stream.arrivals.put(data)
                elif stream and command == b"OKAY":
                    stream.may_write.release()
                elif stream and command == b"CLSE":
                    stream.end()
        self.unplug()

    def _local(self, text):
        if self.unplug_at and self.unplug_at in text:
            self.unplug()
            raise EOFError
        return text.replace("/data/local/tmp", str(self.storage))

    def _open(self, stream, service):
        name, _, command = service.partition(":")
        self._sync(stream) if name == "sync" else self._shell(stream, command)
        stream.send(b"CLSE")

    def _shell(self, stream, command):
        self.commands.append(command)
        cases = "".join(f"{key}) echo {shlex.quote(v)};; " for key, v in self.properties.items())
        script = f"getprop() {{ case $1 in {cases} esac; }}; {self._local(command)}"
        environment = {**os.environ, "LD_LIBRARY_PATH": str(self.library.parent)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(["sh", "-c", script], env=environment, bufsize=0, **pipes) as shell:
            self.shells.append(shell)
            in_background(self._feed, stream, shell)
            errors = in_background(self._forward, stream, STDERR, shell.stderr)
            self._forward(stream, STDOUT, shell.stdout)
            errors.join()
            stream.write(PACKET.pack(EXIT, 1) + bytes([shell.wait() & 255]))

    def _feed(self, stream, shell):
        """As adbd does when a stream closes: hang up on the shell, and close its input."""
        try:
            while True:
                kind, size = PACKET.unpack(stream.read(PACKET.size))
                data = stream.read(size)
                shell.stdin.write(data) if kind == STDIN else shell.stdin.close()
        finally:
            shell.send_signal(signal.SIGHUP)
            shell.stdin.close()

    def _forward(self, stream, kind, pipe):
        while data := pipe.read(PIECE):
            stream.write(PACKET.pack(kind, len(data)) + data)

    def _sync(self, stream):
        requests = {
            b"STAT": self._stat,
            b"LIST": self._list,
            b"SEND": self._take,
            b"RECV": self._give,
        }
        while (request := SYNC.unpack(stream.read(SYNC.size)))[0] != b"QUIT":
            requests[request[0]](stream, self._local(stream.read(request[1]).decode()))

    def _stat(self, stream, path):
        stream.write(b"STAT" + _facts(Path(path)))

    def _list(self, stream, path):
        for entry in Path(path).iterdir():
            name = entry.name.encode()
            stream.write(b"DENT" + _facts(entry) + struct.pack("<I", len(name)) + name)
        stream.write(b"DONE" + bytes(16))

    def _take(self, stream, path_and_mode):
        content = b""
        while (piece := SYNC.unpack(stream.read(SYNC.size)))[0] == b"DATA":
            content += stream.read(piece[1])
        if self.full:
            reason = b"No space left on device"
            return stream.write(SYNC.pack(b"FAIL", len(reason)) + reason)
        # The mode is dropped, so that a runner cannot be started without chmod.
        path = Path(path_and_mode.rpartition(",")[0])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        stream.write(SYNC.pack(b"OKAY", 0))

    def _give(self, stream, path):
        with Path(path).open("rb") as file:
            while data := file.read(PIECE):
                stream.write(SYNC.pack(b"DATA", len(data)) + data)
        stream.write(SYNC.pack(b"DONE", 0))


def _facts(path):
    status = path.stat() if path.exists() else None
    return struct.pack("<III", status.st_mode, status.st_size, 1) if status else bytes(12)
