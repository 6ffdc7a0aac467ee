"""`dataprep validate` checks instruct data or a mistral-finetune configuration's files."""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from pydantic import ValidationError

from dataprep_assets.cli import progress
from dataprep_assets.cli.output import emit, say
from dataprep_assets.cli.validate_report import as_json, place, show, show_plan
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.corpus.listing.names import output_stem
from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.convert.preferences import NOUNS
from dataprep_assets.instruct.plan.schedule import TrainingPlan, check_and_plan
from dataprep_assets.instruct.plan.train_config import TrainConfig, identify
from dataprep_assets.instruct.sources import Source, find_files
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.templates.source import chat_model
from dataprep_assets.instruct.validate.examine import ValidationOptions
from dataprep_assets.instruct.validate.validation import FileReport, validate
from dataprep_assets.project.instruct import DEFAULT_INSTRUCT_TOKENIZER, RecordSettings
from dataprep_assets.project.load import read_yaml
from dataprep_assets.project.settings import Hardware
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.files) == bool(arguments.train_yaml):
        raise SettingsError("Name the files to check, or give --train_yaml, but not both.")
    if arguments.train_stats_json and not arguments.train_yaml:
        raise SettingsError("--train_stats_json needs --train_yaml.")
    if arguments.repair and arguments.create_corrected:
        raise SettingsError(
            "--repair already writes a copy of the valid records. Give one of the two."
        )
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPool(arguments.workers) as pool,
    ):
        reports, plan = _check(arguments, pool, locate(folder))
        progress.clear()
        show(reports)
        if plan:
            show_plan(plan)
        copies = _write_copies(arguments, reports)
        _write_reports(arguments, reports, plan)
        if arguments.json:
            emit(arguments, as_json(reports, copies) | ({"plan": asdict(plan)} if plan else {}))
    return 1 if any(report.is_faulty for report in reports) else 0


def _check(
    arguments: argparse.Namespace, pool: Pool, scratch: Location
) -> tuple[list[FileReport], TrainingPlan | None]:
    settings = _record_settings(arguments)

    def check(sources: Sequence[Source], name: str, options: ValidationOptions) -> list[FileReport]:
        chosen = chat_model(name, settings, ".", scratch)
        folder = scratch / chosen.tokenizer.vocabulary.fingerprint
        for note in template_of(chosen).notes:
            say(f"note: {note}")
        copies = arguments.repair or arguments.create_corrected
        return validate(sources, chosen, options, pool, folder, begin, copies)

    def begin(total: int) -> Advance:
        return progress.begin("validate", total, "B")

    config = read_yaml(locate(arguments.train_yaml), TrainConfig) if arguments.train_yaml else None
    seq_len = arguments.seq_len or (config.seq_len if config else ValidationOptions.seq_len)
    options = ValidationOptions(
        convert=arguments.repair,
        repair=arguments.repair,
        seq_len=seq_len,
        marks=settings.marks,
        columns=settings.columns,
    )
    if config is None:
        named = [
            Source(path, "pretraining" if arguments.pretraining else "instruct")
            for path in dict.fromkeys(arguments.files)
        ]
        sources = find_files(named, ".", [], as_trainer=False)
        return check(sources, arguments.tokenizer or DEFAULT_INSTRUCT_TOKENIZER, options), None
    hardware = Hardware(gpus=arguments.gpus, tokens_per_second=arguments.tokens_per_second)
    config = config.model_copy(update={"seq_len": seq_len})
    sources, model = config.sources("."), identify(config.model_id_or_path, ".")
    return check_and_plan(config, sources, model, hardware, arguments.tokenizer, options, check)


def _record_settings(arguments: argparse.Namespace) -> RecordSettings:
    given = {name: getattr(arguments, name) for name in RecordSettings.model_fields}
    examples = {"template_args": '{"enable_thinking": false}', "marks": '{"label": "ignore"}'}
    examples["columns"] = '{"user": "problem", "assistant": "worked"}'
    for name, example in examples.items():
        try:
            given[name] = given[name] and json.loads(given[name])
        except ValueError:
            raise SettingsError(f"--{name} takes JSON, as in '{example}'.") from None
    try:
        return RecordSettings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingsError(f"--{first['loc'][0]}: {first['msg']}.") from None


def _copy_path(arguments: argparse.Namespace, report: FileReport) -> str | None:
    """Return the path for the copy of a file's valid records, or None if it gets no copy."""
    key, source = report.file.key, report.source
    if arguments.repair and source.is_folder:
        # Inside the folder, the trainer would read the copy as well as the original.
        below = key.removeprefix(source.path.rstrip("/") + "/")
        return f"{locate(source.path).shown()}.repaired/{output_stem(below)}.jsonl"
    if arguments.repair:
        return f"{key}.repaired.jsonl"
    return f"{key}.corrected" if arguments.create_corrected and _needs_correcting(report) else None


def _write_copies(arguments: argparse.Namespace, reports: list[FileReport]) -> dict[str, str]:
    """Write the copies of the valid records, and return each copy's path by its input's key."""
    copies = {}
    for report in reports:
        if (path := _copy_path(arguments, report)) and report.stored:
            result, copies[report.file.key] = report.result, path
            has_others = result.preferences and not result.conversations
            kinds = (
                {} if has_others else {"conversations": result.conversations}
            ) | result.preferences
            # No trainer takes two kinds of record in one file.
            for number, (kind, count) in enumerate(kinds.items()):
                kind_path = f"{path.removesuffix('.jsonl')}.{kind}.json" if number else path
                report.stored(kind).copy_to(_target(kind_path, arguments, reports))
                say(f"Wrote {kind_path}, with {counted(count, NOUNS.get(kind, 'valid record'))}.")
    folders = {r.source.path for r in reports if r.source.is_folder and arguments.repair}
    for folder in (f"{locate(path).shown()}.repaired" for path in sorted(folders)):
        present = {f"{folder}/{path}" for path in locate(folder).walk()}
        if others := sorted(present - set(copies.values())):
            say(f"Not from this run, but a trainer would read it too: {some_of(others)}")
    return copies


def _target(path: str, arguments: argparse.Namespace, reports: list[FileReport]) -> Location:
    inputs = [report.file.location for report in reports] + [locate(arguments.train_yaml or ".")]
    if locate(path).real() in (file.real() for file in inputs):
        raise SettingsError(f"{path} is an input, and is not written over.")
    return locate(path)


def _needs_correcting(report: FileReport) -> bool:
    refused_by_trainer = {"warning blank_line", "warning byte_order_mark"}
    return bool(report.invalid or refused_by_trainer & report.result.findings.keys())


def _write_reports(
    arguments: argparse.Namespace, reports: list[FileReport], plan: TrainingPlan | None
) -> None:
    def faults() -> Iterator[bytes]:
        for report in reports:
            for fault in (finding for finding in report.findings() if finding.severity == "fault"):
                kind = f"{fault.category} error ({fault.rule})"
                line = f"{place(report, fault)}: {kind}: {fault.message}\n"
                yield line.encode(errors="backslashreplace")

    is_faulty = any(report.is_faulty for report in reports)
    for named, default, content in (
        (arguments.error_report_txt, "data_errors.txt", faults() if is_faulty else None),
        (arguments.train_stats_json, "train_stats.json", [plan.to_json()] if plan else None),
    ):
        if not arguments.save_reports and not named:
            continue
        target = _target(named or default, arguments, reports)
        if content:
            with target.create() as stream:
                stream.writelines(content)
            say(f"Wrote {target.shown()}.")
        elif target.stat():
            say(f"{target.shown()} is from an earlier run, and does not describe this one.")
