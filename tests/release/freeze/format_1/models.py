"""Model files and pickles, each with what the release made of further records."""

import io
import json
import pickle
from contextlib import redirect_stdout

from core.settings import LEARNERS
from states import SMALL, TWO, drifting_key, inputs_of, placed
from streams import documents, stream

from awoe import AWOE
from pipeline.cli.main import run
from pipeline.partition import Partition
from pipeline.state.model_file import read_model_file, write_model_file

TRAINED, END = 2_300, 2_750  # in records; the next drift lies beyond


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as out:
        assert run(list(map(str, arguments))) == 0
    return json.loads(out.getvalue())


def json_lines(records):
    return "".join(json.dumps(one) + "\n" for one in records).encode()


def with_predictions(path, messages):
    following = [message for record, message in placed(messages) if record >= TRAINED]
    outputs = Partition("t", 0, {}, read_model_file(path)).process(inputs_of(following, None))
    predictions = list(zip(outputs.prediction_keys, outputs.prediction_values, strict=True))
    return {"file": path.read_bytes(), "following": following, "predictions": predictions}


def model_files(folder):
    records, frozen = list(documents(END)), {}
    (first := folder / "first.jsonl").write_bytes(json_lines(records[:TRAINED]))
    (second := folder / "second.jsonl").write_bytes(json_lines(records[TRAINED:]))
    settings = [f"--set={name}={value}" for name, value in SMALL.items()]
    for learner in LEARNERS:
        path = folder / f"{learner}.model"
        printed("evaluate", first, "--json", "--learner", learner, *settings, "--save", path)
        report = printed("evaluate", second, "--json", "--initial-model", path)
        del report["records_per_second"], report["model_bytes"]  # these are no results
        frozen[learner] = with_predictions(path, stream(END)) | {
            "source": second.read_bytes(),
            "report": report,
        }

    keyed, messages = Partition("t", 0, SMALL | {"model_per": "key"}), list(stream(END, TWO, drifting_key))
    keyed.process(inputs_of([message for record, message in placed(messages) if record < TRAINED], None))
    write_model_file(folder / "group.model", keyed.stream.saved())  # as `awoe inspect --save` does
    return frozen | {"group": with_predictions(folder / "group.model", messages)}


def pickles():
    examples, frozen = [(one["features"], one["label"]) for one in documents(END)], {}
    rows = [[x["x"], x["y"], x.get("shop"), x["user"]["age"]] for x, _ in examples]
    codes = [["low", "mid", "high"].index(y) for _, y in examples]
    for n, learner in enumerate(LEARNERS):
        model, made = AWOE(learner=learner, **SMALL), []
        for x, y in examples[:TRAINED]:
            model.learn_one(x, y)
        data = pickle.dumps(model, protocol=2 + n % 4)
        for x, y in examples[TRAINED:]:
            made.append([model.predict_one(x), list(model.predict_proba_one(x).items())])
            model.learn_one(x, y)
        frozen[learner] = {"pickle": data, "examples": examples[TRAINED:], "predictions": made}

    for name, trained in (("arrays", TRAINED), ("untrained", 0)):
        model = AWOE(categories=50)
        model.test_then_train(rows[:trained], codes[:trained], categorical=[2])
        data, arguments = pickle.dumps(model), [rows[TRAINED:], codes[TRAINED:], [2]]
        made = model.test_then_train(*arguments).tolist()
        frozen[name] = {"pickle": data, "arrays": arguments, "predictions": made}
    return frozen
