"""Decodes the tar members of a sample into an RGB image and its captions."""

import io
import json

from PIL import Image, UnidentifiedImageError

from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.errors import explain

# Web files often have the wrong suffix, so all these are tried. Pillow's rarer decoders are not.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP")


def image_of(data: bytes) -> Image.Image:
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        image.load()
        if image.mode.startswith("I;16"):
            # Converting would clip all but the darkest values to white.
            image = image.point(lambda value: value / 257).convert("L")
        elif image.mode == "P" and "transparency" in image.info:
            image = image.convert("RGBA")
        return image if image.mode == "RGB" else image.convert("RGB")
    except Exception as error:  # Pillow's decoders raise many kinds of exception.
        cause = "no known format" if isinstance(error, UnidentifiedImageError) else None
        raise BadRecordError(f"the image cannot be decoded ({cause or explain(error)})") from None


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
        each = given if isinstance(given, list) else [given]
        each = [one[1] if isinstance(one, list) and len(one) > 1 else one for one in each]
        if found := [one for one in each if isinstance(one, str) and one.strip()]:
            return found
    try:
        if caption := text.decode("utf-8-sig").strip():
            return [caption]
    except UnicodeDecodeError:
        raise BadRecordError("its .txt is not UTF-8") from None
    raise BadRecordError("it has no caption")
