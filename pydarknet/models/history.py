"""Stored runs identify a cfg by its hash, so a zoo cfg must keep the hash that it had in earlier releases."""

from pathlib import Path

from pydarknet.support.reading import file_sha256

_RELEASED_CFGS = {
    "1612723aa37d30a7dbd5fc7d4fd5164d9f4116a85d5be8a0d91b47afe9a53c27": (
        "b9bb56a7efb689d44df9cff4e806df0b4b2f2fd28bf475f860b6a02c0f10886e"
    ),
    "d3c212650a6eb8ddc22acef3c83f43772116d4ec6bc4d1a72cdbd3cdb54ef9b1": (
        "44b5e18949a86b26bb30c8789d77fae10dadf5dbe9ebd80bb97e456793e3067f"
    ),
    "ece157474c15d9683963f253728e44314b7d0b904c1f712680fbc81373a8f0b4": (
        "fcaad87ce4749c78769db4cebdcca4c89fd4308b6d12f03b220d9b5ac3bdfcc5"
    ),
    "75d17e9cea508cf8610ca8726c93ee24d74ab77592baeb52fe2fa7a231257979": (
        "cb56df098bafec2c920fca9f00e62ffd1577f4088e1b56a73f58f045689064a1"
    ),
    "dde734bbaff17c480ebd79332d49cb79d59b0c28ca16d9175521c39ad475b504": (
        "2b0e885ca435250b2fad6486cb2a205fe30b00b5a6145c7591e24f6cacfabde6"
    ),
    "34369674063029764070839c653daf903d52c95439489940dd51a5fbc7f77b46": (
        "16019ae893cf036e511a8c2fafd2b0e9ba3ea1c138c29fc5ce9c4e7a703d18d0"
    ),
    "b785b15ce98c255ba6630ad0df9d28c5b41a16e1a1dcc305383086dd36535484": (
        "c459443792ffd61bdbfed0fee5ba79132a9d4aed0c3cf013f0fa500ff1863d3b"
    ),
    "3759a39626cce84698d95800f2563edb6525b49c91f835abe9b70a603ac3539d": (
        "21d65479b39b53513ca7f012a48ab7b458482f5ca133b844b19fdd9c6fa36005"
    ),
}
"""Maps the hash of a zoo cfg to its hash in release 0.1.0. The two files differ only in comments and training keys."""


def cfg_identity(cfg: Path) -> str:
    """Return the hash that identifies a cfg in stored runs."""
    digest = file_sha256(cfg)
    return _RELEASED_CFGS.get(digest, digest)
