import pytest

from awoe.core.config.options import Options
from awoe.producers.feed import Reading
from awoe.producers.label_column import label_guess
from awoe.producers.open import open_feed


@pytest.mark.parametrize(
    ("header", "given", "label", "guess"),
    [
        ("a,Label,b", {}, "Label", None),
        ("a,target,b", {"label_field": "b"}, "b", None),
        ("a,target,b", {}, "target", "its name"),
        ("a,isFraud,isFlaggedFraud", {}, "isFraud", "its name"),
        ("Is Churned?,a,b", {}, "Is Churned?", "its name"),
        ("fraud_label,predicted_label,b", {}, "fraud_label", "its name"),
        ("class,outcome,b", {}, "class", "its name"),
        ("class,a,outcome", {}, "outcome", "its name"),
        ("y,a,b", {}, "y", "its name"),
        ("x,y,colour", {}, "colour", "its place"),
        ("target_url,passenger_class,b", {}, "b", "its place"),
        ("outcome,a,b", {"ignore_field": ["outcome"]}, "b", "its place"),
        ("a,b,label_time", {}, "b", "its place"),
    ],
)
def test_a_column_named_like_a_label_is_preferred_and_a_guess_is_told(tmp_path, header, given, label, guess):
    (path := tmp_path / "a.csv").write_text(f"{header}\n1,2,3\n4,5,6\n")
    feed = open_feed(str(path), reading := Reading(Options.of(given), given))
    said = label_guess(feed, reading)
    assert feed.label_field == label
    assert f"{label!r} is a guess from {guess}" in said if guess else said is None
