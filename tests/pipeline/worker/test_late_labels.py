"""No label is lost, live or in a backlog, whatever its clock, key or order. The broker is a real one."""

import json
from collections import Counter

import pytest

from awoe.core.stream.stream import Stream
from tests.pipeline.worker.rig import START_MS, Sent, documents
from tests.pipeline.worker.scenarios import as_json
from tests.support.harms import DAY_MS

RECORDS, DELAY = 1_500, 100  # Records are a second apart, and each label comes so many records later.
FIRST_MS, HISTORY_MS = START_MS - 2 * DAY_MS, 1_600_000_000_000
TIMEOUT = {"label_timeout": "5m"}
DEFAULT_LABEL = TIMEOUT | {"default_label": "low"}


@pytest.fixture
def outcomes(monkeypatch):
    """Counts the labels' outcomes in a worker that runs in this process."""
    counts, process = Counter(), Stream.process

    def spy(*arguments):
        counts.update((outcome := process(*arguments)).labels)
        return outcome

    monkeypatch.setattr(Stream, "process", spy)
    return counts


# Each gives a label's timestamp and further fields, from its record's moment and its own, in ms.
CLOCKS = {
    "sound": lambda record, label: (FIRST_MS + label, {}),
    "behind": lambda record, label: (FIRST_MS + label - DAY_MS, {}),
    "ahead": lambda record, label: (FIRST_MS + label + DAY_MS, {}),
    "record's": lambda record, label: (FIRST_MS + record, {}),
    "stopped": lambda record, label: (FIRST_MS, {}),
    "no event time": lambda record, label: (FIRST_MS + label, {}),
    "record's event time": lambda record, label: (FIRST_MS + label, {"at": HISTORY_MS + record}),
    "event time behind": lambda record, label: (FIRST_MS + label, {"at": HISTORY_MS + label - DAY_MS}),
    "event time ahead": lambda record, label: (FIRST_MS + label, {"at": HISTORY_MS + label + DAY_MS}),
    "own event time": lambda record, label: (FIRST_MS, {"at": HISTORY_MS + record, "on": HISTORY_MS + label}),
}


def history(clock, route):
    """Returns the messages in the order of their arrival, each with whether it is for the label topic.

    Labels go to a "topic" or a "partition" of their own, or are "mixed" with another partition's records.
    """
    arrivals = []
    for n, one in enumerate(documents(RECORDS)):
        moment, arrival = 1_000 * n, 1_000 * (n + DELAY - n % 7) + 1
        record = {"id": one["id"], **one["features"]}
        record |= {"at": HISTORY_MS + moment} if "event time" in clock else {}
        timestamp, fields = CLOCKS[clock](moment, arrival)
        label = as_json({"id": one["id"], "label": one["label"], **fields})
        partition = {"topic": n % 2, "partition": 2, "mixed": 1}[route]
        arrivals.append((moment, False, Sent(n % 2, b"card", as_json(record), FIRST_MS + moment)))
        arrivals.append((arrival, route == "topic", Sent(partition, b"claim", label, timestamp)))
    return [(is_for_labels, sent) for _, is_for_labels, sent in sorted(arrivals)]


def prepared(make_rig, clock, route, given):
    rig = make_rig(3).use(**given)
    if "event time" in clock:
        rig.use(time_field="at", **({"label_time_field": "on"} if clock == "own event time" else {}))
    rig.create(rig.label_topic, 2)
    return rig, ["--label-topic", rig.label_topic] * (route == "topic")


def send(rig, messages):
    rig.send([sent for is_for_labels, sent in messages if not is_for_labels])
    rig.send([sent for is_for_labels, sent in messages if is_for_labels], rig.label_topic)


def labels_seen(rig):
    """Returns how many labels had been learnt at each record's prediction."""
    seen = {one["id"]: one["labels_seen"] for one in rig.predictions()}
    return [seen[f"1-{n}"] for n in range(RECORDS)]


OPTIONS = {"no timeout": {}, "timeout": TIMEOUT, "default label": DEFAULT_LABEL}
QUICK = {
    ("no event time", "topic", "default label"),
    ("behind", "topic", "no timeout"),
    ("ahead", "partition", "timeout"),
    ("record's event time", "topic", "no timeout"),
}
BACKLOGS = [
    pytest.param(clock, route, options, marks=[] if (clock, route, options) in QUICK else pytest.mark.slow)
    for clock in CLOCKS
    for route, options in [
        *(("topic", options) for options in OPTIONS),
        ("partition", "timeout"),
        ("mixed", "default label"),
    ]
]


@pytest.mark.parametrize(("clock", "route", "options"), BACKLOGS)
def test_a_backlog_learns_every_label_after_its_record(make_rig, outcomes, clock, route, options):
    rig, arguments = prepared(make_rig, clock, route, OPTIONS[options])
    send(rig, history(clock, route))
    assert rig.work(*arguments) == 0
    assert +outcomes == {"matched": RECORDS}
    seen = labels_seen(rig)
    assert all(count <= n for n, count in enumerate(seen))
    # Without a timeout, nothing tells a clock that is ahead from labels that are slow.
    if options != "default label" and not ("ahead" in clock and options == "no timeout"):
        assert seen[-1] >= RECORDS - DELAY
        if clock == "sound" or ("event time" in clock and "ahead" not in clock):
            arrivals = [n + DELAY - n % 7 for n in range(RECORDS)]
            assert seen == [sum(arrival < n for arrival in arrivals) for n in range(RECORDS)]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["topic", "partition"])
@pytest.mark.parametrize("clock", ["no event time", "behind", "ahead", "event time ahead"])
def test_a_live_run_learns_the_same_labels(make_rig, clock, route):
    rig, arguments = prepared(make_rig, clock, route, TIMEOUT)
    worker, messages = rig.start(*arguments), history(clock, route)

    def counted(*outcomes):
        return sum(worker.total("awoe_labels_total", outcome=outcome) for outcome in outcomes)

    def taken():
        return worker.total("awoe_records_total") + counted("matched", "unknown", "too_late")

    for start in range(0, len(messages), 300):
        send(rig, messages[start : start + 300])
        worker.wait_for(lambda start=start: taken() >= start + 300, "the messages")
    assert counted("matched", "early") == RECORDS  # A label's partition may be fetched before its record's.


def test_a_backlog_after_a_restart_finds_the_records_that_wait(make_rig, outcomes):
    rig, arguments = prepared(make_rig, "ahead", "topic", TIMEOUT)
    messages = history("ahead", "topic")
    for part in (messages[:1_000], messages[1_000:]):
        send(rig, part)
        assert rig.work(*arguments) == 0
    assert +outcomes == {"matched": RECORDS}


def test_a_backlog_drops_the_labels_that_really_came_too_late(rig, outcomes):
    records = [Sent(0, None, as_json({"id": n, "x": n}), FIRST_MS + 1_000 * n) for n in range(RECORDS)]
    delays = {n: 500 if n % 2 else 100 for n in range(900)}
    labels = [
        Sent(0, None, as_json({"id": n, "label": n % 3}), FIRST_MS + 1_000 * (n + delays[n]))
        for n in sorted(delays, key=lambda n: n + delays[n])
    ]
    rig.create(rig.label_topic)
    rig.send(records)
    rig.send(labels, rig.label_topic)
    assert rig.use(**TIMEOUT).work("--label-topic", rig.label_topic) == 0
    assert (outcomes["matched"], outcomes["too_late"]) == (450, 450)


def numbered(documents, first=0):
    """Deals the documents out to three partitions, a second apart and under keys of their own."""
    return [
        Sent(n % 3, b"key-%d" % n, as_json(one), FIRST_MS + 1_000 * n)
        for n, one in enumerate(documents, first)
    ]


def record(n):
    return {"id": n, "x": n % 10}


def label(n, **fields):
    return {"id": n, "label": "high" if n % 10 > 4 else "low", **fields}


@pytest.mark.parametrize("route", ["input", "topic"])
def test_an_early_label_is_learnt_right_after_its_records_prediction(make_rig, outcomes, route):
    rig = make_rig(3)
    rig.create(rig.label_topic, 3)
    arguments = ["--label-topic", rig.label_topic] * (route == "topic")
    rig.send(numbered(map(label, range(20))), rig.label_topic if arguments else None)
    assert rig.work(*arguments) == 0  # The labels have to outlast a restart.
    rig.send(numbered(map(record, range(20)), first=20))
    assert rig.work(*arguments) == 0
    assert outcomes["early"] == 20
    assert sorted((one["id"], one["labels_seen"]) for one in rig.predictions()) == [(n, n) for n in range(20)]


def test_a_repeated_label_with_a_field_of_its_own_is_no_record(make_rig, outcomes):
    rig = make_rig(3)
    labels = [label(n, reason="review") for n in range(20) for _ in range(2)]
    rig.send(numbered([*map(record, range(20)), *labels, record(20)]))
    assert rig.work() == 0
    assert +outcomes == {"matched": 20, "repeated": 20}
    assert sorted((one["id"], one["labels_seen"]) for one in rig.predictions()) == [
        (n, 20 * (n == 20)) for n in range(21)
    ]


def test_the_last_label_before_the_timeout_counts(make_rig, outcomes):
    rig = make_rig(3).use(label_timeout="3", default_label="low")
    words = ([record(n), label(n) | {"label": "low"}, label(n) | {"label": "high"}] for n in range(100))
    rig.send(numbered(one for some in words for one in some))
    assert rig.work() == 0
    assert +outcomes == {"matched": 100, "corrected": 100}
    assert next(one for one in rig.predictions() if one["id"] == 99)["prediction"] == "high"


def alarms(rig):
    found = [json.loads(message.value()) for message in rig.read("drift")]
    return [one for one in found if one["kind"] == "labels"]


@pytest.mark.parametrize(
    ("problem", "fault"),
    [("unmatched", {"id": "other"}), ("refused", {"label": ["high"]})],
    ids=["id", "label"],
)
def test_labels_that_teach_nothing_raise_an_alarm_until_they_are_mended(make_rig, problem, fault):
    rig = make_rig(3)
    rig.create(rig.label_topic, 3)
    labels = [label(n) | {name: value * (n + 1) for name, value in fault.items()} for n in range(30)] * 10
    rig.send(numbered(map(record, range(1_000))))
    rig.send(numbered([*labels, *map(label, range(300, 1_000))], first=1), rig.label_topic)
    assert rig.work("--label-topic", rig.label_topic) == 0
    assert [(one["problem"], one["state"]) for one in alarms(rig)] == [
        (problem, "firing"),
        (problem, "resolved"),
    ]


def test_too_many_waiting_records_raise_an_alarm_and_a_sample_is_learnt(make_rig, outcomes):
    rig = make_rig(3)
    late = ([record(n), label(n - 1_000)][: 1 + (n >= 1_000)] for n in range(4_000))
    rig.send(numbered(one for some in late for one in some))
    assert rig.work("--limit", "waiting_records=100") == 0
    assert [(one["problem"], one["state"]) for one in alarms(rig)] == [("forgotten", "firing")]
    assert outcomes["matched"] > 100
