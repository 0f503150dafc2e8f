import gzip

import nibabel as nib
import numpy as np
import pytest

from segcert.errors import InputError
from segcert.io.probabilities import stored
from segcert.io.probabilities.channels import Channels, open_array
from segcert.io.sources import Source
from tests.io.probabilities.helpers import AFFINE_RAS, save_itk, save_nifti, save_npy, scene

PROBS = scene()
XYZ = PROBS.transpose(0, 3, 2, 1)


def gather(path, axis=None, key=None):
    """The channels put together again from their pieces."""
    array = open_array(Source.of(path), key)
    channels = Channels([array], array.class_axis if axis is None else axis)
    flat = np.full((channels.count, np.prod(channels.shape)), np.nan)
    for piece in channels.pieces():
        assert not np.isnan(flat[: piece.channel, piece.voxels]).any()
        assert len(piece.values) <= stored.CHUNK_VALUES
        flat[piece.channel, piece.voxels] = piece.values
    return np.stack([channels.unflatten(one) for one in flat]), array


@pytest.mark.parametrize("chunk", [100, 1000, 1 << 19])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", range(4))
def test_any_class_axis_in_pieces_of_any_size(axis, order, chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "CHUNK_VALUES", chunk)
    path = save_npy(tmp_path / "p.npy", np.array(np.moveaxis(PROBS, 0, axis), ">f8", order=order))
    np.testing.assert_array_equal(gather(path, axis)[0], PROBS)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz"])
def test_itk_vectors(suffix, compress, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "CHUNK_VALUES", 1000)
    values, array = gather(save_itk(tmp_path / f"p{suffix}", PROBS, vector=True, compress=compress))
    np.testing.assert_array_equal(values, XYZ)
    np.testing.assert_allclose(array.affine_ras, AFFINE_RAS, atol=1e-5)


def write_nrrd(path, encoding, data):
    header = (
        "NRRD0005\n# classes last\ntype: double\ndimension: 4\nspace: RAS\nsizes: 24 20 6 3\nendian: big\n"
        "space directions: (-0.8,0,0) (0,0.9,0) (0,0,2) none\nkinds: domain domain domain list\n"
        f"encoding: {encoding}\nspace origin: (11,-23,150)\nsizes:=a user's own field\n\n"
    )
    path.write_bytes(header.encode() + data)
    return path


def test_nrrd_with_its_classes_last(tmp_path):
    values, array = gather(write_nrrd(tmp_path / "p.nrrd", "gzip", gzip.compress(PROBS.astype(">f8").tobytes())))
    np.testing.assert_array_equal(values, XYZ)
    np.testing.assert_allclose(array.affine_ras, AFFINE_RAS, atol=1e-5)
    with pytest.raises(InputError, match=r"text.*raw or gzipped"):
        gather(write_nrrd(tmp_path / "text.nrrd", "ascii", b"0 " * PROBS.size))


def test_scaled_nifti(tmp_path):
    image = nib.Nifti1Image(PROBS.T, AFFINE_RAS)
    image.set_data_dtype(np.int16)
    nib.save(image, tmp_path / "p.nii.gz")
    np.testing.assert_allclose(gather(tmp_path / "p.nii.gz")[0], XYZ, atol=1e-4)


def test_npz_keys(tmp_path):
    np.savez(tmp_path / "only.npz", PROBS)
    np.savez(tmp_path / "two.npz", mine=PROBS, other=PROBS[::-1])
    np.testing.assert_array_equal(gather(tmp_path / "only.npz", 0)[0], PROBS)
    np.testing.assert_array_equal(gather(tmp_path / "two.npz", 0, "other")[0], PROBS[::-1])
    with pytest.raises(InputError, match=r"two\.npz.*'mine', 'other'.*`key`"):
        gather(tmp_path / "two.npz")


@pytest.mark.parametrize("name", ["p.npy", "p.npz", "p.nii.gz", "p.nrrd", "p.mha"])
def test_a_truncated_file_is_named(name, tmp_path):
    path = tmp_path / name
    if name.startswith("p.np"):
        (np.save if name == "p.npy" else np.savez_compressed)(path, PROBS)
    else:
        save_itk(path, PROBS, vector=True, compress=True)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=f"{name}: the file is truncated or damaged"):
        gather(path, 0 if name.startswith("p.np") else None)


def test_objects_are_never_unpickled(tmp_path):
    with pytest.raises(InputError, match="type object"):
        gather(save_npy(tmp_path / "p.npy", np.array([[{}, {}]], object)))


def test_sizes_are_refused_from_the_header(tmp_path):
    for shape, message in (((2, 9000, 9000, 9000), "past the limit"), ((5000, 8, 8), "5,000 classes")):
        with (tmp_path / "p.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        with pytest.raises(InputError, match=message):
            gather(tmp_path / "p.npy", 0)
    with pytest.raises(InputError, match="batch"):
        gather(save_nifti(tmp_path / "p.nii", np.zeros((4, 4, 4, 2, 3), np.float32)))
