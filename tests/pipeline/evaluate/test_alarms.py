import json
import re

from tests.pipeline.partition.test_alarms import records
from tests.support.records import Driver


def test_the_report_the_plot_and_the_json_have_a_worker_s_alarms(awoe, tmp_path):
    documents, path = records(13_000), tmp_path / "records.jsonl"
    for document in documents[12_000:]:
        document["features"]["a"] = None
    path.write_text("\n".join(map(json.dumps, documents)))
    published = [json.loads(value) for _, value in Driver().send(documents).alarms]
    expected = [
        one | {"model": "stream", "timestamp": None}
        for one in published
        if one.pop("source") and one.pop("model_version")
    ]
    assert json.loads(awoe("evaluate", path, "--json").out)["alarms"] == expected
    assert {one["kind"] for one in expected} >= {"input", "error"}

    files = ("--plot", tmp_path / "plot.svg", "--report", tmp_path / "report.html")
    report = " ".join(awoe("evaluate", path, *files).out.split())
    paging = sum(one.get("state") == "firing" for one in expected)
    assert re.search(rf"awoe-plus( \S+){{4}} {paging} ", report)
    assert "record 12,750 to the end" in (tmp_path / "report.html").read_text()
    assert 'awoe-plus: input alarm at records 8,750 to 11,000: ціна "a"\\\\n<b>{} has new values' in report
    assert "awoe-plus: input alarm from record 12,750 on: a is missing from 100% of records" in report
    assert "a: missing" in (tmp_path / "plot.svg").read_text()


def test_labels_that_find_no_record_are_an_alarm_and_early_ones_are_learnt(awoe, tmp_path):
    early = [one for n in range(50) for one in ({"id": n, "label": n % 2}, {"id": n, "x": n % 2})]
    # After good labels, it takes two tallies of 500 to fire.
    lost = [one for n in range(1_100) for one in ({"id": f"r{n}", "x": 1}, {"id": f"R{n}", "label": 1})]
    (path := tmp_path / "records.jsonl").write_text("\n".join(map(json.dumps, early + lost)))
    line = json.loads(awoe("evaluate", path, "--json").out)
    assert (line["scored"], [one["problem"] for one in line["alarms"]]) == (50, ["unmatched"])
    report = " ".join(awoe("evaluate", path, "--plot", tmp_path / "plot.svg").out.split())
    assert "awoe-plus: labels alarm from record" in report and "'R" in report
    assert "labels: unmatched" in (tmp_path / "plot.svg").read_text()
    path.write_text("\n".join(map(json.dumps, lost)))
    assert "find no waiting record" in awoe("evaluate", path, status=1).err
