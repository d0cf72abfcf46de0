"""The order of records and labels, with no broker."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from awoe.core.config.options import Options
from awoe.core.records.batch import LABEL, RECORD, Batch, interleaved
from awoe.core.records.times import NO_TIME
from awoe.core.stream.ids import id_hashes
from awoe.core.stream.stream import Stream
from awoe.pipeline.worker.lookahead import Lookahead
from awoe.pipeline.worker.merge import Merger

START_MS = 1_600_000_000_000
NOTHING_WAITS = Stream(Options.of({"learner": "awoe"})).waiting.pending


class Source:
    """A partition's messages that have been fetched and not taken. Those of a capital name are labels."""

    def __init__(self, name, times, is_at_end=True, settled=0):
        self.name, self.times, self.is_at_end, self.settled = name, list(times), is_at_end, settled

    def lookahead(self, released=0):
        times, ids = np.array([self.times] * 2, np.int64), np.zeros(len(self.times), np.int64)
        return Lookahead(times, ids, ids == (not self.name.isupper()), self.is_at_end, self.settled, released)


def merged(inputs, labels=(), released=0, most=10_000):
    """Takes what can be merged from the sources, and spells it."""
    ahead = [one.lookahead() for one in inputs], [one.lookahead(released) for one in labels]
    sources = [[*inputs, *labels][at] for at in Merger().order(*ahead, most, NOTHING_WAITS).sources]
    return [f"{one.name}{one.times.pop(0)}" for one in sources]


ORDERS = {
    "by time": (Source("r", [1, 2, 4]), Source("L", [2, 3]), 0, "r1 r2 L2 L3 r4"),
    "idle labels": (Source("r", [1, 2], False, settled=2), Source("L", []), 0, "r1 r2"),
    "labels not fetched": (Source("r", [1, 2]), Source("L", [], False), 0, ""),
    "a record may come": (Source("r", [1]), Source("L", [5, 6]), 0, "r1"),
    "released": (Source("r", [1]), Source("L", [5, 6]), 1, "r1 L5"),
    "wild": (Source("r", [1, 999, 3, 5]), Source("L", [4]), 0, "r1 r999 r3 L4 r5"),
    "wild label": (Source("r", [1, 2]), Source("L", [999, 2]), 2, "r1 r2 L999 L2"),
    "two wild": (Source("r", [1, 99, 99, 3, 5, 6, 7]), Source("L", [4]), 0, "r1 r99 r99 r3 L4 r5 r6 r7"),
    "a wild label holds up no other": (
        Source("r", [1, 3, 5]),
        Source("L", [99, 2, 4]),
        0,
        "r1 L99 L2 r3 L4 r5",
    ),
}


@pytest.mark.parametrize("name", ORDERS)
def test_the_order_of_records_and_a_label_topic(name):
    records, labels, released, expected = ORDERS[name]
    assert " ".join(merged([records], [labels], released)) == expected


def test_a_label_on_another_partition_follows_a_record_of_its_time():
    assert merged([Source("L", [1, 2]), Source("r", [1, 2])]) == ["r1", "L1", "r2", "L2"]


def test_a_label_among_the_input_is_not_held_up_by_a_label_topic_that_waits():
    """The label topic is released only when all of the input has been taken."""
    assert merged([Source("A", [9_000])], [Source("L", range(1_000), False)]) == ["A9000"]


def test_a_time_from_the_future_holds_up_no_partition():
    ahead = [Source("r", times).lookahead() for times in ([1, 10**9, 5, 7], [2, 4, 6])]
    order = Merger().order(ahead, [], 99, NOTHING_WAITS)
    assert (order.sources.tolist(), order.outlying) == ([0, 1, 1, 0, 0, 1, 0], 1)


@pytest.mark.parametrize("name", ["unlabelled", "LABELLED"])
def test_records_of_one_day_go_in_the_order_of_sending(name):
    days = [[[1, 1, 2], [11, 13, 14]], [[1, 1, 1], [10, 12, 15]]]
    ahead = [Source(name, range(3)).lookahead()._replace(times=np.array(times)) for times in days]
    assert Merger().order(ahead, [], 99, NOTHING_WAITS).sources.tolist() == [1, 0, 1, 0, 1, 0]


@given(st.lists(st.lists(st.integers(0, 9), max_size=12), min_size=4, max_size=4), st.randoms())
def test_a_backlog_merges_the_same_however_it_is_fetched(times, rng):
    whole = [Source(name, own) for name, own in zip("rsAB", times, strict=True)]
    unfetched = [list(own) for own in times]
    growing, spelt = [Source(name, [], False) for name in "rsAB"], []
    while not all(one.is_at_end for one in growing):
        number = rng.choice([n for n, one in enumerate(growing) if not one.is_at_end])
        growing[number].is_at_end = not unfetched[number]
        growing[number].times += [unfetched[number].pop(0)] if unfetched[number] else []
        spelt += merged(growing[:2], growing[2:])
    spelt += merged(growing[:2], growing[2:], 99)
    assert spelt == merged(whole[:2], whole[2:], 99)
    assert len(spelt) == sum(map(len, times))


@given(st.lists(st.lists(st.integers(0, 9), max_size=12).map(sorted), min_size=1, max_size=4), st.randoms())
def test_partitions_go_in_order_of_time_in_batches_of_any_size(times, rng):
    sources, spelt = [Source(f"p{number}@", [], False) for number in range(len(times))], []
    unfetched = [list(own) for own in times]
    while len(spelt) < sum(map(len, times)):
        source = sources[number := rng.randrange(len(times))]
        source.is_at_end = not unfetched[number]
        source.times += [unfetched[number].pop(0)] if unfetched[number] else []
        for one in sources:
            one.settled = len(one.times)
        spelt += merged(sources, most=rng.randint(1, 9))
    expected = sorted((at, number) for number, own in enumerate(times) for at in own)
    assert spelt == [f"p{number}@{at}" for at, number in expected]


@pytest.mark.parametrize("ahead", [range(2), range(900, 902), range(950, 1_010)], ids=str)
@pytest.mark.parametrize("wild", ["records", "labels"])
def test_no_wild_time_displaces_other_labels_wherever_a_fetch_ends(wild, ahead):
    times = {"records": 10 * np.arange(3_000), "labels": 10 * np.arange(3_000) + 2_005}
    times[wild][ahead] = 10**9
    records, labels, spelt = Source("r", [], False), Source("L", [], False), []
    for start in range(0, 3_000, 902):
        for source, name in ((records, "records"), (labels, "labels")):
            source.times += times[name][start : start + 902].tolist()
            source.is_at_end = start + 902 >= 3_000
        spelt += merged([records], [labels])
    is_record = np.array([one[0] == "r" for one in spelt + merged([records], [labels], 3_000)])
    delays = np.cumsum(is_record)[~is_record] - np.arange(3_000)
    assert delays[:-300].min() > 100 and delays.max() < 300


def messages(kind, ids, times, timestamps):
    count, names = len(ids), ("x",) * (kind == RECORD)
    labels, kinds = [None if kind == RECORD else "a"] * count, np.full(count, kind, np.uint8)
    numbers = np.ones((count, len(names)))
    return Batch(names, numbers, labels, {}, ids.tolist(), kinds, None, timestamps, times)


def backlog(records, labels, timeout, is_label_topic=True):
    """Takes both through a stream. Returns how many records precede each label, and how many labels matched.

    The merge sees 1,000 records and 2,000 labels at a time, so most of the backlog is beyond its sight.
    """
    stream = Stream(Options.of({"learner": "awoe", "time_field": "at", "label_timeout": timeout}))
    merger, sources, matched = Merger(), [], 0
    while len(records) or len(labels):
        seen = [records.take(slice(1_000)), labels.take(slice(2_000))]
        ahead = [
            Lookahead(
                np.array([one.times, one.timestamps]),
                id_hashes(one.ids),
                one.kinds == LABEL,
                len(one) == len(whole),
                released=0 if len(records) else len(one),
            )
            for one, whole in zip(seen, (records, labels), strict=True)
        ]
        groups = (ahead[:1], ahead[1:]) if is_label_topic else (ahead, [])
        order = merger.order(*groups, 500, stream.waiting.pending).sources
        assert len(order)
        for batch in interleaved([[one] for one in seen], order):
            matched += stream.process(batch).labels["matched"]
        records, labels = records.take(slice(sum(order == 0), None)), labels.take(slice(sum(order), None))
        sources += order.tolist()
    is_label = np.array(sources, np.bool_)
    return np.cumsum(~is_label)[is_label], matched


def history(count=6_000, delays=(300, 400), every=1):
    """Returns the records' seconds, and each label's record and second in the order of their arrival."""
    owners = np.arange(0, count, every)
    arrivals = owners + np.random.default_rng(1).uniform(*delays, len(owners))
    order = np.argsort(arrivals)
    return np.arange(count), owners[order], arrivals[order]


def at(seconds, days=0):
    return (START_MS + 1_000 * seconds + days * 86_400_000).astype(np.int64)


# Each gives the labels' event times and timestamps. The records' timestamps are 100 days after their times.
SOUND_TIMESTAMPS = {
    "sound": lambda owners, arrivals: (at(arrivals), at(arrivals, 100)),
    "no time": lambda owners, arrivals: (np.full(len(owners), NO_TIME), at(arrivals, 100)),
    "their record's time": lambda owners, arrivals: (at(owners), at(arrivals, 100)),
    "time behind": lambda owners, arrivals: (at(arrivals, -1), at(arrivals, 100)),
    "time in the future": lambda owners, arrivals: (at(arrivals + time.time()), at(arrivals, 100)),
}
NO_SOUND_CLOCK = {
    "behind": lambda owners, arrivals: (np.full(len(owners), NO_TIME), at(arrivals, 99)),
    "ahead": lambda owners, arrivals: (np.full(len(owners), NO_TIME), at(arrivals, 101)),
    "both their record's": lambda owners, arrivals: (at(owners), at(owners, 100)),
    "stopped": lambda owners, arrivals: (np.full(len(owners), NO_TIME), at(0 * owners)),
    "loaded later": lambda owners, arrivals: (np.full(len(owners), NO_TIME), at(arrivals / 1_000, 200)),
}


@pytest.mark.parametrize("timeout", ["none", "10m", "600"])
@pytest.mark.parametrize("name", SOUND_TIMESTAMPS)
def test_labels_with_one_sound_clock_go_where_they_arrived(name, timeout):
    seconds, owners, arrivals = history()
    times, timestamps = SOUND_TIMESTAMPS[name](owners, arrivals)
    records = messages(RECORD, seconds, at(seconds), at(seconds, 100))
    places, _ = backlog(records, messages(LABEL, owners, times, timestamps), timeout)
    assert places.tolist() == np.searchsorted(at(seconds), at(arrivals), side="right").tolist()


@pytest.mark.parametrize(
    ("timeout", "every", "is_label_topic"),
    [("none", 1, True), ("10m", 1, False), ("600", 1, True), ("10m", 700, True)],
)
@pytest.mark.parametrize("name", NO_SOUND_CLOCK)
def test_labels_with_no_sound_clock_come_while_their_records_wait(name, timeout, every, is_label_topic):
    seconds, owners, arrivals = history(delays=(1, 590), every=every)
    records = messages(RECORD, seconds, at(seconds), at(seconds, 100))
    labels = messages(LABEL, owners, *NO_SOUND_CLOCK[name](owners, arrivals))
    places, matched = backlog(records, labels, timeout, is_label_topic)
    assert (places > owners).all() and matched == len(owners)


def test_labels_of_unknown_records_hold_no_label_up_until_it_is_too_late():
    seconds, owners, arrivals = history()
    ids = np.where(np.arange(len(owners)) % 5, -owners - 1, owners)  # Most are another partition's.
    labels = messages(LABEL, ids, np.full(len(ids), NO_TIME), at(3 * arrivals, 99))
    assert backlog(messages(RECORD, seconds, at(seconds), at(seconds, 100)), labels, "10m")[1] == 1_200


def test_a_sound_clock_is_believed_though_half_of_the_labels_are_too_late():
    seconds, owners, arrivals = history(delays=(1, 1_200))
    records = messages(RECORD, seconds, at(seconds), at(seconds))
    places, _ = backlog(records, messages(LABEL, owners, at(arrivals), at(arrivals)), "10m")
    assert places.tolist() == np.searchsorted(at(seconds), at(arrivals), side="right").tolist()


@pytest.mark.parametrize("cycle", [150, 1_500])
def test_a_label_is_not_drawn_to_an_earlier_record_with_the_same_id(cycle):
    seconds, owners, arrivals = history(20_000, delays=(1, 50), every=997)
    owners, arrivals = owners[3:], arrivals[3:]
    records = messages(RECORD, seconds % cycle, at(seconds), at(seconds))
    places, _ = backlog(records, messages(LABEL, owners % cycle, at(arrivals), at(arrivals)), "1m")
    assert places.tolist() == np.searchsorted(at(seconds), at(arrivals), side="right").tolist()


def test_batches_that_share_few_fields_are_not_joined_into_one_of_gaps():
    def wide(source):
        names = tuple(f"{source}-{n}" for n in range(50))
        return [
            Batch(names, np.full((500, 50), float(source)), [source] * 500, {"text": [f"t{source}"] * 500})
        ]

    order = np.random.default_rng(1).permutation(np.arange(10_000) % 20)
    batches = interleaved(list(map(wide, range(20))), order)
    assert max(batch.numbers.size for batch in batches) <= 1 << 18
    assert [label for batch in batches for label in batch.labels] == order.tolist()
    for batch in batches:
        assert np.nansum(batch.numbers, axis=1).tolist() == [50 * label for label in batch.labels]
        assert batch.categories["text"] == [f"t{label}" for label in batch.labels]
