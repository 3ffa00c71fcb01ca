"""Which source layer each operation came from."""

from nnconv.program.contents import Contents, Layer
from nnconv.spec.graph import Model


def layers_of(program: Contents, model: Model) -> tuple[Layer, ...]:
    """The source layer of each operation. Where that is not known, it is its own layer."""
    provenance = program.provenance.get(model)
    if provenance and provenance.layers:
        return provenance.layers
    return tuple(Layer(f"#{place}", each.code.name) for place, each in enumerate(model.operations))
