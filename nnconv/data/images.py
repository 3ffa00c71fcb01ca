"""Read an image as an input of a model."""

import warnings
from dataclasses import dataclass
from math import isfinite, prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nnconv.errors import InputError
from nnconv.program.model import Port
from nnconv.spec.graph import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"BM", b"II*\0", b"MM\0*", b"II+\0", b"P5", b"P6")
_WHITE = 255
_OVERSHOOT = 0.25  # Sharpening and resizing leave floats a little outside 0 to 1.


@dataclass(frozen=True)
class Normalization:
    """A model takes (pixel - mean) / std, with pixels from 0 to 255, in RGB order unless `bgr`.

    `mean` and `std` have one value, or one for each channel in the model's order.
    """

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False

    def __post_init__(self) -> None:
        if not all(map(isfinite, self.mean + self.std)) or min(self.std, default=1) <= 0:
            raise InputError("mean and std must be finite, and std above 0")
        if any(0 < abs(value) < 1 for value in self.mean + self.std):
            mean, std = (
                ",".join(f"{value * _WHITE:g}" for value in values)
                for values in (self.mean or (0,), self.std or (1,))
            )
            raise InputError(
                "mean and std are for pixels from 0 to 255, but these look made for pixels from "
                f"0 to 1; if so, give mean {mean} and std {std}"
            )

    @property
    def rescales(self) -> bool:
        return bool(self.mean or self.std)

    def apply(self, pixels: Array) -> Array:
        """The real values that a model takes for these pixels, whose channels come last."""
        channels = pixels.shape[-1]
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (0, 1, channels):
                raise InputError(f"{name} has {len(values)} values, for {channels} channels")
        if self.bgr and channels >= 3:
            pixels = pixels[..., [2, 1, 0, *range(3, channels)]]
        mean, std = np.array(self.mean or 0, np.float32), np.array(self.std or 1, np.float32)
        return (pixels.astype(np.float32) - mean) / std


def is_image(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(12)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return head.startswith(_MAGIC) or head[8:] in (b"WEBP", b"avif", b"heic")


def read_image(path: Path, port: Port, normalization: Normalization) -> Array:
    """The image, upright, stretched to the port's size, and in its layout and type.

    With no mean or std, a float port gets values from 0 to 1, and an 8-bit one its whole range.
    """
    height, width, channels, channels_first = _layout(port, path)
    values = normalization.apply(_pixels(path, height, width, channels))
    if port.dtype.kind != "f":
        values = _codes(values, port, normalization)
    elif not normalization.rescales:
        values /= _WHITE
    image = values.transpose(2, 0, 1) if channels_first else values
    copies = prod(port.shape) // image.size
    return np.tile(image.reshape(-1), copies).reshape(port.shape).astype(port.dtype)


def _layout(port: Port, path: Path) -> tuple[int, int, int, bool]:
    """Height, width, channels, and whether channels come first."""
    first, middle, last = (1, 1, 1, *port.shape)[-3:]
    if port.dtype.kind in "fiu":
        if last in _MODES and min(first, middle) > 1:
            return first, middle, last, False
        if first in _MODES and min(middle, last) > 1:
            return middle, last, first, True
    raise InputError(f"{path} is an image, but the input {port} does not have the shape of one")


def _codes(values: Array, port: Port, normalization: Normalization) -> Array:
    limits = np.iinfo(port.dtype)
    if not normalization.rescales:
        return values + limits.min if port.dtype == np.int8 else values
    if not port.scale:
        raise InputError(f"the input {port} takes plain pixels, so give no mean or std")
    return np.clip(np.rint(values / port.scale) + port.zero_point, limits.min, limits.max)


def _pixels(path: Path, height: int, width: int, channels: int) -> Array:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise InputError(f"reading {path} needs Pillow: pip install 'nnconv[images]'") from None
    try:
        # Pillow warns of odd EXIF data and of large photos, and reads both well.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as opened:
            shown = _in_8_bits(ImageOps.exif_transpose(opened), opened.format)
            upright = (shown if channels == 4 else _on_white(shown)).convert(_MODES[channels])
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {path}: {error}") from None
    resized = upright.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized).reshape(height, width, channels)


def _in_8_bits(image: "Image", file_format: str | None) -> "Image":
    """Pillow's own conversion would clip these to 255, and not scale them."""
    from PIL.Image import fromarray

    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    advice = "save it in 8 or 16 bits, or give the model's input as .npy"
    if image.mode == "F":
        low, high = values.min(), values.max()
        if not -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
            raise ValueError(f"its floats go from {low:g} to {high:g}, not from 0 to 1; {advice}")
        values = np.rint(values * _WHITE)
    elif image.mode == "I" and file_format == "TIFF":
        raise ValueError(f"its signed or 32-bit integers do not say which is white; {advice}")
    else:
        values = values >> 8
    return fromarray(values.clip(0, _WHITE).astype(np.uint8))


def _on_white(image: "Image") -> "Image":
    """A transparent pixel has a colour too, most often black, which no viewer shows."""
    from PIL.Image import alpha_composite, new

    if not image.has_transparency_data:
        return image
    ink = image.convert("RGBA")
    shown = alpha_composite(new("RGBA", image.size, "white"), ink)
    if np.asarray(shown).min() == _WHITE and np.ptp(np.asarray(ink)[..., 3]):
        raise ValueError("it is white on transparent, and so blank on white; give it a background")
    return shown
