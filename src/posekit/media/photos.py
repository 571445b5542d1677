"""Reads photos of any common format as upright RGB pixels. "Upright" means after the EXIF orientation."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.geometry import Size
from posekit.media.depth import eight_bits, white_level

PhotoPath = str | os.PathLike[str]
Photo = PhotoPath | Image.Image | Pixels

PHOTO_SUFFIXES = frozenset(
    {
        ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm",
        ".pnm", ".avif", ".heic", ".heif", ".hif",
    }
)  # fmt: skip
MAX_PIXELS = 160_000_000
MOST_FLAWS_NAMED = 3
_named_as_flawed: set[str] = set()

# Only these are tried, because Pillow would hand a PostScript file called photo.jpg to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "TIFF", "AVIF")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_ORIENTATION_TAG = 0x0112
_JPEG_REDUCTIONS = (8, 4, 2)
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
"""The `cv2.flip` code for each EXIF orientation that needs one, after any transposing."""
FIRST_TRANSPOSED_ORIENTATION = 5
"""From this EXIF orientation on, the stored pixels have width and height swapped."""


class PhotoSize(NamedTuple):
    """The size of the upright photo, with its orientation."""

    width: int
    height: int
    orientation: int
    """The EXIF orientation, from 1 (stored upright) to 8."""


def read_photo(path: PhotoPath, size: Size | None = None) -> Pixels:
    """Read a photo as upright RGB pixels, (height, width, 3).

    `size` shrinks it. That is faster than resizing afterwards, since a JPEG can be decoded at a reduced size.
    """
    with _opened(path) as image:
        if image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L"):
            pixels = upright(_decode_jpeg(path, image, size), _orientation(image))
        elif (deep := _deep_colour(image)) is not None:
            pixels = deep
        else:
            pixels = _pixels_of(image)
    if size is None or pixels.shape[1::-1] == size:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)  # type: ignore[return-value]


def photo_size(path: PhotoPath) -> PhotoSize:
    """Read a photo's upright size and its orientation from its header alone."""
    with _opened(path) as image:
        orientation = _orientation(image)
        # Pillow states a TIFF's upright size, and every other format's stored size.
        width, height = image.size
        if orientation >= FIRST_TRANSPOSED_ORIENTATION and image.format != "TIFF":
            width, height = height, width
        return PhotoSize(width, height, orientation)


def as_pixels(photo: Photo) -> Pixels:
    """Convert a path, a PIL image or a uint8 array to upright RGB pixels."""
    if isinstance(photo, str | os.PathLike):
        return read_photo(photo)
    if isinstance(photo, Image.Image):
        check_size(*photo.size, "The image")
        return _pixels_of(photo)
    if not isinstance(photo, np.ndarray):
        raise PosekitError(
            f"A photo is a path, a PIL image or an RGB uint8 array, not a {type(photo).__name__}."
        )
    if photo.dtype != np.uint8 or photo.ndim not in (2, 3) or photo.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PosekitError(
            f"The array is {photo.dtype} of shape {photo.shape}.",
            "Give RGB uint8 of shape (height, width, 3), or a list of such arrays.",
        )
    check_size(photo.shape[1], photo.shape[0], "The array")
    return _three_channels(photo)


def write_photo(path: PhotoPath, pixels: Pixels) -> None:
    """Write RGB pixels in the format that the path's suffix names, creating its folder if need be."""
    path = Path(path)
    if not cv2.haveImageWriter(f"photo{path.suffix}"):
        raise PosekitError(f"Can't write a picture called {path.name}.", "End its name in .jpg or .png.")
    encoded, content = cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise PosekitError(f"A picture of {pixels.shape[1]}x{pixels.shape[0]} is too large for {path}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.data)


def check_size(width: int, height: int, name: object) -> None:
    """Refuse a picture that is empty or too large. The message calls it `name`."""
    if not 0 < width * height <= MAX_PIXELS:
        raise PosekitError(
            f"{name} is {width}x{height}, and posekit takes 1 to {MAX_PIXELS:,} pixels.", "Resize it."
        )


def upright(stored: Array, orientation: int) -> Pixels:
    """Turn stored pixels upright by applying their EXIF orientation."""
    if orientation >= FIRST_TRANSPOSED_ORIENTATION:
        stored = cv2.transpose(stored)
    if orientation in _FLIP_CODES:
        stored = cv2.flip(stored, _FLIP_CODES[orientation])
    return stored


@contextmanager
def _opened(path: PhotoPath) -> Iterator[ImageFile]:
    """Open a photo. Any failure, here or while the block decodes it, becomes a PosekitError."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123  (making a Path shows in the loader's profile)
            heic = file.read(12)[4:] in _HEIC_BRANDS
            with Image.open(file, formats=_heic_formats(path) if heic else _FORMATS) as image:
                check_size(*image.size, path)
                yield image
    except FileNotFoundError:
        raise PosekitError(f"The photo {path} does not exist.", "Check its path.") from None
    except IsADirectoryError:
        raise PosekitError(f"{path} is a folder, not a photo.", "`posekit.predict` takes folders.") from None
    except UnidentifiedImageError:
        raise PosekitError(
            f"{path} is not a photo, or its start is damaged.", "Save it as JPEG or PNG."
        ) from None
    except Image.DecompressionBombError:
        raise PosekitError(
            f"{path} has more than the limit of {MAX_PIXELS:,} pixels.", "Resize it."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise PosekitError(f"Can't read the photo {path}: {cause}.", "Replace it with a good copy.") from None


def _decode_jpeg(path: PhotoPath, image: ImageFile, min_size: Size | None) -> Array:
    """Decode a JPEG with libjpeg-turbo, reduced by the largest factor that keeps it at least `min_size`.

    This gives the same pixels as Pillow in 60% of the time, since nothing is repacked or copied.
    """
    factor = _jpeg_reduction(image.size, min_size) if min_size else 1
    try:
        return simplejpeg.decode_jpeg(
            _content(image), min_width=image.width // factor, min_height=image.height // factor
        )
    except ValueError as flaw:
        # Pillow passes over flaws that leave a picture, as viewers do, and refuses a file that is cut short.
        pixels = np.array(image.convert("RGB"))
        if str(flaw).startswith("Corrupt JPEG data"):
            _warn_of_flaw(os.fspath(path), flaw)
        return pixels


def _jpeg_reduction(size: Size, min_size: Size) -> int:
    for factor in _JPEG_REDUCTIONS:
        stays_large_enough = max(size) >= factor * max(min_size)
        # A remainder at the edge would stretch the picture away from its labels.
        divides_both_sides = math.gcd(*size) % factor == 0
        if stays_large_enough and divides_both_sides:
            return factor
    return 1


def _warn_of_flaw(path: str, flaw: ValueError) -> None:
    """Name the first few flawed photos. An encoder with a bug leaves a flaw in every file of a set."""
    if path in _named_as_flawed or len(_named_as_flawed) >= MOST_FLAWS_NAMED:
        return
    _named_as_flawed.add(path)
    last = " Further such photos are not named." if len(_named_as_flawed) == MOST_FLAWS_NAMED else ""
    warnings.warn(f"{path} was read, but may be blank or garbled in part ({flaw}).{last}", stacklevel=1)


def _content(image: ImageFile) -> bytes:
    assert image.fp is not None
    image.fp.seek(0)
    return image.fp.read()


def _heic_formats(path: PhotoPath) -> tuple[str, ...]:
    """Enable Pillow's optional HEIC plug-in, and give the formats to try."""
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise PosekitError(f"{path} is a HEIC photo.", "To read it, run: pip install pillow-heif") from None
    register_heif_opener()
    return ("HEIF", "AVIF")


def _orientation(image: Image.Image) -> int:
    # PNG's own getexif decodes the whole picture, looking for a tag that belongs before it.
    orientation = Image.Image.getexif(image).get(_ORIENTATION_TAG)
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def _pixels_of(image: Image.Image) -> Pixels:
    if image.format == "TIFF":
        image.load()  # turns the picture upright, and drops the tag
    orientation = _orientation(image)
    if image.mode.startswith(("I", "F")):
        deep = np.asarray(image)  # Pillow would clip it to white
        stored = eight_bits(deep, white_level(deep))
    else:
        stored = np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    return upright(_three_channels(stored), orientation)


def _deep_colour(image: ImageFile) -> Array | None:
    """Decode a colour picture of 16 bits a channel, or give None for any other.

    Pillow would keep only the upper 8 bits.
    """
    deep = any(";16" in str(tile.args) or "65535" in str(tile.args) for tile in image.tile)
    if not deep or image.mode not in ("RGB", "RGBA"):
        return None
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    stored = cv2.imdecode(np.frombuffer(_content(image), np.uint8), flags)
    if stored is None:
        raise OSError(f"the {image.format} data is broken or cut short")
    if stored.dtype == np.uint8:
        return None
    # OpenCV turns a TIFF upright whatever it is told.
    orientation = 1 if image.format == "TIFF" else _orientation(image)
    return upright(eight_bits(stored, white_level(stored)), orientation)


def _three_channels(pixels: Array) -> Pixels:
    pixels = np.atleast_3d(pixels)
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels[..., :3])
