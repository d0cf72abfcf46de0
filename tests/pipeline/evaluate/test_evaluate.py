import random

import pytest

from tests.pipeline.samples import json_lines, payments


@pytest.fixture
def table(tmp_path):
    def write(lines, name="payments.csv"):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / name

    return write


def test_a_json_line_for_each_learner_equals_its_run_alone(awoe):
    options = ("evaluate", "sea", "--records", 60_000, "--json")
    both = json_lines(awoe(*options, "--learner", "awoe", "--learner", "hoeffding-tree"))
    (alone,) = json_lines(awoe(*options, "--learner", "hoeffding-tree"))
    assert [line["learner"] for line in both] == ["awoe", "hoeffding-tree"]
    assert both[1] | {"records_per_second": 0} == alone | {"records_per_second": 0}
    assert both[0]["records"] == 60_000 and both[1]["accuracy"] < both[0]["accuracy"] < 0.9
    assert any(45_000 < drift < 46_000 for drift in both[0]["drifts"])


def test_the_scores_of_a_stream_that_can_be_followed_by_hand(awoe, table):
    # With a constant feature the model predicts the commonest label so far: nothing, a, a, a, a.
    (line,) = json_lines(awoe("evaluate", table(["x,y", "1,a", "1,a", "1,a", "1,b", "1,", "1,a"]), "--json"))
    assert (line["records"], line["scored"], line["accuracy"], line["no_change_accuracy"]) == (6, 5, 0.6, 0.4)
    assert (line["precision"], line["recall"]) == ({"a": 0.75, "b": None}, {"a": 0.75, "b": 0})
    assert (line["balanced_accuracy"], line["positive_class"]) == (0.375, "b")


def test_random_labels_cannot_be_predicted(awoe, table):
    rng = random.Random(1)
    path = table(["x,y", *(f"{rng.random()},{rng.randrange(2)}" for _ in range(10_000))])
    (line,) = json_lines(awoe("evaluate", path, "--json"))
    assert (line["accuracy"], line["roc_auc"]) == pytest.approx((0.5, 0.5), abs=0.02)


def test_it_says_how_it_read_a_file_and_warns_of_a_leak(awoe, table):
    header, *rows = payments(300)
    output = awoe(
        "evaluate", table([f"refund,{header}", *(f"{row.endswith('fraud')},{row}" for row in rows)])
    )
    assert "label: outcome" in output.out
    listed = dict(line.split(" features: ") for line in output.out.splitlines() if " features: " in line)
    assert sorted(listed["numeric"].split(", ")) == ["amount", "zip"]
    assert sorted(listed["categorical"].split(", ")) == ["land", "member", "refund", "user"]
    assert "'refund' gives the label away" in output.err and output.err.count("warning") == 1


def test_users_text_stays_text(awoe, table, tmp_path):
    path = table(['"[red]\x1b[2J",y', '1,"[b]a\nb"', "2,:cat:"], r"$\frac$ 日本.csv")
    output = awoe("evaluate", path, "--plot", tmp_path / "plot.png")
    assert all(text in output.out for text in (r"[red]\x1b[2J", r"[b]a\nb", ":cat:"))
    assert "\x1b" not in output.out + output.err
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_model_goes_on_as_the_whole_run_does(awoe, table, tmp_path):
    header, *rows = payments(4_000)
    options, model = ("--json", "--category-field", "zip", "--set", "members=3"), tmp_path / "model"
    (whole,) = json_lines(awoe("evaluate", table([header, *rows]), *options))
    (first,) = json_lines(awoe("evaluate", table([header, *rows[:2_000]]), *options, "--save", model))
    (second,) = json_lines(
        awoe("evaluate", table([header, *rows[2_000:]]), "--json", "--initial-model", model)
    )
    assert second["scored"] == 2_000 and second["model_bytes"] == whole["model_bytes"]
    assert first["accuracy"] + second["accuracy"] == pytest.approx(2 * whole["accuracy"], abs=1e-9)


def test_late_labels_are_scored_unless_they_time_out(awoe):
    options = ("evaluate", "sea", "--records", 3_000, "--label-delay", 500, "--json")
    assert json_lines(awoe(*options, "--label-timeout", 500))[0]["scored"] == 3_000
    assert json_lines(awoe(*options, "--label-timeout", 499))[0]["scored"] == 500  # those that end the stream
    thinned = awoe(*options, "--label-fraction", 0.1)
    assert json_lines(thinned)[0]["scored"] == pytest.approx(300, abs=50)


def test_ids_that_repeat_are_warned_of_where_records_wait(awoe, table):
    path = table(["id,x,y", "7,1,", "7,2,", "8,3,a"])
    assert "1 records have the id of one that still waited" in awoe("evaluate", path).err


def test_a_file_that_lacks_the_initial_models_features_is_warned_of(awoe, table, tmp_path):
    path, model = table(["x,k,y", "1,2,a", "2,3,b"]), tmp_path / "model"
    awoe("evaluate", path, "--save", model)
    assert "warning" not in awoe("evaluate", path, "--initial-model", model).err
    reordered = awoe("evaluate", table(["y,x,k", "a,1,2", "b,2,3"]), "--initial-model", model)
    assert "label: y" in reordered.out and "warning" not in reordered.err
    lacking = awoe("evaluate", table(["y,x", "a,1", "b,2"]), "--initial-model", model)
    assert "lack 1 of the initial model's features, such as 'k'" in lacking.err


def test_a_default_label_fills_in_for_a_file_that_reports_only_exceptions(awoe, table):
    options = ("--json", "--label-timeout", 50, "--default-label", "ok")
    (full,) = json_lines(awoe("evaluate", table(payments(1_000)), *options))
    exceptions = [line.removesuffix("ok") for line in payments(1_000)]
    (sparse,) = json_lines(awoe("evaluate", table(exceptions), *options))
    assert sparse | {"records_per_second": 0} == full | {"records_per_second": 0} and full["scored"] == 1_000
    without_ids = table([line.partition(",")[2] for line in exceptions])
    assert json_lines(awoe("evaluate", without_ids, *options))[0]["log_loss"] == full["log_loss"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--label-field", "id"], "cannot be both"),
        (["--label-field", "outcom"], "the nearest are 'outcome'"),
        (["--limit", "classes=1"], "line "),
        (["--label-fraction", 0], "no record of payments got a label"),
        (["--label-timeout", "5m"], "count of records"),
        (["--learner", "awoe", "--learner", "dwm", "--save", "model"], "give one --learner"),
        (["--report", "report.pdf"], "--report takes"),
        (["--plot", "plot.bmp"], "--plot takes"),
        (["--save", "absent/model"], "cannot write absent/model"),
        (["--save", "m" * 300], "cannot write mmm"),
        (["--save", "plot.png", "--plot", "./plot.png"], "two files"),
        (["--save", "payments.csv"], "would overwrite the source"),
    ],
)
def test_a_mistake_gets_one_line(awoe, table, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    output = awoe("evaluate", table(payments(50)), *options, status=1)
    (line,) = (line for line in output.err.splitlines() if "compiling" not in line)
    assert cause in line and not output.out


@pytest.mark.parametrize("source", ["see", "s" * 300], ids=len)
def test_an_unknown_source_gets_the_choices(awoe, source):
    assert "neither a file nor one of sea, led" in awoe("evaluate", source, status=1).err


def test_records_that_only_teach_train_a_model_and_leave_the_scores_undefined(awoe, table, tmp_path):
    path = table(['{"x": 1, "label": "a", "learn_only": true}'], "history.jsonl")
    output = awoe("evaluate", path, "--json", "--save", tmp_path / "model", "--plot", tmp_path / "plot.svg")
    assert json_lines(output)[0]["accuracy"] is None
    assert "100.00%" in awoe("evaluate", table(["x,y", "1,a"]), "--initial-model", tmp_path / "model").out
