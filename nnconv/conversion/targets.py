"""Where a program must run: from `convert`'s keywords to the target that lowering asks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnconv.conversion.remedies import API_LEVELS
from nnconv.errors import Blocker, InputError
from nnconv.ir import ops
from nnconv.ir.graph import Graph
from nnconv.ir.types import I8, U8
from nnconv.lowering.target import FLOAT, Target
from nnconv.spec.drivers import Driver, DriverSource, load_drivers
from nnconv.spec.enums import FeatureLevel, Op

DEFAULT_API_LEVEL = 29


@dataclass(frozen=True)
class TargetOptions:
    level: FeatureLevel
    drivers: tuple[Driver, ...] = ()
    allow_cpu: bool = False

    @classmethod
    def of(
        cls,
        api_level: int | None,
        driver: DriverSource | Iterable[DriverSource] | None,
        allow_cpu: bool,
    ) -> "TargetOptions":
        drivers = load_drivers(driver)
        if allow_cpu and not drivers:
            raise InputError("allow_cpu has no effect without driver= (--driver)")
        oldest = min(drivers, key=lambda each: each.api_level, default=None)
        if api_level is None:
            api_level = oldest.api_level if oldest else DEFAULT_API_LEVEL
        if not isinstance(api_level, int | np.integer) or api_level < API_LEVELS[0]:
            raise InputError(f"api_level must be {API_LEVELS[0]} or more, not {api_level!r}")
        level = FeatureLevel.of_api_level(int(api_level))
        if oldest and level > oldest.feature_level:
            raise InputError(
                f"api_level {api_level} is above {oldest.api_level}, the level of the driver "
                f"{oldest.name}; give {oldest.api_level} or less, or leave it out"
            )
        return cls(level, drivers, allow_cpu)

    def for_graph(self, graph: Graph, quantize: str | None) -> Target:
        """With no type asked for, 8-bit data gets the one that most of the source's has."""
        grids = [node.attrs["quant"] for node in graph.nodes if node.op is ops.fake_quantize]
        types = Counter(grid.dtype for grid in grids)
        signed = quantize == "int8" if quantize in ("int8", "uint8") else types[I8] > types[U8]
        return Target(self.level, signed, drivers=self.drivers, allow_cpu=self.allow_cpu)


def with_driver_remedies(
    blockers: Sequence[Blocker], target: Target, with_no_driver: Sequence[Blocker]
) -> list[Blocker]:
    """Put the remedies that the driver calls for first, on the layers that only it refuses."""
    remedies = ["leave it to the CPU with allow_cpu=True (--allow-cpu)"]
    if target.has(Op.CONV_2D) and not target.has(Op.CONV_2D, FLOAT):
        remedies.append("the driver's layers take no float32, so it needs quantize= (--quantize)")
    anyway = {blocker.name for blocker in with_no_driver}
    return [
        replace(b, remedy="; ".join(filter(None, [*remedies * (b.name not in anyway), b.remedy])))
        for b in blockers
    ]
