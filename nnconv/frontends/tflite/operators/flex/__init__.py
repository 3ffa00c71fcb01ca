"""TensorFlow's own operators, which a TFLite file holds as custom ones named "Flex..."."""

from nnconv.frontends.tflite.operators.flex import (  # noqa: F401
    arithmetic,
    arrays,
    detection,
    images,
    layers,
    lists,
    signal,
    twins,
)
