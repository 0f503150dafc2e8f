"""Small nnU-Net model folders, laid out as its trainer writes them, and nnU-Net's own answers."""

import json
from functools import partial
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage

UNET = "dynamic_network_architectures.architectures.unet"
LABELS = {"background": 0, "liver": 1, "kidney": 2, "lesion": 3}
REGIONS = {
    "labels": {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "enhancing": 3},
    "regions_class_order": [2, 1, 3],
}


def resampling(function, **kwargs):
    """The entries of a configuration for one of nnU-Net's resampling functions."""
    entries = {f"resampling_fn_{use}": function for use in ("data", "seg", "probabilities")}
    for key in list(entries):
        entries[f"{key}_kwargs"] = {**kwargs, "is_seg": key.endswith("seg")} if kwargs else {}
    return entries


def architecture(dimensions, *, network="PlainConvUNet", features=(4, 8)):
    stages = len(features)
    return {
        "network_class_name": f"{UNET}.{network}",
        "arch_kwargs": {
            "n_stages": stages,
            "features_per_stage": list(features),
            "conv_op": f"torch.nn.modules.conv.Conv{dimensions}d",
            "kernel_sizes": [[3] * dimensions] * stages,
            "strides": [[1] * dimensions] + [[2] * dimensions] * (stages - 1),
            "n_conv_per_stage" if network == "PlainConvUNet" else "n_blocks_per_stage": [1] * stages,
            "n_conv_per_stage_decoder": [1] * (stages - 1),
            "conv_bias": True,
            "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{dimensions}d",
            "norm_op_kwargs": {"eps": 1e-5, "affine": True},
            "dropout_op": None,
            "dropout_op_kwargs": None,
            "nonlin": "torch.nn.LeakyReLU",
            "nonlin_kwargs": {"inplace": True},
        },
        "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
    }


def write_model(
    folder,
    *,
    patch=(8, 16, 12),
    spacing=(3.0, 2.0, 2.0),
    channels=1,
    folds=1,
    mirror=None,
    trainer="nnUNetTrainer",
    reader="SimpleITKIO",
    transpose=(0, 1, 2),
    dataset=(),
    **changes,
):
    """Random weights give every class a ragged share of the image, so any slip in geometry changes labels."""
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    name = "2d" if len(patch) == 2 else "3d_fullres"
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": list(patch),
        "spacing": list(spacing),
        "normalization_schemes": ["CTNormalization"] * channels,
        "use_mask_for_norm": [False] * channels,
        **resampling("resample_data_or_seg_to_shape", order=1, order_z=0, force_separate_z=None),
        "resampling_fn_data_kwargs": {"is_seg": False, "order": 3, "order_z": 0, "force_separate_z": None},
        **({} if "UNet_class_name" in changes else {"architecture": architecture(len(patch))}),
        **changes,
    }
    intensities = {"mean": 20.0, "std": 90.0, "percentile_00_5": -200.0, "percentile_99_5": 250.0}
    plans = {
        "image_reader_writer": reader,
        "transpose_forward": list(transpose),
        "transpose_backward": np.argsort(transpose).tolist(),
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": dict.fromkeys(map(str, range(channels)), intensities),
        "configurations": {"parent": configuration, name: {"inherits_from": "parent"}},
    }
    names = dict.fromkeys(map(str, range(channels)), "CT")
    dataset = {"channel_names": names, "labels": LABELS, "file_ending": ".nii.gz", **dict(dataset)}
    folder.mkdir(parents=True)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    manager = PlansManager(plans)
    outputs = manager.get_label_manager(dataset).num_segmentation_heads
    for fold in range(folds):
        torch.manual_seed(fold)
        network = _network(manager, manager.get_configuration(name), trainer, channels, outputs)
        checkpoint = {
            "network_weights": network.state_dict(),
            "logging": {"mean_fg_dice": [np.float32(0.5)], "train_losses": [np.zeros(1)]},
            "_best_ema": np.float64(0.5),
            "init_args": {"plans": plans, "configuration": name, "fold": fold, "device": torch.device("cpu")},
            "trainer_name": trainer,
            "inference_allowed_mirroring_axes": mirror,
        }
        (folder / f"fold_{fold}").mkdir()
        torch.save(checkpoint, folder / f"fold_{fold}" / "checkpoint_final.pth")
    return folder


def _network(manager, configuration, trainer, channels, outputs):
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.training.nnUNetTrainer.variants.network_architecture.nnUNetTrainerBN import nnUNetTrainerBN

    described = configuration.configuration["architecture"]
    described["network_class_name"] = described["network_class_name"].replace("residual_unet", "unet")
    builder = nnUNetTrainerBN if trainer == "nnUNetTrainerBN" else nnUNetTrainer
    network = builder.build_network_architecture(manager, configuration, channels, outputs, True)
    head = network.decoder.seg_layers[-1].weight.data
    head -= head.mean(1, keepdim=True)
    head *= 6 / head.norm(dim=1, keepdim=True)
    return network


def edit(path, change):
    """Applies `change` to what a JSON file or a checkpoint holds."""
    is_json = path.suffix == ".json"
    content = json.loads(path.read_text()) if is_json else torch.load(path, weights_only=False)
    change(content)
    path.write_text(json.dumps(content)) if is_json else torch.save(content, path)


def write_image(path, *, shape=(41, 37, 19), steps=None, margin=(), seed=0):
    """Smooth noise along the file's (i, j, k). `steps` has each axis's move in RAS; `margin` is left zero."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    voxels = (noise / noise.std() * 100).astype(np.int16)
    if margin:
        inner = tuple(slice(before, size - after) for (before, after), size in zip(margin, shape, strict=True))
        voxels = np.pad(voxels[inner], margin)
    affine = np.eye(4)
    affine[:3, :3] = np.transpose(np.diag([-1.3, -1.3, 2.5]) if steps is None else steps)
    affine[:3, 3] = 31.7, 20.9, -117.3
    if path.name.endswith(".nii.gz"):
        nib.save(nib.Nifti1Image(voxels, affine), path)
        return path
    image, lps = sitk.GetImageFromArray(voxels.T), np.diag([-1, -1, 1]) @ affine[:3]
    image.SetSpacing(np.linalg.norm(lps[:, :3], axis=0).tolist())
    image.SetDirection((lps[:, :3] / image.GetSpacing()).ravel().tolist())
    image.SetOrigin(lps[:, 3].tolist())
    sitk.WriteImage(image, path)
    return path


def _predictor(model, folds):
    from nnunetv2.inference import predict_from_raw_data
    from nnunetv2.training.nnUNetTrainer import variants
    from nnunetv2.utilities.find_class_by_name import recursive_find_python_class

    # nnU-Net's search for a trainer passes its transformers, which need timm. This one starts after them.
    search = partial(recursive_find_python_class, variants.__path__[0], current_module=variants.__name__)
    predictor = predict_from_raw_data.nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    with mock.patch.object(predict_from_raw_data, "recursive_find_trainer_class_by_name", search):
        predictor.initialize_from_trained_model_folder(str(model), folds)
    return predictor


def nnunet_labels(model, images, folds=None):
    """The label file that nnU-Net writes, along its (i, j, k). Its probabilities are saved beside it."""
    predictor, out = _predictor(model, folds), Path(model).parent / "nnunet"
    out.mkdir(exist_ok=True)
    predictor.predict_from_files_sequential([list(map(str, images))], [str(out / "case")], save_probabilities=True)
    return np.atleast_3d(sitk.GetArrayFromImage(sitk.ReadImage(out / f"case{predictor.dataset_json['file_ending']}")).T)
