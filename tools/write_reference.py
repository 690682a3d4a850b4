"""Writes docs/reference/, a page for each public module, from the signatures and docstrings."""

import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import strida as sd

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
MODULES = (sd, sd.linalg, sd.fft, sd.random, sd.nn, sd.optim, sd.registry)

# The sections of a page. Each lists source files, so that a new function finds its own place, and
# single names, which override their file. Whatever is left comes last, under "Others".
SECTIONS = {
    sd: {
        "Tensors": "Tensor Device Layout Storage AxisError",
        "Dtypes": "dtype dtypes.py promotion.py",
        "Constants": "e inf nan newaxis pi",
        "Creation": "from_data.py creation.py ranges.py grids.py sampling.py dlpack.py",
        "Shapes and views": "views.py reshape.py windows.py reinterpret.py facts.py",
        "Copying and joining": "copying.py join.py arrange.py pad.py quantization.py repeat",
        "Indexing and choosing": "gather.py masks.py choice.py",
        "Arithmetic": "arithmetic.py clip nan_to_num",
        "Math": "math.py",
        "Comparisons and bits": "logic.py allclose array_equal isclose",
        "Reductions and statistics": "reduce.py scan.py statistics.py histogram.py",
        "Sorting and sets": "sort.py search.py sets.py",
        "Products": "matmul.py products.py einsum.py trace",
        "Curves": "curves.py polyfit.py",
        "Your own functions": "callables.py user_kernel.py",
        "Derivatives and transforms": """custom.py functional.py pausing.py jacobians.py jit.py
            mapping.py remat.py""",
        "Files": "files.py",
        "Printing": "printing.py",
        "Run time": "machine.py errstate",
    },
    sd.linalg: {
        "Factorizations": "_triangular.py _spectral.py LinAlgError",
        "Systems and inverses": "_systems.py _least_squares.py",
        "Norms and determinants": "_norms.py _determinants.py",
        "Products": "_products.py matmul.py products.py views.py",
    },
    sd.fft: {
        "One axis": "_one_axis.py",
        "Several axes": "_several_axes.py",
        "Frequencies": "_frequencies.py",
    },
    sd.random: {
        "Generators": "Generator default_rng threefry",
        "The global stream": "_global.py",
    },
    sd.nn: {
        "Modules": "_module.py _parameter.py _containers.py",
        "Layers": "_dense_layers.py _conv_layers.py _norm_layers.py _stateless_layers.py",
        "Activations": "_activations.py _softmax.py",
        "Norms": "_norms.py _channel_norms.py",
        "Dense functions and attention": "_linear.py _embedding.py _dropout.py _attention.py",
        "Convolution": "_convolution.py _patches.py",
        "Pooling and resizing": "_pooling.py _resizing.py",
        "Losses": "_cross_entropy.py _losses.py",
    },
    sd.optim: {"Optimisers": "_methods.py", "Gradients": "_clipping.py"},
    sd.registry: {"Functions": "_registry.py"},
}

# These are Python's own objects, which cannot carry a docstring.
CONSTANTS = {
    "e": "The base of the natural logarithm.",
    "inf": "Positive infinity.",
    "nan": "Not a number.",
    "newaxis": "None, which adds an axis of size 1 in an index.",
    "pi": "The ratio of a circle's circumference to its diameter.",
}
FAMILY = type(sd.floating)
MARKUP = re.compile(r"[\\`*\[\]<&~$]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])")


def as_text(docstring: str) -> list[str]:
    """Paragraphs of Markdown in which nothing but the docstring's code spans is markup."""
    paragraphs = []
    for paragraph in docstring.split("\n\n"):
        pieces = re.split(r"(`[^`]+`)", " ".join(paragraph.split()))
        pieces[::2] = [MARKUP.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
        text = re.sub(r"^[-+#>]", r"\\\g<0>", "".join(pieces))
        paragraphs.append(re.sub(r"^(\d+)([.)])", r"\1\\\2", text))
    return paragraphs


class Spelled(str):
    """A default value, as one would write it in a call."""

    def __new__(cls, value: Any):
        """Spells types and dtypes by their names, and strings in double quotes."""
        if isinstance(value, type | sd.dtype):
            return super().__new__(cls, value.__name__ if isinstance(value, type) else value.name)
        return super().__new__(cls, repr(value).replace("'", '"'))

    __repr__ = str.__str__


def signature(member: Any, *, is_method: bool = False) -> str:
    """The parameters without their annotations, or nothing for what is not called."""
    is_exception = isinstance(member, type) and issubclass(member, Exception)
    if is_exception or not callable(member):
        return ""
    parameters = [
        p.replace(
            annotation=p.empty, default=p.empty if p.default is p.empty else Spelled(p.default)
        )
        for p in inspect.signature(member).parameters.values()
    ]
    return f"`{inspect.Signature(parameters[is_method:])}`"


def own_docstring(name: str, member: Any) -> str:
    """Raises if there is none. A class does not get by on its base's."""
    docstring = inspect.getdoc(member)
    if not docstring or (isinstance(member, type) and not member.__doc__):
        raise ValueError(f"{name} has no docstring")
    return docstring


def listed(names: list[str]) -> str:
    """Names as code, with commas between them."""
    return ", ".join(f"`{name}`" for name in names)


def entry(name: str, parameters: str, docstring: str, aliases: list[str] | None = None) -> str:
    """An item of a list."""
    also = f", also {listed(aliases)}" if aliases else ""
    return f"- **`{name}`**{parameters}{also}\\\n  " + "\n\n  ".join(as_text(docstring))


def public(space: Any) -> dict[str, Any]:
    """The public members of a module or a class, by name."""
    members = {name: getattr(space, name) for name in dir(space) if not name.startswith("_")}
    return {name: member for name, member in members.items() if not inspect.ismodule(member)}


def grouped(members: dict[str, Any]) -> Iterator[tuple[str, Any, list[str]]]:
    """Each object once, in the order of the alphabet, with its own name and its other ones."""
    names: dict[int, list[str]] = {}
    for name, member in members.items():
        names.setdefault(id(member), []).append(name)
    found = {}
    for spellings in names.values():
        member = members[spellings[0]]
        own = member.name if isinstance(member, sd.dtype) else getattr(member, "__name__", None)
        found[own if own in spellings else spellings[0]] = spellings
    for name in sorted(found, key=lambda name: (name[0].islower(), name.lower())):
        yield name, members[name], [other for other in found[name] if other != name]


def source_file(name: str, member: Any) -> str:
    """The private module that exports a member, or else the one that defines it."""
    for path, module in sorted(sys.modules.items()):
        is_private = path.startswith("strida.") and "._" in path
        if is_private and name in vars(module).get("__all__", ()) and vars(module)[name] is member:
            return Path(module.__file__).name
    function = member.__init__ if isinstance(member, type) else member
    return Path(function.__code__.co_filename).name if inspect.isfunction(function) else ""


def class_entries(name: str, cls: type, shown: dict[int, str]) -> Iterator[str]:
    """The members of a class, less those of a public or foreign base.

    `shown` has the class under which each member was described, so that none is described twice.
    """
    bases = [base for base in cls.__mro__[1:] if "._" not in base.__module__]
    inherited = {member for base in bases for member in dir(base)}
    members = {key: member for key, member in public(cls).items() if key not in inherited}
    functions = [key for key, member in members.items() if getattr(sd, key, None) is member]
    shared = [key for key, member in members.items() if id(member) in shown]
    if functions:
        yield (
            "  These methods are the functions of the same names, with the tensor as their first "
            f"argument: {listed(functions)}."
        )
    if shared:
        yield f"  It has {listed(shared)} as `{shown[id(members[shared[0]])]}` does."
    own = {key: member for key, member in members.items() if key not in functions + shared}
    for key, member, aliases in grouped(own):
        shown[id(member)] = name
        docstring = own_docstring(f"{name}.{key}", member)
        yield entry(f"{name}.{key}", signature(member, is_method=True), docstring, aliases)


def dtype_tables() -> list[str]:
    """The dtypes and their families, which share a docstring each."""
    members = list(grouped(public(sd)))
    dtypes = [(dtype, aliases) for _, dtype, aliases in members if isinstance(dtype, sd.dtype)]
    dtypes.sort(key=lambda pair: ("biufc".index(pair[0].kind), pair[0].itemsize, pair[0].name))
    sizes = ["| Dtype | `kind` | `itemsize` | `c_type` | Also |", "|---|---|---|---|---|"]
    for dtype, aliases in dtypes:
        facts = f"{dtype.kind} | {dtype.itemsize} | `{dtype.c_type}`"
        sizes.append(f"| **`{dtype}`** | {facts} | {listed(aliases)} |")
    families = ["| Family | Kinds |", "|---|---|"]
    for name, family, _ in members:
        if isinstance(family, FAMILY):
            kinds = {dtype.kind: None for dtype, _ in dtypes if sd.issubdtype(dtype, family)}
            families.append(f"| **`{name}`** | {', '.join(kinds)} |")
    return ["\n".join(sizes), *as_text(inspect.getdoc(FAMILY)), "\n".join(families)]


def binary_methods() -> list[str]:
    """What every elementwise function of two operands has, with `add` as the example."""
    return [
        "Every elementwise function of two operands has these methods, as `add` does.",
        *(
            entry(f"add.{name}", signature(method), own_docstring(name, method))
            for name, method in public(sd.add).items()
        ),
    ]


def sections_of(module: ModuleType) -> dict[str, list[str]]:
    """The blocks of Markdown under each heading of a module's page."""
    titles = {key: title for title, keys in SECTIONS[module].items() for key in keys.split()}
    sections: dict[str, list[str]] = {title: [] for title in (*SECTIONS[module], "Others")}
    shown: dict[int, str] = {}
    for name, member, aliases in grouped(public(module)):
        if isinstance(member, sd.dtype | FAMILY):
            continue
        blocks = sections[titles.get(name) or titles.get(source_file(name, member), "Others")]
        is_constant = member is None or isinstance(member, float)
        docstring = CONSTANTS[name] if is_constant else own_docstring(name, member)
        blocks.append(entry(name, signature(member), docstring, aliases))
        if isinstance(member, type):
            blocks += class_entries(name, member, shown)
    if module is sd:
        sections["Dtypes"] += dtype_tables()
        sections["Arithmetic"] += binary_methods()
    return {title: blocks for title, blocks in sections.items() if blocks}


def page(module: ModuleType) -> str:
    """All the Markdown of one module."""
    sections = sections_of(module)
    modules = [f"[{m.__name__}]({m.__name__}.md)" for m in MODULES if m is not module]
    contents = [f"[{title}](#{title.lower().replace(' ', '-')})" for title in sections]
    blocks = [
        "<!-- `make docs` writes this page from the docstrings; edit those instead. -->",
        f"# {module.__name__}",
        *as_text(own_docstring(module.__name__, module)),
        f"On this page: {', '.join(contents)}.",
        f"Other modules: {', '.join(modules)}.",
    ]
    for title, entries in sections.items():
        blocks += [f"## {title}", *entries]
    return "\n\n".join(blocks) + "\n"


def pages() -> dict[str, str]:
    """The text of every page, by the name of its file."""
    return {f"{module.__name__}.md": page(module) for module in MODULES}


def main() -> None:
    """Replaces the pages in the folder."""
    written = pages()
    FOLDER.mkdir(exist_ok=True)
    for path in FOLDER.glob("*.md"):
        path.unlink()
    for name, text in written.items():
        (FOLDER / name).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
