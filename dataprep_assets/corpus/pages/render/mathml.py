"""Translates presentation MathML to LaTeX, for the pages that have no TeX of their own."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from turbohtml import Element, Node, Text


def _commands(pairs: str) -> dict[str, str]:
    """Read words that are each a character and the name of its command."""
    return {pair[0]: f"\\{pair[1:]}" for pair in pairs.split()}


_SYMBOLS = _commands(
    """αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa
    λlambda μmu µmu νnu ξxi πpi ϖvarpi ρrho ϱvarrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi
    ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega
    ±pm ∓mp ×times ÷div ⋅cdot ·cdot ∘circ ∙bullet ⋆star ⊕oplus ⊗otimes ⊙odot ∩cap ∪cup ∖setminus
    ∧wedge ∨vee ¬neg ≤leq ≥geq ⩽leqslant ⩾geqslant ≠neq ≈approx ≡equiv ∼sim ≃simeq ≅cong ∝propto
    ≪ll ≫gg ≺prec ≻succ ⊂subset ⊃supset ⊆subseteq ⊇supseteq ∈in ∉notin ∋ni ∣mid ∥parallel ⊥perp
    ⊤top ⊢vdash ⊨models →to ←leftarrow ↔leftrightarrow ⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow
    ⟶longrightarrow ⟹Longrightarrow ⟺Longleftrightarrow ↦mapsto ↑uparrow ↓downarrow
    ⇌rightleftharpoons ∑sum ∏prod ∐coprod ∫int ∬iint ∭iiint ∮oint ⋃bigcup ⋂bigcap ⨁bigoplus
    ⨂bigotimes ∞infty ∂partial ∇nabla ∀forall ∃exists ∅emptyset ℏhbar ℓell ℜRe ℑIm ℵaleph ∠angle
    △triangle †dagger ∴therefore …ldots ⋯cdots ⋮vdots ⋱ddots ⟨langle ⟩rangle ⌊lfloor ⌋rfloor ⌈lceil
    ⌉rceil ′prime ‖| \u0338not {{ }} %% ## && $$ __ \\backslash ~sim"""
)
# The last four are invisible operators, such as the one between a function and its argument.
_SYMBOLS |= {"−": "-", "∗": "*", "\xa0": "\\ ", "^": r"\hat{}"}
_SYMBOLS |= dict.fromkeys("\u2061\u2062\u2063\u2064", "")
_ACCENTS = {
    "mover": _commands(
        """^hat ˆhat \u0302hat –overline ¯overline ‾overline ―overline _overline
        ˉbar \u0304bar \u0305overline
        →vec \u20d7vec ~tilde ˜tilde ∼tilde \u0303tilde ˙dot \u0307dot ¨ddot \u0308ddot ˇcheck
        ˘breve ⏞overbrace"""
    ),
    "munder": _commands(
        "–underline _underline ¯underline ‾underline ―underline \u0332underline ⏟underbrace"
    ),
}
_FUNCTIONS = frozenset(
    [
        "arccos",
        "arcsin",
        "arctan",
        "arg",
        "cos",
        "cosh",
        "cot",
        "coth",
        "csc",
        "deg",
        "det",
        "dim",
        "exp",
        "gcd",
        "inf",
        "ker",
        "lg",
        "lim",
        "liminf",
        "limsup",
        "ln",
        "log",
        "max",
        "min",
        "Pr",
        "sec",
        "sin",
        "sinh",
        "sup",
        "tan",
        "tanh",
    ]
)
_TAKES_LIMITS = re.compile(
    r"\\(?:sum|prod|coprod|i+nt|oint|big[a-z]+|lim[a-z]*|max|min|sup|inf|(?:over|under)brace\{.*)"
)
_FONTS = {"double-struck": "mathbb", "fraktur": "mathfrak", "black-letter": "mathfrak"}
_FONTS |= {"script": "mathcal", "bold-italic": "boldsymbol", "bold italic": "boldsymbol"}
_FONTS |= {"bold": "mathbf", "sans-serif": "mathsf", "monospace": "mathtt"}
_ENCLOSURES = {"box": "boxed", "radical": "sqrt", "top": "overline", "bottom": "underline"}
_ENDS_IN_COMMAND = re.compile(r"\\[A-Za-z]+\Z")
_ATOM = re.compile(r"\\[A-Za-z]+(?:\{[^{}]*\})?|\\?.|[0-9.]+")
_SPECIAL_IN_TEXT = re.compile(r"[{}%#&$_]")


def to_latex(element: Element) -> str:
    name = local_name(element)
    if name in ("mi", "mn", "mo", "mtext", "ms"):
        return _token(element, name)
    if name in ("annotation", "annotation-xml", "mphantom", "none", "mprescripts"):
        return ""
    children = [child for child in element if type(child) is Element]
    if not children and name in ("math", "mrow"):
        return element.text.strip()
    if name == "cn" and element.select_one("sep"):
        return "/".join(node.text.strip() for node in element if type(node) is Text)
    if name in ("math", "mrow", "msqrt", "mtd") and any(map(_is_loose_text, element)):
        loose = (to_latex(n) if type(n) is Element else symbols(n.text.strip()) for n in element)
        return f"\\sqrt{{{join(loose)}}}" if name == "msqrt" else join(loose)
    parts = [to_latex(child) for child in children]
    first, second, third = [*parts, "", "", ""][:3]
    match name:
        case "mfrac" if re.fullmatch(r"0+\.?0*[a-z]*", element.attr("linethickness") or ""):
            return f"{{{first} \\atop {second}}}"
        case "mfrac":
            return f"\\frac{{{first}}}{{{second}}}"
        case "msqrt":
            return f"\\sqrt{{{join(parts)}}}"
        case "mroot":
            return f"\\sqrt[{second}]{{{first}}}"
        case "msup":
            return with_scripts(first, "", second)
        case "msub" | "msubsup":
            return with_scripts(first, second, third)
        case "mover" | "munder" if len(children) == 2 and (
            accent := _ACCENTS[name].get(children[1].text.strip())
        ):
            return f"{accent}{{{first}}}"
        case "mover":
            return _with_limits(first, "", second)
        case "munder" | "munderover":
            return _with_limits(first, second, third)
        case "mmultiscripts":
            return _multiscripts(children, parts)
        case "mfenced":
            return _fenced(element, parts)
        case "mtable":
            return "\\begin{matrix}" + " \\\\ ".join(parts) + "\\end{matrix}"
        case "mtr":
            return " & ".join(parts)
        case "mlabeledtr":
            return " & ".join([*parts[1:], first])
        case "menclose":
            notation = element.attr("notation") or ""
            command = "cancel" if "strike" in notation else _ENCLOSURES.get(notation, "boxed")
            return f"\\{command}{{{join(parts)}}}"
        case "mspace":
            return "\\\\ " if element.attr("linebreak") == "newline" else "\\ "
        case "semantics" | "maction":
            return first
        case "mstyle":
            return _in_font(join(parts), element.attr("mathvariant") or "")
        case "apply":
            # In content MathML, the first child names the operation.
            operation = first or f"\\operatorname{{{local_name(children[0])}}}" if children else ""
            return f"{operation}({', '.join(parts[1:])})"
        case "ci" | "cn" | "csymbol" if not children:
            return symbols(element.text.strip())
    return join(parts)


def _is_loose_text(node: Node) -> bool:
    return type(node) is Text and not node.data.isspace()


def local_name(element: Element) -> str:
    """Return a tag without its prefix: `mml:mi` is `mi`."""
    return element.tag.rpartition(":")[2]


def join(parts: Iterable[str]) -> str:
    """Concatenate LaTeX, with a space where a command or a number would run into the next part."""
    joined = [""]
    for part in filter(None, parts):
        if part[0].isalnum() and _ENDS_IN_COMMAND.search(joined[-1][-20:]):
            joined.append(" ")
        joined.append(part)
    return "".join(joined)


def symbols(text: str) -> str:
    # A stroke through a relation follows it in Unicode, and precedes it in LaTeX.
    text = text[::-1] if len(text) == 2 and text[1] == "\u0338" else text
    return join(map(_symbol, text))


@lru_cache(4096)
def _symbol(character: str) -> str:
    if character in _SYMBOLS or not unicodedata.decomposition(character).startswith("<font>"):
        return _SYMBOLS.get(character, character)
    letter = unicodedata.normalize("NFKC", character)
    return _in_font(_SYMBOLS.get(letter, letter), unicodedata.name(character).lower())


def _in_font(latex: str, description: str) -> str:
    font = next((command for name, command in _FONTS.items() if name in description), None)
    return f"\\{font}{{{latex}}}" if font and latex else latex


def _token(element: Element, name: str) -> str:
    text = element.text
    if name in ("mtext", "ms"):
        text = _SPECIAL_IN_TEXT.sub(r"\\\g<0>", text.replace("\\", r"\textbackslash "))
        return f"\\text{{{text}}}" if text.strip() else "\\ " if text else ""
    if any(type(child) is not Text for child in element) and element.select_one("mi, mn, mo"):
        return join(to_latex(child) for child in element if type(child) is Element)
    if (latex := symbols(text := text.strip())) in _FUNCTIONS:
        return f"\\{latex}"
    styled = _in_font(latex, element.attr("mathvariant") or "")
    if styled == latex and len(text) > 1 and text.isalpha():
        return f"\\{'operatorname' if name == 'mo' else 'mathrm'}{{{latex}}}"
    return styled


def with_scripts(base: str, below: str, above: str) -> str:
    is_atom = _ATOM.fullmatch(base) or _TAKES_LIMITS.fullmatch(base)
    return (base if is_atom else f"{{{base}}}") + scripts(below, above)


def scripts(below: str, above: str) -> str:
    return (f"_{{{below}}}" if below else "") + (f"^{{{above}}}" if above else "")


def _with_limits(base: str, below: str, above: str) -> str:
    if _TAKES_LIMITS.fullmatch(base):
        return with_scripts(base, below, above)
    base = f"\\underset{{{below}}}{{{base}}}" if below else base
    return f"\\overset{{{above}}}{{{base}}}" if above else base


def _multiscripts(children: list[Element], parts: list[str]) -> str:
    """Return a base with pairs of scripts after it, and those that follow `mprescripts` before."""
    names = [local_name(child) for child in children]
    split = names.index("mprescripts") if "mprescripts" in names else len(names)
    after, before = (
        "{}".join(scripts(*pair) for pair in zip(side[::2], side[1::2], strict=False))
        for side in (parts[1:split], parts[split + 1 :])
    )
    return ("{}" + before if before else "") + with_scripts(join(parts[:1]), "", "") + after


def _fenced(element: Element, parts: list[str]) -> str:
    separators = "".join((element.attr("separators", ",") or "").split())
    pieces = [symbols(element.attr("open", "(") or "")]
    for number, part in enumerate(parts):
        separator = separators[min(number, len(separators)) - 1] if number and separators else ""
        pieces += [symbols(separator), part]
    return join([*pieces, symbols(element.attr("close", ")") or "")])
