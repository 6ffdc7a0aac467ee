"""Replaces each formula of a page by its LaTeX, between dollar signs.

A page often holds one formula several times: as TeX, as MathML, as a picture and as typeset HTML.
TeX that stands in the text with its delimiters, for a script to typeset, needs nothing.
"""

import re
from urllib.parse import unquote

from turbohtml import Element, Text, parse_fragment

from dataprep_assets.corpus.pages.render.mathml import local_name, to_latex
from dataprep_assets.corpus.pages.render.typeset import katex_mathml, mathjax_mathml
from dataprep_assets.corpus.pages.tree import HEADINGS

_TEX_ATTRIBUTES = ("data-tex", "data-latex", "data-formula", "data-math", "alttext")
_MATH_TAGS = r"math, mml\:math, m\:math"
_FORMULAS = (
    f"{_MATH_TAGS}, mjx-container, tex-math, .katex-display, .katex, .mwe-math-element, .math, "
    '.inline-formula, .ql-formula, .latex, [class^="MathJax"], .mjx-chtml, '
    + ", ".join(f"[{name}]" for name in _TEX_ATTRIBUTES)
)
_WRAPPERS = '.katex-display, .katex, .mwe-math-element, mjx-container, [class*="MathJax"]'
"""These hold a single formula. Other elements with `math` in them may hold text too."""
_DISPLAYED = (
    '[display="block"], [display="true"], [mode="display"], [type*="display"], div, .display, '
    '.katex-display, [class*="MathJax"][class*="Display"], .mwe-math-fallback-image-display'
)
_PICTURE_CLASS = re.compile(r"(?:^|[\s_-])(?:(?:la)?tex|math|equation|formula|eqn?)(?:$|[\s_-])")
_RENDERER = re.compile(
    r"""(?:(?:latex|tex)\.(?:php|cgi)|\.latex|\.image|/equation|/chart)\?
    (?:(?:[^&]*+&)*?(?:latex|tex|chl)=(?P<value>[^&]*)|(?P<query>.*))""",
    re.VERBOSE,
)
_RENDERER_NAME = re.compile(r"latex|m(?:ime|ath)tex|cht=tx|[?&]tex=")
_LOOKS_LIKE_TEX = re.compile(r"\\[A-Za-z]{2}|[_^]\{|\w\^\w")
_NO_TEX = re.compile(r"^=[A-Z]|^[a-z]{4,}$|^[^\\{^_]*[a-z]{3,} [a-z]{3,}[^\\{^_]*$")
"""The same attributes also hold a spreadsheet's formula, a renderer's name, or spoken words."""
_PROSE_TAGS = HEADINGS | {"p", "li"}
_DELIMITED = re.compile(r"\$\$(.*)\$\$|\\\[(.*)\\\]|\$(.*)\$|\\\((.*)\\\)", re.DOTALL)
_STYLED = re.compile(r"\{\\(?:display|text)style\s(.*)\}", re.DOTALL)
_COMMENT = re.compile(r"(\\.)|%[^\n]*+(\n)?|<!\[CDATA\[|\]\]>\s*+\Z", re.DOTALL)


def write_formulas(body: Element) -> None:
    elements = body.select(f'{_FORMULAS}, img, script[type^="math/"]')
    for script in elements:
        if script.tag == "script":
            _remove_typeset_copies(script)
    for element in elements:
        if element.tag == "img":
            tex = _pictured_tex(element)
        elif not element.closest("body"):
            continue
        elif element.tag != "script":
            tex = _tex(element)
        elif "mml" in (element.attr("type") or ""):
            tex = to_latex(parse_fragment(element.text))
        else:
            tex = element.text
        if tex is not None:
            _replace(_with_hiding_parent(element), tex)


def _with_hiding_parent(element: Element) -> Element:
    """Return the span that hides MathML which a picture without TeX shows, or else the element."""
    hiding = 'span:is([style*="none"], [hidden], .sr-only):is(img + *, :has(+ img))'
    parent = element.parent
    if local_name(element) == "math" and type(parent) is Element and parent.matches(hiding):
        for picture in (parent.previous_sibling, parent.next_sibling):
            if type(picture) is Element and picture.tag == "img":
                picture.decompose()
        return parent
    return element


def _remove_typeset_copies(script: Element) -> None:
    """Remove the preview and the typeset formula that MathJax 2 puts before its source."""
    node = script.previous_sibling
    while node:
        sibling, node = node, node.previous_sibling
        if type(sibling) is Element and sibling.matches('[class*="MathJax"], .mjx-chtml'):
            sibling.decompose()
        elif type(sibling) is not Text or sibling.data.strip():
            return


def _tex(element: Element) -> str | None:
    """Return the TeX of an element, or None if the element is not one formula."""
    if element.closest("pre, code") and local_name(element) != "math":
        return None
    for name in ("data-value",) if element.has_class("ql-formula") else _TEX_ATTRIBUTES:
        if (tex := element.attr(name)) and not _NO_TEX.search(tex):
            return None if next(element.iter_elements(_PROSE_TAGS), None) else tex
    if local_name(element) == "math":
        for annotation in element.select("[encoding]"):
            if "tex" in re.split(r"[/-]|la", (annotation.attr("encoding") or "").lower()):
                return annotation.text
        return to_latex(element)
    if element.matches(_WRAPPERS) or _holds_one_formula_twice(element):
        if inner := element.select_one(f"{_MATH_TAGS}, [data-latex]"):
            return _tex(inner)
        if picture := element.select_one("img[alt]"):
            return picture.attr("alt")
        if typeset := element.select_one("mjx-math, [data-mml-node]"):
            return to_latex(mathjax_mathml(typeset))
        if typeset := element.select_one(".katex-html"):
            return to_latex(katex_mathml(typeset))
    text = element.text.strip()
    is_bare_tex = element.matches(".inline, .display") or _LOOKS_LIKE_TEX.search(text)
    has_delimiters = "$" in text or "\\(" in text or "\\[" in text
    return text if is_bare_tex and not has_delimiters and not element.select_one("*") else None


def _holds_one_formula_twice(element: Element) -> bool:
    """Return whether an element has MathML, and besides it only a picture or TeX."""
    if len(formulas := element.select(_MATH_TAGS)) != 1:
        return False
    rest = element.text.replace(formulas[0].text, "", 1).strip()
    return not rest or bool(_DELIMITED.fullmatch(rest))


def _pictured_tex(picture: Element) -> str | None:
    alt, source = (picture.attr("alt") or "").strip(), picture.attr("src") or ""
    if _RENDERER_NAME.search(source, 0, 200) and (match := _RENDERER.search(source, 0, 5000)):
        if match["value"] is not None:
            return unquote(match["value"].replace("+", " "))
        return unquote(match["query"]).replace("&space;", " ").replace("&plus;", "+")
    if not alt:
        return None
    is_marked = _PICTURE_CLASS.search((picture.attr("class") or "").lower()) or picture.matches(
        ".math > img, .math > p > img, .equation > img"
    )
    # A picture of mathematics may have a description in words instead of its TeX.
    is_tex = is_marked and not re.search(r"(?:^| )[a-z]{4,} [a-z]{2,}(?: |$)", alt.lower())
    has_command = _LOOKS_LIKE_TEX.search(alt) and ":\\" not in alt
    return alt if is_tex or has_command or _DELIMITED.fullmatch(alt) else None


def _replace(element: Element, tex: str) -> None:
    tex = _COMMENT.sub(_without_comment, tex).strip()
    is_displayed = element.matches(_DISPLAYED) or bool(element.select_one('[display="block"]'))
    if match := _DELIMITED.fullmatch(tex):
        tex, is_displayed = match[match.lastindex or 0], is_displayed or match.lastindex in (1, 2)
    if match := _STYLED.fullmatch(tex):
        tex = match[1]
    # A final backslash is what remains of a space, and would escape the dollar sign.
    tex = re.sub(r"(?<!\\)\\\Z", "", tex.strip())
    if element.tag in ("td", "th", "li", "dt", "dd", *HEADINGS):
        element.text = f"${tex}$"
    elif not tex:
        element.decompose()
    elif is_displayed:
        element.replace_with(Element("div", {}, [Text(f"$${tex}$$")]))
    else:
        element.replace_with(Text(f"${tex}$"))


def _without_comment(match: re.Match[str]) -> str:
    """Drop a comment that ends with its line, since the formula is written on one line."""
    if match[0].startswith("%") and not match[2] and "]]>" not in match[0]:
        return f"\\{match[0]}"
    return match[1] or ""
