"""How a module is called: its example arguments, and the names of its inputs and outputs."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from nnconv.errors import InputError
from nnconv.ir.types import Array


class Call:
    """`tensors` are the example's, in the order of `input_names`. Other arguments are fixed."""

    def __init__(self, module: Any, example_inputs: Any) -> None:
        self.args, kwargs = _arguments(example_inputs)
        self.kwargs = _in_order(module, kwargs)
        self.tensors = tensors_in((self.args, self.kwargs))
        self._module = module

    @property
    def input_names(self) -> list[str]:
        forward = self._module.forward
        if schema := getattr(forward, "schema", None):  # TorchScript has no Python signature
            given = dict(zip([x.name for x in schema.arguments[1:]], self.args, strict=False))
        else:
            given = inspect.signature(forward).bind_partial(*self.args).arguments
        given = {**given, **self.kwargs}
        return [name for key, tree in given.items() for name in _leaf_names(key, tree)]

    def on(self, function: Any, tensors: Sequence[Any]) -> Any:
        """With copies of these in place of the example's, since a module may write to them."""
        rest = iter(tensors)
        given = self.args, self.kwargs
        args, kwargs = pytree.tree_map_only(torch.Tensor, lambda _: next(rest).clone(), given)
        return function(*args, **kwargs)


def tensors_in(tree: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def has_numbers(result: Any) -> bool:
    """Python's own, which are no outputs, and on which the exporter fails."""
    return any(isinstance(leaf, int | float | str) for leaf in pytree.tree_leaves(result))


def output_names(result: Any) -> list[str]:
    for leaf in pytree.tree_leaves(result):
        if any(kind.__name__ == "Cache" for kind in type(leaf).__mro__):
            raise InputError(
                f"the module returns a {type(leaf).__name__}, which is no tensor. For a model with "
                "no cache, set use_cache=False. To generate text, examples/generate.py and "
                "docs/transformers.md show how to make the cache a state of fixed length"
            )
    parts = result if isinstance(result, Mapping) else {"output": result}
    return [name for key, tree in parts.items() for name in _leaf_names(str(key), tree)]


def as_array(tensor: Any) -> Array:
    """A copy, in the type that the export has for it."""
    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.int_repr()
    elif tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    elif tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    return np.array(tensor.numpy(force=True))


def as_tensor(array: Any, like: Any) -> Any:
    tensor = torch.tensor(np.ascontiguousarray(array))
    tensor = torch.view_as_complex(tensor) if like.is_complex() else tensor
    return tensor.to(like.dtype).reshape(like.shape)


def _arguments(example_inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if example_inputs is None:
        raise InputError("a torch module needs example_inputs, such as example_inputs=(x,)")

    def on_cpu(x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return torch.tensor(x)
        # A clone, since one tensor given twice would be taken for one input.
        return x.detach().cpu().clone() if isinstance(x, torch.Tensor) else x

    if isinstance(example_inputs, Mapping):
        return (), pytree.tree_map(on_cpu, dict(example_inputs))
    several = isinstance(example_inputs, tuple | list)
    return pytree.tree_map(on_cpu, tuple(example_inputs) if several else (example_inputs,)), {}


def _in_order(module: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """One exporter orders inputs as they are given, and the other as they are declared."""
    declared = inspect.signature(module.forward).parameters if kwargs else ()
    return {**{name: kwargs[name] for name in declared if name in kwargs}, **kwargs}


def _leaf_names(name: str, tree: Any) -> list[str]:
    count = len(tensors_in(tree))
    return [name] if count == 1 else [f"{name}_{index}" for index in range(count)]
