"""Sources that are not files: cameras and streams."""

import re
from pathlib import Path


def is_url(source: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+]+://", source))


def camera_number(source: str) -> int | None:
    match = re.fullmatch(r"(?:/dev/video)?([0-9]{1,4})", source)
    return int(match[1]) if match and not (Path(source).is_file() or Path(source).is_dir()) else None


def is_stream(source: str) -> bool:
    return is_url(source) or camera_number(source) is not None


def without_password(source: str) -> str:
    """A source as it may be shown and stored."""
    if not is_url(source):
        return source
    source = re.sub(r"://[^/]*@", "://", source, count=1)
    return re.sub(r"(?i)([?&](?:pass\w*|pwd|token|key)=)[^&]*", r"\1...", source)
