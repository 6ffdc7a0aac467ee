"""What the steps of a corpus's `clean` have in common, and the settings of those that rewrite text.

Each step is a class in `clean/filters`, and `clean_section.py` puts them together.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dataprep_assets.project.section import (
    SWITCH,
    CountOrZero,
    OneOrMore,
    Section,
    Share,
    also,
)

ANY_LANGUAGE = "any"
POLICY_PHRASES = (
    *("terms of use", "privacy policy", "cookie policy"),
    *("uses cookies", "use of cookies", "use cookies"),
)


def switch_value(given: Any) -> bool | None:
    """Return whether a value says on or off, or None if it says something else."""
    word = str(given).lower() if isinstance(given, str | bool) else ""
    if word in ("true", "yes", "on"):
        return True
    return False if word in ("false", "no", "off") else None


def function_name(name: str) -> str:
    if not re.fullmatch(r".+\.py:[^\W\d]\w*", name):
        raise ValueError(
            f'expected a file and a function, such as "rules.py:drop_spam", not {name!r}'
        )
    return name


OR_OFF = BeforeValidator(lambda given: None if switch_value(given) is False else given)
OR_SWITCH = also(SWITCH)
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
ShareLimit = Annotated[Share | None, OR_OFF, OR_SWITCH]
AmountLimit = Annotated[Amount | None, OR_OFF, OR_SWITCH]
CountLimit = Annotated[CountOrZero | None, OR_OFF, OR_SWITCH]


class CleaningStep(Section):
    """A step's settings. A threshold is named `min_` or `max_`, and then the signal's name."""

    name: ClassVar[str]
    """The step's key under `clean`."""
    position: ClassVar[int]
    """The steps apply in the order of their positions."""
    uses_words: ClassVar[bool] = False
    """Whether the step splits a text into words, so that its thresholds depend on the language."""
    comes_with_words: ClassVar[bool] = False
    """Whether it is measured as soon as any step uses words, which makes it cost little more."""

    @property
    def limits(self) -> dict[str, float | None]:
        """Return the thresholds by name. One that is switched off is None."""
        return {name: value for name, value in self if name.startswith(("min_", "max_"))}

    def signal_of(self, threshold: str) -> str:
        return threshold.partition("_")[2]

    @property
    def signals(self) -> list[str]:
        """Return the names of what the step measures, which `where` can use."""
        return list(dict.fromkeys(map(self.signal_of, self.limits)))

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        """Return the paths of the lists and the models that the step reads, by setting."""
        return {}


class C4Settings(CleaningStep):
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


class PythonSettings(CleaningStep):
    functions: Annotated[OneOrMore, AfterValidator(lambda names: tuple(map(function_name, names)))]
    depends_on: OneOrMore = ()


class SecretsSettings(CleaningStep):
    pass


class PiiSettings(CleaningStep):
    emails: bool = True
    ip_addresses: bool = True


class RepeatedSettings(Section):
    min_chars: int = Field(default=500, ge=1, le=1_000_000)
    min_documents: int = Field(default=10, ge=2, le=1000)


class CleanSettings(Section):
    """A corpus's steps. The subclass that is loaded has a field for each, which is None if off."""

    step_types: ClassVar[Sequence[type[CleaningStep]]] = ()
    """Every step that there is, in order."""

    recipe: Literal["fineweb", "gopher", "c4", "code"] | None = None
    c4: C4Settings | None = None
    python: PythonSettings | None = None
    secrets: SecretsSettings | None = None
    pii: PiiSettings | None = None
    repeated: Annotated[RepeatedSettings | None, OR_SWITCH] = None
    """This is not among the steps, since it needs all files of the corpus."""
    by_language: dict[str, dict[str, dict[str, Any]]] = Field(default_factory=dict)
    """The thresholds and stop words that the user gives one language, by its code and the step."""

    @property
    def active(self) -> list[CleaningStep]:
        """Return the steps that are on, in the order in which they apply."""
        return [step for kind in self.step_types if (step := getattr(self, kind.name))]

    @property
    def steps(self) -> list[str]:
        return [step.name for step in self.active]

    @property
    def word_steps(self) -> list[str]:
        return [step.name for step in self.active if step.uses_words]

    @property
    def measured(self) -> list[CleaningStep]:
        """Return the steps whose signals are stored. One that is off has its default settings."""
        has_words = bool(self.word_steps)
        return [
            getattr(self, kind.name) or kind()
            for kind in self.step_types
            if getattr(self, kind.name) or (has_words and kind.comes_with_words)
        ]

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        """Return the paths of the lists and the models, by settings such as `language.model`."""
        return {
            f"{step.name}.{setting}": paths
            for step in self.active
            for setting, paths in step.files.items()
        }

    @property
    def signals(self) -> list[str]:
        own = (signal for step in self.measured for signal in step.signals)
        return ["characters", "cleaned_characters", *own]
