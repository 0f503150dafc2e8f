"""DICOM in and out: headers, stacks, the choice among them, pixels, and derived objects."""
