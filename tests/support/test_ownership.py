from pathlib import Path

import pytest

from pydarknet.errors import DarknetError
from pydarknet.support.ownership import (
    claim,
    claim_first,
    holds,
    matches_receipt,
    may_write,
    never,
    receipt_for,
    starts_with,
)

PATH = Path("file")
RECEIPT = Path("receipt")
PROOFS = {"never": never, "same": holds(b"ours"), "mark": starts_with(b"ours"), "receipt": matches_receipt(RECEIPT)}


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
    RECEIPT.write_bytes(receipt_for(b"ours"))
    if contents is not None:
        PATH.write_bytes(contents)
    assert [name for name, proof in PROOFS.items() if may_write(PATH, proof)] == accepted


def test_a_folder_is_never_ours():
    PATH.mkdir()
    for proof in PROOFS.values():
        with pytest.raises(DarknetError, match="file: is one of your files, so it is left alone"):
            claim(PATH, proof)


def test_the_first_free_name_is_taken():
    PATH.touch()
    assert claim_first([PATH, RECEIPT], never) == RECEIPT
    with pytest.raises(DarknetError, match="left alone"):
        claim_first([PATH], never)
