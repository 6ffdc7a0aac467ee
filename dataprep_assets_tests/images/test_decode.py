import io
import struct
import zlib

import pytest
from PIL import Image

from dataprep_assets.images.decode import image_of

WHITE, BLACK = (255, 255, 255), (0, 0, 0)


def saved(image, kind, **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def png(bits, colour_type, row, **chunks):
    """Two pixels, written as the PNG specification says."""
    header = struct.pack(">IIBBBBB", 2, 1, bits, colour_type, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(b"\0" + row), "IEND": b""}
    named = (name.encode() + data for name, data in parts.items())
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in named
    )


def logo():
    return Image.frombytes("RGBA", (2, 1), b"\0\0\0\0\0\0\0\xff")


CLEAR_THEN_BLACK = {
    "RGBA": png(8, 6, b"\0\0\0\0\0\0\0\xff"),
    "grey with alpha": png(8, 4, b"\0\0\0\xff"),
    "16-bit grey with alpha": png(16, 4, bytes(6) + b"\xff\xff"),
    "palette": png(8, 3, b"\0\1", PLTE=bytes(6), tRNS=b"\0\xff"),
    "RGB": png(8, 2, b"\1\2\3\0\0\0", tRNS=b"\0\1\0\2\0\3"),
    "16-bit RGB": png(16, 2, b"\1\7\2\7\3\7" + bytes(6), tRNS=b"\1\7\2\7\3\7"),
    "grey": png(8, 0, b"\5\0", tRNS=b"\0\5"),
    "4-bit grey": png(4, 0, b"\x50", tRNS=b"\0\5"),
    "16-bit grey": png(16, 0, b"\1\5\0\0", tRNS=b"\1\5"),
    "WebP": saved(logo(), "WEBP", lossless=True),
    "GIF": saved(logo(), "GIF"),
}


@pytest.mark.parametrize("kind", CLEAR_THEN_BLACK)
def test_transparency_goes_on_white(kind):
    image = image_of(CLEAR_THEN_BLACK[kind])
    assert [image.getpixel((x, 0)) for x in (0, 1)] == [WHITE, BLACK]


def test_half_clear_black_is_grey():
    assert image_of(png(8, 4, b"\0\x80\0\x80")).getpixel((0, 0)) == (127, 127, 127)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_an_exif_rotation_is_applied(kind):
    image, exif = Image.new("RGB", (32, 16), "white"), Image.Exif()
    image.paste("black", (0, 0, 16, 16))
    exif[0x0112] = 6  # The stored image's left side is the top.
    upright = image_of(saved(image, kind, exif=exif)).convert("L")
    assert upright.size == (16, 32)
    assert upright.getpixel((8, 4)) < 30


def test_broken_exif_data_does_not_lose_the_image():
    data = saved(Image.new("RGB", (3, 2)), "PNG", exif=b"Exif\0\0not TIFF at all")
    assert image_of(data).size == (3, 2)
