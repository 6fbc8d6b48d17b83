import pytest

from pydarknet.classifier import Classifier
from tests.helpers.cases import LAYER_CASES, Case
from tests.helpers.runs import parse


def test_classify(cli, tiny, photo, tmp_path):
    case = Case(next(path for path in LAYER_CASES if path.stem == "classifier-avgpool"))
    weights = case.write_weights(tmp_path)
    [record] = parse(
        cli("classify", photo, "-m", case.cfg, "--weights", weights, "--top", 3, "--format", "jsonl").stdout
    )
    ranked = Classifier(case.cfg, weights).classify(photo, 1000)
    assert record["predictions"] == [pytest.approx(guess._asdict(), abs=1e-6) for guess in ranked[:3]]
    assert sum(guess.confidence for guess in ranked) == pytest.approx(1)
    assert ranked[0].confidence == max(guess.confidence for guess in ranked)
    assert "`classify`" in cli("detect", photo, "-m", case.cfg, "--weights", weights, code=1).stderr
    assert "`detect`" in cli("classify", photo, "-m", tiny.cfg, code=1).stderr
