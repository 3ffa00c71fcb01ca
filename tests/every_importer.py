"""`--every-importer` fails a run in which some importer was used by no test that stands alone.

A test stands alone if it needs nothing from ../shared. The option is for runs of the whole suite.
"""

from dataclasses import replace
from functools import wraps

import pytest


def pytest_addoption(parser):
    parser.addoption("--every-importer", action="store_true", help=__doc__.partition("\n")[0])


def pytest_configure(config):
    if config.getoption("every_importer"):
        config.pluginmanager.register(_Tally())


class _Tally:
    def __init__(self):
        from nnconv.frontends.onnx import operators as _onnx_operators  # noqa: F401 - registers
        from nnconv.frontends.onnx.registry import IMPORTERS
        from nnconv.frontends.tflite import operators as _tflite_operators  # noqa: F401
        from nnconv.frontends.tflite.registry import BUILTINS, CUSTOMS

        self.unused, self.counts = set(), False
        for (domain, name), versions in IMPORTERS.items():
            versions[:] = [self.watched(f"{domain}:{name}-{v.since}", v) for v in versions]
        for table in (BUILTINS, CUSTOMS):
            table.update({kind: self.watched(kind, entry) for kind, entry in table.items()})

    def watched(self, label, importer):
        @wraps(importer.function)
        def function(*arguments, **keywords):
            result = importer.function(*arguments, **keywords)
            if self.counts:
                self.unused.discard(label)
            return result

        self.unused.add(label)
        return replace(importer, function=function)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        self.counts = "shared" not in item.fixturenames

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        self.unused &= set(getattr(node, "workeroutput", {}).get("unused", self.unused))

    def pytest_sessionfinish(self, session):
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["unused"] = list(self.unused)
        elif self.unused:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.unused:
            names = ", ".join(sorted(self.unused))
            terminalreporter.write_line(f"importers without a test of their own: {names}", red=True)
