import json

import numpy as np
import pytest

from segcert.errors import InputError
from segcert.io.probabilities.finding import find_probability_cases
from tests.io.probabilities.helpers import save_nifti, save_nnunet, scene


def find(*paths, per_class=None, logits=False):
    cases = find_probability_cases(paths, per_class=per_class, logits=logits)
    return {case.name: [file.name.removesuffix(".nii") for file in case.files] for case in cases}, cases


def save_classes(folder, names, share=None):
    values = np.full((4, 4, 2), share or 1 / len(names), np.float32)
    return [save_nifti(folder / f"{name}.nii", values) for name in names]


def test_an_nnunet_folder(tmp_path):
    for name in ("a", "b"):
        save_nnunet(tmp_path, scene(), name)
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "tumour": 2, "liver": 1}}))
    files, cases = find(tmp_path)
    assert files == {"a": ["a.npz"], "b": ["b.npz"]}
    assert cases[0].class_names == ("background", "liver", "tumour")
    assert find(tmp_path / "b.npz")[1][0].label_file.name == "b.nii.gz"
    assert find(*sorted(tmp_path.glob("a.n*")))[0] == {"a": ["a.npz"]}


@pytest.mark.parametrize(
    ("pattern", "name"), [("p7_class_{}", "p7"), ("class{}", "scan"), ("{}", "scan"), ("p7_{}_prob", "p7")]
)
def test_numbered_classes_go_by_number_however_the_shell_sorts_them(pattern, name, tmp_path):
    names = [pattern.format(number) for number in range(12)]
    files, cases = find(*sorted(save_classes(tmp_path / "scan", names)))
    assert files == {name: names}
    assert cases[0].class_names is None


def test_named_classes_keep_their_order_after_the_background(tmp_path):
    files = save_classes(tmp_path / "scan", ["vein", "kidney_left", "Background", "L1"])
    assert find(*files)[1][0].class_names == ("Background", "vein", "kidney_left", "L1")


@pytest.mark.parametrize("per_class", [None, True])
def test_several_images_classes_in_one_folder(per_class, tmp_path):
    for image in ("p1", "p2"):
        save_classes(tmp_path, [f"{image}_liver", f"{image}_bg"])
    assert find(tmp_path, per_class=per_class)[0] == {"p1": ["p1_bg", "p1_liver"], "p2": ["p2_bg", "p2_liver"]}


def test_files_that_do_not_sum_to_one_are_binary_cases(tmp_path):
    save_classes(tmp_path / "scan", ["a", "b"], share=0.1)
    files, cases = find(tmp_path)
    assert files == {"a": ["a"], "b": ["b"]}
    assert "`overlapping`" in cases[0].flags[0].message
    assert find(tmp_path, per_class=True)[0] == {"scan": ["a", "b"]}
    assert "`per_class=False`" in find(tmp_path, logits=True)[1][0].error
    assert find(tmp_path, per_class=False, logits=True)[0] == files


def test_nothing_found(tmp_path):
    (tmp_path / "case.pkl").touch()
    with pytest.raises(InputError, match=r"no probabilities.*\.npz"):
        find(tmp_path)
