"""`awoe inspect` on model files."""

import random
import re
from dataclasses import replace

import pytest

from awoe.core.config.options import Options
from awoe.core.config.settings import LEARNERS
from awoe.core.stream.stream import Stream
from awoe.pipeline.cli.main import run
from awoe.pipeline.state.model_file import write_model_file
from tests.support.records import batch_of


def records(count, amount="card.amount", shop="shop", web="web", fraud="fraud"):
    rng = random.Random(1)
    for _ in range(count):
        features = {amount: rng.uniform(0, 200), shop: rng.choice([web, "till"]), "noise": rng.random()}
        yield (features, fraud if features[amount] > 100 and features[shop] == web else "ok")


def trained(some, keys=None, **given):
    stream = Stream(Options.of(given | ({"model_per": "key"} if keys else {})), "sales/0")
    if some := list(some):
        stream.process(batch_of(*zip(*some, strict=True), keys=keys))
    return stream.saved(single=not keys)


@pytest.fixture
def inspect(tmp_path, capfd):
    """What the command prints for these models, with runs of spaces shortened."""

    def inspect(saved, *options):
        write_model_file(tmp_path / "model.awoe", saved)
        assert run(["inspect", str(tmp_path / "model.awoe"), *options]) == 0
        return re.sub(" +", " ", capfd.readouterr().out)

    return inspect


def section(text, title):
    """The rows of a table."""
    return [line.strip() for line in text.split(f"\n{title}")[1].split("\n\n")[0].splitlines()[3:]]


def test_the_rule_that_made_the_labels_is_read_back(inspect):
    text = inspect(trained(records(5_200)))
    assert "1 model; learner awoe-plus, detector entropy" in text
    assert "5,200 labels learnt, 3 features" in text
    weights = [float(row.split()[1].rstrip("%")) for row in section(text, "Members")]
    assert len(weights) == 11 and weights == sorted(weights, reverse=True)
    assert sum(weights) == pytest.approx(100, abs=0.6)
    assert {row.split()[0] for row in section(text, "Features that matter")[:2]} == {"card.amount", "shop"}
    first_rule = " ".join(section(text, "Rules"))
    assert 90 < float(re.search(r"card.amount > ([\d.]+)", first_rule)[1]) < 120
    assert "shop is 'web'" in first_rule or "shop is not 'till'" in first_rule
    assert float(re.search(r"([\d.]+)% fraud", first_rule)[1]) > 95


def test_a_healed_field_is_one_feature(inspect):
    text = inspect(trained([({"card.amount": "pending"}, "ok"), *records(3_000)]))
    assert "3,001 labels learnt, 3 features" in text
    assert [row.split()[0] for row in section(text, "Features that matter")].count("card.amount") == 1


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_shows_its_members_and_rules(inspect, learner):
    text = inspect(trained(records(3_000), learner=learner))
    assert section(text, "Members") and section(text, "Rules")
    assert ("neighbours" in text) == (learner == "awoe-plus")


def test_a_model_that_has_learnt_little_says_so(inspect):
    assert "0 labels learnt, 0 features" in inspect(trained([]))
    assert "No tree has split yet" in inspect(trained(records(5)))


def test_a_big_tree_fits_a_few_screens(inspect):
    rng = random.Random(1)
    points = [{"x": rng.random(), "y": rng.random()} for _ in range(40_000)]
    rings = [(point, int(20 * (point["x"] ** 2 + point["y"] ** 2))) for point in points]
    saved = trained(rings, learner="hoeffding-tree", grace_period=20, tie_threshold=1.0)
    text = inspect(saved)
    assert int(re.search(r"([\d,]+) leaves are merged into 12 rules", text)[1].replace(",", "")) > 500
    assert len(text.splitlines()) < 100
    assert "into 3 rules" in inspect(saved, "--most", "3")


def test_a_thousand_keyed_models_fit_a_few_screens_and_each_can_be_chosen(inspect):
    rng, odd_key = random.Random(1), "Pumpe ä/7"
    one = trained(records(1_200), learner="awoe").models[""]
    coin_flips = ((features, rng.choice("ab")) for features, _ in records(300))
    keyed = trained(coin_flips, [odd_key.encode()] * 300, learner="awoe")
    saved = replace(keyed, models={f"sales/0/k{n}": one for n in range(999)} | keyed.models)
    text = inspect(saved)
    assert text.startswith("1,000 models") and len(text.splitlines()) < 120
    listed = section(text, "Models")
    assert listed[0].startswith("sales/0/Pumpe%20%C3%A4%2F7 300 ") and listed[-1].startswith("and 988 more")
    for wanted in (odd_key, "sales/0/Pumpe%20%C3%A4%2F7"):
        titles = re.findall("^Model .*?:", inspect(saved, "--model", wanted, "--model", "k5"), re.MULTILINE)
        assert titles == ["Model sales/0/Pumpe%20%C3%A4%2F7 (key 'Pumpe ä/7'):", "Model sales/0/k5:"]


def test_users_text_stays_text(inspect):
    some = records(2_000, amount="[red]金額[/]", shop="a\nb\x1b[2J", web=":cat:\r'", fraud="[/b]\x07\u202e")
    text = inspect(trained(some, [b"[i]\x1b\xff"] * 2_000))
    assert all(line.isprintable() for line in text.split("\n"))
    for shown in ("[red]金額[/] >", r"a\nb\x1b[2J is", r"% [/b]\x07\u202e", r"(key '[i]\x1b\udcff')"):
        assert shown in text
    assert r'''":cat:\r'"''' in text or "'till'" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.awoe", "cannot read the model file absent.awoe"),
        ("table.csv", "table.csv"),
        ("model.awoe --group fraud", "a model file or a group, not both"),
        ("model.awoe --model nobody", "no model has the name or key 'nobody'"),
        ("model.awoe --save absent/copy.awoe", "cannot write the model file"),
        ("model.awoe --most 0", "--most"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, capfd, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_model_file(tmp_path / "model.awoe", trained([]))
    (tmp_path / "table.csv").write_text("x,label\n1,a\n")
    assert run(["inspect", *arguments.split()]) != 0
    printed, (line,) = (captured := capfd.readouterr()).out, captured.err.splitlines()
    assert cause in line and not printed
