"""nnconv.h through ctypes."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("nnapi_result", c_int), ("message", ctypes.c_char * 512))


class Options(ctypes.Structure):
    _fields_ = (("library", c_char_p), ("defaults", ctypes.c_char * 128))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class LoaderError(Exception):
    pass


class Loader:
    def __init__(self, path, nnapi):
        self.c = ctypes.CDLL(str(path))
        self._options = Options(bytes(nnapi))

    def _call(self, name, *arguments):
        error = Error()
        if getattr(self.c, name)(*arguments, byref(error)):
            raise LoaderError(error.message.decode(errors="replace"))

    def _make(self, name, *arguments):
        result = c_void_p()
        self._call(name, *arguments, byref(result))
        return result

    def open_path(self, path):
        return self._make("nnconv_open_path", bytes(path))

    def open_descriptor(self, descriptor, offset, length):
        return self._make("nnconv_open_descriptor", descriptor, c_int64(offset), c_int64(length))

    def open_memory(self, array):
        return self._make("nnconv_open_memory", c_void_p(array.ctypes.data), c_size_t(array.size))

    def session(self, opened):
        return self._make("nnconv_session_create", opened, byref(self._options))

    def run(self, session, inputs, outputs):
        self._call("nnconv_run", session, _buffers(inputs), _buffers(outputs))

    def run_once(self, opened, program, inputs):
        """Also closes the program."""
        outputs = [np.empty(port.shape, port.dtype) for port in program.outputs]
        session = self.session(opened)
        try:
            self.run(session, inputs, outputs)
        finally:
            self.c.nnconv_session_free(session)
            self.c.nnconv_close(opened)
        return outputs


def _buffers(arrays):
    return (Buffer * len(arrays))(*(Buffer(array.ctypes.data, array.nbytes) for array in arrays))
