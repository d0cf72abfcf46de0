"""`awoe inspect` on a group, and undoing a spell of bad labels with what it saved."""

import re

import pytest

from awoe.pipeline.cli.main import run
from tests.pipeline.worker.rig import START_MS, Sent, documents
from tests.pipeline.worker.scenarios import as_json

OPPOSITE = {"high": "low", "low": "high"}


def send(rig, some):
    """To two partitions, under four keys."""
    numbered = enumerate(some, len(rig.sent))
    rig.send([Sent(n % 2, f"key {n % 4}".encode(), as_json(one), START_MS + n) for n, one in numbered])


@pytest.mark.parametrize(("model_per", "models"), [("topic", 1), ("key", 4)])
def test_a_saved_group_predicts_again_as_it_did(make_rig, tmp_path, capfd, model_per, models):
    rig, file = make_rig(2), tmp_path / "good.awoe"
    probes = list(documents(200, seed=3))

    def probe(name):
        send(rig, ({"id": f"{name} {n}", "features": one["features"]} for n, one in enumerate(probes)))

    send(rig, documents(2_000))
    probe("before")
    worker = rig.start("--model-per", model_per, "--learner", "awoe")
    worker.wait_for(lambda: worker.total("awoe_records_total") == 2_200, "the good labels")
    assert run(["inspect", "--group", rig.group, "--save", str(file), *rig.broker]) == 0
    printed = capfd.readouterr().out
    assert len(re.findall(f"^Model {rig.topic}", printed, re.MULTILINE)) == models
    assert " ".join(printed.split()).count(f"{2_000 // models:,} labels learnt") == models
    assert run(["inspect", str(file)]) == 0
    assert capfd.readouterr().out == printed

    send(rig, (one | {"label": OPPOSITE[one["label"]]} for one in documents(2_000, seed=2)))
    probe("spoilt")
    worker.wait_for(lambda: worker.total("awoe_records_total") == 4_400, "the bad labels")
    worker.stop()
    assert rig.reset("--from", file) == 0
    probe("after")
    assert rig.work() == 0

    predictions = rig.predictions()
    assert len(predictions) == 4_600
    by_id = {one["id"]: (one["prediction"], one["probabilities"], one["labels_seen"]) for one in predictions}
    before, spoilt, after = (
        [by_id[f"{name} {n}"] for n in range(200)] for name in ("before", "spoilt", "after")
    )
    right = [
        sum(one[0] == p["label"] for one, p in zip(said, probes, strict=True)) for said in (before, spoilt)
    ]
    assert right[0] > 170 and right[1] < 100
    assert after == before


def test_a_group_without_models_gets_one_line(rig, capfd):
    assert run(["inspect", "--group", rig.group, *rig.broker]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert f"{rig.group}.state" in line
