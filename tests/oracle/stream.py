"""A partition's messages, one at a time. It borrows the models' growth and the engine's step."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from math import nan
from typing import NamedTuple

import msgspec

from awoe.core.config.limits import Refusal, quoted
from awoe.core.config.options import Options
from awoe.core.features.row import BOTH, LATE, LEARN, PREDICT
from awoe.core.model import upkeep
from awoe.core.model.contents import Full
from awoe.core.model.features import NO_BUCKET
from awoe.core.records.tokens import token_of
from awoe.core.records.values import MISSING_MARKS, UNPARSED, is_missing, number_of, plain_class, text_of
from awoe.core.stream import delays
from awoe.core.stream.pool import ModelPool, NoRoomForKey
from awoe.core.stream.reporter import BAD_VALUE_WARNINGS, CLOCK_BACK, CLOCK_LEAP, REPLACED
from tests.oracle import evidence
from tests.oracle.documents import Reader
from tests.oracle.envelopes import SKIP, unwrapped
from tests.oracle.holding import Holding
from tests.oracle.timer import Timer
from tests.oracle.waiting import Wait, Waiting


class Message(NamedTuple):
    value: bytes | None
    key: bytes | None
    offset: int
    timestamp: int
    is_from_label_topic: bool


class Oracle:
    """Keeps its outputs as `Driver` does, with each message decoded."""

    def __init__(self, **given):
        self.options = options = Options.of(given)
        self._reader, self._waiting = Reader(options, self._warn), Waiting(options)
        self._holding, self._released = Holding(), []
        self._pool = ModelPool(
            "t" if options.model_per == "topic" else "t/0", replace(options, key_timeout=None), None
        )
        self._pool.populate({})
        self._idle_timer, self._last_use = options.key_timeout and Timer(options.key_timeout), {}
        self.predictions, self.keys, self.alarms, self.letters, self.warnings = [], [], [], [], []
        self._unlabelled = []
        self.labels, self.counts, self.delays = Counter(), Counter(), []
        self._seen_classes, self._quiet_until, self._due = {}, {}, None

    def send(self, message):
        self._message = message
        try:
            document = SKIP if message.value is None else self._document(message.value)
            document = unwrapped(document, self.options.fields, message.is_from_label_topic)
            if document is SKIP:
                self.counts["tombstones"] += 1
            else:
                read = self._reader.label if message.is_from_label_topic else self._reader.record
                self._take(read(document))
        except Refusal as refusal:
            self.letters.append((message.key, message.value, str(refusal), message.offset))
            if isinstance(refusal, NoRoomForKey):
                if self._idle_timer:
                    self._idle_timer.tick(message.timestamp, 1)
                self._retire_idle()

    def _document(self, value):
        limits = self.options.limits
        if len(value) > limits.record_bytes:
            raise limits.refusal(f"the record has {len(value):,} bytes", "record_bytes")
        with suppress(ValueError):
            return json.loads(value, parse_constant=lambda _: None)
        try:
            return msgspec.json.decode(value)  # for its wording
        except ValueError as error:
            raise Refusal(f"the record is not JSON: {error}") from None

    def _take(self, record):
        id_ = None if record.id is None else text_of(record.id)
        wait = self._waiting.by_id.get(id_)
        if wait and record.label not in (None, ""):
            self._take_label(wait, record.label, "matched")
            return self._pass_time(0)
        if record.fault:
            raise Refusal(record.fault)
        if record.learn_only and record.label == "":
            raise Refusal("a `learn_only` record needs a label")
        if id_ is not None:
            self.options.limits.check_name("the id", id_)
        has_label = record.label not in (None, "")
        if record.features is None or (has_label and id_ is not None and self._is_only_label(record)):
            self.labels[outcome := self._waiting.endings.get(id_, "unknown")] += 1
            if outcome == "unknown" and has_label:
                self._waiting.early.put(id_, record.label)
            return None if record.is_broadcast else self._pass_time(0)
        self._take_record(record, id_)
        if wait and wait.label is None:
            self._waiting.remove(wait)
            self._warn(REPLACED)
            self.labels["replaced"] += 1
        elif wait:
            self._waiting.close(wait, "repeated")
        if not has_label:
            self._unlabelled.append(self._names_in(record))
        elif id_ is not None and self.options.default_label is None and self._waiting.early.count:
            self._waiting.endings.put(id_, "repeated")
        early = self._waiting.early.pop(id_)
        return self._pass_time(1, None if has_label or early is None else (self._waiting.by_id[id_], early))

    def _names_in(self, record):
        given = (name for name, value in record.features.items() if not is_missing(value))
        return set(filter(self.options.fields.selects, given))

    def _is_only_label(self, record):
        model = self._pool.by_key.get(self._message.key if self._pool.is_keyed else None)
        names, features = self._names_in(record), set(model.load().fields if model else ())
        if record.learn_only or not (record.is_flat and names and features):
            return False
        counted = self._unlabelled[:256] + self._unlabelled[271::16]
        if len(names) <= 2 and len(counted) >= 4:
            uses = Counter(token_of(name) % 1_024 for one in counted for name in one)
            features = {name for name in features if 16 * uses[token_of(name) % 1_024] >= len(counted)}
        if names & features:
            return False
        if self._waiting.endings.get(text_of(record.id)):
            return True
        is_label = self._waiting.suspected_labels < len(self._waiting.queue) + 20 * (len(names) <= 2)
        self._waiting.suspected_labels += is_label
        return is_label

    def _take_label(self, wait, label, outcome):
        has_default, is_first = self.options.default_label is not None, wait.label is None
        plain = plain_class(text_of(label))
        if not has_default and wait.rank >= self._waiting.share:
            self.labels["forgotten"] += 1
            if not (wait.model._is_new_class(label) and wait.model._holds_back(label)):
                self._holding.note_label(wait, plain, self._waiting)
            self._waiting.close_with_label(wait)
            return self._waiting.remove(wait)
        self._grow(wait.model, {}, label)
        code = self._class_of(wait.model, label)
        if code is not None and code == wait.label:
            self.labels["repeated"] += 1
            return None
        self._count_label(wait.model, label, code, outcome if is_first else "corrected")
        if code is None:
            return None
        wait.label = code
        if not has_default:
            group = self._holding.note_label(wait, plain, self._waiting)
            wait.is_learnt = wait.is_presumed and group == self._holding.commonest
            self._waiting.close_with_label(wait)
            self._released = self._holding.due_with(wait, group, self._waiting.queue)
        if is_first and min(self._message.timestamp, wait.message.timestamp) >= 0:
            self.delays.append(max(0, self._message.timestamp - wait.message.timestamp))
        return self._touch(wait.model)

    def _learn_what_is_due(self):
        holding, waiting, steps = self._holding, self._waiting, 0
        while self._released:
            self._release(self._released.pop(0))
        while holding.cursor < holding.cursor_end and steps < 16:
            wait = next(
                (one for one in waiting.queue if holding.cursor <= one.number < holding.cursor_end), None
            )
            holding.cursor = wait.number + 1 if wait else holding.cursor_end
            if wait and wait.label is not None:
                steps += self._release(wait)
            elif wait and holding.is_presuming and wait.rank < waiting.share:
                steps, wait.is_presumed = steps + 1, True
                self._learn_late(
                    wait, wait.model.code_of(holding.classes[holding.commonest]), is_scored=False
                )
        if holding.until_review <= 0:
            self._tell(delays.review(holding, waiting.added, not self._pool.is_keyed))

    def _release(self, wait):
        self._waiting.remove(wait)
        if is_in_sample := wait.rank < self._waiting.share:
            self._learn_late(wait, wait.label)
        else:
            self.labels["forgotten"] += 1
        return is_in_sample

    def _take_record(self, record, id_):
        key, label = self._message.key if self._pool.is_keyed else None, record.label
        model, label = (
            self._pool.by_key[key].load() if key in self._pool.by_key else self._pool.candidate(key),
            None if label == "" else label,
        )
        self._grow(model, record.features, label)
        self.counts["records"] += 1
        self._touch(model)
        if record.learn_only:
            if (code := self._class_of(model, label)) is not None:
                self._step(model, LEARN, *self._encode(model, record.features), code)
            return self._count_label(model, label, code, "learn_only")
        values, tokens = self._encode(model, record.features)
        if label is not None and self._is_known(model, label) and self.options.default_label is None:
            self._step(model, BOTH, values, tokens, code := self._class_of(model, label))
            self._count_label(model, label, code, "inline")
            return self._score(code, self._publish(model, record).published)
        self._step(model, PREDICT, values, tokens)
        wait = replace(self._publish(model, record), values=values, id=id_)
        if label is not None:  # a class exists only from after its first record's prediction
            wait.label = self._class_of(model, label)
            self._count_label(model, label, wait.label, "inline")
            if wait.label is not None and self.options.default_label is None:
                return self._learn_late(wait, wait.label)
        return self._waiting.add(wait) if (wait.label, id_) != (None, None) else None

    def _grow(self, model, features, label):
        try:
            self._tell(model.grow(features, label, self._pool.make_room))
        except Full as full:
            is_member = model.address in self._pool.by_address
            if not (is_member and self._retire_names(model, upkeep.stale(model, full.limit))):
                raise
            self._tell(model.grow(features, label, self._pool.make_room))

    def _retire_names(self, model, stale):
        if any(stale):
            self.labels += Counter(forgotten=self._waiting.prune(model, model.forget(*stale)))
            self._tell(stale.news())
        return any(stale)

    def _is_known(self, model, label):
        """A declared class is not, until its own spelling has told its type."""
        text = text_of(label)
        is_unseen = text in self.options.initial_classes and text not in self._seen_classes.get(model, ())
        return model.code_of(text) is not None and not is_unseen

    def _class_of(self, model, label):
        """None for one that is held back."""
        model.add_class(label)
        self._seen_classes.setdefault(model, set()).add(text_of(label))
        return model.code_of(text_of(label))

    def _count_label(self, model, label, code, outcome):
        admission = model.codebook.class_admission
        admission.ticks += 1
        self.labels["held_back" if code is None else outcome] += 1
        if code is None:
            evidence.sight(admission, plain_class(text_of(label)))
        else:
            evidence.use(admission, code)
        self._due = model if admission.candidates.count > 4_096 else self._due

    def _encode(self, model, features):
        values, tokens = [nan] * len(model.features), [0] * len(model.features)
        admission, column_stats = model.codebook.field_admission, model.codebook.column_stats.columns
        admission.ticks += 1
        is_due = admission.ticks == 512 or admission.ticks % 4_096 == 0
        for name, value in sorted(features.items()):
            if is_missing(value) or not self.options.fields.selects(name):
                continue
            if name not in model.fields:
                evidence.sight(admission, name)
                self.counts["held_back_values"] += 1
                continue
            evidence.use(admission, model.fields[name][0].column)
            number, text = number_of(value), text_of(value)
            for feature in model.fields[name]:
                if feature.categories is not None:
                    if number == UNPARSED or feature.counts_numbers:
                        bucket = nan if feature.bucket == NO_BUCKET else feature.bucket
                        values[feature.column] = feature.categories.get(text, bucket)
                        tokens[feature.column] = token_of(text)
                elif number != UNPARSED:
                    if evidence.is_outlier(column_stats[feature.column], abs(number)):
                        self._note_odd(name, "wild_values")
                    else:
                        values[feature.column] = number
                elif len(model.fields[name]) == 1 and not self._is_mark(text):
                    is_due |= evidence.shows_categories(column_stats[feature.column])
                    self._note_odd(name, "unparsed_values")
        self._due = model if is_due or admission.candidates.count > 4_096 else None
        return values, tokens

    def _is_mark(self, text):
        return text in MISSING_MARKS and len(text) <= self.options.limits.category_bytes

    def _note_odd(self, name, oddity):
        self._tell([(f"the numeric field {quoted(name)} {BAD_VALUE_WARNINGS[oddity]}", oddity, 1)])

    def _step(self, model, mode, values, tokens, label=-1, message=None):
        row = model.engine.row
        row.least_labels = self._holding.least_labels
        row.mode, row.target, row.values[:] = mode, label, nan
        row.values[: len(values)], row.tokens[: len(tokens)] = values, tokens
        if (alarm := model.engine.step()) and alarm.labels_seen >= self._quiet_until.get(model, 0):
            self._quiet_until[model] = alarm.labels_seen + 1_000
            message, details = message or self._message, alarm._asdict()
            moved = [{"name": model.features[at].name, "shift": shift} for at, shift in details.pop("moved")]
            details |= {"kind": "error", "detector": self.options.settings.detector, "features": moved}
            if self._pool.is_keyed:
                details["key"] = message.key and message.key.decode()
            self.alarms.append((message.key, details | _origin(model, message)))

    def _publish(self, model, record):
        row, classes = model.engine.row, model.classes
        probabilities = row.outputs[: len(classes.texts)].tolist() if row.prediction >= 0 else []
        prediction = {
            "id": record.id,
            "prediction": classes.labels[row.prediction] if probabilities else None,
            "probabilities": dict(zip(classes.texts, probabilities, strict=False)),
            "label": record.label,
            "labels_seen": row.labels_seen,
        }
        self.predictions.append(prediction | _origin(model, self._message))
        self.keys.append(self._message.key)
        cached_features = row.cached_features[: row.cached_count].tolist()
        return Wait(model, [], cached_features, row.prediction, probabilities, None, self._message)

    def _learn_late(self, wait, label, is_scored=True):
        row = wait.model.engine.row
        row.published, row.output_count = wait.published, len(wait.outputs)
        row.outputs[: len(wait.outputs)] = wait.outputs
        row.cached_features[: len(wait.cached_features)], row.cached_count = (
            wait.cached_features,
            len(wait.cached_features),
        )
        row.is_paused, row.is_unscored = wait.is_learnt, not is_scored
        self._step(wait.model, LATE, wait.values, [], label, wait.message)
        row.is_paused = row.is_unscored = False
        if is_scored:
            self._score(label, wait.published)

    def _score(self, label, published):
        self.counts["scored"] += 1
        self.counts["correct"] += label == published

    def _pass_time(self, records, early=None):
        for timer in filter(None, (self._waiting.timer, self._idle_timer) * records):
            timer.tick(self._message.timestamp, records)
        if early:
            try:
                self._take_label(*early, "early")
            except Refusal:
                self.labels["held_back"] += 1
        self._learn_what_is_due()
        if model := self._due:
            self._due = None
            self._tell(upkeep.review(model, self._pool.make_room))
            self._retire_names(model, upkeep.stale(model))
        timers = [timer for timer in (self._waiting.timer, self._idle_timer) if timer and timer.is_corrected]
        if timers:
            self._tell(
                [
                    (
                        CLOCK_LEAP if any(timer.leaping for timer in timers) else CLOCK_BACK,
                        "clock_corrections",
                        1,
                    )
                ]
            )
            for timer in timers:
                timer.is_corrected = False
        if self._waiting.timer:
            for wait in self._waiting.pop_expired():
                self._time_out(wait)
        if count := self._waiting.forget_overflow(self._pool.room_for_waiting):
            self.labels["forgotten"] += count
        if self._pool.is_keyed:
            self._retire_idle()
            self._pool.idle_models.records_to_review -= records
            if not self._pool.idle_models.records_to_review:
                self._pool.share_memory()

    def _time_out(self, wait):
        default = self.options.default_label
        if wait.label is not None:
            return self._learn_late(wait, wait.label)
        self.labels["expired" if default is None else "defaulted"] += 1
        wait.model.codebook.class_admission.ticks += default is not None
        return None if default is None else self._learn_late(wait, wait.model.code_of(default))

    def _touch(self, model):
        if self._idle_timer:
            self._last_use.pop(model, None)
            self._last_use[model] = self._idle_timer.stamp(self._message.timestamp)

    def _retire_idle(self):
        for model, stamp in list(self._last_use.items()):
            if not self._idle_timer.has_expired(stamp):
                break
            del self._last_use[model]
            self._pool.remove(self._pool.by_address[model.address])
            self.counts["retired_models"] += 1
            self.labels["forgotten"] += self._waiting.forget_model(model)

    def _tell(self, news):
        for warning, counter, amount in news:
            self._warn(warning)
            self.counts += Counter({counter: amount} if counter else {})

    def _warn(self, warning):
        if warning not in self.warnings:
            self.warnings.append(warning)


def _origin(model, message):
    source = {"topic": "t", "partition": 0, "offset": message.offset}
    return {"model": model.name, "model_version": "initial", "timestamp": message.timestamp, "source": source}
