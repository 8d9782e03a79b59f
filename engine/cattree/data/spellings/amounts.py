"""Amounts written as text, such as -$1,200, (45 EUR), 66.7K and 12%."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from cattree.data.spellings.numerals import DecimalMark, read_numeral

PERCENT = "%"

_LONGEST = 80
# ISO 4217, less ALL, CUP, SOS and TOP, which more often start a label such as TOP10.
_CODES = (
    "AED AFN AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN "
    "BZD CAD CDF CHF CLP CNY COP CRC CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS "
    "GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF "
    "KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN "
    "MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD "
    "SCR SDG SEK SGD SHP SLE SRD SSP STN SYP SZL THB TJS TMT TND TRY TTD TWD TZS UAH UGX USD UYU "
    "UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR ZMW ZWG BTC"
)
_SIGNS = {
    "USD": "$ US$ U$S $US usd",
    "EUR": "€ eur euro euros Euro",
    "GBP": "£ ￡ gbp",
    "JPY": "¥ ￥ 円 JP¥",
    "CNY": "元 CN¥ RMB",
    "INR": "₹ Rs Rs.",
    "KRW": "₩ ￦ 원",
    "RUB": "₽ руб руб.",
    "BRL": "R$",
    "CAD": "C$ CA$ $CA",
    "AUD": "A$ AU$",
    "NZD": "NZ$",
    "HKD": "HK$",
    "SGD": "S$",
    "TWD": "NT$",
    "MXN": "MX$ Mex$",
    "PLN": "zł",
    "CZK": "Kč",
    "HUF": "Ft",
    "TRY": "₺ TL",
    "UAH": "₴ грн",
    "ILS": "₪",
    "VND": "₫",
    "THB": "฿",
    "PHP": "₱",
    "NGN": "₦",
    "IDR": "Rp Rp.",
    "MYR": "RM",
    "RON": "lei",
    "CHF": "Fr.",
    "PEN": "S/",
    "BTC": "₿",
    "kr": "kr kr. Kr",
    PERCENT: "%",
}
_UNITS = {code: code for code in _CODES.split()} | {
    sign: unit for unit, signs in _SIGNS.items() for sign in signs.split()
}
_POWERS = {"K": 3, "k": 3, "M": 6, "MM": 6, "mn": 6, "B": 9, "bn": 9, "Bn": 9}
_POWERS_OF_MONEY = _POWERS | {"m": 6, "b": 9, "T": 12, "tn": 12}  # Alone, 5m is more often metres.

_SIGN = r"[+\-\u2212]"
_MARK = r"[^\d\s()+\-\u2212.,][^\d\s()+\-\u2212.,]{0,4}(?:(?<=\w)\.)?"
_AMOUNT = re.compile(
    rf"(?P<signs>[(\s]*+{_SIGN}?\s*+(?P<before>{_MARK}(?: ?\$)?)??[(\s]*+{_SIGN}?\s*+)"
    r"(?P<numeral>[.,]?[0-9](?:[0-9.,'\u2019\s]*[0-9])?)"
    r"(?P<after>[^0-9]*+)"
)
_AFTER = re.compile(rf"\)?\s*({_MARK})?\s*({_MARK})?\s*\)?(-?)")


class Amount(NamedTuple):
    numeral: str
    is_negative: bool
    unit: str
    """A currency's code, PERCENT, or nothing."""
    power: int
    """The power of ten that a letter such as K stands for."""

    def value(self, mark: DecimalMark) -> float | None:
        if (number := read_numeral(self.numeral, mark)) is None:
            return None
        if power := self.power - 2 * (self.unit == PERCENT):
            number = float(Decimal(repr(number)).scaleb(power))  # So that 7% is exactly 0.07.
        return -number if self.is_negative and number else number


def split_amount(text: str) -> Amount | None:
    """The parts of folded text that is an amount or a bare numeral, or else None."""
    if len(text) > _LONGEST:
        return None
    if text.strip("- \u00a0") in _UNITS and PERCENT not in text and text.count("-") == 1:
        text = text.replace("-", "0")  # Accounting formats show zero as a dash.
    match = _AMOUNT.fullmatch(text)
    if match is None or (after := _AFTER.fullmatch(match["after"])) is None:
        return None
    marks = [mark for mark in after.group(1, 2) if mark]
    before = match["before"] or ""
    letters = ""
    if marks and marks[0] not in _UNITS:
        letters, marks[0] = _split_multiplier(marks[0])
    marks += before.split()
    units = {_unit_of(mark) for mark in marks if mark}
    if len(units) == 2 and "$" in marks:  # As in "$5 CAD".
        units.discard("USD")
    if None in units or len(units) > 1:
        return None
    unit = (units.pop() if units else None) or ""
    power = (_POWERS_OF_MONEY if unit else _POWERS).get(letters, None if letters else 0)
    brackets = text.count("(")
    minuses = brackets + len(after[3]) + sum(map(match["signs"].count, "-\u2212"))
    if power is None or brackets != text.count(")") or minuses + text.count("+") > 1:
        return None
    return Amount(match["numeral"], minuses == 1, unit, power)


def names_currency(mark: str) -> bool:
    """True for a currency's sign, or its code in any case."""
    return bool(_unit_of(mark)) or mark.upper() in _UNITS


def _unit_of(mark: str) -> str | None:
    """A currency's sign that is not listed, such as RD$, stands for itself."""
    if mark in _UNITS:
        return _UNITS[mark]
    if mark[:3] in _UNITS and mark[3:] == "$":
        return _UNITS[mark[:3]]
    is_sign = unicodedata.category(mark[-1]) == "Sc" and (len(mark) == 1 or mark[:-1].isupper())
    return mark if is_sign else None


def _split_multiplier(text: str) -> tuple[str, str]:
    """The two parts of "K€". Either may be empty."""
    for size in (2, 1):
        if text[:size] in _POWERS_OF_MONEY:
            return text[:size], text[size:]
    return "", text
