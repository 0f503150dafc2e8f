import pytest
from hypothesis import given
from hypothesis import strategies as st

from segcert.io.naming import unique_names


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("a.b.NII.GZ", "a.b"),
        ("1.2.840.113619", "1.2.840.113619"),
        ("Zoë 1.dcm", "Zoë 1"),
        ("a<b>:c.nrrd", "a_b__c"),
        ("cases.csv.nii", "cases.csv_"),
        ("...nii", "case"),
    ],
)
def test_one_file(file, name):
    assert unique_names([file]) == [name]


def test_collisions_get_a_suffix_that_others_do_not_change():
    paths = ["/d/p1/ct.nii", "/d/p2/CT.mha", "/d/p3/ct.nii", "/d/p3/ct.nii.gz", "/d/x.nii"]
    names = unique_names(paths)
    assert names[:2] == ["ct-p1", "CT-p2"] and names[4] == "x" and len(set(names)) == 5
    assert unique_names(["/d/p0/ct.nii", *paths[::-1]])[1:] == names[::-1]


@given(st.sets(st.tuples(*[st.text("aA.-*é", min_size=1, max_size=3)] * 2), max_size=20), st.sampled_from([1, 200]))
def test_names_are_unique_and_safe(files, length):
    names = unique_names(f"/d/x{folder}/{name * length}.nii" for folder, name in files)
    assert len({name.casefold() for name in names}) == len(files)
    assert all(0 < len(name.encode()) < 200 and name[0] != "." and "*" not in name for name in names)
