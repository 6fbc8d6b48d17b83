from pathlib import Path

import pytest

from pydarknet.errors import DarknetError
from pydarknet.support.ownership import (
    OutputFile,
    check_writable,
    first_writable,
    has_content,
    may_write,
    never_ours,
    starts_with,
)

PATH = Path("file")
RECEIPT = Path("receipt")
PROOFS = {
    "never": never_ours,
    "same": has_content(b"ours"),
    "mark": starts_with(b"ours"),
    "receipt": OutputFile(PATH).is_ours,
}


@pytest.mark.parametrize(
    ("contents", "accepted"),
    [
        (None, [*PROOFS]),
        (b"ours", ["same", "mark", "receipt"]),
        (b"ours, edited", ["mark"]),
        (b"", ["mark"]),
        (b"?", []),
    ],
)
def test_what_each_proof_accepts(contents, accepted):
    OutputFile(PATH).write(b"ours")
    PATH.unlink()
    if contents is not None:
        PATH.write_bytes(contents)
    assert [name for name, proof in PROOFS.items() if may_write(PATH, proof)] == accepted


def test_a_folder_is_never_ours():
    PATH.mkdir()
    for proof in PROOFS.values():
        with pytest.raises(DarknetError, match="file: This file was written or changed by you"):
            check_writable(PATH, proof)


def test_the_first_free_name_is_taken():
    PATH.touch()
    assert first_writable([PATH, RECEIPT], never_ours) == RECEIPT
    with pytest.raises(DarknetError, match="is not replaced"):
        first_writable([PATH], never_ours)


def test_a_receipt_outranks_the_mark():
    file = OutputFile(PATH, looks_ours=starts_with(b"ours"))
    PATH.write_bytes(b"ours, from a release that kept no receipts")
    file.write(b"ours")
    file.write(b"ours again")
    PATH.write_bytes(b"ours again, edited")
    with pytest.raises(DarknetError, match="is not replaced"):
        file.write(b"new")
    assert PATH.read_bytes() == b"ours again, edited"
