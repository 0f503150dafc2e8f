"""Running a segmentation model on a scan's own voxels."""
