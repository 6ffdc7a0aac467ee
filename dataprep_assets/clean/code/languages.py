"""Names a file's programming language as GitHub's Linguist and The Stack do.

Pygments knows most file names. The tables here settle the endings that several languages share,
add those that it lacks, and translate the common names that it spells differently.
"""

import re
from functools import cache

UNKNOWN = "unknown"
LANGUAGE_FIELDS = ("programming_language", "lang", "language", "metadata.language")

_LINGUIST_NAMES = {
    "Bash": "Shell",
    "Text only": "Text",
    "Groff": "Roff",
    "Graphviz": "Graphviz (DOT)",
    "EmacsLisp": "Emacs Lisp",
    "CUDA": "Cuda",
    "Docker": "Dockerfile",
    "Terraform": "HCL",
    "Matlab": "MATLAB",
    "S": "R",
    "verilog": "Verilog",
    "systemverilog": "SystemVerilog",
    "vhdl": "VHDL",
    "VimL": "Vim Script",
    "JSX": "JavaScript",
    "Nimrod": "Nim",
    "Perl6": "Raku",
    "Delphi": "Pascal",
    "FortranFixed": "Fortran",
    "VB.net": "Visual Basic .NET",
}
_OWN_NAMES = {
    "Assembly": ".s .asm .nasm",
    "C": ".h",
    "C++": ".hh .cp .inl .ipp",
    "Common Lisp": ".cl",
    "CSV": ".csv",
    "F#": ".fs",
    "GDScript": ".gd",
    "Gherkin": ".feature",
    "Jupyter Notebook": ".ipynb",
    "JSON": ".jsonc .geojson .webmanifest",
    "Lean": ".lean",
    "Markdown": ".mdx .mkd",
    "Motorola 68K Assembly": ".x68",
    "Objective-C++": ".mm",
    "Perl": ".pl .pm .t",
    "Pod": ".pod",
    "Prolog": ".prolog",
    "R": ".r",
    "Roff": ".roff .1 .2 .3 .4 .5 .6 .7 .8 .9",
    "SMT": ".smt .smt2",
    "SQL": ".sql",
    "SVG": ".svg",
    "TeX": ".sty .cls .dtx .ltx",
    "Text": "readme license licence copying notice authors contributors changelog changes news",
    "TSV": ".tsv",
    "Turtle": ".ttl",
    "TypeScript": ".cts .mts",
    "Web Ontology Language": ".owl",
    "XML": ".plist .csproj .xaml .resx",
    "XSLT": ".xsl .xslt",
}
_SPELLINGS = {"cpp": "C++", "c sharp": "C#", "csharp": "C#", "f sharp": "F#", "txt": "Text"}
_SHORT_NAMES = {"js": "JavaScript", "py": "Python", "sh": "Shell", "rb": "Ruby", "md": "Markdown"}
_COMPRESSED = re.compile(r"\.(gz|zst|bz2|xz)$")
_LIKE_A_NAME = re.compile(r"(?![A-Za-z]{2,3}([-_]\w+)?$)\w[A-Za-z +#*.()'-]{2,30}\d{0,4}")
_WITH_PROSE = {"HTML", "JSON", "Markdown", "reStructuredText", "Roff", "TeX", "Text", "XML", "YAML"}


@cache
def _by_file_name() -> dict[str, str]:
    """Return the language of each whole name and of each ending, in lower case."""
    from pygments.lexers import get_all_lexers

    claims: dict[str, set[str]] = {}
    for name, _, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns:
            # Pygments gives .C to C++, and .c to C.
            if pattern.islower() or not pattern.startswith("*"):
                key = pattern.removeprefix("*").lower()
                claims.setdefault(key, set()).add(_LINGUIST_NAMES.get(name, name))
    sure = {key: min(names) for key, names in claims.items() if len(names) == 1}
    return sure | {key: name for name, keys in _OWN_NAMES.items() for key in keys.split()}


@cache
def _by_spelling() -> dict[str, str]:
    names = (*_by_file_name().values(), *_LINGUIST_NAMES.values(), "Objective-C", "Roff Manpage")
    others = {name.lower(): usual for name, usual in _LINGUIST_NAMES.items()}
    return others | {name.lower().replace("-", " "): name for name in names} | _SPELLINGS


def programming_language(given: str, path: str) -> str:
    """Return the language that a record gives, or else the one that its path suggests."""
    if known := _by_spelling().get(given.lower().replace("-", " ")):
        return known
    by_path = _language_of_file(path.rpartition("/")[2])
    # A field `language` may be about the prose in a file, as `en` or `German` is.
    if _LIKE_A_NAME.fullmatch(given) and by_path not in _WITH_PROSE:
        return given
    return by_path or _SHORT_NAMES.get(given.lower()) or UNKNOWN


def _language_of_file(name: str) -> str | None:
    name, table = _COMPRESSED.sub("", name.lower()), _by_file_name()
    _, dot, ending = name.rpartition(".")
    return table.get(name) or (table.get(f".{ending}") if dot else None)
