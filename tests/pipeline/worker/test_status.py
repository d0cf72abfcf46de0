"""`awoe status` on a real group."""

import json
import signal
import time

import pytest

from awoe.pipeline.control import problems
from awoe.pipeline.kafka.reading import Reader
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.state.tail import latest_entries
from tests.pipeline.worker.rig import START_MS, Sent
from tests.pipeline.worker.scenarios import as_json
from tests.support.processes import run_awoe, wait_until
from tests.support.records import label_for, simple_records, unlabelled

DOCUMENTS = simple_records(9_600)


def send(rig, documents, topic=None):
    rig.send([Sent(0, None, as_json(one), START_MS) for one in documents], topic)


@pytest.fixture
def status(capsys):
    def ask(rig):
        capsys.readouterr()
        code, printed = rig.steer("status", "--json"), capsys.readouterr().out
        found = json.loads(printed) if printed else {"problems": [{"kind": "error"}]}
        assert code == bool(found["problems"])
        return found

    return ask


def kinds_in(found):
    return [one["kind"] for one in found["problems"]]


def test_it_names_each_trouble_and_what_to_do(rig, status, monkeypatch, capsys):
    def once(condition):
        return worker.wait_for(lambda: "lag" in (found := status(rig)) and condition(found) and found, "it")

    def after(seconds):
        with monkeypatch.context() as patch:
            patch.setattr(problems, "now", lambda: 1_000 * (time.time() + seconds))
            return status(rig)

    rig.create(rig.label_topic)
    send(rig, [*DOCUMENTS[:8_200], *map(unlabelled, DOCUMENTS[8_200:8_500]), []])
    send(rig, map(label_for, DOCUMENTS[8_200:8_400]), rig.label_topic)
    worker = rig.start("--label-topic", rig.label_topic, "-X", "session.timeout.ms=60000")
    well = once(
        lambda found: found["models"] and found["models"][0]["labels_seen"] == 8_400 and found["checkpoint"]
    )
    assert (well["workers"], well["lag"], well["label_lag"], well["paused"]) == (1, 0, 0, False)
    assert (well["records"], well["waiting_records"], well["dead_letters"]) == (8_500, 100, 1)
    assert well["labels"] == {"inline": 8_200, "matched": 200} and well["alarms"] == well["problems"] == []
    assert well["scores"]["log_loss"] < 0.2 < 0.68 < well["scores"]["base_rate_log_loss"] < 0.7

    send(rig, (one | {"features": {"a": one["features"]["a"], "c": 1}} for one in DOCUMENTS[8_500:]))
    broken = once(lambda found: found["alarms"])
    assert [(one["field"], one["problem"]) for one in broken["alarms"]] == [("b", "missing")]
    assert f"`awoe set --group {rig.group} --ignore-field=b`" in broken["problems"][0]["remedy"]
    assert rig.steer("set", "--ignore-field=b") == rig.steer("pause") == 0
    send(rig, DOCUMENTS[:500])
    mended = once(lambda found: not found["problems"])
    assert mended["paused"] and [one["command"] for one in mended["commands"]] == ["set", "pause"]
    assert mended["commands"][0]["offsets"] == {f"{rig.topic}/0": 9_601, f"{rig.label_topic}/0": 200}
    assert mended["commands"][0]["model_version"] == rig.predictions()[-1]["model_version"] != "initial"
    assert worker.log.read_text().count("new field") == worker.log.read_text().count("new field 'c'") == 1

    send(rig, ({"id": f"R{n}", "label": "low"} for n in range(1_500)), rig.label_topic)
    assert kinds_in(once(lambda found: found["alarms"])) == ["labels"]
    assert rig.steer("status") == 1
    printed = capsys.readouterr().out
    assert "has the id 'R" in printed and "What to do: If the ids are spelt differently" in printed
    assert "better than the class rate's" in printed and "ignore_field none becomes b" in printed

    worker.process.send_signal(signal.SIGSTOP)
    send(rig, DOCUMENTS[:7])
    stalled = after(20)
    assert (kinds_in(stalled), stalled["workers"], stalled["lag"]) == (["stalled", "labels"], 1, 7)
    worker.process.send_signal(signal.SIGCONT)
    worker.stop()
    assert kinds_in(status(rig)) == ["no_worker", "labels"]


def test_it_reads_only_the_end_of_the_state_and_waits_for_no_transaction(rig, status, monkeypatch):
    send(rig, DOCUMENTS[:100])
    assert rig.work() == 0
    state, place, sender = rig.state(), (rig.topic, 0), Transactions(rig.cluster, f"{rig.group}.test")
    with sender.transaction([], None):
        state.write(sender, place, state.home_of(place), [(f"part/x/{n}", b"x") for n in range(2_000)])
    assert rig.work() == 0
    read, read_up_to = [], Reader.read_up_to
    with sender.transaction([], None):
        state.write(sender, place, state.home_of(place), [("report", b"never committed")])
        sender._producer.flush(10)
        assert status(rig)["records"] == 100
        monkeypatch.setattr(
            Reader, "read_up_to", lambda *given: (read.extend(one) or one for one in read_up_to(*given))
        )
        assert latest_entries(state, [place])[place].report().labels_seen == 100
    assert 0 < len(read) < 100


@pytest.mark.slow
def test_a_frozen_worker_and_a_killed_one_show_in_real_time(make_rig):
    """It also prints how long the command takes as a process."""
    rig = make_rig(6).use(model_per="partition")

    def verdict():
        began, result = time.monotonic(), run_awoe("status", "--group", rig.group, "--json", *rig.broker)
        print(f"status {result.returncode} in {time.monotonic() - began:.2f} s")
        return result.returncode, kinds_in(json.loads(result.stdout))

    rig.send([Sent(n % 6, None, as_json(one), START_MS) for n, one in enumerate(DOCUMENTS)])
    worker = rig.start("-X", "session.timeout.ms=25000")
    worker.wait_for(lambda: worker.total("awoe_records_total") == len(DOCUMENTS), "the records")
    assert verdict() == (0, [])
    time.sleep(problems.STALLED_MS / 1_000 + 1)
    assert verdict() == (0, [])  # An idle worker is not stalled.
    worker.process.send_signal(signal.SIGSTOP)
    time.sleep(problems.STALLED_MS / 1_000 + 1)
    assert verdict() == (1, ["stalled"])
    worker.process.kill()
    wait_until(lambda: verdict() == (1, ["no_worker"]), "the session to end", interval=4)
