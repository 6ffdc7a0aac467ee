"""`dataprep validate`."""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import asdict

from dataprep_assets.cli import progress
from dataprep_assets.cli.output import emit, say
from dataprep_assets.cli.validate_report import as_json, place, show, show_plan
from dataprep_assets.compute.pool import Pool, every_core
from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.examine import Options
from dataprep_assets.instruct.plan import Plan, check_and_plan
from dataprep_assets.instruct.sources import Source, find_files
from dataprep_assets.instruct.train_config import TrainConfig, identify
from dataprep_assets.instruct.validation import FileReport, validate
from dataprep_assets.project.load import read_yaml
from dataprep_assets.project.settings import DEFAULT_INSTRUCT_TOKENIZER, Hardware, TokenizerSettings
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.resolve import resolve


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.files) == bool(arguments.train_yaml):
        raise SettingsError("Name the files to check, or give --train_yaml, but not both.")
    with tempfile.TemporaryDirectory() as folder, Pool(arguments.workers or every_core()) as pool:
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
    given: argparse.Namespace, pool: Pool, scratch: Location
) -> tuple[list[FileReport], Plan | None]:
    def check(sources: Sequence[Source], name: str, options: Options) -> list[FileReport]:
        tokenizer = resolve(TokenizerSettings(name=name), ".", scratch)
        folder = scratch / tokenizer.vocabulary.fingerprint
        return validate(
            sources, tokenizer, options, pool, folder, lambda n: progress.begin("validate", n, "B")
        )

    config = read_yaml(locate(given.train_yaml), TrainConfig) if given.train_yaml else None
    seq_len = given.seq_len or (config.seq_len if config else Options.seq_len)
    options = Options(convert=given.repair, repair=given.repair, seq_len=seq_len)
    if config is None:
        named = [
            Source(path, "pretraining" if given.pretraining else "instruct")
            for path in dict.fromkeys(given.files)
        ]
        sources = find_files(named, ".", [], as_trainer=False)
        return check(sources, given.tokenizer or DEFAULT_INSTRUCT_TOKENIZER, options), None
    hardware = Hardware(gpus=given.gpus, tokens_per_second=given.tokens_per_second)
    config = config.model_copy(update={"seq_len": seq_len})
    sources, model = config.sources("."), identify(config.model_id_or_path, ".")
    return check_and_plan(config, sources, model, hardware, given.tokenizer, options, check)


def _write_copies(given: argparse.Namespace, reports: list[FileReport]) -> dict[str, str]:
    """By input, the path of the copy of its valid records."""
    copies = {}
    inputs = {report.file.location for report in reports}
    for report in reports:
        key, source = report.file.key, report.source
        if given.repair and source.is_folder:
            # Inside the folder, the trainer would read the copy as well as the original.
            below = key.removeprefix(source.path.rstrip("/") + "/")
            path = f"{locate(source.path).shown()}.repaired/{below}" + ".jsonl" * (
                not below.endswith(".jsonl")
            )
        elif given.repair:
            path = f"{key}.repaired.jsonl"
        elif given.create_corrected and _needs_correcting(report):
            path = f"{key}.corrected"
        else:
            continue
        if locate(path) in inputs:
            say(f"Did not write {path}, which is itself an input.")
        elif report.stored:
            report.stored("conversations").copy_to(locate(path))
            copies[key] = path
            say(f"Wrote {path}, with {report.result.valid:,} valid records.")
    return copies


def _needs_correcting(report: FileReport) -> bool:
    refused_by_trainer = {"warning blank_line", "warning byte_order_mark"}
    return bool(report.invalid or refused_by_trainer & report.result.findings.keys())


def _write_reports(given: argparse.Namespace, reports: list[FileReport], plan: Plan | None) -> None:
    if (given.save_reports or given.error_report_txt) and any(r.is_faulty for r in reports):
        path = given.error_report_txt or "data_errors.txt"
        with locate(path).create() as stream:
            for report in reports:
                for one in (one for one in report.findings() if one.severity == "fault"):
                    line = (
                        f"{place(report, one)}: {one.category} error ({one.rule}): {one.message}\n"
                    )
                    stream.write(line.encode(errors="backslashreplace"))
        say(f"Wrote {path}.")
    if plan and (given.save_reports or given.train_stats_json):
        path = given.train_stats_json or "train_stats.json"
        locate(path).write(plan.to_json())
        say(f"Wrote {path}.")
