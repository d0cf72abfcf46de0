"""The releases' model files and pickles."""

import io
import json
import pickle
import subprocess
import sys

import pytest

import awoe.river
import awoe.sklearn
from awoe import AWOE
from tests.release import doors, frozen, promises
from tests.release.frozen import FILES, FIXTURES, GROUPS, cases
from tests.support.processes import ROOT, awoe_environment
from tests.support.records import simple_records

# A new group gets today's defaults for these, in place of the old ones.
RENEWED = ("model_per", "waiting_records", "partition_bytes", "entities")


@pytest.fixture
def written(tmp_path):
    def write(data, name="saved.model"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", FILES)
def test_a_model_file_opens_whole_and_predicts_as_it_did(name, written):
    case, stored = FILES[name], frozen.models_in(FILES[name]["file"])
    partition = doors.started_from(written(case["file"]))
    options = frozen.decoded(frozen.arrays_in(case["file"])["options"])
    promises.assert_options(partition, {key: one for key, one in options.items() if key not in RENEWED})
    promises.assert_models(partition, {key or "t": arrays for key, arrays in stored.items()})
    found, blank = (
        doors.outputs_of(one, case["following"])["predictions"]
        for one in (partition, doors.blank_like(partition))
    )
    promises.assert_predictions(found, case["predictions"], ("id", "labels_seen"))
    if name != "1-hoeffding-tree":  # A lone tree had not recovered from the drift.
        promises.assert_better(found, blank, case["following"])


@pytest.mark.parametrize("name", ["1-awoe", "2-awoe-plus"])
def test_a_single_model_seeds_a_new_group_with_todays_defaults(name, written):
    path = written(FILES[name]["file"])
    options, defaults = doors.options_of(doors.started_from(path)), doors.default_options()
    assert [options[name] for name in RENEWED] == [defaults[name] for name in RENEWED]
    assert list(doors.models_of(doors.started_from(path))) == ["t"]
    assert list(doors.models_of(doors.started_from(path, model_per="partition"))) == ["t/0"]


def test_a_field_of_format_1_heals_as_any_other_does(written):
    partition = doors.started_from(written(FILES["1-awoe"]["file"]))
    values = [json.dumps({"features": {"shop": n / 7}, "label": "low"}).encode() for n in range(200)]
    doors.outputs_of(partition, [(value, None, n, n, None, 0) for n, value in enumerate(values)])
    assert ["shop", None] in doors.models_of(partition)["t"]["features"]  # It has gained a numeric feature.


def test_a_model_of_eight_experts_gains_the_others_and_learns_with_them(written):
    old = doors.started_from(written(FILES["1-awoe-plus"]["file"]))
    (today,) = doors.arrays_of(doors.blank_like(old)).values()
    doors.outputs_of(old, FILES["1-awoe-plus"]["following"])
    (arrays,) = doors.arrays_of(old).values()
    assert arrays.keys() == today.keys()
    assert 0 < arrays["engine/experts.blend.weights"][1:].sum() < 1


def test_a_groups_file_keeps_its_models_names(written):
    case = GROUPS["2-keys-plus"]
    partition = doors.started_from(written(case["file"]), case["topic"])
    promises.assert_models(partition, frozen.models_in(case["file"]))


@pytest.mark.parametrize("name", ["1-awoe", "1-awoe-plus", "2-awoe", "2-awoe-plus"])
def test_evaluate_and_inspect_take_a_model_file(name, written, capsys):
    case = FILES[name]
    model, source = written(case["file"]), written(case["source"], "records.jsonl")
    assert doors.exit_status("evaluate", source, "--json", "--initial-model", model) == 0
    report, released = json.loads(capsys.readouterr().out), case["report"]
    assert report.keys() >= released.keys()
    assert (report["learner"], report["records"]) == (released["learner"], released["records"])
    assert report["accuracy"] == pytest.approx(released["accuracy"], abs=0.02)
    assert doors.exit_status("inspect", model) == 0
    assert ("2,300 labels learnt, 8" if name < "2" else "1,500 labels learnt, 4") in capsys.readouterr().out


def test_a_small_model_file_predicts_and_learns():
    records = simple_records(100, seed=2)
    for n, record in enumerate(records):
        record["features"]["kind"] = f"k{n % 3}"
    messages = [(json.dumps(record).encode(), None, n, n, None, 0) for n, record in enumerate(records)]
    predictions = doors.outputs_of(doors.started_from(FIXTURES / "format-1/small.model"), messages)[
        "predictions"
    ]
    assert [one["labels_seen"] for one in predictions] == list(range(1_000, 1_100))
    is_right = [one["prediction"] == one["label"] for one in predictions]
    assert all(is_right[:3])
    assert sum(is_right) >= 90


@pytest.mark.parametrize("name", cases(1, "pickles"))
def test_a_pickle_of_format_1_predicts_as_it_did(name, written):
    case = cases(1, "pickles")[name]
    model = pickle.loads(
        pickle.dumps(AWOE.load(written(case["pickle"])))
    )  # What was opened can be saved again.
    if "arrays" in case:
        assert (model.test_then_train(*case["arrays"]) == case["predictions"]).mean() > 0.97
        return
    found = []
    for x, y in case["examples"]:
        found.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    assert promises.distance(found, [dict(chances) for _, chances in case["predictions"]]) < promises.CLOSE


def test_load_takes_only_a_whole_pickle_of_one_old_model(written):
    data = cases(1, "pickles")["awoe"]["pickle"]
    with pytest.raises(ValueError, match=r"asks for 'fractions\.Fraction'"):
        AWOE.load(written(data.replace(b"core.limits\nLimits", b"fractions\nFraction")))
    with pytest.raises(ValueError, match="cannot be read as the pickle of one model"):
        AWOE.load(written(data[:5_000]))
    assert doors.exit_status("inspect", written(data)) == 1  # No command reads a pickle.


def test_an_old_pickle_becomes_a_file_with_its_learner_and_todays_defaults(written, tmp_path):
    for model in (
        AWOE.load(written(cases(1, "pickles")["awoe"]["pickle"])),
        pickle.loads(cases(2, "pickles")["defaults"]["pickle"]),
    ):
        model.save(tmp_path / "new.model")
        options = doors.options_of(doors.started_from(tmp_path / "new.model"))
        assert (options["learner"], options["model_per"]) == ("awoe", "topic")


def test_a_new_pickle_names_only_public_classes():
    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    named, estimator = set(), awoe.river.AWOEClassifier()
    estimator.predict_one({"a": 1})
    Unpickler(io.BytesIO(pickle.dumps([estimator, awoe.sklearn.AWOEClassifier().fit([[1]], [1])]))).load()
    own = {name for name in named if name.startswith("awoe")}
    assert own == {"awoe.AWOE", "awoe.river.AWOEClassifier", "awoe.sklearn.AWOEClassifier"}


def assert_pickles_load(python, folder, *names):
    """A program that has imported nothing loads format 2's pickles, and gets the release's answers."""
    script = [
        python,
        "-P",
        ROOT / "tests/release/unpickle.py",
        FIXTURES / "format-2/pickles.msgpack.xz",
        *names,
    ]
    environment = awoe_environment() if python == sys.executable else None
    printed = json.loads(subprocess.check_output(script, cwd=folder, env=environment))
    for name in names:
        released = cases(2, "pickles")[name]["answers"]
        if isinstance(released[0], list):
            assert sum(map(str.__eq__, printed[name][0], released[0])) > 0.97 * len(released[0])
        else:
            assert printed[name][1::2] == released[1::2]  # Each late label finds its record.
            assert promises.distance(printed[name][::2], released[::2]) < promises.CLOSE


def test_the_pickles_of_format_2_load_with_nothing_imported(tmp_path):
    assert_pickles_load(sys.executable, tmp_path, *cases(2, "pickles"))
