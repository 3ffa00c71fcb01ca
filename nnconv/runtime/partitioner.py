"""Shares a model out between devices, in steps, as Android's partitioner does."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from nnconv.runtime.devices.base import Device, Limits, Prepared, PrepareOptions
from nnconv.runtime.devices.simulated import SimulatedDevice
from nnconv.runtime.results import ApiError, bad_data
from nnconv.spec.drivers.partitions import Step, steps
from nnconv.spec.enums import ResultCode
from nnconv.spec.graph import Array, Model

log = logging.getLogger(__name__)


def prepare_on(devices: Sequence[Device], model: Model, options: PrepareOptions) -> Prepared:
    """Raises BAD_DATA if no device takes an operation, and OP_FAILED if a step is no model."""
    places = _best_devices(devices, model)
    if len(set(places)) == 1:
        return devices[places[0]].prepare(model, options)
    cut = steps(model, places)
    if not all(step.compiles for step in cut):
        raise ApiError(ResultCode.OP_FAILED, "a partition of the model has no input or no output")
    for number, step in enumerate(cut, 1):
        name, count = devices[step.device].name, len(step.operations)
        log.info("partition %d of %d: %d operations on %s", number, len(cut), count, name)
    parts = [devices[step.device].prepare(_step_model(model, step), options) for step in cut]
    return _InSteps(model, cut, parts)


def prepare_anywhere(devices: Sequence[Device], model: Model, options: PrepareOptions) -> Prepared:
    """With no device named: the simulated ones and the default one, which is also the fallback."""
    accelerators = [device for device in devices if isinstance(device, SimulatedDevice)]
    default = next(device for device in devices if device not in accelerators)
    if accelerators:
        try:
            return prepare_on([*accelerators, default], model, options)
        except ApiError as error:
            log.info("the whole model falls back to %s: %s", default.name, error)
    return default.prepare(model, options)


def _best_devices(devices: Sequence[Device], model: Model) -> list[int]:
    """Android goes by declared speed, so a simulated accelerator comes first wherever it is listed.

    Among the others, which all declare the CPU's speed, one that takes everything is preferred.
    """
    answers = [device.supported_operations(model) for device in devices]
    ranked = sorted(
        range(len(devices)),
        key=lambda i: (0,) if isinstance(devices[i], SimulatedDevice) else (1, not all(answers[i])),
    )
    takers = [[i for i in ranked if votes[i]] for votes in zip(*answers, strict=True)]
    pairs = zip(model.operations, takers, strict=True)
    if refused := sorted({operation.code.name for operation, able in pairs if not able}):
        names = " and ".join(device.name for device in devices)
        raise bad_data(f"{names} cannot run {', '.join(refused)}")
    return [able[0] for able in takers]


def _step_model(model: Model, step: Step) -> Model:
    """It keeps every operand, used or not, so that no index changes."""
    operations = tuple(model.operations[position] for position in step.operations)
    return replace(model, operations=operations, inputs=step.inputs, outputs=step.outputs)


class _InSteps:
    def __init__(self, model: Model, cut: Sequence[Step], parts: Sequence[Prepared]) -> None:
        self._model, self._steps = model, list(zip(cut, parts, strict=True))

    def execute(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        given = dict(zip(self._model.inputs, inputs, strict=True))
        computed: dict[int, Array] = {}
        for step, part in self._steps:
            results = part.execute([computed.get(i, given.get(i)) for i in step.inputs], limits)
            computed.update(zip(step.outputs, results, strict=True))
        return [computed[index] for index in self._model.outputs]
