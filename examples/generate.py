"""Continues a text with GPT-2, a token at a time, keeping each layer's keys and values in a cache.

pip install ".[examples]"
python examples/generate.py "The meaning of life is" --tokens 50 --temperature 0.8
"""

import argparse
import sys

from pretrained import brief_errors, check_settings, find_files, need, read_settings, read_tokenizer

import strida as sd
from strida import nn

tokenizers = need("generate.py", "tokenizers")

DEFAULT_MODEL = "openai-community/gpt2"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
SUPPORTED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}
CANDIDATES = 50  # sampling chooses among this many of the likeliest tokens


class GPT2:
    """The model, and what it has read so far: `length` tokens, whose keys and values it keeps."""

    def __init__(self, folder, dtype=sd.float32):
        self.config = config = read_settings(folder / "config.json")
        check_settings(config, SUPPORTED)
        self.weights = {
            name.removeprefix("transformer."): weight.astype(dtype, copy=False)
            for name, weight in sd.load(folder / "model.safetensors", mmap=True).items()
            if not name.endswith((".attn.bias", ".attn.masked_bias"))  # stored causal masks
        }

    def start(self, room):
        """Begins a new text, with a cache that has room for so many tokens."""
        config, heads = self.config, self.config["n_head"]
        shape = (config["n_layer"], 2, heads, room, config["n_embd"] // heads)
        self.cache, self.length = sd.empty(shape, sd.float32), 0

    def read(self, ids):
        """Reads further tokens, and gives the logits of the one that follows them."""
        start, end = self.length, self.length + len(ids)
        x = nn.embedding(ids, self.weights["wte.weight"]).astype(sd.float32, copy=False)
        x += self.weights["wpe.weight"][start:end]
        for number, cache in enumerate(self.cache):
            block = f"h.{number}"
            context = self.attend(self.layer_norm(x, f"{block}.ln_1"), cache[:, :, :end], block)
            x += self.linear(context, f"{block}.attn.c_proj")
            features = self.linear(self.layer_norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
            x += self.linear(nn.gelu(features, approximate="tanh"), f"{block}.mlp.c_proj")
        self.length = end
        head = self.weights.get("lm_head.weight", self.weights["wte.weight"])
        return nn.linear(self.layer_norm(x[-1], "ln_f"), head)

    def attend(self, x, cache, block):
        """Puts the new tokens' keys and values at the end of `cache`, and attends to all of it."""
        parts = self.linear(x, f"{block}.attn.c_attn").reshape(len(x), 3, self.config["n_head"], -1)
        parts = parts.permute(1, 2, 0, 3)  # query, key and value, each (heads, tokens, size)
        cache[:, :, self.length :] = parts[1:]
        context = nn.scaled_dot_product_attention(
            parts[0], cache[0], cache[1], is_causal=True, query_offset=self.length
        )
        return context.swapaxes(0, 1).reshape(x.shape)

    def linear(self, x, name):
        """A dense layer. GPT-2 stores its matrices with the inputs first."""
        return nn.linear(x, self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def layer_norm(self, x, name):
        """Mean 0 and variance 1 along the last axis, then a learned scale and shift."""
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return nn.layer_norm(x, weight, bias, eps=self.config["layer_norm_epsilon"])

    def generate(self, prompt, count, temperature=0.0, seed=None):
        """Yields up to `count` tokens that follow the prompt's; at temperature 0 the likeliest."""
        if len(prompt) + count > (most := self.config["n_positions"]):
            raise ValueError(
                f"the model holds {most} tokens, not {len(prompt)} of the prompt and {count} more"
            )
        self.start(len(prompt) + count)
        rng, ids = sd.random.default_rng(seed), prompt or [self.config["bos_token_id"]]
        for _ in range(count):
            logits = self.read(ids)
            if temperature:
                best, tokens = sd.topk(logits, min(CANDIDATES, len(logits)))
                chances = nn.softmax((best - best[0]).astype(sd.float64) / temperature)
                ids = [int(rng.choice(tokens, p=chances))]
            else:
                ids = [int(logits.argmax())]
            if ids[0] == self.config.get("eos_token_id"):
                return
            yield ids[0]


def show(tokenizer, prompt, tokens):
    """Prints the text as it grows. A character may be spread over several tokens."""
    pending = list(prompt)
    for token in tokens:
        pending.append(token)
        if not (text := tokenizer.decode(pending)).endswith("\N{REPLACEMENT CHARACTER}"):
            print(text, end="", flush=True)
            pending.clear()
    print(tokenizer.decode(pending))


def main():
    """Prints the prompt and its continuation."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    option = parser.add_argument
    option("prompt", nargs="?", default="The meaning of life is", help="in quotes (%(default)s)")
    option("--tokens", type=int, default=50, metavar="N", help="how many to add at most (50)")
    option("--temperature", type=float, default=0.0, metavar="T", help="0 takes the likeliest (0)")
    option("--seed", type=int, help="makes sampling repeatable")
    option("--bfloat16", action="store_true", help="halve the weights, and the time per token")
    option("--model", default=DEFAULT_MODEL, help="a Hugging Face name or a folder (%(default)s)")
    arguments = parser.parse_args()
    if arguments.tokens < 0 or not arguments.temperature >= 0:
        sys.exit("generate.py: --tokens and --temperature cannot be negative")
    with brief_errors("generate.py", arguments.model):
        folder = find_files("generate.py", arguments.model, FILES)
        tokenizer = read_tokenizer(tokenizers, folder)
        model = GPT2(folder, sd.bfloat16 if arguments.bfloat16 else sd.float32)
        prompt = tokenizer.encode(arguments.prompt).ids
        tokens = model.generate(prompt, arguments.tokens, arguments.temperature, arguments.seed)
        show(tokenizer, prompt, tokens)


if __name__ == "__main__":
    main()
