"""Finds the files that a `tokenizer` setting names."""

import re
from importlib.util import find_spec

from dataprep_assets.errors import SettingsError
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location

BUILT_IN = {
    "mistral-v3": "mistral_instruct_tokenizer_240323.model.v3",
    "mistral-v7": "mistral_instruct_tokenizer_241114.model.v7",
    "mistral-tekken": "tekken_240718.json",
}
CONFIGS = ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "config.json"]
_PART = re.compile(r"tokenizer\.json|tekken\.json|vocab\.(json|txt)|merges\.txt|.*\.model(\.v\w+)?")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_NAME = re.compile(r".*\.(json|model(\.v\w+)?)")


def own_files(name: str, base: str) -> list[Location] | None:
    """Return the files of a built-in tokenizer, a file or a folder, or None for a hub name.

    If `name` is a file, it comes first, followed by the config files in its folder.
    """
    if name in BUILT_IN:
        package = find_spec("mistral_common")  # Importing it would take a second.
        assert package and package.origin
        return [locate(package.origin).parent / "data" / BUILT_IN[name]]
    location = locate(name, base)
    if location.stat():
        beside = [location.parent / config for config in CONFIGS if config != location.name]
        beside = beside if location.name == "tokenizer.json" else []
        return [location, *(file for file in beside if file.stat())]
    if location.is_folder():
        return files_in(location, name)
    if _HUB_NAME.fullmatch(name) and not _FILE_NAME.fullmatch(name):
        return None
    raise SettingsError(f"tokenizer: {location.shown()} does not exist.")


def hub_files(settings: TokenizerSettings) -> list[Location]:
    """Download and return the tokenizer's data files: never weights, and never code."""
    from dataprep_assets.storage.remote.hub import download

    wanted = [*CONFIGS, "tokenizer.json", "tekken.json", "vocab.*", "merges.txt", "*.model"]
    try:
        folder = download(settings.name, [*wanted, "tokenizer.model.v*"], settings.revision)
    except SettingsError as error:
        advice = "Check its spelling. If it is gated, accept its terms and run `hf auth login`."
        if settings.name.startswith("mistral-"):
            advice = did_you_mean(settings.name, BUILT_IN)
        raise SettingsError(
            f'tokenizer: "{settings.name}" is no file, folder or built-in tokenizer, and {error}. '
            + advice
        ) from None
    return files_in(locate(folder), settings.name)


def files_in(folder: Location, name: str) -> list[Location]:
    """Return a model folder's tokenizer files, with the most descriptive file first."""
    names = folder.names()
    parts = sorted(filter(_PART.fullmatch, names), key=lambda n: (n != "tokenizer.json", n))
    if not parts:
        raise SettingsError(
            f"tokenizer: {name} holds no tokenizer.json, tekken.json, SentencePiece .model or "
            "vocab file. A tokenizer that needs its own code is never run."
        )
    return [folder / part for part in [*parts, *(config for config in CONFIGS if config in names)]]
