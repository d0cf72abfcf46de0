"""This module reads numbers as people write them: grouped, with a decimal comma, as money or in percent."""

import re

MARKS = ".,"  # These are the two decimal marks.
TYPOGRAPHY = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
    "\N{RIGHT SINGLE QUOTATION MARK}\N{FULLWIDTH PERCENT SIGN}\N{FULLWIDTH YEN SIGN}"
    "\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH PLUS SIGN}\N{FULLWIDTH FULL STOP}\N{FULLWIDTH COMMA}",
    "--   '%¥-+.,",
)
# Most texts fail this at once, which spares them slower tries. Only kr and zł begin with a small letter.
MAY_BE_NUMERAL = re.compile(r"(?![a-jl-y])\D*+[\d\W_]*+(?:[eE][-+]?\d++)?\D*+")

_LONGEST = 64
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+{lakhs})(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?|[-+]?(?ai:inf|infinity|nan)"
    )
    for mark, group, lakhs in ((".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", ""))
}
_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_SYMBOL = r"[A-Z]{0,2}\$|[£¥฿円元원\u20a0-\u20c0]|kr\.?|zł|Kč|Rs\.?|Fr\."
_CODE = (
    "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|ILS|AED|SAR|ZAR|NGN|KES"
    "|BRL|MXN|ARS|CLP|COP|KRW|HKD|SGD|TWD|THB|IDR|MYR|PHP|VND"
)
# A currency's code needs a space, or it may be part of an article's number. Accountants write zero as a dash.
_AMOUNT = re.compile(
    rf"([-+( ]*+)(?:(?P<before>{_SYMBOL}|(?=[A-Z]{{3}} )(?:{_CODE}))([-+( ]*?))?"
    rf"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?|(?(before)-$|(?!)))"
    rf"([ )]*+)(?(before)|(?P<after>%|{_SYMBOL}|(?<= )(?:{_CODE}))?)([-) ]*+)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_IP_ADDRESS = re.compile(r"\d+(?:\.\d+){3}")


def read_numeral(text: str, mark: str) -> float | None:
    """Returns None for text that is no number with this decimal mark. 5% is 0.05, as in a spreadsheet."""
    text = _tidied(text)
    if not _NUMBERS[mark].fullmatch(text):
        if not (amount := _as_amount(text)):
            return None
        sign, digits, unit = amount
        if not _NUMBERS[mark].fullmatch(digits):
            return None
        text = sign + digits + "e-2" * (unit == "%")
    return float(text.translate(_PLAIN[mark]))


def read_lone_numeral(text: str) -> float | None:
    """Reads one without a column to show its mark. If both fit, it is the point, but 1.234 € is thousands."""
    if not (amount := _as_amount(_tidied(text))) or _IP_ADDRESS.fullmatch(text):
        return None
    is_comma_first = amount[2] in ("€", "EUR", "R$") and "." in amount[1]
    readings = (read_numeral(text, mark) for mark in (MARKS[::-1] if is_comma_first else MARKS))
    return next((number for number in readings if number is not None), None)


def unit_of(text: str) -> str:
    """Returns the currency or the percent sign of an amount, and an empty text for anything else."""
    amount = _as_amount(_tidied(text))
    return amount[2] if amount and amount[2] and read_lone_numeral(text) is not None else ""


def _tidied(text: str) -> str:
    return (text if text.isascii() else text.translate(TYPOGRAPHY)).strip()


def _as_amount(text: str) -> tuple[str, str, str] | None:
    """Returns the sign, the digits and the unit."""
    if len(text) > _LONGEST or not (match := _AMOUNT.fullmatch(text)):
        return None
    first, before, second, digits, third, after, fourth = match.groups("")
    sign = _SIGNS.get((first + second + third + fourth).replace(" ", ""))
    return None if sign is None else (sign, digits.replace("-", "0"), before or after)
