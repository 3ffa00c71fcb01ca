import pytest

from nnconv.runtime.devices.base import DeviceError
from nnconv.spec.enums import Op
from tests.runtime.xnnpack.conformance import check, is_claimed, run, with_constant_parameters
from tests.spec import vectors

UNCLAIMED = {
    *(Op.QUANTIZED_LSTM, Op.QUANTIZED_16BIT_LSTM, Op.ROI_ALIGN, Op.ROI_POOLING),
    *(Op.IF, Op.WHILE, Op.SVDF, Op.FILL, Op.RANK),
    *(Op.HASHTABLE_LOOKUP, Op.LSH_PROJECTION, Op.RANDOM_MULTINOMIAL),
    *(Op.AXIS_ALIGNED_BBOX_TRANSFORM, Op.BOX_WITH_NMS_LIMIT, Op.DETECTION_POSTPROCESSING),
    *(Op.GENERATE_PROPOSALS, Op.HEATMAP_MAX_KEYPOINT),
}


@pytest.mark.parametrize("every", [3, pytest.param(1, marks=pytest.mark.slow)])
def test_every_claimed_vector_passes(shared, every):
    passed = set()
    for number, original in enumerate(vectors.read(shared / "cts" / "cases", every)):
        vector = with_constant_parameters(original, also_weights=number % 2)
        if is_claimed(vector):
            assert not vector.fields["expect_failure"], vector.name
            check(vector)
            passed.update(operation.code for operation in vector.model.operations)
    assert passed == set(Op) - UNCLAIMED


def test_no_invalid_operation_gives_a_result(shared):
    for original in vectors.read(shared / "cts" / "invalid"):
        if original.fields["rejected_by"].startswith("Execution"):
            vector = with_constant_parameters(original, also_weights=False)
            with pytest.raises(DeviceError):
                run(vector.model, [vector.values[index] for index in vector.model.inputs])
