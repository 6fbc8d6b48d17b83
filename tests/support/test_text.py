"""Text files, however an editor saved them."""

import pytest

from pydarknet.darknet.names import read_names
from pydarknet.detector import Detector
from pydarknet.models.zoo import ZOO
from pydarknet.support.text import decode_lines

ENCODINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines at the end": lambda text: (text + "\n \n\n").encode(),
    "spaces and tabs": lambda text: text.replace("=", " \t= ").replace("\n", " \n").encode(),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_text_however_it_was_saved(tiny, photo, encode):
    expected = [*Detector(tiny.cfg).detect(photo)]
    data = tiny.folder / "obj.data"
    data.write_text("classes=3\nnames=data/tiny.names\n")
    for path in (tiny.cfg, tiny.names, data):
        path.write_bytes(encode(path.read_text()))
    assert [*Detector(tiny.cfg, data=data).detect(photo)] == expected


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("蚂蚁 蜜蜂 猫", "gbk"),
        ("fourmi guêpe bébé", "latin-1"),
        ("муравей 蜂 قط", "utf-8"),
        ("человек собака кошка", "cp1251"),
        ("kuş köpek ağaç ışık", "cp1254"),  # noqa: RUF001
        ("사람 고양이 자동차", "euc-kr"),
        ("人 ねこ 自動車", "shift-jis"),
    ],
)
def test_names_in_any_script(tiny, names, encoding):
    tiny.names.write_bytes(names.replace(" ", "\n").encode(encoding))
    assert read_names(tiny.names) == names.split()


def test_a_guessed_code_page_is_named(cli, tiny):
    tiny.names.write_bytes("человек\nсобака\nкошка".encode("cp1251"))  # noqa: RUF001
    assert "tiny.names is not UTF-8, so it is read as Windows-1251" in cli("validate", tiny.cfg).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "cp1251", "gbk", "shift-jis"])
def test_one_foreign_comment_leaves_a_long_cfg_as_it_is(encoding):
    lines = ZOO["yolov4"].cfg.read_text().splitlines()
    comment = "# réglé модель 模型".encode(encoding, "ignore")
    assert decode_lines(comment + b"\n" + ZOO["yolov4"].cfg.read_bytes())[1:] == lines


def test_one_accent_at_the_end_of_a_long_list():
    assert decode_lines(b"a.jpg\n" * 90_000 + "é.jpg\r\n\x1a".encode())[-1] == "é.jpg"
