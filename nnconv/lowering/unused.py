"""Why no source operator is lowered to certain NNAPI operations."""

from nnconv.spec.enums import Op

_CAFFE2 = "It is Caffe2's; neither ONNX nor TFLite has this operator."
_DATA_DEPENDENT = "Its output's size depends on the data, and every emitted shape is static."
_FIXED_POINT_CELL = "Quantized recurrent layers run their cells in float, which is more exact."

UNUSED_OPERATIONS: dict[Op, str] = {
    Op.AXIS_ALIGNED_BBOX_TRANSFORM: _CAFFE2,
    Op.BIDIRECTIONAL_SEQUENCE_RNN: "The API promises no tanh; each direction is lowered alone.",
    Op.BOX_WITH_NMS_LIMIT: _DATA_DEPENDENT,
    Op.FILL: "Shapes are static, so a fill is a constant or a TILE.",
    Op.GENERATE_PROPOSALS: _DATA_DEPENDENT,
    Op.HASHTABLE_LOOKUP: "A lookup is a comparison and a GATHER, which more drivers have.",
    Op.HEATMAP_MAX_KEYPOINT: _CAFFE2,
    Op.LSH_PROJECTION: "No converter of today writes TFLite's LSH_PROJECTION.",
    Op.QUANTIZED_16BIT_LSTM: _FIXED_POINT_CELL,
    Op.QUANTIZED_LSTM: _FIXED_POINT_CELL,
    Op.RANDOM_MULTINOMIAL: "A random result cannot be proved equal to the source's.",
    Op.RANK: "Ranks are known at conversion, and are folded.",
    Op.ROI_POOLING: "It rounds its bins in another way than ONNX's MaxRoiPool.",
    Op.SQUEEZE: "RESHAPE does the same from a lower level.",
}
