import gzip
import json

import pytest

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.producers.feed import Reading
from awoe.producers.open import open_feed
from tests.producers.files.reading import read


def test_lines_are_read_as_a_worker_reads_messages(tmp_path):
    lines = '\ufeff{"id": "a", "card": {"land": "DE"}}\r\n\r\n'
    lines += '{"features": [0.5], "label": 1}\r\n{"id": "a", "label": 0}'
    assert read(tmp_path / "data.jsonl.gz", gzip.compress(lines.encode())) == [
        ({"card.land": "DE"}, None, "a"),
        ({"0": 0.5}, 1, None),
        ({}, 0, "a"),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": 1,}', "line 2 is not one JSON object"),
        ('[{"x": 1}]', "line 2 is not one JSON object"),
        ('{"x": 1, "label": [0]}', "line 2: the label is not"),
        ('{"features": 3}', "line 2: `features` is neither"),
        ('{"x":' * 5_000 + "1" + "}" * 5_000, "line 2"),
        (f'{{"x": "{"y" * 2**20}"}}', "line 2 is too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_line_is_named(tmp_path, line, message):
    with pytest.raises(UserError, match=f"data.jsonl: {message}"):
        read(tmp_path / "data.jsonl", f'{{"x": 1, "label": 0}}\n{line}\n')


def test_a_record_without_the_key_field_is_named(tmp_path):
    with pytest.raises(UserError, match=r"line 3 has no --key-field 'card.id'"):
        read(
            tmp_path / "data.jsonl", '{"card": {"id": 1}}\n{"features": {"card.id": 2}}\n{"x": 1}', "card.id"
        )


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        ({"ignore_field": ["card"], "numeric_field": ["v.0"], "label_field": "features.y"}, None),
        ({"ignore_field": ["crad.land"]}, "'crad.land' names no field up to line 1; the nearest are 'card."),
        ({"feature_field": ["features.v"]}, "--feature-field 'features.v' names no field"),
        ({"label_field": "y"}, "--label-field 'y' names no field"),
    ],
)
def test_an_option_that_names_no_field_is_warned_of(tmp_path, caplog, given, warning):
    line = '{"features": {"card": {"land": "DE"}, "v": [1], "y": 0}, "label": 1}'
    read(tmp_path / "data.jsonl", line, **given)
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("block", [1, 7, 1 << 18])
def test_one_array_is_read_as_its_lines_are(tmp_path, monkeypatch, indent, block):
    monkeypatch.setattr("awoe.producers.files.text.BLOCK_CHARACTERS", block)
    documents = [{"x": [n, float("nan")], "note": 'a "}], \\ é', "label": n % 2} for n in range(9)]
    records = read(tmp_path / "data.json", "\ufeff\n " + json.dumps(documents, indent=indent) + "\n")
    assert (len(records), records) == (9, read(tmp_path / "a.jsonl", "\n".join(map(json.dumps, documents))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ ]", "it holds no records"),
        ("[[1, 2]]", "record 1 of the array is missing, or is not a JSON object"),
        ('[{"x": 1},]', "record 2 of the array is missing"),
        ('[{"x": 1} {"x": 2}]', "record 1 of the array is followed by neither"),
        ('[{"x": 1}, {"x": ', "record 2 is not JSON"),
        ('[{"x": 1}]\n[{"x": 1}]', "something follows the array's end"),
        ('[{"x": 1}, {"id": 1.5}]', "record 2: the id is"),
        ("[" + '{"x":' * 50_000, "record 1 is nested too deeply"),
        ('[{"x": "' + "y" * 2**21, "record 1 is not JSON .* or is too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_array_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=f"data.json: {message}"):
        read(tmp_path / "data.json", text)


def test_an_update_keeps_its_rows_key(tmp_path):
    row = {"id": 1, "card": "k"}
    changes = [
        {"op": "c", "after": row},
        {"op": "d", "after": None},
        {"op": "u", "after": row | {"label": 0}},
    ]
    (path := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, changes)))
    (batch,) = open_feed(str(path), Reading(Options.of({"envelope": "debezium"}), key_field="card")).batches
    assert (batch.keys, batch.labels, batch.offsets.tolist()) == ([b"k", b"k"], [None, 0], [1, 3])
