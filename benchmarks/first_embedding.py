"""Times a new process from its start to a first MiniLM embedding, against PyTorch.

pip install ".[examples,reference]"
python benchmarks/first_embedding.py
"""

import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

from published import MINILM, folder_of

RUNS = 5
LIMIT = 1 / 5  # of PyTorch's time

PROGRAMS = {
    "strida": """
from embed import Encoder
vector = Encoder(folder).embed(["A cat naps."])[0]
""",
    "torch": """
import torch, tokenizers, transformers
ids = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
ids.no_padding()
model = transformers.BertModel.from_pretrained(folder)
with torch.inference_mode():
    vector = model(torch.tensor([ids.encode("A cat naps.").ids])).last_hidden_state[0].mean(0)
    vector /= vector.norm()
""",
    "importing torch alone": "import torch; vector = torch.zeros(1)",
}


def seconds_to_answer(program, folder):
    """Until the process prints the vector's first element, and that element."""
    source = f"import pathlib, sys\nfolder = pathlib.Path(sys.argv[1])\n{program}\n"
    command = [sys.executable, "-c", source + "print(float(vector[0]), flush=True)", folder]
    start = perf_counter()
    examples = Path(__file__).parents[1] / "examples"
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=examples) as process:
        element = float(process.stdout.readline())
        return perf_counter() - start, element


def main():
    """Prints the median times, with the files in the page cache."""
    folder, times, elements = folder_of(MINILM), {name: [] for name in PROGRAMS}, {}
    for _ in range(RUNS):
        for name, program in PROGRAMS.items():
            seconds, elements[name] = seconds_to_answer(program, folder)
            times[name].append(seconds)
    for name, found in times.items():
        print(f"{name:22} {median(found):5.2f} s  ({min(found):.2f} to {max(found):.2f})")
    share = median(times["strida"]) / median(times["torch"])
    print(f"strida takes {share:.2f} of PyTorch's time; the limit is {LIMIT:.2f}")
    if abs(elements["strida"] - elements["torch"]) > 1e-4:
        sys.exit(f"the embeddings differ: {elements}")


if __name__ == "__main__":
    main()
