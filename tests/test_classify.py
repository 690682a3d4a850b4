"""examples/classify.py: on random weights, and on ResNet-18 against PyTorch."""

import json
import re
from functools import partial

import classify
import numpy as np
import pytest
from PIL import Image

import strida as sd
from support.programs import assert_fails, run_example

run = partial(run_example, "classify.py")
SETTINGS = {"input_size": [3, 40, 40], "crop_pct": 0.5, "mean": [0.5] * 3, "std": [0.5] * 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("resnet")
    config = {"architecture": "resnet18", "num_classes": 3, "label_names": ["a", "b", "c"]}
    (path / "config.json").write_text(json.dumps(config | {"pretrained_cfg": SETTINGS}))
    model = classify.ResNet(classify.DEPTHS["resnet18"], 3).astype(sd.float16)
    sd.save(path / "model.safetensors", model.state_dict())
    Image.new("L", (30, 50), 99).save(path / "grey.png")
    return path


def test_a_picture_is_cropped_to_its_middle_and_laid_on_white(tmp_path):
    image = Image.new("RGBA", (300, 200), "red")
    image.paste((0, 0, 0, 0), (80, 30, 220, 170))
    image.save(tmp_path / "frame.png")
    pixels = classify.prepare(tmp_path / "frame.png", SETTINGS)
    assert (pixels.shape, pixels.dtype) == ((3, 40, 40), sd.float32) and (pixels == 1).all()


def test_as_a_program(folder):
    done = run("--model", folder, folder / "grey.png")
    assert (done.returncode, done.stderr) == (0, "")
    chances, names = zip(*(line.split("%") for line in done.stdout.splitlines()[1:]), strict=True)
    assert sorted(name.strip() for name in names) == ["a", "b", "c"]
    assert sum(map(float, chances)) == pytest.approx(100, abs=0.2)
    assert_fails(run("--model", folder, folder / "config.json"), "cannot identify image file")
    assert_fails(run("--model", folder, folder / "none.png"), "none.png")


def in_transformers(key):
    """The name of one of timm's weights in the ResNet of transformers."""
    for pattern, new in (
        (r"^(conv|bn)1", r"resnet.embedder.embedder.\1"),
        (r"^layer(\d)", lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers"),
        (r"(conv|bn)(\d)", lambda found: f"layer.{int(found[2]) - 1}.{found[1]}"),
        (r"downsample\.(\d)", lambda found: f"shortcut.{('conv', 'bn')[int(found[1])]}"),
        ("conv", "convolution"),
        ("bn", "normalization"),
        ("^fc", "classifier.1"),
    ):
        key = re.sub(pattern, new, key)
    return key


@pytest.mark.reference
def test_resnet18_gives_pytorchs_logits(rng):
    import torch
    from safetensors.torch import load_file
    from sklearn.datasets import load_sample_images
    from torch_resnet import resnet18
    from transformers import ResNetConfig, ResNetForImageClassification

    folder = classify.find_files("test", classify.DEFAULT_MODEL, classify.FILES)
    config = classify.read_settings(folder / "config.json")
    model, state = classify.load_model(folder, config), load_file(folder / "model.safetensors")
    paths = load_sample_images().filenames
    photos = sd.stack([classify.prepare(path, config["pretrained_cfg"]) for path in paths])
    settings = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    theirs = ResNetForImageClassification(ResNetConfig(num_labels=1000, **settings)).eval()
    theirs.load_state_dict({in_transformers(key): x for key, x in state.items()})
    for images in (photos, sd.array(rng.normal(size=(1, 3, 97, 150)), sd.float32)):
        expected = theirs(torch.from_dlpack(images)).logits.detach()
        np.testing.assert_allclose(model(images).detach(), expected, 0, 1e-3)
        np.testing.assert_allclose(resnet18(state, torch.from_dlpack(images)), expected, 0, 1e-3)
    likeliest = classify.class_names(config)[
        int(theirs(torch.from_dlpack(photos)).logits[1].argmax())
    ]
    assert run(paths[1], "--top", 1).stdout.endswith(f"%  {likeliest}\n")
