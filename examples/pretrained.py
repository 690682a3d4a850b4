"""What the examples on published models share: finding a model's files, and reading them."""

import contextlib
import json
import sys
from importlib import import_module
from pathlib import Path


def need(program, package):
    """Imports a package of the `examples` extra, or ends the program by saying how to get it."""
    try:
        return import_module(package)
    except ImportError as error:
        sys.exit(
            f'{program}: {error.name} is missing; in the checkout, run: pip install ".[examples]"'
        )


@contextlib.contextmanager
def brief_errors(program, model):
    """Ends the program with one line if a file, a setting or an argument is unusable."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, IndexError) as error:
        sys.exit(f"{program}: {error}")
    except KeyError as error:
        sys.exit(f"{program}: {model} has no weight or setting {error}")


def find_files(program, model, required, optional=()):
    """The folder with the model's files: `model` itself, or a download by that name."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        if model.startswith((".", "/", "~")) or model.count("/") > 1 or folder.exists():
            raise FileNotFoundError(f"{model} is not a folder")
        folder = download(need(program, "huggingface_hub"), model, [*required, *optional])
    for name in required:
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{model} has no {name}")
    return folder


def download(hub, model, files):
    """The model's folder in the Hugging Face cache. A complete one needs no network."""
    with contextlib.suppress(OSError, ValueError):
        found = [hub.try_to_load_from_cache(model, name) for name in files]
        if all(isinstance(path, str) for path in found):
            return Path(found[0]).parent
    try:
        return Path(hub.snapshot_download(model, allow_patterns=files))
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


def check_settings(settings, supported):
    """Refuses a model that an example would run, but wrongly."""
    for key, value in settings.items():
        if value != supported.get(key, value):
            raise ValueError(f"only models with {key}={supported[key]!r} work, not {value!r}")


def read_tokenizer(tokenizers, folder):
    """The model's tokenizer, as an object of the package `tokenizers`."""
    try:
        return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # tokenizers raises nothing more specific
        raise ValueError(f"{folder / 'tokenizer.json'} is damaged: {error}") from None
