"""From a language model's name on the hub to text, with prefill and decode in one file.

    python examples/generate.py --quantize int8-weights "What is gravity?"

NNAPI's shapes are static, so the cache has a fixed length, and each entry a fixed number of tokens.
The cache is the program's state: it stays inside the session, and both entries share it.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import nnconv

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class FixedCache:
    """Stands in for the library's cache, which grows. It writes each token at its position."""

    def __init__(self, tensors: Sequence[torch.Tensor], slots: torch.Tensor) -> None:
        self.tensors, self._slots = list(tensors), slots  # slots: [length, tokens], 0 or 1
        self._kept = 1 - slots.sum(1, keepdim=True)

    def update(self, keys: Any, values: Any, layer: int, *_: Any, **__: Any) -> Any:
        for place, new in enumerate((keys, values), start=2 * layer):
            written = self._slots * new if new.shape[2] == 1 else self._slots @ new
            self.tensors[place] = self.tensors[place] * self._kept + written
        return self.tensors[2 * layer : 2 * layer + 2]


class Step(torch.nn.Module):
    """Reads tokens from position `start` on, and gives the logits after the one at `last`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, tokens: torch.Tensor, start: torch.Tensor, last: torch.Tensor, *cache: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        positions = start + torch.arange(tokens.shape[1])
        places = torch.arange(cache[0].shape[2])
        fixed = FixedCache(cache, (places[:, None] == positions).float())
        hidden = self.model.base_model(
            input_ids=tokens,
            position_ids=positions[None],
            attention_mask=torch.where(places <= positions[:, None], 0.0, -1e4)[None, None],
            past_key_values=fixed,
        ).last_hidden_state
        logits = self.model.get_output_embeddings()(hidden[0].index_select(0, last))
        return {"logits": logits, **{f"new_cache_{n}": x for n, x in enumerate(fixed.tensors)}}


def examples(config: Any, tokens: int, length: int) -> tuple[torch.Tensor, ...]:
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    depth = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    cache = [torch.zeros(1, heads, length, depth) for _ in range(2 * config.num_hidden_layers)]
    return torch.ones(1, tokens, dtype=torch.int64), torch.tensor([0]), torch.tensor([0]), *cache


def convert(model: Any, chunk: int, length: int, **options: Any) -> nnconv.Program:
    """`prefill` reads `chunk` tokens at once, and `decode` one. The cache holds `length`."""
    step, config = Step(model).eval(), model.config
    return nnconv.convert(
        {"prefill": step, "decode": step},
        {"prefill": examples(config, chunk, length), "decode": examples(config, 1, length)},
        state={f"new_cache_{n}": f"cache_{n}" for n in range(2 * config.num_hidden_layers)},
        **options,
    )


def read(session: nnconv.Session, entry: str, size: int, tokens: list[int], start: int) -> Any:
    """The logits after these tokens. Padding does no harm: later tokens overwrite its places."""
    inputs = {
        "tokens": [tokens + [0] * (size - len(tokens))],
        "start": [start],
        "last": [len(tokens) - 1],
    }
    return session.run(inputs, entry=entry)["logits"][0]


def generate(program: nnconv.Program, prompt: list[int]) -> Iterator[int]:
    """The likeliest token, again and again, until the cache is full."""
    chunk = program.entries["prefill"].inputs[0].shape[1]
    with nnconv.Session(program) as session:
        length = session.get_state()["cache_0"].shape[2]
        if not 0 < len(prompt) <= length:
            raise nnconv.InputError(f"the prompt has {len(prompt)} tokens, and the cache {length}")
        for start in range(0, len(prompt), chunk):
            logits = read(session, "prefill", chunk, prompt[start : start + chunk], start)
        for position in range(len(prompt), length):
            yield (token := int(np.argmax(logits)))
            logits = read(session, "decode", 1, [token], position)


def load_model(name: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


def prompt_tokens(tokenizer: Any, text: str) -> list[int]:
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    return tokenizer(text, add_special_tokens=not tokenizer.chat_template)["input_ids"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--quantize", choices=["int8-weights"])
    parser.add_argument("--api-level", type=int, default=29)
    parser.add_argument("--chunk", type=int, default=32, help="tokens that prefill reads at once")
    parser.add_argument("--length", type=int, default=128, help="tokens that the cache holds")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
    parser.add_argument("-o", "--out", type=Path, help="save the program")
    args = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    options = {"quantize": args.quantize, "api_level": args.api_level}
    program = convert(load_model(args.model), args.chunk, args.length, **options)
    if args.out:
        program.save(args.out)
    answer: list[int] = []
    for token in generate(program, prompt_tokens(tokenizer, args.prompt)):
        if token == tokenizer.eos_token_id or len(answer) == args.tokens:
            break
        answer.append(token)
    print(tokenizer.decode(answer))


if __name__ == "__main__":
    try:
        main()
    except (nnconv.NnconvError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
