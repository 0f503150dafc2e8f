"""What a model's folder may hold, and what is refused."""

import logging
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from segcert import InputError, Segmenter
from tests.models.nnunet.helpers import edit, write_model

CHECKPOINT = "fold_0/checkpoint_final.pth"


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model", folds=2)


def set_entry(content, path, value):
    *parents, last = path.split("/")
    for key in parents:
        content = content[key]
    content[last] = value


@pytest.mark.parametrize(
    ("entry", "value", "message"),
    [
        ("previous_stage", "3d_lowres", "3d_fullres is the second stage of a cascade.*model of 3d_lowres"),
        ("architecture/network_class_name", "lab.networks.PlainConvUNet", "network 'lab.networks.PlainConvUNet'"),
        ("architecture/arch_kwargs/nonlin", "torch.load", "layer 'torch.load'"),
        ("architecture/arch_kwargs/nonlin", "torch.nn.modules.module.torch.load", "layer 'torch.nn.modules"),
        ("preprocessor_name", "LabPreprocessor", "preprocessor 'LabPreprocessor'"),
        ("normalization_schemes", ["PETNormalization"], "normalisation 'PETNormalization'"),
        ("resampling_fn_data", "deepcopy", "resampling 'deepcopy'"),
        ("resampling_fn_probabilities", "resize", "resampling 'resize'"),
        ("resampling_fn_probabilities_kwargs/order", 3, "export with order 3"),
        ("resampling_fn_probabilities_kwargs/mode", "area", "export with mode 'area'"),
        ("spacing", [2, 2], "spacing is not that of a 2D or 3D model"),
        ("inherits_from", "3d_fullres", "Circular"),
    ],
)
def test_a_configuration_that_cannot_be_run_is_refused_by_name(entry, value, message, model):
    edit(model / "plans.json", lambda plans: set_entry(plans["configurations"]["parent"], entry, value))
    with pytest.raises(InputError, match=f"plans.json: .*{message}"):
        Segmenter(model, device="cpu")


@pytest.mark.parametrize(
    ("file", "entry", "value", "message"),
    [
        ("plans.json", "image_reader_writer", "LabIO", "reader 'LabIO'"),
        ("plans.json", "label_manager", "join", "label manager 'join'"),
        ("plans.json", "configurations", {}, "3d_fullres not found"),
        ("dataset.json", "labels/lesion", 7, "dataset.json: its labels are .0, 1, 2, 7."),
        ("dataset.json", "labels/lesion", [2, 3], "dataset.json: .*regions_class_order"),
        ("dataset.json", "labels/cyst", 4, "weights do not fit"),
        ("dataset.json", "channel_names/1", "PET", "names 2 channels"),
        ("fold_1/checkpoint_final.pth", "init_args/configuration", "2d", "as 2d, but fold_0 .* as 3d_fullres"),
        (CHECKPOINT, "init_args", {}, "not a checkpoint of nnU-Net v2"),
        (CHECKPOINT, "inference_allowed_mirroring_axes", (3,), "mirrors axes"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(file, entry, value, message, model):
    edit(model / file, lambda content: set_entry(content, entry, value))
    with pytest.raises(InputError, match=message):
        Segmenter(model, device="cpu")


@pytest.mark.parametrize("trainer", ["nnUNetTrainerUMambaBot", "nnUNet_Primus_S_Trainer", "get_matching_batchnorm"])
def test_a_trainer_whose_network_cannot_be_built_is_refused_by_name(trainer, tmp_path):
    with pytest.raises(InputError, match=f"its trainer, {trainer}, cannot be built|weights do not fit"):
        Segmenter(write_model(tmp_path / "model", trainer=trainer), device="cpu")


@pytest.mark.parametrize("entry", ["network_class_name", "arch_kwargs/nonlin", "arch_kwargs/conv_op"])
def test_a_module_that_the_plans_name_is_not_imported(entry, tmp_path, monkeypatch):
    model = write_model(tmp_path / "model", trainer="nnUNetTrainerBN")  # It imports conv_op, listed or not.
    (tmp_path / "beside_the_model.py").write_text("class Layer: ...")
    monkeypatch.syspath_prepend(tmp_path)
    for key, value in ((entry, "beside_the_model.Layer"), ("_kw_requires_import", ["nonlin"])):
        edit(model / "plans.json", partial(set_entry, path=f"configurations/parent/architecture/{key}", value=value))
    with pytest.raises(InputError, match="beside_the_model"):
        Segmenter(model, device="cpu")
    assert "beside_the_model" not in sys.modules


def test_a_checkpoint_cannot_run_code(model, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    edit(model / CHECKPOINT, lambda checkpoint: checkpoint.update(logging=MakesAFile()))
    with pytest.raises(InputError, match="could run code"):
        Segmenter(model, device="cpu")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("file", [CHECKPOINT, "plans.json", "dataset.json"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_cut_short_is_named(file, kept, model):
    content = (model / file).read_bytes()
    (model / file).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=Path(file).name):
        Segmenter(model, device="cpu")


def test_an_unfinished_fold_is_used_with_a_warning(model, caplog):
    shutil.move(model / CHECKPOINT, model / "fold_0" / "checkpoint_best.pth")
    with caplog.at_level(logging.WARNING):
        Segmenter(model, device="cpu")
    assert "no final checkpoint in fold_0" in caplog.text


def test_names_follow_the_label_values_and_loading_is_silent(tmp_path, capsys):
    labels = {"kidney": "2", "ignore": 4, "background": 0, "läsion": [3], "liver": 1}
    model = write_model(tmp_path / "model", dataset={"labels": labels})
    edit(model / "plans.json", lambda plans: plans.pop("label_manager"))
    state = torch.get_rng_state()
    assert Segmenter(model, device="cpu").class_names == ("background", "liver", "kidney", "läsion")
    assert capsys.readouterr().out == ""
    assert torch.equal(torch.get_rng_state(), state)


def test_without_the_extra_the_error_says_what_to_install(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "nnunetv2", None)
    with pytest.raises(InputError, match=r"pip install .*\[nnunet\]"):
        Segmenter(model, device="cpu")
