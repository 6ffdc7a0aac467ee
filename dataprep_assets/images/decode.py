"""Decodes the tar members of a sample into an RGB image and its captions."""

import io
import json
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.errors import explain

# Web files often have the wrong suffix, so all these are tried. Pillow's rarer decoders are not.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP")
_PNG_BIT_DEPTH = 24
"""Where a PNG file says how many bits each channel has."""


def image_of(data: bytes) -> Image.Image:
    """Return an image as a viewer shows it: upright, in RGB, and with a white background."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        image.load()
        # Broken EXIF data is common on the web, and no reason to lose the picture.
        with suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
        if image.format == "PNG" and "transparency" in image.info:
            _scale_transparent_colour(image, data[_PNG_BIT_DEPTH])
        if image.mode.startswith("I;16"):
            image = _in_8_bits(image)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")
    except Exception as error:  # Pillow's decoders raise many kinds of exception.
        cause = "no known format" if isinstance(error, UnidentifiedImageError) else None
        raise BadRecordError(f"the image cannot be decoded ({cause or explain(error)})") from None


def _scale_transparent_colour(image: Image.Image, bits: int) -> None:
    """Scale a PNG's transparent colour to 8 bits. Pillow scales the pixels, but not this colour."""
    colour = image.info["transparency"]
    if image.mode == "L" and colour < 1 << bits:
        image.info["transparency"] = colour * 255 // ((1 << bits) - 1)
    elif image.mode == "RGB" and bits == 16:
        image.info["transparency"] = tuple(value >> 8 for value in colour)


def _in_8_bits(image: Image.Image) -> Image.Image:
    """Scale a 16-bit grey image. Converting would clip all but the darkest values to white."""
    values = np.asarray(image)
    grey = (values // 257).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def captions_of(metadata: bytes, text: bytes) -> list[str]:
    """Return the captions from the first source that has any: `texts`, `caption`, the .txt."""
    try:
        fields = json.loads(metadata or b"{}")
    except (ValueError, RecursionError):
        if not text:
            raise BadRecordError("its .json is not valid JSON") from None
        fields = {}
    for name in ("texts", "caption") if isinstance(fields, dict) else ():
        given = fields.get(name)
        # In MetaCLIP, each entry is a pair of an origin and a caption.
        entries = given if isinstance(given, list) else [given]
        entries = [
            entry[1] if isinstance(entry, list) and len(entry) > 1 else entry for entry in entries
        ]
        if captions := [entry for entry in entries if isinstance(entry, str) and entry.strip()]:
            return captions
    try:
        if caption := text.decode("utf-8-sig").strip():
            return [caption]
    except UnicodeDecodeError:
        raise BadRecordError("its .txt is not UTF-8") from None
    raise BadRecordError("it has no caption")
