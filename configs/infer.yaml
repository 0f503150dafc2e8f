# Options for `segcert infer INPUT... -o OUT --config configs/infer.yaml`, each at its default.
# Keys are the long options of `segcert infer --help`. The command line wins, and paths are relative to this file.

# Slices. With none of the first three, segcert finds L3.
z:                      # a patient z in mm
all_slices: false
vertebrae:              # another tool's vertebra mask, or a folder of them
average_l3: false
series:                 # a number, UID or description

# Model
model:                  # a MONAI bundle's folder or an ONNX file
trust_model: false
device: auto
tta: false

# Maps. Give a split or a threshold, or neither.
split:
threshold:
hu_cut: false
resample_tilted: false
dicom_seg: false
dicom_overlay: false
tag: false

# Tables
patients:               # a CSV or xlsx file
cutoffs: martin2013     # or prado2008, vanderwerf2018
no_identifiers: false
xlsx: false
bc_scores: false

# Running
workers: 1
scheduler:              # the address of a Dask scheduler
