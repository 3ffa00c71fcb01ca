"""Where a program goes wrong on an Android that it claims, as one of an earlier release may."""

from nnconv.program.contents import Contents
from nnconv.spec.checks import Violation, check_model
from nnconv.spec.faults import faults_in


def android_faults(program: Contents) -> list[str]:
    """A sentence for each operation and fault."""
    try:
        for entry in program.entries.values():
            check_model(entry.model)
    except Violation:
        return []  # a runtime says what is wrong with an invalid model
    found = (
        fault.describe(op)
        for model in program.models
        for op, fault in faults_in(model)
        if fault.last_level >= program.feature_level
    )
    return list(dict.fromkeys(found))
