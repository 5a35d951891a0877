"""The outline of a file: its functions, and how their statements nest. Expressions stay tokens."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property

from polygen.common.diagnostics import Unsupported
from polygen.scop.c.ctypes import FunctionOf
from polygen.scop.c.declarations import Declaration, SymbolTable
from polygen.scop.c.fragments import is_balanced
from polygen.scop.c.lexer import is_name
from polygen.scop.c.tokens import PreprocessedTokens
from polygen.scop.model.traversal import preorder

MAX_NESTING = 1000  # each `else if` counts
LOOPS = ("for", "while", "do")
WITH_HEADER = ("for", "while", "if", "switch")  # a parenthesis follows the keyword


class StatementOutline:
    """A statement. `kind` is its keyword, or "{", "label", "declaration", "communicate" or "simple"."""

    def __init__(self, kind: str, tokens: range, children: Iterable["StatementOutline"] = ()) -> None:
        self.kind, self.tokens, self.children = kind, tokens, list(children)
        inner = max((child.loop_depth for child in self.children), default=0)
        self.loop_depth: int = inner + (kind in LOOPS)

    @property
    def has_loop(self) -> bool:
        return self.loop_depth > 0

    def walk(self) -> Iterator["StatementOutline"]:
        return preorder(self, lambda statement: statement.children)

    def path_to(self, position: int) -> list["StatementOutline"]:
        """The statements that hold a token, from this one inward."""
        path = [self]
        while inner := next((child for child in path[-1].children if position in child.tokens), None):
            path.append(inner)
        return path


class FunctionDefinition:
    """A function definition. Its body is read on first use."""

    def __init__(self, declaration: Declaration, body: range, old_style_parameters: range) -> None:
        self.declaration = declaration
        self.tokens = body
        self._old_style_parameters = old_style_parameters

    @cached_property
    def _contents(self) -> tuple[SymbolTable, list[Declaration], StatementOutline]:
        tokens = self.declaration.scope.tokens
        if not is_balanced(tokens.words(self.tokens)):
            message, span = "this function's brackets do not match", tokens.span(self.declaration.position)
            raise Unsupported(message, span, "syntax", "check that a C compiler accepts the file")
        scope = SymbolTable(tokens, self.declaration.scope)
        signature = self.declaration.type
        parts = list(tokens.split(";", self._old_style_parameters))
        declared = [found for part in parts for found in scope.declare(part, self.tokens.stop, parameter=True)]
        parameters = []
        for part in tokens.split(",", signature.parameters) if isinstance(signature, FunctionOf) else ():
            # In the old style, a parameter that has no declaration of its own is an `int`.
            named = [found for found in declared if found.name == tokens[part.start]]
            parameters += named or scope.declare(part, self.tokens.stop, parameter=True)
        body = _read_statement(scope, self.tokens.start, self.tokens.stop)
        for brace in (at for at in self.tokens if tokens.texts[at] == "{" and tokens.texts[at - 1] == "("):
            _read_statement(scope, brace, tokens.skip(brace))  # for what a statement expression declares
        return scope, parameters, body

    @property
    def scope(self) -> SymbolTable:
        return self._contents[0]

    @property
    def parameters(self) -> list[Declaration]:
        return self._contents[1]

    @property
    def body(self) -> StatementOutline:
        return self._contents[2]


class FileOutline:
    """The declarations at file scope, and the functions that are defined there."""

    def __init__(self, tokens: PreprocessedTokens) -> None:
        self.scope = SymbolTable(tokens)
        self.functions: list[FunctionDefinition] = []
        position, end = 0, len(tokens.texts)
        while position < end:
            stop = _end_of_declaration(tokens, range(position, end))
            parameters = _old_style_parameters(tokens, range(position, stop))
            brace = parameters.stop if parameters else stop
            declared = self.scope.declare(range(position, parameters.start if parameters else stop))
            position = tokens.skip(brace)
            if tokens[brace] == "{" and declared:
                declared[0].body = range(brace, position)
                self.functions.append(FunctionDefinition(declared[0], declared[0].body, parameters))
        self.by_name = {function.declaration.name: function for function in self.functions}

    def function_at(self, position: int) -> FunctionDefinition | None:
        index = bisect_right(self.functions, position - 1, key=lambda function: function.tokens.start) - 1
        return self.functions[index] if index >= 0 and position < self.functions[index].tokens.stop else None


def _end_of_declaration(tokens: PreprocessedTokens, within: range) -> int:
    """The semicolon that ends a declaration, or the brace that opens its function's body."""
    position, after_declarator = within.start, False
    while position < within.stop and (word := tokens.texts[position]) != ";":
        if word == "=":
            return tokens.find((";",), range(position, within.stop))
        if word == "{" and after_declarator:
            break
        if word in ("__attribute__", "_Alignas", "typeof"):
            position += 1
        else:
            after_declarator = word in ("(", "[")
        position = tokens.skip(position)
    return min(position, within.stop)


def _old_style_parameters(tokens: PreprocessedTokens, head: range) -> range:
    """In `int f(a, b) int a; int b; {`, the declarations before the brace."""
    opening = tokens.find(("(",), head)
    after = tokens.skip(opening)
    if after >= head.stop or tokens[after] in ("__attribute__", "asm") or not is_name(tokens[after]):
        return range(0)
    names = tokens.texts[opening + 1 : after - 1 : 2]
    is_listed = all(map(is_name, names)) and not set(names).isdisjoint(tokens.texts[after : head.stop])
    if is_listed and tokens[head.stop] == ";" and tokens[opening - 1] != "typeof":
        return range(after, tokens.find(("{",), range(after, len(tokens.texts))))
    return range(0)


def _read_statement(scope: SymbolTable, start: int, limit: int, depth: int = 0) -> StatementOutline:
    """Outline the statement at `start`, in a block that ends at `limit`, and enter what it declares in the scope."""
    tokens = scope.tokens
    word = tokens[start]
    if depth > MAX_NESTING:
        message = f"statements nest more than {MAX_NESTING} deep"
        raise Unsupported(message, tokens.span(start), "too-large", "move the loops into a function of their own")

    def read_child(position: int, end: int = limit) -> StatementOutline:
        return _read_statement(scope, position, end, depth + 1)

    if word == "{":
        inside, children = tokens.inside(start), []
        position = inside.start
        while position < inside.stop:
            children.append(read_child(position, inside.stop))
            position = children[-1].tokens.stop
        return StatementOutline(word, range(start, tokens.skip(start)), children)
    if word in WITH_HEADER and start + 1 < limit:
        declared = []
        if word == "for" and scope.starts_declaration(start + 2):
            declared = scope.declare(next(tokens.split(";", tokens.inside(start + 1))), limit)
        children = [read_child(tokens.skip(start + 1))]
        if word == "if" and tokens[children[0].tokens.stop] == "else":
            children.append(read_child(children[0].tokens.stop + 1))
        for declaration in declared:
            declaration.visible_until = children[-1].tokens.stop
        return StatementOutline(word, range(start, children[-1].tokens.stop), children)
    if tokens.texts[start : start + 2] == ["@", "communicate"]:
        body_start = tokens.skip(start + 2) if tokens[start + 2] == "(" else start + 2
        return StatementOutline("communicate", range(start, min(tokens.skip(body_start), limit)))
    if word == "do":
        body = read_child(start + 1)
        return StatementOutline(word, range(start, tokens.find((";",), range(body.tokens.stop, limit)) + 1), [body])
    if word == "case" or (is_name(word) and tokens[start + 1] == ":"):
        colon = tokens.find((":",), range(start, limit))
        labelled = [read_child(colon + 1)] if colon + 1 < limit else []
        return StatementOutline("label", range(start, labelled[0].tokens.stop if labelled else colon + 1), labelled)
    if scope.starts_declaration(start):
        end = _end_of_declaration(tokens, range(start, limit))
        scope.declare(range(start, end), limit)
        return StatementOutline("declaration", range(start, tokens.skip(end)))
    return StatementOutline("simple", range(start, max(start, tokens.find((";",), range(start, limit))) + 1))
