"""The five classes of the bundled model, in label order, and their Hounsfield ranges."""

TISSUE_NAMES = ("other", "muscle", "vat", "sat", "imat")
OTHER, MUSCLE, VAT, SAT, IMAT = range(len(TISSUE_NAMES))

# The Alberta protocol; both ends are inside the range.
HU_RANGES = {"muscle": (-29, 150), "vat": (-150, -50), "sat": (-190, -30), "imat": (-190, -30)}
