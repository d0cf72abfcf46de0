import numpy as np
import pytest

from awoe.core.config.fields import Fields
from awoe.core.errors import UserError
from awoe.core.records.time_texts import date_orders
from awoe.core.records.times import NO_TIME, iso_texts, read_times
from tests.support import odd_times

MOMENT = 1_615_649_400_000  # 13 March 2021, 15:30 UTC
MIDNIGHT = MOMENT - 55_800_000


@pytest.mark.parametrize(
    "value",
    [
        *("2021-03-13T15:30:00Z", "2021-03-13 15:30", "2021-03-13 16:30:00.000000000+0100", "20210313153000"),
        *(
            "2021-03-13 15:30:00 UTC",
            "2021/3/13 15:30",
            "3/13/2021 3:30 PM",
            "13/03/21 15:30",
            "13.03.2021 15:30",
        ),
        *(
            202103131530,
            202103131530.0,
            "202103131530",
            20210313153000,
            20210313153000000,
            "20210313T153000Z",
        ),
        *("2021-03-13T16:30+01:00[Europe/Berlin]", "2021-03-13T15:30Z[UTC]", "Sat Mar 13 16:30:00 CET 2021"),
        *([2021, 3, 13, 15, 30], [2021, 3, 13, 15, 30, 0, 999], "2021-03-13T21:00+05:30[GMT+05:30]"),
        *("2021-03-13 15:30:00 +0000 UTC", "2021-03-13 18:30:00 +0300 +03", "Sat Mar 13 15:30:00 +0000 2021"),
        *("2021-03-13 23:30:00.000000001 +0800 CST m=+0.000012", "2021-03-13 10:30:00 America/New_York"),
        *("Sat Mar 13 2021 16:30:00 GMT+0100 (Mitteleuropäische Normalzeit)", "3/13/2021, 3:30:00\u202fPM"),
        *("2021-03-13 10:30 EST", "2021-03-13 17:30 CEST", "2021-03-13 21:00 UTC+5:30", "2021-03-13 15.30"),
        *("2021-W10-6T15:30", "2021-03-13T16+00:30", "20210313 1530", "2021-03-13T16:30+01"),
        *("13-MAR-21 03.30.00.000000 PM", "2021-03-13-15.30.00.000000", "March 13, 2021 at 3:30 p.m."),
        *("Sat, 13 Mar 2021 10:30:00 -0500", "March 13, 2021 3:30pm", "13/Mar/2021:15:30:00 +0000"),
        *(
            MOMENT,
            MOMENT / 1000,
            MOMENT * 10**3,
            MOMENT * 10**6,
            str(MOMENT),
            " 1615649400.0 ",
            "1.6156494e9",
        ),
    ],
)
def test_usual_spellings_are_one_moment(value):
    times, faults = read_times([value, value, None, ""])
    assert (times.tolist(), faults) == ([MOMENT, MOMENT, NO_TIME, NO_TIME], {})


@pytest.mark.parametrize(
    "value",
    [
        "soon",
        "15:30",
        "2021-13-01",
        "1969-12-31",
        "1/2/3",
        *("2021-03-13 15:30 IST", "2021-03-13 15:30 Mars/Base", "2021-03-13 15:30 ../UTC"),
        # A fuzzer found that these were read as times.
        *("2021-03-021", "2021-03-31500", "2021-03-02113Z", "2021-03-13 22103130500", "2021-03-13 23:00,500"),
        *("2021-03-13 20:350-00", "2021-03-10103115303531530335\x00\x15", "2021-03-13 -500"),
        *(20210230, 19000101, [2021, 3], [2021, 3, 13.5], "9999-12-31 23:00 -0500"),
        "9" * 99,
        -5,
        1e300,
        float("nan"),
        True,
        [1],
    ],
)
def test_what_is_no_time_is_a_fault_each_time(value):
    times, faults = read_times([MOMENT, value, value])
    assert times.tolist() == [MOMENT, NO_TIME, NO_TIME] and list(faults) == [1, 2]


def test_whole_spellings_give_their_moment_and_changed_ones_never_raise():
    for seed in range(500):
        odd_times.check(seed)


def test_day_and_month_are_never_guessed():
    assert "--date-order" in read_times(["03/04/2021"])[1][0]
    for order, expected in (("dmy", "2021-04-03T00:00:00Z"), ("mdy", "2021-03-04T00:00:00Z")):
        assert iso_texts(read_times(["03/04/2021"], order)[0]) == [expected]
    assert read_times(["3/13/2021"], "dmy")[1]
    assert date_orders(["03/04/2021", "2021-03-13", "13/04/2021"]) == {"dmy"}


def test_a_time_survives_its_text():
    times = np.array([0, 1, MIDNIGHT, MOMENT + 7, NO_TIME])
    assert read_times(iso_texts(times))[0].tolist() == times.tolist()


@pytest.mark.parametrize(
    "date", [20210313, 20210313.0, "20210313.0", "2021-03-13", "2021-03-13Z", "13 March 2021", [2021, 3, 13]]
)
def test_a_date_is_the_start_of_its_day_for_a_record_and_the_end_for_a_label(date):
    assert read_times([date])[0].tolist() == [MIDNIGHT]
    values = [date, MIDNIGHT, "2021-03-13T00:00Z"]
    assert read_times(values, are_of_labels=True)[0].tolist() == [MIDNIGHT + 86_399_999, MIDNIGHT, MIDNIGHT]


@pytest.mark.parametrize(
    ("time_format", "value", "expected"),
    [
        ("s", 20210313, "1970-08-22T21:58:33Z"),
        ("ms", 1_500, "1970-01-01T00:00:01.500Z"),
        ("h", "25", "1970-01-02T01:00:00Z"),
        ("d", 18_699, "2021-03-13T00:00:00Z"),
        ("excel", 44_268.75, "2021-03-13T18:00:00Z"),
        ("%d%m%Y", 1022021, "2021-02-01T00:00:00Z"),
        ("%y%m%d%H", "21031315", "2021-03-13T15:00:00Z"),
    ],
)
def test_a_format_says_what_a_number_is_and_leaves_iso_alone(time_format, value, expected):
    times, faults = read_times([value, expected], None, Fields(time_format=time_format).time_format)
    assert (iso_texts(times), faults) == ([expected] * 2, {})


@pytest.mark.parametrize("time_format", ["", "days", "%m%d", "%Y-%m", "%Y%m%m", "%Y%Z"])
def test_other_formats_are_refused(time_format):
    with pytest.raises(UserError, match="--time-format takes"):
        Fields(time_format=time_format)
