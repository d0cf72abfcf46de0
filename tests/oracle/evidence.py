"""Counting a model's evidence, one value at a time. The counts stand where the model's growth reads them."""

from awoe.core.records.tokens import token_of


def sight(admission, text):
    token = [token_of(text)]
    admission.candidates.update(token, admission.candidates.values_of(token).clip(0) + 1)


def use(admission, at):
    admission.uses[at] = admission.uses[at]["seen"] + 1, admission.ticks


def is_outlier(stats, size):
    """Counts the number too."""
    if stats["misfits"] not in (0, 20):
        stats["misfits"] -= 1
    if size > 1e5 * max(float(stats["largest"]), 1) and (stats["sized"] == 100 or size > 1e20):
        stats["wild"] += 1
        if stats["wild"] >= min(stats["sized"] + 2, 100):
            stats["largest"], stats["wild"] = size, 0
        return True
    if size:
        stats["largest"], stats["wild"] = max(stats["largest"], size), max(stats["wild"] - 1, 0)
        stats["sized"] = min(stats["sized"] + 1, 100)
    return False


def shows_categories(stats):
    """Counts a text in a numeric feature."""
    was, stats["misfits"] = stats["misfits"], min(stats["misfits"] + 1, 20)
    return was == 19
