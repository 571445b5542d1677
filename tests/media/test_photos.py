import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from posekit import PosekitError
from posekit.media.photos import as_pixels, photo_size, read_photo, write_photo
from posekit.media.video import video_frames

ROWS, COLUMNS = np.mgrid[:48, :80]
RGB = np.dstack([COLUMNS * 3, ROWS * 5, 250 - COLUMNS * 2 - ROWS]).astype(np.uint8)
GREY = RGB[..., 0]


@pytest.mark.parametrize(
    ("mode", "name", "options", "tolerance"),
    [
        ("RGB", "a.png", {}, 0),
        ("RGB", "a.bmp", {}, 0),
        ("RGB", "a.tif", {}, 0),
        ("RGB", "a.webp", {"lossless": True}, 0),
        ("RGB", "a b é.JPG", {"quality": 95, "progressive": True}, 2),
        ("RGB", "really_a_png.jpg", {"format": "PNG"}, 0),
        ("RGBA", "a.png", {}, 0),
        ("CMYK", "a.tif", {}, 0),
        ("CMYK", "a.jpg", {"quality": 95}, 2),
    ],
)
def test_every_kind_of_photo_gives_the_plain_pixels(tmp_path, mode, name, options, tolerance):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, **options)
    pixels = read_photo(tmp_path / name)
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous and pixels.flags.writeable
    assert np.abs(pixels - RGB.astype(int)).mean() <= tolerance


def test_a_palette_with_transparency(tmp_path):
    palette = Image.fromarray(RGB).quantize(64)
    palette.save(tmp_path / "a.png", transparency=bytes(range(64)))
    assert (read_photo(tmp_path / "a.png") == np.array(palette.convert("RGB"))).all()


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        (GREY, "a.png"),
        (np.dstack([GREY, np.full_like(GREY, 255)]), "a.png"),
        (GREY.astype(np.uint16) * 257, "a.png"),
        (GREY.astype(np.uint16) * 257, "a.tif"),
        (GREY.astype(np.uint16) * 16, "twelve_bits.tif"),
        (GREY.astype(np.float32) / 255, "a.tif"),
    ],
)
def test_greys_of_any_depth(tmp_path, stored, name):
    Image.fromarray(stored).save(tmp_path / name)
    pixels = read_photo(tmp_path / name)
    assert pixels.shape == RGB.shape
    assert np.abs(pixels - GREY[..., None].astype(int)).max() <= 1


def test_sixteen_bit_colour(tmp_path):
    import cv2

    cv2.imwrite(str(tmp_path / "a.png"), RGB[..., ::-1].astype(np.uint16) * 257)
    assert (read_photo(tmp_path / "a.png") == RGB).all()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_path_a_pil_image_and_an_array_are_all_upright(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as image:
        expected = np.array(ImageOps.exif_transpose(image))
    with Image.open(path) as image:
        for photo in (path, str(path), image, image, expected):
            assert np.array_equal(as_pixels(photo), expected)
    assert photo_size(path) == (expected.shape[1], expected.shape[0], orientation)


def test_heic_is_read_upright_or_names_its_package(tmp_path, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.register_heif_opener()
    path, exif = tmp_path / "IMG_1.HEIC", Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(path, quality=95, exif=exif.tobytes())
    assert np.abs(read_photo(path) - np.rot90(RGB, -1).astype(int)).mean() < 3
    assert photo_size(path)[:2] == (48, 80)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(PosekitError, match=r"IMG_1\.HEIC.*pip install pillow-heif"):
        read_photo(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_truncated_photo_is_named(tmp_path, suffix, share):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(PosekitError, match=f"cut{suffix}"):
        read_photo(path)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    path = tmp_path / "huge.png"
    write_photo(path, RGB)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(PosekitError, match=r"huge\.png.*160,000,000 pixels"):
        read_photo(path)


def test_postscript_is_never_run(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", format="EPS")
    with pytest.raises(PosekitError, match="not a photo"):
        read_photo(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    "photo", [RGB / 255, RGB.transpose(2, 0, 1), RGB[None], RGB[:0], None, "missing.jpg"]
)
def test_what_is_no_photo_gets_a_message(photo):
    with pytest.raises(PosekitError):
        as_pixels(photo)


def test_a_written_photo_reads_back(tmp_path):
    write_photo(tmp_path / "new" / "é.png", RGB)
    assert (np.array(Image.open(tmp_path / "new" / "é.png")) == RGB).all()


@pytest.mark.parametrize("stored", [(1600, 1200), (1604, 1204), (1607, 1201)])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_shrunk_jpeg_keeps_its_geometry_and_colours(tmp_path, stored, orientation):
    rows, columns = np.mgrid[: stored[1], : stored[0]]
    pixels = np.zeros((*rows.shape, 3), np.uint8)
    pixels[..., 0] = 255 * np.exp(-((columns - 1400) ** 2 + (rows - 1000) ** 2) / 3000)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(tmp_path / "a.jpg", quality=95, exif=exif)
    size = (180, 135) if orientation == 1 else (135, 180)
    expected = np.array(
        Image.fromarray(read_photo(tmp_path / "a.jpg")).resize(size, Image.Resampling.BILINEAR)
    )
    assert np.abs(read_photo(tmp_path / "a.jpg", size) - expected.astype(int)).max() <= 8


@pytest.mark.filterwarnings("ignore:Some 16-bit")
def test_a_twelve_bit_cameras_photos_and_video_read_alike(reference_data):
    folder = reference_data / "awkward/deep-grey-brightness"
    pictures = [read_photo(folder / f"{name}.png") for name in ("plain", "one_bright_pixel", "colour")]
    pictures += [frame.pixels for frame in video_frames(folder / "clip.mkv", "clip")]
    assert [picture.mean() for picture in pictures] == pytest.approx(
        [2000 / 4095 * 255] * len(pictures), abs=1
    )


def test_flawed_jpegs_are_read_and_the_first_are_named(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("posekit.media.photos._named_as_flawed", set())
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "clean.jpg")
    content = (tmp_path / "clean.jpg").read_bytes()
    paths = [tmp_path / f"{number}.jpg" for number in range(5)]
    for path in paths:
        path.write_bytes(content[:-40] + content[-2:])  # the last block is cut short
    with pytest.warns(UserWarning) as caught:
        photos = [read_photo(path) for path in [paths[0], *paths]]
    assert [str(each.message).split()[0] for each in caught] == list(map(str, paths[:3]))
    assert str(caught[-1].message).endswith("not named.")
    assert all((photo[:40] == read_photo(tmp_path / "clean.jpg")[:40]).all() for photo in photos)
    assert capfd.readouterr().err == ""
