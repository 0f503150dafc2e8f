import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from segcert.errors import InputError
from segcert.io.geometry import to_file_order
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.predictions import find_predictions
from tests.io.probabilities.helpers import AFFINE_RAS, save_itk, save_nifti, save_nnunet, save_npy, scene
from tests.models.saved.reading import assert_maps, read, save_json

PROBS = scene()
# Nothing is predicted, but some places are less sure than others.
EMPTY = (PROBS + np.array([2, 0, 0])[:, None, None, None]).astype(np.float32) / 3
LABELS = {"background": 0, "fat": 2, "liver": 1, "ignore": 3}
AFFINES = {
    "LAS": AFFINE_RAS,
    "LPI": np.diag([-1.0, -1, -2, 1]),
    "ASL": AFFINE_RAS[:, [1, 2, 0, 3]],
}


def save_reoriented(folder, probs, affine, reader="NibabelIOWithReorient"):
    """The labels lie as the image does, and the probabilities are (z, y, x) of RAS."""
    label_file = save_nifti(folder / "case.nii.gz", probs.argmax(0).T.astype(np.uint8), affine)
    if reader == "NibabelIOWithReorient":
        ras = nib.as_closest_canonical(nib.Nifti1Image(probs.T, affine)).get_fdata(dtype=np.float32).T
    else:
        images = [sitk.GetImageFromArray(values) for values in probs]
        for image in images:
            image.CopyInformation(sitk.ReadImage(str(label_file)))
        ras = np.stack([sitk.GetArrayFromImage(sitk.DICOMOrient(image, "RAS")) for image in images])
    np.savez(folder / "case.npz", probabilities=np.ascontiguousarray(ras))
    return ras


def stored_top(found):
    return to_file_order(found.summary.top, found.model.grid).T


@pytest.mark.parametrize("folder", ["", "fold_0/validation"])
def test_names_come_from_the_dataset_without_its_ignore_label(folder, tmp_path):
    path = save_nnunet(tmp_path / folder, PROBS)
    save_json(tmp_path / "dataset.json", labels=LABELS)
    found = read(path)
    assert found.model.class_names == ("background", "liver", "fat")
    assert [file.name for file in found.case.helpers] == ["case.nii.gz", "dataset.json"]


def test_a_zipped_folder_keeps_its_notes(tmp_path):
    save_reoriented(tmp_path / "run", EMPTY, AFFINE_RAS)
    save_json(tmp_path / "run" / "dataset.json", labels=LABELS, overwrite_image_reader_writer="NibabelIOWithReorient")
    found = read(tmp_path / shutil.make_archive(str(tmp_path / "zipped"), "zip", tmp_path / "run"))
    assert found.model.class_names == ("background", "liver", "fat")
    assert_maps(found.summary, EMPTY)


def test_damaged_plans_fail_the_case(tmp_path):
    save_nnunet(tmp_path, PROBS)
    (tmp_path / "plans.json").write_text('{"image_reader_writer": "Nib')
    with pytest.raises(InputError, match=r"plans\.json.*damaged"):
        read(tmp_path)


@pytest.mark.parametrize("reader", ["NibabelIOWithReorient", "SimpleITKIOWithReorient"])
@pytest.mark.parametrize("orientation", AFFINES)
@pytest.mark.parametrize("probs", [PROBS, EMPTY], ids=["full", "empty"])
def test_a_reorienting_reader_is_undone(probs, orientation, reader, tmp_path):
    folder = tmp_path / "fold_all" / "validation"
    save_reoriented(folder, probs, AFFINES[orientation], reader)
    save_json(tmp_path / "plans.json", image_reader_writer=reader)
    image = shutil.copy(folder / "case.nii.gz", tmp_path / "image.nii.gz")
    for found in (read(folder), read(folder, label_file=False, image=image)):
        np.testing.assert_allclose(stored_top(found), probs.max(0), atol=1e-6)
        assert found.flags == {}


def test_a_crop_of_a_reoriented_array(tmp_path):
    ras = save_reoriented(tmp_path, EMPTY, AFFINE_RAS)
    np.savez(tmp_path / "case.npz", probabilities=ras[:, 1:, 2:, 3:])
    save_json(tmp_path / "plans.json", image_reader_writer="NibabelIOWithReorient")
    found = read(tmp_path, crop_start="1,2,3")
    assert_maps(found.summary, EMPTY[:, 1:, 2:, :-3])
    assert found.model.grid.origins_lps[0] == pytest.approx((-11, 23 - 2 * 0.9, 152))


def test_an_empty_prediction_of_an_unknown_reader_is_flagged(tmp_path):
    save_nnunet(tmp_path, EMPTY)
    assert read(tmp_path).flags["axis_order_assumed"].serious
    assert read(tmp_path, axes="zyx").flags == {}
    save_json(tmp_path / "plans.json", image_reader_writer="SimpleITKIO")
    found = read(tmp_path)
    assert_maps(found.summary, EMPTY)
    assert found.flags == {}


@pytest.mark.parametrize("vector", [False, True])
def test_a_2d_file_takes_its_z_from_the_image(vector, tmp_path):
    probs, folder = PROBS[:, 3:4], tmp_path / "predictions"
    folder.mkdir()
    image = save_nifti(tmp_path / "case_0000.nii.gz", np.zeros((24, 20), np.int16))
    values = np.moveaxis(probs[:, 0], 0, -1) if vector else probs.argmax(0)[0].astype(np.uint8)
    written = sitk.GetImageFromArray(values, isVector=vector)
    written.CopyInformation(sitk.ReadImage(str(image)))
    sitk.WriteImage(written, str(folder / "case.nii.gz"))
    if not vector:
        np.savez(folder / "case.npz", probabilities=probs)
    found = read(folder, image=image)
    assert_maps(found.summary, probs)
    assert (found.model.grid.z_mm.tolist(), found.flags) == ([150], {})
    moved = AFFINE_RAS + np.outer([1, 0, 0, 0], [0, 0, 0, 5])
    with pytest.raises(InputError, match="not of this image"):
        read(folder, image=save_nifti(tmp_path / "other.nii", np.zeros((24, 20), np.int16), moved))


def test_the_folds_validation_folders_are_no_ensemble(tmp_path):
    for fold in range(2):
        save_nnunet(tmp_path / f"fold_{fold}" / "validation", PROBS, f"patient_{fold}")
    with pytest.raises(InputError, match="different images"):
        find_predictions([tmp_path], SavedOptions(ensemble=True))


def test_members_whose_label_files_lie_apart_are_refused(tmp_path):
    for name in "ab":
        save_nnunet(tmp_path / name, PROBS)
    save_nifti(tmp_path / "b" / "case.nii.gz", PROBS.argmax(0).T.astype(np.uint8), np.diag([2, 2, 2, 1.0]))
    with pytest.raises(InputError, match="one image"):
        read(tmp_path, ensemble=True)


def test_members_with_other_classes_are_refused(tmp_path):
    for name, labels in (("a", LABELS), ("b", LABELS | {"fat": 1, "liver": 2})):
        save_nnunet(tmp_path / name, PROBS)
        save_json(tmp_path / name / "dataset.json", labels=labels)
    with pytest.raises(InputError, match="the same classes"):
        read(tmp_path, ensemble=True)


def test_other_anatomy_on_an_equal_grid(tmp_path):
    first, other = save_npy(tmp_path / "a" / "p1.npy", PROBS), PROBS[:, :, ::-1]
    with pytest.raises(InputError, match="not of one image"):
        read(first, save_npy(tmp_path / "p2.npy", other), ensemble=True)
    assert read(first, save_npy(tmp_path / "b" / "p1.npy", other), ensemble=True).flags["members_contradict"].serious
    shifted = read(first, save_npy(tmp_path / "shifted.npy", np.roll(PROBS, 2, 3)), ensemble=True)
    assert list(shifted.flags) == ["no_geometry"]
    missed = read(first, save_npy(tmp_path / "missed.npy", EMPTY**3), normalise=True, ensemble=True)
    assert "members_contradict" in missed.flags


def test_folders_of_classes_are_matched_by_their_own_names(tmp_path):
    for place in ("fold_0/p1", "fold_0/p2", "fold_1/p1", "fold_1/p2"):
        for name, values in zip(["liver", "tumour"], PROBS[1:], strict=True):
            save_itk(tmp_path / place / f"{name}.nii", values)
    cases = find_predictions([tmp_path], SavedOptions(ensemble=True, overlapping=True))
    assert {case.name: len(case.members) for case in cases} == {"p1": 2, "p2": 2}
