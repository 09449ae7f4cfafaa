"""A column's cells as numbers or categories."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robust_rllib.audit.logs.log import MAX_INPUTS
from robust_rllib.errors import InputError

MAX_CATEGORIES = 500
_MAX_NUMBERS_AMONG_WORDS = 20
BLANKS = ("", "na", "n/a", "#n/a", "nan", "-nan", "<na>", "null", "none", "-")
UNSIGNED_NUMBER = r"(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity"
_NUMBER = rf"^[-+]?({UNSIGNED_NUMBER})$"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_PLAIN = "Write plain numbers, with no units or thousands separators"


def is_number(text: str) -> bool:
    return bool(re.match(_NUMBER, text.strip()[:100].lower().replace("\N{MINUS SIGN}", "-")))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def as_text(cells: pa.Array) -> pa.Array:
    try:
        if pa.types.is_nested(cells.type) or "binary" in str(cells.type) or isinstance(cells, pa.ExtensionArray):
            return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
        return pc.cast(cells, pa.string())
    except (pa.ArrowException, ValueError, OverflowError) as error:  # such as a time in an unknown zone
        raise InputError(
            f"a column of type {str(cells.type)!r:.80} cannot be read ({error!r:.200}). Drop it."
        ) from None


def text_batch(rows: Sequence[Sequence[str | None]], names: list[str]) -> pa.RecordBatch:
    cells = pa.array(rows, pa.list_(pa.string())).values
    return pa.record_batch([cells.take(np.arange(at, len(cells), len(names))) for at in range(len(names))], names)


def _flags(mask: pa.Array) -> np.ndarray:
    return pc.fill_null(mask, False).to_numpy(zero_copy_only=False)


class Notation:
    """How one file writes its numbers. A single cell cannot settle that, so it is checked once all are read."""

    def __init__(self, blanks: Iterable[str] = ()) -> None:
        self._blanks = pa.array([*BLANKS, *(word.strip().lower() for word in blanks)])
        self._examples: dict[str, str] = {}

    @property
    def has_decimal_commas(self) -> bool:
        return "comma" in self._examples

    def _note(self, sign: str, cells: pa.Array, shown: pa.Array, column: str, first_row: int) -> None:
        if sign not in self._examples and len(rows := np.flatnonzero(_flags(shown))):
            self._examples[sign] = f"{cells[rows[0]].as_py()} in row {first_row + rows[0]:,} of {column!r}"

    def read(self, cells: pa.Array, column: str, first_row: int) -> tuple[np.ndarray, np.ndarray]:
        """Text as numbers, with NaN for the rest; and which of the rest are words, not blanks."""
        try:
            numbers, words = pc.cast(cells, pa.float64()), np.zeros(len(cells), bool)
        except pa.ArrowInvalid:
            cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\N{MINUS SIGN}", "-")
            for word, digit in (("true", "1"), ("false", "0")):
                cells = pc.if_else(pc.equal(cells, word), digit, cells)
            numeric = pc.match_substring_regex(cells, _NUMBER)
            words = _flags(pc.invert(pc.or_(numeric, pc.is_in(cells, self._blanks))))
            cells = pc.if_else(numeric, cells, None)
            commas = pc.match_substring(cells, ",")
            self._note("comma", cells, commas, column, first_row)
            if "sure comma" not in self._examples:
                sure = pc.and_not(commas, pc.match_substring_regex(cells, _MAYBE_THOUSANDS))
                self._note("sure comma", cells, sure, column, first_row)
            numbers = pc.cast(pc.replace_substring(cells, ",", "."), pa.float64())
        if "point" not in self._examples:
            self._note("point", cells, pc.match_substring(cells, "."), column, first_row)
        return numbers.to_numpy(zero_copy_only=False), words

    def check(self, log: str) -> None:
        if not (comma := self._examples.get("comma")):
            return
        if point := self._examples.get("point"):
            raise InputError(f"{log} has numbers with a comma, as {comma}, and with a point, as {point}. {_PLAIN}.")
        if "sure comma" not in self._examples:
            raise InputError(f"in {log}, {comma} may be a decimal or thousands. {_PLAIN}, and decimal points.")


@dataclass(frozen=True)
class Column:
    """`values` are numbers, or indices of `categories`. NaN marks a blank among numbers."""

    name: str
    values: np.ndarray
    categories: list[str] | None = None

    def as_categories(self) -> "Column":
        if self.categories is not None:
            return self
        levels, codes = np.unique(self.values, return_inverse=True)
        return Column(self.name, codes.astype(float), [f"{level:.15g}" for level in levels])


class ColumnReader:
    """Gathers one column, batch by batch. One of lists, as Parquet allows, becomes a column for each entry."""

    def __init__(self, name: str, notation: Notation, *, is_input: bool) -> None:
        self._name, self._notation, self._is_input = name, notation, is_input
        self._numbers: list[np.ndarray] = []
        self._rows = 0
        self._words: dict[str, int] = {}
        self._word_rows: list[np.ndarray] = []
        self._word_codes: list[np.ndarray] = []

    def add(self, cells: pa.Array) -> None:
        kind = cells.type
        if is_list(kind):
            numbers = self._entries(cells)
        elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            numbers = pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            cells = as_text(cells)
            numbers, words = self._notation.read(cells, self._name, self._rows)
            if words.any():
                self._add_words(pc.utf8_trim_whitespace(cells.filter(words)), self._rows + np.flatnonzero(words))
        self._numbers.append(numbers)
        self._rows += len(cells)

    def _entries(self, cells: pa.Array) -> np.ndarray:
        flat, even = cells, True
        while is_list(flat.type):
            even &= not flat.null_count and len(pc.unique(pc.list_value_length(flat))) == 1
            flat = flat.flatten()
        width = self._numbers[0].shape[1] if self._numbers else len(flat) // len(cells)
        is_numeric = flat.type == pa.bool_() or pa.types.is_integer(flat.type) or pa.types.is_floating(flat.type)
        if not (even and is_numeric and 0 < len(flat) == width * len(cells) and (self._is_input or width == 1)):
            wanted = "a list of as many numbers" if self._is_input else "one number"
            raise InputError(f"{self._name!r} holds lists that cannot be read. Give it {wanted} in every row.")
        if width > MAX_INPUTS:
            raise InputError(f"{self._name!r} makes {width:,} inputs, and the limit is {MAX_INPUTS:,}. Give fewer.")
        return pc.cast(flat, pa.float64(), safe=False).to_numpy(zero_copy_only=False).reshape(-1, width)

    def _add_words(self, words: pa.Array, rows: np.ndarray) -> None:
        encoded = words.dictionary_encode()
        texts = [
            unicodedata.normalize("NFKC", word) if self._is_input else word for word in encoded.dictionary.to_pylist()
        ]
        codes = np.array([self._words.setdefault(text, len(self._words)) for text in texts])
        self._word_rows.append(rows)
        self._word_codes.append(codes[encoded.indices.to_numpy()])
        if not self._is_input:
            raise self._not_a_number()
        if len(self._words) > MAX_CATEGORIES:
            raise InputError(
                f"{self._name!r} has over {MAX_CATEGORIES} different texts, such as {next(iter(self._words))!r:.60}, "
                f"which is too many for categories. Leave it out of the inputs. If they are numbers: {_PLAIN.lower()}."
            )

    def _not_a_number(self) -> InputError:
        return InputError(
            f"row {self._word_rows[0][0]:,} of {self._name!r}, counting from 0, is {next(iter(self._words))!r:.60}, "
            f"which is not a number. {_PLAIN}; or name it with --missing, if it marks a missing value."
        )

    def columns(self) -> list[Column]:
        values, self._numbers = np.concatenate(self._numbers), []
        if values.ndim == 2:
            return [Column(f"{self._name}[{index}]", each) for index, each in enumerate(values.T)]
        if not self._words:
            return [Column(self._name, values)]
        numbers = Column(self._name, values).as_categories()
        assert numbers.categories
        if len(numbers.categories) > _MAX_NUMBERS_AMONG_WORDS:
            raise self._not_a_number()
        numbers.values[np.concatenate(self._word_rows)] = len(numbers.categories) + np.concatenate(self._word_codes)
        return [Column(self._name, numbers.values, [*numbers.categories, *self._words])]
