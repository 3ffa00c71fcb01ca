"""Put a benchmark's tables into the page, between the markers that bear its name."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from nnconv.files import replacing

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
_PACKAGES = ("numpy", "onnx", "onnxruntime", "ai-edge-litert")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    rules = ["---" if column < text_columns else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))


def machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    kernels = ", ".join(
        f"{pool['internal_api']} {pool['version']} with its {pool.get('architecture')} kernel"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )
    return (
        f"Measured on {named[1] if named else platform.processor()} ({platform.machine()}, "
        f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}), "
        f"with Python {platform.python_version()}, {versions}, and {kernels or 'an unknown BLAS'}."
    )


def publish(name: str, blocks: Sequence[str], page: Path | None) -> None:
    """Print the blocks, and with a `page` also replace that section of it."""
    text = "\n\n".join([machine(), *blocks])
    print(text)
    if page:
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        before, rest = page.read_text().split(start)
        after = rest.split(end)[1]
        with replacing(page) as file:
            file.write(f"{before}{start}\n{text}\n{end}{after}".encode())
