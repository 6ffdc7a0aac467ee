"""The settings of a scorer."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from dataprep_assets.project.cleaning import function_name
from dataprep_assets.project.section import OneOrMore, Section, Seed, Text

_KINDS = {"good": {"bad", "seed"}, "model": {"label"}, "python": {"depends_on"}}
"""The setting that names each kind of scorer, with the others that it takes."""


class ScorerSettings(Section):
    good: OneOrMore = ()
    bad: OneOrMore = ()
    seed: Seed = 0
    model: Text | None = None
    label: Text | None = None
    python: Annotated[Text, AfterValidator(function_name)] | None = None
    depends_on: OneOrMore = ()

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        given = self.model_fields_set
        kinds = [kind for kind in _KINDS if kind in given]
        if len(kinds) != 1 or bool(self.good) != bool(self.bad):
            raise ValueError("give either good and bad, or model, or python")
        if others := given - {*kinds, *_KINDS[kinds[0]]}:
            raise ValueError(f"{min(others)} does nothing beside {kinds[0]}. Leave it out")
        return self
