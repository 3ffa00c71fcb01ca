import json

import pytest

from nnconv.spec import enums
from nnconv.spec.operations import OPERATIONS


@pytest.mark.parametrize(
    ("c_name", "enum", "prefix"),
    [
        ("OperationCode", enums.Op, ""),
        ("OperandCode", enums.OperandCode, ""),
        ("FuseCode", enums.FuseCode, "FUSED_"),
        ("PaddingCode", enums.PaddingCode, "PADDING_"),
        ("PreferenceCode", enums.Preference, "PREFER_"),
        ("ResultCode", enums.ResultCode, ""),
        ("DeviceTypeCode", enums.DeviceType, "DEVICE_"),
        ("DurationCode", enums.DurationCode, "DURATION_"),
    ],
)
def test_enum_has_the_values_of_the_abi_dump(shared, c_name, enum, prefix):
    dump = json.loads((shared / "abi" / "libneuralnetworks-29.json").read_text())
    (fields,) = (type["enum_fields"] for type in dump["enum_types"] if type["name"] == c_name)
    theirs = {field["name"]: field["enum_field_value"] for field in fields}
    ours = {f"ANEURALNETWORKS_{prefix}{member.name}": member.value for member in enum}
    assert theirs.items() <= ours.items()


def test_every_operation_has_a_row():
    assert sorted(OPERATIONS) == list(range(106))
