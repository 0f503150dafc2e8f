import pytest
from pydicom import uid

from segcert.errors import InputError
from segcert.io.cases import find_cases
from segcert.tasks.body.scan import open_case, open_scan, other_series, read_scan
from segcert.tasks.body.series_choice import judge
from tests.io.helpers import make_scan, save, slices_of


def add_series(folder, number, *, slices=4, step=50.0, first_z=0.0, pixel_mm=9.0, **attributes):
    scan = make_scan(slices, step=step, first_z=first_z, pixel_mm=pixel_mm, seed=number, series_number=number)
    # Thick, adjoining slices stand in for the many thin ones of a real series.
    return save(slices_of(scan, **attributes), folder / f"s{number}")


@pytest.mark.parametrize(
    ("worse", "reason"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localiser"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MIP"]}, "projection"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage, "slices": 8}, "secondary image"),
        ({"pixel_mm": 900.0}, "no CT of a patient"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "colour"),
        ({"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]}, "derived"),
        ({"Modality": "PT", "SOPClassUID": uid.PositronEmissionTomographyImageStorage}, "modality PT"),
        ({"RescaleType": "MGML"}, "not in Hounsfield units"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0.766, -0.643]}, "oblique"),
        ({"SeriesDescription": "Thorax 3.0", "slices": 8}, "another body part"),
        ({"SeriesDescription": "VNC abdomen"}, "computed"),
        ({"SeriesDescription": "Monitoring"}, "bolus"),
        ({"BodyPartExamined": "HEAD"}, "another body part"),
        ({"ConvolutionKernel": "B70f"}, "sharp"),
        ({"ConvolutionKernel": "LUNG"}, "sharp"),
        ({"LossyImageCompression": "01"}, "loss"),
        ({"pixel_mm": 4.0, "slices": 8}, "narrower"),
        ({"slices": 3}, "covers less"),
        ({"slices": 1}, "too short"),
    ],
    ids=str,
)
def test_the_better_series_is_chosen_and_the_reason_given(tmp_path, worse, reason):
    add_series(tmp_path, 1, **worse)
    add_series(tmp_path, 2)
    (case,) = find_cases(tmp_path)
    best, reasons = judge(case.study())
    assert best.id == "2" and reason in reasons["1"]
    assert open_case(case).info.why_chosen == f"Series 2 {reasons['2']}."


def test_usual_thickness_and_venous_phase(tmp_path):
    add_series(tmp_path, 1, slices=21, step=1.0)
    add_series(tmp_path, 2, slices=5, step=5.0)
    assert open_scan(tmp_path).info.series_number == 2
    add_series(tmp_path, 3, slices=5, step=5.0, SeriesDescription="Portal venous")
    assert open_scan(tmp_path).info.series_number == 3
    assert other_series(find_cases(tmp_path)[0]) == ["2", "1"]


def test_series_overrides_the_choice(tmp_path):
    add_series(tmp_path, 1, SeriesDescription="Abdomen")
    add_series(tmp_path, 7, slices=2, SeriesDescription="Late phase", SeriesInstanceUID="1.2.77")
    for series in (7, "7", "007", "1.2.77", "late phase", "LATE"):
        assert open_scan(tmp_path, series=series).info.series_number == 7
    with pytest.raises(InputError, match="no series 9, only 1, 7"):
        open_scan(tmp_path, series=9)


def test_z_chooses_a_stack_that_reaches_it(tmp_path):
    add_series(tmp_path, 1)
    add_series(tmp_path, 2, slices=2, first_z=-300)
    assert read_scan(tmp_path, z=-300).info.series_number == 2
    assert read_scan(tmp_path, z=50).info.series_number == 1


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"Modality": "MR", "SOPClassUID": uid.MRImageStorage}, "modality MR"),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "slices": 1}, "sagittal"),
    ],
)
def test_no_usable_stack_names_the_cause(tmp_path, attributes, cause):
    add_series(tmp_path, 1, **attributes)
    with pytest.raises(InputError, match=cause):
        read_scan(tmp_path)


def test_damage_to_another_series_does_not_matter(tmp_path):
    add_series(tmp_path, 1)
    path = add_series(tmp_path, 2, slices=3)[0]
    path.write_bytes(path.read_bytes().partition(b"\xe0\x7f\x10\x00")[0])
    assert open_scan(tmp_path).info.series_number == 1
    with pytest.raises(InputError, match=r"000\.dcm"):
        open_scan(tmp_path, series=2)


VMI = ["DERIVED", "PRIMARY", "AXIAL", "VMI"]
BLEND = {"SeriesDescription": "DE Abdomen M_0.5", "ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MIX"], "KVP": 80}


@pytest.mark.parametrize(
    "unusual",
    [
        {"SeriesDescription": "Abdomen 40keV", "ImageType": VMI},
        {"SeriesDescription": "MonoE 140"},
        {"ImageComments": "ME 50 keV", "ImageType": VMI},
        {"ImageType": VMI},
        {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "VNC"]},
        {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_MODIFIED"], "RescaleType": "HU_MOD"},
        {"SeriesDescription": "DE Abdomen B_Sn140kV", "KVP": 140},
        {"KVP": 80},
    ],
    ids=str,
)
@pytest.mark.parametrize("usual", [{"SeriesDescription": "70 keV", "ImageType": VMI}, BLEND], ids=["70 keV", "blend"])
def test_spectral_series(tmp_path, unusual, usual):
    add_series(tmp_path, 1, **unusual)
    assert [(flag.code, flag.serious) for flag in open_scan(tmp_path).flags] == [("spectral_image", True)]
    add_series(tmp_path, 2, **usual)
    stack = open_scan(tmp_path)
    assert stack.info.series_number == 2 and not stack.flags


@pytest.mark.parametrize("unit", ["Houndsfield Unit", "hu", "H.U.", "[HU]", "Hounsfield_units", "US"])
def test_spellings_of_hounsfield_units(tmp_path, unit):
    add_series(tmp_path, 1, RescaleType=unit, ImageType=["DERIVED", "PRIMARY", "AXIAL"])
    assert not open_scan(tmp_path).flags
