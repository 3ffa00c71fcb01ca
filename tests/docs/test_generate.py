"""examples/generate.py, on a small Llama with random weights."""

import runpy
from itertools import islice

import pytest

import nnconv
from tests.conftest import need_module
from tests.examples import ROOT


@pytest.fixture(scope="module")
def llama():
    torch, transformers = need_module("torch"), need_module("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "vocab_size": 99}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=0.3, eos_token_id=None)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return transformers.LlamaForCausalLM(config).eval()


def test_it_gives_torchs_greedy_tokens(llama):
    example, prompt = runpy.run_path(str(ROOT / "examples" / "generate.py")), [5, 9, 2, 7, 40, 3]
    tokens = need_module("torch").tensor([prompt])
    expected = llama.generate(tokens, max_new_tokens=9, do_sample=False)[0, len(prompt) :].tolist()
    program = example["convert"](llama, chunk=4, length=15)
    assert len(set(expected)) > 4
    assert list(islice(example["generate"](program, prompt), 20)) == expected


def test_the_error_for_a_growing_cache_says_what_to_do(llama):
    with pytest.raises(
        nnconv.NnconvError, match=r"(?s)DynamicCache.*use_cache=False.*generate\.py"
    ):
        nnconv.convert(llama, (need_module("torch").tensor([[1, 2]]),))
