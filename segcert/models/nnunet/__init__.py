"""nnU-Net v2 model folders: its own network and preprocessing, and an export that streams."""

from segcert.models.nnunet.predictor import load_nnunet

__all__ = ["load_nnunet"]
