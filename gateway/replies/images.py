"""Images and other files inside a reply. Images and audio go to the model as such, outside the token budget."""

import base64
from typing import Any

MAX_IMAGE_BYTES = 2_000_000  # For all images of one reply together.
IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


def file_of(body: bytes, mime_type: str) -> dict[str, Any]:
    encoded = base64.b64encode(body).decode()
    if mime_type in IMAGE_TYPES:
        return {"type": "image", "mime_type": mime_type, "base64": encoded}
    return {"type": "binary", "mime_type": mime_type, "bytes": len(body), "base64": encoded}


def is_image(value: Any) -> bool:
    return (
        type(value) is dict
        and len(value) == 3
        and value.get("type") in ("image", "audio")
        and type(value.get("mime_type")) is str
        and type(value.get("base64")) is str
    )


def content_blocks(data: Any) -> list[Any] | None:
    content = data.get("content") if type(data) is dict and len(data) == 1 else None
    return content if type(content) is list else None


def split_images(data: Any) -> tuple[Any, list[dict[str, str]]]:
    """The reply without its images and audio (None if that leaves nothing), and those.

    One is either the whole reply or a block of `{"content": [...]}`.
    """
    if is_image(data):
        return None, [data]
    if (blocks := content_blocks(data)) and (images := list(filter(is_image, blocks))):
        others = [block for block in blocks if not is_image(block)]
        return {"content": others} if others else None, images
    return data, []


def set_aside(data: Any) -> tuple[Any, list[dict[str, str]]]:
    """As `split_images`, but images past the size limit stay in the reply, as files to page through."""
    rest, images = split_images(data)
    passed, files, room = [], [], MAX_IMAGE_BYTES
    for image in images:
        size = len(image["base64"].rstrip("=")) * 3 // 4
        if size <= room:
            room -= size
            passed.append(image)
        else:
            files.append({"type": "binary", "mime_type": image["mime_type"], "bytes": size, "base64": image["base64"]})
    if files:
        rest = files[0] if is_image(data) else put_back(rest or {"content": []}, files)
    return rest, passed


def put_back(rest: Any, images: list[Any]) -> Any:
    if rest is None:
        return images[0] if len(images) == 1 else {"content": images}
    blocks = content_blocks(rest)
    return {"content": [*([rest] if blocks is None else blocks), *images]}
