"""Facts about macros and declarations that a translation relied on. Each build of the output tests them."""

from polygen.common.records import ValueRecord


class NoMacro(ValueRecord):
    """The name is not a macro at the nest."""

    name: str


class SameOnEntry(ValueRecord):
    """Before the first line of the file, the name is the same macro as in the translation, or likewise none."""

    name: str


class SameExpansion(ValueRecord):
    """At the nest, the use of a macro expands as `meaning` does."""

    use: str
    meaning: str


class BranchNotTaken(ValueRecord):
    """At the nest, where all the conditions `within` hold, an #if and its #elifs lead to none of some branches."""

    within: tuple[str, ...]
    conditions: tuple[str, ...]
    branches: frozenset[int]  # the one after the last condition is the #else
    tests_compiler: bool = False  # the conditions name only macros of the compiler's and the system's, such as __FMA__


class NotNamed(ValueRecord):
    """At the nest, none of the `uses` is a macro whose expansion has one of the `names`."""

    uses: tuple[str, ...]
    names: tuple[str, ...]


class IsConstant(ValueRecord):
    """At the nest, the macro expands to a constant."""

    name: str


class StaticAssertion(ValueRecord):
    """A constant expression, in which only size macros are still to be expanded, is true at the nest."""

    condition: str


Guard = NoMacro | SameOnEntry | SameExpansion | BranchNotTaken | NotNamed | IsConstant | StaticAssertion
