"""Inference on published models: strida's examples, and the same work in eager PyTorch.

Each function takes the library, loads the model, and gives a function to time.
"""

import sys
from functools import cache
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "examples"))

from pretrained import find_files

MINILM, GPT2, RESNET = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "openai-community/gpt2",
    "timm/resnet18.a1_in1k",
)


def folder_of(model):
    """Where the model's files are, once they have been downloaded."""
    text = [] if model == RESNET else ["tokenizer.json"]
    return find_files("models.py", model, ["config.json", "model.safetensors", *text])


def _token_ids(rows, length):
    return [[1000 + 37 * (row + 3 * i) % 9000 for i in range(length)] for row in range(rows)]


@cache
def _minilm(library):
    if library == "strida":
        from embed import Encoder

        return Encoder(folder_of(MINILM))
    from transformers import AutoModel

    return AutoModel.from_pretrained(folder_of(MINILM))


def minilm(xp, sentences, tokens):
    """The vectors of a batch's tokens. The later sentences are shorter, and padded."""
    lengths = [tokens - row * tokens // (2 * sentences) for row in range(sentences)]
    mask = xp.asarray([[int(i < length) for i in range(tokens)] for length in lengths])
    ids, model = xp.asarray(_token_ids(sentences, tokens)), _minilm(xp.__name__)
    if xp.__name__ == "strida":
        return lambda: model.encode(ids, mask)
    return xp.inference_mode()(lambda: model(ids, mask).last_hidden_state)


@cache
def _gpt2(library):
    if library == "strida":
        from generate import GPT2 as Model

        return Model(folder_of(GPT2))
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder_of(GPT2))


def gpt2(xp, known, new):
    """The logits after `new` tokens, with `known` earlier ones in the cache."""
    model, (ids,) = _gpt2(xp.__name__), _token_ids(1, known + new)
    if xp.__name__ == "strida":
        model.start(known + new)
        model.read(ids)

        def ours():
            model.length = known
            return model.read(ids[known:])

        return ours
    ids = xp.asarray([ids])
    with xp.inference_mode():
        past = model(ids, logits_to_keep=1).past_key_values if known else None

    @xp.inference_mode()
    def theirs():
        if known:
            past.crop(-new)
        return model(ids[:, known:], past_key_values=past, logits_to_keep=1).logits[0, -1]

    return theirs


def resnet(xp, images):
    """The logits of a batch of images."""
    folder = folder_of(RESNET)
    if xp.__name__ == "strida":
        from classify import load_model, read_settings

        model = load_model(folder, read_settings(folder / "config.json"))
        return xp.no_grad()(lambda: model(images))
    from safetensors.torch import load_file
    from torch_resnet import resnet18

    state = {key: x.clone() for key, x in load_file(folder / "model.safetensors").items()}
    return xp.inference_mode()(lambda: resnet18(state, images))
