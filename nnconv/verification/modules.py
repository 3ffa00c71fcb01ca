"""A torch module, whose outputs are its own. Its inner tensors come from its export."""

from collections.abc import Mapping, Sequence
from typing import Any

from nnconv.frontends.torch.exporting import Export, ModuleFailure
from nnconv.program.model import Program
from nnconv.spec.graph import Array
from nnconv.verification.ort import OrtModel
from nnconv.verification.runtimes import Step, cannot_run
from nnconv.verification.samples import torch_examples


class TorchModel(OrtModel):
    def __init__(self, module: Any, example_inputs: Any, program: Program) -> None:
        examples = torch_examples(program) if example_inputs is None else example_inputs
        self._export = Export(module, examples)
        noise = {each.port.name: each.port.shape for each in program.noise}
        super().__init__(self._export.model, program.options, program.inputs, noise=noise)
        self.inputs = {
            name: declared._replace(initial=self._export.initial.get(name))
            for name, declared in self.inputs.items()
        }
        # The module cannot start at a cut, nor draw the program's random numbers.
        self._own = [] if noise or program.options.get("inputs") else self._export.outputs
        self.runtime = "PyTorch" if set(self._own) & set(self.outputs) else self.runtime

    def start(self, wanted: Sequence[str], tuned: bool = False) -> Step:
        exported, module = super().start(wanted, tuned), self._export.start()

        def step(inputs: Mapping[str, Array]) -> dict[str, Array]:
            try:
                own = module(inputs) if self._own else {}
            except ModuleFailure as error:
                raise cannot_run(self.runtime, error) from error
            return exported(inputs) | own

        return step
