import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from harness.data import photos
from harness.data.photos import decode
from harness.errors import InputError

FORMATS = ["JPEG", "PNG", "WEBP"]
pillow_heif.register_heif_opener()


def encode(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def noise(width=96, height=64):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


# InternLM/InternLM-XComposer/issues/439
@pytest.mark.parametrize("longest", [None, 8])
@pytest.mark.parametrize(
    ("mode", "colour", "format", "expected"),
    [
        ("RGB", (200, 30, 30), "JPEG", (200, 30, 30)),
        ("RGB", (200, 30, 30), "WEBP", (200, 30, 30)),
        *(("RGB", (200, 30, 30), name, (200, 30, 30)) for name in ("AVIF", "HEIF", "TIFF", "GIF")),
        ("I;16B", 90 * 257, "TIFF", (90, 90, 90)),
        ("1", 1, "PNG", (255, 255, 255)),
        ("L", 90, "JPEG", (90, 90, 90)),
        ("P", (200, 30, 30), "PNG", (200, 30, 30)),
        ("LA", (0, 0), "PNG", (255, 255, 255)),
        ("RGBA", (0, 0, 0, 0), "WEBP", (255, 255, 255)),
        ("RGBA", (255, 0, 0, 128), "PNG", (255, 127, 127)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("I;16", 90 * 257, "PNG", (90, 90, 90)),
        ("I;16", 65535, "PNG", (255, 255, 255)),
    ],
)
def test_every_mode_becomes_rgb(mode, colour, format, expected, longest):
    image = decode(encode(Image.new(mode, (32, 16), colour), format), longest)
    assert (image.mode, image.size) == ("RGB", (8, 4) if longest else (32, 16))
    assert image.getpixel((2, 2)) == pytest.approx(expected, abs=3)


def test_a_transparent_palette_entry_is_white():
    data = encode(Image.new("P", (4, 4), (9, 9, 9)), transparency=0)
    assert decode(data).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("format", [*FORMATS, "AVIF", "HEIF", "TIFF"])
def test_a_phone_s_rotation_is_applied_once(format):
    stored = Image.new("RGB", (64, 32), "black")
    stored.paste("white", (0, 0, 32, 32))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = decode(encode(stored, format, exif=exif.tobytes()))
    assert image.size == (32, 64)
    assert image.getpixel((16, 8))[0] > 200 > 50 > image.getpixel((16, 56))[0]
    assert not image.getexif()


@pytest.mark.parametrize("format", FORMATS)
def test_broken_exif_does_not_lose_the_photo(format):
    assert decode(encode(noise(), format, exif=b"Exif\0\0nonsense here")).size == (96, 64)


# EvolvingLMMs-Lab/lmms-eval/issues/436
def test_a_large_photo_gives_a_small_copy():
    data = encode(Image.new("L", (6000, 4000), 90), "JPEG")
    assert decode(data, longest=300).size == (300, 200)


@pytest.mark.parametrize(("mode", "format"), [("RGB", "JPEG"), ("RGBA", "PNG"), ("P", "PNG")])
def test_a_huge_photo_is_shrunk_and_upright(monkeypatch, mode, format):
    monkeypatch.setattr(photos, "KEPT_PIXELS", 2000)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert decode(encode(noise().convert(mode), format, exif=exif)).size == (32, 48)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_phone_s_200_megapixels_take_under_a_gigabyte(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode(Image.new("L", (16_320, 12_240), 90), "JPEG"))
    code = (
        "import sys; from harness.data.photos import decode;"
        "print(decode(open(sys.argv[1], 'rb').read()).width, open('/proc/self/status').read())"
    )
    said = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.jpg"]).split()
    assert int(said[0]) == 8160
    assert int(said[said.index(b"VmHWM:") + 1]) < 10**6


def test_a_copy_is_never_enlarged_or_emptied():
    assert decode(encode(noise(), "JPEG"), longest=500).size == (96, 64)
    assert decode(encode(noise(900, 1), "JPEG"), longest=30).size == (30, 1)


@pytest.mark.parametrize("longest", [None, 8])
@pytest.mark.parametrize("format", [*FORMATS, "AVIF", "HEIF", "TIFF", "GIF"])
def test_a_truncated_file_is_refused(format, longest):
    data = encode(noise(), format)
    with pytest.raises(InputError, match="cut short"):
        decode(data[: len(data) * 9 // 10], longest)


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b"<html>", "not a JPEG")])
def test_other_files_are_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        decode(data)


@pytest.mark.parametrize(
    ("side", "cause"), [(14_200, "cut short"), (15_000, "210 mega"), (22_338, "210 mega")]
)
def test_the_pixel_limit_is_read_from_the_header_and_spares_phones(side, cause):
    data = encode(Image.new("1", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(InputError, match=cause):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:43])


@settings(max_examples=150)
@given(st.sampled_from(FORMATS), st.integers(0, 300), st.integers(0, 255))
def test_a_changed_byte_gives_a_photo_or_a_message(format, place, byte):
    data = bytearray(encode(noise(24, 16), format))
    data[place % len(data)] = byte
    try:
        assert decode(bytes(data), longest=8).mode == "RGB"
    except InputError as error:
        assert "\n" not in str(error)


def test_a_heic_file_under_the_brand_that_avif_shares_is_read():
    data = encode(noise(), "HEIF")
    assert decode(data[:8] + b"mif1" + data[12:]).size == (96, 64)
