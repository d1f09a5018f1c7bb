"""Images that every provider accepts. One that a provider refuses would fail each later request too."""

import base64
import io
import re
from typing import TYPE_CHECKING

from unstep.core.errors import ToolError
from unstep.core.messages import Image

if TYPE_CHECKING:
    import PIL.Image

MAX_BYTES = 3_750_000  # 5 MB once it is base64
MAX_SIDE = 2000  # Anthropic's limit once a conversation holds over 20 images
MAX_PIXELS = 80_000_000  # what is unpacked in order to scale it
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a(?=.*\x00)",
    "image/webp": rb"RIFF....WEBP",
}


def media_type(data: bytes) -> str | None:
    """By content, since providers reject an image whose declared type is wrong."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data[:1024], re.DOTALL)), None)


def as_image(data: bytes, name: str) -> Image:
    """As it is, or scaled down if it is too large."""
    import PIL.Image
    import PIL.ImageFile

    kind = media_type(data)
    if kind is None:
        raise ToolError(f"{name} is not a PNG, JPEG, GIF or WebP image.")
    PIL.Image.MAX_IMAGE_PIXELS = None  # its own check prints a warning; ours follows
    PIL.ImageFile.LOAD_TRUNCATED_IMAGES = True  # or it refuses a wrong checksum on metadata, which viewers ignore
    try:
        with PIL.Image.open(io.BytesIO(data), formats=[kind.removeprefix("image/").upper()]) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                sides = f"{picture.width}x{picture.height}"
                raise ToolError(f"{name} is too large an image to show ({sides}).", hint="Make a smaller copy.")
            if len(data) > MAX_BYTES or max(picture.size) > MAX_SIDE:
                kind, data = _scaled(picture, lossless=kind != "image/jpeg")
    except (OSError, ValueError, SyntaxError, EOFError):
        raise ToolError(f"{name} is a damaged image.") from None
    return Image(media_type=kind, base64=base64.b64encode(data).decode())


def _scaled(picture: "PIL.Image.Image", *, lossless: bool) -> tuple[str, bytes]:
    """A PNG keeps the text of a screenshot sharp. What is too heavy as one is a photograph."""
    from PIL import ImageOps

    picture = ImageOps.exif_transpose(picture).convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    if lossless:
        picture.save(saved := io.BytesIO(), "PNG")
        if saved.tell() <= MAX_BYTES:
            return "image/png", saved.getvalue()
    picture.convert("RGB").save(saved := io.BytesIO(), "JPEG", quality=85)
    return "image/jpeg", saved.getvalue()
