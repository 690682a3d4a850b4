"""Ranks sentences by how close their meaning is to the first one's, with a BERT sentence encoder.

pip install ".[examples]"
python examples/embed.py "A cat naps." "Stocks fell today." "The kitten is asleep."
"""

import argparse
import sys

from pretrained import brief_errors, check_settings, find_files, need, read_settings, read_tokenizer

import strida as sd
from strida import nn

tokenizers = need("embed.py", "tokenizers")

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
QUICK_BATCHES = 4  # more get a progress bar


def find_model(model):
    """The folder with the model's files: `model` itself, or a download by that name."""
    return find_files("embed.py", model, REQUIRED_FILES, OPTIONAL_FILES)


def check_supported(folder, config):
    """Refuses a model that the code below would run, but wrongly."""
    check_settings(config | read_settings(folder / "1_Pooling/config.json"), SUPPORTED)
    if any("Dense" in module["type"] for module in read_settings(folder / "modules.json")):
        raise ValueError("models with a dense layer after the pooling do not work")


def load_tokenizer(folder, positions):
    """The model's tokenizer, set to pad, and to truncate where sentence-transformers does."""
    tokenizer = read_tokenizer(tokenizers, folder)
    settings = read_settings(folder / "sentence_bert_config.json")
    longest = read_settings(folder / "tokenizer_config.json").get("model_max_length", positions)
    tokenizer.enable_truncation(min(settings.get("max_seq_length") or longest, positions))
    tokenizer.enable_padding()
    if settings.get("do_lower_case"):
        steps = [tokenizers.normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = tokenizers.normalizers.Sequence(list(filter(None, steps)))
    return tokenizer


class Encoder:
    """A BERT model whose mean token vector stands for the sentence."""

    def __init__(self, folder):
        self.config = read_settings(folder / "config.json")
        check_supported(folder, self.config)
        self.weights = {
            name.removeprefix("bert."): weight.astype(sd.float32, copy=False)
            for name, weight in sd.load(folder / "model.safetensors", mmap=True).items()
        }
        self.tokenizer = load_tokenizer(folder, self.config["max_position_embeddings"])

    def embed(self, sentences):
        """One float32 vector of length 1 for each sentence."""
        texts = [text.strip() for text in sentences]
        starts = range(0, len(texts), BATCH_SIZE)
        if len(starts) > QUICK_BATCHES:
            starts = need("embed.py", "tqdm").tqdm(starts, unit="batch", leave=False, disable=None)
        return sd.concat([self.embed_batch(texts[start : start + BATCH_SIZE]) for start in starts])

    def embed_batch(self, texts):
        """Embeds texts side by side, padded to the longest one's length."""
        tokens = self.tokenizer.encode_batch(texts)
        ids = sd.asarray([text.ids for text in tokens])
        mask = sd.asarray([text.attention_mask for text in tokens], sd.float32)
        total = (self.encode(ids, mask) * mask[:, :, None]).sum(axis=1)
        return total / sd.sqrt((total * total).sum(axis=-1, keepdims=True))

    def encode(self, ids, mask):
        """A vector for each token: (batch, tokens) to (batch, tokens, width)."""
        x = nn.embedding(ids, self.weights["embeddings.word_embeddings.weight"])
        x += self.weights["embeddings.token_type_embeddings.weight"][0]
        x += self.weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x = self.layer_norm(x, "embeddings.LayerNorm")
        is_token = mask[:, None, None, :] > 0
        for number in range(self.config["num_hidden_layers"]):
            x = self.transform(x, is_token, f"encoder.layer.{number}")
        return x

    def transform(self, x, is_token, layer):
        """One layer: attention, and then two dense layers for each token alone."""
        context = self.attend(x, is_token, f"{layer}.attention.self")
        x = self.add_and_norm(x, context, f"{layer}.attention.output")
        features = nn.gelu(self.linear(x, f"{layer}.intermediate.dense"))
        return self.add_and_norm(x, features, f"{layer}.output")

    def attend(self, x, is_token, name):
        """Multi-head self-attention, which passes over the padding."""
        split = (*x.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (
            self.linear(x, f"{name}.{part}").reshape(split).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        context = nn.scaled_dot_product_attention(query, key, value, is_token)
        return context.swapaxes(1, 2).reshape(x.shape)

    def add_and_norm(self, x, update, name):
        """Projects `update` onto the residual stream `x`, and normalises the sum."""
        return self.layer_norm(x + self.linear(update, f"{name}.dense"), f"{name}.LayerNorm")

    def linear(self, x, name):
        """A dense layer."""
        return nn.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def layer_norm(self, x, name):
        """Mean 0 and variance 1 along the last axis, then a learned scale and shift."""
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return nn.layer_norm(x, weight, bias, eps=self.config["layer_norm_eps"])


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
    with brief_errors("embed.py", arguments.model):
        vectors = Encoder(find_model(arguments.model)).embed(arguments.sentences)
    similarities = (vectors[1:] @ vectors[0]).tolist()
    ranked = sorted(zip(similarities, arguments.sentences[1:], strict=True), reverse=True)
    for similarity, sentence in ranked:
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
