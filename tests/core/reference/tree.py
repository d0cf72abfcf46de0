import math
from collections import Counter, defaultdict

TIE = 1e-9


def entropy(weights):
    whole = sum(weights)
    return -sum(weight / whole * math.log2(weight / whole) for weight in weights if weight > 0)


def information_gain(weights, left):
    right = [max(weight - part, 0) for weight, part in zip(weights, left, strict=True)]
    return entropy(weights) - sum(sum(side) / sum(weights) * entropy(side) for side in (left, right))


def first_greatest(values):
    best = 0
    for at, value in enumerate(values):
        if value > values[best] + TIE:
            best = at
    return best


def normal_cdf(z):
    z = min(max(z, -13), 13)
    return 1 / (1 + math.exp(-1.5976 * z - 0.07056 * z**3))


class Moments:
    """One numeric feature, over some records."""

    def __init__(self):
        self.count = self.mean = self.squares = 0.0
        self.low, self.high = math.inf, -math.inf
        self.fitted = None

    def add(self, x, weight):
        self.count += weight
        distance = x - self.mean
        self.mean += distance * (weight / self.count)
        self.squares += weight * distance * (x - self.mean)
        self.low, self.high = min(self.low, x), max(self.high, x)

    @property
    def variance(self):
        return self.squares / self.count if self.count else 0.0

    def fit(self, floor):
        self.fitted = self.variance + floor

    def log_likelihood(self, x, is_real):
        """None if nothing is known."""
        if not self.count or (is_real and self.fitted <= 1e-100):
            return None
        if is_real:
            return -((x - self.mean) ** 2) / (2 * self.fitted) - math.log(self.fitted) / 2
        share = (self.mean * self.count + 0.1) / (self.count + 0.2)
        return math.log(share if x else 1 - share)

    def weight_up_to(self, threshold, is_real):
        if not is_real:
            return self.count * (1 - self.mean)
        if threshold < self.low:
            return 0.0
        if threshold >= self.high:
            return self.count
        return self.count * normal_cdf((threshold - self.mean) / math.sqrt(max(self.variance, 1e-300)))


class Summary:
    def __init__(self):
        self.weight = 0.0
        self.numerics = defaultdict(Moments)
        self.tallies = Counter()

    def add(self, record, weight, schema):
        self.weight += weight
        for column, x in record.items():
            if schema.categories[column]:
                self.tallies[column, x] += weight
            else:
                self.numerics[column].add(x, weight)
        self.fit(schema)

    def fit(self, schema):
        for column, moments in self.numerics.items():
            moments.fit(schema.floors[column])

    def log_likelihood(self, record, schema):
        result = 0.0
        for column, x in record.items():
            is_real = column in schema.reals
            if schema.categories[column]:
                prior = 1 / schema.categories[column]
                result += math.log((self.tallies[column, x] + prior) / (self.weight + 1))
            elif is_real or x in (0, 1):
                views = (each.numerics[column].log_likelihood(x, is_real) for each in (self, schema.recent))
                result += next((view for view in views if view is not None), 0.0)
        return result


class Schema:
    """`categories` has each column's number of categories, and 0 for a numeric."""

    def __init__(self, categories, classes):
        self.categories, self.classes = categories, classes
        self.reals, self.floors = set(), Counter()
        self.recent, self.records = Summary(), 0

    def observe(self, record, trees):
        reals = {column for column, x in record.items() if not self.categories[column] and x not in (0, 1)}
        self.recent.add(record, 1, self)
        for column, moments in self.recent.numerics.items():
            self.floors[column] = 1e-4 * moments.variance
        if reals - self.reals:
            self.reals |= reals
            for summary in [self.recent, *(summary for tree in trees for summary in tree.all_summaries())]:
                summary.fit(self)
        self.records += 1
        if self.records % 128 == 0:
            for moments in self.recent.numerics.values():
                moments.count, moments.squares = moments.count / 2, moments.squares / 2


class Tree:
    """A node, with all that is below it."""

    def __init__(self, schema, settings, counts=None):
        self.schema, self.settings = schema, settings
        self.counts = counts or [0.0] * schema.classes
        self.summaries, self.children = {}, ()
        self.unexamined = self.bayes_right = self.majority_right = 0

    def all_summaries(self):
        return [
            *self.summaries.values(),
            *(each for child in self.children for each in child.all_summaries()),
        ]

    def leaf(self, record):
        if not self.children:
            return self
        x = record.get(self.column, math.nan)
        passes = x == self.cut if self.schema.categories[self.column] else x <= self.cut
        return self.children[0 if passes else 1].leaf(record)

    def posterior(self, record):
        record = {
            column: x
            for column, x in record.items()
            if not self.schema.categories[column]
            or any(each.tallies[column, x] for each in self.summaries.values())
        }
        logs = {
            label: math.log(self.counts[label]) + summary.log_likelihood(record, self.schema)
            for label, summary in self.summaries.items()
        }
        top = max(logs.values(), default=0)
        return [math.exp(logs[label] - top) if label in logs else 0.0 for label in range(self.schema.classes)]

    def vote(self, record):
        """Remembers what it found, for `train`."""
        leaf = self.reached = self.leaf(record)
        leaf.bayes = leaf.posterior(record)
        chosen = leaf.bayes if leaf.summaries and leaf.bayes_right >= leaf.majority_right else leaf.counts
        self.votes = [value / (sum(chosen) or 1) for value in chosen]

    def train(self, record, label, weight=1):
        leaf = self.reached
        leaf.bayes_right += weight * (0 < leaf.bayes[label] >= max(leaf.bayes) * (1 - TIE))
        leaf.majority_right += weight * (0 < leaf.counts[label] >= max(leaf.counts) * (1 - TIE))
        leaf.counts[label] += weight
        leaf.summaries.setdefault(label, Summary()).add(record, weight, self.schema)
        leaf.unexamined += weight
        if leaf.unexamined >= self.settings.grace_period:
            leaf.unexamined = 0
            leaf.try_split()

    def candidates(self, column, summaries):
        """Each cut, with the weight of each class that it sends left."""
        if self.schema.categories[column]:
            codes = range(self.schema.categories[column])
            return [(code, [summary.tallies[column, code] for summary in summaries]) for code in codes]
        moments, is_real = [summary.numerics[column] for summary in summaries], column in self.schema.reals
        low, high = min(each.low for each in moments), max(each.high for each in moments)
        cuts = [low + (high - low) * (step / 11) for step in range(1, 11)] if is_real else [0.5]
        return [(cut, [each.weight_up_to(cut, is_real) for each in moments]) for cut in cuts if low <= high]

    def try_split(self):
        labels = sorted(self.summaries)
        if len(labels) < 2:
            return
        summaries = [self.summaries[label] for label in labels]
        weights = [summary.weight for summary in summaries]
        bests = []
        for column in range(len(self.schema.categories)):
            found = [
                (information_gain(weights, left), cut, left)
                for cut, left in self.candidates(column, summaries)
            ]
            found.insert(0, (0.0, None, None))
            bests.append(found[first_greatest([gain for gain, _, _ in found])])
        column = first_greatest([gain for gain, _, _ in bests])
        gain, cut, left = bests.pop(column)
        runner_up = max((other for other, _, _ in bests), default=0)
        spread = math.log2(len(labels)) ** 2
        bound = math.sqrt(spread * math.log(1 / self.settings.split_confidence) / (2 * sum(self.counts)))
        if gain > TIE and (gain - runner_up > bound or bound < self.settings.tie_threshold):
            sides = [0.0] * self.schema.classes, [0.0] * self.schema.classes
            for label, weight, part in zip(labels, weights, left, strict=True):
                sides[0][label], sides[1][label] = part, max(weight - part, 0)
            self.column, self.cut, self.summaries = column, cut, {}
            self.children = tuple(Tree(self.schema, self.settings, side) for side in sides)
