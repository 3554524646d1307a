"""Name output files: the home's name made safe, or a keyed pseudonym."""

import hashlib
import hmac
import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

from loadveil.errors import InputError
from loadveil.fleet.storage.locations import Location

KEY_FILE = "key"
RELEASED = re.compile(r"anon-[0-9a-f]{20}\.parquet")
SYNTHETIC_PART = re.compile(r"part-\d+\.synthetic\.parquet")
MANIFEST = "manifest.json"
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^\.|^~(?=\$)')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MAX_NAME_BYTES = 200
_MIN_KEY_BYTES = 32


def make_file_names(homes: Sequence[str]) -> dict[str, str]:
    """``<home>.parquet``, distinct and within its directory on any file system."""
    stems = {home: _UNSAFE.sub(lambda mark: f"%{ord(mark[0]):02X}", home) for home in homes}
    uses = Counter(map(_fold_case, stems.values()))
    for home, stem in stems.items():
        if (
            uses[_fold_case(stem)] > 1
            or len(stem.encode()) > _MAX_NAME_BYTES
            or _DEVICE.fullmatch(stem)
        ):
            stems[home] = f"{quote(stem[:16].replace('.', '_'))}~{hash_name(home)}"
    return {home: f"{stem}.parquet" for home, stem in stems.items()}


def _fold_case(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()


def hash_name(home: str) -> str:
    """Return a hash that is safe as a file name. It is unkeyed, so it does not hide the name."""
    return hashlib.sha256(home.encode()).hexdigest()[:20]


def make_pseudonyms(homes: Sequence[str], key: bytes) -> dict[str, str]:
    """File names that only the holder of ``key`` can connect with the homes."""
    return {
        home: f"anon-{hmac.digest(key, home.encode(), 'sha256').hex()[:20]}.parquet"
        for home in homes
    }


def generate_key() -> bytes:
    return secrets.token_hex(32).encode()


def read_key(location: Location) -> bytes:
    if len(key := location.read().strip()) < _MIN_KEY_BYTES:
        raise InputError(
            f"{location} is too short to be a secret key: name a new file, and one is made for you"
        )
    return key


def get_private_directory(directory: Location) -> Location:
    """Where a release's key and summary go by default."""
    if not directory.is_local:
        raise InputError(
            f"whoever can read {directory} may be able to read beside it: "
            "say where to keep the secret key and the summary with `private`"
        )
    return directory.parent / f"{directory.name}-private"
