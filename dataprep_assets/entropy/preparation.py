"""Loads or trains a model, and calibrates it, in a worker. torch is imported only on use."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dataprep_assets.compute import progress
from dataprep_assets.corpus.documents.sample import sample_texts, split_held_out
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.entropy.checkpoint_files import PARAMS, STATE, CheckpointFiles, find_checkpoint
from dataprep_assets.entropy.patches import PatchRule
from dataprep_assets.entropy.results import PreparedModel
from dataprep_assets.entropy.shape import CHUNK
from dataprep_assets.errors import RefusedError
from dataprep_assets.project.settings import EntropySettings
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location

TRAINING_BYTES = 16 << 20
CALIBRATION_BYTES = 400_000
PREVIEW_BYTES = 8000
CALIBRATION_STEPS = 50
DEVICES = Path("/dev")


def device_type(name: str) -> str:
    from dataprep_assets.entropy.scoring import choose_device

    return choose_device(name).type


def has_gpu() -> bool:
    return any(DEVICES.glob("nvidia[0-9]*"))


def unused_gpu(name: str) -> str | None:
    """Return a warning if `device: auto` takes the CPU on a machine that has a GPU."""
    is_hidden = os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if name != "auto" or is_hidden or not has_gpu():
        return None
    import torch

    if torch.cuda.is_available():
        return None
    build = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
    return (
        f"this machine has an NVIDIA GPU that PyTorch {torch.__version__} cannot use, so the far "
        f"slower CPU is used. That PyTorch {build}. Install one that fits, or set device: cpu."
    )


def digest_of(files: CheckpointFiles) -> str:
    from dataprep_assets.entropy.checkpoint import load_checkpoint

    return load_checkpoint(files).digest()


@dataclass(frozen=True)
class ModelPreparation:
    settings: EntropySettings
    files: Sequence[tuple[InputFile, TextRule]]
    """The files to draw a sample from, each with the rule that gives its text."""
    base: str
    folder: Location
    """The folder in which a model that we train is saved."""
    given: Location | None
    """Where `settings.model` lies. It takes a URL's credentials along to a worker."""
    may_meet_cpus: bool = False
    """Whether workers without a GPU may score too, even if this one has a GPU."""

    def checkpoint(self) -> CheckpointFiles:
        return find_checkpoint(self.settings.model or self.folder.url, self.base)

    def _sample(self, size: int) -> list[bytes]:
        if not (texts := sample_texts(self.files, self.settings.seed, size, CHUNK - 2)):
            raise RefusedError("the corpus has no text to train or calibrate on. Check its `text`.")
        return texts

    def must_train(self) -> bool:
        saved = all((self.folder / name).stat() for name in (PARAMS, STATE))
        return not self.settings.model and not saved

    def run(self) -> PreparedModel:
        """Train the model if needed, then score a sample to set or check the patch threshold."""
        import torch

        # The thread count is fixed, so that the weights do not depend on the number of workers.
        torch.set_num_threads(2)
        try:
            return self._prepare()
        finally:
            torch.set_num_threads(1)

    def _prepare(self) -> PreparedModel:
        from dataprep_assets.entropy import training
        from dataprep_assets.entropy.checkpoint import (
            load_checkpoint,
            save_checkpoint,
            saved_bits_per_byte,
        )
        from dataprep_assets.entropy.scoring import Scorer, choose_device, default_precision

        config, device = self.settings, choose_device(self.settings.device)
        if config.model:
            size = CALIBRATION_BYTES if config.threshold is None else PREVIEW_BYTES
            checkpoint = load_checkpoint(self.checkpoint())
            held_out = self._sample(size)
        else:
            texts = self._sample(TRAINING_BYTES)
            texts, held_out = split_held_out(texts, CALIBRATION_BYTES)
            if self.must_train():
                recipe = training.TrainingSettings(
                    config.dim, config.layers, config.steps, config.seed
                )
                trained = training.train(recipe, texts, device)
                bits = training.bits_per_byte(trained, held_out, device)
                # If another run saved a model while this one trained, that model is kept.
                if self.must_train():
                    save_checkpoint(trained, self.folder, bits)
            checkpoint = load_checkpoint(self.checkpoint())
        precision = "float32" if self.may_meet_cpus else default_precision(device, checkpoint.shape)
        scorer = Scorer.on(device, checkpoint.shape, checkpoint.weights, precision)
        entropies = []
        for part in range(CALIBRATION_STEPS):
            start, stop = (len(held_out) * n // CALIBRATION_STEPS for n in (part, part + 1))
            entropies += scorer.score(held_out[start:stop])
            progress.advance(1)
        rule = PatchRule(
            config.threshold or 0,
            config.monotonicity,
            config.threshold_add,
            config.max_patch_length,
        )
        if config.threshold is None:
            rule = rule.calibrated(entropies, config.patch_size)
        mean = rule.mean_size(entropies)
        needs_size = config.threshold is None and config.patch_lengths
        if needs_size and abs(mean / config.patch_size - 1) > 0.1:
            raise RefusedError(
                f"no threshold gives patches of {config.patch_size:g} bytes; the nearest gives "
                f"{mean:.2f}. Change patch_size, or set a threshold."
            )
        return PreparedModel(
            digest=checkpoint.digest(),
            parameters=sum(tensor.numel() for tensor in checkpoint.weights.values()),
            rule=rule,
            mean_patch_size=mean,
            bits_per_byte=None if config.model else saved_bits_per_byte(self.folder),
            sample=rule.marked(held_out[0], entropies[0]),
            precision=precision,
        )
