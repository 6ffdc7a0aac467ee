"""The settings of a corpus's `clean`.

A threshold's name is `min_` or `max_`, followed by the name of the signal that it limits.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dataprep_assets.project.section import (
    STRING,
    SWITCH,
    CountOrZero,
    OneOrMore,
    Section,
    Share,
    Text,
    also,
    one_or_list,
)

DEFAULT_LANGUAGE_MODEL = "hf://cis-lmu/glotlid/model_v3.bin"
DEFAULT_CLASSIFIER = (
    "hf://mlfoundations/fasttext-oh-eli5/openhermes_reddit_eli5_vs_rw_v2_bigram_200k_train.bin"
)
ANY_LANGUAGE = "any"
LONGEST_SHORT_LINE = 60_000
POLICY_PHRASES = (
    *("terms of use", "privacy policy", "cookie policy"),
    *("uses cookies", "use of cookies", "use cookies"),
)
WORD_STEPS = ("gopher_repetition", "gopher_quality", "c4", "fineweb_quality")
"""The steps that split a text into English words."""

_GOPHER: dict[str, dict[str, Any]] = {"gopher_repetition": {}, "gopher_quality": {}}
_FINEWEB = {"language": {}, "c4": {"line_endings": False}, "fineweb_quality": {}, "pii": {}}
_RECIPES: dict[str, dict[str, Any]] = {
    "fineweb": _GOPHER | _FINEWEB,
    "gopher": _GOPHER,
    "c4": {"c4": {}},
}


def _switch(given: Any) -> bool | None:
    """Return whether a value says on or off, or None if it says something else."""
    word = str(given).lower() if isinstance(given, str | bool) else ""
    if word in ("true", "yes", "on"):
        return True
    return False if word in ("false", "no", "off") else None


def _function(name: str) -> str:
    if not re.fullmatch(r".+\.py:[^\W\d]\w*", name):
        raise ValueError(
            f'expected a file and a function, such as "rules.py:drop_spam", not {name!r}'
        )
    return name


_OrOff = BeforeValidator(lambda given: None if _switch(given) is False else given)
_OR_SWITCH = also(SWITCH)
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
ShareLimit = Annotated[Share | None, _OrOff, _OR_SWITCH]
AmountLimit = Annotated[Amount | None, _OrOff, _OR_SWITCH]
CountLimit = Annotated[CountOrZero | None, _OrOff, _OR_SWITCH]


class UrlSettings(Section):
    domains: OneOrMore = ()
    urls: OneOrMore = ()
    words: OneOrMore = ()
    soft_words: OneOrMore = ()
    subwords: OneOrMore = ()
    max_url_soft_words: CountLimit = 1
    field: Text | None = None

    @property
    def lists(self) -> dict[str, tuple[str, ...]]:
        """Return the files of each kind of list that is given."""
        names = ("domains", "urls", "words", "soft_words", "subwords")
        return {name: files for name in names if (files := getattr(self, name))}

    @property
    def url_fields(self) -> tuple[str, ...]:
        return (self.field,) if self.field else ("url", "metadata.url")

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if not self.lists:
            raise ValueError("no list is built in. Name a file, as in {domains: blocked.txt}")
        return self


class LanguageSettings(Section):
    keep: OneOrMore = ("en",)
    min_score: ShareLimit = 0.65
    model: Text = DEFAULT_LANGUAGE_MODEL

    @model_validator(mode="after")
    def _check_score(self) -> Self:
        if self.min_score is None and ANY_LANGUAGE not in self.keep:
            raise ValueError(
                "without min_score every language stays. Give a low one, "
                "or keep: any to only measure"
            )
        return self

    @property
    def is_english(self) -> bool:
        return all(re.fullmatch("(__label__)?eng?(_Latn)?", one, re.I) for one in self.keep)


class RepetitionSettings(Section):
    max_dup_para_frac: ShareLimit = 0.3
    max_dup_para_char_frac: ShareLimit = 0.2
    max_dup_line_frac: ShareLimit = 0.3
    max_dup_line_char_frac: ShareLimit = 0.2
    # Occurrences of an n-gram may overlap, so these shares can be above 1.
    max_top_2_gram: AmountLimit = 0.2
    max_top_3_gram: AmountLimit = 0.18
    max_top_4_gram: AmountLimit = 0.16
    max_duplicated_5_n_grams: ShareLimit = 0.15
    max_duplicated_6_n_grams: ShareLimit = 0.14
    max_duplicated_7_n_grams: ShareLimit = 0.13
    max_duplicated_8_n_grams: ShareLimit = 0.12
    max_duplicated_9_n_grams: ShareLimit = 0.11
    max_duplicated_10_n_grams: ShareLimit = 0.1


class QualitySettings(Section):
    min_words: CountLimit = 50
    max_words: CountLimit = 100_000
    min_mean_word_length: AmountLimit = 3
    max_mean_word_length: AmountLimit = 10
    max_hash_ratio: AmountLimit = 0.1
    max_ellipsis_ratio: AmountLimit = 0.1
    max_bullet_line_ratio: ShareLimit = 0.9
    max_ellipsis_line_ratio: ShareLimit = 0.3
    min_alpha_word_ratio: ShareLimit = 0.8
    min_stop_words: CountLimit = 2
    stop_words: OneOrMore = ("the", "be", "to", "of", "and", "that", "have", "with")


class C4Settings(Section):
    min_sentences: CountLimit = 5
    # The others decide which lines stay, and so change the text.
    min_words_per_line: CountLimit = 3
    max_word_length: CountLimit = 1000
    citations: bool = True
    line_endings: bool = True
    lorem_ipsum: bool = True
    javascript: bool = True
    curly_bracket: bool = True
    policy: bool = True


class FineWebSettings(Section):
    min_line_punct_ratio: ShareLimit = 0.12
    max_short_line_ratio: ShareLimit = 0.67
    short_line_length: int = Field(default=30, ge=0, le=LONGEST_SHORT_LINE)
    max_char_dup_ratio: ShareLimit = 0.01
    max_list_ratio: AmountLimit = 0.3


class ClassifierSettings(Section):
    model: Text = DEFAULT_CLASSIFIER
    label: Text = "__label__hq"
    min_score: ShareLimit = 0.018112


class PythonSettings(Section):
    functions: Annotated[OneOrMore, AfterValidator(lambda names: tuple(map(_function, names)))]
    depends_on: OneOrMore = ()


class PiiSettings(Section):
    emails: bool = True
    ip_addresses: bool = True


class CleanSettings(Section):
    """The steps, in the order in which they apply. A step that is off is None."""

    recipe: Literal["fineweb", "gopher", "c4"] | None = None
    urls: Annotated[UrlSettings | None, _OR_SWITCH] = None
    language: Annotated[LanguageSettings | None, _OR_SWITCH] = None
    gopher_repetition: Annotated[RepetitionSettings | None, _OR_SWITCH] = None
    gopher_quality: Annotated[QualitySettings | None, _OR_SWITCH] = None
    c4: Annotated[C4Settings | None, _OR_SWITCH] = None
    fineweb_quality: Annotated[FineWebSettings | None, _OR_SWITCH] = None
    classifier: Annotated[ClassifierSettings | None, _OR_SWITCH] = None
    python: Annotated[PythonSettings | None, _OR_SWITCH, also(one_or_list(STRING))] = None
    pii: Annotated[PiiSettings | None, _OR_SWITCH] = None

    @property
    def steps(self) -> list[str]:
        return [
            name for name in type(self).model_fields if name != "recipe" and getattr(self, name)
        ]

    @property
    def word_steps(self) -> list[str]:
        return [name for name in self.steps if name in WORD_STEPS]

    @property
    def stop_words(self) -> tuple[str, ...]:
        return (self.gopher_quality or QualitySettings()).stop_words

    @property
    def short_line_length(self) -> int:
        return (self.fineweb_quality or FineWebSettings()).short_line_length

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        """Return the paths of the lists and the models, by setting."""
        lists = self.urls.lists if self.urls else {}
        models = {"language": self.language, "classifier": self.classifier}
        named = {f"{step}.model": (one.model,) for step, one in models.items() if one}
        return {f"urls.{kind}": paths for kind, paths in lists.items()} | named

    @property
    def signals(self) -> list[str]:
        """Return the names of what is measured. Any word step measures for all but C4."""
        names = ["characters", "cleaned_characters"]
        names += ["url_soft_words"] if self.urls else []
        names += ["language", "language_score", "kept_language_score"] if self.language else []
        for section in (RepetitionSettings, QualitySettings, FineWebSettings):
            limits = (name for name in section.model_fields if name.startswith(("min_", "max_")))
            names += dict.fromkeys(name[4:] for name in limits) if self.word_steps else []
        names += ["sentences"] if self.c4 else []
        names += ["classifier_score"] if self.classifier else []
        return names + (["replaced_emails", "replaced_ip_addresses"] if self.pii else [])


def _with_recipe(given: Any) -> Any:
    """Accept a recipe's name or a mapping, and spell out each step that is on as a mapping."""
    if _switch(given) is False:
        return None
    if _switch(given):
        raise ValueError("name a recipe or some steps, as in {recipe: fineweb}")
    if not isinstance(given := {"recipe": given} if isinstance(given, str) else given, dict):
        return given
    steps = dict(_RECIPES.get(str(given.get("recipe")), {}))
    for name, value in ((name, value) for name, value in given.items() if value is not None):
        if name == "recipe" or name not in CleanSettings.model_fields:
            steps[name] = value
        elif _switch(value) is False or value == []:
            steps.pop(name, None)
        elif _switch(value) or isinstance(value, dict):
            own = {} if _switch(value) else {k: v for k, v in value.items() if v is not None}
            steps[name] = steps.get(name, {}) | own
        elif name == "python":
            steps[name] = {"functions": value}
        else:
            raise ValueError(f"{name}: expected true, false or its settings, not {value!r}")
    return steps


Clean = Annotated[
    CleanSettings | None,
    BeforeValidator(_with_recipe),
    AfterValidator(lambda settings: settings if settings and settings.steps else None),
    also(SWITCH, {"enum": list(_RECIPES)}),
]
