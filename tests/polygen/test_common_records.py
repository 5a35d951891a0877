"""Records behave as the frozen dataclasses that they stand in for."""

from dataclasses import field, replace

from polygen.common.records import Record, ValueRecord


class Loop(Record):
    name: str


class Size(ValueRecord):
    value: int
    note: str = field(default="", compare=False, repr=False)


class Tile(Size):
    pass


def test_a_record_equals_only_itself():
    loop = Loop("i")
    assert len({loop, loop, Loop("i")}) == 2


def test_a_value_record_equals_those_of_its_class_with_equal_fields():
    assert len({Size(1), Size(1, "not compared"), Size(2), Tile(1)}) == 3


def test_a_record_can_be_replaced_and_shown():
    assert repr(replace(Tile(1, "not shown"), value=2)) == "Tile(value=2)"
