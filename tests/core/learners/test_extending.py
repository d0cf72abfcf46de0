"""A learner and an expert from outside, which use nothing but the interfaces."""

import copy

import numpy as np
import pytest

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import array, integer, real
from awoe.core.config.settings import LEARNERS, Settings
from awoe.core.features.row import LATE, PEEK, PREDICT, FieldKind
from awoe.core.learners.base import Learner
from awoe.core.learners.plus import registry
from awoe.core.learners.plus.expert import Expert, ExpertOutput
from awoe.core.stream.forgetting import forget
from awoe.core.stream.stream import is_compiled, warm_up
from awoe.pipeline.inspect.report import report
from tests.core.coded import MAX_BYTES, mixed
from tests.core.rows import Engine
from tests.pipeline.partition.test_steering import restore
from tests.support.records import Driver

STREAM = mixed(1_000)
PLUS = Settings("awoe-plus")


class Majority(Learner):
    """It keeps every label, on an axis of its own."""

    places = integer("places")
    kept = integer("kept")
    labels = array(np.int64, "labels", saved="labels", holds="classes")

    def lengths(self, schema):
        return {"labels": self.places}

    def make_room(self, spare_bytes):
        self.places += 300
        return {"labels": self.places}

    @inlined
    def has_room(self):
        return self.kept < self.places

    @inlined
    def predict(self):
        for label in range(self.row.classes):
            self.row.support[label] = 0
        for at in range(self.kept):
            self.row.support[self.labels[at]] += 1

    @inlined
    def learn(self, label, has_drifted):
        self.labels[self.kept] = label
        self.kept += 1


class Witness(Expert):
    """It caches the time and each entity's token, and remembers what came back."""

    total = real("total")
    label_shown = integer(saved=False)

    def __init__(self, learner):
        super().__init__(learner, ExpertOutput("witness"))

    def lengths(self, schema):
        return {"cached_features": 1 + schema["entities"]}

    @kernel
    def predict(self):
        self.label_shown = self.row.label
        for label in range(self.row.classes):
            self.set_output(0, label, 0.5)

    @kernel
    def arrive(self):
        self.row.cache_feature(float(self.row.time))
        for entity in range(self.row.entities):
            self.row.cache_feature(float(self.row.tokens[self.row.column_of_entity[entity]]))

    @kernel
    def learn(self):
        for _ in range(self.row.cached_count):
            self.total += self.row.next_cached()


def test_a_learner_needs_no_forest(monkeypatch):
    monkeypatch.setitem(LEARNERS, "majority", f"{__name__}:Majority")
    engine = STREAM.engine(Settings("majority"))
    empty = engine.model_bytes
    engine.run(STREAM.rows(0, 500))
    assert engine.model_bytes == empty + 600 * 8
    last = copy.deepcopy(engine).run(STREAM.rows(500)).probabilities[-1]
    np.testing.assert_allclose(last, np.bincount(STREAM.labels[:-1]) / 999)
    assert engine.members() == [] and not any("nodes" in name for name in engine.export())


def test_a_new_learner_takes_quoted_integers_and_is_pruned_restored_and_inspected(monkeypatch):
    monkeypatch.setitem(LEARNERS, "majority", f"{__name__}:Majority")
    labels = ["junk"] * 10 + ["rare", "usual", "usual", "usual"] * 200
    documents = [{"id": n, "age": str(n % 90), "other": n, "label": one} for n, one in enumerate(labels)]
    driver = Driver(learner="majority").send(documents).send([{"id": "waits", "age": "7"}])
    assert len(driver.model.fields["age"]) == 2
    forget(driver.partition.stream, ["other"], ["junk"])
    assert restore(driver, driver.snapshot()) == 0
    driver.restart().send([{"id": "waits", "label": "usual"}, {"age": "8"}])
    assert driver.predictions[-1]["probabilities"] == pytest.approx({"rare": 200 / 811, "usual": 611 / 811})
    assert any("811 labels learnt" in str(one) for one in report(driver.partition.stream.saved(), [], 12))


def test_being_compiled_follows_the_experts(monkeypatch):
    class Unknown(Witness):
        pass

    warm_up("awoe-plus")
    assert is_compiled("awoe-plus")
    monkeypatch.setitem(registry.EXPERTS, "unknown", Unknown)
    assert not is_compiled("awoe-plus")


def test_an_expert_sees_tokens_and_time_and_gets_its_notes_back(monkeypatch):
    others = {name: registry.EXPERTS[name] for name in ("slow_vote", "stack")}
    monkeypatch.setattr(registry, "FEATURES", {})
    monkeypatch.setattr(registry, "EXPERTS", {"witness": Witness, **others})
    engine = Engine(PLUS, MAX_BYTES)
    for kind in (FieldKind.CATEGORY, FieldKind.ENTITY):
        engine.add_feature(kind)
    engine.add_class()
    engine = copy.deepcopy(engine)
    row, witness = engine.row, engine.learner.by_name["witness"]
    row.mode, row.time, row.tokens[:2] = PREDICT, 1_000, (7, 42)
    engine.step()
    assert row.cached_features[: row.cached_count].tolist() == [1_000, 42]

    for _ in range(9):
        engine.add_feature(FieldKind.ENTITY)
    assert len(row.cached_features) >= 11
    row.mode, row.target, row.cached_features[:2], row.cached_count = LATE, 0, (2_000, 42), 2
    engine.step()
    row.mode = PEEK
    engine.step()
    assert (witness.total, witness.label_shown, row.changes, row.cached_count) == (2_042, -1, 2, 0)
