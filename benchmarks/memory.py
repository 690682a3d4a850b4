"""Measures peak memory, each case in a new process: of operations, and of models against PyTorch.

pip install ".[examples,reference]"
python benchmarks/memory.py [PART_OF_A_NAME]

The figures are the resident set's peak as Linux counts it, so they include kernels' scratch.
"""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from models import MODELS, setup_for

from strida._cli.inputs import make_input

MB = 1e6
SCRATCH_LIMIT, ATTENTION_LIMIT = 16, 100  # MB beyond an operation's inputs and results

_SQUARE, _IMAGES, _HEADS = (4000, 4000), (8, 64, 224, 224), (1, 8, 16384, 64)
_ATTEND = "xp.nn.scaled_dot_product_attention"

# By name: the shape of `x`, an expression that gives the results, and the limit.
OPERATIONS = {
    "elementwise": (_SQUARE, "[x.T + x]", SCRATCH_LIMIT),
    "cast": (_SQUARE, "[x.T.astype(xp.float16)]", SCRATCH_LIMIT),
    "mean": (_SQUARE, "[x.mean(0)]", SCRATCH_LIMIT),
    "var": (_SQUARE, "[x.var(0)]", SCRATCH_LIMIT),
    "gather": (_SQUARE, "[x[xp.arange(4000)[::-1]]]", SCRATCH_LIMIT),
    "matmul": (_SQUARE, "[x.T @ x]", SCRATCH_LIMIT),
    "matmul/bfloat16": (_SQUARE, "[x[:8, :2000] @ x.view(xp.bfloat16)[:2000]]", SCRATCH_LIMIT),
    "convolution": (_IMAGES, "[xp.nn.conv2d(x, xp.ones((64, 64, 3, 3), 'f4'))]", SCRATCH_LIMIT),
    "attention": (_HEADS, f"[{_ATTEND}(x, x, x)]", ATTENTION_LIMIT),
    "attention/backward": (
        _HEADS,
        f"[(both := xp.vjp({_ATTEND}, x, y, z))[0], *both[1](x)]",
        ATTENTION_LIMIT,
    ),
}


def resident(field):
    """The current size of the resident set, `VmRSS`, or its peak, `VmHWM`, in MB."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / MB


def reset_peak():
    """Starts the peak anew from the current size, and gives that."""
    Path("/proc/self/clear_refs").write_text("5")
    return resident("VmRSS")


def operation_peak(xp, name):
    """The peak beyond the inputs and the results."""
    shape, expression, _ = OPERATIONS[name]
    namespace = {"xp": xp} | {x: xp.randn(shape, xp.float32) for x in "xyz"}
    xp.empty_cache()
    before = reset_peak()
    results = eval(expression, namespace)
    return resident("VmHWM") - before - sum(result.nbytes for result in results) / MB


def model_peak(xp, name):
    """The peak of loading a model and running it three times, beyond what the imports take."""
    for module in ("huggingface_hub.file_download", "published", "training"):
        import_module(module)
    ours = ("embed", "generate", "classify", "strida.optim")
    families = ("auto.modeling_auto", "bert.modeling_bert", "gpt2.modeling_gpt2")
    theirs = ("torch._dynamo", *(f"transformers.models.{family}" for family in families))
    for module in ours if xp.__name__ == "strida" else theirs:
        import_module(module)
    namespace = {"xp": xp} | {k: make_input(xp, k, x) for k, x in MODELS[name][1].items()}
    before = reset_peak()
    exec(setup_for(name), namespace)
    for _ in range(3):
        namespace["run"]()
    return resident("VmHWM") - before


def measured(function, library, name):
    """What `function(library, name)`, from a script in this folder, gives in a new process."""
    script = Path(function.__code__.co_filename).stem
    call = f"{script}.{function.__name__}({library}, {name!r})"
    source = f"import json, {script}, {library}; print(json.dumps({call}))"
    done = subprocess.run(
        [sys.executable, "-c", source], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{script}.py: {name} failed in {library}:\n{done.stderr}")
    return json.loads(done.stdout)


def main():
    """Prints each peak beside its limit, which for a model is PyTorch's peak."""
    part = sys.argv[1] if len(sys.argv) > 1 else ""
    print(f"{'MB':26}{'strida':>8}{'limit':>8}")
    for name in (name for name in (*OPERATIONS, *MODELS) if part in name):
        if name in OPERATIONS:
            ours, limit = measured(operation_peak, "strida", name), OPERATIONS[name][2]
        else:
            ours, limit = (measured(model_peak, library, name) for library in ("strida", "torch"))
        print(f"{name:26}{ours:8.0f}{limit:8.0f}{'  over' * (ours > limit)}", flush=True)


if __name__ == "__main__":
    main()
