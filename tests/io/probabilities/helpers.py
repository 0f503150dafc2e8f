"""A small, lopsided scene whose every flip and transposition differs, saved as the usual tools save it."""

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from scipy import ndimage, special

SHAPE = (6, 20, 24)  # z, y, x
SPACING, ORIGIN, DIRECTION = (0.8, 0.9, 2.0), (-11.0, 23.0, 150.0), (1, 0, 0, 0, -1, 0, 0, 0, 1)
AFFINE_RAS = np.array([[-0.8, 0, 0, 11], [0, 0.9, 0, -23], [0, 0, 2, 150], [0, 0, 0, 1]])


def scene_labels(shape=SHAPE):
    labels = np.zeros(shape, np.uint8)
    labels[:4, 2:11, 3:12] = 1
    labels[2:, 12:18, 8:22] = 2
    return labels


def scene_logits(shape=SHAPE, seed=0):
    one_hot = np.eye(3, dtype=np.float32)[:, scene_labels(shape)]
    noise = np.random.default_rng(seed).normal(0, 0.05, one_hot.shape)
    return (ndimage.gaussian_filter(one_hot, (0, 0, 1.5, 1.5)) * 4 - 2 + noise).astype(np.float32)


def scene(shape=SHAPE, seed=0):
    """Probabilities (class, z, y, x)."""
    return special.softmax(scene_logits(shape, seed), axis=0)


def save_itk(path, zyx, *, vector=False, compress=False):
    image = sitk.GetImageFromArray(np.moveaxis(zyx, 0, -1) if vector else zyx, isVector=vector)
    image.SetSpacing(SPACING)
    image.SetOrigin(ORIGIN)
    image.SetDirection(DIRECTION)
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path), compress)
    return path


def save_nifti(path, xyz, affine=AFFINE_RAS):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(xyz, affine), path)
    return path


def save_npy(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return path


def save_nnunet(folder, probs, name="case", *, labels=None, key="probabilities"):
    save_itk(folder / f"{name}.nii.gz", probs.argmax(0).astype(np.uint8) if labels is None else labels)
    np.savez_compressed(folder / f"{name}.npz", **{key: probs})
    (folder / f"{name}.pkl").write_bytes(b"not a pickle: opening it would fail")
    return folder / f"{name}.npz"


def save_image(path, shape=SHAPE):
    return save_itk(path, np.array([-1000, 50, -100], np.int16)[scene_labels(shape)])
