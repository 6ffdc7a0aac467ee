"""`dataprep entropies` scores one file into an Arrow file, with no project and no Dagster."""

import argparse
import os
import tempfile
from functools import partial

from dataprep_assets.cli import progress
from dataprep_assets.cli.output import emit, say
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.corpus.documents.rejects import write_rejects
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.listing.bundles import bundled
from dataprep_assets.corpus.listing.choice import FormatChoice, kind_of
from dataprep_assets.corpus.listing.names import format_of
from dataprep_assets.corpus.passes.jobs import FileConversion
from dataprep_assets.corpus.passes.runner import convert
from dataprep_assets.engine.cache.entries import CacheEntry
from dataprep_assets.entropy.checkpoint_files import find_checkpoint
from dataprep_assets.entropy.job import ScoreJob
from dataprep_assets.entropy.patches import PatchRule
from dataprep_assets.entropy.preparation import device_type, digest_of, unused_gpu
from dataprep_assets.entropy.results import ScoredFile
from dataprep_assets.errors import DataprepError, RefusedError, SettingsError
from dataprep_assets.project.reading import ReadSettings
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.local import unfinished_name
from dataprep_assets.storage.locate import locate

PUBLISHED_THRESHOLD = 1.335442066192627


def run(arguments: argparse.Namespace) -> int:
    if arguments.s3_profile:
        os.environ["AWS_PROFILE"] = arguments.s3_profile
        # Credentials in the environment would override the profile.
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
            os.environ.pop(name, None)
    source, output = locate(arguments.input), locate(arguments.output)
    if not (stat := source.stat()):
        raise SettingsError(f"{arguments.input} is no file.")
    if source.real() == output.real() or output.is_folder():
        raise SettingsError(f"{arguments.output} is the input, or a folder. Name a new file.")
    # Without --read-as, a name such as a.txt is read as JSON, as BLT's script reads it.
    read_as = arguments.read_as or (kind_of(source.name) != "text" and kind_of(source.name)) or None
    choose = FormatChoice(ReadSettings(read_as=read_as), "").for_pattern(source.name)
    kind = (choose if read_as else format_of)(source.name) or Format("json")
    (file,) = bundled(Listing([InputFile(source.name, source, stat, kind)])).files
    checkpoint = find_checkpoint(
        arguments.entropy_model_checkpoint_dir, ".", arguments.entropy_model_state_dict_path
    )
    device = arguments.patching_device
    if warning := unused_gpu(device):
        say(f"note: {warning}")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPool(arguments.workers) as pool,
    ):
        checks = [partial(device_type, device), partial(digest_of, checkpoint)]
        used, digest = pool.map(checks)
        if arguments.dry_run:
            say(
                f"The model loads. Would score {arguments.input} on {used} into {arguments.output}."
            )
            emit(arguments, {"output": None})
            return 0
        # Before hours of scoring, find out whether the result can be stored.
        probe = output.parent / unfinished_name()
        probe.write(b"")
        probe.remove()
        rule = PatchRule(PUBLISHED_THRESHOLD)
        job = ScoreJob(
            checkpoint,
            digest,
            device,
            used == "cuda",
            TextRule(),
            rule,
            patch_lengths=False,
            precision=arguments.precision,
        )
        cache = CacheEntry(locate(folder), "scored")
        advance = progress.begin("entropies", stat.size, "B")
        try:
            conversion = FileConversion(job, file, cache)
            receipt = convert(conversion, job.share_of(pool), cache.folder, advance, 1)
        except RefusedError as error:
            raise DataprepError(f"{arguments.input}: {error}") from None
        finally:
            progress.clear()
        rejects, marker = (locate(f"{output}.{suffix}") for suffix in ("rejects.jsonl", "complete"))
        if first := receipt.first_reject:
            write_rejects(cache.with_receipt(receipt), file, rejects)
            message = (
                f"{arguments.input}:{first.line}: {first.reason}. {receipt.rejected:,} of "
                f"{counted(receipt.records, 'record')} rejected; see {rejects.shown()}"
            )
            if receipt.rejected / receipt.records > arguments.max_rejected:
                raise DataprepError(f"{message}. That is above --max-rejected.")
            say(message)
        else:
            rejects.remove()
        # The Arrow file is replaced atomically, so an existing file can keep its marker meanwhile.
        if not output.stat():
            marker.remove()
        cache.file("entropies").copy_to(output)
        marker.write(b"")
    scored = receipt.result_as(ScoredFile)
    say(f"Wrote {output.shown()}, with {counted(scored.documents, 'document')}.")
    counts = {"documents": scored.documents, "tokens": scored.tokens, "rejected": receipt.rejected}
    emit(arguments, {"output": output.url, **counts})
    return 0
