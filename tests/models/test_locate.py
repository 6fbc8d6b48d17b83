import shutil

from pydarknet.detector import Detector


def test_finding_a_models_files(cli, tiny, photo):
    last = tiny.weights.rename(tiny.folder / "tiny_last.weights")
    best = shutil.copy(last, tiny.folder / "tiny_best.weights")
    assert f"Using weights {best}" in cli("detect", photo, "-m", tiny.cfg).stderr
    assert Detector(last).names == ("ant", "bee", "cat")
    tiny.names.rename(tiny.folder / "obj.names")
    (tiny.folder / "other.names").write_text("one\n")
    assert Detector(tiny.folder).names == ("ant", "bee", "cat")
    (tiny.folder / "rival.names").write_text("x\ny\nz\n")
    assert Detector(tiny.folder).names == ("class_0", "class_1", "class_2")
    assert Detector(tiny.folder, names=["a", "b", "c"]).names == ("a", "b", "c")


def test_models_that_cannot_be_found(cli, tiny, photo):
    assert "Did you mean 'yolov4-tiny'" in cli("detect", photo, "-m", "yolov4tiny", code=1).stderr
    tiny.weights.unlink()
    assert "--weights" in cli("detect", photo, "-m", tiny.cfg, code=1).stderr
    shutil.copy(tiny.cfg, tiny.folder / "second.cfg")
    assert "holds 2 cfgs" in cli("detect", photo, "-m", tiny.folder, code=1).stderr
