import json
import random

import numpy as np
import pytest

from awoe.core.config.options import Options
from awoe.producers.feed import Reading
from awoe.producers.open import open_feed
from tests.producers.files.reading import rows_of

ROWS = [{"id": f"r{n}", "time": n // 500, "x": n, "label": int(n % 500 < 250)} for n in range(2_500)]


@pytest.fixture
def read(tmp_path):
    def rows(documents, seed=1, keeps_order=False):
        (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, documents)))
        reading = Reading(Options.of({"time_field": "time"}), keeps_order=keeps_order)
        return rows_of(open_feed(str(path), reading, seed=seed).batches)

    return rows


def places(rows):
    return [int(features["x"]) for features, _, _ in rows]


def test_the_order_comes_from_the_seed_and_the_ids_alone(read, monkeypatch):
    order = places(read(ROWS))
    assert places(read(ROWS, keeps_order=True)) == sorted(order) == list(range(2_500))
    assert places(read(ROWS, seed=2)) != order
    assert places(read(random.Random(1).sample(ROWS, len(ROWS)))) == order
    assert places(read([row | {"label": 1 - row["label"], "more": 1} for row in ROWS])) == order
    monkeypatch.setattr("awoe.producers.files.json_lines.BATCH_CHARACTERS", 7_000)
    monkeypatch.setattr("awoe.producers.ordering.SORTED_CELLS", 1)
    assert places(read(ROWS)) == order


@pytest.mark.parametrize("id_of", [str, lambda _: None, lambda n: n % 3], ids=["own", "none", "shared"])
def test_a_rows_place_in_its_time_and_its_neighbour_say_nothing_of_its_label(read, id_of):
    rows = read([row | {"id": id_of(row["x"])} for row in ROWS])
    labels = [label for _, label, _ in rows]
    assert [place // 500 for place in places(rows)] == [row["time"] for row in ROWS]
    assert abs(np.corrcoef(labels, np.arange(2_500) % 500)[0, 1]) < 0.06
    assert abs(np.corrcoef(labels[1:], labels[:-1])[0, 1]) < 0.06


def test_labels_and_their_corrections_stay_behind_their_records(read):
    documents = [
        document
        for n in range(50)
        for document in (
            {"id": n, "time": 1, "x": n},
            {"id": n, "time": 1, "x": n, "label": "first"},
            {"id": n, "label": "second"},
        )
    ]
    labels = [label for _, label, _ in read(documents)]
    assert labels == [None] * 50 + ["first", "second"] * 50
