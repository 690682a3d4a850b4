"""Ranks sentences by how close their meaning is to the first one's, with a BERT sentence encoder.

pip install ".[examples]"
python examples/embed.py "A cat naps." "Stocks fell today." "The kitten is asleep."
"""

import argparse
import contextlib
import json
import math
import sys
from pathlib import Path

import strida as sd

try:
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer, normalizers
except ImportError as error:
    sys.exit(f'embed.py: {error.name} is missing; in the checkout, run: pip install ".[examples]"')

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
REQUIRED_FILES = ["config.json", "tokenizer.json", "model.safetensors"]
OPTIONAL_FILES = [
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "1_Pooling/config.json",
]
SUPPORTED = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "pooling_mode": "mean",
    "pooling_mode_mean_tokens": True,
}
BATCH_SIZE = 32


def find_model(model):
    """The folder with the model's files: `model` itself, or a download by that name."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        if model.startswith((".", "/", "~")) or model.count("/") > 1 or folder.exists():
            raise FileNotFoundError(f"{model} is not a folder")
        folder = download(model)
    for name in REQUIRED_FILES:
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{model} has no {name}")
    return folder


def download(model):
    """The model's folder in the Hugging Face cache. A complete one needs no network."""
    files = REQUIRED_FILES + OPTIONAL_FILES
    with contextlib.suppress(OSError, ValueError):
        folder = Path(snapshot_download(model, allow_patterns=files, local_files_only=True))
        if all((folder / name).is_file() for name in files):
            return folder
    try:
        return Path(snapshot_download(model, allow_patterns=files))
    except Exception as error:  # the hub's HTTP client has exception classes of its own
        raise OSError(
            f"{model} is not a folder, and downloading it failed ({type(error).__name__}); "
            "check the name and the network, or pass --model FOLDER"
        ) from error


def read_settings(path):
    """The content of a JSON file; nothing if there is no such file."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


def check_supported(folder, config):
    """Refuses a model that the code below would run, but wrongly."""
    pooling = read_settings(folder / "1_Pooling/config.json")
    for key, value in (config | pooling).items():
        if value != SUPPORTED.get(key, value):
            raise ValueError(f"only models with {key}={SUPPORTED[key]!r} work, not {value!r}")
    if any("Dense" in module["type"] for module in read_settings(folder / "modules.json")):
        raise ValueError("models with a dense layer after the pooling do not work")


def load_tokenizer(folder, positions):
    """The model's tokenizer, set to pad, and to truncate where sentence-transformers does."""
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # tokenizers raises nothing more specific
        raise ValueError(f"{folder / 'tokenizer.json'} is damaged: {error}") from None
    settings = read_settings(folder / "sentence_bert_config.json")
    longest = read_settings(folder / "tokenizer_config.json").get("model_max_length", positions)
    tokenizer.enable_truncation(min(settings.get("max_seq_length") or longest, positions))
    tokenizer.enable_padding()
    if settings.get("do_lower_case"):
        steps = [normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    return tokenizer


def softmax(x):
    """Turns scores into weights that sum to 1 along the last axis, in place."""
    x -= x.max(axis=-1, keepdims=True)
    sd.exp(x, out=x)
    x /= x.sum(axis=-1, keepdims=True)
    return x


def gelu(x):
    """x (1 + erf(x / sqrt 2)) / 2. Working in place keeps the large temporaries few."""
    y = x * math.sqrt(0.5)
    sd.erf(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y


class Encoder:
    """A BERT model whose mean token vector stands for the sentence."""

    def __init__(self, folder):
        self.config = read_settings(folder / "config.json")
        check_supported(folder, self.config)
        self.weights = {
            name.removeprefix("bert."): weight.astype(sd.float32, copy=False)
            for name, weight in sd.load(folder / "model.safetensors").items()
        }
        self.tokenizer = load_tokenizer(folder, self.config["max_position_embeddings"])

    def embed(self, sentences):
        """One float32 vector of length 1 for each sentence."""
        texts = [text.strip() for text in sentences]
        batches = [texts[start : start + BATCH_SIZE] for start in range(0, len(texts), BATCH_SIZE)]
        return sd.concat([self.embed_batch(batch) for batch in batches])

    def embed_batch(self, texts):
        """Embeds texts side by side, padded to the longest one's length."""
        tokens = self.tokenizer.encode_batch(texts)
        ids = sd.asarray([text.ids for text in tokens])
        mask = sd.asarray([text.attention_mask for text in tokens], sd.float32)
        total = (self.encode(ids, mask) * mask[:, :, None]).sum(axis=1)
        return total / sd.sqrt((total * total).sum(axis=-1, keepdims=True))

    def encode(self, ids, mask):
        """A vector for each token: (batch, tokens) to (batch, tokens, width)."""
        x = sd.take(self.weights["embeddings.word_embeddings.weight"], ids, axis=0)
        x += self.weights["embeddings.token_type_embeddings.weight"][0]
        x += self.weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x = self.layer_norm(x, "embeddings.LayerNorm")
        hide_padding = sd.log(mask)[:, None, None, :]  # 0 for a token, -inf for padding
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            context = self.attend(x, hide_padding, f"{layer}.attention.self")
            x = self.add_and_norm(x, context, f"{layer}.attention.output")
            features = gelu(self.linear(x, f"{layer}.intermediate.dense"))
            x = self.add_and_norm(x, features, f"{layer}.output")
        return x

    def attend(self, x, bias, name):
        """Multi-head self-attention, with `bias` added to the scores."""
        split = (*x.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (
            self.linear(x, f"{name}.{part}").reshape(split).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = (query / math.sqrt(query.shape[-1])) @ key.mT
        scores += bias
        return (softmax(scores) @ value).swapaxes(1, 2).reshape(x.shape)

    def add_and_norm(self, x, update, name):
        """Projects `update` onto the residual stream `x`, and normalises the sum."""
        return self.layer_norm(x + self.linear(update, f"{name}.dense"), f"{name}.LayerNorm")

    def linear(self, x, name):
        """A dense layer."""
        y = x @ self.weights[f"{name}.weight"].T
        y += self.weights[f"{name}.bias"]
        return y

    def layer_norm(self, x, name):
        """Mean 0 and variance 1 along the last axis, then a learned scale and shift."""
        x = x - x.mean(axis=-1, keepdims=True)
        x /= sd.sqrt((x * x).mean(axis=-1, keepdims=True) + self.config["layer_norm_eps"])
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]


def main():
    """Prints each other sentence's cosine similarity to the first, the closest on top."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", help="a query, and the sentences to rank")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a Hugging Face name or a folder (%(default)s)"
    )
    arguments = parser.parse_intermixed_args()
    if len(arguments.sentences) < 2:
        sys.exit("embed.py: give at least two sentences, each in quotes")
    try:
        vectors = Encoder(find_model(arguments.model)).embed(arguments.sentences)
    except (OSError, ValueError) as error:
        sys.exit(f"embed.py: {error}")
    except KeyError as error:
        sys.exit(f"embed.py: {arguments.model} has no weight or setting {error}")
    similarities = (vectors[1:] @ vectors[0]).tolist()
    ranked = sorted(zip(similarities, arguments.sentences[1:], strict=True), reverse=True)
    for similarity, sentence in ranked:
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
