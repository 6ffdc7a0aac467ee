"""Each formula comes out once, as LaTeX."""

import pytest

from dataprep_assets.corpus.pages.faithful import faithful_text

MATHML = "<msup><mi>x</mi><mn>2</mn></msup>"
ANNOTATED = (
    f'<math><semantics>{MATHML}<annotation encoding="application/x-tex">x^2</annotation>'
    "</semantics></math>"
)


def formula(html):
    text = faithful_text(f"<p>So {html} holds.</p>")
    assert text.startswith("So")
    assert text.endswith("holds.")
    return text.removeprefix("So").removesuffix("holds.").strip()


@pytest.mark.parametrize(
    "html",
    [
        ANNOTATED,
        f'<math alttext="x^%\n2">{MATHML}</math>',
        f'<span class="katex"><span class="katex-mathml">{ANNOTATED}</span>'
        '<span class="katex-html" aria-hidden="true">x2</span></span>',
        '<span class="mwe-math-element"><span style="display: none">'
        f'<math alttext="{{\\displaystyle x^2}}">{MATHML}</math></span><img alt="x^2"></span>',
        '<script type="math/tex">x^2</script>',
        '<script type="math/tex">% <![CDATA[\nx^2 %]]></script>',
        '<span class="MathJax_Preview">x^2</span><span class="MathJax"><nobr>x2</nobr>'
        f'<math>{MATHML}</math></span><script type="math/tex">x^2</script>',
        '<mjx-container><svg><g data-mml-node="math" data-latex="x^2"></g></svg></mjx-container>',
        '<span class="math inline">x^2</span>',
        '<span class="math">$x^2$</span>',
        '<span data-tex="x^2">x2</span>',
        '<img class="latex" alt="x^2" src="a.png">',
        '<img alt="$x^2$" src="a.png">',
        '<img src="https://maths.test/latex.php?latex=x%5E2&bg=fff">',
        '<img src="/cgi-bin/mimetex.cgi?x^2">',
    ],
    ids=range(15),
)
def test_the_pages_own_tex_is_used(html):
    assert formula(html) == "$x^2$"


@pytest.mark.parametrize(
    "html",
    [
        '<math display="block" alttext="a=b"></math>',
        '<script type="math/tex; mode=display">a=b</script>',
        '<span class="math display">a=b</span>',
    ],
)
def test_a_displayed_formula_has_its_own_line(html):
    assert faithful_text(f"<p>So {html} holds.</p>") == "So\n$$a=b$$\nholds."


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (r"\(a &lt; b\)", r"\(a < b\)"),
        ('<span class="math"><i>x</i><sup>2</sup></span>', "x^2"),
        ('<img class="math" alt="pupils in a class" src="a.jpg">', ""),
        ('<span class="latex" data-value="7">gloves</span>', "gloves"),
    ],
)
def test_what_needs_no_translation_stays(html, text):
    assert formula(html) == text


def tokens(*texts):
    return "".join(f"<mi>{text}</mi>" for text in texts)


@pytest.mark.parametrize(
    ("mathml", "latex"),
    [
        (f"<mfrac><mrow>{tokens('−', 'b')}</mrow><mn>2</mn></mfrac>", r"\frac{-b}{2}"),
        (f"<mfrac linethickness=0>{tokens('n', 'k')}</mfrac>", r"{n \atop k}"),
        (f"<msqrt>{tokens('π', 'r')}</msqrt>", r"\sqrt{\pi r}"),
        (f"<mroot>{tokens('x', '3')}</mroot>", r"\sqrt[3]{x}"),
        (f"<msup><mrow>{tokens('a', 'b')}</mrow><mn>2</mn></msup>", "{ab}^{2}"),
        (f"<munderover>{tokens('∑', 'i', 'n')}</munderover>", r"\sum_{i}^{n}"),
        (f"<mover>{tokens('v', '→')}</mover>", r"\vec{v}"),
        (f"<mover>{tokens('=', '?')}</mover>", r"\overset{?}{=}"),
        (tokens("sin", "x", "∈", "ℝ", "%"), r"\sin x\in\mathbb{R}\%"),
        ("<mrow>x<mo>+</mo>1</mrow>", "x+1"),
        ("<mtext>if a_b</mtext><mi>kg</mi>", r"\text{if a\_b}\mathrm{kg}"),
        (f"<mfenced open=[>{tokens('a', 'b')}</mfenced>", "[a,b)"),
        (f"<mmultiscripts><mi>C</mi><mprescripts/>{tokens(6, 14)}</mmultiscripts>", "{}_{6}^{14}C"),
        (
            "<mtable>" + "<mtr><mtd><mn>1</mn></mtd><mtd></mtd></mtr>" * 2 + "</mtable>",
            r"\begin{matrix}1 & \\ 1 & \end{matrix}",
        ),
    ],
)
def test_mathml_without_tex_is_translated(mathml, latex):
    assert formula(f"<math>{mathml}</math>") == f"${latex}$"


def test_mathml_may_have_a_prefix():
    prefixed = f"<math>{MATHML}</math>".replace("<m", "<mml:m").replace("</m", "</mml:m")
    assert formula(prefixed) == "$x^{2}$"


def span(name, *parts):
    return f'<span class="{name}">{"".join(parts)}</span>'


def stack(*rows):
    return span("vlist-t vlist-t2", span("vlist-r", span("vlist", *(span("", r) for r in rows))))


def drawn(character, height=0):
    glyph = f'<use data-c="{ord(character):X}"></use>'
    return f'<g data-mml-node="mi" transform="translate(5,{height})">{glyph}</g>'


def glyph(character):
    return f'<mjx-mi><mjx-c class="mjx-c{ord(character):X}"></mjx-c></mjx-mi>'


@pytest.mark.parametrize(
    "html",
    [
        span(
            "katex",
            span(
                "katex-html",
                span(
                    "mfrac",
                    stack(
                        "c", span("frac-line"), span("mord", "a", span("msupsub", stack("i", "2")))
                    ),
                ),
            ),
        ),
        '<mjx-container><svg><g data-mml-node="mfrac"><g data-mml-node="msubsup">'
        f"{drawn('a')}{drawn('2', 300)}{drawn('i', -200)}</g>{drawn('c')}<rect/></g></svg>"
        "</mjx-container>",
        f"<mjx-container><mjx-math><mjx-mfrac><mjx-frac><mjx-num><mjx-msubsup>{glyph('a')}"
        f"<mjx-script>{glyph('2')}{glyph('i')}</mjx-script></mjx-msubsup></mjx-num>"
        f"<mjx-dbox>{glyph('c')}</mjx-dbox></mjx-frac></mjx-mfrac></mjx-math></mjx-container>",
    ],
    ids=["KaTeX", "MathJax's SVG", "MathJax's CHTML"],
)
def test_a_formula_that_is_only_typeset_is_recovered(html):
    assert formula(html) == r"$\frac{a_{i}^{2}}{c}$"


@pytest.mark.parametrize(
    "html",
    [
        f'<math alttext="x squared here">{MATHML}</math>',
        f'<span class="inline-formula"><img alt="$x^2$"><math>{MATHML}</math></span>',
        f'<span class="math">\\(x^2\\)<math>{MATHML}</math></span>',
        f'<span style="display:none"><math>{MATHML}</math></span><img src="a.png">',
    ],
)
def test_mathml_beside_another_form_comes_out_once(html):
    assert formula(html) == "$x^{2}$"
