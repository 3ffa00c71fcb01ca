from nnconv.lowering.eight_bit.grids import downstream_grids

__all__ = ["downstream_grids"]
