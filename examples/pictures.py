"""What the examples on pictures share: reading one as a viewer shows it."""

from PIL import Image, ImageOps

import strida as sd


def eight_bit(image):
    """Greys of 16 or 32 bits, scaled down. Pillow's own conversion would clip them."""
    mode, dtype = ("F", sd.float32) if image.mode == "F" else ("I", sd.int32)
    grey = sd.frombuffer(image.convert(mode).tobytes(), dtype).astype(sd.float32)
    sd.nan_to_num(grey, copy=False, posinf=0, neginf=0)
    grey *= 255 / max(float(grey.max()), 1 if mode == "F" else 65535)
    grey += 0.5
    return Image.frombytes("L", image.size, grey.clip(0, 255, grey).astype(sd.uint8).tobytes())


def read(path):
    """The picture as it is shown, in RGB or RGBA, and its colour profile if that still applies."""
    try:
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
    except (SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path}: {error}") from None
    profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None
    if image.mode[0] in "IF":
        image = eight_bit(image)
    return image.convert("RGBA" if image.has_transparency_data else "RGB"), profile
