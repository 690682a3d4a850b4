"""examples/embed.py: on a tiny random model, and on the published one against PyTorch."""

import json
import sys
from functools import partial

import embed
import numpy as np
import pytest
import safetensors.numpy
from scipy import special
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import strida as sd
from support.programs import assert_fails, run_example

run = partial(run_example, "embed.py")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "cat", "dog", "naps", "runs", "été"]
WIDTH, INNER, HEADS, LAYERS, POSITIONS, LONGEST = 12, 20, 3, 2, 16, 7
SENTENCES = ["a cat naps", "dog", "a dog runs " * 20, "", "été zebra", "a cat runs"]


@pytest.fixture
def weights(rng):
    shapes = {
        "embeddings.word_embeddings": (len(WORDS), WIDTH),
        "embeddings.position_embeddings": (POSITIONS, WIDTH),
        "embeddings.token_type_embeddings": (2, WIDTH),
        "embeddings.LayerNorm": (WIDTH,),
    }
    for layer in range(LAYERS):
        parts = {f"attention.self.{part}": (WIDTH, WIDTH) for part in ("query", "key", "value")}
        parts["intermediate.dense"] = (INNER, WIDTH)
        for block, inputs in (("attention.output", WIDTH), ("output", INNER)):
            parts |= {f"{block}.dense": (WIDTH, inputs), f"{block}.LayerNorm": (WIDTH,)}
        shapes |= {f"encoder.layer.{layer}.{part}": shape for part, shape in parts.items()}
    return {
        f"{name}.{role}": rng.normal(0, 0.5, size).astype(np.float32)
        for name, shape in shapes.items()
        for role, size in (("weight", shape), ("bias", shape[0]))
    }


@pytest.fixture
def folder(tmp_path, weights):
    config = {
        "model_type": "bert",
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "max_position_embeddings": POSITIONS,
        "layer_norm_eps": 1e-3,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": LONGEST}))
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def reference(weights, sentence, longest=LONGEST):
    """One sentence without padding, head by head, in float64."""

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-3)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    words = ["[CLS]", *sentence.split()[: longest - 2], "[SEP]"]
    ids = [WORDS.index(word) if word in WORDS else 1 for word in words]
    rows = {"word": ids, "position": range(len(ids)), "token_type": 0}
    x = sum(weights[f"embeddings.{k}_embeddings.weight"][i].astype(float) for k, i in rows.items())
    x = norm(x, "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        parts = [linear(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        heads = [
            special.softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v
            for q, k, v in zip(*(np.hsplit(part, HEADS) for part in parts), strict=True)
        ]
        block = f"{layer}.attention.output"
        x = norm(x + linear(np.hstack(heads), f"{block}.dense"), block)
        inner = linear(x, f"{layer}.intermediate.dense")
        x = norm(
            x + linear(inner * special.ndtr(inner), f"{layer}.output.dense"), f"{layer}.output"
        )
    return x.mean(0) / np.linalg.norm(x.mean(0))


def test_embeddings_over_several_batches(folder, weights):
    vectors = embed.Encoder(folder).embed(SENTENCES * 6)
    assert vectors.dtype == sd.float32
    expected = [reference(weights, sentence) for sentence in SENTENCES] * 6
    np.testing.assert_allclose(vectors, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("limit", "longest"), [(9, 9), (10**30, POSITIONS)])
def test_truncation_falls_back_on_the_tokenizers_limit(folder, weights, limit, longest):
    (folder / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    (folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": limit}))
    (vector,) = embed.Encoder(folder).embed(["A Cat " * 30])
    np.testing.assert_allclose(vector, reference(weights, "a cat " * 30, longest), atol=1e-5)


def test_ranks_without_numpy(folder, weights):
    done = run("--model", folder, *SENTENCES)
    assert (done.returncode, done.stderr) == (0, "")
    query = reference(weights, SENTENCES[0])
    ranked = sorted(((reference(weights, s) @ query, s) for s in SENTENCES[1:]), reverse=True)
    assert done.stdout.splitlines() == [f"{score:6.3f}  {text}" for score, text in ranked]


def test_too_few_sentences():
    assert_fails(run("alone"), "at least two sentences")


@pytest.mark.parametrize("package", ["huggingface_hub", "tokenizers"])
def test_missing_extra(package):
    assert_fails(run("a", "b", missing=(package,)), f"{package} is missing")


def test_missing_folder(tmp_path):
    assert_fails(run("a", "b", "--model", tmp_path / "typo"), "typo is not a folder")


def test_no_network(tmp_path):
    assert_fails(run("a", "b", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)), "the network")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{}", "tokenizer.json is damaged"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("config.json", "{", "config.json is not JSON"),
        ("config.json", "{}", "no weight or setting 'max_position_embeddings'"),
        ("config.json", '{"model_type": "mpnet"}', "model_type='bert' work, not 'mpnet'"),
        ("1_Pooling/config.json", '{"pooling_mode_mean_tokens": false}', "pooling_mode_mean"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "dense layer"),
    ],
)
def test_unusable_folders(folder, monkeypatch, name, content, message):
    path = folder / name
    if content is None:
        path.unlink()
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
    monkeypatch.setattr(sys, "argv", ["embed.py", "a", "b", "--model", str(folder)])
    with pytest.raises(SystemExit, match=rf"^embed\.py: .*{message}.*$"):
        embed.main()


@pytest.mark.reference
def test_the_published_model_agrees_with_pytorch():
    import torch
    from transformers import AutoModel, AutoTokenizer

    encoder = embed.Encoder(embed.find_model(embed.DEFAULT_MODEL))
    tokenizer = AutoTokenizer.from_pretrained(embed.DEFAULT_MODEL)
    model = AutoModel.from_pretrained(embed.DEFAULT_MODEL)
    for batch in (
        ["One sentence."],
        ["Hi", "", "A cat naps on the warm windowsill, ignoring the rain.", "Stocks fell today."],
        [" ".join(f"Item {number} is next." for number in range(400)), "Short."],
        ["Où est le café?", "東京は日本の首都です。", "Привет, мир! \N{CAT FACE}", "STRAẞE\tÜber"],
    ):
        tokens = tokenizer(
            batch, padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        with torch.no_grad():
            states = model(**tokens).last_hidden_state
        mask = tokens["attention_mask"][..., None]
        expected = torch.nn.functional.normalize((states * mask).sum(1) / mask.sum(1))
        np.testing.assert_allclose(encoder.embed(batch), expected.numpy(), atol=1e-4, rtol=0)


@pytest.mark.reference
def test_the_published_model_by_name_and_then_offline():
    sentences = ["A cat naps.", "Stocks fell today.", "The kitten is asleep."]
    for environment in ({}, {"HF_HUB_OFFLINE": "1"}):
        done = run(*sentences, **environment)
        assert done.returncode == 0, done.stderr
        assert [line[8:] for line in done.stdout.splitlines()] == [sentences[2], sentences[1]]
