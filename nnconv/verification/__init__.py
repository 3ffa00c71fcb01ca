"""Compare a program with its source model, run by that format's own runtime."""

from nnconv.verification.comparison import verify
from nnconv.verification.report import LayerError, OutputError, Report, Verdict

__all__ = ["LayerError", "OutputError", "Report", "Verdict", "verify"]
