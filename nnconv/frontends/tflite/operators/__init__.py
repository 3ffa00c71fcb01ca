"""The importers, by family. Importing a module registers them."""

from nnconv.frontends.tflite.operators import (  # noqa: F401
    activations,
    arithmetic,
    control,
    conversions,
    data_dependent,
    detection,
    flex,
    images,
    indexing,
    layers,
    mediapipe,
    recurrent,
    reductions,
    scatter,
    shapes,
    signal,
    slicing,
    stablehlo,
    windows,
)
