"""The table of C functions against the ABI dump of Android 10."""

import ctypes as ct
import json

import pytest

from nnconv.spec import capi, capi_types
from nnconv.spec.enums import FeatureLevel

# The dump is of a 32-bit build, where size_t is an unsigned int.
SPELLINGS = {
    "int32_t": "int",
    "int64_t": "longlong",
    "size_t": "unsignedint",
    "uint8_t": "unsignedchar",
    "uint16_t": "unsignedshort",
    "uint32_t": "unsignedint",
    "uint64_t": "unsignedlonglong",
}


@pytest.fixture(scope="module")
def dump(shared):
    return json.loads((shared / "abi" / "libneuralnetworks-29.json").read_text())


@pytest.fixture(scope="module")
def type_names(dump):
    kinds = "builtin_types", "pointer_types", "qualified_types"
    return {
        each["self_type"]: each["name"].replace("const", "").replace(" ", "")
        for kind in kinds
        for each in dump[kind]
    }


def spelled(c_type):
    base, *stars = c_type.split()
    return SPELLINGS.get(base, base) + "".join(stars)


def test_level_29_has_exactly_the_dumped_functions(dump, type_names):
    dumped = {
        each["function_name"]: [
            type_names[each["return_type"]],
            *(type_names[parameter["referenced_type"]] for parameter in each["parameters"]),
        ]
        for each in dump["functions"]
    }
    ours = {
        each.symbol: [spelled(c_type) for c_type in (each.c_result, *each.c_types)]
        for each in capi.functions_at(FeatureLevel.FL3)
    }
    assert len(ours) == 47
    assert ours == dumped


@pytest.mark.parametrize(
    ("name", "struct"),
    [
        ("ANeuralNetworksOperandType", capi_types.OperandTypeStruct),
        ("ANeuralNetworksSymmPerChannelQuantParams", capi_types.ChannelScalesStruct),
    ],
)
def test_structs(dump, type_names, name, struct):
    ctypes = {"int": ct.c_int32, "unsignedint": ct.c_uint32, "float": ct.c_float}
    ctypes |= {f"{base}*": ct.POINTER(ctype) for base, ctype in ctypes.items()}
    (record,) = (each for each in dump["record_types"] if each["name"] == name)
    fields = [(f["field_name"], ctypes[type_names[f["referenced_type"]]]) for f in record["fields"]]
    assert list(struct._fields_) == fields


def test_the_support_library_table_begins_in_the_order_of_its_symbols():
    """The header lists feature level 5's ordinary functions sorted, 71 of them."""
    symbols = [each.symbol for each in capi.SUPPORT_LIBRARY_TABLE]
    assert symbols[:71] == sorted(symbols[:71])
    assert all(symbol.startswith("SL_") for symbol in symbols[71:-2])
    assert len(symbols) == 71 + 7 + 26 + 2
