"""Keep users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

# Spreadsheets skip leading blanks, and those in East Asian locales accept full-width signs.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def spreadsheet_safe(text: str) -> str:
    """`text` for a CSV cell, behind an apostrophe if it could be taken for a formula.

    A plain negative number cannot run, and stays as it is so that ids such as "-7" still match.
    """
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        return "'" + text
    return text
