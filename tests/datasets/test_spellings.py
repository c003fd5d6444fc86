from harflow.datasets.spellings import format_spelling_error, group_spellings


def test_equivalent_names_are_grouped_in_order_of_first_occurrence():
    names = ["P01", "2", "ana", "P1", "2.0", "P01", "02", "Ana"]
    assert group_spellings(names) == [["P01", "P1"], ["2", "2.0", "02"]]
    assert group_spellings(names, str.casefold) == [["ana", "Ana"]]
    assert group_spellings(["1", "1", "10", ""]) == []


def test_error_names_both_spellings_and_the_first_location():
    assert format_spelling_error("subject", "1", "01", "row 2").startswith(
        "the subject '1' is '01' in row 2; spell it one way"
    )
    assert "is 'bow'; spell" in format_spelling_error("label", "bow.", "bow")
