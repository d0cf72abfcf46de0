from tests.support.records import Driver, Message

DAY = 86_400


def test_a_timeout_follows_the_field_and_not_the_timestamps():
    records = [{"id": day, "x": 1, "at": day * DAY} for day in range(200)]
    assert not Driver(label_timeout="30d").send(records).labels["expired"]
    driver = Driver(label_timeout="30d", time_field="at").send(records)
    assert driver.labels["expired"] == 200 - 30 - 51  # the clock is a median, and so trails
    assert list(driver.model.feature_names) == ["x"]


def test_the_time_may_stand_among_the_features_and_makes_no_record_of_a_label():
    record = {"id": 1, "features": {"x": 1, "at": "2021-03-04"}}
    labels = [{"id": id_, "label": "a", "at": "2021-03-06"} for id_ in (1, 2)]
    driver = Driver(time_field="at").send([record, *labels])
    assert (driver.delays, len(driver.predictions), driver.labels["unknown"]) == ([2 * DAY * 1000], 1, 1)


def test_an_unreadable_time_is_a_dead_letter_and_a_missing_one_a_warning():
    label = Message({"id": 2, "label": "a", "at": "soon"}, is_from_label_topic=True)
    records = [{"id": 1, "x": 1, "at": "03/04/2021"}, {"id": 2, "x": 1}, {"id": 3, "x": 1}]
    driver = Driver(time_field="at").send([*records, label], batch_size=2)
    assert [one["id"] for one in driver.predictions] == [2, 3] and not driver.labels["matched"]
    assert "--date-order" in driver.causes[0] and "'at' is not a time" in driver.causes[1]
    assert ["check --time-field" in warning for warning in driver.warnings] == [True]
    assert not Driver(time_field="at", date_order="dmy").send(records).letters


def test_a_date_in_digits_ends_waits_as_its_iso_text_does():
    def labels(spell):
        records = [{"id": n, "at": spell(1 + n // 10), "x": n} for n in range(280)]
        return Driver(time_field="at", label_timeout="7d", default_label="ok").send(records).labels

    assert labels(lambda day: 20240100 + day) == labels("2024-01-{:02}".format)
    assert labels(lambda day: 20240100 + day)["defaulted"] > 100


def test_first_times_that_may_count_days_get_one_warning():
    def warnings(start, **given):
        records = [{"at": start + 100 * n, "x": n} for n in range(90)]
        return Driver(time_field="at", **given).send(records, 10).warnings

    (warning,) = warnings(19_753)
    assert warning.endswith("'at' may hold days since 1970, or seconds: give --time-format d or s")
    assert warnings(19_753, time_format="d") == warnings(7_000) == []
