import csv
import json
import random
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from pyarrow import parquet

from awoe.core.config.limits import MIB, Limits
from tests.pipeline.samples import json_lines

START = 1_600_000_000
TIMED = ("--time-field", "time", "--label-time-field", "label_time")
PLUS = (*TIMED, "--learner", "awoe-plus", "--entity-field", "card")


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def payments(count, seed=1):
    """One a minute. Labels come up to three hours late; large amounts and every seventh card are riskier."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        card, amount, time = rng.randrange(60), round(rng.expovariate(1 / 40), 2), START + 60 * number
        risk = 0.05 + 0.5 * (amount > 70) + 0.4 * (card % 7 == 0)
        times = {"time": iso(time), "label_time": iso(time + rng.randrange(10_800))}
        label = "fraud" if rng.random() < risk else "ok"
        rows.append({"id": f"p{number}", **times, "card": f"c{card}", "amount": amount, "label": label})
    return rows


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


@pytest.fixture
def backtest(awoe, tmp_path):
    """Gives the lines of --json and those of --predictions."""

    def run(source, *options):
        source = write(tmp_path / "payments.csv", source) if isinstance(source, list) else source
        output = awoe("evaluate", source, "--json", "--predictions", tmp_path / "made.jsonl", *options)
        return json_lines(output), list(map(json.loads, (tmp_path / "made.jsonl").read_text().splitlines()))

    return run


def auc(is_positive, scores):
    is_positive, scores = np.array(is_positive), np.array(scores)
    return (np.sign(scores[is_positive, None] - scores[~is_positive]).mean() + 1) / 2


def test_a_label_is_learnt_before_the_first_record_that_is_later(backtest):
    times = [(0, 20), (10, 99), (20, 99), (20, 99), (21, 99)]
    rows = [{"time": time, "label_time": due, "x": 1, "label": "a"} for time, due in times]
    expected = [None, None, None, None, "a"]
    assert [row["prediction"] for row in backtest(rows, *TIMED)[1]] == expected
    _, delayed = backtest(rows, "--time-field", "time", "--label-delay", "20s")
    assert [row["prediction"] for row in delayed] == expected
    assert [(row["id"], row["label"]) for row in delayed] == [(number, "a") for number in range(1, 6)]


def test_labels_that_arrive_after_a_time_change_no_prediction_up_to_it(backtest):
    rows, cut = payments(3_000), 2_000
    other = {"ok": "fraud", "fraud": "ok"}
    changed = [
        row | {"label": other[row["label"]]} if row["label_time"] >= rows[cut]["time"] else row
        for row in rows
    ]
    first, second = ([row["probabilities"] for row in backtest(some, *PLUS)[1]] for some in (rows, changed))
    assert rows[: cut - 20] != changed[: cut - 20]
    assert first[: cut + 1] == second[: cut + 1] and first[cut + 1 : cut + 20] != second[cut + 1 : cut + 20]


def test_shuffled_labels_cannot_be_predicted_even_when_their_times_give_them_away(backtest):
    rows = payments(15_000)
    labels = random.Random(2).sample([row["label"] for row in rows], len(rows))
    for number, (row, label) in enumerate(zip(rows, labels, strict=True)):
        row |= {"label": label, "label_time": START + 60 * number + (60 if label == "fraud" else 10**8)}
    for row in rows[::2]:
        row["label_time"] = row["time"]
    assert backtest(rows, *PLUS)[0][0]["roc_auc"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_shuffled_files_in_a_folder_or_a_glob_give_the_result_of_one_in_order(
    backtest, tmp_path, monkeypatch, suffix
):
    monkeypatch.setattr("awoe.producers.ordering.SORTED_CELLS", 1)
    rows = payments(2_500)
    _, expected = backtest(rows, *TIMED)
    random.Random(1).shuffle(rows)
    for part in range(3):
        write(tmp_path / "parts" / f"part-{part}.{suffix}", rows[part::3])
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert backtest(tmp_path / "parts", *TIMED)[1] == expected
    assert backtest(tmp_path / "parts" / "part-*", *TIMED, "--records", 100)[1] == expected[:100]


@pytest.mark.parametrize("start", ["400", "20%", iso(START + 60 * 400), str(START + 60 * 400)])
def test_the_scores_are_those_of_the_predictions_after_the_warm_up(backtest, start):
    (line,), made = backtest(payments(2_000), *TIMED, "--score-from", start)
    is_fraud = np.array([row["label"] == "fraud" for row in made[400:]])
    scores = np.array([row["probabilities"]["fraud"] for row in made[400:]])
    assert (len(made), line["scored"]) == (2_000, 1_600)
    assert line["accuracy"] == np.mean([row["label"] == row["prediction"] for row in made[400:]])
    assert line["roc_auc"] == pytest.approx(auc(is_fraud, scores), abs=1e-3)
    gaps = (scores - is_fraud)[np.argsort(scores)].reshape(10, -1).mean(axis=1)
    assert line["calibration_error"] == pytest.approx(np.abs(gaps).mean(), abs=2e-3)
    for row in line["thresholds"]:
        is_flagged = scores >= row["threshold"]
        assert (row["flagged"], row["recall"]) == (is_flagged.mean(), is_flagged[is_fraud].mean())
        assert row["precision"] == (is_fraud[is_flagged].mean() if is_flagged.any() else None)


@pytest.mark.parametrize("scale", [1, 1_000])
def test_a_baseline_is_scored_on_the_same_records_and_is_no_feature(backtest, scale):
    rows = payments(1_000)
    scored = [row | {"old": scale * row["amount"] / (row["amount"] + 100)} for row in rows]
    (_, baseline), made = backtest(scored, *TIMED, "--baseline-field", "old", "--score-from", 200)
    assert made == backtest(rows, *TIMED)[1]
    expected = auc([row["label"] == "fraud" for row in rows[200:]], [row["amount"] for row in rows[200:]])
    assert (baseline["learner"], baseline["scored"]) == ("baseline", 800)
    assert baseline["roc_auc"] == pytest.approx(expected)
    assert (baseline["log_loss"] is None) == (scale > 1)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("classes", ["abc", (1, 2, 3)], ids=["text", "numbers"])
def test_among_many_classes_a_baseline_names_one(backtest, tmp_path, classes, suffix):
    rows = [{"x": n % 3, "old": classes[n % 3 if n % 4 else 0], "label": classes[n % 3]} for n in range(132)]
    path = write(tmp_path / f"a.{suffix}", rows)
    (_, baseline), _ = backtest(path, "--baseline-field", "old", "--score-from", 12)
    assert (baseline["scored"], baseline["accuracy"]) == (120, pytest.approx(5 / 6))


def test_sorting_each_times_rows_by_label_changes_no_score_unless_their_order_is_kept(backtest):
    rows = [row | {"time": START + number // 100} for number, row in enumerate(payments(1_000))]
    hinting = sorted(rows, key=lambda row: (row["time"], row["label"]))
    honest, shuffled, kept = (
        backtest(some, "--time-field", "time", "--label-delay", 1, *more)[0][0]["roc_auc"]
        for some, more in ((rows, ()), (hinting, ()), (hinting, ("--keep-order",)))
    )
    assert honest == shuffled < kept - 0.05


def test_a_model_per_key_predicts_as_if_its_records_were_alone(backtest):
    rows = [row | {"card": "ab"[number % 2]} for number, row in enumerate(payments(1_000))]
    # The two number their classes differently. Three of both end the holding of labels, which keys share.
    for row, label in zip(rows, ["ok", "fraud", "fraud", "ok"] * 3, strict=False):
        row |= {"label": label, "label_time": row["time"]}
    (line,), made = backtest(rows, *TIMED, "--key-field", "card", "--model-per", "key", "--score-from", 300)
    for start, key in enumerate("ab"):
        assert made[start::2] == [row | {"key": key} for row in backtest(rows[start::2], *TIMED)[1]]
    is_fraud, scores = zip(
        *((row["label"] == "fraud", row["probabilities"]["fraud"]) for row in made[300:]), strict=True
    )
    assert line["roc_auc"] == pytest.approx(auc(is_fraud, scores), abs=1e-3)


def test_a_file_gets_both_learners_and_each_format_the_same_predictions(awoe, tmp_path):
    rows = [row | {"id": f"={row['id']}", "label": f"@{row['label']}"} for row in payments(300)]
    for name in ("made.jsonl", "made.csv", "made.parquet"):
        output = awoe("evaluate", write(tmp_path / "in.csv", rows), *TIMED, "--predictions", tmp_path / name)
    assert (
        "threshold (@fraud)" in output.out and "features: amount\ncategorical features: card\n" in output.out
    )
    lines = list(map(json.loads, (tmp_path / "made.jsonl").read_text().splitlines()))
    assert [(line["id"], line["label"], line["learner"]) for line in lines] == [
        (row["id"], row["label"], learner) for row in rows for learner in ("awoe-plus", "awoe")
    ]
    cells = list(csv.DictReader((tmp_path / "made.csv").read_text().splitlines()))
    for line, text, row in zip(
        lines, cells, parquet.read_table(tmp_path / "made.parquet").to_pylist(), strict=True
    ):
        assert (text["id"], text["label"]) == (f"'{line['id']}", f"'{line['label']}")
        assert (row["id"], row["prediction"]) == (line["id"], line["prediction"])
        assert row["probability_@ok"] == line["probabilities"].get("@ok")
        assert text["probability_@ok"] == str(line["probabilities"].get("@ok", ""))


def test_a_backtest_keeps_more_waiting_records_than_a_worker_and_says_so(awoe, tmp_path, monkeypatch):
    monkeypatch.setattr(Limits, "partition_bytes", 2 * MIB)  # This then passes for the default.
    rows = [{"time": number, "x": number % 2, "label": number % 2} for number in range(20_000)]
    command = ("evaluate", write(tmp_path / "long.csv", rows), "--json", "--learner", "awoe")
    command += ("--time-field", "time", "--label-delay", "2d", "--limit")
    output = awoe(*command, "partition_bytes=2MiB")
    (needed,) = re.findall(r"needs --limit (\S+)", output.err)
    assert json_lines(output)[0]["scored"] == json_lines(awoe(*command, needed))[0]["scored"] == 20_000
    limited = awoe(*command, "partition_bytes=3MiB")
    assert "records were forgotten" in limited.err
    assert json_lines(limited)[0]["alarms"][0]["problem"] == "forgotten"


def test_a_timeout_in_event_time_gives_the_default_to_labels_that_have_no_time(backtest):
    rows = [row | {"label_time": ""} if row["label"] == "ok" else row for row in payments(1_000)]
    _, made = backtest(rows, *TIMED, "--label-timeout", "4h", "--default-label", "ok")
    assert [row["label"] for row in made] == [row["label"] for row in rows]
    assert made[240]["prediction"] is None and made[400]["prediction"] is not None


def test_cards_has_its_times_whether_or_not_they_are_named(backtest):
    (line,), made = backtest("cards", "--records", 2_000)
    assert backtest("cards", "--records", 2_000, *TIMED)[1] == made
    assert line["scored"] == 2_000 and {row["prediction"] for row in made} == {None}  # a week has not passed
    assert backtest("cards", "--records", 2_000, "--label-delay", "1h")[1][-1]["prediction"] == "genuine"


def test_a_label_time_that_is_not_named_is_warned_of(awoe, tmp_path):
    path = write(tmp_path / "in.csv", payments(50))
    output = awoe("evaluate", path, "--json")
    assert "'label_time' is no feature" in output.err and "categorical features: card, time\n" in output.err
    output = awoe("evaluate", path, "--json", "--time-field", "time")
    assert "is not used to date the labels" in output.err and "categorical features: card\n" in output.err


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label_time": iso(START - 86_400)}, "the label is dated 2020-09-12T12:26:40Z, before its record"),
        ({"label_time": ""}, "the label has no time"),
        ({"label_time": "soon"}, "is not a time"),
        ({"time": "2020-02-30"}, "is not a time"),
        ({"time": "03/04/2020"}, "--date-order"),
        ({"time": ""}, "the record has no time"),
    ],
)
def test_a_wrong_time_gets_its_file_and_line(awoe, tmp_path, suffix, change, cause):
    rows = payments(20)
    write(tmp_path / f"a.{suffix}", rows[:10])
    write(tmp_path / f"b.{suffix}", [*rows[10:15], rows[15] | change, *rows[16:]])
    error = awoe("evaluate", tmp_path, "--json", *TIMED, status=1).err
    assert f"b.{suffix}: line {6 + (suffix == 'csv')}: " in error and cause in error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--label-time-field", "label_time"], "needs --time-field"),
        (["--label-delay", "7d"], "needs --time-field"),
        (["--label-fraction", 10], "--label-fraction must be"),
        (["--label-delay", 10**8], "--label-delay must be"),
        (["--label-delay", "soon"], "--label-delay takes"),
        ([*TIMED, "--label-delay", 5], "takes a duration"),
        (["--time-field", "tme"], "the nearest are 'time'"),
        (["--entity-field", "cards"], "the nearest are 'card'"),
        (["--score-from", "2020-09-14"], "needs --time-field"),
        ([*TIMED, "--score-from", "0.2"], "--score-from takes"),
        ([*TIMED, "--score-from", "2031-01-01"], "leaves no labelled record"),
        (["--baseline-field", "card"], "line 2: "),
        (["--model-per", "key"], "needs --key-field"),
        (["--predictions", "made.txt"], "--predictions takes"),
        (["--predictions", "in.csv"], "would overwrite the source"),
    ],
)
def test_a_mistake_in_the_options_is_named(awoe, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    assert (
        cause in awoe("evaluate", write(tmp_path / "in.csv", payments(20)), "--json", *options, status=1).err
    )


@pytest.mark.parametrize(("start", "is_doubtful"), [(45_294.25, True), (0, False)])
def test_times_that_may_be_a_spreadsheets_days_need_their_format(awoe, tmp_path, start, is_doubtful):
    path = write(tmp_path / "a.csv", [{"time": start + day, "x": 1, "label": "a"} for day in range(5)])
    output = awoe("evaluate", path, "--time-field", "time", "--json", status=int(is_doubtful))
    assert ("--time-format excel or s" in output.err) == is_doubtful


def test_the_files_of_a_folder_need_the_same_columns(awoe, tmp_path):
    write(tmp_path / "a.csv", payments(5))
    write(tmp_path / "b.csv", [{"fee": 1} | row for row in payments(5)])
    assert "b.csv has the column 'fee'" in awoe("evaluate", tmp_path, status=1).err


def test_a_late_label_meets_its_own_row_though_ids_repeat(backtest):
    rows = [{"id": n % 3, "x": n % 2, "label": n % 2} for n in range(100)]
    (line,), made = backtest(rows, "--label-delay", 10)
    assert line["scored"] == 100 and [row["label"] for row in made] == [row["label"] for row in rows]


def test_records_without_an_id_get_the_default_label(backtest):
    rows = [{"x": n % 5, "label": "" if n % 5 else "fraud"} for n in range(100)]
    _, made = backtest(rows, "--label-timeout", 3, "--default-label", "ok")
    assert [row["label"] for row in made] == [row["label"] or "ok" for row in rows]


def test_a_column_whose_first_rows_misled_is_learnt_all_the_same(backtest):
    """The first 10,000 rows hold numbers in one column and text in the other, and later rows the reverse."""
    rng = random.Random(1)
    early = [{"code": n % 9, "size": "unknown", "label": "a"} for n in range(10_000)]
    late = [{"code": rng.choice("AB"), "size": round(rng.random(), 4)} for _ in range(2_000)]
    late = [row | {"label": "ab"[row["code"] == "A" and row["size"] > 0.3]} for row in late]
    assert backtest(early + late, "--score-from", 11_500)[0][0]["accuracy"] > 0.95
