"""The grammar of an expression: text to a tree, with nothing executed.

comparison = sum (("<" | "<=" | ">" | ">=" | "==" | "!=") sum)*
sum        = product (("+" | "-") product)*
product    = signed (("*" | "/") signed)*
signed     = ("+" | "-") signed | atom ("**" signed)?
atom       = number | name | name "[" label "]" | name "(" arguments ")" | "(" comparison ")"
"""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import pairwise

from estimand.core.errors import InvalidRequest, Path
from estimand.core.limits import Limits

COMPARISONS = ("<=", ">=", "==", "!=", "<", ">")

_SPACE = re.compile(r"\s*")
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORD = re.compile(r"[^\W\d]\w*(\.[^\W\d_]\w*)*")
_LABEL_PART = re.compile(
    r"""\s*(?:"((?:[^"\\]|\\.)*)"\s*|'((?:[^'\\]|\\.)*)'\s*|([^,\]]*))([,\]])""", re.DOTALL
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_HINTS = {
    "^": "write ** for a power",
    "=": "write == to compare",
    "−": "write a plain - for minus",
    ",": "write decimals with a point",
}


@dataclass(frozen=True, slots=True)
class Node:
    """A number, a name, or a function or operator with its operands."""

    head: float | str
    position: int
    operands: tuple["Node", ...] | None = None
    depth: int = 1


def parse(text: str, names: Container[str], path: Path, limits: Limits) -> Node:
    """`names` are the known ones, which settle where a label with brackets of its own ends."""
    limits.check("max_expression_length", len(text), "characters in an expression")
    parser = _Parser(text, names, path, limits)
    tree = parser.comparison()
    if parser.skip_space() < len(text):
        raise parser.expected("an operator")
    return tree


def fault(path: Path, position: int, message: str) -> InvalidRequest:
    return InvalidRequest(path, f"at character {position + 1}: {message}")


@dataclass(slots=True)
class _Parser:
    text: str
    names: Container[str]
    path: Path
    limits: Limits
    at: int = 0
    nesting: int = 0

    def comparison(self) -> Node:
        """A chain such as 0.4 < p < 0.6 holds where each of its links does."""
        sides, symbols = [self._sum()], []
        while symbol := self._accept(*COMPARISONS):
            symbols.append(symbol)
            sides.append(self._sum())
        pairs = zip(symbols, pairwise(sides), strict=True)
        links = [self._node(symbol, pair[0].position, *pair) for symbol, pair in pairs]
        tree = links[0] if links else sides[0]
        for link in links[1:]:
            tree = self._node("*", tree.position, tree, link)
        return tree

    def _sum(self) -> Node:
        return self._chain(self._product, "+", "-")

    def _product(self) -> Node:
        return self._chain(self._signed, "*", "/")

    def _chain(self, operand: Callable[[], Node], *symbols: str) -> Node:
        tree = operand()
        while symbol := self._accept(*symbols):
            tree = self._node(symbol, tree.position, tree, operand())
        return tree

    def _signed(self) -> Node:
        # Every recursion passes through here.
        self.nesting += 1
        self._check_depth(self.nesting)
        start = self.skip_space()
        if sign := self._accept("+", "-"):
            tree = self._signed()
            tree = tree if sign == "+" else self._node("*", start, Node(-1.0, start), tree)
        else:
            tree = self._atom()
            if self._accept("**"):
                tree = self._node("**", start, tree, self._signed())
        self.nesting -= 1
        return tree

    def _atom(self) -> Node:
        start = self.skip_space()
        if self._accept("("):
            tree = self.comparison()
            self._close()
            return tree
        if number := self._match(_NUMBER):
            return Node(float(number[0]), start)
        if not (word := self._match(_WORD)):
            raise self.expected("a number, a parameter or a function")
        if self._accept("["):
            return Node(self._labelled(word[0]), start)
        if not self._accept("("):
            return Node(word[0], start)
        operands = []
        if not self._accept(")"):
            operands.append(self.comparison())
            while self._accept(","):
                operands.append(self.comparison())
            self._close()
        return self._node(word[0], start, *operands)

    def _labelled(self, word: str) -> str:
        """A known name as results spell it, or else parts that may be quoted or spaced out."""
        end = len(self.text)
        while (end := self.text.rfind("]", self.at, end)) >= 0:
            if (name := f"{word}[{self.text[self.at : end]}]") in self.names:
                self.at = end + 1
                return name
        opened, parts = self.at - 1, []
        while part := self._match(_LABEL_PART):
            double, single, bare, closer = part.groups()
            parts.append(_ESCAPE.sub(r"\1", double or single or "") if not bare else bare.strip())
            if closer == "]":
                return f"{word}[{','.join(parts)}]"
        raise fault(self.path, opened, "this [ is never closed; add a ]")

    def _node(self, head: str, position: int, *operands: Node) -> Node:
        depth = 1 + max((operand.depth for operand in operands), default=0)
        self._check_depth(depth)
        return Node(head, position, operands, depth)

    def _check_depth(self, depth: int) -> None:
        self.limits.check("max_expression_depth", depth, "depth of an expression")

    def _close(self) -> None:
        if not self._accept(")"):
            raise self.expected("an operator or )")

    def _accept(self, *symbols: str) -> str | None:
        self.skip_space()
        symbol = next((s for s in symbols if self.text.startswith(s, self.at)), None)
        self.at += len(symbol or "")
        return symbol

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found

    def skip_space(self) -> int:
        self._match(_SPACE)
        return self.at

    def expected(self, what: str) -> InvalidRequest:
        character = self.text[self.at : self.at + 1]
        message = f"expected {what}, but found {repr(character) if character else 'the end'}"
        hint = f"; {_HINTS[character]}" if character in _HINTS else ""
        return fault(self.path, self.at, message + hint)
