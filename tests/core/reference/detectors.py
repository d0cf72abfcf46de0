import math


def kl(p, q):
    return sum(a * math.log(a / b) for a, b in ((p, q), (1 - p, 1 - q)) if a > 0)


def rate(errors):
    return sum(errors) / len(errors)


class Window:
    """Keeps every error, and the sizes of the buckets that an exponential histogram would hold them in."""

    def __init__(self):
        self.errors, self.sizes, self.added = [], [], 0

    def add(self, error):
        self.errors.append(int(error))
        self.sizes.append(1)
        self.added += 1
        size = 1
        while self.sizes.count(size) > 5:
            at = self.sizes.index(size)
            size *= 2
            self.sizes[at : at + 2] = [size]

    def cuts(self):
        for buckets in range(1, len(self.sizes)):
            at = sum(self.sizes[:buckets])
            yield buckets, self.errors[:at], self.errors[at:]

    def drop(self, buckets):
        self.errors, self.sizes = self.errors[sum(self.sizes[:buckets]) :], self.sizes[buckets:]


class Entropy:
    def __init__(self, confidence):
        self.window, self.threshold = Window(), 200 / confidence**1.5
        self.firm, self.reported = max(self.threshold, 200 / 0.002**1.5), 0

    def odds(self, direction, skipped=0):
        whole, found = rate(self.window.errors), {}
        for buckets, older, newer in self.window.cuts():
            effective = 1 / (1 / len(older) + 1 / len(newer))
            change = direction * (rate(newer) - rate(older))
            if len(older) >= skipped and change > 0 and change**2 * effective > 4 * whole * (1 - whole):
                ratio = len(older) * kl(rate(older), whole) + len(newer) * kl(rate(newer), whole)
                clarity = 1 + effective * 0.2**2
                moments = min(self.window.sizes[buckets - 1], effective)
                found[buckets] = moments * math.exp(ratio * (1 - 1 / clarity)) / math.sqrt(clarity)
        return found

    def add(self, error):
        self.window.add(error)
        if self.window.added % 16:
            return False
        is_alarm = sum(self.odds(1, self.reported).values()) > self.threshold
        if is_alarm:
            self.reported = len(self.window.errors)
        for odds, caution in ((self.odds(1), 1), (self.odds(-1), 20)):
            if sum(odds.values()) > caution * self.firm:
                self.window.drop(max(odds, key=odds.get))
                self.reported = 0
                break
        return is_alarm


class EntropyAsPrinted:
    def __init__(self, confidence):
        self.window, self.confidence = Window(), confidence

    def add(self, error):
        self.window.add(error)
        is_alarm = False
        if self.window.added % 16 == 0:
            halves = [(older, newer) for _, older, newer in self.window.cuts() if len(older) <= len(newer)][
                -1
            ]
            distance = kl(*((sum(half) + 0.5) / (len(half) + 1) for half in halves))
            is_alarm = distance > math.sqrt(2 * math.log(1 / self.confidence) / len(self.window.errors))
        if is_alarm or self.window.added == 500:
            self.window = Window()
        return is_alarm


class Adwin:
    def __init__(self, confidence):
        self.window, self.confidence = Window(), confidence

    def has_cut(self):
        whole = rate(self.window.errors)
        for _, older, newer in self.window.cuts():
            if min(len(older), len(newer)) >= 5:
                m = 1 / (1 / (len(older) - 4) + 1 / (len(newer) - 4))
                log_term = math.log(2 * math.log(len(self.window.errors)) / self.confidence)
                bound = math.sqrt(2 / m * whole * (1 - whole) * log_term) + 2 / (3 * m) * log_term
                if abs(rate(older) - rate(newer)) > bound:
                    return True
        return False

    def add(self, error):
        self.window.add(error)
        before = rate(self.window.errors)
        while self.window.added % 32 == 0 and self.has_cut():
            self.window.drop(1)
        return rate(self.window.errors) > before
