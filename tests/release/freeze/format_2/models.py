"""Model files and pickles, each with what the release made of further records."""

import io
import json
import pickle
from contextlib import redirect_stdout

import pandas as pd
from streams import Sent, payments, placed

import awoe.river
import awoe.sklearn
from awoe import AWOE
from awoe.core.config.settings import LEARNERS
from awoe.pipeline.cli.main import run
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.state.model_file import read_model_file

SMALL = {"members": 3, "buffer_size": 200, "grace_period": 50, "recent_labels": 200}
SETTINGS = [f"--set={name}={value}" for name, value in SMALL.items()]
TRAINED, END = 1_500, 1_700  # These count records.


def command(*arguments):
    with redirect_stdout(io.StringIO()) as out:
        assert run(list(map(str, arguments))) == 0
    return out.getvalue()


def printed(*arguments):
    return json.loads(command(*arguments))


def abridged(value):
    """Long fractions would not compress."""
    prediction = json.loads(value)
    chances = prediction["probabilities"].items()
    return prediction | {"probabilities": {label: round(chance, 3) for label, chance in chances}}


def json_lines(records):
    return "".join(json.dumps(one) + "\n" for one in records).encode()


def model_files(folder):
    records, frozen = list(payments(END)), {}
    (first := folder / "first.jsonl").write_bytes(json_lines(records[:TRAINED]))
    (second := folder / "second.jsonl").write_bytes(json_lines(records[TRAINED:]))
    following = [one for _, one in placed(Sent(n, records[n], None, 0) for n in range(TRAINED, END))]
    for learner in LEARNERS:
        path = folder / f"{learner}.model"
        fields = ["--time-field=at", "--entity-field=card"] * (learner == "awoe-plus")
        printed("evaluate", first, "--json", "--learner", learner, *SETTINGS, *fields, "--save", path)
        inputs = Inputs(*list(zip(*following, strict=True))[:4])
        made = Partition("t", 0, {}, read_model_file(path)).process(inputs).prediction_values
        frozen[learner] = {
            "file": path.read_bytes(),
            "following": following,
            "predictions": list(map(abridged, made)),
            "source": second.read_bytes(),
            "report": printed("evaluate", second, "--json", "--initial-model", path),
        }
    return frozen


def pickles():
    """Each has calls, as a method's name and its arguments, and what they returned."""
    records = [(one["features"] | {"at": one["at"]}, one["id"], one["label"]) for one in payments(END)]

    def late(start, stop):
        for n in range(start, stop):
            yield "observe_one", records[n][:2]
            if n >= 50:
                yield "label_one", records[n - 50][1:]

    def at_once(start, stop):
        for x, _, y in records[start:stop]:
            yield from [("predict_proba_one", [x]), ("learn_one", [x, y])]

    plus = {"learner": "awoe-plus", "time_field": "at", "entity_field": "card", "label_timeout": "10m"}
    frozen = {}
    for protocol, (name, model, calls) in enumerate(
        [
            ("defaults", AWOE(ignore_field="at"), late),
            ("awoe-plus", AWOE(**plus, **SMALL, threshold={"fraud": 0.3}), late),
            ("river", awoe.river.AWOEClassifier(members=3, ignore_field="at"), at_once),
        ],
        3,
    ):
        for method, arguments in calls(0, TRAINED):
            getattr(model, method)(*arguments)
        frozen[name] = with_answers(model, list(calls(TRAINED, END)), protocol)

    table = pd.DataFrame([x for x, _, _ in records]).drop(columns="at")
    labels, rows = [y for _, _, y in records], table.to_numpy().tolist()
    model, estimator = AWOE(**SMALL), awoe.sklearn.AWOEClassifier(members=3)
    model.learn_many(table[:TRAINED], labels[:TRAINED])
    frozen["columns"] = with_answers(model, [("test_then_train", [rows[TRAINED:], labels[TRAINED:]])], 2)
    numbers = [[int(card[1:]) % 3, amount] for card, amount, *_ in rows]
    estimator.fit(numbers[:TRAINED], labels[:TRAINED])
    return frozen | {"sklearn": with_answers(estimator, [("predict", [numbers[TRAINED:]])], 5)}


def with_answers(model, calls, protocol):
    data = pickle.dumps(model, protocol)
    answers = [getattr(model, method)(*arguments) for method, arguments in calls]
    answers = [one.tolist() if hasattr(one, "tolist") else one for one in answers]
    return {"pickle": data, "calls": calls, "answers": answers}
