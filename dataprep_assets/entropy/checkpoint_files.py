"""Finds a checkpoint's files. Nothing here imports torch."""

from dataclasses import dataclass

from dataprep_assets.errors import SettingsError
from dataprep_assets.storage.locate import is_on_hub, locate
from dataprep_assets.storage.location import Location

PARAMS, STATE = "params.json", "consolidated.pth"


@dataclass(frozen=True)
class CheckpointFiles:
    config: Location
    weights: tuple[Location, ...]
    hub_name: str | None = None

    def on_this_machine(self) -> "CheckpointFiles":
        """Return the files, downloading a hub model if this machine of a cluster lacks it."""
        if self.hub_name and not self.config.stat():
            return find_checkpoint(self.hub_name, "/")
        return self


def find_checkpoint(name: str, base: str, state: str | None = None) -> CheckpointFiles:
    """Find a checkpoint in a folder or on the hub. `state` names weights that lie elsewhere."""
    hub_name = name if is_on_hub(name, base) else None
    folder = _download(name) if hub_name else locate(name, base)
    if state and not locate(state, base).stat():
        raise SettingsError(f"The entropy model's weights {state} do not exist.")
    given = (locate(state, base),) if state else ()
    for place in (folder, folder / "consolidated"):
        config = next((at / PARAMS for at in (place, folder) if (at / PARAMS).stat()), None)
        if config and (given or (place / STATE).stat()):
            return CheckpointFiles(config, given or (place / STATE,))
    tensors = tuple(
        folder / file for file in sorted(folder.names()) if file.endswith(".safetensors")
    )
    if (folder / "config.json").stat() and (given or tensors):
        return CheckpointFiles(folder / "config.json", given or tensors, hub_name)
    raise SettingsError(
        f"The entropy model {name} is no folder with {PARAMS} and {STATE}, or with config.json "
        "and model.safetensors."
    )


def _download(name: str) -> Location:
    from dataprep_assets.storage.remote.hub import download

    try:
        return locate(download(name, ["config.json", "*.safetensors"]))
    except SettingsError as error:
        raise SettingsError(
            f'The entropy model "{name}" is no folder, and {error}. If it is gated, accept its '
            "terms and run `hf auth login`."
        ) from None
