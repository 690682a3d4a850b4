"""examples/generate.py: on a tiny random model, and on GPT-2 against PyTorch."""

import json
from functools import partial

import generate
import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import strida as sd
from support.programs import assert_fails, run_example

run = partial(run_example, "generate.py")
WIDTH, POSITIONS = 12, 24


@pytest.fixture
def folder(tmp_path, rng):
    """A model whose tokens are bytes."""
    config = {"n_head": 3, "n_layer": 2, "n_embd": WIDTH, "n_positions": POSITIONS}
    config |= {"layer_norm_epsilon": 1e-5, "bos_token_id": 0}
    (tmp_path / "config.json").write_text(json.dumps(config))
    shapes = {"wte": (256, WIDTH), "wpe": (POSITIONS, WIDTH), "ln_f": (WIDTH,)}
    for block in ("h.0", "h.1"):
        shapes |= {f"{block}.ln_{number}": (WIDTH,) for number in (1, 2)}
        shapes |= {f"{block}.attn.c_attn": (WIDTH, 3 * WIDTH), f"{block}.mlp.c_fc": (WIDTH, 20)}
        shapes |= {f"{block}.attn.c_proj": (WIDTH, WIDTH), f"{block}.mlp.c_proj": (20, WIDTH)}
    weights = {
        f"transformer.{name}.{role}": rng.normal(0, 0.5, size).astype(np.float32)
        for name, shape in shapes.items()
        for role, size in (("weight", shape), ("bias", shape[-1]))
    }
    sd.save(tmp_path / "model.safetensors", weights)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_the_cache_gives_what_reading_all_at_once_does(folder, rng):
    ids = rng.integers(256, size=POSITIONS).tolist()
    stepwise, whole = generate.GPT2(folder), generate.GPT2(folder)
    stepwise.start(POSITIONS)
    for start, end in ((0, 5), (5, 6), (6, 7), (7, 20), (20, POSITIONS)):
        whole.start(end)
        np.testing.assert_allclose(stepwise.read(ids[start:end]), whole.read(ids[:end]), 0, 1e-4)


def test_sampling_follows_its_seed_and_cools_to_the_likeliest(folder):
    model = generate.GPT2(folder)
    hot = [list(model.generate([1], 20, 5.0, seed)) for seed in (1, 1, 2)]
    assert hot[0] == hot[1] != hot[2]
    assert list(model.generate([], 20, 1e-300)) == list(model.generate([], 20))


def test_characters_that_span_tokens_are_printed_whole(folder, capsys):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = tokenizer.encode("café 東京").ids
    generate.show(tokenizer, ids[:2], iter(ids[2:]))
    assert capsys.readouterr().out == "café 東京\n"


def test_as_a_program(folder):
    done = run("--model", folder, "--tokens", 5, "--bfloat16", "Hello")
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.startswith("Hello")
    assert_fails(run("--model", folder, "Hello"), "holds 24 tokens, not 5 of the prompt and 50")
    assert_fails(run("--model", folder, "--tokens", -1), "cannot be negative")


@pytest.mark.reference
@pytest.mark.parametrize("prompt", ["The meaning of life is", "def fibonacci(n):\n    # Déjà vu"])
def test_gpt2_gives_pytorchs_fifty_tokens(prompt):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = generate.find_files("test", generate.DEFAULT_MODEL, generate.FILES)
    tokens = AutoTokenizer.from_pretrained(folder)(prompt, return_tensors="pt")
    theirs = AutoModelForCausalLM.from_pretrained(folder)
    ids, expected = tokens["input_ids"][0].tolist(), theirs.generate(**tokens, max_new_tokens=50)
    found = list(generate.GPT2(folder).generate(ids, 50))
    assert len(found) == 50 and ids + found == expected[0].tolist()
