"""Whether a CT series holds the Hounsfield units of a conventional scan, which thresholds and models assume."""

from __future__ import annotations

import re

from segcert.io.dicom.headers import Series

_USUAL_KEV, _USUAL_KVP = 70, 120
# Between these, soft tissue and fat read much as they do at 120 kVp.
_CONVENTIONAL_KEV, _CONVENTIONAL_KVP = (65, 77), (90, 140)
_MATERIAL_TYPES = {"MAT_SPECIFIC", "MAT_FRACTIONAL", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY", "MAT_VALUE_BASED"}
_HOUNSFIELD_UNIT = re.compile(r"(?<![A-Z])H\W?U(?![A-Z])|H[OU]+[NW]+D?S|^(US|UNSPECIFIED|NONE|)$")
_OTHER_UNIT = re.compile(r"[MU]G\W?(ML|C[MC])|EFF|^(EDW?|OD)$|PCT|%|DENS")
_ALTERED = re.compile(
    r"(?<![a-z])((vnca?|vue|vni)(?![a-z])|iodine|virtual.?(non|un|nat)|subtr|z.?eff|mat_(removed|modified)|hu_mod|"
    r"(ca|calcium).?supp)",
    re.IGNORECASE,
)
_MONOENERGETIC = re.compile(r"(?<![a-z])(vmi|mono.?e?|monoenergetic|monochromatic|kev)(?![a-z])", re.IGNORECASE)
# Dual-source scanners name each tube's images A_80kV or B_Sn140kV, and their blend M_0.5 or F_0.5.
_ONE_TUBE = re.compile(r"(?<![a-z])[ab]_ ?(sn)?\d{2,3} ?kv", re.IGNORECASE)
_BLEND = re.compile(r"(?<![a-z])(mix|blend|[mf]_0[.,]\d)", re.IGNORECASE)


def other_unit(series: Series) -> str | None:
    """What the values measure, if not Hounsfield units, however those are spelled."""
    if kinds := _MATERIAL_TYPES.intersection(series.image_type):
        return ", ".join(sorted(kinds))
    unit = series.rescale_type
    # An original CT image is in Hounsfield units by definition, whatever else its writer calls them.
    sound = not _OTHER_UNIT.search(unit) and (_HOUNSFIELD_UNIT.search(unit) or "ORIGINAL" in series.image_type)
    return None if sound else unit


def is_altered(series: Series) -> bool:
    """Whether a material was taken out or enhanced, as in a virtual non-contrast image."""
    return bool(_ALTERED.search(_names(series)))


def is_monoenergetic(series: Series) -> bool:
    return series.kev is not None or bool(_MONOENERGETIC.search(_names(series)))


def energy_misfit(series: Series) -> float:
    """How far the energy is from the usual one, as a share of it."""
    if is_monoenergetic(series):
        return abs(series.kev / _USUAL_KEV - 1) if series.kev else 1.0
    return 0.0 if _BLEND.search(_names(series)) else abs((series.kvp or _USUAL_KVP) / _USUAL_KVP - 1)


def why_unconventional(series: Series) -> str | None:
    """The end of a sentence that starts with "it"; None for values that can be taken as a conventional scan's."""
    if is_altered(series):
        return "has a material removed or enhanced, as a virtual non-contrast image has"
    if is_monoenergetic(series):
        if series.kev is None:
            return "is monoenergetic, at an energy that its header does not give"
        low, high = _CONVENTIONAL_KEV
        return None if low <= series.kev <= high else f"is monoenergetic at {series.kev:g} keV"
    if _ONE_TUBE.search(series.description):
        return "is from one tube of a dual-energy scan"
    low, high = _CONVENTIONAL_KVP
    if series.kvp and not low <= series.kvp <= high and not _BLEND.search(_names(series)):
        return f"was scanned at {series.kvp:g} kV"
    return None


def _names(series: Series) -> str:
    return " ".join([series.description, *series.image_type, series.rescale_type])
