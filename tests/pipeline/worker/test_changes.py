"""Debezium's messages give the same in a backtest and in a worker."""

import json

import pytest

from tests.pipeline.worker.rig import START_MS, Sent
from tests.support.records import Driver


def rows(count):
    for n in range(count):
        yield {"id": n, "amount": n * 37 % 100, "label": "fraud" if n * 37 % 100 > 70 else "ok"}


def flattened(count):
    """Each row is made, labelled, touched and deleted."""
    for row in rows(count):
        yield row | {"label": None, "__op": "c", "__deleted": "false"}
        yield from [row | {"__op": "u", "__deleted": "false"}] * 2
        yield row | {"__op": "d", "__deleted": "true"}


def dated(count):
    """Ten rows are made on each day, which a DATE column counts from 1970."""
    day = {"field": "day", "type": "int32", "name": "io.debezium.time.Date"}
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [day]}]}
    for row in rows(count):
        after = row | {"day": 19_723 + row["id"] // 10, "label": None}
        yield {"schema": schema, "payload": {"op": "c", "before": None, "after": after}}


def send(rig, documents):
    rig.send([Sent(0, None, json.dumps(one).encode(), START_MS + n) for n, one in enumerate(documents)])


def test_a_flattened_row_is_one_record_and_one_label(awoe, tmp_path):
    (file := tmp_path / "changes.jsonl").write_text("\n".join(map(json.dumps, flattened(100))))
    awoe("evaluate", file, "--learner=awoe-plus", "--predictions", out := tmp_path / "predictions.jsonl")
    driver = Driver().send(flattened(100))
    assert (len(driver.values), driver.labels["matched"], list(driver.model.feature_names)) == (
        100,
        100,
        ["amount"],
    )
    backtest = [json.loads(line)["prediction"] for line in out.read_text().splitlines()]
    assert backtest == [one["prediction"] for one in driver.predictions]


@pytest.mark.parametrize("fields", [{"__op": "add"}, {"__deleted": 0}, {"__op": ["c"]}, {"__kind": "c"}])
def test_a_record_that_merely_has_such_a_name_keeps_it(fields):
    assert len(Driver().send([{"x": 1} | fields]).model.feature_names) == 2


def test_a_worker_times_out_by_a_date_column(rig):
    send(rig.use(time_field="day", label_timeout="7d", default_label="ok"), dated(200))
    assert rig.work() == 0
    plain = (row | {"day": f"2024-01-{row['id'] // 10 + 1:02}", "label": None} for row in rows(200))
    seen = [one["labels_seen"] for one in rig.predictions()]
    assert seen == [one["labels_seen"] for one in Driver(**rig.given).send(plain).predictions]
    assert seen[70] == 0 < seen[-1]
