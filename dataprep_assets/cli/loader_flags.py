"""Reads the flags that describe a loader, and words the training steps that follow from them."""

import argparse
from collections.abc import Sequence
from dataclasses import fields

from dataprep_assets.operations.training_steps import LoaderSettings, TrainingStep
from dataprep_assets.report.wording import some_of

_SEEN = {True: ", already trained on", False: ", still to come", None: ""}


def loader_settings(arguments: argparse.Namespace) -> LoaderSettings:
    return LoaderSettings(*(getattr(arguments, field.name) for field in fields(LoaderSettings)))


def step_text(steps: Sequence[TrainingStep]) -> str:
    each = [f"step {step.step} (epoch {step.epoch}{_SEEN[step.seen]})" for step in steps]
    return f"in {some_of(each, 4)}" if steps else "in no batch of these epochs"
