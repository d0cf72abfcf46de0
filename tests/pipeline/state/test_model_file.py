"""Model files, and warm starts from them."""

import pytest

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.stream.stream import Stream
from awoe.pipeline.kafka.registry import registry_lookup
from awoe.pipeline.state.model_file import read_model_file, write_model_file
from awoe.producers.sources import open_source
from tests.support.records import Driver, Message, simple_records
from tests.support.registry import Registry


@pytest.fixture
def through_a_file(tmp_path):
    def save_and_read(saved):
        write_model_file(tmp_path / "model", saved)
        return read_model_file(tmp_path / "model")

    return save_and_read


@pytest.mark.parametrize("wire", ["json", "avro"])
def test_a_warm_start_predicts_the_second_half_as_one_whole_run_does(through_a_file, wire):
    batch = next(iter(open_source("sea", 6_000).batches))
    batch.categories["band"] = [f"band {int(x)}" if x > 1 else None for x in batch.numbers[:, 0]]
    options = Options.of({"members": 5, "label_field": "class"})
    whole = Stream(options).process(batch).predictions
    expected = [
        pair for made in whole for pair in zip(made.labels(), made.probabilities[:, :2].tolist(), strict=True)
    ]
    first_half = Stream(options)
    first_half.process(batch.take(slice(3_000)))

    documents = [
        {"features": batch.features_at(row), "label": batch.labels[row]} for row in range(3_000, 6_000)
    ]
    fields = [{"name": name, "type": ["null", "double", "string"]} for name in documents[0]["features"]]
    features = {"name": "features", "type": {"type": "record", "name": "Features", "fields": fields}}
    schema = {"type": "record", "name": "Record", "fields": [features, {"name": "label", "type": "int"}]}
    with Registry() as registry:
        driver = Driver(through_a_file(first_half.saved(single=True)), registry_lookup(registry.url))
        driver.send(map(registry.encoder(schema), documents) if wire == "avro" else documents)
    published = [(one["prediction"], list(one["probabilities"].values())) for one in driver.predictions]
    assert published == expected[3_000:]


def test_one_model_seeds_every_new_key_also_after_a_restart(through_a_file):
    seed = through_a_file(Driver().send(simple_records(50)).partition.stream.saved(single=True))
    driver = Driver(seed, model_per="key").send([Message(one, b"a") for one in simple_records(5)])
    driver.restart().restart().send([Message({"a": 1}, b"a"), Message({"a": 1}, b"b")])
    assert [one["labels_seen"] for one in driver.predictions[-2:]] == [55, 50]


def test_a_groups_models_seed_those_of_the_same_names(through_a_file):
    trained = Driver(model_per="key").send([Message(one, b"a/b") for one in simple_records(50)])
    saved = through_a_file(trained.partition.stream.saved())
    driver = Driver(saved).send([Message({"a": 1}, b"a/b"), Message({"a": 1}, b"c")])
    assert [one["labels_seen"] for one in driver.predictions] == [50, 0]
    assert Stream(saved.single().options, initial=saved.single()).model.engine.labels_seen == 50
    with pytest.raises(UserError, match="--model-per key"):
        Driver(saved, model_per="partition")
    with pytest.raises(UserError, match="holds 2 models"):
        driver.partition.stream.saved().single()


def test_given_options_replace_saved_ones_but_for_the_learners_settings(through_a_file):
    saved = through_a_file(Driver(members=3, classes=5).send(simple_records(300)).partition.stream.saved())
    driver = Driver(saved, ignore_field=["b"])
    assert (driver.partition.options.settings.members, driver.partition.options.limits.classes) == (3, 5)
    without_b = Driver(saved).send([{"a": 0.6}]).values
    assert driver.send([{"features": {"a": 0.6, "b": 0.0}}]).values == without_b
    with pytest.raises(UserError, match="--set members=4 conflicts"):
        Driver(saved, members=4)


def test_a_file_that_cannot_be_read_or_written_is_named(tmp_path):
    (tmp_path / "text").write_text("a,b,label\n1,2,3\n")
    for name, words in [("absent", "No such file"), ("text", "not written by awoe"), ("", "directory")]:
        with pytest.raises(UserError, match=words):
            read_model_file(tmp_path / name)
    (tmp_path / "folder").mkdir()
    for name in ("absent/model", "folder"):
        with pytest.raises(UserError, match="cannot write"):
            write_model_file(tmp_path / name, Stream(Options()).saved())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "text"]
