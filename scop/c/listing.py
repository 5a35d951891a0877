"""The saved text of the file and of the user's headers as one list of tokens, in the order of preprocessing.

It also has what only other -D options would bring in: skipped branches, and the headers that they include.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from polygen.scop.c.lexer import Token, is_name
from polygen.scop.c.origins import Inclusion
from polygen.scop.c.preprocess import CONDITIONALS, Preprocessed
from polygen.scop.c.source import Source
from polygen.scop.c.symbolic import replay
from polygen.scop.c.tokens import Tokens

_INCLUDES = frozenset({"include", "include_next", "import"})


@dataclass(eq=False)
class Group:
    """An #if, with its #elifs and its #else."""

    within: "Branch | None"
    start: int
    stop: int = 0  # after the #endif
    branches: list["Branch"] = field(default_factory=list)
    taken: "Branch | None" = None
    is_include_guard: bool = False


@dataclass(eq=False)
class Branch:
    group: Group
    start: int  # its directive
    stop: int = 0

    @property
    def text(self) -> range:
        return range(self.start + 1, self.stop)

    def path(self) -> list["Branch"]:
        """The branches around it from the outermost inward, and itself."""
        found = [self]
        while outer := found[-1].group.within:
            found.append(outer)
        return found[::-1]


class Definition(NamedTuple):
    parameters: tuple[str, ...] | None
    body: tuple[str, ...]


class Listing:
    """An *index* is the place of a token in this list. A directive is one token."""

    def __init__(self, tokens: Tokens, preprocessed: Preprocessed, include_dirs: Sequence[Path]) -> None:
        self._code, self._preprocessed, self._include_dirs = tokens, preprocessed, include_dirs
        self.tokens: list[Token] = []
        self.branch_at: list[Branch | None] = []  # the innermost; for an #if or #else, the one around its group
        self.groups: list[Group] = []
        self.changes: dict[str, list[int]] = defaultdict(list)  # each #define, #undef and pop_macro of a name
        self.computed_includes: list[int] = []
        self.missing_includes: list[int] = []  # skipped, and not found although their name is in quotes
        self.early_includes: list[tuple[int, Inclusion]] = []  # skipped, of a guarded header that is read later
        self.extents: dict[Inclusion, range] = {}
        self.paths: set[Path] = set()  # of the headers
        self._header_at: list[Inclusion | None] = []
        self._indices: dict[Inclusion | None, list[int]] = defaultdict(list)
        self._unlisted: dict[Inclusion | None, list[Inclusion]] = defaultdict(list)
        self._read: dict[Path, Inclusion] = {}
        self._unread: set[tuple[Path, Branch | None]] = set()
        for header in (header for header in preprocessed.inclusions if not header.is_system):
            self._unlisted[header.parent].append(header)
            self._read.setdefault(header.path.resolve(), header)
        self._list(tokens.source, None, None, None)
        self._find_taken_branches()
        self.is_read = [True] * len(self.tokens)
        self.skipped: list[Branch] = []  # the outermost
        for branch in (branch for group in self.groups if self.is_read[group.start] for branch in group.branches):
            if branch is not branch.group.taken:
                self.is_read[branch.text.start : branch.stop] = [False] * len(branch.text)
                self.skipped.append(branch)

    def _list(self, source: Source, header: Inclusion | None, around: Branch | None, entered: Branch | None) -> None:
        """For a header that was not read, `entered` is the skipped branch that leads to it."""
        start, branch, first_group = len(self.tokens), around, len(self.groups)
        for token in source.tokens:
            index, kind = len(self.tokens), token.directive
            if kind.startswith("if"):
                self.groups.append(Group(branch, index))
                group: Group | None = self.groups[-1]
            elif (kind in CONDITIONALS or kind == "endif") and branch and branch is not around:
                group, branch.stop, branch.group.stop = branch.group, index, index + 1
                branch = group.within
            else:
                group = None
            self.tokens.append(token)
            self.branch_at.append(branch)
            self._header_at.append(header)
            self._indices[header].append(index)
            if group and kind != "endif":
                group.branches.append(branch := Branch(group, index))
            elif name := _changed_by(token):
                self.changes[name].append(index)
            elif kind in _INCLUDES:
                self._include(source, header, index, entered or branch)
        for child in self._unlisted.pop(header, []) if header else ():  # after a #line, nothing tells where
            self._list_header(child, around, entered)
        if header and _has_include_guard(source):
            self.groups[first_group].is_include_guard = True
        if header:
            self.extents[header] = range(start, len(self.tokens))

    def _list_header(self, header: Inclusion, around: Branch | None, entered: Branch | None) -> None:
        self.paths.add(header.path)
        if header.source:
            self._list(header.source, header, around, entered)

    def _include(self, source: Source, parent: Inclusion | None, index: int, entered: Branch | None) -> None:
        token, branch = self.tokens[index], self.branch_at[index]
        first, *rest = (token.words or ())[1:] or ("<",)
        if is_name(first):
            self.computed_includes.append(index)
        if header := self._read_at(source, parent, index):
            self._unlisted[parent].remove(header)
            self._list_header(header, branch, None)
            return
        is_quoted = first.startswith('"')
        name = first.strip('"') if is_quoted else "".join(rest).removesuffix(">")
        folders = [] if is_name(first) else [*[Path(source.path).parent] * is_quoted, *self._include_dirs]
        path = next((folder / name for folder in folders if _is_file(folder / name)), None)
        if path is None:
            is_system = any(own.path.name == Path(name).name for own in self._preprocessed.inclusions)
            self.missing_includes += [index] * (is_quoted and not is_system)
        elif (known := self._read.get(path.resolve())) and known.source and _is_read_once(known.source):
            self.early_includes += [] if known in self.extents else [(index, known)]
        elif (path.resolve(), entered) not in self._unread:
            self._unread.add((path.resolve(), entered))
            self._list_header(Inclusion(path, parent, False, [(0, 0)]), branch, entered)

    def _read_at(self, source: Source, parent: Inclusion | None, index: int) -> Inclusion | None:
        """The header that the preprocessor entered at an #include."""
        token, branch = self.tokens[index], self.branch_at[index]
        if parent:
            return next((own for own in self._unlisted[parent] if own.included_at == source.line_of(token.end)), None)
        if branch and self.tokens[branch.start].start not in self._preprocessed.taken_branches:
            return None
        cut = self._code.segment_at(token.start).start
        return next((own for own in self._unlisted[None] if own.cut == cut), None)

    def _find_taken_branches(self) -> None:
        """Those of the file were marked. A header's conditions are evaluated again, one level of nesting at a time."""
        inner: dict[Branch | None, list[Group]] = defaultdict(list)
        for group in self.groups:
            inner[group.within].append(group)
        reached, macros = inner[None], self._preprocessed.macros
        while reached:
            open_groups = []
            for group in reached:
                directives = [self.tokens[branch.start] for branch in group.branches]
                if self._header_at[group.start] is None:
                    holds = [token.start in self._preprocessed.taken_branches for token in directives]
                elif name := _only_name_tested(directives):
                    is_defined = bool(macros.lookup(name, self.epoch(group.start)))
                    holds = [is_defined == (directives[0].directive == "ifdef"), True]
                else:
                    open_groups.append(group)
                    continue
                group.taken = next((branch for branch, own in zip(group.branches, holds, strict=False) if own), None)
            self._evaluate(open_groups)
            reached = [child for group in reached if group.taken for child in inner[group.taken]]

    def _evaluate(self, groups: list[Group]) -> None:
        macros, groups = self._preprocessed.macros, sorted(groups, key=lambda group: self.epoch(group.start))
        texts, names = [], set()
        for group in groups:
            directives = [self.tokens[branch.start] for branch in group.branches]
            lines = [f"\n{token.text}\n{number}" for number, token in enumerate(directives)]
            texts.append((self.epoch(group.start), "".join(lines) + "\n#endif"))
            names |= macros.reachable(word for token in directives for word in token.words or ())
        names |= {name for name, _ in macros.changes} if "##" in names else set()
        folders = [*self._include_dirs, *dict.fromkeys(path.parent for path in self._read)]  # for __has_include
        outputs = replay(macros, names, texts, [f"-I{folder.absolute()}" for folder in folders])
        for group, output in zip(groups, outputs, strict=False):
            group.taken = group.branches[int(output[0])] if output else None
        for group in groups if len(groups) > 1 and not outputs else ():
            self._evaluate([group])

    def epoch(self, index: int) -> int:
        """Of the macros at a token that was read."""
        header, offset = self._header_at[index], self.tokens[index].start
        if header and header.source:
            return header.epoch_at(header.source.line_of(offset))
        return self._code.segment_at(offset).epoch

    def header_at(self, index: int) -> Inclusion | None:
        return self._header_at[index]

    def index_of(self, offset: int, header: Inclusion | None = None) -> int:
        """That of the first token from an offset on, in the file or in a header."""
        indices = self._indices[header]
        found = bisect_left(indices, offset, key=lambda index: self.tokens[index].start)
        if found < len(indices):
            return indices[found]
        return self.extents[header].stop if header else len(self.tokens)

    def between(self, start: int, end: int) -> range:
        """The tokens at some offsets of the file, with the headers that they include."""
        return range(self.index_of(start), self.index_of(end))

    def code(self, indices: Iterable[int]) -> list[str]:
        """The texts of those that are not directives."""
        return [self.tokens[index].text for index in indices if self.tokens[index].words is None]

    def arguments(self, index: int) -> list[str] | None:
        """What is in the parentheses after a name, if there are any."""
        found, depth = [], 0
        for token in (self.tokens[at] for at in range(index + 1, len(self.tokens))):
            depth += (token.text == "(") - (token.text == ")")
            if depth <= 0:
                break
            found.append(token.text)
        return found[1:] if found else None

    def changes_between(self, name: str, first: int, last: int) -> list[int]:
        low, high = sorted((first, last))
        return [index for index in self.changes.get(name, ()) if low <= index < high]

    def definition(self, index: int) -> Definition | None:
        """What a change makes of its name, if it is a #define."""
        token = self.tokens[index]
        _, name, *words = token.words or ()
        if token.directive != "define":
            return None
        if words[:1] == ["("] and ")" in words and token.text.partition("(")[0].endswith(name):
            close = words.index(")")
            return Definition(tuple(word for word in words[1:close] if word != ","), tuple(words[close + 1 :]))
        return Definition(None, tuple(words))

    @cached_property
    def definitions(self) -> dict[str, set[Definition]]:
        """Of the user's macros, in any branch and on the command line."""
        found: dict[str, set[Definition]] = defaultdict(set)
        for name, indices in self.changes.items():
            found[name].update(filter(None, map(self.definition, indices)))
        for name, macro in self._preprocessed.macros.changes[: self._preprocessed.first_epoch]:
            if macro and not macro.is_system:
                found[name].add(Definition(macro.parameters, macro.words))
        return dict(found)

    def reachable(self, words: Iterable[str]) -> set[str]:
        """`words`, and all that the user's macros may make of them with any -D options."""
        found = set(words)
        pending = list(found)
        while pending:
            for parameters, body in self.definitions.get(pending.pop(), ()):
                fresh = set(body).difference(found, parameters or ())
                found |= fresh
                pending += fresh
        return found

    def bodies(self, word: str) -> Iterator[Definition]:
        """The definitions that may take part in expanding a word."""
        return (definition for name in self.reachable([word]) for definition in self.definitions.get(name, ()))


def _only_name_tested(directives: list[Token]) -> str:
    """That of an #ifdef or #ifndef without #elif, unless it may be built into the preprocessor."""
    _, name, *_ = (*(directives[0].words or ()), "")
    is_plain = all(token.directive in ("ifdef", "ifndef", "else") for token in directives)
    return name if is_plain and not name.startswith("__") else ""


def _changed_by(token: Token) -> str:
    """The macro that a directive defines, undefines or restores."""
    words = token.words or ()
    if words[:3] == ("pragma", "pop_macro", "(") and len(words) > 3:
        return words[3].strip('"')
    return words[1] if token.directive in ("define", "undef") and len(words) > 1 else ""


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False


def _is_read_once(source: Source) -> bool:
    return _has_include_guard(source) or any(token.words == ("pragma", "once") for token in source.tokens)


def _has_include_guard(source: Source) -> bool:
    """Whether `#ifndef NAME` and `#define NAME` are around all the code of a file."""
    tokens, depth = [token for token in source.tokens if token.directive != "pragma"], 0
    for token in tokens[:-1]:
        depth += token.directive.startswith("if") - (token.directive == "endif")
        if depth < 1 or (depth == 1 and token.directive.startswith("el")):
            return False
    words = [word for word in tokens[0].words or () if word not in ("(", ")")] if len(tokens) > 2 else []
    return words[:-1] in (["ifndef"], ["if", "!", "defined"]) and (tokens[1].words or ())[:2] == ("define", words[-1])
