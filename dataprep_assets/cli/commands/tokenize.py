"""`dataprep tokenize` makes shards as `build` does, but from flags, with no project or Dagster."""

import argparse
import json
import re
import shlex
import time
from collections import deque
from pathlib import Path

from pydantic import ValidationError

from dataprep_assets.cli import progress
from dataprep_assets.cli.output import emit, say
from dataprep_assets.cli.summary import report_json, summary
from dataprep_assets.corpus.documents.text import DEFAULT_FIELDS
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.background import updating
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.errors import SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.project.datasets import WHOLE_DOCUMENT_FORMATS
from dataprep_assets.project.load import FILE_NAME, Project
from dataprep_assets.project.reading import ReadSettings
from dataprep_assets.project.settings import Settings
from dataprep_assets.storage.locate import locate

_FIELDS = (*DEFAULT_FIELDS, ("QUESTION", "CONTEXTS", "LONG_ANSWER"))
_SEQUENCES_PER_SHARD = 267
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
# The stages word their advice for dataprep.yaml, and a failure is cached with its text.
_FLAGS = {
    "corpora.input.text": "--text-fields",
    "corpora.input.max_rejected": "--max-rejected",
    "corpora.input.read_as": "--read-as",
    "set encoding, as in encoding: ": "add --encoding ",
    "set encoding: ": "add --encoding ",
    "set csv_quotes: ": "add --csv-quotes ",
    "json_layout: ": "--json-layout ",
    "json_field: ": "--json-field ",
    " and text: ": " and --text-fields ",
    " in the corpus's settings": "",
    "tokenizer.eos_token": "--eos-token",
    "tokenizer.engine": "--engine",
    "sequences_per_shard has": "--sequences-per-shard has",
    "lower seq_len": "lower --seq-len",
}
_EOS_EXAMPLE = re.compile(r'tokenizer: \{name: .*, eos_token: (".*")\}')


def run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    if arguments.upload_to_s3 and not arguments.output_dir.startswith("s3://"):
        raise SettingsError(
            "--upload-to-s3 needs an s3:// output, as in --output-dir s3://bucket/prefix. "
            f"Leave it out to write to {arguments.output_dir}."
        )
    project = Project(Path.cwd() / FILE_NAME, _settings(arguments))
    graph = project_graph(project, _FIELDS, locate(arguments.output_dir))
    result = BuildResult()
    try:
        with updating(graph, Request(["output"]), progress.begin) as events:
            deque(result.watch(events), maxlen=0)
    except SettingsError as error:
        raise SettingsError(_with_flags(str(error))) from None
    finally:
        progress.clear()
    say(summary(graph, result, time.monotonic() - started, names=["output"], reword=_with_flags))
    emit(arguments, report_json(result))
    return 1 if result.failed else 0


def _with_flags(message: str) -> str:
    """Reword a message to name this command's flags in place of the project file's settings."""
    message = _EOS_EXAMPLE.sub(lambda m: f"--eos-token {shlex.quote(json.loads(m[1]))}", message)
    for setting, flag in _FLAGS.items():
        message = message.replace(setting, flag)
    return message


def _settings(arguments: argparse.Namespace) -> Settings:
    fields = [
        name
        for argument in arguments.text_fields or []
        for name in argument.split(",")
        if name.strip()
    ]
    separator = arguments.separator and re.sub(
        r"\\([ntr])", lambda m: _ESCAPES[m[1]], arguments.separator
    )
    corpus = {
        "files": list(dict.fromkeys(arguments.input_files)),
        "text": fields or None,
        "separator": separator,
        "json_layout": arguments.json_layout,
        "json_field": arguments.json_field,
        "max_rejected": arguments.max_rejected,
        **{name: getattr(arguments, name) for name in ReadSettings.model_fields},
    }
    dataset = {
        name: getattr(arguments, name)
        for name in ("seq_len", "sequences_per_shard", "format", "seed")
    }
    if arguments.format not in WHOLE_DOCUMENT_FORMATS:
        dataset["sequences_per_shard"] = arguments.sequences_per_shard or _SEQUENCES_PER_SHARD
    tokenizer = {
        "name": arguments.tokenizer,
        "eos_token": arguments.eos_token,
        "engine": arguments.engine,
    }
    try:
        return Settings.model_validate(
            {
                "output": arguments.output_dir,
                "tokenizer": tokenizer,
                "corpora": {"input": corpus},
                "datasets": {"output": {"sources": "input", **dataset}},
                "compute": {"workers": arguments.num_workers},
            }
        )
    except ValidationError as error:
        fault = error.errors()[0]
        name = next(part for part in reversed(fault["loc"]) if isinstance(part, str))
        flags = {"files": "input-files", "text": "text-fields", "name": "tokenizer"}
        flag = (flags | {"output": "output-dir"}).get(name, name.replace("_", "-"))
        reason = fault["ctx"]["error"] if fault["type"] == "value_error" else fault["msg"]
        raise SettingsError(f"--{flag}: {reason}.") from None
