import numpy as np
import pytest

from segcert.errors import InputError
from segcert.io.tag import find_tag, read_tag, write_tag
from segcert.tasks.body.schemes import read_labels, to_sliceomatic
from tests.io.helpers import make_scan

# The first label is a form feed too.
DATA = bytes([12, 1, 2, 5, 7, 0])


@pytest.mark.parametrize(
    "header",
    [
        b"x:3 y:2 z:1 type:BYTE\norg_x:-204.2 inc_x:7 dir_h_y:0\n",
        b"* was x:9 y:9\r\nX:3\tY:2,Z:1 * not z:4\r\nTYPE:byte\r\n* caf\xe9\r\n",
        b"uid: type: BYTE y: 2 x: 3",
    ],
)
def test_headers_as_they_are_written(tmp_path, header):
    (tmp_path / "a.tag").write_bytes(header + b"\x0c" + DATA)
    assert read_tag(tmp_path / "a.tag").tolist() == [[[12, 1, 2], [5, 7, 0]]]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"x:3 y:2 z:1 type:BYTE", "0x0C"),
        (b"x:3 z:1 type:BYTE\x0c" + DATA, "x, y and z"),
        (b"x:3 y:1 z:1 type:SHORT\x0c" + DATA, "SHORT"),
        (b"x:3 y:2 z:1 type:BYTE\x0c" + DATA[:-1], "need 6 bytes, and it has 5"),
        (b"x:3 y:2 z:1 type:BYTE\x0c\n" + DATA, "need 6 bytes, and it has 7"),
        (b"x:99999 y:99999 z:999 type:BYTE\x0c" + DATA, "past the limit"),
    ],
)
def test_a_broken_file(tmp_path, contents, cause):
    (tmp_path / "a.tag").write_bytes(contents)
    with pytest.raises(InputError, match=rf"a\.tag.*{cause}"):
        read_tag(tmp_path / "a.tag")


def test_written_in_sliceomatics_numbers(tmp_path):
    scan = make_scan(2)
    labels = (scan.voxels % 5).astype(np.uint8)
    write_tag(tmp_path / "a.tag", to_sliceomatic(labels), scan.grid)
    header, _, data = (tmp_path / "a.tag").read_bytes().partition(b"\x0c")
    assert header.startswith(b"x:40 y:32 z:2 type:BYTE")
    assert data == np.array([0, 1, 5, 7, 2], np.uint8)[labels].tobytes()
    np.testing.assert_array_equal(read_labels(tmp_path / "a.tag", scan.grid, "sliceomatic"), labels)


def test_found_beside_its_image(tmp_path):
    assert find_tag(tmp_path / "a.1.dcm") is None
    for name, data in (("a.1.tag", DATA), ("a.1.dcm.tag", DATA)):
        (tmp_path / name).write_bytes(b"x:3 y:2\x0c" + data)
        assert find_tag(tmp_path / "a.1.dcm") == tmp_path / name
    (tmp_path / "a.1.tag").write_bytes(b"x:3 y:2\x0c" + DATA[::-1])
    with pytest.raises(InputError, match="differ"):
        find_tag(tmp_path / "a.1.dcm")
