"""A file's times show together what each leaves open."""

import json

import pytest

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.records.batch import LABEL
from awoe.core.records.times import iso_texts
from awoe.producers.feed import Reading
from awoe.producers.late_labels import Labelling
from awoe.producers.open import open_feed


@pytest.fixture(params=["csv", "jsonl"])
def path(request, tmp_path):
    return tmp_path / f"data.{request.param}"


def write(path, **columns):
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    rows = [row | {"x": 0.5, "label": "ok"} for row in rows]
    table = [",".join(map(str, cells)) for cells in (rows[0], *(row.values() for row in rows))]
    path.write_text("\n".join(table if path.suffix == ".csv" else map(json.dumps, rows)))
    return path


def feed_of(path, **given):
    given |= {"time_field": "time"}
    return open_feed(
        str(path), Reading(Options.of(given), given, label_time_field=given.get("label_time_field"))
    )


def times_in(path, **given):
    return [text for batch in feed_of(path, **given).batches for text in iso_texts(batch.times)]


def test_digits_are_dates_unless_they_count_up_from_a_start(path):
    dates = ["2024-01-31T00:00:00Z", "2024-02-01T06:30:00Z"]
    assert times_in(write(path, time=[20240131.0, 202402010630])) == dates
    assert times_in(write(path, time=[0, 60, 20240131]))[-1] == "1970-08-23T06:15:31Z"
    with pytest.raises(UserError, match=r"line [34]: .* or a date such as 20210304"):
        times_in(write(path, time=[20240131, 20240201, 99999999]))


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        ([19_753, 19_754], "d"),
        ([45_322, 45_323.5], "excel"),
        ([240131, 240201], "%y%m%d"),
        ([31012024, 31032024], "%d%m%Y"),
        ([2024013100, 2024013106], "%Y%m%d%H"),
    ],
)
def test_numbers_with_two_readings_need_the_format_that_the_message_names(path, times, time_format):
    with pytest.raises(UserError, match=f"'time' may hold .* give --time-format {time_format} or s"):
        times_in(write(path, time=times))
    assert times_in(path, time_format=time_format)[0] == "2024-01-31T00:00:00Z"
    assert times_in(path, time_format="s")[0][:4] in ("1970", "2034")


@pytest.mark.parametrize(("proof", "first"), [("12/13/2024", "2024-02-01"), ("13/12/2024", "2024-01-02")])
def test_any_later_date_settles_the_order_of_day_and_month(path, proof, first):
    with pytest.raises(UserError, match="give --date-order"):
        times_in(write(path, time=["02/01/2024"]))
    write(path.with_stem("later"), time=["03/04/2024", proof])
    assert times_in(path.parent)[0].startswith(first)


def label_times(path, time, *dated):
    write(path, time=[time] * len(dated), known=dated)
    batches = Labelling().apply(feed_of(path, label_time_field="known"), 1)
    return [text for one in batches for text in iso_texts(one.times[one.all_kinds() == LABEL])]


def test_a_label_without_an_hour_comes_at_the_end_of_its_day(path, caplog):
    times = label_times(path, "2024-01-31 06:00", "2024-01-31", "2024-01-31 00:00", "2024-02-01")
    assert times == [f"2024-{day}T23:59:59.999Z" for day in ("01-31", "01-31", "02-01")]
    assert not caplog.messages


def test_a_label_dated_just_before_its_record_follows_it_with_one_warning(path, caplog):
    times = label_times(path, "2024-10-27 02:50", "2024-10-27 02:05", "2024-10-27 02:05")
    assert times == ["2024-10-27T02:50:00Z"] * 2
    (warning,) = caplog.messages
    assert "straight after their records" in warning
    with pytest.raises(UserError, match="before its record at 2024-10-27T02:50:00Z: mend the row"):
        label_times(path, "2024-10-27 02:50", "2024-10-25 02:05")
