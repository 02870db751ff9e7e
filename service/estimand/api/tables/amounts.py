"""What is written around a number: its sign, a currency or a unit. And what only looks like one."""

import re
from collections import Counter
from dataclasses import dataclass

from estimand.api.tables.source import BadCell

SPACES = " '’\xa0\u202f\u2009"
AS_TEXT = 'for labels, name the column as {"column": NAME, "as": "text"}'

_SYMBOLS = "$¢£¥₩₪₫€₱₴₹₺₽฿₦￥"
_CODES = (
    "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KRW MXN MYR NGN "
    "NOK NZD PHP PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR Fr SFr Ft Kč kr Rp Rs zł"
)
# The rest of ISO 4217 but for TOP, and a few more. They also name other things, as in SSP245 or
# STN 2, so they are money only before a space, and where the numbers do not count from 1.
_RARER_CODES = (
    "AFN ALL AMD ANG AOA AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BSD BTN BWP BYN BZD CDF CRC "
    "CUP CVE DJF DOP DZD EGP ERN ETB FJD FKP GEL GHS GIP GMD GNF GTQ GYD HNL HRK HTG IQD IRR ISK "
    "JMD JOD KES KGS KHR KMF KPW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP "
    "MRU MUR MVR MWK MZN NAD NIO NPR OMR PAB PEN PGK PKR PYG QAR RSD RWF SBD SCR SDG SHP SLE SLL "
    "SOS SRD SSP STN SVC SYP SZL TJS TMT TND TTD TZS UGX UYU UZS VES VUV WST XAF XCD XCG XOF XPF "
    "YER ZMW ZWG ZWL BTC ETH CFA FCFA KSh Ksh TSh Tsh USh Tk"
).replace(" ", "|")
_CURRENCY = (
    rf"[A-Z]{{0,2}}[{_SYMBOLS}]|(?:{_CODES.replace(' ', '|')}|(?:{_RARER_CODES})(?![\w-]))\.?"
)
_NUMBERED = re.compile(rf"(?:{_RARER_CODES})[ -]?(\d{{1,4}})")
_IS_CURRENCY = re.compile(_CURRENCY)
_AMOUNT = re.compile(
    rf"""(?P<before>[-+−(\s]*)
    (?:(?P<currency>{_CURRENCY}|(?:[A-Z]{{3}}|R)(?=\s[\d.,{SPACES}]+[.,]\d\d\b))
       (?P<between>[-+−(\s]*))?
    (?P<digits>[.,]?[0-9](?:[0-9.,]|[{SPACES}](?=[0-9]))*(?:[eE][-+]?[0-9]+)?)
    (?P<after>[-)]?)\s*
    (?P<unit>{_CURRENCY}|%|°?[^\W\d_]+(?:/[^\W\d_]+)?[23]?\.?|°)?
    (?P<end>\)?)""",
    re.VERBOSE,
)
# In 10,- and 10.– the dash stands for no cents, and is no minus.
_NO_CENTS = re.compile(r"(?<=\d[.,])[-–—]{1,2}(?!\d)")
_ACCOUNTING_ZERO = re.compile(rf"(?:{_CURRENCY})\s*[-–]|[-–]\s*(?:{_CURRENCY})")
_BAND = re.compile(r"[<>≤≥]=?\s*\S*\d.*|.*\d\s*\+.*|\D?\d[\d.,]*\w?\s*(-|–|to)\s*\D?\d[^-–]*")
_DURATION = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
# Quantities that are not read, and must not pass for labels either.
_UNREAD_QUANTITY = re.compile(
    rf"""\d{{1,4}}([-/.])(\d\d?|[A-Za-z]{{3}})\1\d{{2,4}}\b.*  # a date
    | (-?\d+\ [^\W\d]+,?\ \+?)?\d+:\d\d.*                  # 11:05, or 2 days 00:11:00
    | \d+\ ?(d|h|hrs?|m|min|ft|')\ ?\d+.*                  # 5m 3s, or 5'10"
    | P(\d+D)?T\d[\d.HMS]+                                 # an ISO 8601 duration
    | -?(?:{_CURRENCY})\ ?\d[\d.,]*\ ?[^\W\d]{{1,3}}        # $1.2k
    | -?(?:{_RARER_CODES})[1-9][\d.,]*                     # KES1200
    | -?[A-Z][A-Z/.]{{1,3}}\ ?\d[\d.,{SPACES}]*[.,]\d\d      # RM10.50, but not the code E11.65
    """,
    re.VERBOSE,
)
_ANY_DIGIT = re.compile(r"\d")
_FRACTION = re.compile(r"\d[.,]\d")
# More distinct values than a year has months are rarely the levels of a factor.
_MOST_LEVELS = 12


@dataclass(frozen=True, slots=True)
class Amounts:
    numbers: list[str]
    """Each cell's digits and marks, after a minus if it is negative."""
    unit: str | None


def split_amounts(texts: list[str]) -> Amounts:
    """The cells without the one currency or unit that they share."""
    parts = [_split(text) for text in texts]
    if None in parts:
        row = parts.index(None)
        way_out = f"write a plain number, or leave the cell empty; {AS_TEXT}"
        raise BadCell(row, f"{texts[row][:40]!r} is not a number; {way_out}")
    numbers, units = [p[0] for p in parts if p], [p[1] for p in parts if p]
    # A zero needs no unit, and nor does a bare number among amounts of money.
    has_currency = any(map(_IS_CURRENCY.fullmatch, set(units)))
    rows = [r for r, unit in enumerate(units) if unit or (numbers[r] != "0" and not has_currency)]
    if not any(units):
        return Amounts(numbers, None)
    usual = Counter(_singular(units[row]) for row in rows).most_common(1)[0][0]
    for row in rows:
        if _singular(units[row]) != usual:
            cause = "is not a number in the unit of its column; use one unit throughout"
            raise BadCell(row, f"{texts[row][:40]!r} {cause}; {AS_TEXT}")
    return Amounts(numbers, next(filter(None, units)))


def seconds(text: str) -> float | None:
    """The length of h:mm:ss."""
    match = _DURATION.fullmatch(text)
    if not match:
        return None
    return 3600 * float(match[1]) + 60 * float(match[2]) + float(match[3].replace(",", "."))


def are_quantities(distinct: list[str], n_rows: int) -> bool:
    """Whether cells are meant as numbers, readable or not, and so must not become levels.

    They are if all are plain numbers or money. Otherwise at least half must look like quantities.
    Then times and percentages are, and the rest are unless they behave like the levels of a
    factor: few values that recur, or consecutive whole numbers beside a band such as 3+.
    """
    if _count_from_one(distinct):
        return False
    with_digits = list(filter(_ANY_DIGIT.search, distinct))
    amounts = [parts for parts in map(_split, with_digits) if parts]
    plain = [number for number, unit in amounts if not unit or _IS_CURRENCY.fullmatch(unit)]
    if len(plain) == len(distinct):
        return True
    unread = [t for t in with_digits if _UNREAD_QUANTITY.fullmatch(t) and not _split(t)]
    if 2 * (len(amounts) + len(unread)) < len(distinct):
        return False
    if any(seconds(text) is not None for text in unread) or any(u == "%" for _, u in amounts):
        return True
    is_few = len(distinct) <= _MOST_LEVELS
    recur = is_few and 3 * len(distinct) < 2 * n_rows
    if plain:  # 0, 1, 2 and 3+ are levels; 12, 15 and <5, or 12, 15 and #REF!, are not
        bands = [text for text in with_digits if _BAND.fullmatch(text)]
        if len(plain) + len(bands) < len(distinct) or not all(map(str.isdecimal, plain)):
            return True
        steps = [float(number) for number in plain]
        return not (recur or (is_few and max(steps) - min(steps) < len(steps)))
    if len(amounts) + len(unread) < len(distinct) and is_few:  # "monthly" beside "1 year"
        return any(_FRACTION.search(number) for number, _ in amounts) and not recur
    return not recur


def _count_from_one(distinct: list[str]) -> bool:
    """As STN 1, STN 2 and STN 4 do, with no more than half of the numbers absent."""
    numbers = [int(match[1]) for match in map(_NUMBERED.fullmatch, distinct) if match]
    is_numbered = len(numbers) == len(distinct) and 1 in numbers
    return is_numbered and max(numbers) <= 2 * len(numbers)


def _split(text: str) -> tuple[str, str] | None:
    """A cell's signed digits and its unit, or None if it is no amount."""
    match = _AMOUNT.fullmatch(_NO_CENTS.sub("00", text))
    if not match:
        return ("0", "") if _ACCOUNTING_ZERO.fullmatch(text) else None
    before, currency, between, digits, after, unit, end = match.groups("")
    sign = "".join((before + between + after + end).split())
    if (currency and unit) or sign not in ("", "+", "-", "−", "()"):
        return None
    return ("" if sign in ("", "+") else "-") + digits, currency or unit


def _singular(unit: str) -> str:
    """So that "1 year" and "2 years" have one unit, but not "1 m" and "2 ms"."""
    return unit.removesuffix("s") if len(unit) > 2 else unit
