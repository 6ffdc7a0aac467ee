"""Parses the command line of every command."""

import argparse
import math
from collections.abc import Sequence
from typing import Any

_READ_AS = ["text", "lines", "csv", "html", "warc"]
_EXTRACTORS = ["faithful", "resiliparse", "trafilatura"]

_DATASET_HELP = "NAME, NAME/BUILD, NAME/validation, or a folder"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def _non_negative(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 up, not {text!r}")
    return int(text)


def _precision(text: str) -> float:
    share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 1e-6 <= share < 1:
        raise argparse.ArgumentTypeError(f"expected a share such as 0.02 or 2%, not {text!r}")
    return share


def _rate(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")
    return float(text)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    return make_parser().parse_args(argv)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dataprep",
        description="Prepares training data for language models and keeps it current.",
        epilog="Exit status: 0 fine, 1 bad data or a failed build, 2 bad usage or settings.",
        allow_abbrev=False,
    )
    project_help = "dataprep.yaml or its folder (default: DATAPREP_PROJECT, or the current folder)"
    parser.add_argument("--project", metavar="PATH", help=project_help)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, project: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if project:
            sub.add_argument(
                "--project", metavar="PATH", help=project_help, default=argparse.SUPPRESS
            )
        if name != "ui":
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        return sub

    names_help = "entries (web) or assets (web/tokens), with what they need (default: all)"
    workers_help = "worker processes (default: compute.workers, or one for each core)"

    init = command("init", "write a new project", project=False)
    init.add_argument("folder", nargs="?", default=".", metavar="DIR")
    init.add_argument("--example", action="store_true", help="with data, ready to build")

    build = command("build", "bring assets up to date")
    build.add_argument("names", nargs="*", metavar="NAME", help=names_help)
    build.add_argument("--workers", type=_positive, metavar="N", help=workers_help)
    build.add_argument(
        "--dry-run", action="store_true", help="only say what is due, and estimate each mixture"
    )

    estimate = command("estimate", "estimate corpora's tokens from a sample")
    estimate.add_argument("names", nargs="*", metavar="NAME", help="corpora, groups or datasets")
    estimate.add_argument(
        "--precision",
        type=_precision,
        default=0.02,
        metavar="SHARE",
        help="stop when the 95%% interval is this narrow, either way (default: 0.02, or 2%%)",
    )
    estimate.add_argument("--seed", type=_non_negative, default=0, help="(default: 0)")
    estimate.add_argument("--workers", type=_positive, metavar="N", help=workers_help)

    status = command("status", "show what is stale or failed and why, and list the builds")
    status.add_argument("names", nargs="*", metavar="NAME", help=names_help)

    ui = command("ui", "start Dagster's web UI and daemon, on loopback")
    ui.add_argument("--port", type=_positive, default=3000, help="(default: 3000)")

    verify = command("verify", "read back all that is stored, or one dataset, and check it")
    verify.add_argument(
        "dataset",
        nargs="?",
        metavar="NAME",
        help="an entry, or a folder with a manifest (default: everything)",
    )
    verify.add_argument("--workers", type=_positive, metavar="N", help=workers_help)

    _add_trace(command("trace", "show where sequences came from, or where a document went"))

    find = command("find", "search the corpora for a text or a URL, and show where it went")
    find.add_argument("text", metavar="TEXT", help="in any case and spacing, or a record's URL")
    find.add_argument(
        "--limit", type=_positive, metavar="N", help="list at most N documents (default: 1000)"
    )
    find.add_argument("--workers", type=_positive, metavar="N", help=workers_help)
    _add_loader(find)

    takedown = command("takedown", "keep documents and their copies out of every dataset")
    takedown.add_argument("names", nargs="+", metavar="URL_OR_ID", help="a record's URL or id")
    takedown.add_argument("--dry-run", action="store_true", help="only show what matches")

    gc = command("gc", "remove cache that nothing needs, and what crashes left behind")
    gc.add_argument("--dry-run", action="store_true", help="only say what would go")
    gc.add_argument(
        "--keep",
        type=_positive,
        metavar="N",
        help="also remove all but each dataset's N latest builds; current and pinned ones stay",
    )
    gc.add_argument(
        "--removed",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="also remove the output of these entries, which are no longer in the project",
    )

    for name, summary in (
        ("pin", "keep a build from gc"),
        ("unpin", "let gc remove a build again"),
    ):
        command(name, summary).add_argument("dataset", metavar="DATASET", help=_DATASET_HELP)

    _add_tokenize(command("tokenize", "make shards without a project file", project=False))
    _add_validate(command("validate", "check instruct data, without a project", project=False))
    _add_entropies(command("entropies", "score one file into an Arrow file for BLT", project=False))
    return parser


def _add_trace(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help=_DATASET_HELP)
    keys_help = (
        "a sequence's number or its member's name; with a loader, the later stages' datasets"
    )
    add("keys", nargs="*", metavar="KEY", help=keys_help)
    add("--document", metavar="ID", help="a record's id, or FILE:LINE")
    add("--step", type=_non_negative, metavar="N", help="a batch of TokenLoader, counted from 0")
    _add_loader(parser)


def _add_loader(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", metavar="FILE", help="a loader's state, as JSON or in a PyTorch checkpoint")
    add("--seed", type=_non_negative, help="the loader's")
    add("--global-batch-size", type=_positive, metavar="N", help="batch_size times world_size")
    add(
        "--epoch",
        type=_non_negative,
        metavar="N",
        help="look only at this epoch; --step counts within it",
    )
    add("--samples-per-epoch", type=_positive, metavar="N", help="if the loader was given it")


def _add_tokenize(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--input-files", nargs="+", action="extend", required=True, metavar="GLOB")
    add("--output-dir", required=True, metavar="DIR", help="a folder or URL")
    add("--tokenizer", metavar="NAME", help="(default: EleutherAI/gpt-neox-20b)")
    add("--eos-token", metavar="TOKEN", help="for a tokenizer that names no end-of-text token")
    add("--engine", choices=["auto", "reference"], help="reference: use no faster engine")
    add(
        "--text-fields",
        nargs="+",
        metavar="FIELD",
        help="(default: text, else content, else QUESTION CONTEXTS LONG_ANSWER)",
    )
    add("--separator", help=r"between fields and list items (default: '\n\n')")
    add("--json-layout", choices=["document", "columns", "index"], help="of one JSON object")
    add("--json-field", metavar="NAME", help="the member of one JSON object with the documents")
    add("--read-as", choices=_READ_AS, help="for files that are neither JSON nor tables")
    add("--exclude", nargs="+", action="extend", metavar="GLOB", help="files to leave out")
    add("--encoding", metavar="NAME", help="of text without a byte-order mark (default: utf-8)")
    add("--csv-separator", metavar="CHARACTER", help="(default: found from the header)")
    add("--csv-quotes", choices=["true", "false"], help="false: a quote in a cell is plain text")
    add("--extractor", choices=_EXTRACTORS, help="of the text of web pages")
    add("--max-rejected", type=float, metavar="SHARE", help="of a file's records (default: 0.01)")
    add("--seq-len", type=_positive, metavar="N", help="a sequence holds N + 1 ids (default: 2048)")
    add("--sequences-per-shard", type=_positive, metavar="N", help="(default: 267)")
    add("--format", choices=["txt", "json", "json.gz", "npy", "megatron", "llmc"], default="txt")
    add("--seed", type=int, help="(default: 0)")
    add("--num-workers", type=_positive, metavar="N", help="(default: one for each core)")
    add("--num-consumers", type=_positive, metavar="N", help="ignored: the workers also write")
    add("--upload-to-s3", action="store_true", help="insist that --output-dir is an s3:// URL")


def _add_validate(parser: argparse.ArgumentParser) -> None:
    def add(name: str, help: str, **options: Any) -> None:
        """Add a flag in two spellings: with mistral-finetune's underscores, and with hyphens."""
        spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
        parser.add_argument(*spellings, help=help, **options)

    parser.add_argument("files", nargs="*", metavar="FILE", help="files or folders")
    add("train_yaml", "check the data of a mistral-finetune configuration", metavar="FILE")
    add("repair", "convert and mend, into <file>.repaired.jsonl", action="store_true")
    add(
        "create_corrected",
        "put a faulty file's valid lines in <file>.corrected",
        action="store_true",
    )
    add("save_reports", "write the error report and the statistics", action="store_true")
    add("error_report_txt", "(default: data_errors.txt)", metavar="FILE")
    add("train_stats_json", "(default: train_stats.json)", metavar="FILE")
    add(
        "tokenizer",
        "a model with a chat template, mistral-v3 (the default), mistral-v7 or mistral-tekken",
        metavar="NAME",
    )
    add("chat_template", "a Jinja file to use, or chatml for a base model", metavar="FILE")
    add("template_args", "the template's variables, as a JSON object", metavar="JSON")
    add(
        "columns",
        'the fields of a layout, as in \'{"user": "q", "assistant": "a"}\'',
        metavar="JSON",
    )
    add("marks", 'what keys mean, as in \'{"label": "verdict"}\' or "ignore"', metavar="JSON")
    add("date", "what the template's clock says (default: 2025-01-01)", metavar="YYYY-MM-DD")
    add("history", "whole: one row a conversation (default: split)", choices=["split", "whole"])
    add(
        "seq_len",
        "warn of longer samples (default: the configuration's, or 2048)",
        type=_positive,
        metavar="N",
    )
    add("pretraining", 'the files hold {"text": ...}, not conversations', action="store_true")
    add("gpus", "for the plan (default: 8)", type=_positive, metavar="N")
    add("tokens_per_second", "on one GPU (default: by the model)", type=_rate, metavar="N")
    add("workers", "(default: one for each core)", type=_positive, metavar="N")


def _add_entropies(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT")
    add("output", metavar="OUTPUT")
    add("--entropy-model-checkpoint-dir", required=True, metavar="DIR", help="or a name on the hub")
    add("--entropy-model-state-dict-path", metavar="FILE", help="weights that lie elsewhere")
    add("--patching-device", default="auto", metavar="DEVICE", help="auto, cpu, cuda or cuda:N")
    precisions = ["auto", "float32", "bfloat16"]
    add("--precision", choices=precisions, default="auto", help="auto is bfloat16 only on a GPU")
    add("--read-as", choices=_READ_AS, help="for an input that is neither JSON nor a table")
    add("--dry-run", action="store_true", help="check the arguments and the model; write nothing")
    add("--s3-profile", metavar="NAME", help="the AWS profile for s3:// paths")
    add("--max-rejected", type=float, default=0.01, metavar="SHARE", help="(default: 0.01)")
    add("--workers", type=_positive, metavar="N", help="(default: one for each core)")
    add("--log-step", type=_positive, metavar="N", help="ignored: progress is shown by time")
    add("--bpe-tokenizer-path", metavar="FILE", help="ignored: bytes need no tokenizer")
