from hypothesis import given
from hypothesis import strategies as st

from loadveil.fleet.storage.pseudonyms import make_file_names


@given(
    st.lists(st.text("aA./\\%2FE:é\n~$", min_size=1, max_size=4) | st.text(min_size=1), unique=True)
)
def test_file_names_are_distinct_and_plain(homes):
    homes = list({*homes, "a/", "a%2F", "con", "nul.x", "😀" * 80})
    files = list(make_file_names(homes).values())
    assert len({file.casefold() for file in files}) == len(homes)
    for file in files:
        assert not set(file) & set("/\\:\n\0")
        assert file.split(".")[0] not in ("", "con", "nul")
        assert len(file.encode()) <= 255
